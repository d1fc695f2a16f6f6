import type { Clock } from '../shared/base/clock.ts';
import { messageOf } from '../shared/base/errors.ts';
import { SECOND } from '../shared/base/time.ts';
import type { ForwarderContext } from './context.ts';

const CHECK_INTERVAL = 30 * SECOND;
/** The server tells the time in whole seconds, so a smaller difference says nothing. */
const TOLERANCE = 2 * SECOND;

/** The API server's time. The functions judge a cut by its age, and this node's own clock may be anything. */
export class ServerClock implements Clock {
  readonly #context: ForwarderContext;
  #offset = 0;

  constructor(context: ForwarderContext) {
    this.#context = context;
  }

  now(): number {
    return this.#context.clock.now() + this.#offset;
  }

  sleep(ms: number, signal?: AbortSignal): Promise<void> {
    return this.#context.clock.sleep(ms, signal);
  }

  /** True when it had to be set, so that every time taken from it before is wrong. */
  async set(): Promise<boolean> {
    const { kubernetes, log } = this.#context;
    const asked = this.now();
    try {
      const time = await kubernetes.serverTime();
      const answered = this.now();
      if (time >= asked - TOLERANCE && time <= answered + TOLERANCE) return false;
      this.#offset += Math.round(time - (asked + answered) / 2);
      log.warn({ seconds: -this.#offset / SECOND }, "This node's clock differs from the API server's, which is used");
      return true;
    } catch (error) {
      log.warn({ problem: messageOf(error) }, "Cannot read the server's time");
      return false;
    }
  }

  /** Resolves when it has had to be set, or `signal` aborts. */
  async untilSet(signal: AbortSignal): Promise<void> {
    do await this.sleep(CHECK_INTERVAL, signal);
    while (!signal.aborted && !(await this.set()));
  }
}
