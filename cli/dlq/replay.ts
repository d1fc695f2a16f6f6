import pLimit from 'p-limit';
import { stableHash } from '../../shared/base/hash.ts';
import { SECOND } from '../../shared/base/time.ts';
import { lockSecondsOf } from '../../shared/events/rules.ts';
import type { RawMessage } from '../../shared/ports/bus.ts';
import type { DeadLetter, LockedLetter } from '../../shared/ports/dead-letters.ts';
import { failureKey, failures } from '../../shared/state/failures.ts';
import { type DlqAccess, type Filter, type Found, findDeadLetters } from './find.ts';

export interface Outcome {
  done: number;
  /** Found at the start, and since locked or removed by someone else. */
  missed: number;
}

export type Progress = (done: number) => void;

const BATCH = 50;
const CONCURRENT_DELETES = 10;

/**
 * The new id gets past duplicate detection. It is derived, so that when a replay is cut off between sending and
 * completing, the topic drops what a prompt second run sends again.
 */
function toReplay(name: string, letter: DeadLetter): RawMessage {
  const { messageId, sequenceNumber, sessionId, body, contentType, properties } = letter;
  return {
    messageId: `r-${stableHash([name, messageId, sequenceNumber], 32)}`,
    sessionId,
    body,
    contentType,
    properties: { ...properties, target: name, replayOf: messageId },
  };
}

/** Waits for every call, so that none is still running when a failure closes the reader. */
async function finishAll(calls: Promise<void>[]): Promise<void> {
  await Promise.allSettled(calls);
  await Promise.all(calls);
}

function completeAll(batch: LockedLetter[]): Promise<void> {
  return finishAll(batch.map((locked) => locked.complete()));
}

function forgetFailures(access: DlqAccess, name: string, batch: LockedLetter[]): Promise<void> {
  const [records, limit] = [failures(access), pLimit(CONCURRENT_DELETES)];
  return finishAll(batch.map(({ letter }) => limit(() => records.delete(failureKey(name, letter.messageId)))));
}

/** Receives until it has met every wanted message. The others stay locked meanwhile, and are then put back. */
async function* receiveWanted(access: DlqAccess, name: string, wanted: Set<number>): AsyncGenerator<LockedLetter[]> {
  const reader = access.deadLetters.read(name);
  // After this long without a find, the locks on what was passed over have ended, and the search would go in circles.
  const deadline = (): number => access.clock.now() + lockSecondsOf(name) * SECOND;
  try {
    let giveUpAt = deadline();
    let size = Math.min(BATCH, wanted.size);
    while (wanted.size > 0 && access.clock.now() < giveUpAt) {
      const received = await reader.receive(size);
      if (received.length === 0) return;
      const batch = received.filter(({ letter }) => wanted.delete(letter.sequenceNumber));
      // The SDK waits a second for a batch that it cannot fill, so ask for no more than is likely to be there.
      size = batch.length === received.length ? Math.min(BATCH, wanted.size) : BATCH;
      if (batch.length === 0) continue;
      yield batch;
      giveUpAt = deadline();
    }
  } finally {
    await reader.close();
  }
}

async function take(
  access: DlqAccess,
  found: readonly Found[],
  onProgress: Progress | undefined,
  settle: (name: string, batch: LockedLetter[]) => Promise<void>,
): Promise<Outcome> {
  let done = 0;
  for (const name of new Set(found.map((one) => one.function))) {
    const wanted = new Set(found.filter((one) => one.function === name).map((one) => one.letter.sequenceNumber));
    for await (const batch of receiveWanted(access, name, wanted)) {
      await settle(name, batch);
      done += batch.length;
      onProgress?.(done);
    }
  }
  return { done, missed: found.length - done };
}

/** Sends each to its own function before completing it, so an interruption can double a message but never lose one. */
export function replay(access: DlqAccess, found: readonly Found[], onProgress?: Progress): Promise<Outcome> {
  return take(access, found, onProgress, async (name, batch) => {
    await access.deadLetters.send(batch.map(({ letter }) => toReplay(name, letter)));
    await completeAll(batch);
    await forgetFailures(access, name, batch);
  });
}

/** The record goes first: one that outlived its dead letter would keep a claim parked, with nothing left to replay. */
export function discard(access: DlqAccess, found: readonly Found[], onProgress?: Progress): Promise<Outcome> {
  return take(access, found, onProgress, async (name, batch) => {
    await forgetFailures(access, name, batch);
    await completeAll(batch);
  });
}

export async function replayDeadLetters(access: DlqAccess, filter?: Filter): Promise<Outcome> {
  return replay(access, await findDeadLetters(access, filter));
}
