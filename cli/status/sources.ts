import { messageOf } from '../../shared/base/errors.ts';

export interface Unread {
  sources: string[];
  error: string;
}

/** Reads that fail apart, so that one broken source never hides the rest. */
export class Sources {
  readonly #byError = new Map<string, string[]>();

  /** One entry for each distinct error, since an outage fails many reads alike. */
  get unread(): Unread[] {
    return [...this.#byError].map(([error, sources]) => ({ sources, error }));
  }

  /** Undefined when the read fails. */
  async read<T>(source: string, reading: Promise<T>): Promise<T | undefined> {
    try {
      return await reading;
    } catch (error) {
      this.#byError.set(messageOf(error), [...(this.#byError.get(messageOf(error)) ?? []), source]);
      return undefined;
    }
  }
}
