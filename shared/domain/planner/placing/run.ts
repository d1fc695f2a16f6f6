import { remembered } from '../../../base/memo.ts';
import type { Offer } from '../offers/offer.ts';
import type { OfferSet } from '../offers/offer-set.ts';
import { cheapestOffer } from '../offers/sizing.ts';
import { addTo, fits } from '../vector.ts';
import { addPods, type Bin, emptyBin, growFor, hasSpareRoom, tallyAllows } from './bin.ts';
import { BinQueue } from './bin-queue.ts';
import { crowding, obstacleIn, type Place, placesAmong, recordPod, wideGroupsOf } from './domains.ts';
import type { Draft } from './draft.ts';
import { type Host, placeOnHost, tallyOf } from './hosts.ts';
import type { Group } from './topology.ts';
import { acceptsNode, type Variant } from './variant.ts';

/** The offers of one tier in one place. */
interface Lane {
  place: Place;
  name: string;
  offers: OfferSet;
  sharable: OfferSet;
  growing: BinQueue;
  sharing: BinQueue;
  /** No more nodes can be bought here. */
  isSpent: boolean;
}

function nameOf(place: Place): string {
  return JSON.stringify([...place.values()]);
}

/** Places equal pods one by one: on an existing node, else on a node of this plan, else on a new one. */
export class Run {
  private readonly draft: Draft;
  private variant: Variant;
  private readonly groups: Group[];
  private readonly waiting = new Map<string, { place: Place; hosts: Host[]; at: number }>();
  private hostsSeen = 0;
  private tiers?: Lane[][];

  constructor(draft: Draft, variant: Variant) {
    this.draft = draft;
    this.variant = variant;
    this.groups = wideGroupsOf(variant);
  }

  /** Goes on with another shape, if every node that refused the last one would refuse it too. */
  continueWith(next: Variant): boolean {
    const last = this.variant;
    const isPlain = ({ rules, countedBy }: Variant): boolean => rules.length === 0 && countedBy.length === 0;
    const sameOffers = last.offers === next.offers && last.sharable === next.sharable;
    if (!isPlain(last) || !isPlain(next) || !sameOffers || !fits(last.size, next.size) || !fits(next.size, last.size)) {
      return false;
    }
    this.variant = next;
    this.hostsSeen = 0;
    this.waiting.clear();
    return true;
  }

  placeOne(id: string): boolean {
    if (this.placeOnExisting(id)) return true;
    this.tiers ??= this.layLanes();
    for (const tier of this.tiers) {
      const lanes = this.groups.length === 0 ? tier : this.openLanes(tier);
      // A group that must keep to one node starts on its own, where it has the most room to grow.
      if (this.startsNodeGroup() && this.buy(lanes, false)) return true;
      if (this.join(lanes) || this.share(lanes) || this.buy(lanes, false)) return true;
    }
    const mayRelax = this.draft.market.hasMinValues && this.draft.input.settings.minValuesPolicy === 'BestEffort';
    return mayRelax && this.tiers.some((tier) => this.buy(this.openLanes(tier), true));
  }

  private startsNodeGroup(): boolean {
    const { usesTally, rules } = this.variant;
    return usesTally && rules.some(({ group }) => group.isPerNode && group.kind === 'affinity' && group.total === 0);
  }

  private placeOnExisting(id: string): boolean {
    const { variant } = this;
    const { hosts } = this.draft;
    if (hosts.length === 0) return false;
    const hasRoom = (host: Host): boolean => fits(variant.size, host.room) && tallyAllows(host, variant, false);
    for (const line of this.waiting.values()) {
      if (line.at === line.hosts.length || obstacleIn(line.place, variant, false)) continue;
      for (; line.at < line.hosts.length; line.at++) {
        const host = line.hosts[line.at] as Host;
        if (hasRoom(host)) return this.settle(host, line.place, id);
      }
    }
    while (this.hostsSeen < hosts.length) {
      const host = hosts[this.hostsSeen++] as Host;
      if (!hasRoom(host) || !acceptsNode(variant, host.node)) continue;
      const place = new Map(this.groups.map((group) => [group, group.division.ofNode(host.node)]));
      remembered(this.waiting, nameOf(place), () => ({ place, hosts: [], at: 0 })).hosts.push(host);
      if (!obstacleIn(place, variant, false)) return this.settle(host, place, id);
    }
    return false;
  }

  private settle(host: Host, place: Place, id: string): true {
    addTo(host.room, this.variant.size, -1);
    if (this.variant.usesTally) tallyOf(host).add(this.variant, 1);
    placeOnHost(host, id);
    recordPod(place, this.variant);
    return true;
  }

  private layLanes(): Lane[][] {
    const { bins, tiers } = this.draft;
    const { offers, sharable, size } = this.variant;
    bins.sort((first, second) => first.podCount - second.podCount);
    const places = placesAmong(sharable, this.groups);
    return tiers.map((tier) =>
      places
        .map(({ place, offers: within }) => ({
          place,
          name: nameOf(place),
          offers: within.and(offers).and(tier),
          sharable: within,
          growing: new BinQueue(bins),
          sharing: new BinQueue(bins),
          isSpent: false,
        }))
        .filter((lane) => lane.offers.holds(size)),
    );
  }

  private openLanes(lanes: Lane[]): Lane[] {
    const { variant } = this;
    const pinned = (lane: Lane): number => this.draft.pinned.get(lane.name) ?? 0;
    const open = lanes.filter(({ place }) => !obstacleIn(place, variant, true));
    if (open.length < 2) return open;
    return open.sort((a, b) => crowding(a.place, variant) - crowding(b.place, variant) || pinned(a) - pinned(b));
  }

  private join(lanes: Lane[]): boolean {
    const { variant } = this;
    for (const lane of lanes) {
      const bin = lane.growing.take(
        (bin) =>
          tallyAllows(bin, variant, true) &&
          (hasSpareRoom(bin, variant, lane.offers) || growFor(bin, variant, lane.offers, this.draft.budget)),
      );
      if (bin) return this.put(bin, lane, lane.offers);
    }
    return false;
  }

  /** Spare room costs nothing, even on a node that would not have been bought for this pod. */
  private share(lanes: Lane[]): boolean {
    const { variant } = this;
    for (const lane of lanes) {
      const bin = lane.sharing.take(
        (bin) =>
          !lane.offers.has(bin.offer) && hasSpareRoom(bin, variant, lane.sharable) && tallyAllows(bin, variant, true),
      );
      if (bin) return this.put(bin, lane, lane.offers.or(bin.offers.and(lane.sharable)));
    }
    return false;
  }

  private buy(lanes: Lane[], ignoresMinValues: boolean): boolean {
    const { budget, bins } = this.draft;
    if (!tallyAllows({}, this.variant, true)) return false;
    let best: { lane: Lane; offer: Offer } | undefined;
    for (const lane of lanes) {
      if (lane.isSpent && !ignoresMinValues) continue;
      const offer = cheapestOffer(lane.offers, this.variant.size, { budget, ignoresMinValues });
      if (!offer) lane.isSpent = true;
      else if (!best || offer.cost < best.offer.cost) best = { lane, offer };
    }
    if (!best) return false;
    const bin = emptyBin(best.offer, best.lane.offers, ignoresMinValues);
    budget.exchange(undefined, best.offer);
    bins.push(bin);
    return this.put(bin, best.lane, best.lane.offers);
  }

  private put(bin: Bin, { place, name }: Lane, offers: OfferSet): true {
    addPods(bin, this.variant, offers, 1);
    recordPod(place, this.variant);
    if (this.groups.length > 0) this.draft.pinned.set(name, (this.draft.pinned.get(name) ?? 0) + 1);
    return true;
  }
}
