import { messageOf } from '../shared/base/errors.ts';
import { DAY } from '../shared/base/time.ts';
import type { ForwarderContext } from './context.ts';
import { Alarm, backoff } from './waiting.ts';

/** Holds what is owed as state, never as a queue of messages, so that an outage of any length costs no memory. */
export abstract class Outbox {
  protected readonly context: ForwarderContext;
  readonly #alarm: Alarm;

  constructor(context: ForwarderContext) {
    this.context = context;
    this.#alarm = new Alarm(context.clock);
  }

  /** When to send next. Infinity when nothing is owed. */
  protected abstract dueAt(): number;
  /** Sends what is owed. If it throws, that is still owed. */
  protected abstract send(): Promise<void>;
  protected abstract get hasNews(): boolean;

  /** Call after anything that may bring `dueAt` forward. */
  protected reschedule(): void {
    this.#alarm.ringBy(this.dueAt());
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock, random } = this.context;
    let failures = 0;
    while (!signal.aborted) {
      const dueAt = this.dueAt();
      if (dueAt > clock.now()) {
        await this.#alarm.sleepUntil(Math.min(dueAt, clock.now() + DAY), signal);
        continue;
      }
      const failure = await this.#trySend();
      failures = failure ? failures + 1 : 0;
      if (failure) await clock.sleep(backoff(failures, random, failure.error), signal);
    }
  }

  /** One last try, without waiting for a batch to close. */
  async flush(): Promise<void> {
    if (this.hasNews) await this.#trySend();
  }

  async #trySend(): Promise<{ error: unknown } | undefined> {
    try {
      await this.send();
      return undefined;
    } catch (error) {
      this.context.log.warn({ problem: messageOf(error) }, 'Cannot publish');
      return { error };
    }
  }
}
