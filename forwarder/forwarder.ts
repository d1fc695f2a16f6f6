import { toMessage } from '../shared/events/envelope.ts';
import type { JoinerEvent } from '../shared/events/events.ts';
import type { ForwarderContext } from './context.ts';
import { Leadership } from './leadership.ts';
import { ServerClock } from './server-clock.ts';
import { Term } from './term.ts';

export type { ForwarderContext };

export interface ForwarderStatus {
  role: 'leader' | 'standby';
  /** What keeps it from doing its job. Empty when it is ready. */
  problems: string[];
}

/** Watches the cluster while it holds the Lease, and publishes what the functions need to know. */
export class Forwarder {
  readonly #context: ForwarderContext;
  readonly #clock: ServerClock;
  readonly #leadership: Leadership;
  #term: Term | undefined;
  #canReadLease = false;
  #canPublish = true;

  constructor(context: ForwarderContext) {
    this.#clock = new ServerClock(context);
    this.#context = { ...context, clock: this.#clock };
    this.#leadership = new Leadership(this.#context);
  }

  status(): ForwarderStatus {
    if (!this.#term) return { role: 'standby', problems: this.#canReadLease ? [] : ['cannot read or take the Lease'] };
    const problems = this.#term.laggingKinds().map((kind) => `is not up to date on ${kind}`);
    return { role: 'leader', problems: this.#canPublish ? problems : [...problems, 'cannot publish'] };
  }

  /** Outlasts every outage. When `signal` aborts it sends what it owes, releases the Lease and resolves. */
  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await this.#clock.set();
      const epoch = await this.#leadership.acquire(signal, (answered) => {
        this.#canReadLease = answered;
      });
      // A standby may have waited for days.
      if (epoch !== undefined && !(await this.#clock.set())) await this.#lead(epoch, signal);
    }
  }

  async #lead(epoch: number, signal: AbortSignal): Promise<void> {
    const { log } = this.#context;
    log.info({ epoch }, 'Took the Lease');
    const term = new Term(this.#context, epoch, (events) => this.#send(events));
    const end = new AbortController();
    this.#term = term;
    const holding = this.#leadership
      .hold(AbortSignal.any([signal, end.signal]), () => term.wantSnapshot())
      .finally(() => end.abort());
    // A term is full of times, so a new one starts when the clock is set.
    const keepingTime = this.#clock.untilSet(end.signal).finally(() => end.abort());
    await Promise.all([holding, keepingTime, term.run(end.signal)]);
    if (this.#leadership.isHeld) {
      await term.flush();
      await this.#leadership.release();
    } else log.warn({ epoch }, 'Lost the Lease');
    this.#term = undefined;
  }

  async #send(events: JoinerEvent[]): Promise<void> {
    const { publisher, clock, random, settings } = this.#context;
    if (!this.#leadership.isHeld) throw new Error('The Lease has lapsed');
    const sender = { cluster: settings.cluster, now: clock.now(), random };
    try {
      await publisher.send(events.map((event) => toMessage(event, sender)));
      this.#canPublish = true;
    } catch (error) {
      this.#canPublish = false;
      throw error;
    }
  }
}
