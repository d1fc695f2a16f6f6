import { z } from 'zod';
import type { Clock } from '../base/clock.ts';
import { compiled } from '../base/compiled.ts';
import { LastingError, retryOnConflict } from '../base/errors.ts';
import { remembered } from '../base/memo.ts';
import { shorten } from '../base/size.ts';
import { DAY, NEVER, SECOND } from '../base/time.ts';
import type { ContainerName, Item, ItemStore, StoredItem } from '../ports/store.ts';
import { LongList } from './long-list.ts';

const DAMAGED_KEPT_FOR = 30 * DAY;

/** One kind of item in Cosmos. A released format keeps opening: change it by raising the version and migrating. */
export interface ItemKind<T> {
  container: ContainerName;
  kind: string;
  formatVersion: number;
  schema: z.ZodType<T>;
  /** Lifts a value of an earlier format to the current one. */
  migrate?(value: unknown, fromVersion: number): unknown;
  group?(value: T): string;
  expiresAt?(value: T): number | undefined;
  /** How many items are kept parsed, if more than the last one read. */
  keptOpen?: number;
}

export interface Versioned<T> {
  key: string;
  value: T;
  etag: string;
}

export interface StateAccess {
  store: ItemStore;
  clock: Clock;
  /** With this, a damaged item is moved aside and reads as absent, as if it had been lost. Without it, the read fails. */
  onDamaged?(problem: string): Promise<void>;
}

/** By kind and id, so that reading an unchanged item again costs no parsing. */
const recentlyOpened = new WeakMap<StateAccess, Map<string, Map<string, unknown>>>();

/** Typed, validated access to the items of one kind. An expired item reads as absent. Callers share what they read. */
export class Collection<T> {
  readonly #access: StateAccess;
  readonly #kind: ItemKind<T>;
  readonly #opened: Map<string, Versioned<T>>;

  constructor(access: StateAccess, kind: ItemKind<T>) {
    this.#access = access;
    this.#kind = kind;
    const kinds = remembered(recentlyOpened, access, () => new Map());
    this.#opened = remembered(kinds, kind.kind, () => new Map());
  }

  async get(key: string): Promise<Versioned<T> | undefined> {
    const item = await this.#read(key);
    return item && this.#isLive(item) ? this.#openOrSetAside(item) : undefined;
  }

  async list(group?: string): Promise<Versioned<T>[]> {
    const items = await this.#access.store.list(this.#kind.container, this.#kind.kind, group);
    const found: Versioned<T>[] = [];
    for (const item of items.filter((each) => this.#isLive(each))) {
      try {
        found.push(this.#open(item));
      } catch (error) {
        await this.#setAside(item, error);
      }
    }
    return found;
  }

  /** For groups that may hold thousands of items, none of which expires. They are read whole in this order. */
  longList(groups: readonly string[]): LongList<T> {
    const { store, clock } = this.#access;
    const { container, kind } = this.#kind;
    return new LongList({
      clock,
      async readWhole() {
        const lists = [];
        for (const group of groups) lists.push(await store.list(container, kind, group));
        return lists.flat();
      },
      readWrittenSince: (since) => store.listWrittenSince(container, kind, since),
      open: async (item) => (groups.includes(item.group ?? '') ? (await this.#openOrSetAside(item))?.value : undefined),
    });
  }

  /** ConflictError when the key is taken, even by an expired item that Cosmos still holds. */
  async create(key: string, value: T): Promise<Versioned<T>> {
    return { key, value, etag: await this.#access.store.create(this.#kind.container, this.#seal(key, value)) };
  }

  /** ConflictError when the item has changed since `current` was read. */
  async replace(current: Versioned<T>, value: T): Promise<Versioned<T>> {
    const { key, etag } = current;
    return { key, value, etag: await this.#access.store.replace(this.#kind.container, this.#seal(key, value), etag) };
  }

  /** Last writer wins: for caches and reports, never for decisions. */
  async put(key: string, value: T): Promise<void> {
    await this.#access.store.upsert(this.#kind.container, this.#seal(key, value));
  }

  /** Reads, decides and writes under the etag, again if it loses a race. `change` returns undefined to write nothing. */
  update(key: string, change: (current: T | undefined) => T | undefined): Promise<Versioned<T> | undefined> {
    return retryOnConflict(async () => {
      const item = await this.#read(key);
      const isLive = item !== undefined && this.#isLive(item);
      const current = isLive ? await this.#openOrSetAside(item) : undefined;
      const value = change(current?.value);
      if (value === undefined) return current;
      const isThere = item && (current || !isLive);
      return isThere ? this.replace({ key, value, etag: item.etag }, value) : this.create(key, value);
    });
  }

  delete(key: string, etag?: string): Promise<void> {
    return this.#access.store.delete(this.#kind.container, this.#id(key), etag);
  }

  #read(key: string): Promise<StoredItem | undefined> {
    return this.#access.store.read(this.#kind.container, this.#id(key));
  }

  /** Cosmos refuses some characters in an id, and its SDK mishandles `%`, so `~` does the escaping. */
  #id(key: string): string {
    return `${this.#kind.kind}:${key.replace(/[/\\?#%~]/g, (character) => `~${character.charCodeAt(0).toString(16)}`)}`;
  }

  #isLive(item: StoredItem): boolean {
    return item.expiresAt === undefined || item.expiresAt > this.#access.clock.now();
  }

  #seal(key: string, value: T): Item {
    const { kind, formatVersion } = this.#kind;
    const item: Item = { id: this.#id(key), kind, formatVersion, value };
    if (this.#kind.group) item.group = this.#kind.group(value);
    const expiresAt = this.#kind.expiresAt?.(value);
    if (expiresAt === undefined || expiresAt === NEVER) return item;
    return { ...item, expiresAt, ttl: Math.max(1, Math.ceil((expiresAt - this.#access.clock.now()) / SECOND)) };
  }

  async #openOrSetAside(item: StoredItem): Promise<Versioned<T> | undefined> {
    try {
      return this.#open(item);
    } catch (error) {
      await this.#setAside(item, error);
      return undefined;
    }
  }

  /** Keeps a copy for a person to look at. An item from a later release is not damaged, and still fails the read. */
  async #setAside({ id, formatVersion, value, etag }: StoredItem, error: unknown): Promise<void> {
    const { store, onDamaged } = this.#access;
    if (!onDamaged || !(error instanceof LastingError) || error.code !== 'DamagedItem') throw error;
    const copy = { id: `damaged:${id}`, kind: 'damaged', formatVersion, value, ttl: DAMAGED_KEPT_FOR / SECOND };
    await store.upsert(this.#kind.container, copy);
    await store.delete(this.#kind.container, id, etag);
    await onDamaged(shorten(error.message, 1000));
  }

  #open(item: StoredItem): Versioned<T> {
    const known = this.#opened.get(item.id);
    if (known?.etag === item.etag) return known;
    const { kind, formatVersion, schema, migrate, keptOpen = 1 } = this.#kind;
    const key = item.id
      .slice(kind.length + 1)
      .replace(/~([0-9a-f]{2})/g, (_, code) => String.fromCharCode(Number.parseInt(code, 16)));
    if (item.formatVersion > formatVersion) {
      throw new LastingError(
        'NewerFormat',
        `Item ${item.id} has format ${item.formatVersion}, from a later release of Joiner`,
      );
    }
    const isCurrent = item.formatVersion === formatVersion;
    const parsed = compiled(schema).safeParse(
      isCurrent || !migrate ? item.value : migrate(item.value, item.formatVersion),
    );
    if (!parsed.success) throw new LastingError('DamagedItem', `Item ${item.id}: ${z.prettifyError(parsed.error)}`);
    const opened = { key, value: parsed.data, etag: item.etag };
    if (!known && this.#opened.size >= keptOpen) this.#opened.clear();
    this.#opened.set(item.id, opened);
    return opened;
  }
}
