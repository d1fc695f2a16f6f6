import { randomUUID } from 'node:crypto';
import rhea, { type AmqpError, type Message } from 'rhea';
import type { Broker } from '../../../local/service-bus/broker.ts';
import type { Queue, QueuedMessage } from '../../../local/service-bus/queue.ts';
import { LastingError, messageOf, TransientError } from '../../../shared/base/errors.ts';
import type { RawMessage } from '../../../shared/ports/bus.ts';

const CONDITIONS: Record<string, string> = {
  MessagingEntityNotFound: 'amqp:not-found',
  MessageTooLarge: 'amqp:link:message-size-exceeded',
  BadMessage: 'com.microsoft:argument-out-of-range',
  Unauthorized: 'amqp:unauthorized-access',
  Timeout: 'com.microsoft:timeout',
  MessageLockLost: 'com.microsoft:message-lock-lost',
  SessionLockLost: 'com.microsoft:session-lock-lost',
};

export function toAmqpError(error: unknown): AmqpError {
  const description = messageOf(error);
  if (error instanceof TransientError) return { condition: 'com.microsoft:server-busy', description };
  return { condition: (error instanceof LastingError && CONDITIONS[error.code]) || 'amqp:not-allowed', description };
}

export function notFound(address: string): LastingError {
  return new LastingError('MessagingEntityNotFound', `The messaging entity '${address}' could not be found.`);
}

export function lockLost(queue: Queue): LastingError {
  return new LastingError(queue.requiresSession ? 'SessionLockLost' : 'MessageLockLost', 'The lock was lost.');
}

/** From `<topic>/Subscriptions/<name>`, with or without `/$DeadLetterQueue` and `/$management`. */
export function queueAt(broker: Broker, address: string): Queue {
  const path = /^([^/]+)\/subscriptions\/([^/]+)(\/\$deadletterqueue)?(\/\$management)?$/i.exec(address);
  if (path?.[1] !== broker.topic) throw notFound(address);
  const { active, dead } = broker.subscription(path[2] ?? '');
  return path[3] ? dead : active;
}

export function fromAmqp(message: Partial<Message>): RawMessage {
  const content: unknown = message.body?.content;
  const deliverAt = message.message_annotations?.['x-opt-scheduled-enqueue-time'];
  return {
    messageId: String(message.message_id ?? randomUUID()),
    sessionId: message.group_id,
    contentType: message.content_type,
    body: Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(message.body ?? null)),
    properties: message.application_properties ?? {},
    deliverAt: deliverAt ? new Date(deliverAt).getTime() : undefined,
  };
}

/** Each data section of a batch is a whole encoded message. */
export function fromAmqpBatch(payload: Buffer): RawMessage[] {
  const sections: Buffer[] = [rhea.message.decode(payload).body.content].flat();
  return sections.map((section) => fromAmqp(rhea.message.decode(section) as Partial<Message>));
}

export function toAmqp(message: QueuedMessage, lockedUntil?: number): Message {
  const { deadLetterReason, deadLetterDescription } = message;
  return {
    message_id: message.messageId,
    group_id: message.sessionId,
    content_type: message.contentType,
    // AMQP counts the deliveries before this one.
    delivery_count: message.deliveryCount - (lockedUntil === undefined ? 0 : 1),
    body: rhea.message.data_section(message.body),
    application_properties: {
      ...message.properties,
      ...(deadLetterReason && { DeadLetterReason: deadLetterReason }),
      ...(deadLetterDescription && { DeadLetterErrorDescription: deadLetterDescription }),
    },
    message_annotations: {
      'x-opt-sequence-number': rhea.types.wrap_long(message.sequenceNumber),
      'x-opt-enqueued-time': new Date(message.enqueuedAt),
      ...(lockedUntil !== undefined && { 'x-opt-locked-until': new Date(lockedUntil) }),
    },
  };
}

/** A lock token is its delivery tag, read as a .NET GUID, whose first three fields are little-endian. */
export function tagOf(token: Buffer): Buffer {
  const tag = Buffer.from(token);
  tag.subarray(0, 4).reverse();
  tag.subarray(4, 6).reverse();
  tag.subarray(6, 8).reverse();
  return tag;
}

const TICKS_AT_EPOCH = 621_355_968_000_000_000n;

export function toTicks(time: number): unknown {
  const ticks = Buffer.alloc(8);
  ticks.writeBigInt64BE(BigInt(Math.floor(time)) * 10_000n + TICKS_AT_EPOCH);
  return rhea.types.wrap_long(ticks);
}
