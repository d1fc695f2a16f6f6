import pLimit from 'p-limit';
import type { Want } from '../../domain/binding/queue.ts';
import type { KubeObject, Kubernetes } from '../../ports/kubernetes.ts';
import type { Services } from '../../services/services.ts';
import { type PendingPod, pendingPods } from '../pending-pods.ts';

const PARALLEL_LISTS = 16;
const PARALLEL_WRITES = 48;
const PARALLEL_EVENTS = 24;
/** Other instances want the same pods, so each node looks at more than it needs and starts at a random one. */
const SPARE_FACTOR = 2;
const SPARE_PODS = 8;

/** What the nodes that one process fills together share. First come, first served, so that a node's calls stay together. */
class Traffic {
  readonly lists = pLimit(PARALLEL_LISTS);
  readonly writes = pLimit(PARALLEL_WRITES);
  readonly events = pLimit(PARALLEL_EVENTS);
  /** By shape, while any node draws it. */
  readonly drawn = new Map<string, { draws: number; wanted: number; uids: Set<string | undefined> }>();
}
const traffic = new WeakMap<Kubernetes, Traffic>();

export function trafficTo(kubernetes: Kubernetes): Traffic {
  const found = traffic.get(kubernetes) ?? new Traffic();
  traffic.set(kubernetes, found);
  return found;
}

/** A supply of pods for one node. */
export interface Draw {
  next(): Promise<PendingPod | undefined>;
  /** For a pod that was drawn and not bound. */
  putBack(pod: PendingPod): void;
  end(): void;
}

/** Draws pending pods of one shape, and none that another node in this process has drawn. */
export function drawPods({ kubernetes, random }: Pick<Services, 'kubernetes' | 'random'>, want: Want): Draw {
  const { shape, count } = want;
  const { drawn } = trafficTo(kubernetes);
  const shared = drawn.get(shape.id) ?? { draws: 0, wanted: 0, uids: new Set() };
  drawn.set(shape.id, shared);
  const pageSize = shared.wanted + count * SPARE_FACTOR + SPARE_PODS;
  shared.draws++;
  shared.wanted += count;

  function* undrawn(page: KubeObject[]): Iterable<KubeObject> {
    const start = page.length > count ? random.below(page.length) : 0;
    for (const object of [...page.slice(start), ...page.slice(0, start)]) {
      if (!shared.uids.has(object.metadata.uid)) yield object;
    }
  }

  const pods = pendingPods(kubernetes, shape, pageSize, undrawn);
  return {
    async next() {
      for (let { value } = await pods.next(); value; { value } = await pods.next()) {
        const { uid } = value.pod.metadata;
        if (shared.uids.has(uid)) continue;
        shared.uids.add(uid);
        return value;
      }
      return undefined;
    },
    putBack: ({ pod }) => void shared.uids.delete(pod.metadata.uid),
    end() {
      shared.wanted -= count;
      if (--shared.draws === 0) drawn.delete(shape.id);
    },
  };
}
