import { z } from 'zod';
import type { Clock } from '../../base/clock.ts';
import { TransientError } from '../../base/errors.ts';
import { HOUR, MINUTE } from '../../base/time.ts';
import type { Prices } from '../../ports/prices.ts';
import { checkNextLink, type HttpAnswer, retryAfterMs } from '../azure-http.ts';

const RETAIL_PRICES_URL = 'https://prices.azure.com/api/retail/prices';
/** A large region has about 20 pages. */
const MAX_PAGES = 500;
/** The service's usual penalty. */
const PENALTY = MINUTE;
/** In one call, which must end within the function's time-out. */
const MAX_WAIT = 2 * MINUTE;
/** After this, the pages of an unfinished list may no longer fit with the rest. */
const RESUMABLE_FOR = HOUR;

interface Progress {
  location: string;
  startedAt: number;
  pages: unknown[][];
  /** The next page of each list that has not ended. */
  next: string[];
}

const pageSchema = z.object({ Items: z.array(z.unknown()), NextPageLink: z.string().nullish() });

/** What a node is billed for. */
const LISTS = [
  { serviceFamily: 'Compute', serviceName: 'Virtual Machines' },
  { serviceName: 'Storage', productName: 'Premium SSD Managed Disks' },
  { serviceName: 'Storage', productName: 'Standard SSD Managed Disks' },
  { serviceName: 'Virtual Network', meterName: 'Standard IPv4 Static Public IP' },
];

function firstPages(url: string, location: string): string[] {
  return LISTS.map((list) => {
    const terms = { priceType: 'Consumption', currencyCode: 'USD', ...list, armRegionName: location };
    const filter = Object.entries(terms).map(([field, text]) => `${field} eq '${text.replaceAll("'", "''")}'`);
    return `${url}?api-version=2023-01-01-preview&$filter=${encodeURIComponent(filter.join(' and '))}`;
  });
}

/**
 * All pages or none: part of a price list would make the rest of the sizes look unpriced. A throttled page is
 * waited for, since this instance may not get the next try. If it does, it goes on from the page that failed.
 */
export function pricesOver(get: (url: string) => Promise<HttpAnswer>, clock: Clock, url = RETAIL_PRICES_URL): Prices {
  let unfinished: Progress | undefined;

  async function readRest(progress: Progress): Promise<unknown[]> {
    let waited = 0;
    while (progress.pages.length < MAX_PAGES) {
      const [link, ...later] = progress.next;
      if (link === undefined) return progress.pages.flat();
      const { status, retryAfter, body } = await get(link);
      const wait = retryAfterMs(retryAfter) ?? (status === 429 ? PENALTY : undefined);
      if (status === 429 && wait && waited + wait <= MAX_WAIT) {
        waited += wait;
        await clock.sleep(wait);
        continue;
      }
      const page = pageSchema.safeParse(body).data;
      if (status !== 200 || !page) {
        throw new TransientError(`Retail Prices answered ${status} with no page of prices`, { retryAfterMs: wait });
      }
      progress.next = page.NextPageLink ? [checkNextLink(page.NextPageLink, url), ...later] : later;
      progress.pages.push(page.Items);
    }
    throw new TransientError(`Retail Prices gave more than ${MAX_PAGES} pages`);
  }

  return {
    async listPrices(location) {
      // Taken, so that two calls at once never add to one list.
      const last = unfinished;
      unfinished = undefined;
      const isResumable = last?.location === location && clock.now() - last.startedAt < RESUMABLE_FOR;
      const progress = isResumable
        ? last
        : { location, startedAt: clock.now(), pages: [], next: firstPages(url, location) };
      try {
        return await readRest(progress);
      } catch (error) {
        unfinished = progress;
        throw error;
      }
    },
  };
}
