import type { Clock } from '../shared/base/clock.ts';
import { DAY } from '../shared/base/time.ts';
import { TimerHeap } from './timer-heap.ts';
import { VirtualClock } from './virtual-clock.ts';

/** Returns a function that ends the wait. The action may run even so. */
function after(clock: Clock, ms: number, action: () => void): () => void {
  if (clock instanceof VirtualClock) return clock.after(ms, action);
  const cancel = new AbortController();
  void clock.sleep(ms, cancel.signal).then(action);
  return () => cancel.abort();
}

/** Many timed actions behind one sleep, which ends when none is left, so that an idle stand-in holds no timer. */
export class Agenda {
  readonly #clock: Clock;
  readonly #actions = new TimerHeap<() => void>();
  #alarm: { at: number; cancel(): void } | undefined;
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
    this.#alarm?.cancel();
    this.#alarm = undefined;
  }

  #arm(): void {
    const at = this.nextAt;
    if (this.#isClosed || at === undefined || (this.#alarm && this.#alarm.at <= at)) return;
    this.#disarm();
    // A real timer overflows at 25 days.
    const cancel = after(this.#clock, Math.min(DAY, at - this.#clock.now()), () => {
      if (this.#alarm === alarm) this.#ring();
    });
    const alarm = { at, cancel };
    this.#alarm = alarm;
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
