import { LastingError, messageOf, TransientError } from '../../base/errors.ts';
import { THROTTLED_WAIT_MS } from './retries.ts';

const MISSING_ROLE = 'Sending needs the role Azure Service Bus Data Sender, and receiving needs Data Receiver.';

/** By the SDK's code, or the administration client's HTTP status. Anything else may pass. */
const REFUSALS = new Map<unknown, { code: string; advice?: string }>([
  ['UnauthorizedAccess', { code: 'ServiceBusForbidden', advice: MISSING_ROLE }],
  [
    401,
    { code: 'ServiceBusForbidden', advice: 'Reading depths and rules needs the role Azure Service Bus Data Owner.' },
  ],
  [403, { code: 'ServiceBusForbidden' }],
  [404, { code: 'MessagingEntityNotFound' }],
  ['MessageEntityNotFoundError', { code: 'MessagingEntityNotFound' }],
  ['MessagingEntityNotFound', { code: 'MessagingEntityNotFound' }],
  ['MessagingEntityDisabled', { code: 'MessagingEntityDisabled' }],
  ['MessageSizeExceeded', { code: 'MessageTooLarge' }],
]);

function translateError(thrown: unknown): Error {
  // The SDK gathers the errors of all its tries.
  const cause: unknown = thrown instanceof AggregateError ? thrown.errors.at(-1) : thrown;
  if (cause instanceof LastingError || cause instanceof TransientError) return cause;
  const { code, statusCode } = Object(cause) as { code?: unknown; statusCode?: unknown };
  const message = `Service Bus: ${messageOf(cause)}`;
  const refusal = REFUSALS.get(code) ?? REFUSALS.get(statusCode);
  if (refusal) return new LastingError(refusal.code, `${message} ${refusal.advice ?? ''}`.trim(), { cause });
  // The SDK's own checks of a message, such as the length of its id.
  if (cause instanceof TypeError || /^Length of '|^ArgumentOutOfRange/.test(messageOf(cause))) {
    return new LastingError('BadMessage', message, { cause });
  }
  return new TransientError(message, { cause, retryAfterMs: code === 'ServiceBusy' ? THROTTLED_WAIT_MS : undefined });
}

export async function translated<T>(call: () => Promise<T>): Promise<T> {
  try {
    return await call();
  } catch (error) {
    throw translateError(error);
  }
}
