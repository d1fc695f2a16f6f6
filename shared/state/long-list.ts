// A list of thousands of items is read many times a minute, and few of them change in that time. So a long one is kept
// in memory, and each read asks only for what has been written since the last. Every read still goes to the store.
import type { Clock } from '../base/clock.ts';
import { MINUTE, SECOND } from '../base/time.ts';
import type { StoredItem } from '../ports/store.ts';

/** A shorter list is as cheap to read whole. */
const LONG = 100;
/** The store's times are whole seconds, and its replicas' clocks differ a little. */
const OVERLAP = 10 * SECOND;
/** No query tells of an item that someone has deleted by hand. */
const READ_WHOLE_EVERY = 10 * MINUTE;

export interface ListSource<T> {
  clock: Clock;
  readWhole(): Promise<StoredItem[]>;
  /** Items that have left the list too. */
  readWrittenSince(since: number): Promise<StoredItem[]>;
  /** Undefined for an item that is not on the list. */
  open(item: StoredItem): Promise<T | undefined>;
}

interface Copy<T> {
  readWholeAt: number;
  /** `read` numbers the read that brought it, so that a slow one cannot undo a later one. */
  entries: Map<string, { etag: string; read: number; value: T | undefined }>;
  /** It holds everything that was written before this. */
  completeUntil: number;
  newest?: Pick<StoredItem, 'id' | 'writtenAt'>;
}

export class LongList<T> {
  readonly #source: ListSource<T>;
  #copy: Copy<T> | undefined;
  #reads = 0;

  constructor(source: ListSource<T>) {
    this.#source = source;
  }

  /** The values are shared between callers, and one keeps its identity until its item changes. */
  async read(): Promise<T[]> {
    const { clock, readWhole, readWrittenSince } = this.#source;
    const read = ++this.#reads;
    const startedAt = clock.now();
    const kept = this.#copy;
    if (kept && Math.abs(startedAt - kept.readWholeAt) < READ_WHOLE_EVERY) {
      const { newest, completeUntil } = kept;
      const items = await readWrittenSince(completeUntil);
      // The newest item comes back every time, unless the store has been emptied or restored.
      if (items.some(({ id, writtenAt }) => id === newest?.id && writtenAt >= newest.writtenAt))
        return this.#merge(kept, items, read, startedAt);
    }
    const fresh = { readWholeAt: startedAt, entries: new Map(), completeUntil: 0 };
    const values = await this.#merge(fresh, await readWhole(), read, startedAt);
    this.#copy = values.length < LONG ? undefined : fresh;
    return values;
  }

  async #merge(copy: Copy<T>, items: readonly StoredItem[], read: number, startedAt: number): Promise<T[]> {
    // An item may have been written just after its page was read, and so before one on a later page.
    const took = this.#source.clock.now() - startedAt;
    let newest = copy.newest;
    for (const item of items) {
      const { id, etag, writtenAt } = item;
      const known = this.#copy?.entries.get(id);
      const value = known?.etag === etag ? known.value : await this.#source.open(item);
      if (read >= (copy.entries.get(id)?.read ?? 0)) copy.entries.set(id, { etag, read, value });
      if (writtenAt >= (newest?.writtenAt ?? 0)) newest = { id, writtenAt };
    }
    if (newest && newest !== copy.newest && newest.writtenAt >= (copy.newest?.writtenAt ?? 0)) {
      copy.newest = newest;
      copy.completeUntil = Math.max(copy.completeUntil, newest.writtenAt - took - OVERLAP);
    }
    const values: T[] = [];
    for (const { value } of copy.entries.values()) if (value !== undefined) values.push(value);
    return values;
  }
}
