import type { Clock } from '../../base/clock.ts';
import type { Prices } from '../../ports/prices.ts';
import { type AzureClientOptions, createGetter, lazily, toAnswer, unanswered } from '../azure-http.ts';
import { pricesOver } from './list-prices.ts';

/** Azure's Retail Prices API, which takes no credential. */
export function connectPrices({
  clock,
  url,
  clientOptions,
}: {
  clock: Clock;
  url?: string;
  clientOptions?: AzureClientOptions;
}): Prices {
  const getter = lazily(() => createGetter(clientOptions));
  return pricesOver(
    async (link) => {
      const get = await getter();
      return get(link).then(toAnswer, (error) => Promise.reject(unanswered('Retail Prices', error)));
    },
    clock,
    url,
  );
}
