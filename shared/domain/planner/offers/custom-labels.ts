import type { Labels, PodShape, Requirement, Selector } from '../../model/pod-shape.ts';
import { allowsValue, asRequirements, labelOf } from '../../model/rules.ts';
import type { PoolTemplate } from './offer.ts';

/** Keys that describe the VM or the platform. A pool selects by them, and cannot make them up. */
const PLATFORM_KEY =
  /^(karpenter\.sh|(karpenter|kubernetes|topology\.disk\.csi)\.azure\.com|((failure-domain\.)?beta\.|node\.|topology\.)?kubernetes\.io)\//;

/** Beyond this, only the combinations that some pod asks for are offered. */
const MAX_COMBINATIONS = 32;

/** The values that each open key may take. Undefined leaves the label off. */
type Choices = [key: string, values: (string | undefined)[]][];

function openKeys({ requirements, labels, instanceTypes }: PoolTemplate): string[] {
  const carries = (owner: { labels: Labels }, key: string): boolean => labelOf(owner.labels, key) !== undefined;
  return [...new Set(requirements.map(({ key }) => key))].filter(
    (key) =>
      !PLATFORM_KEY.test(key) &&
      labelOf(labels, key) === undefined &&
      !instanceTypes.some((type) => carries(type, key) || type.offerings.some((offering) => carries(offering, key))),
  );
}

/** Each way in which a pod could be content with a node. */
function alternativesOf(shape: PodShape): Selector[] {
  const selector = asRequirements(shape.nodeSelector);
  const required = (shape.nodeTerms?.length ? shape.nodeTerms : [[]]).map((term) => [...selector, ...term]);
  const preferred = (shape.preferredNodeTerms ?? []).flatMap(({ requirements }) =>
    required.map((term) => [...term, ...requirements]),
  );
  return [...required, ...preferred];
}

function topologyKeysOf({ spread = [], affinity = [], antiAffinity = [] }: PodShape): string[] {
  return [...spread, ...affinity, ...antiAffinity].map(({ topologyKey }) => topologyKey);
}

function valuesNamedBy({ operator, values = [] }: Requirement): string[] {
  if (operator === 'In') return values;
  if (operator === 'Gt') return [String(Number(values[0]) + 1)];
  if (operator === 'Lt') return [String(Math.max(0, Number(values[0]) - 1))];
  return operator === 'Gte' || operator === 'Lte' ? values : [];
}

function choicesFor(key: string, pool: PoolTemplate, asked: Requirement[], isTopology: boolean): Choices[number] {
  const own = pool.requirements.filter((requirement) => requirement.key === key);
  const wanted = asked.filter((requirement) => requirement.key === key);
  const values = [...new Set([undefined, ...own.flatMap(valuesNamedBy), 'any', ...wanted.flatMap(valuesNamedBy)])];
  const allowed = values.filter((value) => own.every((requirement) => allowsValue(requirement, value)));
  return [key, wanted.length > 0 || isTopology ? allowed : allowed.slice(0, 1)];
}

function combine(choices: Choices): Labels[] {
  return choices.reduce<Labels[]>(
    (partial, [key, values]) =>
      partial.flatMap((labels) => values.map((value) => (value === undefined ? labels : { ...labels, [key]: value }))),
    [{}],
  );
}

function combinationsFor(shape: PodShape, choices: Choices): Labels[] {
  const topologyKeys = topologyKeysOf(shape);
  return alternativesOf(shape).flatMap((selector) =>
    combine(
      choices.map(([key, values]) => {
        const liked = values.filter((value) => selector.every((rule) => rule.key !== key || allowsValue(rule, value)));
        return [key, topologyKeys.includes(key) ? liked : liked.slice(0, 1)];
      }),
    ),
  );
}

/** The labellings worth offering for the custom keys that a pool's requirements leave open. */
export function customLabellings(pool: PoolTemplate, shapes: readonly PodShape[]): Labels[] {
  const keys = openKeys(pool);
  if (keys.length === 0) return [{}];
  const asked = shapes.flatMap(alternativesOf).flat();
  const topologyKeys = new Set(shapes.flatMap(topologyKeysOf));
  const choices = keys.map((key) => choicesFor(key, pool, asked, topologyKeys.has(key)));
  if (choices.reduce((product, [, values]) => product * values.length, 1) <= MAX_COMBINATIONS) return combine(choices);
  const plain = combine(choices.map(([key, values]) => [key, values.slice(0, 1)]));
  const wanted = [...plain, ...shapes.flatMap((shape) => combinationsFor(shape, choices))];
  return [...new Map(wanted.map((labels) => [JSON.stringify(labels), labels])).values()];
}
