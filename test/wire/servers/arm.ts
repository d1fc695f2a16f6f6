import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import type { TokenCredential } from '@azure/core-auth';
import { generate } from 'selfsigned';
import { type Reply, render, replyAsArm, STUB_CREDENTIAL } from '../../../local/azure/http.ts';
import { LOCAL } from '../../../local/azure/identities.ts';
import { ArmFault } from '../../../local/azure/protocol.ts';
import type { SimulatedAzure } from '../../../local/azure/simulated-azure.ts';
import type { AzureClientOptions } from '../../../shared/adapters/azure-http.ts';
import { messageOf } from '../../../shared/base/errors.ts';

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
const VAULT_RESOURCE = 'https://vault.azure.net';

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
  if (path === PRICES_PATH) {
    const { retryAfter, ...answer } = azure.handlePrices(url);
    return { ...answer, headers: retryAfter ? { 'x-ms-ratelimit-retailPrices-retry-after': retryAfter } : {} };
  }
  const secret = /^\/+secrets\/([^/]+)/.exec(path)?.[1];
  if (secret) return replyAsVault(azure, request, secret);
  return replyAsArm(azure, { method: request.method, url, header: (name) => request.headers[name], body });
}

/** ARM, Retail Prices and Key Vault on a loopback port, for the real SDKs. They send no token without TLS. */
export async function serveAzure(azure: SimulatedAzure): Promise<AzureServer> {
  const { cert, private: key } = await generate([{ name: 'commonName', value: HOST }], {
    keyType: 'ec',
    algorithm: 'sha256',
    extensions: [{ name: 'subjectAltName', altNames: [{ type: 7, ip: HOST }] }],
  });
  const server = createServer({ cert, key }, async (request, response) => {
    const answer = await reply(azure, request).catch(
      (error) => new ArmFault(500, 'InternalServerError', messageOf(error)).response,
    );
    const rendered = render(answer);
    response.writeHead(rendered.status, rendered.headers).end(rendered.text);
  });
  // The client closes an idle connection, never the server, so that no request meets one that is closing.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, HOST), 'listening');
  const origin = `https://${HOST}:${(server.address() as AddressInfo).port}`;
  return {
    clientOptions: { endpoint: origin, tlsOptions: { ca: cert }, disableChallengeResourceVerification: true },
    credential: STUB_CREDENTIAL,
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
