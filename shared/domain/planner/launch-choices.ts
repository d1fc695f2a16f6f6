import { Label } from '../../api/labels.ts';
import { at } from '../../base/at.ts';
import { remembered } from '../../base/memo.ts';
import { SOLD_OUT_FAMILIES } from '../catalogue/sold-out.ts';
import { CAPACITY_TYPES, toCapacityType } from '../model/capacity-types.ts';
import { labelOf } from '../model/rules.ts';
import type { Headroom } from './offers/headroom.ts';
import { type NodeOffer, offerLabel, type PoolTemplate } from './offers/offer.ts';
import type { OfferSet } from './offers/offer-set.ts';
import { isSibling, minValuesOf } from './offers/sizing.ts';
import { type Bin, choiceKey } from './placing/bin.ts';
import type { Draft } from './placing/draft.ts';
import { fits, type Vector } from './vector.ts';

const MAX_FALLBACKS = 8;
/** Of those, the most that are the chosen size in another zone, and the most that stand in for spot. */
const MAX_OF_ONE_KIND = 2;
const MAX_FALLBACK_MARKUP = 1.25;
/** The most that one spot node may cost more, for being of another size than the rest. */
const MAX_SPOT_MARKUP = 1.15;
/** Enough of the next cheapest offers to pick from. */
const SHORTLIST = 48;

function isSpot({ offering }: NodeOffer): boolean {
  return CAPACITY_TYPES[offering.capacityType].isInterruptible;
}

/** The cheapest offers with room for the bin, from its own cost to `markup` times that. */
function shortlist(bin: Bin, offers: OfferSet, markup: number, accepts: (offer: NodeOffer) => boolean): NodeOffer[] {
  const found: NodeOffer[] = [];
  const most = markup === Number.POSITIVE_INFINITY ? markup : bin.offer.cost * markup;
  for (const offer of offers.members) {
    if (offer.cost > most || found.length === SHORTLIST) break;
    if (fits(bin.load, offer.room) && (bin.offer.offering.unpriced || !offer.offering.unpriced) && accepts(offer))
      found.push(offer);
  }
  return found;
}

/** The commitment that covers the bin covers this offer as far. */
function isSameVm(offer: NodeOffer, { offer: held }: Bin): boolean {
  return offer.type === held.type && offer.offering.capacityType === held.offering.capacityType;
}

/** What could be bought for a bin in place of its offer, at the same price unless it is spot or unsafe. */
function alternativesTo(bin: Bin, unsafe: OfferSet, headroom: Headroom): NodeOffer[] {
  const { offer: held } = bin;
  const isAlike = (offer: NodeOffer): boolean =>
    isSibling(offer, held) &&
    (bin.isPrepaid ? isSameVm(offer, bin) : isSpot(offer) === isSpot(held)) &&
    headroom.affords(offer, held);
  const markup = isSpot(held) ? MAX_SPOT_MARKUP : 1;
  return shortlist(bin, bin.offers.without(unsafe), unsafe.has(held) ? MAX_FALLBACK_MARKUP : markup, isAlike);
}

/**
 * Settles each bin's offer. Equal prices go to the zone with the fewest nodes, and up to `spotAllowance` USD per hour
 * is spent on keeping spot nodes out of one size, since they are evicted together.
 */
export function spreadOverZones({ bins, headroom, input }: Draft, unsafe: OfferSet, spotAllowance: number): void {
  const nodesIn = new Map<string | undefined, number>();
  const count = (key: string | undefined): number => nodesIn.get(key) ?? 0;
  const add = (key: string | undefined): unknown => nodesIn.set(key, count(key) + 1);
  for (const { labels, closed } of bins.length > 0 ? input.nodes : []) {
    if (closed) continue;
    add(labelOf(labels, Label.zone));
    if (CAPACITY_TYPES[toCapacityType(labelOf(labels, Label.capacityType))].isInterruptible)
      add(labelOf(labels, Label.instanceType));
  }
  let allowance = spotAllowance;
  const known = new Map<string, NodeOffer[]>();
  const choices = bins.map((bin) => {
    const list = remembered(known, choiceKey(bin), () => alternativesTo(bin, unsafe, headroom));
    return { bin, list, zones: new Set(list.map(({ offering }) => offering.zone)).size };
  });
  // Bins that have no choice of zone go first, so that the others can even them out.
  for (const { bin, list } of choices.sort((first, second) => first.zones - second.zones)) {
    const affordable = list.filter((offer) => headroom.affords(offer, bin.offer));
    const least = affordable[0] ?? bin.offer;
    const sizeCount = (offer: NodeOffer): number => (isSpot(offer) ? count(offer.type.name) : 0);
    const best = affordable
      .filter((offer) => offer.cost - least.cost <= (isSpot(offer) ? allowance : 0))
      .reduce((best, offer) => {
        const order =
          sizeCount(offer) - sizeCount(best) ||
          offer.cost - best.cost ||
          count(offer.offering.zone) - count(best.offering.zone);
        return order < 0 ? offer : best;
      }, least);
    allowance -= best.cost - least.cost;
    headroom.exchange(bin.offer, best);
    bin.offer = best;
    add(best.offering.zone);
    if (isSpot(best)) add(best.type.name);
  }
}

/** Shortages strike a size or a zone, so the list takes each size once before it takes any twice. */
function varied(candidates: readonly NodeOffer[], chosen: NodeOffer, most: number): NodeOffer[] {
  const bySize = new Map<string, NodeOffer[]>();
  for (const offer of candidates) remembered(bySize, offer.type.name, () => []).push(offer);
  const picked = (bySize.get(chosen.type.name) ?? []).slice(0, Math.min(most, MAX_OF_ONE_KIND));
  let zone = chosen.offering.zone;
  for (const [name, offers] of bySize) {
    if (name === chosen.type.name || picked.length >= most) continue;
    const offer = offers.find(({ offering }) => offering.zone > zone) ?? at(offers, 0);
    zone = offer.offering.zone;
    picked.push(offer);
  }
  return [...picked, ...candidates.filter((offer) => !picked.includes(offer))].slice(0, most);
}

function spanningMinValues(bin: Bin, ranked: NodeOffer[]): NodeOffer[] {
  const spanning = [...ranked];
  for (const { key, minValues = 1 } of minValuesOf(bin.offer.pool)) {
    const values = new Set([undefined, ...[bin.offer, ...spanning].map((offer) => offerLabel(offer, key))]);
    for (const offer of bin.offers.members) {
      if (values.size > minValues) break;
      if (!isSibling(offer, bin.offer) || !fits(bin.load, offer.room) || values.has(offerLabel(offer, key))) continue;
      values.add(offerLabel(offer, key));
      spanning.push(offer);
    }
  }
  return spanning;
}

/** The on-demand offers that stand in for a spot node. */
function standInsFor(bin: Bin, offers: OfferSet, accepts: (offer: NodeOffer) => boolean): NodeOffer[] {
  const onDemand = shortlist(bin, offers, Infinity, (offer) => !isSpot(offer) && accepts(offer));
  const ranked = varied(onDemand, bin.offer, SHORTLIST);
  const least = Math.min(...ranked.map(({ cost }) => cost));
  return ranked.filter(({ cost }) => cost <= least * MAX_FALLBACK_MARKUP).slice(0, MAX_OF_ONE_KIND);
}

const refusedFamilies = new WeakMap<PoolTemplate, number>();

function familiesRefusedOnSpot(pool: PoolTemplate): number {
  return remembered(refusedFamilies, pool, () => {
    const refused = pool.instanceTypes.filter(
      ({ offerings }) =>
        offerings.some(({ unavailable }) => !unavailable) &&
        offerings.some(({ capacityType, unavailable }) => capacityType === 'spot' && unavailable),
    );
    return new Set(refused.map(({ family }) => family)).size;
  });
}

/** Whether a new plan could put the bin's pods on spot sizes that it will not try, each for less than on-demand. */
function hasOtherSpot(bin: Bin, tried: readonly NodeOffer[], onDemand: NodeOffer): boolean {
  const largest = largestPod(bin);
  const isUntried = ({ type }: NodeOffer): boolean => !tried.some((offer) => offer.type === type);
  for (const offer of bin.offers.members) {
    if (offer.cost >= onDemand.cost) break;
    if (isSpot(offer) && fits(largest, offer.room) && isUntried(offer)) return true;
  }
  return false;
}

/** The most that any one of its pods asks of each resource. */
export function largestPod({ parts, load }: Bin): Vector {
  return load.map((_, d) => parts.reduce((most, { variant }) => Math.max(most, at(variant.size, d)), 0));
}

/** Other offers on which the bin's pods fit and every rule still holds, best first. */
export function fallbacksOf({ headroom, input }: Draft, bin: Bin, unsafe: OfferSet): NodeOffer[] {
  const { offer: chosen } = bin;
  const offers = bin.offers.without(unsafe);
  const isOther = (offer: NodeOffer): boolean =>
    offer !== chosen && isSibling(offer, chosen) && headroom.affords(offer, chosen);
  const byCost = (first: NodeOffer, second: NodeOffer): number => first.cost - second.cost;
  const onDemand = isSpot(chosen) ? standInsFor(bin, offers, isOther).sort(byCost) : [];
  const near = shortlist(
    bin,
    offers,
    MAX_FALLBACK_MARKUP,
    (offer) => (isSpot(offer) || !isSpot(chosen)) && isOther(offer),
  );
  const alike = varied(near, chosen, MAX_FALLBACKS - onDemand.length).sort(byCost);
  if (bin.isPrepaid) {
    const otherZones = shortlist(bin, offers, MAX_FALLBACK_MARKUP, (offer) => isSameVm(offer, bin) && isOther(offer));
    return spanningMinValues(bin, [...new Set([...otherZones, ...alike])].slice(0, MAX_FALLBACKS));
  }
  // A claim that runs out of fallbacks is planned again.
  // Each new plan delays the pods, so once Azure has refused spot widely, the next refusal ends in on-demand.
  const refused = familiesRefusedOnSpot(chosen.pool);
  const mayPlanAgain = input.purpose === undefined && refused < SOLD_OUT_FAMILIES;
  // Nodes that were sized for what is left of spot would be the wrong sizes on demand.
  const staysOnSpot =
    onDemand[0] && mayPlanAgain && (refused > 0 || hasOtherSpot(bin, [chosen, ...alike], onDemand[0]));
  return spanningMinValues(bin, staysOnSpot ? alike : [...alike, ...onDemand]);
}
