import { z } from 'zod';
import { compiledWhenBusy } from '../base/compiled.ts';
import { LastingError } from '../base/errors.ts';
import { stableHash } from '../base/hash.ts';
import { type Random, randomText } from '../base/random.ts';
import { type EventType, eventSchemas, type JoinerEvent, type OutgoingEvent } from './events.ts';

export interface OutgoingMessage {
  /** The topic drops a message whose id it has seen within its duplicate detection window. */
  messageId: string;
  sessionId: string;
  /** Sent as JSON. */
  body: unknown;
  /** What the subscriptions' rules see. `target` is `all`, or the one function that should receive it. */
  properties: { type: string; target: string; replayOf?: string };
  /** Held on the topic until then. */
  deliverAt?: number;
}

const MESSAGE_FORMAT_VERSION = 1;
const TYPE_PREFIX = 'dev.joiner.';
const HEX = '0123456789abcdef';

/** A CloudEvent in structured mode. Extension names are in lower case, as the specification requires. */
const envelopeSchema = z.object({
  specversion: z.literal('1.0'),
  id: z.string().min(1),
  source: z.string(),
  type: z.string().startsWith(TYPE_PREFIX),
  time: z.iso.datetime(),
  formatversion: z.int().positive(),
  traceparent: z.string().optional(),
  /** How many times a passing failure has rescheduled it. */
  retries: z.int().nonnegative().default(0),
  data: z.unknown(),
});

export interface Sender {
  cluster: string;
  now: number;
  random: Random;
  traceparent?: string;
}

export interface OpenedMessage {
  event: JoinerEvent;
  sentAt: number;
  retries: number;
  traceparent?: string;
}

/** A W3C trace context for work that nothing else started. */
export function newTraceparent(random: Random): string {
  return `00-${randomText(random, 32, HEX)}-${randomText(random, 16, HEX)}-01`;
}

/** The prefix keeps an id from looking like JSON, which the Functions library would turn into a number. */
function newMessageId(random: Random): string {
  return `m-${randomText(random, 24)}`;
}

export function toMessage(
  event: OutgoingEvent,
  sender: Sender,
  retry?: { target: string; retries: number },
): OutgoingMessage {
  const id =
    event.key === undefined
      ? newMessageId(sender.random)
      : `k-${stableHash([sender.cluster, event.type, event.key], 32)}`;
  return {
    messageId: id,
    sessionId: sender.cluster,
    properties: { type: event.type, target: retry?.target ?? 'all' },
    deliverAt: event.at !== undefined && event.at > sender.now ? event.at : undefined,
    body: {
      specversion: '1.0',
      id,
      source: `/clusters/${sender.cluster}`,
      type: `${TYPE_PREFIX}${event.type}`,
      time: new Date(sender.now).toISOString(),
      datacontenttype: 'application/json',
      formatversion: MESSAGE_FORMAT_VERSION,
      traceparent: sender.traceparent ?? newTraceparent(sender.random),
      retries: retry?.retries ?? 0,
      data: event.data,
    },
  };
}

function malformed(problem: string): LastingError {
  return new LastingError('MalformedMessage', problem);
}

/** Throws LastingError, with the cause, for anything that is not one of this cluster's events. */
export function openMessage(body: unknown, cluster: string): OpenedMessage {
  const envelope = compiledWhenBusy(envelopeSchema).safeParse(body);
  if (!envelope.success) throw malformed(`Not a Joiner CloudEvent: ${z.prettifyError(envelope.error)}`);
  const { source, formatversion, time, retries, traceparent } = envelope.data;
  if (formatversion > MESSAGE_FORMAT_VERSION) {
    throw new LastingError('NewerFormat', `The message has format ${formatversion}, from a later release of Joiner`);
  }
  if (source !== `/clusters/${cluster}`)
    throw malformed(`The message is from ${source}, and this deployment serves ${cluster}`);
  const type = envelope.data.type.slice(TYPE_PREFIX.length);
  if (!Object.hasOwn(eventSchemas, type)) throw malformed(`Unknown event type ${envelope.data.type}`);
  const data = eventSchemas[type as EventType].safeParse(envelope.data.data);
  if (!data.success) throw malformed(`Bad data in ${type}: ${z.prettifyError(data.error)}`);
  return { event: { type, data: data.data } as JoinerEvent, sentAt: Date.parse(time), retries, traceparent };
}
