// What commitments have paid for is used first. The draft is made at list prices, and its pods then move to prepaid
// sizes, within their domains, as far as that lowers what is still to be paid.

import { at } from '../../base/at.ts';
import { type Balance, drawDown } from '../catalogue/commitments.ts';
import type { Prepaid } from '../catalogue/prepaid.ts';
import type { Headroom } from './offers/headroom.ts';
import { billedAs, type NodeOffer } from './offers/offer.ts';
import type { OfferSet } from './offers/offer-set.ts';
import { cheapestOffer } from './offers/sizing.ts';
import { correctedValues, packGreedily } from './packing/greedy.ts';
import { type Item, itemsOf, takeParts } from './packing/items.ts';
import type { Stock } from './packing/knapsack.ts';
import { loadOf, type Pattern, problemsOf, valueOfPattern } from './packing/problem.ts';
import { packAgain, workFor } from './packing/repack.ts';
import { fullStock, type Search, startSearch, takeFromStock, timesInStock } from './packing/search.ts';
import type { Work } from './packing/work.ts';
import { type Bin, binOf, costOf, dueFor } from './placing/bin.ts';
import type { Draft } from './placing/draft.ts';

const ROUNDING = 1e-9;

/** A commitment while nodes are being bought on it. */
class Allowance {
  readonly offers: OfferSet;
  readonly #balance: Balance;
  #left: number;

  constructor(balance: Balance, { offerIndex }: Draft) {
    this.#balance = balance;
    this.#left = balance.left;
    this.offers = offerIndex.sets.all.where((offer) => !offer.offering.unpriced && this.#usedBy(offer) > 0);
  }

  get isSpent(): boolean {
    return this.#left <= ROUNDING;
  }

  /** How many such nodes it covers. May be less than one. */
  nodesOf(offer: NodeOffer): number {
    return this.#left / this.#usedBy(offer) + ROUNDING;
  }

  /** What each unit of it saves, when it goes on this offer for pods that cost `worth` elsewhere. */
  yieldOf(offer: NodeOffer, worth: number): number {
    if (this.isSpent) return 0;
    const share = Math.min(1, this.nodesOf(offer));
    return (worth - offer.cost + share * offer.offering.price) / (share * this.#usedBy(offer));
  }

  spend(offer: NodeOffer): void {
    this.#left = Math.max(0, this.#left - this.#usedBy(offer));
  }

  #usedBy(offer: NodeOffer): number {
    return this.#balance.usedBy(billedAs(offer));
  }
}

/** What each item costs at list prices, with its share of the room that it leaves idle. */
function worthOf(items: readonly Item[], work: Work): Map<Item, number> {
  const worth = new Map<Item, number>();
  for (const problem of problemsOf(items, undefined, Infinity) ?? []) {
    const search = startSearch(problem);
    const values = correctedValues(search.worth, packGreedily(search, fullStock(problem), search.worth, work), 1);
    for (const [i, item] of problem.items.entries()) worth.set(item, at(values, i));
  }
  return worth;
}

/** The filling that saves most for each unit of the commitment, or one that takes all that is left for free. */
function bestFilling(
  search: Search,
  stock: Stock,
  values: number[],
  allowance: Allowance,
  work: Work,
): Pattern | undefined {
  const total = stock.left.reduce((sum, count) => sum + count, 0);
  let best: Pattern | undefined;
  let bestYield = ROUNDING;
  for (const binType of search.problem.binTypes) {
    const pattern = search.knapsack.fill(binType, values, stock, work);
    if (!pattern) continue;
    const yielded = allowance.yieldOf(binType.offer, valueOfPattern(pattern, values));
    const takesAll = pattern.counts.reduce((sum, count) => sum + count, 0) === total;
    if (takesAll && yielded > 0 && allowance.nodesOf(binType.offer) >= 1) return pattern;
    if (yielded > bestYield) [best, bestYield] = [pattern, yielded];
  }
  return best;
}

/** Buys nodes on one commitment, and takes their pods out of the items. */
function fill(worth: ReadonlyMap<Item, number>, allowance: Allowance, headroom: Headroom, work: Work): Bin[] {
  const origins = new Map<Item, Item>();
  const affordable = allowance.offers.where((offer) => headroom.affords(offer));
  for (const item of worth.keys()) {
    const offers = item.offers.and(affordable);
    if (item.count > 0 && offers.holds(item.size)) origins.set({ ...item, offers }, item);
  }
  const bins: Bin[] = [];
  for (const problem of problemsOf([...origins.keys()], headroom, Infinity) ?? []) {
    const [search, stock] = [startSearch(problem), fullStock(problem)];
    const items = problem.items.map((item) => origins.get(item) ?? item);
    const values = items.map((item) => worth.get(item) ?? 0);
    while (!allowance.isSpent && !work.isDone) {
      const pattern = bestFilling(search, stock, values, allowance, work);
      if (!pattern) break;
      const offers = pattern.items.map((i) => at(items, i).offers).reduce((common, set) => common.and(set));
      const offer = cheapestOffer(offers.and(allowance.offers), loadOf(problem, pattern), { headroom });
      if (!offer) break;
      do {
        const parts = pattern.items.flatMap((i, place) => takeParts(at(items, i), at(pattern.counts, place)));
        bins.push(binOf(offer, offers, parts));
        takeFromStock(stock, { pattern, times: 1 });
        headroom.exchange(undefined, offer);
        allowance.spend(offer);
      } while (timesInStock(pattern, stock) > 0 && allowance.nodesOf(offer) >= 1 && headroom.affords(offer));
    }
  }
  return bins;
}

/** The same pods, packed on prepaid sizes first and on the cheapest after. Undefined when that finds nothing. */
function packedAfresh(draft: Draft, prepaid: Prepaid): Bin[] | undefined {
  const kept = draft.bins.filter(({ ignoresMinValues }) => ignoresMinValues);
  const items = itemsOf(draft.bins.filter(({ ignoresMinValues }) => !ignoresMinValues));
  const headroom = draft.headroom.afresh(kept);
  const work = workFor(draft);
  const worth = worthOf(items, work.share(0.3));
  const bought: Bin[] = [];
  for (const index of prepaid.balances.keys()) {
    const balance = at(
      drawDown(
        prepaid.balances,
        bought.map(({ offer }) => billedAs(offer)),
      ).left,
      index,
    );
    const allowance = new Allowance(balance, draft);
    // A savings plan covers any size, so it changes nothing for pods that are on-demand already.
    if (
      allowance.isSpent ||
      draft.bins.every(({ offer }) => balance.commitment.spec.savingsPlan && allowance.offers.has(offer))
    )
      continue;
    bought.push(...fill(worth, allowance, headroom, work));
  }
  if (bought.length === 0) return undefined;
  const others = items.filter(({ count }) => count > 0);
  const rest = packAgain(others, costOf(draft.bins), headroom, 0, workFor(draft));
  return rest && [...kept, ...bought, ...rest.bins];
}

/** The same nodes, each on a prepaid size where one holds its pods and that saves. */
function resized(bins: readonly Bin[], draft: Draft, prepaid: Prepaid): Bin[] {
  const result = bins.map((bin) => ({ ...bin }));
  const headroom = draft.headroom.afresh(bins);
  let billed = result;
  for (const balance of prepaid.balances) {
    const allowance = new Allowance(balance, draft);
    const covered = new Set<Bin>();
    const cover = (bin: Bin): void => {
      allowance.spend(bin.offer);
      covered.add(bin);
    };
    for (const bin of billed) if (!allowance.isSpent && allowance.offers.has(bin.offer)) cover(bin);
    if (!allowance.isSpent) {
      const changes = billed.flatMap((bin) => {
        const terms = { headroom, held: bin.offer, ignoresMinValues: bin.ignoresMinValues };
        const offer = covered.has(bin) ? undefined : cheapestOffer(bin.offers.and(allowance.offers), bin.load, terms);
        return offer ? { bin, offer, yielded: allowance.yieldOf(offer, bin.offer.cost) } : [];
      });
      for (const { bin, offer } of changes.sort((first, second) => second.yielded - first.yielded)) {
        if (allowance.yieldOf(offer, bin.offer.cost) <= ROUNDING || !headroom.affords(offer, bin.offer)) continue;
        headroom.exchange(bin.offer, offer);
        bin.offer = offer;
        cover(bin);
      }
    }
    billed = billed.filter((bin) => !covered.has(bin));
  }
  return result;
}

/** The draft with the nodes that add least to the bill. `mayRepack` is false when each pod must stay on its node. */
export function usePrepaid(draft: Draft, mayRepack: boolean): Draft {
  const { prepaid } = draft.input;
  if (!prepaid || draft.bins.length === 0 || prepaid.balances.every(({ left }) => left === 0)) return draft;
  const packings = [draft.bins, (mayRepack && packedAfresh(draft, prepaid)) || undefined].flatMap((bins) =>
    bins ? [resized(bins, draft, prepaid)] : [],
  );
  const best = packings.reduce(
    (least, bins) => (dueFor(bins, prepaid) < dueFor(least, prepaid) - ROUNDING ? bins : least),
    draft.bins,
  );
  const covers = prepaid.coverOf(best.map(({ offer }) => billedAs(offer)));
  const bins = best.map((bin, i) => ({ ...bin, isPrepaid: at(covers, i) > 0 }));
  return { ...draft, bins, headroom: draft.headroom.afresh(bins) };
}
