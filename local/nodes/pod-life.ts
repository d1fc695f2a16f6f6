import { durationSchema, parseDuration } from '../../shared/api/duration.ts';
import { stableHash } from '../../shared/base/hash.ts';
import { isFinished, isHealthy, type Metadata, type Pod, withCondition } from '../cluster/objects.ts';

/** On a pod: it succeeds after running this long. */
export const RUNS_FOR_ANNOTATION = 'joiner.dev/runs-for';

export type PodStep = 'start' | 'succeed' | 'stop';

export function runTimeOf(metadata: Partial<Metadata> | undefined): number | undefined {
  const text = metadata?.annotations?.[RUNS_FOR_ANNOTATION];
  return text !== undefined && durationSchema.safeParse(text).success ? parseDuration(text) : undefined;
}

/** What a kubelet has yet to do for the pod. */
export function nextStepOf(pod: Pod): PodStep | undefined {
  const { deletionTimestamp, deletionGracePeriodSeconds = 0 } = pod.metadata;
  if (deletionTimestamp) return deletionGracePeriodSeconds > 0 ? 'stop' : undefined;
  if (isFinished(pod)) return undefined;
  if (!isHealthy(pod)) return 'start';
  return runTimeOf(pod.metadata) === undefined ? undefined : 'succeed';
}

/** A Service has no endpoint for a pod without one. */
function addressOf({ metadata }: Pod): string {
  return `10.${[...Buffer.from(stableHash(metadata.uid, 6), 'hex')].join('.')}`;
}

/** `kubectl get pods` takes its READY and STATUS columns from these. */
function containersIn(state: { running: object } | { terminated: object }, { spec }: Pod): object[] {
  return spec.containers.map(({ name = '' }) => ({ name, ready: 'running' in state, state }));
}

export function statusAfter(step: Exclude<PodStep, 'stop'>, pod: Pod, now: string): object {
  if (step === 'succeed') {
    const ready = { type: 'Ready', status: 'False', reason: 'PodCompleted', lastTransitionTime: now } as const;
    const containerStatuses = containersIn({ terminated: { exitCode: 0, reason: 'Completed' } }, pod);
    return { phase: 'Succeeded', conditions: withCondition(pod, ready), containerStatuses };
  }
  const conditions = withCondition(pod, { type: 'Ready', status: 'True', lastTransitionTime: now });
  const podIP = addressOf(pod);
  return {
    phase: 'Running',
    conditions,
    containerStatuses: containersIn({ running: {} }, pod),
    podIP,
    podIPs: [{ ip: podIP }],
    startTime: pod.status?.phase === 'Running' ? undefined : now,
  };
}
