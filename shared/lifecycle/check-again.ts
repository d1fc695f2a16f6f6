import { stableHash } from '../base/hash.ts';
import type { JoinerEvent, OutgoingEvent } from '../events/events.ts';

/**
 * `event`, due in about `interval`. Due times lie on a grid, and the topic drops a second message for the same one, so
 * the chains of checks that doubled messages start merge into one. Each subject has its own grid, to spread the load.
 */
export function checkAgain(event: JoinerEvent, now: number, interval: number): OutgoingEvent {
  const subject = stableHash(event.data, 8);
  const offset = Number.parseInt(subject, 16) % interval;
  // At least half an interval away, so that a check that runs a little early does not schedule itself again.
  const at = Math.ceil((now + interval / 2 - offset) / interval) * interval + offset;
  return { ...event, at, key: `${subject}:${at}` };
}

/** `event`, due at a stored time. Asking twice for the same time gives one message. */
export function checkAt(event: JoinerEvent, now: number, at: number): OutgoingEvent {
  // A check that ran just before its time would ask for the same key again, and be dropped as its own duplicate.
  const isImminent = at - now < 1000;
  return isImminent ? { ...event, at: at + 1 } : { ...event, at, key: `${stableHash(event.data)}:${at}` };
}
