// What the operator's commands may call in `joiner local --serve`. Both ends are one user's copies of this program.
import type { HttpAnswer } from '../../shared/adapters/azure-http.ts';
import type { ResourceKind } from '../../shared/api/kinds.ts';
import { ConflictError, InputError, LastingError, messageOf, TransientError } from '../../shared/base/errors.ts';
import type { Publisher } from '../../shared/ports/bus.ts';
import type { DeadLetter, DeadLetters } from '../../shared/ports/dead-letters.ts';
import type { Kubernetes, ListOptions, ListPage } from '../../shared/ports/kubernetes.ts';
import type { ItemStore } from '../../shared/ports/store.ts';

export interface Ports {
  store: ItemStore;
  publisher: Publisher;
  deadLetters: Omit<DeadLetters, 'read'>;
  /** Dead-letter readers, by an id that the caller makes up. */
  readers: {
    receive(id: string, subscription: string, count: number): Promise<DeadLetter[]>;
    complete(id: string, sequenceNumber: number): Promise<void>;
    close(id: string): Promise<void>;
  };
  cluster: Pick<Kubernetes, 'get' | 'create' | 'delete'> & {
    list(kind: ResourceKind, options?: ListOptions): Promise<ListPage[]>;
  };
  app: {
    settings(): Promise<Record<string, string>>;
    call(query: Record<string, string>): Promise<HttpAnswer>;
  };
  permissions: { change(verb: 'deny' | 'grant', action: string): Promise<string> };
}

/** An error, by the kinds that callers tell apart. */
export interface SentError {
  name: string;
  message: string;
  code?: string;
}

export type Reply = { result: unknown } | { error: SentError };

export function toSentError(error: unknown): SentError {
  const name = error instanceof Error ? error.name : 'Error';
  return { name, message: messageOf(error), code: error instanceof LastingError ? error.code : undefined };
}

export function fromSentError({ name, message, code = 'Unexpected' }: SentError): Error {
  if (name === 'ConflictError') return new ConflictError(message);
  if (name === 'TransientError') return new TransientError(message);
  if (name === 'InputError') return new InputError(message);
  return new LastingError(code, message);
}
