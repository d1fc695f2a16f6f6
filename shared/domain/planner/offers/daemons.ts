import { compareText, remembered } from '../../../base/memo.ts';
import type { InstanceType } from '../../catalogue/instance-type.ts';
import type { PodShape } from '../../model/pod-shape.ts';
import { addAmounts, type Resources } from '../../model/resources.ts';
import type { SetAsideDaemon } from '../types.ts';
import { amountOf, toVector } from '../vector.ts';
import type { NodeOffer } from './offer.ts';
import type { OfferSet } from './offer-set.ts';

/** A DaemonSet that asks for a device never runs on a node without one. */
export function hasDevicesFor(daemon: PodShape, allocatable: Resources): boolean {
  for (const name in daemon.requests) {
    if (name.includes('/') && amountOf(daemon.requests, name) > 0 && amountOf(allocatable, name) === 0) return false;
  }
  return true;
}

/** When they cannot all fit, the last is the one to go without: the lowest priority, and then the largest. */
export function mostEntitledFirst(daemons: readonly PodShape[]): PodShape[] {
  return daemons.toSorted(
    (a, b) =>
      b.priority - a.priority ||
      amountOf(a.requests, 'cpu') - amountOf(b.requests, 'cpu') ||
      amountOf(a.requests, 'memory') - amountOf(b.requests, 'memory') ||
      compareText(a.id, b.id),
  );
}

/** One size with some daemons on it. Offers that have the same ones share it. */
class Load {
  readonly #next = new Map<PodShape, Load>();
  /** A resource of which the daemons ask more than the size has. */
  readonly lacks: string | undefined;

  constructor(
    readonly left: Resources,
    readonly daemons: readonly PodShape[] = [],
  ) {
    this.lacks = Object.keys(left).find((name) => amountOf(left, name) < 0);
  }

  with(daemon: PodShape): Load {
    return remembered(this.#next, daemon, () => {
      const counted = Object.entries(daemon.requests).filter(([name]) => Object.hasOwn(this.left, name));
      return new Load(addAmounts(this.left, Object.fromEntries(counted), -1), [...this.daemons, daemon]);
    });
  }
}

export interface DaemonRoom {
  /** The offers on which each DaemonSet runs, by its id. */
  running: Map<string, OfferSet>;
  setAside: SetAsideDaemon[];
  /** Offers that have room for their own daemons. */
  viable: OfferSet;
}

/**
 * Gives each offer its daemons and its room. The scheduler leaves a daemon pending where it does not fit, and places
 * other pods. So one that fits on none of a pool's sizes gets no room in that pool.
 */
export function reserveForDaemons(
  all: OfferSet,
  pools: readonly OfferSet[],
  daemons: readonly { daemon: PodShape; selected: OfferSet }[],
  dimensions: readonly string[],
): DaemonRoom {
  const bare = new Map<InstanceType, Load>();
  const loads: Load[] = [];
  const loadOf = ({ bit, type }: NodeOffer): Load =>
    loads[bit] ?? remembered(bare, type, () => new Load(type.allocatable));
  const running = new Map<string, OfferSet>();
  const setAside: SetAsideDaemon[] = [];
  for (const { daemon, selected } of daemons) {
    let offers = selected.where(({ type }) => hasDevicesFor(daemon, type.allocatable));
    for (const ofPool of pools) {
      const { members } = offers.and(ofPool);
      const largest = members.at(-1);
      if (!largest || members.some((offer) => !loadOf(offer).with(daemon).lacks)) continue;
      const resource = loadOf(largest).with(daemon).lacks ?? 'resources';
      setAside.push({ workload: daemon.workload, pool: largest.pool.name, resource });
      offers = offers.without(ofPool);
    }
    for (const offer of offers.members) loads[offer.bit] = loadOf(offer).with(daemon);
    running.set(daemon.id, offers);
  }
  const rooms = new Map<Load, number[]>();
  for (const offer of all.members) {
    const load = loadOf(offer);
    offer.daemons = load.daemons;
    offer.room = remembered(rooms, load, () => {
      const disksLeft = load.daemons.reduce((rest, { disks = 0 }) => rest - disks, offer.type.maxDataDisks);
      return toVector(dimensions, load.left, disksLeft).map((amount) => Math.max(0, amount));
    });
  }
  return { running, setAside, viable: all.where((offer) => !loadOf(offer).lacks) };
}
