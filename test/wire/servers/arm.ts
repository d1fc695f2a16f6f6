import { once } from 'node:events';
import type { IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import type { TokenCredential } from '@azure/core-auth';
import { generate } from 'selfsigned';
import { LOCAL } from '../../../local/azure/identities.ts';
import { ArmFault } from '../../../local/azure/protocol.ts';
import type { SimulatedAzure } from '../../../local/azure/simulated-azure.ts';
import type { AzureClientOptions, HttpAnswer } from '../../../shared/adapters/azure-http.ts';
import { messageOf } from '../../../shared/base/errors.ts';
import { HOUR } from '../../../shared/base/time.ts';

export interface AzureServer {
  /** For `connectArm`, `connectAgentPools`, `connectPrices` and `connectSecrets`. */
  clientOptions: AzureClientOptions & { disableChallengeResourceVerification: true };
  credential: TokenCredential;
  pricesUrl: string;
  vaultUrl: string;
  /** Closes the server and stops the simulation. */
  close(): Promise<void>;
}

const HOST = '127.0.0.1';
const PRICES_PATH = '/api/retail/prices';
const ARM_SCOPE = 'https://management.azure.com/.default';
const VAULT_RESOURCE = 'https://vault.azure.net';

/** A token names its scope, so that one for another service is refused. */
const credential: TokenCredential = {
  getToken: async (scopes) => ({ token: `stub:${scopes}`, expiresOnTimestamp: Date.now() + HOUR }),
};

type Reply = HttpAnswer & { headers?: OutgoingHttpHeaders };

function hasToken(request: IncomingMessage, scope: string): boolean {
  return request.headers.authorization === `Bearer stub:${scope}`;
}

function replyAsVault(azure: SimulatedAzure, request: IncomingMessage, name: string): Reply {
  if (hasToken(request, `${VAULT_RESOURCE}/.default`)) return azure.handleSecret(name);
  const challenge = `Bearer authorization="https://login.invalid/${LOCAL.tenantId}", resource="${VAULT_RESOURCE}"`;
  const { response } = new ArmFault(401, 'Unauthorized', 'Request is missing a Bearer or PoP token.');
  return { ...response, headers: { 'www-authenticate': challenge } };
}

async function reply(azure: SimulatedAzure, request: IncomingMessage): Promise<Reply> {
  const url = new URL(`https://${request.headers.host}${request.url}`);
  const body = await text(request);
  const path = decodeURIComponent(url.pathname);
  if (path === PRICES_PATH) return azure.handlePrices(url);
  if (path.startsWith('/bootdiagnostics/')) return azure.handleBootLog(url);
  const secret = /^\/+secrets\/([^/]+)/.exec(path)?.[1];
  if (secret) return replyAsVault(azure, request, secret);
  if (!hasToken(request, ARM_SCOPE))
    return new ArmFault(401, 'InvalidAuthenticationToken', 'The token is invalid.').response;
  if (!url.searchParams.has('api-version')) {
    return new ArmFault(400, 'MissingApiVersionParameter', 'The api-version query parameter is required.').response;
  }
  const response = azure.handle({
    method: request.method ?? 'GET',
    origin: url.origin,
    path,
    query: Object.fromEntries(url.searchParams),
    ifNoneMatch: request.headers['if-none-match'],
    body: body ? JSON.parse(body) : undefined,
  });
  // An SDK left to itself would poll this, and the request would show in the counts.
  const operation = `${url.origin}/subscriptions/${LOCAL.subscriptionId}/providers/Microsoft.Compute/operations/1?api-version=1`;
  const isAsync = response.status === 201 || response.status === 202;
  return { ...response, headers: isAsync ? { 'azure-asyncoperation': operation } : {} };
}

/** ARM, Retail Prices and Key Vault on a loopback port, for the real SDKs. They send no token without TLS. */
export async function serveAzure(azure: SimulatedAzure): Promise<AzureServer> {
  const { cert, private: key } = await generate([{ name: 'commonName', value: HOST }], {
    keyType: 'ec',
    algorithm: 'sha256',
    extensions: [{ name: 'subjectAltName', altNames: [{ type: 7, ip: HOST }] }],
  });
  const server = createServer({ cert, key }, async (request, response) => {
    const { status, retryAfter, headers, body }: Reply = await reply(azure, request).catch(
      (error) => new ArmFault(500, 'InternalServerError', messageOf(error)).response,
    );
    if (retryAfter) response.setHeader('retry-after', retryAfter);
    if (body !== undefined) response.setHeader('content-type', 'application/json; charset=utf-8');
    response.writeHead(status, headers).end(typeof body === 'string' ? body : JSON.stringify(body));
  });
  // The client closes an idle connection, never the server, so that no request meets one that is closing.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, HOST), 'listening');
  const origin = `https://${HOST}:${(server.address() as AddressInfo).port}`;
  return {
    clientOptions: { endpoint: origin, tlsOptions: { ca: cert }, disableChallengeResourceVerification: true },
    credential,
    pricesUrl: origin + PRICES_PATH,
    vaultUrl: origin,
    async close() {
      azure.stop();
      const closed = once(server.close(), 'close');
      server.closeAllConnections();
      await closed;
    },
  };
}
