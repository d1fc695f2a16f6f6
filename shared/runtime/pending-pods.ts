import type { Kubernetes } from '../adapters/kubernetes/port.ts';
import { podSchema } from '../api/core/pod.ts';
import { Kinds } from '../api/kinds.ts';
import type { PodShape } from '../domain/pod-shape.ts';
import { schedulingKey } from '../domain/view/shape-of.ts';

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

/** Unbound, unnominated pods of a shape, up to `wanted`. Cuts carry no pod names, so they are read when needed. */
export async function findPendingPods(kubernetes: Kubernetes, shape: PodShape, wanted: number): Promise<PodPointer[]> {
  const key = schedulingKey(shape);
  const found: PodPointer[] = [];
  const pages = kubernetes.listPages(Kinds.pod, {
    namespace: shape.namespace,
    labelSelector: labelSelectorOf(shape),
    fieldSelector: 'spec.nodeName=,status.nominatedNodeName=',
  });
  for await (const page of pages) {
    for (const item of page.items) {
      const pod = podSchema.safeParse(item).data;
      if (!pod || pod.metadata.deletionTimestamp || pod.spec.schedulingGates?.length || schedulingKey(pod) !== key)
        continue;
      const { name, uid, resourceVersion } = pod.metadata;
      if (found.push({ name, namespace: shape.namespace, uid, resourceVersion }) === wanted) return found;
    }
  }
  return found;
}
