import { z } from 'zod';
import type { Clock } from '../../../base/clock.ts';
import { TransientError } from '../../../base/errors.ts';
import { MINUTE } from '../../../base/time.ts';
import type { ItemStore } from '../../../ports/store.ts';
import { Collection } from '../../../state/collection.ts';

interface Dated<T> {
  readAt: number;
  answer: T;
}

export interface Question<T> {
  kind: string;
  /** Changes with every option that the answer depends on. */
  key: string;
  schema: z.ZodType<T>;
  maxAge: number;
  ask(): Promise<T>;
}

const PAUSE_AFTER_OUTAGE = MINUTE;

function ignoreOutage(error: unknown): undefined {
  if (error instanceof TransientError) return undefined;
  throw error;
}

/** An answer from ARM, kept in memory and in Cosmos. While ARM is out, the last one serves, however old. */
export class CachedAnswer<T> {
  readonly #question: Question<T>;
  readonly #clock: Clock;
  readonly #stored: Collection<Dated<T>> | undefined;
  #last: Dated<T> | undefined;
  #trustUntil = 0;
  #loading: Promise<T> | undefined;

  constructor({ clock, store }: { clock: Clock; store?: ItemStore }, question: Question<T>) {
    this.#question = question;
    this.#clock = clock;
    const schema = z.object({ readAt: z.number(), answer: question.schema });
    this.#stored =
      store && new Collection({ store, clock }, { container: 'state', kind: question.kind, formatVersion: 1, schema });
  }

  async get(): Promise<T> {
    if (this.#last && this.#clock.now() < this.#trustUntil) return this.#last.answer;
    this.#loading ??= this.#load().finally(() => {
      this.#loading = undefined;
    });
    return this.#loading;
  }

  /** Asks ARM now. The caller knows the last answer to be wrong, so an outage is thrown. */
  async refresh(): Promise<T> {
    const fresh = { answer: await this.#question.ask(), readAt: this.#clock.now() };
    this.#keep(fresh);
    await this.#stored?.put(this.#question.key, fresh).catch(ignoreOutage);
    return fresh.answer;
  }

  async #load(): Promise<T> {
    const stored = await this.#stored?.get(this.#question.key).catch(ignoreOutage);
    if (stored && (!this.#last || stored.value.readAt > this.#last.readAt)) this.#keep(stored.value);
    if (this.#last && this.#clock.now() < this.#trustUntil) return this.#last.answer;
    try {
      return await this.refresh();
    } catch (error) {
      if (!this.#last || !(error instanceof TransientError)) throw error;
      this.#trustUntil = this.#clock.now() + PAUSE_AFTER_OUTAGE;
      return this.#last.answer;
    }
  }

  #keep(dated: Dated<T>): void {
    this.#last = dated;
    this.#trustUntil = dated.readAt + this.#question.maxAge;
  }
}
