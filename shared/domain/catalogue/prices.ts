import { z } from 'zod';
import { TERMS, type Term } from '../../api/commitment.ts';
import { compiled } from '../../base/compiled.ts';
import { normalizeLocation } from '../../base/location.ts';
import { HOURS_PER_MONTH } from '../../base/time.ts';
import { PUBLIC_IP } from './extras.ts';
import { describeBadRecord, type Reading } from './records.ts';

/** So high that a size with no known price is bought only when nothing else will do. */
export const UNPRICED = 999;

const text = z.string().nullish();
const amount = z.union([z.number(), z.string().regex(/^\d+(\.\d+)?$/)], 'must be a number');

const priceItemSchema = z.object({
  armSkuName: text,
  retailPrice: amount,
  armRegionName: text,
  currencyCode: text,
  type: text,
  serviceName: text,
  productName: text,
  meterName: text,
  skuName: text,
  effectiveStartDate: text,
  effectiveEndDate: text,
  savingsPlan: z.array(z.object({ term: z.string(), retailPrice: amount })).nullish(),
});
type PriceItem = z.infer<typeof priceItemSchema>;

const pricesSchema = z.record(z.string(), z.number());

/** Prices per hour. Those of VMs are by size in lower case. */
export const priceTableSchema = z.object({
  'on-demand': pricesSchema,
  spot: pricesSchema,
  /** What a VM draws from a savings plan. */
  savingsPlans: z.partialRecord(z.enum(TERMS), pricesSchema).optional(),
  /** By disk tier, and for a public IP. */
  extras: pricesSchema.optional(),
});
export type PriceTable = z.infer<typeof priceTableSchema>;

export function hasPrices(table: PriceTable): boolean {
  return Object.keys(table['on-demand']).length + Object.keys(table.spot).length > 0;
}

export function listedPrice(bySize: Readonly<Record<string, number>> | undefined, size: string): number | undefined {
  const key = size.toLowerCase();
  return bySize && Object.hasOwn(bySize, key) ? bySize[key] : undefined;
}

interface PriceTerms {
  /** Whose VM prices to read. Linux's when absent. */
  os?: 'linux' | 'windows';
}

/** These are listed under the same size names as VMs. */
const OTHER_PRODUCTS = /Cloud ?Services|Dedicated ?Host/i;
const WINDOWS = / Win(dows)?$/i;
/** A disk's mounts and operations have meters of their own, under the same SKU. */
const DISK_METER = /^([PE]\d+) (LRS Disk|Disks)$/;
const DISK_PRODUCT = /^(Premium|Standard) SSD Managed Disks$/;
const TERM_NAMES: Record<Term, RegExp> = { P1Y: /^1 Year/i, P3Y: /^3 Year/i };

type TableName = 'on-demand' | 'spot' | 'extras';

/** Where a row's price belongs, and the hours that it is for. Undefined for a row that is no part of a node's price. */
function placeOf(item: PriceItem, os: PriceTerms['os']): { table: TableName; key: string; hours: number } | undefined {
  const [product, meter] = [item.productName ?? '', item.meterName ?? item.skuName ?? ''];
  if (DISK_PRODUCT.test(product)) {
    const tier = DISK_METER.exec(meter)?.[1];
    return tier ? { table: 'extras', key: tier, hours: HOURS_PER_MONTH } : undefined;
  }
  if (meter === 'Standard IPv4 Static Public IP') return { table: 'extras', key: PUBLIC_IP, hours: 1 };
  if (!item.armSkuName || (item.serviceName ?? 'Virtual Machines') !== 'Virtual Machines') return undefined;
  if (OTHER_PRODUCTS.test(product) || / Low Priority$/i.test(meter)) return undefined;
  if (WINDOWS.test(product) !== (os === 'windows')) return undefined;
  const table = / Spot$/i.test(item.skuName ?? meter) ? 'spot' : 'on-demand';
  return { table, key: item.armSkuName.toLowerCase(), hours: 1 };
}

function isPaidIn(item: PriceItem, region: string): boolean {
  const where = item.armRegionName ?? region;
  return (
    (where === region || normalizeLocation(where) === region) &&
    (item.type ?? 'Consumption') === 'Consumption' &&
    Number(item.retailPrice) > 0
  );
}

interface Quote {
  price: number;
  /** 2 while in effect, 1 once it has ended, and 0 before it begins. */
  standing: number;
  start: number;
  savingsPlan: PriceItem['savingsPlan'];
  /** Its place in the list. */
  index: number;
}

function quoteOf(item: PriceItem, hours: number, now: number, index: number): Quote {
  const start = (item.effectiveStartDate && Date.parse(item.effectiveStartDate)) || 0;
  const hasEnded = !!item.effectiveEndDate && Date.parse(item.effectiveEndDate) < now;
  const standing = start > now ? 0 : hasEnded ? 1 : 2;
  return { price: Number(item.retailPrice) / hours, start, standing, savingsPlan: item.savingsPlan, index };
}

/** The order of the pages decides nothing: of two equal quotes the dearer wins, so that no saving is imagined. */
function beats(quote: Quote, other: Quote | undefined): boolean {
  return !other || (quote.standing - other.standing || quote.start - other.start || quote.price - other.price) > 0;
}

function pricesOf(quotes: Map<string, Quote>, term?: Term): Record<string, number> {
  // An object with no prototype starts as a hash table, and takes a thousand keys several times faster.
  const prices: Record<string, number> = Object.create(null);
  for (const [key, { price, savingsPlan }] of quotes) {
    const wanted = term ? Number(savingsPlan?.find((rate) => TERM_NAMES[term].test(rate.term))?.retailPrice) : price;
    if (wanted > 0) prices[key] = wanted;
  }
  return prices;
}

function bestQuotes(
  records: readonly unknown[],
  location: string,
  now: number,
  os?: PriceTerms['os'],
): Reading<Record<TableName, Map<string, Quote>>> {
  const region = normalizeLocation(location);
  const quotes: Record<TableName, Map<string, Quote>> = { 'on-demand': new Map(), spot: new Map(), extras: new Map() };
  const problems: string[] = [];
  for (const [index, record] of records.entries()) {
    const { data: item, error } = compiled(priceItemSchema).safeParse(record);
    if (error) problems.push(describeBadRecord('Price', index, error));
    const place = item && isPaidIn(item, region) ? placeOf(item, os) : undefined;
    if (!item || !place) continue;
    if ((item.currencyCode ?? 'USD').toUpperCase() !== 'USD') {
      problems.push(`Price ${index + 1}: currencyCode: is ${item.currencyCode}, and prices must be in USD`);
      continue;
    }
    const quote = quoteOf(item, place.hours, now, index);
    if (beats(quote, quotes[place.table].get(place.key))) quotes[place.table].set(place.key, quote);
  }
  return { value: quotes, problems };
}

/** The items that give the prices at `now`. Read at any other time, they give the same. */
export function itemsInEffect(records: readonly unknown[], location: string, now: number): unknown[] {
  const quotes = Object.values(bestQuotes(records, location, now).value).flatMap((table) => [...table.values()]);
  return quotes.map(({ index }) => records[index]);
}

/** Reads the items of Retail Prices pages. A price that is not in effect at `now` serves only where there is no other. */
export function readPrices(
  records: readonly unknown[],
  location: string,
  now: number,
  { os }: PriceTerms = {},
): Reading<PriceTable> {
  const { value: quotes, problems } = bestQuotes(records, location, now, os);
  const { 'on-demand': onDemand, spot, extras } = quotes;
  const savingsPlans = { P1Y: pricesOf(onDemand, 'P1Y'), P3Y: pricesOf(onDemand, 'P3Y') };
  return {
    value: { 'on-demand': pricesOf(onDemand), spot: pricesOf(spot), savingsPlans, extras: pricesOf(extras) },
    problems,
  };
}
