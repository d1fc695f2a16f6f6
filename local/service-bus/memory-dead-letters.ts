import { withRetries } from '../../shared/adapters/service-bus/retries.ts';
import { TransientError } from '../../shared/base/errors.ts';
import type { DeadLetterReader, DeadLetters, LockedLetter } from '../../shared/ports/dead-letters.ts';
import type { Broker } from './broker.ts';
import type { Queue, Received } from './queue.ts';

const PEEK_PAGE = 250;

function read(broker: Broker, queue: Queue): DeadLetterReader {
  const held = new Set<Received>();

  function lock(received: Received): LockedLetter {
    held.add(received);
    const complete = async (): Promise<void> => {
      held.delete(received);
      if (!queue.complete(received)) throw new TransientError('Service Bus: The lock was lost.');
    };
    return { letter: { ...received.message }, complete };
  }

  return {
    async receive(count) {
      const letters: LockedLetter[] = [];
      while (letters.length < count && queue.hasWaiting()) {
        const received = queue.receive();
        if (received) letters.push(lock(received));
        else await broker.clock.sleep(broker.credits.refillAt - broker.clock.now());
      }
      return letters;
    },
    async close() {
      for (const received of held) queue.abandon(received);
      held.clear();
    },
  };
}

export function memoryDeadLetters(broker: Broker): DeadLetters {
  return {
    peek: (subscription, from) =>
      withRetries(broker.clock, () => {
        const page = broker.subscription(subscription).dead.peek(from, PEEK_PAGE);
        broker.charge(Math.max(1, page.length));
        return page.map((message) => ({ ...message }));
      }),
    read: (subscription) => read(broker, broker.subscription(subscription).dead),
    send: (messages) => broker.sendRaw(messages),
    rules: async (subscription) => broker.subscription(subscription).rules,
    depths: async () => broker.depths(),
  };
}
