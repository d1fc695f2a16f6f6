import type { TokenCredential } from '@azure/core-auth';
import { createHttpHeaders, type HttpClient } from '@azure/core-rest-pipeline';
import { ARM_SCOPE } from '../../shared/adapters/arm/arm-client.ts';
import type { HttpAnswer } from '../../shared/adapters/azure-http.ts';
import { LOCAL } from './identities.ts';
import { ArmFault, type HttpRequest } from './protocol.ts';

interface Handlers {
  handle(request: HttpRequest): HttpAnswer;
  handleBootLog(url: URL): HttpAnswer;
  handleToken(): HttpAnswer;
}

export type Reply = HttpAnswer & { headers?: Record<string, string> };

/** A token names its scope, so that one for another service is refused. It never expires, whatever the clock. */
export const STUB_CREDENTIAL: TokenCredential = {
  getToken: async (scopes) => ({ token: `stub:${scopes}`, expiresOnTimestamp: Number.MAX_SAFE_INTEGER }),
};

/** ARM's front door, which is the same in memory and over the wire. */
export function replyAsArm(
  azure: Handlers,
  request: { method: string; url: URL; header(name: string): string | undefined; body?: string },
): Reply {
  const { method, url, header, body } = request;
  const path = decodeURIComponent(url.pathname);
  if (path.startsWith('/bootdiagnostics/')) return azure.handleBootLog(url);
  if (url.searchParams.get('scope') === ARM_SCOPE) return azure.handleToken();
  if (header('authorization') !== `Bearer stub:${ARM_SCOPE}`) {
    return new ArmFault(401, 'InvalidAuthenticationToken', 'The token is invalid.').response;
  }
  if (!url.searchParams.has('api-version')) {
    return new ArmFault(400, 'MissingApiVersionParameter', 'The api-version query parameter is required.').response;
  }
  const answer = azure.handle({
    method,
    origin: url.origin,
    path,
    query: Object.fromEntries(url.searchParams),
    ifNoneMatch: header('if-none-match'),
    auxiliaryToken: header('x-ms-authorization-auxiliary'),
    body: body ? JSON.parse(body) : undefined,
  });
  if (answer.status !== 201 && answer.status !== 202) return answer;
  // Nothing should poll this, and a request for it would show in the counts.
  const operation = `${url.origin}/subscriptions/${LOCAL.subscriptionId}/providers/Microsoft.Compute/operations/1?api-version=1`;
  return { ...answer, headers: { 'azure-asyncoperation': operation } };
}

export function render({ status, retryAfter, headers, body }: Reply): {
  status: number;
  headers: Record<string, string>;
  text?: string;
} {
  const all = { ...headers, ...(retryAfter && { 'retry-after': retryAfter }) };
  if (body === undefined || typeof body === 'string') return { status, headers: all, text: body };
  return { status, headers: { ...all, 'content-type': 'application/json; charset=utf-8' }, text: JSON.stringify(body) };
}

/** Takes the place of the SDKs' sockets. It waits for nothing but promises, so a virtual clock stays in step. */
export function inMemoryClient(azure: Handlers): HttpClient {
  return {
    async sendRequest(request) {
      const { status, headers, text } = render(
        replyAsArm(azure, {
          method: request.method,
          url: new URL(request.url),
          header: (name) => request.headers.get(name),
          body: request.body?.toString(),
        }),
      );
      return { request, status, headers: createHttpHeaders(headers), bodyAsText: text };
    },
  };
}
