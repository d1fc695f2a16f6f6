import { z } from 'zod';
import { compiledWhenBusy } from '../../shared/base/compiled.ts';
import { LastingError, messageOf, TransientError } from '../../shared/base/errors.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import { newTraceparent, type OpenedMessage, openMessage, toMessage } from '../../shared/events/envelope.ts';
import topology from '../../shared/events/topology.json' with { type: 'json' };
import type { Publisher } from '../../shared/ports/bus.ts';
import type { Handler, Services } from '../../shared/services/services.ts';
import { failureKey, failures } from '../../shared/state/failures.ts';
import { type Invocation, withInvocation } from '../../shared/telemetry/invocation.ts';

const LONGEST_BACKOFF = 2 * MINUTE;
/** About an hour of failing, after which a person should look. */
const MAX_RETRIES = 45;
const MAX_CAUSE_LENGTH = 2000;

const triggerMetadataSchema = z.object({
  // The Functions library turns an id such as "123" into a number.
  messageId: z.coerce.string(),
  deliveryCount: z.coerce.number(),
  applicationProperties: z.object({ replayOf: z.coerce.string().optional() }).prefault({}),
});
type TriggerMetadata = z.infer<typeof triggerMetadataSchema>;

function isLastDelivery({ deliveryCount }: TriggerMetadata): boolean {
  return deliveryCount >= topology.maxDeliveryCount;
}

function claimOf({ event }: OpenedMessage): string | undefined {
  return 'claim' in event.data ? event.data.claim : undefined;
}

/**
 * Applies the rules of delivery to one function's messages. Returning completes a message. Throwing abandons it, and
 * the broker then redelivers at once, with no backoff, until it dead-letters it.
 */
export class Deliverer {
  readonly #name: string;
  readonly #handler: Handler;
  readonly #services: Services;
  readonly #publisher: Publisher;

  constructor(name: string, handler: Handler, services: Services, publisher: Publisher) {
    this.#name = name;
    this.#handler = handler;
    this.#services = services;
    this.#publisher = publisher;
  }

  deliver(body: unknown, triggerMetadata: unknown): Promise<void> {
    const metadata = compiledWhenBusy(triggerMetadataSchema).parse(triggerMetadata);
    const invocation = { function: this.#name, messageId: metadata.messageId };
    return withInvocation(invocation, () => this.#deliver(body, metadata, invocation));
  }

  async #deliver(body: unknown, metadata: TriggerMetadata, invocation: Invocation): Promise<void> {
    const { options, random } = this.#services;
    const { messageId, deliveryCount, applicationProperties } = metadata;
    const { replayOf } = applicationProperties;
    if (deliveryCount > 1) await this.#refuseIfFailed(metadata);
    let message: OpenedMessage | undefined;
    try {
      message = openMessage(body, options.cluster.name);
      const traceparent = message.traceparent ?? newTraceparent(random);
      invocation.traceparent = traceparent;
      // A replay that was killed may have left the record that parks the claim.
      if (replayOf !== undefined) await failures(this.#services).delete(failureKey(this.#name, replayOf));
      await this.#handler.onEvent?.(message.event, { messageId, retries: message.retries, traceparent, replayOf });
    } catch (error) {
      if (!(error instanceof TransientError) || !message) return this.#fail(error, metadata, message);
      if (message.retries < MAX_RETRIES) return this.#reschedule(message, error, metadata);
      const lasting = new LastingError('StillFailing', `After ${MAX_RETRIES} tries: ${error.message}`);
      return this.#fail(lasting, metadata, message);
    }
  }

  /** A message with a stored cause uses up its deliveries without touching anything. */
  async #refuseIfFailed(metadata: TriggerMetadata): Promise<void> {
    const records = failures(this.#services);
    // When Cosmos cannot say, running the handler again is the safe side: it is idempotent.
    const failure = await records.get(failureKey(this.#name, metadata.messageId)).catch(() => undefined);
    if (!failure) return;
    if (isLastDelivery(metadata)) await records.replace(failure, { ...failure.value, isFinal: true });
    throw new LastingError(failure.value.code, failure.value.message);
  }

  async #reschedule(message: OpenedMessage, error: TransientError, metadata: TriggerMetadata): Promise<void> {
    const { clock, random, options, log } = this.#services;
    const backoff = Math.min(LONGEST_BACKOFF, SECOND * 2 ** message.retries);
    const delay = (error.retryAfterMs ?? 0) + backoff / 2 + random.below(backoff / 2);
    const sender = { cluster: options.cluster.name, now: clock.now(), random, traceparent: message.traceparent };
    const retry = { target: this.#name, retries: message.retries + 1 };
    log.warn({ claim: claimOf(message), delay }, `Will try again: ${error.message}`);
    try {
      await this.#publisher.send([toMessage({ ...message.event, at: sender.now + delay }, sender, retry)]);
    } catch (sendError) {
      // The broker's own redelivery is all that is left, so spread its few tries over some time.
      await clock.sleep(metadata.deliveryCount * 5 * SECOND);
      throw sendError;
    }
  }

  async #fail(error: unknown, metadata: TriggerMetadata, message?: OpenedMessage): Promise<never> {
    const { messageId } = metadata;
    const { clock, log, metrics } = this.#services;
    const code = error instanceof LastingError ? error.code : 'Unexpected';
    const failure = {
      function: this.#name,
      messageId,
      code,
      message: messageOf(error).slice(0, MAX_CAUSE_LENGTH),
      at: clock.now(),
      claim: message && claimOf(message),
    };
    const stack = code === 'Unexpected' && error instanceof Error ? error.stack : undefined;
    log.error({ ...failure, message: undefined, event: 'dead-letter', stack }, failure.message);
    metrics.lastingFailures.add(1, { function: this.#name, cause: code });
    await failures(this.#services).put(failureKey(this.#name, messageId), {
      ...failure,
      isFinal: isLastDelivery(metadata),
    });
    throw error;
  }
}
