import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { CosmosClient } from '@azure/cosmos';
import { createHttpServer } from '@vercel/cosmosdb-server';
import containers from '../../../shared/ports/containers.json' with { type: 'json' };

export interface ServedCosmos {
  /** With a cluster's name, what `connectStore` takes. */
  endpoint: string;
  database: string;
  key: string;
  close(): Promise<void>;
}

/** Cosmos on loopback, for the real SDK. Unlike the service, it never removes an expired item. */
export async function serveCosmos(database = 'joiner'): Promise<ServedCosmos> {
  const server = createHttpServer({ keepAlive: true }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const key = Buffer.from('local').toString('base64');

  const client = new CosmosClient({ endpoint, key, connectionPolicy: { enableEndpointDiscovery: false } });
  const created = await client.databases.create({ id: database });
  for (const [id, { partitionKey }] of Object.entries(containers)) {
    await created.database.containers.create({ id, partitionKey: { paths: [partitionKey] }, defaultTtl: -1 });
  }
  client.dispose();

  async function close(): Promise<void> {
    const closed = new Promise((resolve) => server.close(resolve));
    server.closeAllConnections();
    await closed;
  }
  return { endpoint, database, key, close };
}
