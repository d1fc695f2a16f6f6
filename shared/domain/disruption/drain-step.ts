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

export interface DrainStep {
  /** Pods to ask the Eviction API for. */
  evict: Pod[];
  /** Pods that the deadline has caught up with, and the seconds that each has left. */
  remove: { pod: Pod; gracePeriodSeconds: number }[];
  /** Pods of the current wave that `do-not-disrupt` holds. */
  protectedPods: Pod[];
  /** Pods that go down with the node. */
  leftAlone: Pod[];
  /** How many pods the drain still waits for. */
  remaining: number;
  /** From 0, for ordinary pods. Infinity when no pod is left. */
  wave: number;
}

/** A pod that tolerates the taint would only be put back, so it goes down with its node. */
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

/** What to do now about the pods on a draining node. */
export function nextDrainStep(pods: readonly Pod[], deadline: number | undefined, now: number): DrainStep {
  const present = pods.filter((pod) => standingOf(pod) !== undefined);
  const leftAlone = present.filter((pod) => isLeftAlone(pod, now));
  const awaited = present.filter((pod) => !leftAlone.includes(pod));
  const wave = Math.min(...awaited.map(waveOf));
  const step: DrainStep = { evict: [], remove: [], protectedPods: [], leftAlone, remaining: awaited.length, wave };
  const secondsLeft = ((deadline ?? Infinity) - now) / SECOND;
  for (const pod of awaited.filter(({ metadata }) => !metadata.deletionTimestamp)) {
    if (secondsLeft <= (pod.spec.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS)) {
      // Never zero, which would drop the pod from the API while its containers still run.
      step.remove.push({ pod, gracePeriodSeconds: Math.max(1, Math.floor(secondsLeft)) });
    } else if (waveOf(pod) === wave) {
      (isProtected(pod, now) ? step.protectedPods : step.evict).push(pod);
    }
  }
  return step;
}
