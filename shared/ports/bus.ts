/** Standard tier's limit for a message or a batch, properties included. */
export const MAX_MESSAGE_BYTES = 256 * 1024;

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

/** Throws TransientError when throttled or unreachable, and LastingError when refused. Any number may be sent at once. */
export interface Publisher {
  send(messages: readonly OutgoingMessage[]): Promise<void>;
}
