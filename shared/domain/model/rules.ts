import type { Taint } from '../../api/core/meta.ts';
import { Label, TaintKey } from '../../api/labels.ts';
import { remembered } from '../../base/memo.ts';
import type { HostPort, Labels, PodShape, Requirement, Selector, Toleration } from './pod-shape.ts';

const ALIASES: ReadonlyMap<string, string> = new Map([
  ['failure-domain.beta.kubernetes.io/zone', Label.zone],
  ['failure-domain.beta.kubernetes.io/region', Label.region],
  ['beta.kubernetes.io/arch', Label.arch],
  ['beta.kubernetes.io/os', Label.os],
  ['beta.kubernetes.io/instance-type', Label.instanceType],
]);

const INTEGER = /^[+-]?\d+$/;
const WILDCARD_ADDRESSES = new Set(['', '0.0.0.0', '::']);

/** The stable key for a deprecated one. */
export function canonicalKey(key: string): string {
  return ALIASES.get(key) ?? key;
}

/** Users choose the keys, so `constructor` must not find what every object inherits. */
export function labelOf(labels: Labels, key: string): string | undefined {
  const value = labels[key];
  return typeof value === 'string' ? value : undefined;
}

/** A node's label, by its own key or else by the stable one. */
export function nodeLabelOf(labels: Labels, key: string): string | undefined {
  const value = labelOf(labels, key);
  if (value !== undefined) return value;
  const stable = ALIASES.get(key);
  return stable === undefined ? undefined : labelOf(labels, stable);
}

/** Whether a label's value, or its absence, meets a requirement. */
export function allowsValue({ operator, values = [] }: Requirement, value: string | undefined): boolean {
  if (value === undefined) return operator === 'NotIn' || operator === 'DoesNotExist';
  switch (operator) {
    case 'In':
      return values.includes(value);
    case 'NotIn':
      return !values.includes(value);
    case 'Exists':
      return true;
    case 'DoesNotExist':
      return false;
    default:
      return compares(operator, value, values[0] ?? '');
  }
}

function compares(operator: 'Gt' | 'Lt' | 'Gte' | 'Lte', value: string, bound: string): boolean {
  if (!INTEGER.test(value) || !INTEGER.test(bound)) return false;
  const difference = Number(value) - Number(bound);
  if (difference === 0) return operator === 'Gte' || operator === 'Lte';
  return difference > 0 === (operator === 'Gt' || operator === 'Gte');
}

export function matchesSelector(selector: Selector | undefined, labels: Labels): boolean {
  if (!selector) return false;
  for (const requirement of selector) if (!allowsValue(requirement, labelOf(labels, requirement.key))) return false;
  return true;
}

function nodeMeets(requirement: Requirement, labels: Labels): boolean {
  return nodeValueMeets(requirement, nodeLabelOf(labels, requirement.key));
}

/** As `allowsValue`, but `""` and `"0"` both mean that a node is in no zone. */
export function nodeValueMeets(requirement: Requirement, value: string | undefined): boolean {
  const isZoneless = (value === '' || value === '0') && isZoneKey(requirement.key);
  if (!isZoneless) return allowsValue(requirement, value);
  const [asEmpty, asZero] = [allowsValue(requirement, ''), allowsValue(requirement, '0')];
  return requirement.operator === 'NotIn' ? asEmpty && asZero : asEmpty || asZero;
}

export function isZoneKey(key: string): boolean {
  return key === Label.diskZone || canonicalKey(key) === Label.zone;
}

export function nodeMeetsAll(requirements: Selector, labels: Labels): boolean {
  return requirements.every((requirement) => nodeMeets(requirement, labels));
}

/** Unlike a label selector, an empty node selector term matches no node. */
function meetsAnyTerm(terms: Selector[], labels: Labels): boolean {
  return terms.some((term) => term.length > 0 && nodeMeetsAll(term, labels));
}

export function asRequirements(labels: Labels | undefined): Requirement[] {
  return Object.entries(labels ?? {}).map(([key, value]) => ({ key, operator: 'In', values: [value] }));
}

/** The node selector and the required node affinity. */
export function selectsNode({ nodeSelector, nodeTerms }: PodShape, labels: Labels): boolean {
  for (const key in nodeSelector) {
    if (!nodeMeets({ key, operator: 'In', values: [nodeSelector[key] ?? ''] }, labels)) return false;
  }
  return !nodeTerms?.length || meetsAnyTerm(nodeTerms, labels);
}

/** Whether the pod's volumes can be attached there, and the node's GPUs are those that it claims. */
export function meetsClaims({ volumeTerms, gpus }: PodShape, labels: Labels): boolean {
  if (gpus && !gpus.sizes.includes(nodeLabelOf(labels, Label.instanceType) ?? '')) return false;
  return volumeTerms?.every((terms) => terms.length === 0 || meetsAnyTerm(terms, labels)) ?? true;
}

export function tolerates(tolerations: Toleration[] | undefined, taint: Taint): boolean {
  return (tolerations ?? []).some(({ key, operator, value, effect }) => {
    if (effect && effect !== taint.effect) return false;
    if (key && key !== taint.key) return false;
    return operator === 'Exists' || (value ?? '') === (taint.value ?? '');
  });
}

/** The first taint that keeps the pod off a node. */
export function barringTaint(shape: PodShape, taints: readonly Taint[]): Taint | undefined {
  return taints.find((taint) => taint.effect !== 'PreferNoSchedule' && !tolerates(shape.tolerations, taint));
}

/** A taint that a starting node loses without anyone's help. */
export function isEphemeralTaint({ key, effect }: Taint): boolean {
  if (key === TaintKey.unreachable) return effect === 'NoSchedule';
  return (
    key === TaintKey.notReady ||
    key === TaintKey.uninitialized ||
    key === TaintKey.unregistered ||
    key === TaintKey.gate ||
    key.startsWith('readiness.k8s.io/')
  );
}

/** Whether a node's labels and taints let the pod on, whatever else runs there. */
export function admitsNode(shape: PodShape, labels: Labels, taints: readonly Taint[]): boolean {
  return barringTaint(shape, taints) === undefined && selectsNode(shape, labels) && meetsClaims(shape, labels);
}

const portsByNumber = new WeakMap<readonly HostPort[], Map<number, HostPort[]>>();

function byNumber(ports: readonly HostPort[]): Map<number, HostPort[]> {
  const index = new Map<number, HostPort[]>();
  for (const each of ports) remembered(index, each.port, () => []).push(each);
  return index;
}

export function portsClash(first: readonly HostPort[] | undefined, second: readonly HostPort[] | undefined): boolean {
  if (!first?.length || !second?.length) return false;
  if (first.length > second.length) return portsClash(second, first);
  const index = remembered(portsByNumber, second, () => byNumber(second));
  const overlap = (one: HostPort, other: HostPort): boolean =>
    one.protocol === other.protocol &&
    (one.ip === other.ip || WILDCARD_ADDRESSES.has(one.ip) || WILDCARD_ADDRESSES.has(other.ip));
  return first.some((one) => index.get(one.port)?.some((other) => overlap(one, other)));
}

/** The DaemonSets that would run on a node. */
export function daemonsFor(daemonSets: readonly PodShape[], labels: Labels, taints: readonly Taint[]): PodShape[] {
  return daemonSets.filter((daemon) => admitsNode(daemon, labels, taints));
}
