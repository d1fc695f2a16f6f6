import type { QueuedMessage } from '../service-bus/queue.ts';

/** The Functions library reads any text as JSON when it can, so the id `"123"` arrives as a number. */
export function parseIfJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function lowerFirst(name: string): string {
  return name.charAt(0).toLowerCase() + name.slice(1);
}

type BindingData = Record<string, string | number | object>;

/** A message's binding data, under the names that the host gives it. */
export function bindingData(message: Omit<QueuedMessage, 'body' | 'properties'> & { properties: object }): BindingData {
  const data = {
    MessageId: message.messageId,
    SessionId: message.sessionId,
    ContentType: message.contentType,
    DeliveryCount: message.deliveryCount,
    SequenceNumber: message.sequenceNumber,
    EnqueuedTimeUtc: new Date(message.enqueuedAt).toISOString().slice(0, -1),
    ApplicationProperties: message.properties,
  };
  return Object.fromEntries(Object.entries(data).filter(([, value]) => value !== undefined)) as BindingData;
}

function camelCased(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(camelCased);
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([name, inner]) => [lowerFirst(name), camelCased(inner)]));
}

/** What the library makes of the binding data. */
export function triggerMetadata(message: QueuedMessage): Record<string, unknown> {
  return Object.fromEntries(
    Object.entries(bindingData(message)).map(([name, value]) => [
      lowerFirst(name),
      camelCased(typeof value === 'string' && mayBeJson(value) ? parseIfJson(value) : value),
    ]),
  );
}

/** A failed parse builds a stack trace, which would be most of the cost of a simulated delivery. */
function mayBeJson(text: string): boolean {
  return /^\s*([[{"]|(true|false|null|-?\d[\d.]*(e[+-]?\d+)?)\s*$)/i.test(text);
}
