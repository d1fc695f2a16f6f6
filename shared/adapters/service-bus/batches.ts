import type { Clock } from '../../base/clock.ts';
import { LastingError } from '../../base/errors.ts';
import type { OutgoingMessage } from '../../events/envelope.ts';
import type { RawMessage } from '../../ports/bus.ts';
import { MAX_MESSAGE_BYTES } from '../../ports/bus.ts';
import { withRetries } from './retries.ts';

/** A message costs a credit, and one more for each filter, so two full batches fit in a second's 1,000. */
const MAX_BATCH_MESSAGES = 50;
/** AMQP's headers and annotations, and the trace property that the SDK may add. */
const FRAMING_BYTES = 256;

export function toRawMessage({ body, properties, ...rest }: OutgoingMessage): RawMessage {
  const { replayOf, ...routing } = properties;
  return {
    ...rest,
    body: Buffer.from(JSON.stringify(body ?? null)),
    contentType: 'application/cloudevents+json',
    properties: replayOf === undefined ? routing : { ...routing, replayOf },
  };
}

/** No less than the message's size on the wire. */
export function sizeOf({ body, ...rest }: RawMessage): number {
  return body.length + Buffer.byteLength(JSON.stringify(rest)) + FRAMING_BYTES;
}

export function tooLarge(what: string, bytes: number): LastingError {
  return new LastingError('MessageTooLarge', `${what} has ${bytes} bytes, and Service Bus allows ${MAX_MESSAGE_BYTES}`);
}

function toBatches(messages: readonly RawMessage[]): RawMessage[][] {
  const batches: RawMessage[][] = [];
  let room = 0;
  for (const message of messages) {
    const bytes = sizeOf(message);
    // A batch's envelope repeats the properties of its first message.
    const envelope = bytes - message.body.length;
    if (bytes > MAX_MESSAGE_BYTES) throw tooLarge(`Message ${message.messageId} (${message.properties.type})`, bytes);
    const last = batches.at(-1);
    if (last && last.length < MAX_BATCH_MESSAGES && bytes <= room) {
      last.push(message);
      room -= bytes;
    } else {
      batches.push([message]);
      room = MAX_MESSAGE_BYTES - bytes - envelope;
    }
  }
  return batches;
}

/** Sends in order. Trying a batch again is safe, since the topic drops ids that it has seen. */
export async function sendInBatches(
  messages: readonly RawMessage[],
  clock: Clock,
  sendBatch: (batch: RawMessage[]) => Promise<void> | void,
): Promise<void> {
  for (const batch of toBatches(messages)) await withRetries(clock, () => sendBatch(batch));
}
