import { z } from 'zod';
import { TransientError } from '../../base/errors.ts';
import type { Prices } from '../../ports/prices.ts';
import { checkNextLink, type HttpAnswer, retryAfterMs } from '../azure-http.ts';

const RETAIL_PRICES_URL = 'https://prices.azure.com/api/retail/prices';
/** A large region has about 20 pages. */
const MAX_PAGES = 500;

const pageSchema = z.object({ Items: z.array(z.unknown()), NextPageLink: z.string().nullish() });

function firstPage(url: string, location: string): string {
  const terms = {
    priceType: 'Consumption',
    currencyCode: 'USD',
    serviceFamily: 'Compute',
    serviceName: 'Virtual Machines',
    armRegionName: location,
  };
  const filter = Object.entries(terms).map(([field, text]) => `${field} eq '${text.replaceAll("'", "''")}'`);
  return `${url}?api-version=2023-01-01-preview&$filter=${encodeURIComponent(filter.join(' and '))}`;
}

/** All pages or none: part of a price list would make the rest of the sizes look unpriced. */
export function pricesOver(get: (url: string) => Promise<HttpAnswer>, url = RETAIL_PRICES_URL): Prices {
  return {
    async listPrices(location) {
      const pages: unknown[][] = [];
      for (let link = firstPage(url, location); pages.length < MAX_PAGES; ) {
        const { status, retryAfter, body } = await get(link);
        const page = pageSchema.safeParse(body).data;
        if (status !== 200 || !page) {
          const message = `Retail Prices answered ${status} with no page of prices`;
          throw new TransientError(message, { retryAfterMs: retryAfterMs(retryAfter) });
        }
        pages.push(page.Items);
        if (!page.NextPageLink) return pages.flat();
        link = checkNextLink(page.NextPageLink, url);
      }
      throw new TransientError(`Retail Prices gave more than ${MAX_PAGES} pages`);
    },
  };
}
