import { ConflictError, LastingError, messageOf, TransientError } from '../../base/errors.ts';

const REFUSALS = new Map<unknown, { code: string; advice?: string }>([
  [400, { code: 'CosmosBadRequest' }],
  [401, { code: 'CosmosForbidden' }],
  [403, { code: 'CosmosForbidden', advice: 'The identity needs the role Cosmos DB Built-in Data Contributor.' }],
  [404, { code: 'CosmosNotFound', advice: 'The database or one of its containers is missing: deploy again.' }],
  [413, { code: 'ItemTooLarge' }],
]);

/** The substatus of a 404 that is about the database or container, not the item. */
const OWNER_NOT_FOUND = 1003;

interface SdkError {
  code?: unknown;
  substatus?: number;
  retryAfterInMs?: number;
}

export function isMissingItem(error: unknown): boolean {
  const { code, substatus }: SdkError = Object(error);
  return code === 404 && substatus !== OWNER_NOT_FOUND;
}

export function translateError(cause: unknown, subject: string): Error {
  if (cause instanceof LastingError || cause instanceof TransientError) return cause;
  const { code, retryAfterInMs }: SdkError = Object(cause);
  if (code === 409) return new ConflictError(`${subject} already exists`, { cause });
  if (code === 412) return new ConflictError(`${subject} has changed`, { cause });
  // The service follows its first line with kilobytes of diagnostics.
  const message = `Cosmos, ${subject}: ${messageOf(cause).split(/\r?\n/, 1)[0]?.slice(0, 600)}`;
  const refusal = REFUSALS.get(code);
  if (refusal) return new LastingError(refusal.code, `${message} ${refusal.advice ?? ''}`.trim(), { cause });
  return new TransientError(message, { cause, retryAfterMs: retryAfterInMs });
}
