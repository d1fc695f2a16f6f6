import type { Logger } from 'pino';
import { apiVersionOf, Kinds } from '../../api/kinds.ts';
import type { Clock } from '../../base/clock.ts';
import { messageOf } from '../../base/errors.ts';
import { type Random, randomText } from '../../base/random.ts';
import { MINUTE, toTimestamp } from '../../base/time.ts';
import type { KubeObject, Kubernetes, KubernetesEvent } from '../../ports/kubernetes.ts';

const REPEAT_WINDOW = 2 * MINUTE;
const LONGEST_MESSAGE = 1024;

function toObject({ about, type, reason, message }: KubernetesEvent, now: number, suffix: string): KubeObject {
  const { kind, name, namespace, uid } = about;
  return {
    // Events about cluster-wide objects must be in the default namespace.
    metadata: { name: `${name.slice(0, 200).replace(/[.-]+$/, '')}.${suffix}`, namespace: namespace ?? 'default' },
    involvedObject: { apiVersion: apiVersionOf(kind), kind: kind.kind, name, namespace, uid },
    type,
    reason,
    message: message.slice(0, LONGEST_MESSAGE),
    source: { component: 'joiner' },
    firstTimestamp: toTimestamp(now),
    lastTimestamp: toTimestamp(now),
    count: 1,
  };
}

export function createEventRecorder(services: {
  kubernetes: Kubernetes;
  clock: Clock;
  random: Random;
  log: Pick<Logger, 'warn'>;
}): (event: KubernetesEvent) => Promise<void> {
  const { kubernetes, clock, random, log } = services;
  /** Oldest first. */
  const recordedAt = new Map<string, number>();
  let sweptAt: number | undefined;
  return async (event) => {
    const now = clock.now();
    // Finding a Map's first entry steps over all that were deleted before it, so once an instant is enough.
    for (const [key, time] of now === sweptAt ? [] : recordedAt) {
      if (now - time < REPEAT_WINDOW) break;
      recordedAt.delete(key);
    }
    sweptAt = now;
    const { about, reason, message } = event;
    const key = JSON.stringify([about.kind.kind, about.namespace, about.name, about.uid, reason, message]);
    if (recordedAt.has(key)) return;
    recordedAt.set(key, now);
    try {
      await kubernetes.create(Kinds.event, toObject(event, now, randomText(random, 12)));
    } catch (error) {
      recordedAt.delete(key);
      log.warn({ reason, about: about.name, cause: messageOf(error) }, 'Could not record a Kubernetes event');
    }
  };
}
