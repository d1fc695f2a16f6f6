import type { OutgoingMessage } from '../events/envelope.ts';

/** A message as the topic holds it. One that Joiner did not send may have any body and properties. */
export interface RawMessage {
  messageId: string;
  sessionId?: string;
  body: Buffer;
  contentType?: string;
  properties: Record<string, string | number | boolean>;
  deliverAt?: number;
}

/** Standard tier's limit for a message or a batch, properties included. */
export const MAX_MESSAGE_BYTES = 256 * 1024;

/** Throws TransientError when throttled or unreachable, and LastingError when refused. Any number may be sent at once. */
export interface Publisher {
  send(messages: readonly OutgoingMessage[]): Promise<void>;
}
