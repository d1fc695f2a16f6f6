import { randomUUID } from 'node:crypto';
import { deserialize, serialize } from 'node:v8';
import type { ResourceKind } from '../../shared/api/kinds.ts';
import { systemClock } from '../../shared/base/clock.ts';
import { LastingError } from '../../shared/base/errors.ts';
import { parseOptions } from '../../shared/options/parse.ts';
import type { DeadLetterReader } from '../../shared/ports/dead-letters.ts';
import type { Context } from '../context.ts';
import type { Deployment, OperatorCluster } from '../deployment.ts';
import { addressFile, LOOPBACK, readAddress } from './address.ts';
import { fromSentError, type Ports, type Reply } from './calls.ts';

function notServing(cause?: unknown): LastingError {
  return new LastingError('NotServing', 'No local installation is running. Start one with joiner local --serve', {
    cause,
  });
}

/** Gives each port of the running `joiner local --serve`, with its methods called over loopback. */
export async function connectPorts(
  env: Context['env'],
): Promise<<Name extends keyof Ports>(name: Name) => Ports[Name]> {
  const address = await readAddress(addressFile(env));
  if (!address) throw notServing();
  const headers = { authorization: `Bearer ${address.secret}` };

  async function call(path: string, args: unknown[]): Promise<unknown> {
    const request = { method: 'POST', headers, body: serialize(args), redirect: 'error' } as const;
    const response = await fetch(`http://${LOOPBACK}:${address?.port}${path}`, request).catch((cause: unknown) =>
      Promise.reject(notServing(cause)),
    );
    if (!response.ok) throw notServing();
    const reply: Reply = deserialize(Buffer.from(await response.arrayBuffer()));
    if ('error' in reply) throw fromSentError(reply.error);
    return reply.result;
  }

  return (name) =>
    new Proxy({} as Ports[typeof name], {
      get:
        (_, method) =>
        (...args: unknown[]) =>
          call(`/${name}/${String(method)}`, args),
    });
}

function readerOf(readers: Ports['readers'], subscription: string): DeadLetterReader {
  const id = randomUUID();
  return {
    async receive(count) {
      const letters = await readers.receive(id, subscription, count);
      return letters.map((letter) => ({ letter, complete: () => readers.complete(id, letter.sequenceNumber) }));
    },
    close: () => readers.close(id),
  };
}

/** A caller's kind may carry more, such as its schema, which cannot be sent. */
function bare({ group, version, kind, plural, namespaced }: ResourceKind): ResourceKind {
  return { group, version, kind, plural, namespaced };
}

function clusterOf(cluster: Ports['cluster']): OperatorCluster {
  return {
    get: (kind, ...rest) => cluster.get(bare(kind), ...rest),
    create: (kind, ...rest) => cluster.create(bare(kind), ...rest),
    delete: (kind, ...rest) => cluster.delete(bare(kind), ...rest),
    async *listPages(kind, options) {
      yield* await cluster.list(bare(kind), options);
    },
  };
}

/** The installation of `joiner local --serve`. It reads no settings file or kubeconfig, and has no Azure credential. */
export async function attach(env: Context['env']): Promise<Deployment> {
  const port = await connectPorts(env);
  const { peek, send, depths, rules } = port('deadLetters');
  return {
    options: parseOptions(await port('app').settings()),
    clock: systemClock,
    store: port('store'),
    publisher: port('publisher'),
    deadLetters: { peek, send, depths, rules, read: (subscription) => readerOf(port('readers'), subscription) },
    callApp: port('app').call,
    connectCluster: async () => clusterOf(port('cluster')),
    close: async () => {},
  };
}
