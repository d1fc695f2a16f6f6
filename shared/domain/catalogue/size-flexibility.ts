// Which sizes use a flexible reservation, and how much of it.

import { listedPrice, type PriceTable } from './prices.ts';

const SIZE = /^standard_([a-z]+)(\d+)(?:-\d+)?(.*)$/;
/** Rounding makes the prices of a series differ from its vCPUs by less than this. */
const ROUNDING = 0.02;

/** A group is a series: the name without its number. */
function groupOf(size: string): { group: string; number: number } | undefined {
  const [, letters, digits, rest] = SIZE.exec(size.toLowerCase()) ?? [];
  if (letters === undefined) return undefined;
  const number = Number(digits);
  // D11 to D15 of the first two versions have more memory, and are a group of their own.
  const isHighMemory = /^ds?$/.test(letters) && number >= 11 && number <= 15;
  return { group: `${letters} ${rest} ${isHighMemory}`, number };
}

/**
 * How many reserved instances one VM uses, or 0 if it is of another group. Azure's ratios follow the list price,
 * which in most series follows the number in the name.
 */
export function flexibilityRatio(size: string, reserved: string, prices: PriceTable): number {
  const [own, other] = [groupOf(size), groupOf(reserved)];
  if (!own || own.group !== other?.group) return 0;
  const byName = own.number / other.number;
  const [price, reservedPrice] = [size, reserved].map((name) => listedPrice(prices['on-demand'], name));
  if (!price || !reservedPrice) return byName;
  const byPrice = price / reservedPrice;
  return Math.abs(byPrice / byName - 1) < ROUNDING ? byName : byPrice;
}
