import type { TokenCredential } from '@azure/core-auth';
import type { Container, CosmosClientOptions, Database, RequestOptions } from '@azure/cosmos';
import { z } from 'zod';
import { ConflictError, LastingError } from '../../base/errors.ts';
import { SECOND } from '../../base/time.ts';
import type { ContainerName, Item, ItemStore, StoredItem } from '../../ports/store.ts';
import { checkId, checkItem } from './limits.ts';
import { isMissingItem, translateError } from './translate-error.ts';

export type StoreAccess = {
  endpoint: string;
  database: string;
  cluster: string;
} & ({ credential: TokenCredential } | { key: string });

const PAGE_SIZE = 1000;

const CONNECTION_POLICY: CosmosClientOptions['connectionPolicy'] = {
  // A serverless account has one region. Discovery would cost a call at each cold start, and two minutes of retries.
  enableEndpointDiscovery: false,
  enableBackgroundEndpointRefreshing: false,
  requestTimeout: 15 * SECOND,
  retryOptions: { maxRetryAttemptCount: 5, maxWaitTimeInSeconds: 5 },
};

const documentSchema = z.object({
  id: z.string(),
  kind: z.string(),
  formatVersion: z.int().positive(),
  group: z.string().optional(),
  expiresAt: z.number().optional(),
  ttl: z.int().optional(),
  value: z.unknown().optional(),
  _etag: z.string(),
  _ts: z.number(),
});

type Condition = [field: string, operator: '=' | '>=', value: string | number];

function toStoredItem(document: unknown): StoredItem {
  const parsed = documentSchema.safeParse(document);
  if (!parsed.success) {
    throw new LastingError('DamagedItem', `Item ${Object(document).id}: ${z.prettifyError(parsed.error)}`);
  }
  const { _etag: etag, _ts: seconds, value, ...envelope } = parsed.data;
  return { ...envelope, value, etag, writtenAt: seconds * SECOND };
}

function ifMatch(etag: string | undefined): RequestOptions {
  return etag === undefined ? {} : { accessCondition: { type: 'IfMatch', condition: etag } };
}

/** Reads are as strong as the account's default consistency, which a request cannot raise. */
class CosmosStore implements ItemStore {
  readonly #access: StoreAccess;
  #database: Promise<Database> | undefined;

  constructor(access: StoreAccess) {
    this.#access = access;
  }

  read(name: ContainerName, id: string): Promise<StoredItem | undefined> {
    return this.#call(name, `Item ${id}`, async (container) => {
      checkId(id);
      const { resource, statusCode: code, substatus } = await container.item(id, this.#access.cluster).read();
      if (resource) return toStoredItem(resource);
      // The SDK swallows every 404, so a missing container would read as an empty one.
      if (isMissingItem({ code, substatus })) return undefined;
      throw Object.assign(new Error(`The read gave status ${code}`), { code });
    });
  }

  list(name: ContainerName, kind: string, group?: string): Promise<StoredItem[]> {
    return this.#query(name, kind, group === undefined ? [] : [['group', '=', group]]);
  }

  /** Cosmos always indexes `_ts`. */
  listWrittenSince(name: ContainerName, kind: string, since: number): Promise<StoredItem[]> {
    return this.#query(name, kind, [['_ts', '>=', Math.ceil(since / SECOND)]]);
  }

  #query(name: ContainerName, kind: string, more: Condition[]): Promise<StoredItem[]> {
    const { cluster } = this.#access;
    const wanted: Condition[] = [['cluster', '=', cluster], ['kind', '=', kind], ...more];
    const query = {
      // Brackets, since GROUP is a keyword.
      query: `SELECT * FROM c WHERE ${wanted.map(([field, is], at) => `c["${field}"] ${is} @value${at}`).join(' AND ')}`,
      parameters: wanted.map(([, , value], at) => ({ name: `@value${at}`, value })),
    };
    return this.#call(name, `Items of kind ${kind}`, async (container) => {
      const pages = container.items.query(query, { partitionKey: cluster, maxItemCount: PAGE_SIZE });
      return (await pages.fetchAll()).resources.map(toStoredItem);
    });
  }

  create(name: ContainerName, item: Item): Promise<string> {
    return this.#write(name, item, (container, document) => container.items.create(document));
  }

  replace(name: ContainerName, item: Item, etag: string): Promise<string> {
    return this.#write(name, item, async (container, document) => {
      try {
        return await container.item(item.id, this.#access.cluster).replace(document, ifMatch(etag));
      } catch (error) {
        throw isMissingItem(error) ? new ConflictError(`Item ${item.id} is gone`) : error;
      }
    });
  }

  upsert(name: ContainerName, item: Item): Promise<string> {
    return this.#write(name, item, (container, document) => container.items.upsert(document));
  }

  delete(name: ContainerName, id: string, etag?: string): Promise<void> {
    return this.#call(name, `Item ${id}`, async (container) => {
      checkId(id);
      try {
        await container.item(id, this.#access.cluster).delete(ifMatch(etag));
      } catch (error) {
        if (!isMissingItem(error)) throw error;
      }
    });
  }

  async #write(
    name: ContainerName,
    item: Item,
    send: (container: Container, document: Item) => Promise<{ etag: string }>,
  ): Promise<string> {
    const document = { ...item, cluster: this.#access.cluster };
    checkItem(item, Buffer.byteLength(JSON.stringify(document)));
    return this.#call(name, `Item ${item.id}`, async (container) => (await send(container, document)).etag);
  }

  async #call<T>(name: ContainerName, subject: string, call: (container: Container) => Promise<T>): Promise<T> {
    this.#database ??= this.#open();
    const container = (await this.#database).container(name);
    try {
      return await call(container);
    } catch (error) {
      throw translateError(error, subject);
    }
  }

  async #open(): Promise<Database> {
    const { CosmosClient } = await import('@azure/cosmos');
    const access = this.#access;
    const signIn = 'key' in access ? { key: access.key } : { aadCredentials: access.credential };
    const client = new CosmosClient({ endpoint: access.endpoint, ...signIn, connectionPolicy: CONNECTION_POLICY });
    return client.database(access.database);
  }
}

/** The SDK is loaded, and the connection made, on first use. */
export function connectStore(access: StoreAccess): ItemStore {
  return new CosmosStore(access);
}
