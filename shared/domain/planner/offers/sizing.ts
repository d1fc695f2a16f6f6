import { remembered } from '../../../base/memo.ts';
import type { Requirement } from '../../model/pod-shape.ts';
import { fits, type Vector } from '../vector.ts';
import type { Budget } from './budget.ts';
import { type Offer, offerLabel, type PoolTemplate } from './offer.ts';
import type { OfferSet } from './offer-set.ts';

const flexibilityRules = new WeakMap<PoolTemplate, Requirement[]>();

export function minValuesOf(pool: PoolTemplate): Requirement[] {
  return remembered(flexibilityRules, pool, () => pool.requirements.filter(({ minValues = 1 }) => minValues > 1));
}

/** A claim stays in its pool and keeps its custom labels, whichever of its offerings it gets. */
export function isSibling(offer: Offer, other: Offer): boolean {
  return offer.pool === other.pool && offer.custom === other.custom;
}

/** The `minValues` requirement that the offer and its siblings with room for the load fail to span. */
export function unmetMinValues(offer: Offer, offers: OfferSet, load: Vector): Requirement | undefined {
  return minValuesOf(offer.pool).find(({ key, minValues = 1 }) => {
    const values = new Set<string>();
    const { members } = offers;
    // The dearest are the likeliest to have room.
    for (let at = members.length - 1; at >= 0 && values.size < minValues; at--) {
      const other = members[at] as Offer;
      const value = isSibling(offer, other) && fits(load, other.room) ? offerLabel(other, key) : undefined;
      if (value !== undefined) values.add(value);
    }
    return values.size < minValues;
  });
}

export interface Purchase {
  budget: Budget;
  /** The offer that this one would replace. */
  held?: Offer;
  ignoresMinValues?: boolean;
}

/** The cheapest offer that holds the load and may be bought. */
export function cheapestOffer(offers: OfferSet, load: Vector, purchase: Purchase): Offer | undefined {
  if (!offers.holds(load)) return undefined;
  const { budget, held, ignoresMinValues } = purchase;
  const best = offers.efficient.find((offer) => fits(load, offer.room)) as Offer;
  const isPlain = ignoresMinValues || minValuesOf(best.pool).length === 0;
  if (isPlain && budget.affords(best, held)) return best;
  if (!held && !budget.bestBuys(offers).some(({ room }) => fits(load, room))) return undefined;
  const inflexible: Offer[] = [];
  return offers.members.find((offer) => {
    if (offer.index < best.index || !fits(load, offer.room) || !budget.affords(offer, held)) return false;
    if (ignoresMinValues) return true;
    if (inflexible.some((other) => isSibling(offer, other))) return false;
    if (!unmetMinValues(offer, offers, load)) return true;
    inflexible.push(offer);
    return false;
  });
}
