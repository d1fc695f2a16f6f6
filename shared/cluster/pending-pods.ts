import { type Pod, podSchema } from '../api/core/pod.ts';
import { Kinds } from '../api/kinds.ts';
import { compiledWhenBusy } from '../base/compiled.ts';
import type { PodShape } from '../domain/model/pod-shape.ts';
import { schedulingKey } from '../domain/view/shape-of.ts';
import type { KubeObject, Kubernetes } from '../ports/kubernetes.ts';

export interface PendingPod {
  pod: Pod;
  /** As the API server sent it. */
  object: KubeObject;
}

/** A selector travels in a URL, and only narrows a list whose pods are then compared one by one. */
const MOST_LABELS = 16;

export function labelSelectorOf(shape: PodShape): string | undefined {
  const pairs = Object.entries(shape.labels)
    .slice(0, MOST_LABELS)
    .map(([key, value]) => `${key}=${value}`);
  return pairs.length > 0 ? pairs.join(',') : undefined;
}

/** An unbound pod that wants a node now: no scheduling gate holds it, and preemption has found it none. */
export function asPending(object: KubeObject): PendingPod | undefined {
  const pod = compiledWhenBusy(podSchema).safeParse(object).data;
  if (!pod || pod.spec.nodeName || pod.metadata.deletionTimestamp) return undefined;
  if (pod.spec.schedulingGates?.length || pod.status?.nominatedNodeName) return undefined;
  return (pod.status?.phase ?? 'Pending') === 'Pending' ? { pod, object } : undefined;
}

/**
 * Pending pods of a shape. Cuts carry no pod names, so they are read when needed, and each page only when it is
 * reached. `choose` says which of a page's pods to look at, and in what order.
 */
export async function* pendingPods(
  kubernetes: Kubernetes,
  shape: PodShape,
  firstPageSize: number,
  choose: (page: KubeObject[]) => Iterable<KubeObject> = (page) => page,
): AsyncGenerator<PendingPod, undefined> {
  const key = schedulingKey(shape);
  const pages = kubernetes.listPages(Kinds.pod, {
    namespace: shape.namespace,
    labelSelector: labelSelectorOf(shape),
    fieldSelector: 'spec.nodeName=',
    firstPageSize,
    cached: true,
  });
  for await (const page of pages) {
    for (const object of choose(page.items)) {
      const pending = asPending(object);
      if (pending && schedulingKey(pending.pod) === key) yield pending;
    }
  }
}

export async function findPendingPods(kubernetes: Kubernetes, shape: PodShape, wanted: number): Promise<Pod[]> {
  const found: Pod[] = [];
  for await (const { pod } of pendingPods(kubernetes, shape, wanted)) if (found.push(pod) >= wanted) break;
  return found;
}
