import type { TokenCredential } from '@azure/core-auth';
import type { Options } from '../options/types.ts';
import { lazily } from './azure-http.ts';

type SignIn = Pick<Options['azure'], 'authMethod' | 'clientId' | 'tenantId'>;

/** Loads the identity SDK when a token is first asked for. */
export function createCredential(azure: SignIn): TokenCredential {
  const credential = lazily(() => loadCredential(azure));
  return { getToken: async (scopes, options) => (await credential()).getToken(scopes, options) };
}

export async function loadCredential({ authMethod, clientId, tenantId }: SignIn): Promise<TokenCredential> {
  const { DefaultAzureCredential, ManagedIdentityCredential } = await import('@azure/identity');
  if (authMethod === 'from-environment') {
    return new DefaultAzureCredential({ tenantId, managedIdentityClientId: clientId });
  }
  return new ManagedIdentityCredential({ clientId: authMethod === 'user-assigned-msi' ? clientId : undefined });
}
