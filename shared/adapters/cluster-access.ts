import type { TokenCredential } from '@azure/core-auth';
import type { Clock } from '../base/clock.ts';
import { LastingError, messageOf, TransientError } from '../base/errors.ts';
import { MINUTE } from '../base/time.ts';
import type { Discovery, Options } from '../options/types.ts';
import type { Secrets } from '../ports/secrets.ts';
import type { ClusterAccess } from './kubernetes/connect.ts';

/** The Key Vault secret that holds the functions' token, for a cluster without Entra. */
export const CLUSTER_TOKEN_SECRET = 'cluster-token';

/** The application ID of AKS's API servers, which is the same in every tenant. */
const AKS_SCOPE = '6dae42f8-4368-4678-94ff-3960e28e3630/.default';
/** A rotated token is picked up within this time, or once the old one is refused. */
const TOKEN_CACHE = 5 * MINUTE;

interface Needs {
  options: Options;
  clock: Clock;
  secrets: Secrets;
  discovery: Discovery;
  credential: TokenCredential;
}

interface Token {
  value: string;
  expiresAt: number;
}

async function fetchToken({ options, clock, secrets, credential }: Needs): Promise<Token> {
  const expiresAt = clock.now() + TOKEN_CACHE;
  if (options.cluster.auth === 'key-vault-token') {
    const value = (await secrets.getSecret(CLUSTER_TOKEN_SECRET))?.trim();
    if (!value) throw new LastingError('ClusterTokenMissing', `Key Vault has no secret "${CLUSTER_TOKEN_SECRET}"`);
    return { value, expiresAt };
  }
  const token = await credential.getToken(AKS_SCOPE).catch((error: unknown) => {
    throw new TransientError(`No Entra token for the API server: ${messageOf(error)}`);
  });
  if (!token) throw new TransientError('No Entra token for the API server');
  return { value: token.token, expiresAt: Math.min(expiresAt, token.expiresOnTimestamp - MINUTE) };
}

/** How to reach and sign in to the API server, asked before each request. */
export function clusterAccess(needs: Needs): () => Promise<ClusterAccess> {
  let token: Token | undefined;
  let fetching: Promise<Token> | undefined;
  return async () => {
    if (!token || needs.clock.now() >= token.expiresAt) {
      fetching ??= fetchToken(needs).finally(() => {
        fetching = undefined;
      });
      token = await fetching;
    }
    const used = token;
    const { endpoint, caCertificate } = await needs.discovery.settings();
    const onRejected = (): void => {
      if (token === used) token = undefined;
    };
    return { server: endpoint, ca: caCertificate, token: used.value, onRejected };
  };
}
