import type { Pod } from '../api/core/pod.ts';
import { releasePod } from '../cluster/release-pod.ts';
import { isLastChance } from '../domain/disruption/evictions.ts';
import { canSurge } from '../domain/disruption/overlap.ts';
import { budgetsOver } from '../domain/disruption/pod-blocks.ts';
import { isReleased, isUnready } from '../domain/view/pod-state.ts';
import { ownerOf, shapeFieldsOf, withId } from '../domain/view/shape-of.ts';
import type { Services } from '../services/services.ts';

/**
 * A budget with no pod to spare, such as `minAvailable: 1` over one replica, would hold a drain for ever. Where one more
 * ready pod would satisfy it, one is started. So is one for a workload whose pods a deadline is about to end together.
 * `blocked` are the pods whose eviction was refused.
 */
export async function startSuccessors(
  services: Services,
  blocked: readonly Pod[],
  protectedPods: readonly Pod[],
  { message, deadline }: { message: string; deadline?: number },
): Promise<void> {
  const isForced = isLastChance(deadline, services.clock.now());
  const held = isForced ? [...blocked, ...protectedPods] : blocked;
  const view = held.length > 0 ? await services.cuts.latest() : undefined;
  if (!view) return;
  const surging = new Set(held.filter(isReleased).map(({ metadata }) => ownerOf(metadata).workload));
  for (const pod of held) {
    const own = withId(shapeFieldsOf(pod));
    const [budget, another] = budgetsOver(own, view);
    const helps = isForced || (budget?.needsOneMore && !another);
    if (surging.has(own.workload) || isUnready(pod) || !helps) continue;
    // Only the view knows a pod's volumes, and whether a successor is on its way already.
    const shapes = Object.values(view.shapes).filter(({ workload }) => workload === own.workload);
    const isStarting = shapes.some(({ id }) => view.pending[id] || view.nodes.some((node) => node.unreadyPods?.[id]));
    if (isStarting || shapes.length === 0 || !shapes.every((shape) => canSurge(shape, view))) continue;
    surging.add(own.workload);
    await releasePod(services, pod, message);
  }
}
