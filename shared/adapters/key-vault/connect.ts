import type { TokenCredential } from '@azure/core-auth';
import type { Secrets } from '../../ports/secrets.ts';
import {
  type AzureClientOptions,
  type HttpAnswer,
  lazily,
  timeoutSignal,
  toAnswer,
  unanswered,
  withoutRetries,
} from '../azure-http.ts';
import { secretsOver } from './read-secret.ts';

export interface VaultConnection {
  vaultUrl: string | undefined;
  credential: TokenCredential;
  clientOptions?: AzureClientOptions;
}

export function connectSecrets({ vaultUrl, credential, clientOptions }: VaultConnection): Secrets {
  if (!vaultUrl) return secretsOver();
  const client = lazily(async () => {
    const { SecretClient } = await import('@azure/keyvault-secrets');
    // ARM's endpoint would take the vault's place.
    const { endpoint: _, ...options } = withoutRetries(clientOptions);
    return new SecretClient(vaultUrl, credential, options);
  });
  return secretsOver(async (name) => {
    const vault = await client();
    let answer: HttpAnswer | undefined;
    const failure = await vault
      .getSecret(name, {
        abortSignal: timeoutSignal(clientOptions),
        onResponse: (response) => {
          answer = toAnswer(response);
        },
      })
      .then(
        () => undefined,
        (error: unknown) => error,
      );
    if (answer) return answer;
    throw unanswered('Key Vault', failure);
  });
}
