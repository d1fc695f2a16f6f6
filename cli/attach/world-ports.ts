import { memoryDeadLetters } from '../../local/service-bus/memory-dead-letters.ts';
import type { World } from '../../local/world.ts';
import { TransientError } from '../../shared/base/errors.ts';
import type { DeadLetterReader, DeadLetters, LockedLetter } from '../../shared/ports/dead-letters.ts';
import type { Kubernetes, ListPage } from '../../shared/ports/kubernetes.ts';
import { HEALTH_FUNCTION, HEALTH_ROUTE } from '../../shared/telemetry/health.ts';
import type { Ports } from './calls.ts';

function readersOf(read: DeadLetters['read']): Ports['readers'] {
  const open = new Map<string, { reader: DeadLetterReader; locked: Map<number, LockedLetter> }>();
  return {
    async receive(id, subscription, count) {
      const held = open.get(id) ?? { reader: read(subscription), locked: new Map() };
      open.set(id, held);
      const received = await held.reader.receive(count);
      for (const locked of received) held.locked.set(locked.letter.sequenceNumber, locked);
      return received.map(({ letter }) => letter);
    },
    async complete(id, sequenceNumber) {
      const locked = open.get(id)?.locked.get(sequenceNumber);
      if (!locked) throw new TransientError('Service Bus: The lock was lost.');
      await locked.complete();
    },
    async close(id) {
      await open.get(id)?.reader.close();
      open.delete(id);
    },
  };
}

function clusterOf(kubernetes: Kubernetes): Ports['cluster'] {
  return {
    get: (...args) => kubernetes.get(...args),
    create: (...args) => kubernetes.create(...args),
    delete: (...args) => kubernetes.delete(...args),
    async list(...args) {
      const pages: ListPage[] = [];
      for await (const page of kubernetes.listPages(...args)) pages.push(page);
      return pages;
    },
  };
}

/** A running world, as its operator reaches it. */
export function portsOf(
  { store, broker, host }: World,
  kubernetes: Kubernetes,
  settings: Record<string, string>,
): Omit<Ports, 'permissions'> {
  const { read, ...deadLetters } = memoryDeadLetters(broker);
  return {
    store: {
      read: (...args) => store.read(...args),
      list: (...args) => store.list(...args),
      listWrittenSince: (...args) => store.listWrittenSince(...args),
      create: (...args) => store.create(...args),
      replace: (...args) => store.replace(...args),
      upsert: (...args) => store.upsert(...args),
      delete: (...args) => store.delete(...args),
    },
    publisher: { send: (messages) => broker.send(messages) },
    deadLetters,
    readers: readersOf(read),
    cluster: clusterOf(kubernetes),
    app: {
      settings: async () => settings,
      async call(query) {
        const url = `http://localhost/api/${HEALTH_ROUTE}?${new URLSearchParams(query)}`;
        const response = await host.invokeHttp(HEALTH_FUNCTION, { url });
        return { status: response.status, body: await response.json().catch(() => undefined) };
      },
    },
  };
}
