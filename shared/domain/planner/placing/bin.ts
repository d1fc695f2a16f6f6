import type { Prepaid } from '../../catalogue/prepaid.ts';
import type { Headroom } from '../offers/headroom.ts';
import { billedAs, type NodeOffer } from '../offers/offer.ts';
import type { OfferSet } from '../offers/offer-set.ts';
import { cheapestOffer, minValuesOf, unmetMinValues } from '../offers/sizing.ts';
import { addTo, fits, fitsBoth, type Vector, zeroVector } from '../vector.ts';
import { type HostnameCounts, NO_PODS } from './domains.ts';
import { hostnameCountsOf } from './open-nodes.ts';
import type { PodVariant } from './variant.ts';

/** Pods of one variant, and the offers to which they can move without any rule noticing. */
export interface Part {
  variant: PodVariant;
  offers: OfferSet;
  count: number;
}

/** A new node in the making. */
export interface Bin {
  /** The offers that suit all of its pods, whatever their room. */
  offers: OfferSet;
  /** The one that it holds in the headroom. */
  offer: NodeOffer;
  load: Vector;
  podCount: number;
  parts: Part[];
  hostnameCounts?: HostnameCounts;
  ignoresMinValues: boolean;
  /** Once a limit has stopped it growing: the most room that it could still get. */
  ceiling?: Vector;
  /** A commitment covers its size, so a cheaper size would cost more. */
  isPrepaid?: boolean;
}

export function emptyBin(offer: NodeOffer, offers: OfferSet, ignoresMinValues = false): Bin {
  const load = zeroVector(offer.room.length);
  return {
    offers,
    offer,
    load,
    podCount: 0,
    parts: [],
    hostnameCounts: undefined,
    ignoresMinValues,
    ceiling: undefined,
  };
}

export function addPods(bin: Bin, variant: PodVariant, offers: OfferSet, count: number): void {
  const last = bin.parts[bin.parts.length - 1];
  if (last?.variant === variant && last.offers === offers) last.count += count;
  else bin.parts.push({ variant, offers, count });
  bin.offers = bin.offers.and(offers);
  bin.podCount += count;
  addTo(bin.load, variant.size, count);
  if (variant.hasHostnameRules) hostnameCountsOf(bin).add(variant, count);
}

export function binOf(offer: NodeOffer, offers: OfferSet, parts: readonly Part[]): Bin {
  const bin = emptyBin(offer, offers);
  for (const part of parts) addPods(bin, part.variant, part.offers, part.count);
  return bin;
}

/** Equal for bins that have the same offers to choose from. */
export function choiceKey({ offers, offer, load, ignoresMinValues, isPrepaid }: Bin): string {
  return `${offers.id} ${offer.index} ${ignoresMinValues} ${isPrepaid} ${load}`;
}

export function costOf(bins: readonly { offer: NodeOffer }[]): number {
  return bins.reduce((sum, { offer }) => sum + offer.cost, 0);
}

/** USD per hour that these nodes add to the bill. */
export function dueFor(bins: readonly Bin[], prepaid: Prepaid | undefined): number {
  return costOf(bins) - (prepaid?.totalCoverOf(bins.map(({ offer }) => billedAs(offer))) ?? 0);
}

export function hostnameRulesAllow(
  holder: { hostnameCounts?: HostnameCounts },
  variant: PodVariant,
  isNewNode: boolean,
): boolean {
  return !variant.hasHostnameRules || (holder.hostnameCounts ?? NO_PODS).obstacle(variant, isNewNode) === undefined;
}

/** Whether the pod fits on the offer that the bin already holds. */
export function hasSpareRoom(bin: Bin, { size }: PodVariant, offers: OfferSet): boolean {
  if (!offers.has(bin.offer) || !fitsBoth(bin.load, size, bin.offer.room)) return false;
  if (bin.ignoresMinValues || minValuesOf(bin.offer.pool).length === 0) return true;
  return !unmetMinValues(bin.offer, bin.offers.and(offers), addTo(bin.load.slice(), size));
}

/** Moves the bin to an offer that has room for the pod as well, if there is one. */
export function growFor(bin: Bin, { size }: PodVariant, offers: OfferSet, headroom: Headroom): boolean {
  const shared = bin.offers.and(offers);
  if (shared.isEmpty || (bin.ceiling && !fitsBoth(bin.load, size, bin.ceiling))) return false;
  if (!shared.holdsBoth(bin.load, size)) return false;
  const load = addTo(bin.load.slice(), size);
  const offer = cheapestOffer(shared, load, { headroom, held: bin.offer, ignoresMinValues: bin.ignoresMinValues });
  if (!offer) {
    bin.ceiling = affordableRoom(bin, headroom);
    return false;
  }
  headroom.exchange(bin.offer, offer);
  bin.offer = offer;
  return true;
}

function affordableRoom(bin: Bin, headroom: Headroom): Vector {
  const most = bin.offer.room.slice();
  for (const offer of bin.offers.members) {
    if (!fits(bin.load, offer.room) || !headroom.affords(offer, bin.offer)) continue;
    for (let d = 0; d < most.length; d++) most[d] = Math.max(most[d] as number, offer.room[d] as number);
  }
  return most;
}

/** Stable. Few bins have moved since the last shape, and then insertion is several times quicker than `sort`. */
export function sortByPodCount(bins: Bin[]): void {
  let movesLeft = 8 * bins.length;
  for (let next = 1; next < bins.length && movesLeft > 0; next++) {
    const bin = bins[next] as Bin;
    let to = next;
    for (; to > 0 && (bins[to - 1] as Bin).podCount > bin.podCount; to--) bins[to] = bins[to - 1] as Bin;
    if (to < next) bins[to] = bin;
    movesLeft -= next - to;
  }
  if (movesLeft <= 0) bins.sort((first, second) => first.podCount - second.podCount);
}

/**
 * Offers a run of equal pods to the bins, the one with the fewest pods first. A bin that refuses one would refuse
 * the rest, so it leaves the queue. Those that accept come back in order, which makes a heap needless.
 */
export class BinQueue {
  private readonly sorted: readonly Bin[];
  private readonly again: Bin[] = [];
  private sortedAt = 0;
  private againAt = 0;

  /** Bins that are later appended to `sorted` join the queue. */
  constructor(sorted: readonly Bin[]) {
    this.sorted = sorted;
  }

  /** The first bin that accepts. The caller must put the pod in it. */
  take(accepts: (bin: Bin) => boolean): Bin | undefined {
    for (;;) {
      const unseen = this.sortedAt < this.sorted.length ? this.sorted[this.sortedAt] : undefined;
      const seen = this.againAt < this.again.length ? this.again[this.againAt] : undefined;
      const bin = unseen && (!seen || unseen.podCount <= seen.podCount) ? unseen : seen;
      if (!bin) return undefined;
      if (bin === unseen) this.sortedAt++;
      else this.againAt++;
      if (accepts(bin)) {
        this.again.push(bin);
        return bin;
      }
    }
  }
}
