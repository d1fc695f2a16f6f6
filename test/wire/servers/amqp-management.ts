import rhea, { type Message } from 'rhea';
import type { Broker } from '../../../local/service-bus/broker.ts';
import type { Lock, Queue } from '../../../local/service-bus/queue.ts';
import { MAX_MESSAGE_BYTES } from '../../../shared/ports/bus.ts';
import type { Consumer } from './amqp-consumer.ts';
import { lockLost, queueAt, tagOf, toAmqp, toAmqpError } from './amqp-messages.ts';

/** A peek gives no more than this, however many are asked for. */
const MAX_PEEKED = 250;

function peek(broker: Broker, queue: Queue, request: Message): object | undefined {
  const messages: { message: Buffer }[] = [];
  let bytes = 0;
  const count = Math.min(MAX_PEEKED, request.body['message-count']);
  for (const queued of queue.peek(Number(request.body['from-sequence-number']), count)) {
    const message = rhea.message.encode(toAmqp(queued));
    bytes += message.length;
    if (messages.length > 0 && bytes > MAX_MESSAGE_BYTES) break;
    messages.push({ message });
  }
  broker.charge(Math.max(1, messages.length));
  return messages.length > 0 ? { messages } : undefined;
}

function renew(queue: Queue, locks: (Lock | undefined)[]): Date {
  const lock = locks.find((candidate) => candidate?.isHeld);
  if (!lock || !queue.renew(lock)) throw lockLost(queue);
  return new Date(lock.until);
}

function perform(broker: Broker, address: string, request: Message, all: Iterable<Consumer>): object | undefined {
  const operation = request.application_properties?.operation;
  if (address === '$cbs' && operation === 'put-token') return {};
  const queue = queueAt(broker, address);
  const consumers = [...all].filter((consumer) => consumer.queue === queue);
  switch (operation) {
    case 'com.microsoft:peek-message':
      return peek(broker, queue, request);
    case 'com.microsoft:renew-lock': {
      const tags: string[] = request.body['lock-tokens'].map((token: Buffer) => tagOf(token).toString('hex'));
      const locksOf = (tag: string): (Lock | undefined)[] => consumers.map(({ unsettled }) => unsettled.get(tag)?.lock);
      return { expirations: tags.map((tag) => renew(queue, locksOf(tag))) };
    }
    case 'com.microsoft:renew-session-lock': {
      const locks = consumers
        .map(({ session }) => session)
        .filter((lock) => lock?.sessionId === request.body['session-id']);
      return { expiration: renew(queue, locks) };
    }
    // The SDK settles this way once a message's link has closed, and the lock went with the link.
    case 'com.microsoft:update-disposition':
      throw lockLost(queue);
    default:
      throw new Error(`This stand-in does not offer ${operation}.`);
  }
}

/** Answers a request to `$cbs`, or to an entity's `$management`. */
export function answer(broker: Broker, address: string, request: Message, consumers: Iterable<Consumer>): Message {
  const reply = (status: number, body: unknown, details: object = {}): Message => ({
    correlation_id: request.message_id,
    application_properties: { [address === '$cbs' ? 'status-code' : 'statusCode']: status, ...details },
    body,
  });
  try {
    const body = perform(broker, address, request, consumers);
    return reply(body ? 200 : 204, body ?? {});
  } catch (error) {
    const { condition, description } = toAmqpError(error);
    return reply(400, {}, { errorCondition: condition, statusDescription: description });
  }
}
