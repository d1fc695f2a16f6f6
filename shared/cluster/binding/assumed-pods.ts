// The scheduler picks a pod's node, has its new disk made, and only then binds it, whatever taint the node has gained
// meanwhile. That can take minutes, and until Kubernetes 1.35 only the volume claim tells which node it picked.
import { z } from 'zod';
import { namespaceOf } from '../../api/core/fields.ts';
import { claimNameOf, type Pod, podSchema } from '../../api/core/pod.ts';
import { Kinds } from '../../api/kinds.ts';
import { inParallel } from '../../base/parallel.ts';
import { type Kubernetes, listAll } from '../../ports/kubernetes.ts';
import { trafficTo } from './draw-pods.ts';

const SELECTED_NODE = 'volume.kubernetes.io/selected-node';
const pickedSchema = z.object({ metadata: z.object({ annotations: z.object({ [SELECTED_NODE]: z.string() }) }) });

/** The unbound pods that the scheduler may have picked this node for. */
export async function assumedPods(kubernetes: Kubernetes, node: string): Promise<Pod[]> {
  const unbound = await listAll(kubernetes, Kinds.pod, { fieldSelector: 'spec.nodeName=', cached: true });
  const pods = unbound.flatMap((object) => podSchema.safeParse(object).data ?? []);
  const picked = await inParallel(pods, Infinity, async (pod) => {
    for (const volume of pod.spec.volumes ?? []) {
      const claim = claimNameOf(volume, pod.metadata.name);
      if (!claim) continue;
      const ref = { name: claim, namespace: namespaceOf(pod.metadata) };
      const object = await trafficTo(kubernetes).lists(() => kubernetes.get(Kinds.persistentVolumeClaim, ref));
      if (pickedSchema.safeParse(object).data?.metadata.annotations[SELECTED_NODE] === node) return [pod];
    }
    return [];
  });
  return picked.flat();
}
