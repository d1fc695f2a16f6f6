import type { Clock } from '../shared/base/clock.ts';
import { DAY } from '../shared/base/time.ts';
import { TimerHeap } from './timer-heap.ts';

/** Many timed actions behind one sleep, which ends when none is left, so that an idle stand-in holds no timer. */
export class Agenda {
  readonly #clock: Clock;
  readonly #actions = new TimerHeap<() => void>();
  #alarm: { at: number; cancel: AbortController } | undefined;
  #isClosed = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get nextAt(): number | undefined {
    return this.#actions.first?.at;
  }

  /** Returns a function that cancels the action. */
  at(time: number, action: () => void): () => void {
    const entry = this.#actions.add(time, action);
    this.#arm();
    return () => {
      this.#actions.remove(entry);
      if (this.#actions.size === 0) this.#disarm();
    };
  }

  close(): void {
    this.#isClosed = true;
    this.#disarm();
  }

  #disarm(): void {
    // Giving a reason saves building a DOMException and its stack.
    this.#alarm?.cancel.abort('disarmed');
    this.#alarm = undefined;
  }

  #arm(): void {
    const at = this.nextAt;
    if (this.#isClosed || at === undefined || (this.#alarm && this.#alarm.at <= at)) return;
    this.#disarm();
    const alarm = { at, cancel: new AbortController() };
    this.#alarm = alarm;
    // A real timer overflows at 25 days.
    void this.#clock.sleep(Math.min(DAY, at - this.#clock.now()), alarm.cancel.signal).then(() => {
      if (this.#alarm === alarm) this.#ring();
    });
  }

  #ring(): void {
    for (let due = this.#actions.first; due && due.at <= this.#clock.now(); due = this.#actions.first) {
      this.#actions.remove(due);
      due.value();
    }
    this.#disarm();
    this.#arm();
  }
}
