// The way back for pods that were released from their ReplicaSets, when their move is undone.
import type { Pod } from '../../shared/api/core/pod.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { evictPod, podsOn } from '../../shared/cluster/evict.ts';
import { readWorkload } from '../../shared/cluster/live-workload.ts';
import { returnPod } from '../../shared/cluster/release-pod.ts';
import { surplusOf } from '../../shared/domain/disruption/evictions.ts';
import { isReleased, protectedUntil } from '../../shared/domain/view/pod-state.ts';
import type { Services } from '../../shared/services/services.ts';
import { PARALLEL_CALLS } from './run.ts';

/** Its ReplicaSet adopts it again, and deletes the successor that never became ready. One that is not needed goes. */
async function handBack(services: Services, pod: Pod): Promise<void> {
  const { pace, pods } = await readWorkload(services, pod);
  const now = services.clock.now();
  const isNeeded = pace && ((protectedUntil(pod) ?? 0) > now || surplusOf({ ...pace, pods }, 0, now) <= 0);
  if (!isNeeded && (await evictPod(services, pod, 'its Deployment no longer needs it')) !== 'blocked') return;
  // With its Deployment gone, only the mark lets it be found and evicted later.
  if (!pace) return;
  await returnPod(services, pod);
}

/** For nodes that are to stay after all. One pod at a time, since each changes what its workload can spare. */
export async function handBackPods(services: Services, nodes: readonly string[]): Promise<void> {
  const pods = await inParallel(nodes, PARALLEL_CALLS, (node) => podsOn(services, node));
  for (const pod of pods.flat()) if (isReleased(pod) && !pod.metadata.deletionTimestamp) await handBack(services, pod);
}
