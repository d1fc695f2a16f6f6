import { z } from 'zod';
import { normalizeLocation } from '../../base/location.ts';
import type { CapacityType } from '../model/capacity-types.ts';
import { describeBadRecord, type Reading } from './records.ts';

/** So high that a size with no known price is bought only when nothing else will do. */
export const UNPRICED = 999;

const text = z.string().nullish();

const priceItemSchema = z.object({
  armSkuName: text,
  retailPrice: z.union([z.number(), z.string().regex(/^\d+(\.\d+)?$/)], 'must be a number'),
  armRegionName: text,
  currencyCode: text,
  type: text,
  productName: text,
  meterName: text,
  skuName: text,
  effectiveStartDate: text,
  effectiveEndDate: text,
});
const compiledItemSchema = z.compile(priceItemSchema);
type PriceItem = z.infer<typeof priceItemSchema>;

/** USD per hour for Linux, by capacity type and then by size in lower case. */
export const priceTableSchema = z.object({
  'on-demand': z.record(z.string(), z.number()),
  spot: z.record(z.string(), z.number()),
});
export type PriceTable = z.infer<typeof priceTableSchema>;

export function hasPrices(table: PriceTable): boolean {
  return Object.values(table).some((bySize) => Object.keys(bySize).length > 0);
}

/** These are listed under the same size names as Linux VMs. */
const OTHER_PRODUCTS = / Win(dows)?$|Cloud ?Services|Dedicated ?Host/i;

function isLinuxVmPrice(item: PriceItem, region: string): boolean {
  const where = item.armRegionName ?? region;
  return (
    (where === region || normalizeLocation(where) === region) &&
    (item.type ?? 'Consumption') === 'Consumption' &&
    !OTHER_PRODUCTS.test(item.productName ?? '') &&
    !/ Low Priority$/i.test(item.meterName ?? item.skuName ?? '') &&
    Number(item.retailPrice) > 0
  );
}

interface Quote {
  price: number;
  /** 2 while in effect, 1 once it has ended, and 0 before it begins. */
  standing: number;
  start: number;
}

function quoteOf(item: PriceItem, now: number): Quote {
  const start = (item.effectiveStartDate && Date.parse(item.effectiveStartDate)) || 0;
  const hasEnded = !!item.effectiveEndDate && Date.parse(item.effectiveEndDate) < now;
  return { price: Number(item.retailPrice), start, standing: start > now ? 0 : hasEnded ? 1 : 2 };
}

/** The order of the pages decides nothing: of two equal quotes the dearer wins, so that no saving is imagined. */
function beats(quote: Quote, other: Quote | undefined): boolean {
  return !other || (quote.standing - other.standing || quote.start - other.start || quote.price - other.price) > 0;
}

function pricesOf(quotes: Map<string, Quote>): Record<string, number> {
  // An object with no prototype starts as a hash table, and takes a thousand keys several times faster.
  const prices: Record<string, number> = Object.create(null);
  for (const [size, quote] of quotes) prices[size] = quote.price;
  return prices;
}

/** Reads the items of Retail Prices pages. A price that is not in effect at `now` serves only where there is no other. */
export function readPrices(records: readonly unknown[], location: string, now: number): Reading<PriceTable> {
  const region = normalizeLocation(location);
  const quotes: Record<CapacityType, Map<string, Quote>> = { 'on-demand': new Map(), spot: new Map() };
  const problems: string[] = [];
  for (const [index, record] of records.entries()) {
    const { data: item, error } = compiledItemSchema.safeParse(record);
    if (error) problems.push(describeBadRecord('Price', index, error));
    if (!item?.armSkuName || !isLinuxVmPrice(item, region)) continue;
    if ((item.currencyCode ?? 'USD').toUpperCase() !== 'USD') {
      problems.push(`Price ${index + 1}: currencyCode: is ${item.currencyCode}, and prices must be in USD`);
      continue;
    }
    const table = quotes[/ Spot$/i.test(item.skuName ?? item.meterName ?? '') ? 'spot' : 'on-demand'];
    const size = item.armSkuName.toLowerCase();
    const quote = quoteOf(item, now);
    if (beats(quote, table.get(size))) table.set(size, quote);
  }
  return { value: { 'on-demand': pricesOf(quotes['on-demand']), spot: pricesOf(quotes.spot) }, problems };
}
