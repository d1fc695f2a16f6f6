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
  drain: Pick<DrainFacts, 'node' | 'since' | 'deadline'> & { message: string },
): Promise<Pod[]> {
  const shaped = pods.map((pod) => ({ pod, shape: shapeFieldsOf(pod) }));
  const paced = shaped.filter(({ shape }) => hasSuccessor(shape));
  const view = paced.length > 0 ? await services.cuts.latest() : undefined;
  if (!view) return [...pods];
  const claims = await services.claims.listActive();
  const spared = await inParallel(byWorkload(paced), PARALLEL_WORKLOADS, async (group) => {
    const [first] = group;
    const workload = await readLiveWorkload(services, first, view);
    const next = nextToDrain(first.shape, workload, { ...drain, claims, view, now: services.clock.now() });
    if (next === 'all') return group.map(({ pod }) => pod);
    const isOffered = ({ metadata }: Pod): boolean => group.some(({ pod }) => pod.metadata.uid === metadata.uid);
    for (const pod of next.release.filter(isOffered)) await releasePod(services, pod, drain.message);
    return next.evict.filter(isOffered);
  });
  return [...shaped.filter(({ shape }) => !hasSuccessor(shape)).map(({ pod }) => pod), ...spared.flat()];
}
