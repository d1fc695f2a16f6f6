import { messageOf, TransientError } from '../../shared/base/errors.ts';
import { stableHash } from '../../shared/base/hash.ts';
import { HOUR } from '../../shared/base/time.ts';
import { hasPrices, readPrices } from '../../shared/domain/catalogue/prices.ts';
import type { Reading } from '../../shared/domain/catalogue/records.ts';
import { readSizes } from '../../shared/domain/catalogue/skus.ts';
import type { Services } from '../../shared/services/services.ts';
import { catalogues, REGION_KEY, type StoredCatalogue } from '../../shared/state/catalogue.ts';
import { readHead, updateHead } from './head.ts';

const FRESH_FOR = 12 * HOUR;

type CatalogueServices = Pick<Services, 'store' | 'clock' | 'region' | 'prices' | 'discovery' | 'log'>;
type Parts = Partial<Pick<StoredCatalogue, 'sizes' | 'prices'>>;

/** One odd record does not cost us the rest, but a list with nothing usable is a failure. */
function usable<T>(services: CatalogueServices, what: string, reading: Reading<T>, isUsable: (value: T) => boolean): T {
  const { value, problems } = reading;
  if (problems.length > 0)
    services.log.warn({ count: problems.length, first: problems[0] }, `Skipped unreadable ${what}`);
  if (!isUsable(value)) throw new TransientError(`Azure listed no usable ${what}`);
  return value;
}

async function fetchSizes(services: CatalogueServices, location: string): Promise<Parts> {
  const reading = readSizes(await services.region.listSkus(), location);
  return { sizes: usable(services, 'VM sizes', reading, (sizes) => sizes.length > 0) };
}

async function fetchPrices(services: CatalogueServices, location: string): Promise<Parts> {
  const reading = readPrices(await services.prices.listPrices(location), location, services.clock.now());
  const prices = usable(services, 'prices', reading, hasPrices);
  if (Object.keys(prices.extras ?? {}).length === 0)
    services.log.warn('Azure listed no prices of disks, so they are estimated');
  return { prices };
}

/** The first catalogue needs both parts: with no prices at all, a plan could not tell a cheap size from a dear one. */
function merge(last: StoredCatalogue | undefined, fresh: Parts, readAt: number): StoredCatalogue | undefined {
  const newer = <T>(value: T | undefined, lastValue: T | undefined, lastReadAt = -Infinity): [T | undefined, number] =>
    value && readAt > lastReadAt ? [value, readAt] : [lastValue, lastReadAt];
  const [sizes, sizesReadAt] = newer(fresh.sizes, last?.sizes, last?.sizesReadAt);
  const [prices, pricesReadAt] = newer(fresh.prices, last?.prices, last?.pricesReadAt);
  if (!sizes || !prices || (sizes === last?.sizes && prices === last.prices)) return undefined;
  return { sizes, sizesReadAt, prices, pricesReadAt, digest: stableHash([sizes, prices]) };
}

function pointHeadAt(
  services: CatalogueServices,
  { digest, sizesReadAt, pricesReadAt }: StoredCatalogue,
): Promise<void> {
  return updateHead(services, (head) => {
    const last = head.catalogue;
    if (last && last.sizesReadAt >= sizesReadAt && last.pricesReadAt >= pricesReadAt) return undefined;
    const revision = head.revision + Number(last?.digest !== digest);
    return { ...head, revision, catalogue: { digest, sizesReadAt, pricesReadAt } };
  });
}

/** Refreshes the parts that are due. A part that fails stays as it was, and is due again at the next run. */
export async function refreshCatalogue(services: CatalogueServices): Promise<void> {
  const readAt = services.clock.now();
  const known = (await readHead(services)).catalogue;
  const isDue = (last = -Infinity): boolean => readAt - last >= FRESH_FOR;
  const fetches = [
    ...(isDue(known?.sizesReadAt) ? [fetchSizes] : []),
    ...(isDue(known?.pricesReadAt) ? [fetchPrices] : []),
  ];
  if (fetches.length === 0) return;

  const { location } = await services.discovery.settings();
  const results = await Promise.allSettled(fetches.map((fetchPart) => fetchPart(services, location)));
  const fresh: Parts = Object.assign(
    {},
    ...results.map((result) => (result.status === 'fulfilled' ? result.value : {})),
  );
  const failures = results.flatMap((result) => (result.status === 'rejected' ? [result.reason] : []));
  const stored = await catalogues(services).update(REGION_KEY, (last) => merge(last, fresh, readAt));
  if (!stored) throw failures[0];
  for (const failure of failures) services.log.warn({ cause: messageOf(failure) }, 'Could not refresh the catalogue');
  await pointHeadAt(services, stored.value);
}
