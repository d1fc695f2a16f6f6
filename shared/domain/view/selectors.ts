import type {
  Expression,
  LabelSelector,
  NodeSelector,
  PodAffinity,
  PodTerm,
  TopologySpread,
} from '../../api/core/affinity.ts';
import type { Labels, PodAffinityTerm, Requirement, Selector, SpreadConstraint } from '../model/pod-shape.ts';

/** Sorted and without repeats, so that every spelling of a selector gives one shape. */
export function toRequirements(expressions: readonly Expression[] = []): Selector {
  const distinct = new Map<string, Requirement>();
  for (const { key, operator, values } of expressions) {
    const requirement = values?.length ? { key, operator, values: values.toSorted() } : { key, operator };
    distinct.set(JSON.stringify(requirement), requirement);
  }
  return [...distinct].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, requirement]) => requirement);
}

export function toSelector(selector: LabelSelector | undefined, extra: Expression[] = []): Selector | undefined {
  if (!selector) return undefined;
  const labels = selector.matchLabels ?? {};
  return toRequirements([...pinned(Object.keys(labels), 'In', labels), ...(selector.matchExpressions ?? []), ...extra]);
}

function pinned(keys: string[] | undefined, operator: 'In' | 'NotIn', labels: Labels): Expression[] {
  return Object.entries(labels)
    .filter(([key]) => keys?.includes(key))
    .map(([key, value]) => ({ key, operator, values: [value] }));
}

/** The terms that labels alone can satisfy. An empty term matches no node, and `matchFields` names nodes that exist. */
export function toNodeTerms(selector: NodeSelector | undefined): Selector[] {
  return (selector?.nodeSelectorTerms ?? [])
    .filter((term) => term.matchExpressions?.length && !term.matchFields?.length)
    .map((term) => toRequirements(term.matchExpressions));
}

export function toSpread(constraint: TopologySpread, labels: Labels): SpreadConstraint {
  return withoutAbsent({
    topologyKey: constraint.topologyKey,
    maxSkew: constraint.maxSkew,
    minDomains: constraint.minDomains,
    whenUnsatisfiable: constraint.whenUnsatisfiable,
    selector: toSelector(constraint.labelSelector, pinned(constraint.matchLabelKeys, 'In', labels)),
    nodeAffinityPolicy: constraint.nodeAffinityPolicy ?? 'Honor',
    nodeTaintsPolicy: constraint.nodeTaintsPolicy ?? 'Ignore',
  });
}

export function toAffinityTerms(
  affinity: PodAffinity | undefined,
  namespace: string,
  labels: Labels,
): PodAffinityTerm[] {
  const convert = (term: PodTerm, weight?: number): PodAffinityTerm =>
    withoutAbsent({
      topologyKey: term.topologyKey,
      selector: toSelector(term.labelSelector, [
        ...pinned(term.matchLabelKeys, 'In', labels),
        ...pinned(term.mismatchLabelKeys, 'NotIn', labels),
      ]),
      namespaces: term.namespaces?.length || term.namespaceSelector ? (term.namespaces ?? []) : [namespace],
      namespaceSelector: toSelector(term.namespaceSelector),
      weight,
    });
  return [
    ...(affinity?.requiredDuringSchedulingIgnoredDuringExecution ?? []).map((term) => convert(term)),
    ...(affinity?.preferredDuringSchedulingIgnoredDuringExecution ?? []).map(({ podAffinityTerm, weight }) =>
      convert(podAffinityTerm, weight),
    ),
  ];
}

/** Leaves out what is undefined, so that a value equals itself after a trip through JSON. */
export function withoutAbsent<T extends object>(value: T): T {
  const present = {} as T;
  for (const key in value) if (value[key] !== undefined) present[key] = value[key];
  return present;
}
