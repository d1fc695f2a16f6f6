// A drain that Joiner starts takes each workload's pods as a move would. It cannot be undone, so it waits only while
// that can help: when no successor is coming, as at a pool's limit, the pods go.
import type { Pod } from '../../api/core/pod.ts';
import { HOUR, MINUTE } from '../../base/time.ts';
import { type Claim, isEnding, isStarting } from '../claims/claim.ts';
import { vmNameOf } from '../claims/names.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import { protectedUntil, standingOf } from '../view/pod-state.ts';
import { ownerOf, shapeFieldsOf } from '../view/shape-of.ts';
import { type Batch, createdAt, isAvailable, type LiveWorkload, nextBatch } from './evictions.ts';

/** For a controller to make a successor, and for a node to be bought or opened for it. */
const REACTION_TIME = MINUTE;
/** With no new pod for this long, its successors are not coming up. */
const PATIENCE = 15 * MINUTE;
/** When a whole pool goes, another autoscaler may buy the nodes, which Joiner cannot see coming. */
const TAKEOVER_TIME = 10 * MINUTE;
const LONGEST_WAIT = HOUR;

export interface DrainFacts {
  node: string;
  /** When these pods' turn came. */
  since: number;
  reason?: string;
  deadline?: number;
  /** Those that are starting, newly open or terminating. */
  claims: readonly Claim[];
  view: ClusterView;
  now: number;
}

function isNodeComing(pod: Pod, { claims, view, now }: DrainFacts): boolean {
  const { workload } = ownerOf(pod.metadata);
  return claims.some((claim) => {
    const isNew = isStarting(claim) || now < (claim.openedAt ?? 0) + REACTION_TIME;
    return isNew && !isEnding(claim) && Object.keys(claim.pods).some((id) => view.shapes[id]?.workload === workload);
  });
}

/** Which of `offered`, one workload's pods on the node, go now. */
export function nextToDrain(offered: readonly Pod[], workload: LiveWorkload, facts: DrainFacts): Batch<Pod> {
  const { node, since, reason, deadline, claims, now } = facts;
  const all = { evict: [...offered], release: [] };
  const progressAt = workload.pods.reduce((latest, pod) => Math.max(latest, createdAt(pod) || 0), since);

  // Every drain orders the pods of all draining nodes alike, so two cannot both spend what the workload can spare.
  const draining = new Set([node, ...claims.filter(isEnding).map(vmNameOf)]);
  const isLeaving = (pod: Pod): boolean => standingOf(pod) === 'running' && draining.has(pod.spec.nodeName);
  const move = { reason: 'Drifted', startedAt: since, progressAt, deadline } as const;
  const leaving = workload.pods
    .filter((pod) => isLeaving(pod) && (protectedUntil(pod) ?? 0) <= now)
    .sort((first, second) => (first.metadata.name < second.metadata.name ? -1 : 1))
    .map((pod) => ({ pod, shape: shapeFieldsOf(pod), move }));
  const batch = nextBatch(leaving, workload, now);
  const own = (pods: typeof leaving): Pod[] =>
    pods.map(({ pod }) => pod).filter(({ metadata }) => offered.some((each) => each.metadata.uid === metadata.uid));
  const next = { evict: own(batch.evict), release: own(batch.release) };
  if (next.evict.length + next.release.length > 0) return next;
  if (now >= progressAt + PATIENCE || now >= since + LONGEST_WAIT) return all;

  const staying = workload.pods.filter((pod) => standingOf(pod) === 'running' && !isLeaving(pod));
  const isAnothersTurn = batch.evict.length + batch.release.length > 0;
  const isOnItsWay =
    workload.pods.some((pod) => standingOf(pod) === 'terminating') ||
    staying.some((pod) => !isAvailable(pod, workload, now)) ||
    offered.slice(0, 1).some((pod) => isNodeComing(pod, facts));
  const mayBeTakenOver = staying.length === 0 && (reason === 'NodePoolDeleted' || reason === 'Uninstall');
  const isEarly = now < progressAt + (mayBeTakenOver ? TAKEOVER_TIME : REACTION_TIME);
  return isAnothersTurn || isOnItsWay || isEarly ? next : all;
}
