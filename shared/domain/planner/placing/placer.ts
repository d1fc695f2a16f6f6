// Placing gives each pod a node on which all of its rules hold. A `Draft` is the plan so far, and a `Bin` one of its
// new nodes. A pending shape is tried as one `PodVariant` after another, each with fewer preferences. Rules about other
// pods become `TopologyGroup`s, which count pods by domain. Tiers are the pools, grouped by weight.

import { at } from '../../../base/at.ts';
import { remembered } from '../../../base/memo.ts';
import type { NodeOffer } from '../offers/offer.ts';
import type { OfferSet } from '../offers/offer-set.ts';
import { cheapestOffer } from '../offers/sizing.ts';
import { addTo, fits } from '../vector.ts';
import {
  addPods,
  type Bin,
  BinQueue,
  emptyBin,
  growFor,
  hasSpareRoom,
  hostnameRulesAllow,
  sortByPodCount,
} from './bin.ts';
import { crowding, type Domains, obstacleIn, placesAmong, recordPod, wideGroupsOf } from './domains.ts';
import type { Draft } from './draft.ts';
import { canBeFollowedInto } from './followers.ts';
import { hostnameCountsOf, type OpenNode } from './open-nodes.ts';
import type { TopologyGroup } from './topology.ts';
import { acceptsNode, type PodVariant } from './variant.ts';

/** The offers of one tier in one place. */
interface Destination {
  place: Domains;
  name: string;
  offers: OfferSet;
  sharable: OfferSet;
  growing: BinQueue;
  sharing: BinQueue;
  /** No more nodes can be bought here. */
  isSpent: boolean;
}

function nameOf(place: Domains): string {
  return place.size === 0 ? '[]' : JSON.stringify([...place.values()]);
}

/** Places equal pods one by one: on an existing node, else on a node of this plan, else on a new one. */
export class Placer {
  private readonly draft: Draft;
  private variant: PodVariant;
  private readonly followers: readonly PodVariant[];
  private readonly groups: TopologyGroup[];
  private readonly waiting = new Map<string, { place: Domains; openNodes: OpenNode[]; next: number }>();
  private nodesSeen = 0;
  private tiers?: Destination[][];

  /** `followers` are yet to be placed, and must get the same node. */
  constructor(draft: Draft, variant: PodVariant, followers: readonly PodVariant[] = []) {
    this.draft = draft;
    this.followers = followers;
    this.variant = variant;
    this.groups = wideGroupsOf(variant);
  }

  /** Goes on with another shape, if every node that refused the last one would refuse it too. */
  continueWith(next: PodVariant): boolean {
    const last = this.variant;
    const isPlain = ({ rules, countedBy }: PodVariant): boolean => rules.length === 0 && countedBy.length === 0;
    const sameOffers = last.offers === next.offers && last.sharable === next.sharable;
    if (!isPlain(last) || !isPlain(next) || !sameOffers || !fits(last.size, next.size) || !fits(next.size, last.size)) {
      return false;
    }
    this.variant = next;
    this.nodesSeen = 0;
    this.waiting.clear();
    return true;
  }

  placeOne(id: string): boolean {
    if (this.placeOnExisting(id)) return true;
    this.tiers ??= this.listDestinations();
    for (const tier of this.tiers) {
      const destinations = this.groups.length === 0 ? tier : this.allowedDestinations(tier);
      // A group that must keep to one node starts on its own, where it has the most room to grow.
      if (this.startsNodeGroup() && this.buy(destinations, false)) return true;
      if (this.join(destinations) || this.share(destinations) || this.buy(destinations, false)) return true;
    }
    const mayRelax = this.draft.offerIndex.hasMinValues && this.draft.input.settings.minValuesPolicy === 'BestEffort';
    return mayRelax && this.tiers.some((tier) => this.buy(this.allowedDestinations(tier), true));
  }

  private startsNodeGroup(): boolean {
    const { hasHostnameRules, rules } = this.variant;
    return (
      hasHostnameRules && rules.some(({ group }) => group.isPerNode && group.kind === 'affinity' && group.total === 0)
    );
  }

  placeOnExisting(id: string): boolean {
    const { variant } = this;
    const { openNodes } = this.draft;
    if (openNodes.length === 0) return false;
    const hasRoom = (open: OpenNode): boolean =>
      fits(variant.size, open.room) && hostnameRulesAllow(open, variant, false);
    for (const line of this.waiting.values()) {
      if (line.next === line.openNodes.length || obstacleIn(line.place, variant, false)) continue;
      for (; line.next < line.openNodes.length; line.next++) {
        const open = at(line.openNodes, line.next);
        if (hasRoom(open)) return this.settle(open, line.place, id);
      }
    }
    while (this.nodesSeen < openNodes.length) {
      const open = at(openNodes, this.nodesSeen++);
      if (!hasRoom(open) || !acceptsNode(variant, open.node)) continue;
      const place = new Map(this.groups.map((group) => [group, group.domainMap.ofNode(open.node)]));
      remembered(this.waiting, nameOf(place), () => ({ place, openNodes: [], next: 0 })).openNodes.push(open);
      if (!obstacleIn(place, variant, false)) return this.settle(open, place, id);
    }
    return false;
  }

  private settle(open: OpenNode, place: Domains, id: string): true {
    addTo(open.room, this.variant.size, -1);
    if (this.variant.hasHostnameRules) hostnameCountsOf(open).add(this.variant, 1);
    this.draft.turns?.push({ id, node: open.node.name });
    open.placed ??= new Map();
    open.placed.set(id, (open.placed.get(id) ?? 0) + 1);
    recordPod(place, this.variant);
    return true;
  }

  private listDestinations(): Destination[][] {
    const { bins, tiers, offerIndex } = this.draft;
    const { soldOut } = offerIndex;
    const { offers, sharable, size } = this.variant;
    sortByPodCount(bins);
    const places = placesAmong(sharable, this.groups);
    const names = places.map(({ place }) => nameOf(place));
    return tiers.map((tier) =>
      places
        .map(({ place, offers: within }, i) => ({
          place,
          name: at(names, i),
          offers: within.and(offers).and(tier),
          // Spare room on a node that Azure will likely refuse is a last resort too.
          sharable: soldOut.isEmpty || tier.meets(soldOut) ? within : within.without(soldOut),
          growing: new BinQueue(bins),
          sharing: new BinQueue(bins),
          isSpent: false,
        }))
        .filter((destination) => destination.offers.holds(size)),
    );
  }

  private allowedDestinations(destinations: Destination[]): Destination[] {
    const { variant } = this;
    const pinned = (destination: Destination): number => this.draft.pinned.get(destination.name) ?? 0;
    const open = destinations.filter(({ place }) => !obstacleIn(place, variant, true));
    if (open.length < 2) return open;
    return open.sort((a, b) => crowding(a.place, variant) - crowding(b.place, variant) || pinned(a) - pinned(b));
  }

  private join(destinations: Destination[]): boolean {
    const { variant } = this;
    for (const destination of destinations) {
      const bin = destination.growing.take(
        (bin) =>
          hostnameRulesAllow(bin, variant, true) &&
          canBeFollowedInto(bin, variant, this.followers) &&
          (hasSpareRoom(bin, variant, destination.offers) ||
            growFor(bin, variant, destination.offers, this.draft.headroom)),
      );
      if (bin) return this.put(bin, destination, destination.offers);
    }
    return false;
  }

  /** Spare room costs nothing, even on a node that would not have been bought for this pod. */
  private share(destinations: Destination[]): boolean {
    const { variant } = this;
    for (const destination of destinations) {
      const bin = destination.sharing.take(
        (bin) =>
          !destination.offers.has(bin.offer) &&
          hasSpareRoom(bin, variant, destination.sharable) &&
          hostnameRulesAllow(bin, variant, true) &&
          canBeFollowedInto(bin, variant, this.followers),
      );
      if (bin) return this.put(bin, destination, destination.offers.or(bin.offers.and(destination.sharable)));
    }
    return false;
  }

  private buy(destinations: Destination[], ignoresMinValues: boolean): boolean {
    const { headroom, bins, mostBins, forbidden } = this.draft;
    if (bins.length >= mostBins || !hostnameRulesAllow({}, this.variant, true)) return false;
    let best: { destination: Destination; offer: NodeOffer } | undefined;
    for (const destination of destinations) {
      if (destination.isSpent && !ignoresMinValues) continue;
      const offer = cheapestOffer(destination.offers.without(forbidden), this.variant.size, {
        headroom,
        ignoresMinValues,
      });
      if (!offer) destination.isSpent = true;
      else if (!best || offer.cost < best.offer.cost) best = { destination, offer };
    }
    if (!best) return false;
    const bin = emptyBin(best.offer, best.destination.offers.without(forbidden), ignoresMinValues);
    headroom.exchange(undefined, best.offer);
    bins.push(bin);
    return this.put(bin, best.destination, best.destination.offers);
  }

  private put(bin: Bin, { place, name }: Destination, offers: OfferSet): true {
    addPods(bin, this.variant, offers, 1);
    recordPod(place, this.variant);
    if (this.groups.length > 0) this.draft.pinned.set(name, (this.draft.pinned.get(name) ?? 0) + 1);
    return true;
  }
}
