import type { Node } from '../../shared/api/core/node.ts';
import { podSchema } from '../../shared/api/core/pod.ts';
import { type NominationProgress, nominatePods } from '../../shared/cluster/nominate.ts';
import type { ClusterView } from '../../shared/domain/model/cluster-view.ts';
import type { ShapeCounts } from '../../shared/domain/model/resources.ts';
import { standingOf } from '../../shared/domain/view/pod-state.ts';
import { ownerOf, schedulingKey } from '../../shared/domain/view/shape-of.ts';
import type { KubeObject } from '../../shared/ports/kubernetes.ts';
import type { Services } from '../../shared/services/services.ts';
import { keepRoomForDaemons } from './daemon-room.ts';

/** Pods get there first when they tolerate a cordon, or when the gate has lifted on its deadline. */
function notYetThere(planned: ShapeCounts, bound: readonly KubeObject[], { shapes }: ClusterView): ShapeCounts {
  const keys = bound
    .flatMap((item) => podSchema.safeParse(item).data ?? [])
    .filter((pod) => standingOf(pod) === 'running' && ownerOf(pod.metadata).role === 'workload')
    .map(schedulingKey);
  if (keys.length === 0) return planned;
  const missing = { ...planned };
  const places = Object.keys(planned).flatMap((id) => (shapes[id] ? { id, key: schedulingKey(shapes[id]) } : []));
  for (const key of keys) {
    const place = places.find((each) => each.key === key && missing[each.id]);
    if (place) missing[place.id] = (missing[place.id] ?? 0) - 1;
  }
  return missing;
}

/** Has the scheduler hold a ready node's room for its daemons and its planned pods. */
export async function holdRoom(
  services: Pick<Services, 'kubernetes' | 'clock' | 'random'>,
  node: Node,
  planned: ShapeCounts,
  view: ClusterView,
  progress: NominationProgress,
): Promise<void> {
  const bound = await keepRoomForDaemons(services, node, view.daemonSets);
  await nominatePods(services, node.metadata.name, notYetThere(planned, bound, view), view.shapes, progress);
}
