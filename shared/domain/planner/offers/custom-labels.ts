import { labelValueSchema } from '../../../api/manifest-fields.ts';
import type { Labels, PodShape, Requirement, Selector } from '../../model/pod-shape.ts';
import { allowsValue, asRequirements, labelOf } from '../../model/rules.ts';
import { heaviest, MAX_NODE_PREFERENCES } from '../limits.ts';
import { JOINING_LABELS } from '../node-labels.ts';
import type { PlanInput } from '../types.ts';
import type { PoolTemplate } from './offer.ts';

/** Keys that describe the VM or the platform. A pool selects by them, and cannot make them up. */
const PLATFORM_KEY =
  /^(karpenter\.sh|(karpenter|kubernetes|topology\.disk\.csi)\.azure\.com|((failure-domain\.)?beta\.|node\.|topology\.)?kubernetes\.io)\//;

/** Beyond this, only the combinations that some pod asks for are offered. */
const MAX_COMBINATIONS = 32;
/** Each labelling multiplies the offers. A shape adds one for each of its pods and each value in use, within these. */
const LEAST_PER_SHAPE = 12;
const MOST_PER_SHAPE = 128;

/** The values that each open key may take. Undefined leaves the label off. */
type Choices = [key: string, values: (string | undefined)[]][];

export function openKeys({ requirements, labels, instanceTypes }: PoolTemplate): string[] {
  const carries = (owner: { labels: Labels }, key: string): boolean => labelOf(owner.labels, key) !== undefined;
  return [...new Set(requirements.map(({ key }) => key))].filter(
    (key) =>
      !PLATFORM_KEY.test(key) &&
      labelOf({ ...labels, ...JOINING_LABELS }, key) === undefined &&
      !instanceTypes.some((type) => carries(type, key) || type.offerings.some((offering) => carries(offering, key))),
  );
}

/** Each way in which a pod could be content with a node, required ones first. */
function* alternativesOf(shape: PodShape): Generator<Selector> {
  const selector = asRequirements(shape.nodeSelector);
  const required = (shape.nodeTerms?.length ? shape.nodeTerms : [[]]).map((term) => [...selector, ...term]);
  yield* required;
  for (const { requirements } of heaviest(shape.preferredNodeTerms, MAX_NODE_PREFERENCES)) {
    for (const term of required.slice(0, LEAST_PER_SHAPE)) yield [...term, ...requirements];
  }
}

function topologyKeysOf({ spread = [], affinity = [], antiAffinity = [] }: PodShape): string[] {
  return [...spread, ...affinity, ...antiAffinity].map(({ topologyKey }) => topologyKey);
}

/** What a shape asks of these open keys, and about how many labellings that adds. */
export function labelAskOf(shape: PodShape, keys: ReadonlySet<string>): { key: string; labellings: number } {
  const alternatives = [...alternativesOf(shape)]
    .map((selector) => selector.filter(({ key }) => keys.has(key)))
    .filter((selector) => selector.length > 0);
  const spreadOver = topologyKeysOf(shape).filter((key) => keys.has(key));
  return {
    key: JSON.stringify([alternatives, spreadOver]),
    labellings: spreadOver.length > 0 ? MOST_PER_SHAPE : Math.min(LEAST_PER_SHAPE, alternatives.length),
  };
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
  // The API server lets a preference name a value that no label can have.
  const valid = values.filter((value) => value === undefined || labelValueSchema.safeParse(value).success);
  const allowed = valid.filter((value) => own.every((requirement) => allowsValue(requirement, value)));
  return [key, wanted.length > 0 || isTopology ? allowed : allowed.slice(0, 1)];
}

function combine(choices: Choices): Labels[] {
  return choices.reduce<Labels[]>(
    (partial, [key, values]) =>
      partial.flatMap((labels) => values.map((value) => (value === undefined ? labels : { ...labels, [key]: value }))),
    [{}],
  );
}

function productOf(choices: Choices): number {
  return choices.reduce((product, [, values]) => product * values.length, 1);
}

/** Steps through every key's values at once, which spreads evenly over each key with far fewer than all combinations. */
function combineInStep(choices: Choices, count: number): Labels[] {
  return Array.from({ length: count }, (_, step) =>
    combine(choices.map(([key, values]) => [key, [values[step % values.length]]])),
  ).flat();
}

function combinationsFor(shape: PodShape, choices: Choices, pods: number, inUse: ReadonlySet<string>): Labels[] {
  const topologyKeys = topologyKeysOf(shape);
  const most = Math.min(MOST_PER_SHAPE, Math.max(LEAST_PER_SHAPE, topologyKeys.length > 0 ? pods + inUse.size : 0));
  const found = new Map<string, Labels>();
  for (const selector of alternativesOf(shape)) {
    if (found.size >= most) break;
    const liked = choices.map(([key, values]): Choices[number] => {
      const suits = (value: string | undefined): boolean =>
        selector.every((rule) => rule.key !== key || allowsValue(rule, value));
      if (topologyKeys.includes(key)) return [key, values.filter(suits)];
      const first = values.findIndex(suits);
      return [key, first < 0 ? [] : [values[first]]];
    });
    const room = most - found.size;
    const all = productOf(liked) <= room ? combine(liked) : combineInStep(usedFirst(liked, inUse), room);
    for (const labels of all) found.set(JSON.stringify(labels), labels);
  }
  return [...found.values()];
}

/** A value that a node has already is a domain which a spread must be able to fill. */
function usedFirst(choices: Choices, inUse: ReadonlySet<string>): Choices {
  return choices.map(([key, values]) => {
    const rank = (value: string | undefined): number => (inUse.has(`${key}=${value}`) ? 0 : 1);
    return [key, values.filter((value) => value !== undefined).sort((a, b) => rank(a) - rank(b))];
  });
}

/** The labellings worth offering for the custom keys that a pool's requirements leave open. */
export function customLabellings(
  pool: PoolTemplate,
  shapes: readonly PodShape[],
  { demand, nodes }: Pick<PlanInput, 'demand' | 'nodes'> = { demand: {}, nodes: [] },
): Labels[] {
  const keys = openKeys(pool);
  if (keys.length === 0) return [{}];
  const asked = shapes.flatMap((shape) => [...alternativesOf(shape)].flat());
  const topologyKeys = new Set(shapes.flatMap(topologyKeysOf));
  const choices = keys.map((key) => choicesFor(key, pool, asked, topologyKeys.has(key)));
  if (productOf(choices) <= MAX_COMBINATIONS) return combine(choices);
  const inUse = new Set(
    nodes.flatMap(({ labels }) => keys.filter((key) => labelOf(labels, key)).map((key) => `${key}=${labels[key]}`)),
  );
  const plain = combine(choices.map(([key, values]) => [key, values.slice(0, 1)]));
  const wanted = shapes.flatMap((shape) => combinationsFor(shape, choices, demand[shape.id] ?? 0, inUse));
  return [...new Map([...plain, ...wanted].map((labels) => [JSON.stringify(labels), labels])).values()];
}
