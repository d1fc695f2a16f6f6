// A drain that Joiner starts takes each workload's pods as a move would. It cannot be undone, so it waits only while
// that can help: when no successor is coming, as at a pool's limit, the pods go.
import type { Pod } from '../../api/core/pod.ts';
import { HOUR, MINUTE } from '../../base/time.ts';
import { type Claim, isEnding, isStarting } from '../claims/claim.ts';
import { vmNameOf } from '../claims/names.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import { protectedUntil, standingOf } from '../view/pod-state.ts';
import { type ShapeFields, shapeFieldsOf } from '../view/shape-of.ts';
import { createdAt, isAvailable, type LiveWorkload, nextBatch } from './evictions.ts';

/** For a controller to make a successor, and for a node to be bought or opened for it. */
const REACTION_TIME = MINUTE;
/** With no new pod for this long, its successors are not coming up. */
const PATIENCE = 15 * MINUTE;
const LONGEST_WAIT = HOUR;

export interface DrainFacts {
  node: string;
  since: number;
  deadline?: number;
  /** Those that are starting, newly open or terminating. */
  claims: readonly Claim[];
  view: ClusterView;
  now: number;
}

function isNodeComing({ workload }: ShapeFields, { claims, view, now }: DrainFacts): boolean {
  return claims.some((claim) => {
    const isNew = isStarting(claim) || now < (claim.openedAt ?? 0) + REACTION_TIME;
    return isNew && !isEnding(claim) && Object.keys(claim.pods).some((id) => view.shapes[id]?.workload === workload);
  });
}

/** Which of one workload's pods on the node go now. `shape` is that of any of them. */
export function nextToDrain(
  shape: ShapeFields,
  workload: LiveWorkload,
  facts: DrainFacts,
): { evict: Pod[]; release: Pod[] } | 'all' {
  const { node, since, deadline, claims, now } = facts;
  const progressAt = workload.pods.reduce((latest, pod) => Math.max(latest, createdAt(pod) || 0), since);
  if (now >= progressAt + PATIENCE || now >= since + LONGEST_WAIT) return 'all';

  // Every drain orders the pods of all draining nodes alike, so two cannot both spend what the workload can spare.
  const draining = new Set([node, ...claims.filter(isEnding).map(vmNameOf)]);
  const isLeaving = (pod: Pod): boolean => standingOf(pod) === 'running' && draining.has(pod.spec.nodeName);
  const move = { reason: 'Drifted', startedAt: since, progressAt, deadline } as const;
  const leaving = workload.pods
    .filter((pod) => isLeaving(pod) && (protectedUntil(pod) ?? 0) <= now)
    .sort((first, second) => (first.metadata.name < second.metadata.name ? -1 : 1))
    .map((pod) => ({ pod, shape: shapeFieldsOf(pod), move }));
  const { evict, release } = nextBatch(leaving, workload, now);

  const isOnItsWay = (pod: Pod): boolean =>
    standingOf(pod) === 'terminating' ||
    (standingOf(pod) === 'running' && !isLeaving(pod) && !isAvailable(pod, workload, now));
  const isHelpComing = now < progressAt + REACTION_TIME || workload.pods.some(isOnItsWay) || isNodeComing(shape, facts);
  if (evict.length + release.length === 0 && !isHelpComing) return 'all';
  const own = (batch: typeof leaving): Pod[] =>
    batch.map(({ pod }) => pod).filter(({ spec }) => spec.nodeName === node);
  return { evict: own(evict), release: own(release) };
}
