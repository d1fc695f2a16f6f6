// What the forwarder remembers of a node's past. It starts afresh with the forwarder, which can only delay a saving.
import { MINUTE } from '../../base/time.ts';

/** A pod that comes and goes within this time leaves no trace. */
const SHORT_LIFE = 5 * MINUTE;
const IDLE_STEPS = 20;
/** The share of today's idle room whose age stands for all of it. */
const MOST_OF_IT = 2 / 3;

/** When a node's workload pods last changed. */
export class PodEvents {
  #lastingAt: number;
  #pods = 0;
  /** When each pod came that may yet turn out to be short-lived, oldest first. */
  #arrivals: Map<string, number> | undefined;

  constructor(now: number) {
    this.#lastingAt = now;
  }

  get lastAt(): number {
    return Math.max(this.#lastingAt, ...(this.#arrivals?.values() ?? []));
  }

  arrive(pod: string, createdAt: number, now: number): void {
    this.#pods++;
    for (const [earlier, at] of this.#arrivals ?? []) {
      if (now - at < SHORT_LIFE) break;
      this.#lastingAt = Math.max(this.#lastingAt, at);
      this.#arrivals?.delete(earlier);
    }
    if (now - createdAt >= 2 * SHORT_LIFE) this.#lastingAt = now;
    else this.#arrivals = (this.#arrivals ?? new Map()).set(pod, now);
  }

  /** The last pod counts however short it was, so that `consolidateAfter` keeps a node warm for the next. */
  leave(pod: string, now: number): void {
    const stay = now - (this.#arrivals?.get(pod) ?? -Infinity);
    this.#arrivals?.delete(pod);
    this.#pods--;
    if (stay >= SHORT_LIFE || this.#pods === 0) this.#lastingAt = now;
  }
}

/** For how long a node has had its idle room. */
export class IdleHistory {
  /** Since when the node has been at least `index` steps idle, up to the step that it is on. */
  readonly #since: number[] = [];

  /** Takes the share of the node that is idle now, and gives the time since which most of that has been idle. */
  note(idleShare: number, now: number): number {
    const step = Math.round(idleShare * IDLE_STEPS);
    this.#since.splice(step + 1);
    while (this.#since.length <= step) this.#since.push(now);
    return this.#since[Math.round(step * MOST_OF_IT)] ?? now;
  }
}
