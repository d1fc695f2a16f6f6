import { z } from 'zod';
import { ConflictError, LastingError, TransientError } from '../../base/errors.ts';
import { SECOND } from '../../base/time.ts';

/** The body of a refusal. */
export const statusSchema = z.object({
  code: z.number().optional(),
  reason: z.string().optional(),
  message: z.string().default(''),
  details: z
    .object({
      name: z.string().optional(),
      kind: z.string().optional(),
      causes: z.array(z.object({ reason: z.string().optional() })).optional(),
    })
    .optional(),
});
export type Status = z.infer<typeof statusSchema>;

/** `action` is a verb and a resource, such as `patch nodes/status`. */
export function toError(action: string, code: number, detail: string, retryAfterSeconds?: number): Error {
  const message = `Kubernetes could not ${action} (${code}): ${detail}`;
  if (code === 409) return new ConflictError(message);
  // A 401 is also the answer when the webhook that checks tokens is down, or a token has just been rotated.
  if (code >= 500 || [401, 408, 410, 429].includes(code)) {
    return new TransientError(message, { retryAfterMs: retryAfterSeconds && retryAfterSeconds * SECOND });
  }
  if (code === 403) return new LastingError('KubernetesForbidden', message);
  return new LastingError(code === 404 ? 'KubernetesKindNotServed' : 'KubernetesInvalid', message);
}
