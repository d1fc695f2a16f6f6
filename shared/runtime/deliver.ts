import { z } from 'zod';
import type { Publisher } from '../adapters/service-bus/port.ts';
import { LastingError, messageOf, TransientError } from '../errors.ts';
import { newTraceparent, type OpenedMessage, openMessage, toMessage } from '../events/envelope.ts';
import { failureKey, failures } from '../state/failures.ts';
import { MINUTE, SECOND } from '../time.ts';
import { withInvocation } from './invocation.ts';
import type { Handler, Services } from './services.ts';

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

  async deliver(body: unknown, triggerMetadata: unknown): Promise<void> {
    const metadata = triggerMetadataSchema.parse(triggerMetadata);
    if (metadata.deliveryCount > 1) await this.#refuseIfFailed(metadata.messageId);
    let message: OpenedMessage | undefined;
    try {
      message = openMessage(body, this.#services.options.cluster.name);
      await this.#handle(message, metadata);
    } catch (error) {
      if (!(error instanceof TransientError) || !message) return this.#fail(error, metadata, message);
      if (message.retries < MAX_RETRIES) return this.#reschedule(message, error, metadata);
      const lasting = new LastingError('StillFailing', `After ${MAX_RETRIES} tries: ${error.message}`);
      return this.#fail(lasting, metadata, message);
    }
  }

  #handle({ event, retries, ...message }: OpenedMessage, metadata: TriggerMetadata): Promise<void> {
    const { messageId, applicationProperties } = metadata;
    const traceparent = message.traceparent ?? newTraceparent(this.#services.random);
    return withInvocation({ function: this.#name, messageId, traceparent }, async () => {
      await this.#handler.onEvent?.(event, {
        messageId,
        retries,
        traceparent,
        replayOf: applicationProperties.replayOf,
      });
    });
  }

  /** A message with a stored cause uses up its deliveries without touching anything. */
  async #refuseIfFailed(messageId: string): Promise<void> {
    // When Cosmos cannot say, running the handler again is the safe side: it is idempotent.
    const failure = await failures(this.#services)
      .get(failureKey(this.#name, messageId))
      .catch(() => undefined);
    if (failure) throw new LastingError(failure.value.code, failure.value.message);
  }

  async #reschedule(message: OpenedMessage, error: TransientError, metadata: TriggerMetadata): Promise<void> {
    const { clock, random, options, log } = this.#services;
    const backoff = Math.min(LONGEST_BACKOFF, SECOND * 2 ** message.retries);
    const delay = (error.retryAfterMs ?? 0) + backoff / 2 + random.below(backoff / 2);
    const sender = { cluster: options.cluster.name, now: clock.now(), random, traceparent: message.traceparent };
    const retry = { target: this.#name, retries: message.retries + 1 };
    log.warn(
      { function: this.#name, traceparent: message.traceparent, claim: claimOf(message), delay },
      `Will try again: ${error.message}`,
    );
    try {
      await this.#publisher.send([toMessage({ ...message.event, at: sender.now + delay }, sender, retry)]);
    } catch (sendError) {
      // The broker's own redelivery is all that is left, so spread its few tries over some time.
      await clock.sleep(metadata.deliveryCount * 5 * SECOND);
      throw sendError;
    }
  }

  async #fail(error: unknown, { messageId }: TriggerMetadata, message?: OpenedMessage): Promise<never> {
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
    log.error(
      { ...failure, message: undefined, event: 'dead-letter', traceparent: message?.traceparent, stack },
      failure.message,
    );
    metrics.lastingFailures.add(1, { function: this.#name, cause: code });
    await failures(this.#services).put(failureKey(this.#name, messageId), failure);
    throw error;
  }
}
