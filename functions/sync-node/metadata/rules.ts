import type { z } from 'zod';
import { type Taint, taintSchema } from '../../../shared/api/core/meta.ts';
import { TaintKey } from '../../../shared/api/labels.ts';
import { labelKeySchema, labelValueSchema } from '../../../shared/api/manifest-fields.ts';
import { InputError } from '../../../shared/base/errors.ts';
import { stableHash } from '../../../shared/base/hash.ts';
import type { PlatformMetadata } from '../../../shared/ports/talos.ts';
import { type Facts, platformField } from './facts.ts';
import { Patterns } from './patterns.ts';
import { type RuleEntry, readRulesFile } from './rules-file.ts';
import { compileExpression } from './selectors.ts';
import { compileTemplate, type Scope } from './template.ts';

/** What the rules that match one node ask for. */
export interface Outcome {
  labels: Map<string, string>;
  annotations: Map<string, string>;
  taints: Taint[];
  /** With overrides applied. */
  platform: PlatformMetadata;
  publicIpDiscovery: boolean;
}

export interface Rules {
  /** Changes with what the file says, and not with its comments or layout. */
  hash: string;
  clusterName?: string;
  preferIPv6: boolean;
  count: number;
  /** Keys in the file that have no effect. */
  ignored: string[];
  /** Throws InputError, naming the rule, when one fails for this node. */
  apply(facts: Facts): Outcome;
}

type Step = (scope: Scope, outcome: Outcome) => void;

const RESERVED_TAINTS = new Set<string>([
  ...Object.values(TaintKey),
  ...['memory-pressure', 'disk-pressure', 'pid-pressure', 'network-unavailable', 'unschedulable'].map(
    (name) => `node.kubernetes.io/${name}`,
  ),
]);

/** Keys that Kubernetes or Joiner itself acts on. No rule sets or removes one. */
export function isReservedKey(kind: string, key: string): boolean {
  return key.startsWith('joiner.dev/') || (kind === 'taints' && RESERVED_TAINTS.has(key));
}

function checked(schema: z.ZodType<string>, text: string): string {
  const problem = schema.safeParse(text).error?.issues[0]?.message;
  if (problem) throw new InputError(`${JSON.stringify(text.slice(0, 80))}: ${problem}`);
  return text;
}

function toTaint(key: string, text: string): Taint {
  const colon = text.lastIndexOf(':');
  const effect = taintSchema.shape.effect.safeParse(text.slice(colon + 1)).data;
  if (!effect) throw new InputError('must be EFFECT or VALUE:EFFECT, with NoSchedule, PreferNoSchedule or NoExecute');
  const value = checked(labelValueSchema, text.slice(0, Math.max(0, colon)));
  return { key, ...(value && { value }), effect };
}

function at<T>(place: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof InputError ? new InputError(`${place}: ${error.message}`) : error;
  }
}

const SECTIONS = ['labels', 'annotations', 'taints', 'platformMetadata'] as const;
type Section = (typeof SECTIONS)[number];

function overridable(key: string): Exclude<keyof PlatformMetadata, 'hostname' | 'platform'> | undefined {
  const field = platformField(key);
  return field === 'hostname' || field === 'platform' ? undefined : field;
}

/** Checks a rendered value, and gives what writes it. */
function toWrite(section: Section, key: string, text: string): (outcome: Outcome) => void {
  if (section === 'annotations') return (outcome) => outcome.annotations.set(key, text);
  if (section === 'labels') {
    checked(labelValueSchema, text);
    return (outcome) => outcome.labels.set(key, text);
  }
  if (section === 'taints') {
    const taint = toTaint(key, text);
    return (outcome) => {
      outcome.taints = [...outcome.taints.filter((earlier) => earlier.key !== key), taint];
    };
  }
  const field = overridable(key);
  return ({ platform }) => {
    if (field === 'spot') platform.spot = text.trim() === 'true';
    else if (field) platform[field] = text.trim();
  };
}

function compileEntry(section: Section, key: string, source: string, patterns: Patterns): Step {
  if (section !== 'platformMetadata') checked(labelKeySchema, section === 'annotations' ? key.toLowerCase() : key);
  if (isReservedKey(section, key)) throw new InputError('is reserved');
  const template = compileTemplate(source, patterns);
  if (template.constant !== undefined) toWrite(section, key, template.constant);
  return (scope, outcome) => toWrite(section, key, template.render(scope))(outcome);
}

function compileRule(rule: RuleEntry, patterns: Patterns): Step {
  const terms = at('nodeSelector', () =>
    rule.nodeSelector.map((term) => term.matchExpressions.map((expression) => compileExpression(expression, patterns))),
  );
  const entries = SECTIONS.flatMap((section) =>
    rule[section].map(([key, source]) => {
      const place = `${section}[${key}]`;
      return { place, step: at(place, () => compileEntry(section, key, source, patterns)) };
    }),
  );
  const matches = (scope: Scope): boolean =>
    terms.length === 0 || terms.some((term) => term.length > 0 && term.every((holds) => holds(scope)));
  return (scope, outcome) => {
    if (!at('nodeSelector', () => matches(scope))) return;
    for (const { place, step } of entries) at(place, () => step(scope, outcome));
    outcome.publicIpDiscovery = rule.features?.publicIPDiscovery ?? outcome.publicIpDiscovery;
  };
}

function idleKeys(rule: RuleEntry): string[] {
  const selected = rule.nodeSelector.flatMap((term) => term.matchExpressions.map(({ key }) => key));
  return [
    ...selected.filter((key) => !platformField(key)),
    ...rule.platformMetadata.map(([key]) => key).filter((key) => !overridable(key)),
  ];
}

/** Everything that can be checked without a node is checked here. Throws InputError. */
export function parseRules(text: string): Rules {
  const { file, ignored } = readRulesFile(text);
  const { clusterName, preferIPv6 = false } = file.global ?? {};
  at('global.clusterName', () => checked(labelValueSchema, clusterName ?? ''));
  const patterns = new Patterns();
  const rules = file.transformations.map((rule, index) => {
    const place = `transformations[${index}]${rule.name ? ` (${rule.name})` : ''}`;
    return { place, step: at(place, () => compileRule(rule, patterns)) };
  });
  return {
    hash: stableHash(file),
    clusterName: clusterName || undefined,
    preferIPv6,
    count: rules.length,
    ignored: [...new Set([...ignored, ...file.transformations.flatMap(idleKeys)])],
    apply({ platform, system }) {
      // Selectors and templates see the machine's own values, whatever an earlier rule overrode.
      const scope = { variables: { ...platform, ...system }, patterns: new Patterns() };
      const outcome: Outcome = {
        labels: new Map(),
        annotations: new Map(),
        taints: [],
        platform: { ...platform },
        publicIpDiscovery: false,
      };
      for (const { place, step } of rules) at(place, () => step(scope, outcome));
      return outcome;
    },
  };
}
