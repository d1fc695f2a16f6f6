import type { Clock } from '../shared/base/clock.ts';
import { TransientError } from '../shared/base/errors.ts';
import type { Random } from '../shared/base/random.ts';
import { SECOND } from '../shared/base/time.ts';

const LONGEST_BACKOFF = 20 * SECOND;

/** Doubles from about a second, with jitter, and never undercuts a `Retry-After`. */
export function backoff(failures: number, random: Random, error?: unknown): number {
  const ceiling = Math.min(LONGEST_BACKOFF, SECOND * 2 ** (failures - 1));
  const asked = error instanceof TransientError ? (error.retryAfterMs ?? 0) : 0;
  return Math.max(asked, ceiling / 2 + random.below(ceiling / 2));
}

/** A sleep that another task can cut short. */
export class Alarm {
  readonly #clock: Clock;
  #sleeping: { until: number; wake: AbortController } | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  async sleepUntil(until: number, signal: AbortSignal): Promise<void> {
    if (signal.aborted) return;
    const wake = new AbortController();
    const stop = (): void => wake.abort('stopped');
    this.#sleeping = { until, wake };
    signal.addEventListener('abort', stop);
    await this.#clock.sleep(until - this.#clock.now(), wake.signal);
    signal.removeEventListener('abort', stop);
    this.#sleeping = undefined;
  }

  /** Wakes the sleeper if it would otherwise sleep past `time`. */
  ringBy(time: number): void {
    // Without a reason, abort builds an exception with a stack.
    if (this.#sleeping && time < this.#sleeping.until) this.#sleeping.wake.abort('rung');
  }
}
