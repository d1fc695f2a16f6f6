import { z } from 'zod';
import { DAY, MINUTE } from '../base/time.ts';
import type { Claim } from '../domain/claims/claim.ts';
import { Collection, type StateAccess } from './collection.ts';

/** A later delivery may yet complete the message, which leaves a record and nothing to replay. */
const PARKED_UNTIL_LAST_DELIVERY = 10 * MINUTE;
/** A dead letter can also be removed behind our back, as in the portal. */
const PARKED_AT_MOST = DAY;
/** Each write moves a claim's `updatedAt` on, so after quick writes it is ahead of the clock. */
const STAMP_SLACK = 100;

/** Why a message was dead-lettered. The broker itself only says that its deliveries ran out. */
const failureSchema = z.object({
  function: z.string(),
  messageId: z.string(),
  code: z.string(),
  message: z.string(),
  at: z.number(),
  /** The claim that the message pointed at. */
  claim: z.string().optional(),
  /** Set by the message's last delivery. */
  isFinal: z.boolean().optional(),
});
export type Failure = z.infer<typeof failureSchema>;

export function failureKey(functionName: string, messageId: string): string {
  return `${functionName}:${messageId}`;
}

/** Records have no expiry, like the dead letters that they explain. A replay or a discard removes them. */
export function failures(access: StateAccess): Collection<Failure> {
  return new Collection(access, {
    container: 'state',
    kind: 'failure',
    formatVersion: 1,
    schema: failureSchema,
    group: (failure) => failure.function,
  });
}

function parksUntil({ at, isFinal }: Failure): number {
  return at + (isFinal ? PARKED_AT_MOST : PARKED_UNTIL_LAST_DELIVERY);
}

/**
 * The failure that parks each claim, by claim name. The record of a failure in its current step parks a claim for a
 * time: no sweep touches it, and a replay resumes it.
 */
export async function parkedClaims(access: StateAccess, claims: readonly Claim[]): Promise<Map<string, Failure>> {
  const byName = new Map(claims.map((claim) => [claim.name, claim]));
  const parked = new Map<string, Failure>();
  for (const { value: failure } of await failures(access).list()) {
    if (access.clock.now() >= parksUntil(failure)) continue;
    const claim = failure.claim === undefined ? undefined : byName.get(failure.claim);
    const owner = claim?.phase === 'terminating' ? 'delete-vm' : 'create-vm';
    if (claim && failure.function === owner && failure.at + STAMP_SLACK >= claim.updatedAt)
      parked.set(claim.name, failure);
  }
  return parked;
}
