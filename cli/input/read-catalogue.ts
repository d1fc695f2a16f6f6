import type { Readable } from 'node:stream';
import { z } from 'zod';
import { compiled } from '../../shared/base/compiled.ts';
import { InputError } from '../../shared/base/errors.ts';
import { normalizeLocation } from '../../shared/base/location.ts';
import { conform } from './conform.ts';
import { filesAt } from './files.ts';
import type { CatalogueFlags } from './flags.ts';
import { readDocuments } from './read-documents.ts';
import { collecting, isRecord, itemsOf, placeOf, type Source, valueAt } from './source.ts';

export interface Catalogue {
  /** Resource SKUs of the region's VM sizes, in Azure's own shape. */
  skus: unknown[];
  /** Retail Prices items of the region. They name no currency but USD, so that every reader takes them as they are. */
  prices: unknown[];
  /** Of the prices, and so of every amount. */
  currency: string;
  location: string;
  notices: string[];
}

export interface CatalogueOptions {
  stdin?: Readable;
  /** The region to take when `--location` is absent and the files do not settle it, such as a live cluster's. */
  likelyLocation?: string;
}

const SAMPLE_LOCATION = 'westeurope';

interface Listing {
  flag: string;
  /** The field of a page that holds its items, and the one that links to the next page. */
  items: string;
  next: string;
  /** A field that every item has. */
  marker: string;
  expected: string;
  /** Gives the regions in which an item counts. */
  regions: z.ZodType<string[]>;
}

const SKUS: Listing = {
  flag: '--skus',
  items: 'value',
  next: 'nextLink',
  marker: 'resourceType',
  expected: 'the output of `az vm list-skus -o json`, or a Resource SKUs response',
  regions: z
    .object({
      resourceType: z.string(),
      name: z.string().min(1),
      locations: z.array(z.string()).optional(),
      locationInfo: z.array(z.object({ location: z.string(), zones: z.array(z.string()).optional() })).optional(),
      capabilities: z.array(z.object({ name: z.string(), value: z.string() })).optional(),
    })
    .transform(({ resourceType, locations = [], locationInfo = [] }) =>
      resourceType.toLowerCase() === 'virtualmachines'
        ? [...locations, ...locationInfo.map((info) => info.location)]
        : [],
    ),
};

const PRICES: Listing = {
  flag: '--prices',
  items: 'Items',
  next: 'NextPageLink',
  marker: 'armSkuName',
  expected: 'a page of the Azure Retail Prices API, which has "Items"',
  regions: z
    .object({
      armSkuName: z.string(),
      armRegionName: z.string(),
      retailPrice: z.number().nonnegative(),
      currencyCode: z
        .string()
        .regex(/^[a-z]{3}$/i, 'must be a currency code such as USD')
        .optional(),
    })
    .transform((item) => [item.armRegionName]),
};

type ByRegion = Map<string, unknown[]>;

interface Found {
  items: Source[];
  /** For each page, whether it links to another. */
  links: boolean[];
}

function gather(listing: Listing, source: Source, found: Found): void {
  const { value } = source;
  const page = itemsOf(source, listing.items);
  if (page) found.links.push(Boolean(valueAt(value, [listing.next])));
  const inner = page ?? itemsOf(source);
  if (inner) for (const part of inner) gather(listing, part, found);
  else if (isRecord(value) && (listing.marker in value || found.items.length > 0)) found.items.push(source);
  else throw new InputError(`${placeOf(source)}: ${listing.flag} takes ${listing.expected}`);
}

async function readListing(
  listing: Listing,
  paths: readonly string[],
  notices: string[],
  stdin?: Readable,
): Promise<ByRegion> {
  const found: Found = { items: [], links: [] };
  for (const path of new Set(paths)) {
    for (const file of await filesAt(path)) {
      for (const document of await readDocuments(file.path, stdin)) gather(listing, document, found);
    }
  }
  const problems: string[] = [];
  const byRegion: ByRegion = new Map();
  // A region has thousands of records, so there is no need to wait for `conform` to find that out.
  compiled(listing.regions);
  for (const item of found.items) {
    for (const region of new Set(conform(listing.regions, item, problems)?.map(normalizeLocation))) {
      if (region !== '') byRegion.get(region)?.push(item.value) ?? byRegion.set(region, [item.value]);
    }
  }
  if (problems.length > 0) throw new InputError(problems);
  if (byRegion.size === 0)
    throw new InputError(`${paths.join(', ')}: holds no VM size. ${listing.flag} takes ${listing.expected}`);
  if (found.links.length > 0 && !found.links.includes(false)) {
    notices.push(
      `Every page of ${listing.flag} has a ${listing.next}, so the last pages are missing and some sizes will not be used.`,
    );
  }
  return byRegion;
}

function listed(regions: Iterable<string>): string {
  const names = [...regions].sort();
  return names.length > 8 ? `${names.slice(0, 8).join(', ')} and ${names.length - 8} more` : names.join(', ');
}

function chooseLocation(given: Map<string, ByRegion>, asked?: string, likely?: string): string {
  const holdings = [...given].map(([flag, byRegion]) => `${flag} holds ${listed(byRegion.keys())}`).join('; ');
  const isHeld = (region: string): boolean => [...given.values()].every((byRegion) => byRegion.has(region));
  if (asked !== undefined) {
    const location = normalizeLocation(asked);
    if (!/^[a-z][a-z0-9]+$/.test(location))
      throw new InputError(`--location: "${asked}" is not a region, such as westeurope`);
    if (!isHeld(location)) throw new InputError(`--location: there is nothing for ${location}: ${holdings}`);
    return location;
  }
  if (likely !== undefined) {
    if (isHeld(likely)) return likely;
    throw new InputError(
      `The nodes are in ${likely}, but ${holdings}. Give files for ${likely}, or choose with --location`,
    );
  }
  const [first] = given.values();
  const [only, ...others] = first ? [...first.keys()].filter(isHeld) : [SAMPLE_LOCATION];
  if (only === undefined) throw new InputError(`The files have no region in common: ${holdings}`);
  if (others.length > 0)
    throw new InputError(`The files hold several regions, so choose one with --location: ${holdings}`);
  return only;
}

function inOneCurrency(items: unknown[], notices: string[]): Pick<Catalogue, 'prices' | 'currency'> {
  const codes = new Set(
    items.flatMap((item) => valueAt(item, ['currencyCode']) ?? []).map((code) => String(code).toUpperCase()),
  );
  const [currency = 'USD'] = codes;
  if (codes.size > 1)
    throw new InputError(`--prices mixes ${[...codes].sort().join(' and ')}. Ask for every page with one currencyCode`);
  if (currency === 'USD') return { prices: items, currency };
  notices.push(
    `Amounts are in ${currency}, as the prices are. Settings, overlays, commitments and estimates are taken as ${currency}, unconverted.`,
  );
  return { prices: items.map((item) => ({ ...Object(item), currencyCode: undefined })), currency };
}

function sampleNotice(missing: readonly Listing[], location: string): string {
  const what = missing.map((listing) => (listing === SKUS ? 'VM sizes' : 'prices')).join(' and ');
  const flags = missing.map((listing) => listing.flag).join(' and ');
  return `Using the built-in sample of ${what} for ${location}. Give ${flags} for real figures.`;
}

/** The sizes and prices of one region: from the files given, or else from the built-in sample. */
export async function readCatalogue(flags: CatalogueFlags, options: CatalogueOptions = {}): Promise<Catalogue> {
  const problems: string[] = [];
  const notices: string[] = [];
  const given = new Map<string, ByRegion>();
  for (const [listing, paths] of [
    [SKUS, flags.skus],
    [PRICES, flags.prices],
  ] as const) {
    if (paths === undefined) continue;
    const byRegion = await collecting(problems, () => readListing(listing, [paths].flat(), notices, options.stdin));
    if (byRegion) given.set(listing.flag, byRegion);
  }
  if (problems.length > 0) throw new InputError(problems);
  const location = chooseLocation(
    given,
    flags.location,
    options.likelyLocation && normalizeLocation(options.likelyLocation),
  );
  const skus = given.get(SKUS.flag)?.get(location);
  const items = given.get(PRICES.flag)?.get(location);
  const priced = items && inOneCurrency(items, notices);
  if (skus && priced) return { skus, ...priced, location, notices };
  const { sampleSkus, samplePrices } = await import('../../local/sample-catalogue.ts');
  notices.push(
    sampleNotice(
      [SKUS, PRICES].filter(({ flag }) => !given.has(flag)),
      location,
    ),
  );
  return {
    skus: skus ?? sampleSkus(location),
    ...(priced ?? { prices: samplePrices(location), currency: 'USD' }),
    location,
    notices,
  };
}
