import type { ServiceBusClient, ServiceBusMessage, ServiceBusSender } from '@azure/service-bus';
import { type Clock, systemClock } from '../../base/clock.ts';
import { SECOND } from '../../base/time.ts';
import topology from '../../events/topology.json' with { type: 'json' };
import type { Publisher, RawMessage } from '../../ports/bus.ts';
import { sendInBatches, toRawMessage } from './batches.ts';
import { translated } from './translate-error.ts';

/** The SDK would wait a minute for an answer. */
const SEND_TIMEOUT_MS = 10 * SECOND;

export interface RawPublisher extends Publisher {
  /** Sends bodies byte for byte. */
  sendRaw(messages: readonly RawMessage[]): Promise<void>;
}

function toSdkMessage({ properties, deliverAt, ...rest }: RawMessage): ServiceBusMessage {
  return {
    ...rest,
    applicationProperties: properties,
    scheduledEnqueueTimeUtc: deliverAt === undefined ? undefined : new Date(deliverAt),
  };
}

/** `client` should come from `createServiceBusClient`. Closing it is the caller's job. */
export function connectPublisher(client: ServiceBusClient, clock: Clock = systemClock): RawPublisher {
  let sender: ServiceBusSender | undefined;

  function sendBatch(batch: RawMessage[]): Promise<void> {
    const [first, ...others] = batch.map(toSdkMessage);
    return translated(async () => {
      sender ??= client.createSender(topology.topic);
      if (!first) return;
      // A lone message goes without a batch's envelope, for which the largest have no room.
      const payload = others.length === 0 ? first : [first, ...others];
      await sender.sendMessages(payload, { abortSignal: AbortSignal.timeout(SEND_TIMEOUT_MS) });
    });
  }

  return {
    send: async (messages) => sendInBatches(messages.map(toRawMessage), clock, sendBatch),
    sendRaw: (messages) => sendInBatches(messages, clock, sendBatch),
  };
}
