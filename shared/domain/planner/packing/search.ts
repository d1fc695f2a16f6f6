import { at } from '../../../base/at.ts';
import { dot, timesInto } from '../vector.ts';
import { Knapsack, type Stock } from './knapsack.ts';
import type { Batch, Pattern, Problem } from './problem.ts';
import { resourcePrices } from './resource-prices.ts';
import { evenSequence } from './work.ts';

/** What every stage of solving one problem shares. */
export interface Search {
  problem: Problem;
  knapsack: Knapsack;
  chance: () => number;
  /** By item: a first guess at what it costs to run, always above zero. */
  worth: number[];
}

/** How much of an item's first worth is what it would cost on nodes of its own. */
const ALONE_SHARE = 0.1;

export function startSearch(problem: Problem): Search {
  const { items, binTypes } = problem;
  const prices = resourcePrices(items, binTypes);
  const worth = items.map(({ size }, i) => {
    let alone = Number.POSITIVE_INFINITY;
    for (const { cost, room, takes } of binTypes) if (takes[i]) alone = Math.min(alone, cost / timesInto(size, room));
    return Math.max(1e-8, dot(prices, size) * (1 - ALONE_SHARE) + alone * ALONE_SHARE);
  });
  return { problem, knapsack: new Knapsack(problem), chance: evenSequence(), worth };
}

export function fullStock({ items }: Problem): Stock {
  return { left: items.map(({ count }) => count), live: items.map((_, i) => i) };
}

export function copyStock({ left, live }: Stock): Stock {
  return { left: left.slice(), live: live.slice() };
}

/** How often the stock could fill a pattern. */
export function timesInStock({ items, counts }: Pattern, { left }: Stock): number {
  return items.reduce(
    (times, item, i) => Math.min(times, Math.floor(at(left, item) / at(counts, i))),
    Number.POSITIVE_INFINITY,
  );
}

export function takeFromStock(stock: Stock, { pattern: { items, counts }, times }: Batch): void {
  const { left } = stock;
  items.forEach((item, i) => {
    left[item] = at(left, item) - at(counts, i) * times;
  });
  // One splice for them all, since each moves the whole list.
  const { live } = stock;
  const spent = items.filter((item) => left[item] === 0);
  const end = spent.reduce((last, item) => Math.max(last, live.indexOf(item) + 1), 0);
  let kept = 0;
  for (let i = 0; i < end; i++) {
    const item = live[i] as number;
    if (left[item] !== 0 || !spent.includes(item)) live[kept++] = item;
  }
  if (kept < end) live.splice(kept, end - kept);
}

/** The pattern without what the stock no longer has. */
export function clipped(pattern: Pattern, stock: Stock): Pattern | undefined {
  if (timesInStock(pattern, stock) > 0) return pattern;
  const counts = pattern.items.map((item, i) => Math.min(at(pattern.counts, i), at(stock.left, item)));
  const items = pattern.items.filter((_, i) => counts[i] !== 0);
  return items.length > 0
    ? { binType: pattern.binType, items, counts: counts.filter((count) => count > 0) }
    : undefined;
}
