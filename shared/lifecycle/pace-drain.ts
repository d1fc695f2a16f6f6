import type { Pod } from '../api/core/pod.ts';
import { inParallel } from '../base/parallel.ts';
import { byWorkload, readLiveWorkload } from '../cluster/live-workload.ts';
import { releasePod } from '../cluster/release-pod.ts';
import { type DrainFacts, nextToDrain } from '../domain/disruption/drain-pace.ts';
import { hasSuccessor } from '../domain/disruption/evictions.ts';
import { shapeFieldsOf } from '../domain/view/shape-of.ts';
import type { Services } from '../services/services.ts';

const PARALLEL_WORKLOADS = 8;

/** Starts the successors that are due, and returns those of `pods` that their workloads can spare now. */
export async function paceDrain(
  services: Services,
  pods: readonly Pod[],
  drain: Pick<DrainFacts, 'node' | 'since' | 'deadline' | 'reason'> & { message: string },
): Promise<Pod[]> {
  const shaped = pods.map((pod) => ({ pod, shape: shapeFieldsOf(pod) }));
  const paced = shaped.filter(({ shape }) => hasSuccessor(shape));
  const view = paced.length > 0 ? await services.cuts.latest() : undefined;
  if (!view) return [...pods];
  const claims = await services.claims.listActive();
  const spared = await inParallel(byWorkload(paced), PARALLEL_WORKLOADS, async (group) => {
    const [first] = group;
    const workload = await readLiveWorkload(services, first, view);
    const facts = { ...drain, claims, view, now: services.clock.now() };
    const offered = group.map(({ pod }) => pod);
    const { evict, release } = nextToDrain(offered, workload, facts);
    for (const pod of release) {
      if ((await releasePod(services, pod, drain.message)) === 'refused')
        return nextToDrain(offered, { ...workload, surge: 'never' }, facts).evict;
    }
    return evict;
  });
  return [...shaped.filter(({ shape }) => !hasSuccessor(shape)).map(({ pod }) => pod), ...spared.flat()];
}
