import type {
  ServiceBusAdministrationClient,
  ServiceBusClient,
  ServiceBusReceivedMessage,
  ServiceBusReceiver,
} from '@azure/service-bus';
import Long from 'long';
import { systemClock } from '../../base/clock.ts';
import { SECOND } from '../../base/time.ts';
import { subscriptionNames } from '../../events/rules.ts';
import topology from '../../events/topology.json' with { type: 'json' };
import type {
  DeadLetter,
  DeadLetterReader,
  DeadLetters,
  LockedLetter,
  QueueDepth,
  Rule,
} from '../../ports/dead-letters.ts';
import { connectPublisher } from './connect.ts';
import { withRetries } from './retries.ts';
import { translated } from './translate-error.ts';

const PEEK_PAGE = 250;
/** Long enough to outlast throttling. */
const RECEIVE_WAIT_MS = 5 * SECOND;
/** An AMQP session of the SDK stalls 2,048 deliveries after one that is still unsettled. */
const DELIVERIES_PER_RECEIVER = 1500;

function toDeadLetter(message: ServiceBusReceivedMessage): DeadLetter {
  const properties = Object.entries(message.applicationProperties ?? {}).flatMap(([name, value]) =>
    name.startsWith('DeadLetter') || typeof value === 'object' ? [] : [[name, value]],
  );
  return {
    messageId: String(message.messageId),
    sessionId: message.sessionId,
    contentType: message.contentType,
    body: Buffer.isBuffer(message.body) ? message.body : Buffer.from(JSON.stringify(message.body ?? null)),
    properties: Object.fromEntries(properties),
    sequenceNumber: Number(message.sequenceNumber),
    enqueuedAt: Number(message.enqueuedTimeUtc),
    deadLetterReason: message.deadLetterReason,
    deadLetterDescription: message.deadLetterErrorDescription,
  };
}

function retried<T>(call: () => Promise<T>): Promise<T> {
  return withRetries(systemClock, () => translated(call));
}

class Reader implements DeadLetterReader {
  readonly #open: () => ServiceBusReceiver;
  readonly #links: { receiver: ServiceBusReceiver; delivered: number; held: Set<ServiceBusReceivedMessage> }[] = [];

  constructor(open: () => ServiceBusReceiver) {
    this.#open = open;
  }

  async receive(count: number): Promise<LockedLetter[]> {
    let link = this.#links.at(-1);
    if (!link || link.delivered + count > DELIVERIES_PER_RECEIVER) {
      link = { receiver: this.#open(), delivered: 0, held: new Set() };
      this.#links.push(link);
    }
    const { receiver, held } = link;
    const messages = await retried(() => receiver.receiveMessages(count, { maxWaitTimeInMs: RECEIVE_WAIT_MS }));
    link.delivered += messages.length;
    return messages.map((message) => {
      held.add(message);
      const complete = async (): Promise<void> => {
        await translated(() => receiver.completeMessage(message));
        held.delete(message);
      };
      return { letter: toDeadLetter(message), complete };
    });
  }

  async close(): Promise<void> {
    for (const { receiver, held } of this.#links.splice(0)) {
      // One that cannot be put back returns by itself when its lock ends.
      await Promise.allSettled([...held].map((message) => receiver.abandonMessage(message)));
      await receiver.close();
    }
  }
}

export function connectDeadLetters(client: ServiceBusClient, admin: ServiceBusAdministrationClient): DeadLetters {
  const open = (subscription: string): ServiceBusReceiver =>
    client.createReceiver(topology.topic, subscription, {
      subQueueType: 'deadLetter',
      skipParsingBodyAsJson: true,
      maxAutoLockRenewalDurationInMs: 0,
    });
  const peekers = new Map<string, ServiceBusReceiver>();

  async function peek(subscription: string, from: number): Promise<DeadLetter[]> {
    const peeker = peekers.get(subscription) ?? open(subscription);
    peekers.set(subscription, peeker);
    const fromSequenceNumber = Long.fromNumber(from);
    return (await retried(() => peeker.peekMessages(PEEK_PAGE, { fromSequenceNumber }))).map(toDeadLetter);
  }

  async function depthOf(subscription: string): Promise<QueueDepth> {
    const counts = await retried(() => admin.getSubscriptionRuntimeProperties(topology.topic, subscription));
    return { subscription, active: counts.activeMessageCount, deadLetters: counts.deadLetterMessageCount };
  }

  async function listRules(subscription: string): Promise<Rule[]> {
    const rules: Rule[] = [];
    for await (const { name, filter } of admin.listRules(topology.topic, subscription)) {
      rules.push({ name, sql: 'sqlExpression' in filter ? filter.sqlExpression : undefined });
    }
    return rules;
  }

  return {
    peek,
    rules: (subscription) => retried(() => listRules(subscription)),
    read: (subscription) => new Reader(() => open(subscription)),
    send: connectPublisher(client).sendRaw,
    depths: () => Promise.all(subscriptionNames.map(depthOf)),
  };
}
