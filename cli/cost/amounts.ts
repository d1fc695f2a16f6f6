// Rounded amounts that still add up.

import { HOURS_PER_MONTH } from '../../shared/base/time.ts';

export interface Amount {
  /** To a millionth. */
  costPerHour: number;
  /** To a hundredth. */
  costPerMonth: number;
}

const PER_HOUR_UNITS = 1e6;
const PER_MONTH_UNITS = 100;

export function amountOf(perHour: number): Amount {
  return {
    costPerHour: Math.round(perHour * PER_HOUR_UNITS) / PER_HOUR_UNITS,
    costPerMonth: Math.round(perHour * HOURS_PER_MONTH * PER_MONTH_UNITS) / PER_MONTH_UNITS,
  };
}

/** Each part is rounded down, and the units that are left go to those that lost most. */
function apportion(whole: number, parts: readonly number[], units: number): number[] {
  const rows = parts.map((part) => ({ exact: part * units, given: Math.floor(part * units) }));
  const left = rows.reduce((rest, { given }) => rest - given, Math.round(whole * units));
  const neediest = rows.toSorted((a, b) => b.exact - b.given - (a.exact - a.given));
  for (const row of neediest.slice(0, Math.max(0, left))) row.given++;
  return rows.map(({ given }) => given / units);
}

/** Rounds the exact costs per hour of the parts of `whole`, so that they add up to it. */
export function partsOf<T extends { cost: number }>(whole: Amount, parts: readonly T[]): (Omit<T, 'cost'> & Amount)[] {
  const costs = parts.map(({ cost }) => cost);
  const hourly = apportion(whole.costPerHour, costs, PER_HOUR_UNITS);
  const monthly = apportion(
    whole.costPerMonth,
    costs.map((cost) => cost * HOURS_PER_MONTH),
    PER_MONTH_UNITS,
  );
  return parts.map(({ cost: _, ...part }, at) => ({
    ...part,
    costPerHour: hourly[at] ?? 0,
    costPerMonth: monthly[at] ?? 0,
  }));
}

export function less(whole: Amount, part: Amount): Amount {
  return {
    costPerHour: Math.round((whole.costPerHour - part.costPerHour) * PER_HOUR_UNITS) / PER_HOUR_UNITS,
    costPerMonth: Math.round((whole.costPerMonth - part.costPerMonth) * PER_MONTH_UNITS) / PER_MONTH_UNITS,
  };
}
