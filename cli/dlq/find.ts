import { subscriptionNames } from '../../shared/events/rules.ts';
import type { DeadLetter, DeadLetters } from '../../shared/ports/dead-letters.ts';
import type { StateAccess } from '../../shared/state/collection.ts';
import { type Failure, failures } from '../../shared/state/failures.ts';

export interface DlqAccess extends StateAccess {
  deadLetters: DeadLetters;
}

/** Every condition given must hold. */
export interface Filter {
  functions?: readonly string[];
  /** Part of a cause's code or message, in any letter case. */
  cause?: string;
  olderThanMs?: number;
  newerThanMs?: number;
  messageIds?: readonly string[];
}

interface Cause {
  code: string;
  message: string;
  claim?: string;
}

/** A dead letter, with why it died. */
export interface Found {
  function: string;
  letter: DeadLetter;
  cause: Cause;
  /** When it failed or, where that was not recorded, when it was sent. */
  at: number;
}

function explain(name: string, letter: DeadLetter, failure: Failure | undefined): Found {
  const cause = failure
    ? { code: failure.code, message: failure.message, claim: failure.claim }
    : { code: letter.deadLetterReason ?? 'Unknown', message: letter.deadLetterDescription ?? '' };
  return { function: name, letter, cause, at: failure?.at ?? letter.enqueuedAt };
}

function matches({ letter, cause, at }: Found, filter: Filter, now: number): boolean {
  return (
    `${cause.code}\n${cause.message}`.toLowerCase().includes(filter.cause?.toLowerCase() ?? '') &&
    (filter.olderThanMs === undefined || now - at >= filter.olderThanMs) &&
    (filter.newerThanMs === undefined || now - at < filter.newerThanMs) &&
    (filter.messageIds?.includes(letter.messageId) ?? true)
  );
}

async function peekAll(deadLetters: DeadLetters, name: string): Promise<DeadLetter[]> {
  const letters: DeadLetter[] = [];
  // A short page is not the end, since the service also cuts pages by size.
  for (;;) {
    const page = await deadLetters.peek(name, (letters.at(-1)?.sequenceNumber ?? -1) + 1);
    if (page.length === 0) return letters;
    letters.push(...page);
  }
}

/** Looks without locking. What it finds is all that a replay or a discard will touch, so those always end. */
export async function findDeadLetters(access: DlqAccess, filter: Filter = {}): Promise<Found[]> {
  const now = access.clock.now();
  const found: Found[][] = [];
  for (const name of subscriptionNames.filter((one) => filter.functions?.includes(one) ?? true)) {
    const letters = await peekAll(access.deadLetters, name);
    if (letters.length === 0) continue;
    const records = new Map((await failures(access).list(name)).map(({ value }) => [value.messageId, value]));
    found.push(letters.map((letter) => explain(name, letter, records.get(letter.messageId))));
  }
  return found.flat().filter((one) => matches(one, filter, now));
}
