import type { Budget } from '../offers/budget.ts';
import type { Offer } from '../offers/offer.ts';
import type { OfferSet } from '../offers/offer-set.ts';
import { cheapestOffer } from '../offers/sizing.ts';
import { addPods, type Bin, binOf, tallyAllows } from '../placing/bin.ts';
import { addTo, fitsBoth } from '../vector.ts';

/** How many of the next smallest nodes each one is tried with. */
const PARTNERS = 12;

function hasRoomWithin({ efficient }: OfferSet, first: Bin, second: Bin, mostCost: number): boolean {
  for (let at = efficient.length - 1; at >= 0; at--) {
    const { cost, room } = efficient[at] as Offer;
    if (cost <= mostCost && fitsBoth(first.load, second.load, room)) return true;
  }
  return false;
}

function mergedBin(first: Bin, second: Bin, budget: Budget, mostCost: number): Bin | undefined {
  const offers = first.offers.and(second.offers);
  if (!hasRoomWithin(offers, first, second, mostCost)) return undefined;
  if (!second.parts.every(({ variant }) => tallyAllows(first, variant, true))) return undefined;
  const load = addTo(first.load.slice(), second.load);
  budget.exchange(second.offer, undefined);
  const offer = cheapestOffer(offers, load, { budget, held: first.offer });
  budget.exchange(undefined, second.offer);
  if (!offer || offer.cost > mostCost) return undefined;
  const bin = binOf(offer, offers, first.parts);
  for (const { variant, offers: allowed, count } of second.parts) {
    for (let pod = 0; variant.usesTally && pod < count; pod++) {
      if (!tallyAllows(bin, variant, true)) return undefined;
      addPods(bin, variant, allowed, 1);
    }
    if (!variant.usesTally) addPods(bin, variant, allowed, count);
  }
  return bin;
}

/** Joins nodes in pairs, the smallest first, for at most `allowance` USD per hour in all. Changes the budget. */
export function mergeBins(bins: readonly Bin[], budget: Budget, allowance: number): Bin[] {
  let left = allowance + 1e-9;
  let current = [...bins];
  for (let before = Number.POSITIVE_INFINITY; current.length < before; ) {
    before = current.length;
    const waiting: (Bin | undefined)[] = current.sort((first, second) => first.offer.index - second.offer.index);
    current = [];
    waiting.forEach((first, at) => {
      let bin = first;
      for (let next = at + 1; first && bin === first && next <= at + PARTNERS; next++) {
        const second = waiting[next];
        const merged = second && mergedBin(first, second, budget, first.offer.cost + second.offer.cost + left);
        if (!merged) continue;
        left -= Math.max(0, merged.offer.cost - first.offer.cost - second.offer.cost);
        budget.exchange(second.offer, undefined);
        budget.exchange(first.offer, merged.offer);
        waiting[next] = undefined;
        bin = merged;
      }
      if (bin) current.push(bin);
    });
  }
  return current;
}
