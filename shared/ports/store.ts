import type containers from './containers.json';

export type ContainerName = keyof typeof containers;

/** An item as Cosmos holds it. The store adds the partition key, which is the cluster's name. */
export interface Item {
  id: string;
  kind: string;
  formatVersion: number;
  /** An indexed word that lists may select by. */
  group?: string;
  /** Checked in code, since Cosmos removes expired items only in its own time. */
  expiresAt?: number;
  /** Seconds from this write until Cosmos may remove the item. */
  ttl?: number;
  value: unknown;
}

export interface StoredItem extends Item {
  etag: string;
  /** By the store's own clock, rounded down to a second. */
  writtenAt: number;
}

/**
 * One cluster's items, with strong consistency. Every call throws TransientError when throttled or unreachable,
 * and LastingError when refused. Writes return the new etag.
 */
export interface ItemStore {
  read(container: ContainerName, id: string): Promise<StoredItem | undefined>;
  list(container: ContainerName, kind: string, group?: string): Promise<StoredItem[]>;
  /** Of every group, with a `writtenAt` of `since` or later. */
  listWrittenSince(container: ContainerName, kind: string, since: number): Promise<StoredItem[]>;
  /** ConflictError when the id is taken. */
  create(container: ContainerName, item: Item): Promise<string>;
  /** ConflictError when the etag is stale or the item is gone. */
  replace(container: ContainerName, item: Item, etag: string): Promise<string>;
  upsert(container: ContainerName, item: Item): Promise<string>;
  /** An item that is already gone is no error. ConflictError when an etag is given and is stale. */
  delete(container: ContainerName, id: string, etag?: string): Promise<void>;
}
