import type { Clock } from '../shared/base/clock.ts';
import { TimerHeap } from './timer-heap.ts';

/** Signals and output get a turn of the event loop this often. Taking one at every step costs a system call. */
const STEPS_PER_TURN = 512;

/** Time that moves only when it is driven, and only once every promise that can settle has settled. */
export class VirtualClock implements Clock {
  readonly #timers = new TimerHeap<() => void>();
  #now: number;
  #steps = 0;

  constructor(start = Date.UTC(2026, 0, 1)) {
    this.#now = start;
  }

  get pendingTimers(): number {
    return this.#timers.size;
  }

  now(): number {
    return this.#now;
  }

  sleep(ms: number, signal?: AbortSignal): Promise<void> {
    if (signal?.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const wake = (): void => {
        this.#timers.remove(timer);
        signal?.removeEventListener('abort', wake);
        resolve();
      };
      const timer = this.#timers.add(this.#now + Math.max(ms || 0, 0), wake);
      signal?.addEventListener('abort', wake);
    });
  }

  /** As `sleep` followed by `action`, without the cost of an AbortSignal. Returns a function that cancels it. */
  after(ms: number, action: () => void): () => void {
    const timer = this.#timers.add(this.#now + Math.max(ms || 0, 0), () => {
      this.#timers.remove(timer);
      void Promise.resolve().then(action);
    });
    return () => this.#timers.remove(timer);
  }

  /** Fires timers until `done` holds. False when `limitMs` passes first. */
  async runUntil(done: () => boolean, limitMs: number): Promise<boolean> {
    const deadline = this.#now + limitMs;
    if (await this.#drive(done, deadline)) return true;
    if (Number.isFinite(deadline)) this.#now = Math.max(this.#now, deadline);
    return done();
  }

  async advance(ms: number): Promise<void> {
    await this.runUntil(() => false, ms);
  }

  /** Moves time for as long as `promise` needs. */
  async run<T>(promise: Promise<T>): Promise<T> {
    let isSettled = false;
    const note = (): void => {
      isSettled = true;
    };
    promise.then(note, note);
    if (await this.#drive(() => isSettled, Number.POSITIVE_INFINITY)) return promise;
    throw new Error('The promise is still pending, and no timer is left that could settle it');
  }

  async #drive(done: () => boolean, deadline: number): Promise<boolean> {
    // From inside a microtask, as after this await, the next tick comes only when the microtask queue is empty.
    await undefined;
    for (;;) {
      await new Promise((resolve) => (++this.#steps % STEPS_PER_TURN ? process.nextTick : setImmediate)(resolve));
      if (done()) return true;
      const timer = this.#timers.first;
      if (!timer || timer.at > deadline) return false;
      this.#now = Math.max(this.#now, timer.at);
      timer.value();
    }
  }
}
