import { at } from '../../../base/at.ts';
import { isTiny, packExactly } from './exact.ts';
import { correctedValues, packGreedily } from './greedy.ts';
import type { Stock } from './knapsack.ts';
import { type Batch, costOfBatches, type Pattern, type Problem, rightSized, valueOfPattern } from './problem.ts';
import { MAX_ROWS, type Relaxation, relax } from './relaxation.ts';
import { clipped, fullStock, type Search, startSearch, takeFromStock, timesInStock } from './search.ts';
import type { Work } from './work.ts';

/** A packing this close to its relaxation is not worth more work. */
const GOOD_ENOUGH = 1.001;
/** About what the linear program takes, for each cell of its basis. With less, the work is better spent elsewhere. */
const STEPS_PER_CELL = 1200;
const MAX_CORRECTIONS = 12;
/** The most nodes that are repacked at once. */
const NEIGHBOURHOOD = 4;
/** Repacking ends after this many tries in a row, for each different node, that gained nothing. */
const PATIENCE = 12;

interface Packing {
  batches: Batch[];
  /** By item, all above zero. */
  values: number[];
  /** No packing is likely to cost less. */
  floor: number;
  /** Those met on the way. */
  patterns: Pattern[];
}

/** Dual values may be zero, and an item of no value would never be packed. */
function blended({ worth }: Search, { values }: Relaxation): number[] {
  return worth.map((value, item) => 0.95 * at(values, item) + 0.05 * value);
}

/** Buys the whole part of each pattern in use, or else one of the most used. */
function roundDown({ problem }: Search, { uses }: Relaxation, stock: Stock): Batch[] {
  const ranked = uses.toSorted((first, second) => second.level - first.level);
  const batches: Batch[] = [];
  for (const { source, level } of ranked) {
    const contents = clipped(source, stock);
    const wanted = Math.max(Math.floor(level + 1e-3), batches.length === 0 ? 1 : 0);
    if (!contents || wanted === 0) continue;
    const batch = {
      pattern: rightSized(problem, contents) as Pattern,
      times: Math.min(wanted, timesInStock(contents, stock)),
    };
    takeFromStock(stock, batch);
    batches.push(batch);
  }
  return batches;
}

/** Rounds the relaxation down and solves again for the rest, finishing each step greedily and keeping the best. */
function dive(search: Search, start: Packing, work: Work): Packing {
  const stock = fullStock(search.problem);
  let { batches } = start;
  let relaxation = relax(search, stock, start.patterns, work.share(0.6));
  // A relaxation that ran out of work says nothing of how low a packing can go.
  const floor = relaxation.isSolved ? relaxation.cost : 0;
  const values = blended(search, relaxation);
  const bought: Batch[] = [];
  while (costOfBatches(batches) > floor * GOOD_ENOUGH) {
    bought.push(...roundDown(search, relaxation, stock));
    const rest = packGreedily(search, stock, blended(search, relaxation), work);
    if (costOfBatches(bought) + costOfBatches(rest) < costOfBatches(batches)) batches = [...bought, ...rest];
    if (stock.live.length === 0 || work.isDone) break;
    const known = [...relaxation.uses.map(({ source }) => source), ...rest.map(({ pattern }) => pattern)];
    relaxation = relax(search, stock, known, work.share(0.25));
    if (relaxation.isSolved && costOfBatches(bought) + relaxation.cost >= costOfBatches(batches)) break;
  }
  return batches === start.batches ? { ...start, floor } : { batches, values, floor, patterns: [] };
}

/** Orders the items so that any window of them is a fair sample of the pods. */
function mixedStock({ problem, chance }: Search): Stock {
  const { left } = fullStock(problem);
  const keys = problem.items.map(({ count }) => count * chance());
  return { left, live: [...left.keys()].sort((a, b) => at(keys, b) - at(keys, a)) };
}

/** Packs greedily again and again, each time with values learnt from the last. */
function correct(search: Search, first: Batch[], work: Work): Packing {
  const stock = mixedStock(search);
  let values = search.worth;
  let last = first;
  const patterns = first.map(({ pattern }) => pattern);
  let best = { batches: last, values, floor: 0, patterns };
  for (let pass = 0; pass < MAX_CORRECTIONS && !work.isDone; pass++) {
    values = correctedValues(values, last, 0.7);
    last = packGreedily(search, stock, values, work);
    for (const { pattern } of last) patterns.push(pattern);
    if (costOfBatches(last) < costOfBatches(best.batches)) best = { ...best, batches: last, values };
  }
  return best;
}

function stockOf({ problem }: Search, patterns: readonly Pattern[]): Stock {
  const left = problem.items.map(() => 0);
  for (const { items, counts } of patterns) {
    items.forEach((item, i) => {
      left[item] = at(left, item) + at(counts, i);
    });
  }
  return { left, live: [...new Set(patterns.flatMap(({ items }) => items))] };
}

/** Empties a few nodes at a time, wasteful ones most often, and keeps a repacking that costs no more. */
function polish(search: Search, packing: Packing, work: Work): Batch[] {
  const { chance } = search;
  const { values, floor } = packing;
  const ranked = (batch: Batch): Batch & { waste: number } => ({
    ...batch,
    waste: batch.pattern.binType.cost - valueOfPattern(batch.pattern, values),
  });
  let batches = packing.batches.map(ranked);
  for (let misses = 0; misses < PATIENCE * (batches.length + 1) && !work.isDone; misses++) {
    if (costOfBatches(batches) <= floor * GOOD_ENOUGH) break;
    batches.sort((first, second) => second.waste - first.waste);
    const emptied: Batch[] = [];
    for (let wanted = 2 + Math.floor(chance() * (NEIGHBOURHOOD - 1)); wanted > 0 && batches.length > 0; wanted--) {
      const i = Math.floor(chance() ** (emptied.length === 0 ? 3 : 1.5) * batches.length);
      const batch = at(batches, i);
      emptied.push({ pattern: batch.pattern, times: 1 });
      if (--batch.times === 0) batches.splice(i, 1);
    }
    const noise = 0.3 * chance();
    const stock = stockOf(
      search,
      emptied.map(({ pattern }) => pattern),
    );
    const shaken = values.slice();
    for (const item of stock.live) shaken[item] = at(values, item) * (1 + noise * chance());
    const repacked = packGreedily(search, stock, shaken, work);
    const saving = costOfBatches(emptied) - costOfBatches(repacked);
    if (saving > 1e-9) misses = 0;
    batches = [...batches, ...(saving > -1e-9 ? repacked : emptied).map(ranked)];
    work.spend(batches.length + values.length / 4);
  }
  return batches;
}

function nodesIn(batches: readonly Batch[]): number {
  return batches.reduce((sum, { times }) => sum + times, 0);
}

export interface Solution {
  /** The least wasteful first. */
  batches: Batch[];
  /** USD per hour that may have gone on having fewer nodes. */
  premium: number;
}

/**
 * Nodes for all of a problem's items. Each node is charged a toll, which comes to the share `tie` of a first
 * packing's cost, so that a packing with fewer nodes wins if it costs hardly more. Changes the bin types' costs.
 */
export function solve(problem: Problem, tie: number, work: Work): Solution {
  if (isTiny(problem)) return { batches: packExactly(problem), premium: 0 };
  const search = startSearch(problem);
  const first = packGreedily(search, mixedStock(search), search.worth, work);
  const toll = (tie * costOfBatches(first)) / nodesIn(first);
  for (const binType of problem.binTypes) binType.cost += toll;
  const { length: rows } = problem.items;
  const isSmall = rows <= MAX_ROWS && work.left >= rows * rows * STEPS_PER_CELL;
  const corrected = correct(search, first, work.share(isSmall ? 0.15 : 0.6));
  const packing = isSmall ? dive(search, corrected, work.share(0.7)) : corrected;
  const yieldOf = ({ pattern }: Batch): number =>
    valueOfPattern(pattern, packing.values) / Math.max(pattern.binType.cost, 1e-9);
  const batches = polish(search, packing, work).sort((a, b) => yieldOf(b) - yieldOf(a));
  return { batches, premium: toll * Math.max(0, nodesIn(first) - nodesIn(batches)) };
}
