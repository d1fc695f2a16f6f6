import { z } from 'zod';
import type { Clock } from '../../base/clock.ts';
import { LastingError, TransientError } from '../../base/errors.ts';
import { isSameId, parseResourceId } from '../../base/resource-id.ts';
import { MINUTE } from '../../base/time.ts';
import type { ImageReference } from '../../domain/catalogue/instance-type.ts';
import type { Options } from '../../options/types.ts';
import {
  type AzureClientOptions,
  createGetter,
  isPassingStatus,
  retryAfterMs,
  toAnswer,
  unanswered,
} from '../azure-http.ts';
import { ARM_SCOPE } from './arm-client.ts';

const SERVER = 'The server at SIG_ACCESS_TOKEN_SERVER_URL';
const RENEW_BEFORE = 5 * MINUTE;

const time = z.iso.datetime({ offset: true }).transform(Date.parse);
/** The Go SDK's `AccessToken`, whose `RefreshOn` is the year 1 when it is not set. */
const tokenSchema = z.object({ token: z.string().regex(/^[!-~]+$/), expireson: time, refreshon: time.optional() });

interface Token {
  value: string;
  renewAt: number;
}

async function fetchToken(server: string, clientOptions?: AzureClientOptions): Promise<Token> {
  const url = new URL(server);
  if (!url.searchParams.has('scope')) url.searchParams.set('scope', ARM_SCOPE);
  const get = await createGetter(clientOptions);
  const { status, retryAfter, body } = await get(url.href).then(toAnswer, (error) =>
    Promise.reject(unanswered(SERVER, error)),
  );
  // Go reads a field's name in any letter case, so servers differ.
  const fields = Object.entries(Object(body)).map(([name, value]) => [name.toLowerCase(), value]);
  const answer = tokenSchema.safeParse(Object.fromEntries(fields)).data;
  if (status === 200 && answer) {
    const { token, expireson, refreshon = 0 } = answer;
    return { value: token, renewAt: Math.min(expireson - RENEW_BEFORE, refreshon > 0 ? refreshon : Infinity) };
  }
  const message = `${SERVER} answered ${status} with no Token and ExpiresOn`;
  if (isPassingStatus(status)) throw new TransientError(message, { retryAfterMs: retryAfterMs(retryAfter) });
  throw new LastingError('NoAuxiliaryToken', message);
}

/** AKS's shared galleries are in another tenant, so ARM wants a token of that tenant with a VM that boots from one. */
export function auxiliaryHeaders(needs: {
  options: Options;
  clock: Clock;
  clientOptions?: AzureClientOptions;
}): (image: ImageReference) => Promise<Record<string, string>> {
  const { sharedGallerySubscriptionId, sharedGalleryTokenUrl } = needs.options.nodes;
  let token: Token | undefined;
  let fetching: Promise<Token> | undefined;
  return async (image): Promise<Record<string, string>> => {
    const subscription = 'id' in image ? parseResourceId(image.id)?.subscriptionId : undefined;
    if (!sharedGalleryTokenUrl || !isSameId(subscription, sharedGallerySubscriptionId)) return {};
    if (!token || needs.clock.now() >= token.renewAt) {
      fetching ??= fetchToken(sharedGalleryTokenUrl, needs.clientOptions).finally(() => {
        fetching = undefined;
      });
      token = await fetching;
    }
    return { 'x-ms-authorization-auxiliary': `Bearer ${token.value}` };
  };
}
