import { podSchema } from '../api/core/pod.ts';
import { Kinds } from '../api/kinds.ts';
import type { PodShape } from '../domain/model/pod-shape.ts';
import { schedulingKey } from '../domain/view/shape-of.ts';
import type { KubeObject, Kubernetes } from '../ports/kubernetes.ts';

export interface PodPointer {
  name: string;
  namespace: string;
  uid?: string;
  resourceVersion?: string;
}

export function labelSelectorOf(shape: PodShape): string | undefined {
  const pairs = Object.entries(shape.labels).map(([key, value]) => `${key}=${value}`);
  return pairs.length > 0 ? pairs.join(',') : undefined;
}

/**
 * Unbound, unnominated pods of a shape. Cuts carry no pod names, so they are read when needed, and each page only when
 * it is reached. `choose` says which of a page's pods to look at, and in what order.
 */
export async function* pendingPods(
  kubernetes: Kubernetes,
  shape: PodShape,
  firstPageSize: number,
  choose: (page: KubeObject[]) => Iterable<KubeObject> = (page) => page,
): AsyncGenerator<PodPointer, undefined> {
  const { namespace } = shape;
  const key = schedulingKey(shape);
  const pages = kubernetes.listPages(Kinds.pod, {
    namespace,
    labelSelector: labelSelectorOf(shape),
    fieldSelector: 'spec.nodeName=,status.nominatedNodeName=',
    firstPageSize,
    cached: true,
  });
  for await (const page of pages) {
    for (const item of choose(page.items)) {
      const pod = podSchema.safeParse(item).data;
      if (!pod || pod.metadata.deletionTimestamp || pod.spec.schedulingGates?.length) continue;
      const { name, uid, resourceVersion } = pod.metadata;
      if (schedulingKey(pod) === key) yield { name, namespace, uid, resourceVersion };
    }
  }
}

export async function findPendingPods(kubernetes: Kubernetes, shape: PodShape, wanted: number): Promise<PodPointer[]> {
  const found: PodPointer[] = [];
  for await (const pod of pendingPods(kubernetes, shape, wanted)) if (found.push(pod) >= wanted) break;
  return found;
}
