import { checkId, checkItem } from '../../shared/adapters/cosmos/limits.ts';
import type { Clock } from '../../shared/base/clock.ts';
import { ConflictError } from '../../shared/base/errors.ts';
import { SECOND } from '../../shared/base/time.ts';
import type { ContainerName, Item, ItemStore, StoredItem } from '../../shared/ports/store.ts';

interface Row {
  container: ContainerName;
  id: string;
  kind: string;
  group: string | undefined;
  fields: Omit<Item, 'value'>;
  json: string;
  bytes: number;
  etag: string;
  writtenAt: number;
  removeAt: number;
}

export type StoreSnapshot = readonly Row[];
export type WriteListener = (container: ContainerName, item: Item, json: string) => void;

/** What the cluster's name and Cosmos's own properties add to an item. */
const SYSTEM_BYTES = 300;

// Request units, estimated from Microsoft's published examples. Strong consistency doubles the cost of reading.
const readUnits = (bytes: number): number => 2 * Math.max(1, bytes / 10_240);
const queryUnits = (bytes: number): number => 2 * (2.8 + bytes / 10_240);
const insertUnits = (bytes: number): number => 6 + bytes / 2048;

function indexKeys({ container, kind, group }: Pick<Row, 'container' | 'kind' | 'group'>): string[] {
  return group === undefined ? [`${container}/${kind}`] : [`${container}/${kind}/${group}`, `${container}/${kind}`];
}

/** The value is parsed on first use, since a reader who knows the etag seldom looks at it. */
function open({ fields, json, etag, writtenAt }: Row): StoredItem {
  let parsed: Item | undefined;
  return {
    etag,
    writtenAt,
    ...fields,
    get value() {
      parsed ??= JSON.parse(json) as Item;
      return parsed.value;
    },
  };
}

/** Cosmos in memory, with its limits. Items are held as JSON, so no caller shares an object with another. */
export class MemoryStore implements ItemStore {
  readonly counts = { reads: 0, lists: 0, writes: 0, deletes: 0, requestUnits: 0 };
  readonly #clock: Clock;
  readonly #rows = new Map<string, Row>();
  readonly #indexes = new Map<string, Map<string, Row>>();
  readonly #listeners: WriteListener[] = [];
  #version = 0;

  constructor({ clock }: { clock: Clock }) {
    this.#clock = clock;
  }

  async read(container: ContainerName, id: string): Promise<StoredItem | undefined> {
    const row = this.#find(container, id);
    this.#count('reads', readUnits(row?.bytes ?? 0));
    return row && open(row);
  }

  async list(container: ContainerName, kind: string, group?: string): Promise<StoredItem[]> {
    const [key = ''] = indexKeys({ container, kind, group });
    return this.#answer(this.#live(this.#indexes.get(key)?.values() ?? []));
  }

  async listWrittenSince(container: ContainerName, kind: string, since: number): Promise<StoredItem[]> {
    const [key = ''] = indexKeys({ container, kind, group: undefined });
    return this.#answer(this.#live(this.#indexes.get(key)?.values() ?? []).filter((row) => row.writtenAt >= since));
  }

  #answer(rows: Row[]): StoredItem[] {
    this.#count('lists', queryUnits(rows.reduce((sum, row) => sum + row.bytes, 0)));
    return rows.map(open);
  }

  async create(container: ContainerName, item: Item): Promise<string> {
    if (this.#find(container, item.id)) throw this.#conflict(`Item ${item.id} already exists`);
    return this.#write(container, item);
  }

  async replace(container: ContainerName, item: Item, etag: string): Promise<string> {
    if (this.#find(container, item.id)?.etag !== etag) throw this.#conflict(`Item ${item.id} has changed`);
    return this.#write(container, item);
  }

  async upsert(container: ContainerName, item: Item): Promise<string> {
    return this.#write(container, item);
  }

  async delete(container: ContainerName, id: string, etag?: string): Promise<void> {
    const row = this.#find(container, id);
    if (row && etag !== undefined && row.etag !== etag) throw this.#conflict(`Item ${id} has changed`);
    this.#count('deletes', row ? insertUnits(row.bytes) : 1);
    if (row) this.#remove(row);
  }

  /** Hears of every item written. */
  onWrite(listener: WriteListener): void {
    this.#listeners.push(listener);
  }

  /** What is stored now, at no charge. */
  items(): (StoredItem & { container: ContainerName })[] {
    return this.snapshot().map((row) => ({ ...open(row), container: row.container }));
  }

  snapshot(): StoreSnapshot {
    return this.#live(this.#rows.values());
  }

  restore(snapshot: StoreSnapshot): void {
    this.clear();
    for (const row of snapshot) this.#insert(row);
    this.#version = snapshot.reduce((highest, row) => Math.max(highest, Number(row.etag.slice(1, -1))), this.#version);
  }

  /** Loses every item. Etags are never reused. */
  clear(): void {
    this.#rows.clear();
    this.#indexes.clear();
  }

  #count(operation: 'reads' | 'lists' | 'writes' | 'deletes', units: number): void {
    this.counts[operation]++;
    this.counts.requestUnits += units;
  }

  #conflict(message: string): ConflictError {
    this.#count('writes', readUnits(0));
    return new ConflictError(message);
  }

  #find(container: ContainerName, id: string): Row | undefined {
    checkId(id);
    const row = this.#rows.get(`${container}/${id}`);
    return row && this.#live([row])[0];
  }

  #live(rows: Iterable<Row>): Row[] {
    const now = this.#clock.now();
    const live: Row[] = [];
    for (const row of rows) {
      if (row.removeAt > now) live.push(row);
      else this.#remove(row);
    }
    return live;
  }

  #write(container: ContainerName, item: Item): string {
    const json = JSON.stringify(item);
    const bytes = Buffer.byteLength(json) + SYSTEM_BYTES;
    checkItem(item, bytes);
    const { id, kind, group, ttl = Number.POSITIVE_INFINITY } = item;
    const previous = this.#find(container, id);
    if (previous) this.#remove(previous);
    const now = this.#clock.now();
    const etag = `"${++this.#version}"`;
    this.#insert({
      container,
      id,
      kind,
      group,
      fields: JSON.parse(JSON.stringify({ ...item, value: undefined, etag: undefined, writtenAt: undefined })),
      json,
      bytes,
      etag,
      writtenAt: now - (now % SECOND),
      removeAt: now + ttl * SECOND,
    });
    this.#count('writes', insertUnits(bytes) * (previous ? 2 : 1));
    for (const listener of this.#listeners) listener(container, item, json);
    return etag;
  }

  #insert(row: Row): void {
    this.#rows.set(`${row.container}/${row.id}`, row);
    for (const key of indexKeys(row)) this.#indexes.set(key, (this.#indexes.get(key) ?? new Map()).set(row.id, row));
  }

  #remove(row: Row): void {
    this.#rows.delete(`${row.container}/${row.id}`);
    for (const key of indexKeys(row)) {
      const index = this.#indexes.get(key);
      if (index?.delete(row.id) && index.size === 0) this.#indexes.delete(key);
    }
  }
}
