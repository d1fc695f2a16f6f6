import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { rm } from 'node:fs/promises';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { deserialize, serialize } from 'node:v8';
import { LastingError } from '../../shared/base/errors.ts';
import { LOOPBACK, writeAddress } from './address.ts';
import { type Ports, type Reply, toSentError } from './calls.ts';

type Method = (...args: unknown[]) => Promise<unknown>;

function hasSecret({ headers }: IncomingMessage, secret: string): boolean {
  const [given, wanted] = [Buffer.from(headers.authorization ?? ''), Buffer.from(`Bearer ${secret}`)];
  return given.length === wanted.length && timingSafeEqual(given, wanted);
}

async function answer(methods: ReadonlyMap<string, Method>, request: IncomingMessage): Promise<Buffer> {
  try {
    const method = methods.get(request.url ?? '');
    if (!method) throw new LastingError('UnknownCall', 'joiner local --serve is of another release. Start it again');
    return serialize({ result: await method(...deserialize(await buffer(request))) } satisfies Reply);
  } catch (error) {
    return serialize({ error: toSentError(error) } satisfies Reply);
  }
}

/** Serves the ports' own methods on loopback, to whoever can read `addressFile`. Returns what stops it. */
export async function listen(ports: Ports, addressFile: string): Promise<() => Promise<void>> {
  const methods = new Map<string, Method>();
  for (const [name, port] of Object.entries(ports)) {
    for (const [method, call] of Object.entries<Method>(port)) methods.set(`/${name}/${method}`, call);
  }
  const secret = randomBytes(32).toString('base64url');
  const server = createServer(async (request, response) => {
    if (hasSecret(request, secret)) response.end(await answer(methods, request));
    else response.writeHead(401, { connection: 'close' }).end();
  });
  // The client closes an idle connection, never the server, so that no call meets one that is closing.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, LOOPBACK), 'listening');
  try {
    await writeAddress(addressFile, { pid: process.pid, port: (server.address() as AddressInfo).port, secret });
  } catch (error) {
    server.close();
    throw error;
  }
  return async () => {
    await rm(addressFile, { force: true });
    server.close().closeAllConnections();
  };
}
