import type { Taint } from '../../api/core/meta.ts';
import type { Pod } from '../../api/core/pod.ts';
import { TaintKey } from '../../api/labels.ts';
import { MINUTE, SECOND } from '../../base/time.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { tolerates } from '../model/rules.ts';
import { protectedUntil, standingOf } from '../view/pod-state.ts';
import { ownerOf, shapeFieldsOf } from '../view/shape-of.ts';

export const DISRUPTED_TAINT: Taint = { key: TaintKey.disrupted, effect: 'NoSchedule' };

const CRITICAL_CLASSES = new Set<unknown>(['system-cluster-critical', 'system-node-critical']);
const DEFAULT_GRACE_SECONDS = 30;
/** A pod this far past its deletion time has no kubelet to finish it. */
const STUCK_AFTER = MINUTE;
const LONGEST_LOOK = 30 * SECOND;

export interface DrainStep {
  /** Pods to ask the Eviction API for. */
  evict: Pod[];
  /** Pods that the deadline has caught up with, and the seconds that each has left. */
  remove: { pod: Pod; gracePeriodSeconds: number }[];
  /** Pods of the current wave that `do-not-disrupt` holds. */
  protectedPods: Pod[];
  /** Pods that no wave takes. */
  leftAlone: Pod[];
  /** A workload's pod that has not been told to stop yet may be the only one that its Service has. */
  isServing: boolean;
  /** How many pods the drain still waits for. */
  remaining: number;
  /** From 0, for ordinary pods. Infinity when no pod is left. */
  wave: number;
}

/** A pod that tolerates the taint would only be put back, so it goes last, just before its node. */
export function staysToTheEnd({ role, tolerations }: Pick<PodShape, 'role' | 'tolerations'>): boolean {
  return role === 'static' || tolerates(tolerations, DISRUPTED_TAINT);
}

function isProtected(pod: Pod, now: number): boolean {
  return (protectedUntil(pod) ?? 0) > now;
}

function isLeftAlone(pod: Pod, now: number): boolean {
  const { deletionTimestamp } = pod.metadata;
  if (deletionTimestamp) return now > Date.parse(deletionTimestamp) + STUCK_AFTER;
  const shape = shapeFieldsOf(pod);
  return staysToTheEnd(shape) && !(shape.role === 'workload' && isProtected(pod, now));
}

/** Ordinary pods, ordinary daemons, critical pods, critical daemons: what the others need goes last. */
function waveOf(pod: Pod): number {
  return (CRITICAL_CLASSES.has(pod.spec.priorityClassName) ? 2 : 0) + (ownerOf(pod.metadata).role === 'daemon' ? 1 : 0);
}

export function graceOf(pod: Pod): number {
  return (pod.spec.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS) * SECOND;
}

/** A drain is looked at only now and then, so a pod is deleted one look early in order to have all of its grace. */
function noticeOf(pod: Pod): number {
  return graceOf(pod) + Math.min(LONGEST_LOOK, graceOf(pod) / 3);
}

export function isWorkload(pod: Pod): boolean {
  return ownerOf(pod.metadata).role === 'workload';
}

/**
 * Those of the pods that stayed to the end which are to be stopped gracefully. Their successors, made since `madeBefore`,
 * are left out, or it would never end. So are critical daemons, which the others need in order to stop.
 */
export function lastToGo(leftAlone: readonly Pod[], madeBefore: number): Pod[] {
  return leftAlone.filter((pod) => {
    const { creationTimestamp = '', deletionTimestamp } = pod.metadata;
    if (deletionTimestamp || Date.parse(creationTimestamp) >= madeBefore) return false;
    const { role } = ownerOf(pod.metadata);
    return role === 'workload' || (role === 'daemon' && !CRITICAL_CLASSES.has(pod.spec.priorityClassName));
  });
}

/** What to do now about the pods on a node that has been draining from `since`. */
export function nextDrainStep(pods: readonly Pod[], deadline: number | undefined, now: number, since = now): DrainStep {
  const present = pods.filter((pod) => standingOf(pod) !== undefined);
  const leftAlone = present.filter((pod) => isLeftAlone(pod, now));
  const awaited = present.filter((pod) => !leftAlone.includes(pod));
  const wave = Math.min(...awaited.map(waveOf));
  const timeLeft = (deadline ?? Infinity) - now;
  const running = awaited.filter(({ metadata }) => !metadata.deletionTimestamp);
  const staying = lastToGo(leftAlone, Infinity).filter(isWorkload);
  const isDue = (pod: Pod): boolean => timeLeft <= noticeOf(pod);
  const wasThere = (pod: Pod): boolean => lastToGo([pod], Math.max(since, now + timeLeft - noticeOf(pod))).length > 0;
  // Never zero, which would drop the pod from the API while its containers still run.
  const secondsFor = (pod: Pod): number => Math.max(1, Math.floor(Math.min(timeLeft, graceOf(pod)) / SECOND));
  const inWave = running.filter((pod) => !isDue(pod) && waveOf(pod) === wave);
  return {
    evict: inWave.filter((pod) => !isProtected(pod, now)),
    remove: [...running, ...staying.filter(wasThere)]
      .filter(isDue)
      .map((pod) => ({ pod, gracePeriodSeconds: secondsFor(pod) })),
    protectedPods: inWave.filter((pod) => isProtected(pod, now)),
    leftAlone,
    isServing: running.some((pod) => isWorkload(pod) && !isDue(pod)),
    remaining: awaited.length,
    wave,
  };
}
