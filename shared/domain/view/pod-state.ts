import type { Pod, PodState } from '../../api/core/pod.ts';
import { parseDuration } from '../../api/duration.ts';
import { Annotation, Label } from '../../api/labels.ts';
import { NEVER } from '../../base/time.ts';

/** `refused` and `untried` are unbound. `aside` is unbound too, but no new node is wanted for it. */
export type Standing = 'running' | 'terminating' | 'refused' | 'untried' | 'aside';

/** Undefined for a pod that holds no room and wants none. */
export function standingOf({ metadata, spec, status }: PodState): Standing | undefined {
  if (status?.phase === 'Succeeded' || status?.phase === 'Failed') return undefined;
  if (spec.nodeName) return metadata.deletionTimestamp ? 'terminating' : 'running';
  if (metadata.deletionTimestamp) return undefined;
  if (status?.nominatedNodeName) return 'aside';
  const reason = status?.conditions?.find(({ type }) => type === 'PodScheduled')?.reason;
  return reason === 'Unschedulable' || reason === 'SchedulingGated' ? 'refused' : 'untried';
}

/** Until when `karpenter.sh/do-not-disrupt` holds: `true`, or a duration from the pod's start. */
export function protectedUntil({ metadata, status }: PodState): number | undefined {
  const value = metadata.annotations?.[Annotation.doNotDisrupt];
  if (value === 'true') return NEVER;
  if (value === undefined || !/^\d/.test(value)) return undefined;
  if (!status?.startTime) return NEVER;
  try {
    return Math.min(NEVER, Date.parse(status.startTime) + parseDuration(value));
  } catch {
    // Its owner meant to protect it, and an eviction cannot be undone.
    return NEVER;
  }
}

/** A pod from a file may have no status, and is then taken to be well. */
export function isUnready({ status }: PodState): boolean {
  const ready = status?.conditions?.find(({ type }) => type === 'Ready');
  return ready ? ready.status !== 'True' : status?.phase === 'Pending';
}

/** Joiner has released it from its ReplicaSet, so its successor has been made already. A debugging copy lacks the label. */
export function isReleased({
  metadata: { labels, annotations },
}: {
  metadata: Pick<Pod['metadata'], 'labels' | 'annotations'>;
}): boolean {
  return labels?.[Label.releasedHash] !== undefined && annotations?.[Annotation.releasedFrom] !== undefined;
}
