import type { RawMessage } from './bus.ts';

export interface DeadLetter extends Omit<RawMessage, 'deliverAt'> {
  /** Unique within its subscription, and higher for a message that was sent later. */
  sequenceNumber: number;
  enqueuedAt: number;
  deadLetterReason?: string;
  deadLetterDescription?: string;
}

export interface LockedLetter {
  letter: DeadLetter;
  /** Removes it for good. TransientError when its lock was lost. */
  complete(): Promise<void>;
}

/** What it has received stays locked, and so out of the way, until it is completed or the reader closes. */
export interface DeadLetterReader {
  /** Empty when nothing is left that is not locked. */
  receive(count: number): Promise<LockedLetter[]>;
  /** Puts back whatever was not completed. */
  close(): Promise<void>;
}

export interface QueueDepth {
  subscription: string;
  active: number;
  deadLetters: number;
}

export interface Rule {
  name: string;
  /** Absent for a correlation filter. */
  sql?: string;
}

/** The operator's view of the subscriptions. Calls throw TransientError or LastingError. */
export interface DeadLetters {
  /** The next page in order of sequence number, without locking. Empty at the end. */
  peek(subscription: string, fromSequenceNumber: number): Promise<DeadLetter[]>;
  read(subscription: string): DeadLetterReader;
  /** To the topic, with bodies byte for byte. */
  send(messages: readonly RawMessage[]): Promise<void>;
  depths(): Promise<QueueDepth[]>;
  rules(subscription: string): Promise<Rule[]>;
}
