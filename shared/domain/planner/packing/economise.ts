import type { Budget } from '../offers/budget.ts';
import type { Offer } from '../offers/offer.ts';
import { cheapestOffer } from '../offers/sizing.ts';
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
const STEPS_PER_POD = 15_000;
const MAX_STEPS = 11_000_000;
/** How often the rest is packed again after a limit has ruled out a size. */
const MAX_ROUNDS = 24;
/** What an offer may cost more than the one packed for, when a limit rules that one out. */
const SUBSTITUTE_MARKUP = 1.02;

/** When the cheapest packing breaks a limit, using all of the limit is charged at these multiples of the bill. */
const SURCHARGES = [0, 0.5, 5];

export function workFor({ bins, input }: Draft): Work {
  return new Work(Math.min(MAX_STEPS, STEPS_PER_POD * podsIn(bins)) * (input.settings.effort ?? 1));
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
  let offer: Offer | undefined;
  while (bins.length < times) {
    if (!offer || !budget.affords(offer)) offer = cheapestOffer(offers, load, { budget });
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

interface Repacking {
  bins: Bin[];
  /** With the bins bought. */
  budget: Budget;
  /** USD per hour that may have gone on having fewer nodes. */
  premium: number;
}

function chargeForLimits({ kinds }: Problem, budget: Budget, charge: number): void {
  for (const kind of kinds) kind.cost += charge * budget.shareOf(kind.offer);
  kinds.sort((first, second) => first.cost - second.cost);
}

/** The same pods on other nodes, or undefined if the limits leave some of them without. */
function repack(bins: readonly Bin[], budget: Budget, surcharge: number, work: Work): Repacking | undefined {
  let items = itemsOf(bins);
  const packed: Bin[][] = [];
  let premium = 0;
  for (let round = 1; round <= MAX_ROUNDS && items.length > 0; round++) {
    // A packing that is under way may overdraw the work, since giving up would waste all of it.
    if (round > 1 && work.left < -MAX_STEPS) return undefined;
    const problems = problemsOf(items, budget, costOf(bins));
    if (!problems) return undefined;
    const markup = round > MAX_ROUNDS / 2 ? Number.POSITIVE_INFINITY : SUBSTITUTE_MARKUP;
    let itemsLeft = items.length;
    for (const problem of problems) {
      if (surcharge > 0) chargeForLimits(problem, budget, surcharge * costOf(bins));
      const solution = solve(problem, TIE, work.share((0.9 * problem.items.length) / itemsLeft));
      premium += solution.premium;
      for (const batch of solution.batches) packed.push(buy(problem, batch, budget, markup));
      itemsLeft -= problem.items.length;
    }
    items = items.filter(({ count }) => count > 0);
  }
  return items.length === 0 ? { bins: packed.flat(), budget, premium } : undefined;
}

/** Replaces the draft's nodes with cheaper ones for the same pods in the same domains. Says whether it did. */
export function economise(draft: Draft, work: Work): boolean {
  const kept = draft.bins.filter(({ ignoresMinValues }) => ignoresMinValues);
  const before = draft.bins.filter(({ ignoresMinValues }) => !ignoresMinValues);
  if (podsIn(before) < 2) return false;
  let repacked: Repacking | undefined;
  for (const surcharge of SURCHARGES) {
    if (!repacked && !work.isDone) repacked = repack(before, draft.budget.afresh(kept), surcharge, work.share(0.8));
  }
  if (!repacked) return false;
  const { budget } = repacked;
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
