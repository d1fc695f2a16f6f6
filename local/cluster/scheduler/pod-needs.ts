import { toResources } from '../../../shared/api/quantity.ts';
import type { Labels, PodAffinityTerm, PodShape, Selector } from '../../../shared/domain/model/pod-shape.ts';
import { addAmounts, maxAmounts, type Resources } from '../../../shared/domain/model/resources.ts';
import { labelOf } from '../../../shared/domain/model/rules.ts';
import { toSelector } from '../api/selectors.ts';
import type { AffinityTerm, Pod, PodAffinity, PodSpec } from '../objects.ts';

// The scheduler reads pods for itself, so that a mistake in how Joiner reads them shows as a plan that does not hold.

const PER_POD_LABELS = new Set(['statefulset.kubernetes.io/pod-name', 'apps.kubernetes.io/pod-index']);

function requestsOf(spec: PodSpec): Resources {
  let [running, starting]: [Resources, Resources] = [{}, {}];
  for (const { resources, restartPolicy } of spec.initContainers ?? []) {
    const withSidecars = addAmounts(running, toResources(resources?.requests));
    starting = maxAmounts(starting, withSidecars);
    if (restartPolicy === 'Always') running = withSidecars;
  }
  for (const { resources } of spec.containers) running = addAmounts(running, toResources(resources?.requests));
  const { limits, requests } = spec.resources ?? {};
  const total = { ...toResources(limits), ...maxAmounts(running, starting), ...toResources(requests) };
  return addAmounts(total, { ...toResources(spec.overhead), pods: 1 });
}

function ownValues(keys: string[] | undefined, operator: 'In' | 'NotIn', labels: Labels): Selector {
  return (keys ?? []).flatMap((key) => {
    const value = labelOf(labels, key);
    return value === undefined ? [] : [{ key, operator, values: [value] }];
  });
}

function selectorOf(term: AffinityTerm, labels: Labels): Selector | undefined {
  return toSelector(term.labelSelector)?.concat(
    ownValues(term.matchLabelKeys, 'In', labels),
    ownValues(term.mismatchLabelKeys, 'NotIn', labels),
  );
}

function termsOf(affinity: PodAffinity | undefined, namespace: string, labels: Labels): PodAffinityTerm[] {
  const read = (term: AffinityTerm, weight?: number): PodAffinityTerm => ({
    topologyKey: term.topologyKey,
    selector: selectorOf(term, labels),
    namespaces: term.namespaces?.length || term.namespaceSelector ? (term.namespaces ?? []) : [namespace],
    namespaceSelector: toSelector(term.namespaceSelector),
    weight,
  });
  const required = affinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  const preferred = affinity?.preferredDuringSchedulingIgnoredDuringExecution ?? [];
  return [...required.map((term) => read(term)), ...preferred.map((term) => read(term.podAffinityTerm, term.weight))];
}

/** The one node that a pod's affinity names, as a daemon pod's does. */
export function pinnedNodeOf(spec: PodSpec): string | undefined {
  const terms = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  const field = terms?.length === 1 ? terms[0]?.matchFields?.[0] : undefined;
  return field?.operator === 'In' ? field.values?.[0] : undefined;
}

/** What the scheduler weighs, apart from volumes. Pods that differ only in name give equal results. */
export function needsOf({ metadata, spec }: Pod): PodShape {
  const { namespace = 'default' } = metadata;
  const labels = Object.fromEntries(Object.entries(metadata.labels ?? {}).filter(([key]) => !PER_POD_LABELS.has(key)));
  const { nodeAffinity, podAffinity, podAntiAffinity } = spec.affinity ?? {};
  const sidecars = (spec.initContainers ?? []).filter(({ restartPolicy }) => restartPolicy === 'Always');
  return {
    id: '',
    workload: '',
    role: 'workload',
    namespace,
    labels,
    requests: requestsOf(spec),
    priority: spec.priority ?? 0,
    nodeSelector: spec.nodeSelector,
    tolerations: spec.tolerations,
    nodeTerms: nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms
      .filter((term) => term.matchExpressions || !pinnedNodeOf(spec))
      .map((term) => term.matchExpressions ?? []),
    preferredNodeTerms: nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution?.map((term) => ({
      weight: term.weight,
      requirements: term.preference.matchExpressions ?? [],
    })),
    hostPorts: [...spec.containers, ...sidecars]
      .flatMap(({ ports }) => ports ?? [])
      .flatMap(({ hostPort: port, hostIP: ip = '', protocol = 'TCP' }) => (port ? [{ ip, protocol, port }] : [])),
    spread: spec.topologySpreadConstraints?.map((constraint) => ({
      nodeAffinityPolicy: 'Honor',
      nodeTaintsPolicy: 'Ignore',
      ...constraint,
      selector: selectorOf(constraint, labels),
    })),
    affinity: termsOf(podAffinity, namespace, labels),
    antiAffinity: termsOf(podAntiAffinity, namespace, labels),
  };
}
