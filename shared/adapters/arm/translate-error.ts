import { z } from 'zod';
import { LastingError, TransientError } from '../../base/errors.ts';
import { type ArmFailure, RequestRefused } from '../../ports/arm.ts';
import { type HttpAnswer, isPassingStatus, retryAfterMs, unanswered } from '../azure-http.ts';

/** An answer that is not a success. It never leaves this adapter. */
export class ArmRejection {
  readonly method: string;
  readonly path: string;
  readonly answer: HttpAnswer;

  constructor(request: { method: string; url: string }, answer: HttpAnswer) {
    this.method = request.method;
    this.path = decodeURIComponent(new URL(request.url).pathname);
    this.answer = answer;
  }
}

const detailSchema = z.object({ code: z.string(), message: z.string().default('') });
const errorSchema = detailSchema.extend({ details: z.array(detailSchema).catch([]) });
/** AKS leaves out the wrapper that the other providers use. */
const errorBodySchema = z.union([z.object({ error: errorSchema }).transform(({ error }) => error), errorSchema]);

/** A definite no from the allocator or the quota service, whichever status it comes with. */
const NO_CAPACITY = /^(SkuNotAvailable|(Zonal)?AllocationFailed|Overconstrained(Zonal)?AllocationRequest)$/;

const PASSING_CODES: ReadonlySet<string> = new Set([
  'AnotherOperationInProgress',
  'ExpiredAuthenticationToken',
  'NicInUse',
  'NicReservedForAnotherVm',
  'OperationPreempted',
  'PublicIPAddressCannotBeDeleted',
  'PublicIPAddressInUse',
  'ReferencedResourceNotProvisioned',
  'RetryableError',
]);

/** No other size or zone would fare better, so a create does not fall back. */
const LASTING_CODES: ReadonlySet<string> = new Set([
  'InvalidSubscriptionId',
  'MissingSubscriptionRegistration',
  'ReadOnlyDisabledSubscription',
  'RequestDisallowedByAzure',
  'RequestDisallowedByPolicy',
  'ResourceGroupBeingDeleted',
  'ResourceGroupNotFound',
  'ScopeLocked',
  'SubscriptionNotFound',
]);

const MAX_MESSAGE_LENGTH = 2000;

/** ARM may quote what it was sent, and custom data is the only long run of base64 in a request. */
export function withoutCustomData(message: string): string {
  return message.replace(/[A-Za-z0-9+/]{120,}=*/g, '[removed]').slice(0, MAX_MESSAGE_LENGTH);
}

function failureOf(response: HttpAnswer): ArmFailure | undefined {
  const error = errorBodySchema.safeParse(response.body).data;
  if (!error) return undefined;
  const messages = new Set([error, ...error.details].map(({ message }) => message));
  return { code: error.code, message: withoutCustomData([...messages].join(' ')) };
}

/** Only ARM's own word counts: a gateway's 404 must not read as a VM that is gone. */
export function isAbsent(error: unknown): boolean {
  if (!(error instanceof ArmRejection) || error.answer.status !== 404) return false;
  const code = failureOf(error.answer)?.code;
  return code !== undefined && code !== 'SubscriptionNotFound';
}

function missingPermission(request: ArmRejection, { code, message }: ArmFailure): LastingError {
  if (/current tenant .*is not authorized/.test(message)) {
    const fix = "AKS's shared galleries need a token from SIG_ACCESS_TOKEN_SERVER_URL; or unset USE_SIG";
    return new LastingError(
      'AuthorizationFailed',
      `The VM names a resource of another tenant. ${fix}. ARM said: ${message}`,
    );
  }
  // For a linked resource, the message first names the action that is allowed, and then the one that is not.
  const named = [...message.matchAll(/perform action(?:\(s\))? '([^']+)' (?:over|on|at) [a-z ()]*'([^']+)'/g)].at(-1);
  const [, action = `the right to ${request.method}`, scope = request.path] = named ?? [];
  const cause =
    code === 'DenyAssignmentAuthorizationFailed'
      ? `A deny assignment, such as AKS's node resource group lockdown, forbids ${action} on ${scope}`
      : `Joiner's identity needs ${action} on ${scope}`;
  return new LastingError('AuthorizationFailed', named ? cause : `${cause}. ARM said ${code}: ${message}`);
}

export function translateError(error: unknown): Error {
  if (error instanceof ArmRejection) return translateRejection(error);
  if (error instanceof TransientError || error instanceof LastingError) return error;
  // The SDK's complaint about an answer that was cut short quotes it, and it may hold a credential.
  if (Object(error).code === 'PARSE_ERROR') return new TransientError("ARM's answer cannot be read");
  return unanswered('ARM', error);
}

function translateRejection(request: ArmRejection): Error {
  const response = request.answer;
  const { status } = response;
  const failure = failureOf(response);
  const where = `${request.method} ${request.path}`;
  const said = failure ? `${failure.code}: ${failure.message} (${where})` : `ARM answered ${status} to ${where}`;
  const passing = (): Error => new TransientError(said, { retryAfterMs: retryAfterMs(response.retryAfter) });
  if (!failure || status === 429 || PASSING_CODES.has(failure.code)) return passing();

  const isCreate = request.method === 'PUT' && !/\/extensions\/[^/]+$/.test(request.path);
  const isQuota = failure.code === 'OperationNotAllowed' && /quota/i.test(failure.message);
  // A policy may forbid only this size.
  const isVmPolicy = failure.code === 'RequestDisallowedByPolicy' && /\/virtualMachines\/[^/]+$/i.test(request.path);
  if (isCreate && (isQuota || isVmPolicy || NO_CAPACITY.test(failure.code))) return new RequestRefused(failure);
  if (isPassingStatus(status)) return passing();
  if (LASTING_CODES.has(failure.code)) return new LastingError(failure.code, said);
  if (status === 401) return new LastingError('AuthenticationFailed', said);
  if (status === 403) return missingPermission(request, failure);
  if (isCreate) return new RequestRefused(failure);
  // Outside a create, a conflict is a resource that is busy or still attached.
  return status === 409 ? passing() : new LastingError(failure.code, said);
}
