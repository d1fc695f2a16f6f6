import { at } from '../../../base/at.ts';
import { remembered } from '../../../base/memo.ts';
import type { Requirement } from '../../model/pod-shape.ts';
import { fits, type Vector } from '../vector.ts';
import type { Headroom } from './headroom.ts';
import { type NodeOffer, offerLabel, type PoolTemplate } from './offer.ts';
import type { OfferSet } from './offer-set.ts';

const flexibilityRules = new WeakMap<PoolTemplate, Requirement[]>();

export function minValuesOf(pool: PoolTemplate): Requirement[] {
  return remembered(flexibilityRules, pool, () => pool.requirements.filter(({ minValues = 1 }) => minValues > 1));
}

/** A claim stays in its pool and keeps its custom labels, whichever of its offerings it gets. */
export function isSibling(offer: NodeOffer, other: NodeOffer): boolean {
  return offer.pool === other.pool && offer.custom === other.custom;
}

/** The `minValues` requirement that the offer and its siblings with room for the load fail to span. */
export function unmetMinValues(offer: NodeOffer, offers: OfferSet, load: Vector): Requirement | undefined {
  return minValuesOf(offer.pool).find(({ key, minValues = 1 }) => {
    const values = new Set<string>();
    const { members } = offers;
    // The dearest are the likeliest to have room.
    for (let i = members.length - 1; i >= 0 && values.size < minValues; i--) {
      const other = at(members, i);
      const value = isSibling(offer, other) && fits(load, other.room) ? offerLabel(other, key) : undefined;
      if (value !== undefined) values.add(value);
    }
    return values.size < minValues;
  });
}

interface SizingTerms {
  headroom: Headroom;
  /** The offer that this one would replace. */
  held?: NodeOffer;
  ignoresMinValues?: boolean;
}

/** The cheapest offer that holds the load and may be bought. */
export function cheapestOffer(offers: OfferSet, load: Vector, terms: SizingTerms): NodeOffer | undefined {
  if (!offers.holds(load)) return undefined;
  const { headroom, held, ignoresMinValues } = terms;
  const best = offers.efficient.find((offer) => fits(load, offer.room)) as NodeOffer;
  const isPlain = ignoresMinValues || minValuesOf(best.pool).length === 0;
  if (isPlain && headroom.affords(best, held)) return best;
  if (!held && !headroom.bestBuys(offers).some(({ room }) => fits(load, room))) return undefined;
  const inflexible: NodeOffer[] = [];
  return offers.members.find((offer) => {
    if (offer.index < best.index || !fits(load, offer.room) || !headroom.affords(offer, held)) return false;
    if (ignoresMinValues) return true;
    if (inflexible.some((other) => isSibling(offer, other))) return false;
    if (!unmetMinValues(offer, offers, load)) return true;
    inflexible.push(offer);
    return false;
  });
}
