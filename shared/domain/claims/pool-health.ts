import { z } from 'zod';
import { HOUR, MINUTE } from '../../time.ts';

/** Stored only for a pool whose launches fail for a reason other than capacity, until one of its nodes opens. */
export const poolHealthSchema = z.object({
  failedRounds: z.int().positive(),
  failedAt: z.number(),
  /** When the last claim that failed was planned. A node that opened later shows that the pool works. */
  roundStartedAt: z.number(),
  cause: z.string(),
  /** The pool and class that failed. An edit to either earns a fresh start. */
  configuration: z.string(),
});
export type PoolHealth = z.infer<typeof poolHealthSchema>;

const FIRST_BACKOFF = MINUTE;
const LONGEST_BACKOFF = 2 * HOUR;

export function retryAt(health: PoolHealth): number {
  return health.failedAt + Math.min(LONGEST_BACKOFF, FIRST_BACKOFF * 2 ** (health.failedRounds - 1));
}

/** Claims that were planned before the last failure belong to its round, and add nothing. */
export function addFailure(
  health: PoolHealth | undefined,
  failure: Omit<PoolHealth, 'failedRounds'>,
): PoolHealth | undefined {
  if (health?.configuration !== failure.configuration) return { ...failure, failedRounds: 1 };
  if (failure.roundStartedAt <= health.failedAt) return undefined;
  return { ...failure, failedRounds: health.failedRounds + 1 };
}

/** How many nodes a failing pool may buy now: none while it backs off, and then one probe at a time. */
export function probesAllowed(health: PoolHealth, startingClaims: number, now: number): number {
  return now < retryAt(health) || startingClaims > 0 ? 0 : 1;
}

export function configurationOf(poolHash: string | undefined, classHash: string | undefined): string {
  return `${poolHash}:${classHash}`;
}
