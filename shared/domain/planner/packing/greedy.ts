import type { Stock } from './knapsack.ts';
import { type Batch, type BinType, costOfBatches, type Pattern, rightSized, valueOfPattern } from './problem.ts';
import { copyStock, type Search, takeFromStock, timesInStock } from './search.ts';
import type { Work } from './work.ts';

/** A pattern this close to the best that another bin type last gave is taken without trying that bin type again. */
const CLOSE_ENOUGH = 0.998;
/** The same once the work is done, when all that matters is to finish. */
const HURRIED = 0.9;

/** All of the stock on one node, if no rule by hostname is in the way. */
function asOneNode({ problem }: Search, { live, left }: Stock): Pattern | undefined {
  if (live.length > 256 || live.some((item) => problem.items[item]?.caps.length)) return undefined;
  return rightSized(problem, { items: live.slice(), counts: live.map((item) => left[item] as number) });
}

/** `yields` holds each bin type's last value per dollar, which only falls as the stock runs down. */
function bestPattern(search: Search, stock: Stock, values: number[], yields: number[], work: Work): Pattern {
  const { problem, knapsack } = search;
  const tried = new Set<number>();
  let best: Pattern | undefined;
  let bestYield = 0;
  for (;;) {
    let next = -1;
    let nextYield = bestYield / (work.isDone ? HURRIED : CLOSE_ENOUGH);
    for (let at = yields.length - 1; at >= 0; at--) {
      if ((yields[at] as number) <= nextYield || tried.has(at)) continue;
      next = at;
      nextYield = yields[at] as number;
    }
    work.spend(yields.length / 4);
    if (next < 0) return rightSized(problem, best as Pattern) as Pattern;
    tried.add(next);
    const binType = problem.binTypes[next] as BinType;
    const pattern = knapsack.fill(binType, values, stock, work);
    yields[next] = pattern ? valueOfPattern(pattern, values) / Math.max(binType.cost, 1e-9) : 0;
    if ((yields[next] as number) > bestYield) [best, bestYield] = [pattern, yields[next] as number];
  }
}

/** Packs all of the stock, always buying the node with the most value per dollar. Every value must be above zero. */
export function packGreedily(search: Search, start: Stock, values: number[], work: Work): Batch[] {
  const stock = copyStock(start);
  const yields = search.problem.binTypes.map(() => Number.POSITIVE_INFINITY);
  const batches: Batch[] = [];
  let spent = 0;
  let shortcut: { after: number; pattern: Pattern; cost: number } | undefined;
  while (stock.live.length > 0) {
    const last = asOneNode(search, stock);
    if (last && spent + last.binType.cost < (shortcut?.cost ?? Number.POSITIVE_INFINITY)) {
      shortcut = { after: batches.length, pattern: last, cost: spent + last.binType.cost };
    }
    const pattern = bestPattern(search, stock, values, yields, work);
    const batch = { pattern, times: timesInStock(pattern, stock) };
    takeFromStock(stock, batch);
    batches.push(batch);
    spent += costOfBatches([batch]);
  }
  if (!shortcut || shortcut.cost > spent) return batches;
  return [...batches.slice(0, shortcut.after), { pattern: shortcut.pattern, times: 1 }];
}

/** Moves each item's value towards its share of what its nodes cost, so that awkward items go earlier next time. */
export function correctedValues(values: readonly number[], batches: readonly Batch[], step: number): number[] {
  const paid = values.map(() => 0);
  const packed = values.map(() => 0);
  for (const { pattern, times } of batches) {
    const markup = pattern.binType.cost / valueOfPattern(pattern, values);
    pattern.items.forEach((item, at) => {
      const count = (pattern.counts[at] as number) * times;
      paid[item] = (paid[item] as number) + markup * count;
      packed[item] = (packed[item] as number) + count;
    });
  }
  return values.map((value, item) =>
    packed[item] ? Math.max(1e-8, value * (1 - step + (step * (paid[item] as number)) / packed[item])) : value,
  );
}
