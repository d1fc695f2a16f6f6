import { z } from 'zod';

export const amountsSchema = z.record(z.string(), z.number());

/** Whole amounts by resource name: millicores for `cpu`, bytes for `memory`, a count for `pods` and devices. */
export type Resources = Readonly<Record<string, number>>;

/** How many pods of each shape, by shape id. */
export type ShapeCounts = Readonly<Record<string, number>>;

type Amounts = Readonly<Record<string, number>>;

/** `base + times * extra`, for resources and shape counts alike. */
export function addAmounts(base: Amounts, extra: Amounts, times = 1): Record<string, number> {
  const sum = { ...base };
  for (const [name, amount] of Object.entries(extra)) sum[name] = (sum[name] ?? 0) + amount * times;
  return sum;
}

/** What `base` has beyond `taken`. Entries that reach zero are left out. */
export function amountsBeyond(base: Amounts, taken: Amounts): Record<string, number> {
  const rest: Record<string, number> = {};
  for (const [name, amount] of Object.entries(base)) {
    const left = amount - (taken[name] ?? 0);
    if (left > 0) rest[name] = left;
  }
  return rest;
}

export function maxAmounts(first: Amounts, second: Amounts): Record<string, number> {
  const larger = { ...first };
  for (const [name, amount] of Object.entries(second)) larger[name] = Math.max(larger[name] ?? 0, amount);
  return larger;
}

export function fitsWithin(requests: Resources, available: Resources): boolean {
  return Object.entries(requests).every(([name, amount]) => amount <= (available[name] ?? 0));
}

export function totalCount(counts: ShapeCounts): number {
  return Object.values(counts).reduce((sum, count) => sum + count, 0);
}

/** From 0 to 1. A node that is full in one resource may still be the wrong shape, so cpu and memory count too. */
export function idleShare(requests: Resources, allocatable: Resources): number {
  const shareOf = (resource: string): number => (requests[resource] ?? 0) / (allocatable[resource] || 1);
  const fullest = Math.max(0, ...Object.keys(requests).map(shareOf));
  return Math.max(0, 1 - (2 * fullest + shareOf('cpu') + shareOf('memory')) / 4);
}

export function requestsOf(pods: ShapeCounts, shapes: Readonly<Record<string, { requests: Resources }>>): Resources {
  const sum: Record<string, number> = {};
  for (const id in pods) {
    const requests = shapes[id]?.requests;
    for (const name in requests) sum[name] = (sum[name] ?? 0) + (requests[name] ?? 0) * (pods[id] ?? 0);
  }
  return sum;
}
