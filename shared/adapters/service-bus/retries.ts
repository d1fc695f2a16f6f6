import type { Clock } from '../../base/clock.ts';
import { TransientError } from '../../base/errors.ts';
import { SECOND } from '../../base/time.ts';

const TRIES = 4;
const FIRST_RETRY_MS = 250;
/** What the service asks for when it throttles. */
export const THROTTLED_WAIT_MS = 2 * SECOND;

/** Rides out a hiccup. A longer outage is the caller's to reschedule. */
export async function withRetries<T>(clock: Clock, call: () => T | Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await call();
    } catch (error) {
      if (!(error instanceof TransientError) || tries === TRIES) throw error;
      await clock.sleep(error.retryAfterMs ?? FIRST_RETRY_MS * 2 ** (tries - 1));
    }
  }
}
