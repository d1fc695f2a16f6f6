import type { HttpClient, PipelineOptions, PipelinePolicy, PipelineResponse } from '@azure/core-rest-pipeline';
import { LastingError, messageOf, TransientError } from '../base/errors.ts';
import { SECOND } from '../base/time.ts';

/** Passed on to Azure's SDK clients. */
export interface AzureClientOptions extends PipelineOptions {
  /** ARM's URL. */
  endpoint?: string;
  httpClient?: HttpClient;
  /** For each request. */
  timeoutMs?: number;
}

export interface HttpAnswer {
  status: number;
  retryAfter?: string;
  body: unknown;
}

/** Retail Prices sends this in place of `Retry-After`. */
const PRICES_RETRY_AFTER = 'x-ms-ratelimit-retailprices-retry-after';
const DEFAULT_TIMEOUT = 30 * SECOND;

/** A retry inside a handler would hold its message's lock and hide `Retry-After`, so the message is rescheduled instead. */
export function withoutRetries<T extends AzureClientOptions>(options?: T): AzureClientOptions {
  return { ...options, retryOptions: { maxRetries: 0 } };
}

export function timeoutSignal(options?: AzureClientOptions): AbortSignal {
  return AbortSignal.timeout(options?.timeoutMs ?? DEFAULT_TIMEOUT);
}

export function toAnswer(response: Pick<PipelineResponse, 'status' | 'headers' | 'bodyAsText'>): HttpAnswer {
  const { status, headers } = response;
  const head = { status, retryAfter: headers.get('retry-after') ?? headers.get(PRICES_RETRY_AFTER) };
  try {
    return { ...head, body: JSON.parse(response.bodyAsText ?? '') };
  } catch {
    // No body, or a gateway's own page.
    return { ...head, body: undefined };
  }
}

/** Azure gives `Retry-After` in seconds. */
export function retryAfterMs(header: string | undefined): number | undefined {
  const seconds = Number(header);
  return seconds > 0 && Number.isFinite(seconds) ? seconds * SECOND : undefined;
}

export function isPassingStatus(status: number): boolean {
  return status === 408 || status === 429 || status >= 500;
}

/** For a call that got no answer. The SDK's error is not kept as the cause, since it holds the request. */
export function unanswered(service: string, error: unknown): Error {
  const message = messageOf(error);
  if (/AADSTS\d+/.test(message))
    return new LastingError('AuthenticationFailed', `Entra refused the sign-in: ${message}`);
  const isTimeout = error instanceof Error && error.name === 'AbortError';
  return new TransientError(`${service} ${isTimeout ? 'did not answer in time' : `could not be reached: ${message}`}`);
}

export const loadPipeline = lazily(() => import('@azure/core-rest-pipeline'));

/** GET on the SDKs' own pipeline, for what no SDK client covers. */
export async function createGetter(
  options: AzureClientOptions | undefined,
  policies: PipelinePolicy[] = [],
): Promise<(url: string) => Promise<PipelineResponse>> {
  const core = await loadPipeline();
  const pipeline = core.createPipelineFromOptions(withoutRetries(options));
  for (const policy of policies) pipeline.addPolicy(policy);
  const client = options?.httpClient ?? core.createDefaultHttpClient();
  return (url) =>
    pipeline.sendRequest(
      client,
      core.createPipelineRequest({
        url,
        allowInsecureConnection: url.startsWith('http:'),
        abortSignal: timeoutSignal(options),
      }),
    );
}

/** A service's link to its next page must lead back to the service. */
export function checkNextLink(link: string, serviceUrl: string): string {
  if (URL.canParse(link) && new URL(link).origin === new URL(serviceUrl).origin) return link;
  throw new TransientError(`${new URL(serviceUrl).host} linked to a next page somewhere else`);
}

/** Builds a value at first use, so that an SDK costs nothing until it is needed. */
export function lazily<T>(build: () => Promise<T>): () => Promise<T> {
  let built: Promise<T> | undefined;
  return () => {
    built ??= build();
    return built;
  };
}
