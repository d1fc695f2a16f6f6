// A service stays up while its pods are moved: a move takes of each workload what its own rollout would.
// These rules read live pods, since a cut is seconds behind the evictions themselves.
import type { Pod } from '../../api/core/pod.ts';
import type { ReplicaSpec } from '../../api/core/workloads.ts';
import { Annotation } from '../../api/labels.ts';
import { MINUTE, SECOND } from '../../base/time.ts';
import type { DisruptionBudgetView } from '../model/cluster-view.ts';
import { isReleased, isUnready, protectedUntil, standingOf } from '../view/pod-state.ts';
import { type ShapeFields, shapeFieldsOf } from '../view/shape-of.ts';
import { type Block, block } from './block.ts';
import { staysToTheEnd } from './drain-step.ts';
import { isConsolidation, type Move } from './move.ts';
import { jobBlock, lostWorkBlock } from './pod-blocks.ts';

const DEFAULT_GRACE_SECONDS = 30;
const DEFAULT_ROLLOUT_SHARE = '25%';
/** After this long with no progress, drift and expiry stop waiting for what was wrong before they began. */
const IMPATIENT_AFTER = 5 * MINUTE;
const AILING_AFTER = MINUTE;
/** Long enough to buy a node and start a pod on it. */
const LAST_CHANCE = 10 * MINUTE;

/** A pod that is to go, in a move or in a drain. */
interface Departure {
  pod: Pod;
  shape: ShapeFields;
  move: Pick<Move, 'reason' | 'startedAt' | 'progressAt' | 'deadline'>;
}

export interface LeavingPod extends Departure {
  move: Move;
}

/** The workload pods that are still on a move's sources. */
export interface SourcePods {
  movable: LeavingPod[];
  /** Why one of the others may not go now. */
  held?: Block;
  protectedPods: Pod[];
  /** One has been told to stop, and has not ended yet. */
  isStopping: boolean;
  /** The longest that any of them may take to stop. */
  longestGrace: number;
}

/** How many pods a workload wants, and how far its rollout may go above and below that. */
export interface Pace {
  wanted: number;
  maxSurge: number;
  maxUnavailable: number;
  /** A pod counts once it has been ready for this long. */
  minReady?: number;
}

export interface LiveWorkload extends Pace {
  /** On every node, and on none. */
  pods: readonly Pod[];
  budget?: DisruptionBudgetView;
  /** When a successor is started first. Rules across zones count the old pod too, so a surge is their last resort. */
  surge: 'always' | 'last-resort' | 'never';
  /** No successor can run until the last of the old pods has gone. */
  isTied?: boolean;
}

export interface Batch<Each = LeavingPod> {
  evict: Each[];
  /** To be released from their ReplicaSet, which then starts their successors. */
  release: Each[];
}

/** Whether its controller makes another in its place, which can be waited for. */
export function hasSuccessor({ role, uncontrolled, finishes }: ShapeFields): boolean {
  return role === 'workload' && !uncontrolled && !finishes;
}

/** What holds a pod back is about to be overridden, so its successor is started all the same. */
export function isLastChance(deadline: number | undefined, now: number): boolean {
  return now >= (deadline ?? Infinity) - LAST_CHANCE;
}

function holdOn(pod: Pod, shape: ShapeFields, move: Move, now: number): Block | undefined {
  const name = `${shape.namespace}/${pod.metadata.name}`;
  if (move.reason === 'Empty') return block('RecentlyChanged', `pod ${name} has landed on it`);
  if ((protectedUntil(pod) ?? 0) > now) return block('PodProtected', `pod ${name} has ${Annotation.doNotDisrupt}`);
  return isConsolidation(move.reason) ? lostWorkBlock(shape) : jobBlock(shape);
}

/** Daemons, and pods that tolerate the taint, are for `delete-vm`. */
export function sourcePodsOf(move: Move, pods: readonly Pod[], now: number): SourcePods {
  const found: SourcePods = { movable: [], protectedPods: [], isStopping: false, longestGrace: 0 };
  for (const pod of pods.filter(standingOf)) {
    const shape = shapeFieldsOf(pod);
    if (shape.role !== 'workload') continue;
    if (standingOf(pod) === 'terminating') {
      found.isStopping = true;
      continue;
    }
    if ((protectedUntil(pod) ?? 0) > now) found.protectedPods.push(pod);
    const hold = holdOn(pod, shape, move, now);
    if (hold) found.held ??= hold;
    else if (!staysToTheEnd(shape)) found.movable.push({ pod, shape, move });
    const grace = (pod.spec.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS) * SECOND;
    found.longestGrace = Math.max(found.longestGrace, grace);
  }
  return found;
}

function shareOf(amount: number | string, wanted: number, round: (share: number) => number): number {
  return typeof amount === 'number' ? amount : round((Number.parseInt(amount, 10) * wanted) / 100);
}

export function paceOf(kind: 'Deployment' | 'StatefulSet', spec: ReplicaSpec): Pace {
  const { replicas: wanted = 1, strategy, updateStrategy } = spec;
  const minReady = (spec.minReadySeconds ?? 0) * SECOND;
  if (kind === 'StatefulSet') {
    const maxUnavailable = shareOf(updateStrategy?.rollingUpdate?.maxUnavailable ?? 1, wanted, Math.floor);
    return { wanted, minReady, maxSurge: 0, maxUnavailable };
  }
  if (strategy?.type === 'Recreate') return { wanted, minReady, maxSurge: 0, maxUnavailable: 1 };
  const { maxSurge = DEFAULT_ROLLOUT_SHARE, maxUnavailable = DEFAULT_ROLLOUT_SHARE } = strategy?.rollingUpdate ?? {};
  return {
    wanted,
    minReady,
    maxSurge: shareOf(maxSurge, wanted, Math.ceil),
    maxUnavailable: shareOf(maxUnavailable, wanted, Math.floor),
  };
}

function activePods({ pods }: Pick<LiveWorkload, 'pods'>): Pod[] {
  return pods.filter((pod) => standingOf(pod) !== undefined && !pod.metadata.deletionTimestamp);
}

export function createdAt({ metadata }: Pod): number {
  return Date.parse(metadata.creationTimestamp ?? '');
}

export function isAvailable(pod: Pod, { minReady = 0 }: Pick<Pace, 'minReady'>, now: number): boolean {
  const readySince = pod.status?.conditions?.find(({ type }) => type === 'Ready')?.lastTransitionTime;
  const isTooFresh = minReady > 0 && now < Date.parse(readySince ?? '') + minReady;
  return !isUnready(pod) && !isTooFresh;
}

/** Whether a pod that went after `since` has yet to be made good. */
function awaitsSuccessor(workload: LiveWorkload, since: number, now: number): boolean {
  const active = activePods(workload);
  const isStarting = (pod: Pod): boolean => createdAt(pod) >= since && !isAvailable(pod, workload, now);
  return workload.wanted > 1 && (active.length < workload.wanted || active.some(isStarting));
}

function surges(
  { surge, maxSurge, budget }: LiveWorkload,
  ready: number,
  { isForced, mayWait }: { isForced: boolean; mayWait: boolean },
): boolean {
  const isAtItsBudget = budget !== undefined && budget.disruptionsAllowed <= 0;
  if (surge === 'never' || maxSurge === 0 || (isAtItsBudget && !budget.needsOneMore && !isForced)) return false;
  // The plan has room beside an old pod only for a workload that had none to spare from the start.
  return surge === 'always' || ((ready <= 1 || isAtItsBudget) && (isForced || !mayWait));
}

/** All of them or none, since the successor of one would only wait for the others. Undefined when it could join a pod that stays. */
function tiedBatch<Each extends Departure>(
  leaving: readonly Each[],
  workload: LiveWorkload,
  mustGo: boolean,
): Batch<Each> | undefined {
  const nodes = new Set(leaving.map(({ pod }) => pod.spec.nodeName));
  const going = new Set(leaving.map(({ pod }) => pod.metadata.name));
  const staying = activePods(workload).filter((pod) => !going.has(pod.metadata.name) && !isUnready(pod));
  if (staying.some(({ spec }) => !nodes.has(spec.nodeName))) return undefined;
  const serving = leaving.filter(({ pod }) => !isUnready(pod));
  const mayGoDown = mustGo || workload.wanted === 0 || serving.every(({ shape }) => shape.safeToEvict);
  const isSpared = serving.length <= (workload.budget?.disruptionsAllowed ?? Infinity);
  return { evict: mayGoDown && isSpared && staying.length === 0 ? [...leaving] : [], release: [] };
}

/** How many ready pods the workload has beyond those that it wants. Pods that were unready before `since` are not waited for. */
export function surplusOf(
  workload: Pick<LiveWorkload, 'pods' | 'wanted' | 'minReady'>,
  since: number,
  now: number,
): number {
  const active = activePods(workload);
  const unready = active.filter((pod) => !isAvailable(pod, workload, now));
  // A successor is among the newest pods, which holds even where the API server's clock is not ours.
  const newest = active.reduce((latest, pod) => Math.max(latest, createdAt(pod)), 0);
  const ailing = unready.filter((pod) => createdAt(pod) < Math.min(since, newest - AILING_AFTER));
  const needed = Math.max(workload.wanted - ailing.length, Math.min(workload.wanted, 1));
  return active.length - unready.length - needed;
}

/** Which of one workload's `leaving` pods go next. */
export function nextBatch<Each extends Departure>(
  leaving: readonly Each[],
  workload: LiveWorkload,
  now: number,
): Batch<Each> {
  const { wanted, maxSurge, maxUnavailable, budget } = workload;
  const active = activePods(workload);
  const ready = active.filter((pod) => isAvailable(pod, workload, now)).length;
  const mustGo = leaving.some(({ move }) => !isConsolidation(move.reason));
  const together = workload.isTied && tiedBatch(leaving, workload, mustGo);
  if (together) return together;
  const isImpatient = mustGo && leaving.every(({ move }) => now - move.progressAt >= IMPATIENT_AFTER);
  const since = Math.min(...leaving.map(({ move }) => move.startedAt));
  const surplus = surplusOf(workload, since, now);

  const serving = leaving.filter(({ pod }) => !isUnready(pod));
  const released = serving.filter(({ pod }) => isReleased(pod));
  // A quota may keep a successor from being made at all.
  const isSurgeRefused = isImpatient && active.filter((pod) => !isReleased(pod)).length < wanted;
  const relieved = released.slice(0, Math.max(surplus, isSurgeRefused ? 1 : 0));

  const owned = serving.filter(({ pod }) => !isReleased(pod));
  const isSurging = surges(workload, ready, {
    isForced: leaving.every(({ move }) => isLastChance(move.deadline, now)),
    mayWait: !isImpatient && awaitsSuccessor(workload, since, now),
  });
  const surgeRoom = isSurging ? maxSurge - (active.filter(isReleased).length - relieved.length) : 0;
  const release = owned.splice(0, Math.max(0, surgeRoom));

  let spare = ready - wanted + (isSurging ? maxUnavailable : Math.max(1, maxUnavailable));
  if (isImpatient && !isSurging) spare = Math.max(spare, surplus + 1);
  if (budget) spare = budget.disruptionsAllowed;
  const mayGoDown = !isSurging && (leaving.every(({ shape }) => shape.safeToEvict) || (mustGo && wanted <= 1));
  if (!mayGoDown && wanted > 0) spare = Math.min(spare, ready - 1);
  const taken = owned.slice(0, Math.max(0, spare - relieved.length));

  return { evict: [...leaving.filter(({ pod }) => isUnready(pod)), ...relieved, ...taken], release };
}
