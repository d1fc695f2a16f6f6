// Packing lowers the bill of a draft, and changes no pod's domain. It merges pods into `Item`s and offers into
// `BinType`s, solves that as a bin-packing `Problem` within a bound on `Work`, and buys the result.

import { at } from '../../../base/at.ts';
import type { Headroom } from '../offers/headroom.ts';
import type { NodeOffer } from '../offers/offer.ts';
import type { OfferSet } from '../offers/offer-set.ts';
import { cheapestOffer } from '../offers/sizing.ts';
import { addPods, type Bin, binOf, costOf, hostnameRulesAllow } from '../placing/bin.ts';
import type { Draft } from '../placing/draft.ts';
import { addTo, fitsBoth } from '../vector.ts';
import { type Item, itemsOf, takeParts } from './items.ts';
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
function buy(problem: Problem, { pattern, times }: Batch, headroom: Headroom, markup: number): Bin[] {
  const items = pattern.items.map((number) => at(problem.items, number));
  const offers = items.map((item) => item.offers).reduce((common, set) => common.and(set));
  const load = loadOf(problem, pattern);
  const bins: Bin[] = [];
  let offer: NodeOffer | undefined;
  while (bins.length < times) {
    if (!offer || !headroom.affords(offer)) offer = cheapestOffer(offers, load, { headroom });
    if (!offer || offer.cost > pattern.binType.offer.cost * markup) break;
    headroom.exchange(undefined, offer);
    bins.push(
      binOf(
        offer,
        offers,
        items.flatMap((item, i) => takeParts(item, at(pattern.counts, i))),
      ),
    );
  }
  return bins;
}

interface Repacking {
  bins: Bin[];
  /** With the bins bought. */
  headroom: Headroom;
  /** USD per hour that may have gone on having fewer nodes. */
  premium: number;
}

function chargeForLimits({ binTypes }: Problem, headroom: Headroom, charge: number): void {
  for (const binType of binTypes) binType.cost += charge * headroom.shareOf(binType.offer);
  binTypes.sort((first, second) => first.cost - second.cost);
}

/** Other nodes for pods that now cost `bill`, or undefined if the limits leave some of them without. */
export function packAgain(
  pods: readonly Item[],
  bill: number,
  headroom: Headroom,
  surcharge: number,
  work: Work,
): Repacking | undefined {
  let items = pods;
  const packed: Bin[][] = [];
  let premium = 0;
  for (let round = 1; round <= MAX_ROUNDS && items.length > 0; round++) {
    // A packing that is under way may overdraw the work, since giving up would waste all of it.
    if (round > 1 && work.left < -MAX_STEPS) return undefined;
    const problems = problemsOf(items, headroom, bill);
    if (!problems) return undefined;
    const markup = round > MAX_ROUNDS / 2 ? Number.POSITIVE_INFINITY : SUBSTITUTE_MARKUP;
    let itemsLeft = items.length;
    for (const problem of problems) {
      if (surcharge > 0) chargeForLimits(problem, headroom, surcharge * bill);
      const solution = solve(problem, TIE, work.share((0.9 * problem.items.length) / itemsLeft));
      premium += solution.premium;
      for (const batch of solution.batches) packed.push(buy(problem, batch, headroom, markup));
      itemsLeft -= problem.items.length;
    }
    items = items.filter(({ count }) => count > 0);
  }
  return items.length === 0 ? { bins: packed.flat(), headroom, premium } : undefined;
}

/** Replaces the draft's nodes with cheaper ones for the same pods in the same domains. Says whether it did. */
export function repack(draft: Draft, work: Work): boolean {
  const kept = draft.bins.filter(({ ignoresMinValues }) => ignoresMinValues);
  const before = draft.bins.filter(({ ignoresMinValues }) => !ignoresMinValues);
  if (podsIn(before) < 2) return false;
  let repacked: Repacking | undefined;
  for (const surcharge of SURCHARGES) {
    if (!repacked && !work.isDone)
      repacked = packAgain(itemsOf(before), costOf(before), draft.headroom.afresh(kept), surcharge, work.share(0.8));
  }
  if (!repacked) return false;
  const { headroom } = repacked;
  const least = Math.min(costOf(repacked.bins), costOf(before));
  const after = mergeBins(
    repacked.bins,
    headroom,
    Math.max(0, least * (1 + TIE) - costOf(repacked.bins) - repacked.premium),
  );
  const isClose = (bins: Bin[]): boolean => costOf(bins) <= least * (1 + TIE) + 1e-9;
  const order = after.length - before.length || costOf(after) - costOf(before);
  if (!isClose(after) || (isClose(before) && order >= 0)) return false;
  draft.bins = [...kept, ...after];
  draft.headroom = headroom;
  return true;
}

/** How many of the next smallest nodes each one is tried with. */
const PARTNERS = 12;

function hasRoomWithin(offers: OfferSet, first: Bin, second: Bin, mostCost: number): boolean {
  if (!offers.holdsBoth(first.load, second.load)) return false;
  const { efficient } = offers;
  for (let i = efficient.length - 1; i >= 0; i--) {
    const { cost, room } = efficient[i] as NodeOffer;
    if (cost <= mostCost && fitsBoth(first.load, second.load, room)) return true;
  }
  return false;
}

function mergedBin(first: Bin, second: Bin, headroom: Headroom, mostCost: number): Bin | undefined {
  const offers = first.offers.and(second.offers);
  if (!hasRoomWithin(offers, first, second, mostCost)) return undefined;
  if (!second.parts.every(({ variant }) => hostnameRulesAllow(first, variant, true))) return undefined;
  const load = addTo(first.load.slice(), second.load);
  headroom.exchange(second.offer, undefined);
  const offer = cheapestOffer(offers, load, { headroom, held: first.offer });
  headroom.exchange(undefined, second.offer);
  if (!offer || offer.cost > mostCost) return undefined;
  const bin = binOf(offer, offers, first.parts);
  for (const { variant, offers: allowed, count } of second.parts) {
    for (let pod = 0; variant.hasHostnameRules && pod < count; pod++) {
      if (!hostnameRulesAllow(bin, variant, true)) return undefined;
      addPods(bin, variant, allowed, 1);
    }
    if (!variant.hasHostnameRules) addPods(bin, variant, allowed, count);
  }
  return bin;
}

/** Joins nodes in pairs, the smallest first, for at most `allowance` USD per hour in all. Changes the headroom. */
function mergeBins(bins: readonly Bin[], headroom: Headroom, allowance: number): Bin[] {
  let left = allowance + 1e-9;
  let current = [...bins];
  for (let before = Number.POSITIVE_INFINITY; current.length < before; ) {
    before = current.length;
    const waiting: (Bin | undefined)[] = current.sort((first, second) => first.offer.index - second.offer.index);
    current = [];
    waiting.forEach((first, i) => {
      let bin = first;
      for (let next = i + 1; first && bin === first && next <= i + PARTNERS; next++) {
        const second = waiting[next];
        const merged = second && mergedBin(first, second, headroom, first.offer.cost + second.offer.cost + left);
        if (!merged) continue;
        left -= Math.max(0, merged.offer.cost - first.offer.cost - second.offer.cost);
        headroom.exchange(second.offer, undefined);
        headroom.exchange(first.offer, merged.offer);
        waiting[next] = undefined;
        bin = merged;
      }
      if (bin) current.push(bin);
    });
  }
  return current;
}
