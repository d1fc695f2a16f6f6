import type { Kubernetes } from '../adapters/kubernetes/port.ts';
import { Kinds } from '../api/kinds.ts';
import { Annotation } from '../api/labels.ts';
import type { PodShape } from '../domain/pod-shape.ts';
import type { ShapeCounts } from '../domain/resources.ts';
import { ConflictError } from '../errors.ts';
import { inParallel } from '../parallel.ts';
import { findPendingPods, type PodPointer } from './pending-pods.ts';
import type { Services } from './services.ts';

const PARALLEL_CALLS = 16;
/** Nodes that open together want the same pods, so each looks at more than it needs and starts at a random one. */
const SPARE_FACTOR = 4;
const SPARE_PODS = 8;
const ROUNDS = 3;

/** False when the pod has changed since it was read: it may have been bound, or nominated by preemption. */
export async function nominatePod(kubernetes: Kubernetes, pod: PodPointer, node: string): Promise<boolean> {
  const patch = {
    metadata: { resourceVersion: pod.resourceVersion, annotations: { [Annotation.nominatedTo]: node } },
    status: { nominatedNodeName: node },
  };
  try {
    return (await kubernetes.patch(Kinds.pod, pod, patch, 'status')) !== undefined;
  } catch (error) {
    if (error instanceof ConflictError) return false;
    throw error;
  }
}

/**
 * Asks the scheduler to try `node` first for this many pending pods of each shape, and returns how many it asked for.
 * Open the node straight afterwards: an attempt that fails meanwhile erases a nomination.
 */
export async function nominatePods(
  { kubernetes, random }: Pick<Services, 'kubernetes' | 'random'>,
  node: string,
  pods: ShapeCounts,
  shapes: Readonly<Record<string, PodShape>>,
): Promise<number> {
  let wants = Object.entries(pods).flatMap(([id, count]) => (shapes[id] ? [{ shape: shapes[id], count }] : []));
  let nominated = 0;
  for (let round = 0; round < ROUNDS && wants.length > 0; round++) {
    // Every list comes before any write, to keep the first nomination close to the opening.
    const searches = await inParallel(wants, PARALLEL_CALLS, async (want) => {
      const found = await findPendingPods(kubernetes, want.shape, want.count * SPARE_FACTOR + SPARE_PODS);
      const start = found.length > want.count ? random.below(found.length) : 0;
      const untried = [...found.slice(start), ...found.slice(0, start)];
      return { shape: want.shape, untried, count: Math.min(want.count, found.length) };
    });
    const places = searches.flatMap((search) => Array.from({ length: search.count }, () => search));
    await inParallel(places, PARALLEL_CALLS, async (search) => {
      for (let pod = search.untried.shift(); pod; pod = search.untried.shift()) {
        if (!(await nominatePod(kubernetes, pod, node))) continue;
        search.count--;
        nominated++;
        return;
      }
    });
    wants = searches.filter(({ count }) => count > 0);
  }
  return nominated;
}
