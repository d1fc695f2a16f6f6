import { z } from 'zod';
import { LastingError, TransientError } from '../../base/errors.ts';
import type { Secrets } from '../../ports/secrets.ts';
import { type HttpAnswer, isPassingStatus, retryAfterMs } from '../azure-http.ts';

/** A data action, which the Key Vault Secrets User role holds. */
export const GET_SECRET_ACTION = 'Microsoft.KeyVault/vaults/secrets/getSecret/action';

const secretSchema = z.object({ value: z.string() });
const errorSchema = z.object({ error: z.object({ code: z.string(), message: z.string() }) });

/** `get` is absent when the deployment has no vault. */
export function secretsOver(get?: (name: string) => Promise<HttpAnswer>): Secrets {
  return {
    async getSecret(name) {
      if (!get) throw new LastingError('NoKeyVault', `KEY_VAULT_URL: is required to read a node class's secrets`);
      // The name is left out, in case the secret itself was written in its place.
      if (!/^[0-9a-z-]{1,127}$/i.test(name)) {
        throw new LastingError('InvalidSecretName', 'A Key Vault secret is named with up to 127 letters, digits and -');
      }
      const answer = await get(name);
      const secret = answer.status === 200 ? secretSchema.safeParse(answer.body).data : undefined;
      if (secret) return secret.value;
      const error = errorSchema.safeParse(answer.body).data?.error;
      if (error?.code === 'SecretNotFound') return undefined;
      throw translate(name, answer, error);
    },
  };
}

function translate(name: string, answer: HttpAnswer, error?: { code: string; message: string }): Error {
  const said = `Key Vault answered ${answer.status} for secret ${name}${error ? `: ${error.message}` : ''}`;
  if (!error || isPassingStatus(answer.status)) {
    return new TransientError(said, { retryAfterMs: retryAfterMs(answer.retryAfter) });
  }
  if (answer.status !== 403) return new LastingError(error.code, said);
  return new LastingError('AuthorizationFailed', `Joiner's identity needs ${GET_SECRET_ACTION} on the vault. ${said}`);
}
