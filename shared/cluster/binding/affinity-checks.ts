// Required pod affinity. No race can take a target away from a domain, so a pod that has one there may be bound.
// The first pod of a group that keeps together has none, and decides the domain for all the rest.

import type { Taint } from '../../api/core/meta.ts';
import { Kinds } from '../../api/kinds.ts';
import { TaintKey } from '../../api/labels.ts';
import { inParallel } from '../../base/parallel.ts';
import { requiredTerms, termSelects } from '../../domain/binding/pod-rules.ts';
import type { ClusterView } from '../../domain/model/cluster-view.ts';
import type { Labels, PodAffinityTerm, PodShape, Requirement } from '../../domain/model/pod-shape.ts';
import { addAmounts, fitsWithin, requestsOf } from '../../domain/model/resources.ts';
import { admitsNode, barringTaint, isEphemeralTaint, labelOf } from '../../domain/model/rules.ts';
import { standingOf } from '../../domain/view/pod-state.ts';
import { liveShapeOf, schedulingKey } from '../../domain/view/shape-of.ts';
import { type Kubernetes, listAll } from '../../ports/kubernetes.ts';
import { readLivePod } from '../evict.ts';
import { asPending, type PendingPod } from '../pending-pods.ts';
import { readNode } from '../remove-node.ts';

/** Nodes that are newer than the view are read one by one. */
const MOST_NODES_READ = 20;

export type AffinityState = 'met' | 'unmet' | { first: PendingPod };

function selectorText({ key, operator, values = [] }: Requirement): string {
  if (operator === 'Exists') return key;
  if (operator === 'DoesNotExist') return `!${key}`;
  return `${key} ${operator === 'In' ? 'in' : 'notin'} (${values.join(',')})`;
}

function sharesDomain({ topologyKey }: PodAffinityTerm, first: Labels, second: Labels): boolean {
  return labelOf(first, topologyKey) === labelOf(second, topologyKey);
}

/** Whether the scheduler has a node in another domain on which to start the group. */
async function canStartElsewhere(
  kubernetes: Kubernetes,
  shape: PodShape,
  labels: Labels,
  view: ClusterView,
): Promise<boolean> {
  const terms = requiredTerms(shape.affinity);
  const others = view.nodes.filter((node) => {
    if (terms.every((term) => sharesDomain(term, labels, node.labels))) return false;
    const lasting = node.taints.filter((taint) => !isEphemeralTaint(taint));
    if (!admitsNode(shape, node.labels, lasting)) return false;
    return fitsWithin(addAmounts(requestsOf(node.pods, view.shapes), shape.requests), node.allocatable);
  });
  const isOpen = (taints: readonly Taint[]): boolean => {
    const gates = taints.filter(({ key }) => key === TaintKey.gate);
    return !taints.some(({ key }) => key === TaintKey.unregistered) && !barringTaint(shape, gates);
  };
  if (others.some(({ taints }) => isOpen(taints))) return true;
  // A gate may have lifted since the view was taken.
  const live = await inParallel(others.slice(0, MOST_NODES_READ), Infinity, ({ name }) => readNode(kubernetes, name));
  return live.some((node) => node && isOpen(node.spec.taints));
}

async function hasTargetNear(
  kubernetes: Kubernetes,
  terms: readonly PodAffinityTerm[],
  hosts: ReadonlySet<string>,
  labels: Labels,
  view: ClusterView,
): Promise<boolean> {
  const isNear = (other: Labels | undefined): boolean =>
    other !== undefined && terms.every((term) => sharesDomain(term, labels, other));
  const known = new Map(view.nodes.map((node) => [node.name, node.labels]));
  if ([...hosts].some((name) => isNear(known.get(name)))) return true;
  for (const name of [...hosts].slice(0, MOST_NODES_READ)) {
    if (isNear((await readNode(kubernetes, name))?.metadata.labels)) return true;
  }
  return false;
}

/** How a shape's required affinity stands on a node with these labels, by the pods that are in the cluster now. */
export async function checkAffinity(
  kubernetes: Kubernetes,
  shape: PodShape,
  labels: Labels,
  view: ClusterView,
  cached: boolean,
): Promise<AffinityState> {
  const terms = requiredTerms(shape.affinity);
  const [lead] = terms;
  if (!lead?.selector || terms.some((term) => term.namespaceSelector)) return 'unmet';
  if (terms.some(({ topologyKey }) => labelOf(labels, topologyKey) === undefined)) return 'unmet';
  const isTarget = (pod: PodShape): boolean => terms.every((term) => termSelects(term, pod, view.namespaces));
  const labelSelector = lead.selector.map(selectorText).join(',') || undefined;
  const lists = lead.namespaces.map((namespace) =>
    listAll(kubernetes, Kinds.pod, { namespace, labelSelector, cached }),
  );
  const targets = (await Promise.all(lists))
    .flat()
    .map((object) => ({ object, pod: readLivePod(object) }))
    .filter(({ pod }) => standingOf(pod) !== undefined && isTarget(liveShapeOf(pod)));

  const hosts = new Set(targets.flatMap(({ pod }) => (standingOf(pod) === 'running' && pod.spec.nodeName) || []));
  if (hosts.size > 0) return (await hasTargetNear(kubernetes, terms, hosts, labels, view)) ? 'met' : 'unmet';

  // Every invocation picks the same pod to be the first, so only one of them can bind it.
  const [first] = targets.toSorted((a, b) => (a.pod.metadata.name < b.pod.metadata.name ? -1 : 1));
  const key = schedulingKey(shape);
  const areAllWaiting = targets.every(({ object, pod }) => asPending(object) && schedulingKey(pod) === key);
  return first && areAllWaiting && !(await canStartElsewhere(kubernetes, shape, labels, view)) ? { first } : 'unmet';
}
