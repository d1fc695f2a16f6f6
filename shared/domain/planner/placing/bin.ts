import type { Budget } from '../offers/budget.ts';
import type { Offer } from '../offers/offer.ts';
import type { OfferSet } from '../offers/offer-set.ts';
import { cheapestOffer, minValuesOf, unmetMinValues } from '../offers/sizing.ts';
import { addTo, fits, fitsBoth, type Vector } from '../vector.ts';
import { tallyOf } from './hosts.ts';
import { EMPTY_TALLY, type Tally } from './tally.ts';
import type { Variant } from './variant.ts';

/** Pods of one variant, and the offers to which they can move without any rule noticing. */
export interface Part {
  variant: Variant;
  offers: OfferSet;
  count: number;
}

/** A new node in the making. */
export interface Bin {
  /** The offers that suit all of its pods, whatever their room. */
  offers: OfferSet;
  /** The one that it holds in the budget. */
  offer: Offer;
  load: Vector;
  podCount: number;
  parts: Part[];
  tally?: Tally;
  ignoresMinValues: boolean;
  /** Once a limit has stopped it growing: the most room that it could still get. */
  ceiling?: Vector;
}

export function emptyBin(offer: Offer, offers: OfferSet, ignoresMinValues = false): Bin {
  const load = offer.room.map(() => 0);
  return { offers, offer, load, podCount: 0, parts: [], tally: undefined, ignoresMinValues, ceiling: undefined };
}

export function addPods(bin: Bin, variant: Variant, offers: OfferSet, count: number): void {
  const last = bin.parts[bin.parts.length - 1];
  if (last?.variant === variant && last.offers === offers) last.count += count;
  else bin.parts.push({ variant, offers, count });
  bin.offers = bin.offers.and(offers);
  bin.podCount += count;
  addTo(bin.load, variant.size, count);
  if (variant.usesTally) tallyOf(bin).add(variant, count);
}

export function binOf(offer: Offer, offers: OfferSet, parts: readonly Part[]): Bin {
  const bin = emptyBin(offer, offers);
  for (const part of parts) addPods(bin, part.variant, part.offers, part.count);
  return bin;
}

/** Equal for bins that have the same offers to choose from. */
export function choiceKey({ offers, offer, load, ignoresMinValues }: Bin): string {
  return `${offers.id} ${offer.index} ${ignoresMinValues} ${load}`;
}

export function costOf(bins: readonly { offer: Offer }[]): number {
  return bins.reduce((sum, { offer }) => sum + offer.cost, 0);
}

export function tallyAllows(holder: { tally?: Tally }, variant: Variant, isNewNode: boolean): boolean {
  return !variant.usesTally || (holder.tally ?? EMPTY_TALLY).obstacle(variant, isNewNode) === undefined;
}

/** Whether the pod fits on the offer that the bin already holds. */
export function hasSpareRoom(bin: Bin, { size }: Variant, offers: OfferSet): boolean {
  if (!offers.has(bin.offer) || !fitsBoth(bin.load, size, bin.offer.room)) return false;
  if (bin.ignoresMinValues || minValuesOf(bin.offer.pool).length === 0) return true;
  return !unmetMinValues(bin.offer, bin.offers.and(offers), addTo([...bin.load], size));
}

/** Moves the bin to an offer that has room for the pod as well, if there is one. */
export function growFor(bin: Bin, { size }: Variant, offers: OfferSet, budget: Budget): boolean {
  const shared = bin.offers.and(offers);
  if (shared.isEmpty || (bin.ceiling && !fitsBoth(bin.load, size, bin.ceiling))) return false;
  const load = addTo(bin.load.slice(), size);
  if (!shared.holds(load)) return false;
  const offer = cheapestOffer(shared, load, { budget, held: bin.offer, ignoresMinValues: bin.ignoresMinValues });
  if (!offer) {
    bin.ceiling = affordableRoom(bin, budget);
    return false;
  }
  budget.exchange(bin.offer, offer);
  bin.offer = offer;
  return true;
}

function affordableRoom(bin: Bin, budget: Budget): Vector {
  const most = [...bin.offer.room];
  for (const offer of bin.offers.members) {
    if (!fits(bin.load, offer.room) || !budget.affords(offer, bin.offer)) continue;
    for (let d = 0; d < most.length; d++) most[d] = Math.max(most[d] as number, offer.room[d] as number);
  }
  return most;
}
