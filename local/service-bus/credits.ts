import type { Clock } from '../../shared/base/clock.ts';
import { SECOND } from '../../shared/base/time.ts';

/** A Standard namespace's allowance, which is granted afresh each second. */
export class Credits {
  /** All that were ever spent, and the most in one second. */
  spent = 0;
  peakPerSecond = 0;
  readonly #clock: Clock;
  readonly #perSecond: number;
  #second = 0;
  #used = 0;

  constructor(clock: Clock, perSecond: number) {
    this.#clock = clock;
    this.#perSecond = perSecond;
  }

  get refillAt(): number {
    return (Math.floor(this.#clock.now() / SECOND) + 1) * SECOND;
  }

  /** Takes all of them or none. */
  take(credits: number): boolean {
    const second = Math.floor(this.#clock.now() / SECOND);
    if (second !== this.#second) [this.#second, this.#used] = [second, 0];
    if (this.#used + credits > this.#perSecond) return false;
    this.#used += credits;
    this.spent += credits;
    this.peakPerSecond = Math.max(this.peakPerSecond, this.#used);
    return true;
  }
}
