import type { Budget } from '../market/budget.ts';
import { cheapestOffer } from '../market/sizing.ts';
import { type Bin, binOf, costOf } from '../placing/bin.ts';
import type { Draft } from '../placing/draft.ts';
import { type Item, itemsOf, takeParts } from './items.ts';
import { mergeBins } from './merge.ts';
import { type Batch, loadOf, type Problem, problemsOf } from './problem.ts';
import { solve } from './solve.ts';
import { Work } from './work.ts';

/** Of plans this close in cost, the one with fewer nodes wins. */
const TIE = 0.005;
/** A step is about one look at one item. A small plan gets few, since consolidation makes hundreds of them. */
const STEPS_PER_POD = 6000;
const MAX_STEPS = 12_000_000;
/** How often the rest is packed again after a limit has ruled out a size. */
const MAX_ROUNDS = 24;
/** What an offer may cost more than the one packed for, when a limit rules that one out. */
const SUBSTITUTE_MARKUP = 1.02;

export function workFor({ bins }: Draft): Work {
  return new Work(Math.min(MAX_STEPS, STEPS_PER_POD * podsIn(bins)));
}

function podsIn(bins: readonly Bin[]): number {
  return bins.reduce((sum, { podCount }) => sum + podCount, 0);
}

/** Buys as many of a batch as the limits allow, and takes their pods out of the items. */
function buy(problem: Problem, { pattern, times }: Batch, budget: Budget, markup: number): Bin[] {
  const items = pattern.items.map((number) => problem.items[number] as Item);
  const offers = items.map((item) => item.offers).reduce((common, set) => common.and(set));
  const load = loadOf(problem, pattern);
  const bins: Bin[] = [];
  while (bins.length < times) {
    const offer = cheapestOffer(offers, load, { budget });
    if (!offer || offer.cost > pattern.kind.offer.cost * markup) break;
    budget.exchange(undefined, offer);
    bins.push(
      binOf(
        offer,
        offers,
        items.flatMap((item, at) => takeParts(item, pattern.counts[at] as number)),
      ),
    );
  }
  return bins;
}

/** The same pods on other nodes, or undefined if the limits leave some of them without. */
function repack(bins: readonly Bin[], budget: Budget, work: Work): { bins: Bin[]; premium: number } | undefined {
  let items = itemsOf(bins);
  const packed: Bin[][] = [];
  let premium = 0;
  for (let round = 1; round <= MAX_ROUNDS && items.length > 0; round++) {
    const problems = problemsOf(items, budget, costOf(bins));
    if (!problems) return undefined;
    const markup = round > MAX_ROUNDS / 2 ? Number.POSITIVE_INFINITY : SUBSTITUTE_MARKUP;
    let itemsLeft = items.length;
    for (const problem of problems) {
      const solution = solve(problem, TIE, work.share((0.8 * problem.items.length) / itemsLeft));
      premium += solution.premium;
      for (const batch of solution.batches) packed.push(buy(problem, batch, budget, markup));
      itemsLeft -= problem.items.length;
    }
    items = items.filter(({ count }) => count > 0);
  }
  return items.length === 0 ? { bins: packed.flat(), premium } : undefined;
}

/** Replaces the draft's nodes with cheaper ones for the same pods in the same domains. Says whether it did. */
export function economise(draft: Draft, work: Work): boolean {
  const kept = draft.bins.filter(({ ignoresMinValues }) => ignoresMinValues);
  const before = draft.bins.filter(({ ignoresMinValues }) => !ignoresMinValues);
  if (podsIn(before) < 2) return false;
  const budget = draft.budget.afresh(kept);
  const repacked = repack(before, budget, work);
  if (!repacked) return false;
  const least = Math.min(costOf(repacked.bins), costOf(before));
  const after = mergeBins(
    repacked.bins,
    budget,
    Math.max(0, least * (1 + TIE) - costOf(repacked.bins) - repacked.premium),
  );
  const isClose = (bins: Bin[]): boolean => costOf(bins) <= least * (1 + TIE) + 1e-9;
  const order = after.length - before.length || costOf(after) - costOf(before);
  if (!isClose(after) || (isClose(before) && order >= 0)) return false;
  draft.bins = [...kept, ...after];
  draft.budget = budget;
  return true;
}
