import { compareText, remembered } from '../../../base/memo.ts';
import type { InstanceType } from '../../catalogue/instance-type.ts';
import type { PodShape } from '../../model/pod-shape.ts';
import { addAmounts, type Resources } from '../../model/resources.ts';
import type { LargeDaemon } from '../types.ts';
import { amountOf, atLeastZero, toVector } from '../vector.ts';
import type { NodeOffer } from './offer.ts';
import type { OfferSet } from './offer-set.ts';

/** No agent needs more than this of every node. Such a request has most likely lost its unit, as 100 for 100m. */
const LIKELY_REQUESTS: Resources = { cpu: 8000, memory: 32 * 2 ** 30 };
/** That of `system-cluster-critical`. A node may not work without such a daemon, whatever it asks. */
const CRITICAL_PRIORITY = 2_000_000_000;
/** A daemon that rules out more of a pool's offers than this is worth a word. */
const NOTABLE_SHARE = 0.1;

function isHugePages(name: string): boolean {
  return name.startsWith('hugepages-');
}

/** A DaemonSet that asks for a device, or for huge pages, never runs on a node without any. */
export function hasDevicesFor({ requests }: PodShape, allocatable: Resources): boolean {
  for (const name in requests) {
    const isDevice = name.includes('/') || isHugePages(name);
    if (isDevice && amountOf(requests, name) > 0 && amountOf(allocatable, name) === 0) return false;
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
  largeDaemons: LargeDaemon[];
  /** Offers that have room for their own daemons. */
  viable: OfferSet;
}

export function isOutsize({ requests, priority }: PodShape): boolean {
  const isOver = ([name, most]: [string, number]): boolean => amountOf(requests, name) > most;
  return priority < CRITICAL_PRIORITY && Object.entries(LIKELY_REQUESTS).some(isOver);
}

/** What comes of a daemon in one pool, where that is worth telling. */
function effectOn(
  offers: readonly NodeOffer[],
  daemon: PodShape,
  loadOf: (offer: NodeOffer) => Load,
): LargeDaemon | undefined {
  const tooSmall = offers.filter((offer) => loadOf(offer).with(daemon).lacks);
  const dearest = tooSmall.at(-1);
  if (!dearest) return undefined;
  const resource = loadOf(dearest).with(daemon).lacks ?? 'resources';
  const about = { workload: daemon.workload, pool: dearest.pool.name, resource };
  if (tooSmall.length === offers.length) return { ...about, effect: 'runs-nowhere' };
  if (isOutsize(daemon)) return { ...about, effect: 'runs-on-some' };
  const ruledOut = tooSmall.filter((offer) => !loadOf(offer).lacks);
  return ruledOut.length > offers.length * NOTABLE_SHARE ? { ...about, effect: 'rules-out-sizes' } : undefined;
}

/** Most pools have no GPU, and that is no news. But only an overlay gives a size huge pages, and it may be missing. */
function withoutHugePages(offers: readonly NodeOffer[], { workload, requests }: PodShape): LargeDaemon | undefined {
  const resource = Object.keys(requests).find(
    (name) => isHugePages(name) && amountOf(requests, name) > 0 && offers.every(({ type }) => !type.allocatable[name]),
  );
  return offers[0] && resource ? { workload, pool: offers[0].pool.name, resource, effect: 'runs-nowhere' } : undefined;
}

/**
 * Gives each offer its daemons and its room. The scheduler leaves a daemon pending where it does not fit, and places
 * other pods. So one that fits on none of a pool's sizes, or is outsize, gets room only where it fits. Any other rules
 * out the sizes that are too small for it.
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
  const largeDaemons: LargeDaemon[] = [];
  for (const { daemon, selected } of daemons) {
    let offers = selected.where(({ type }) => hasDevicesFor(daemon, type.allocatable));
    for (const ofPool of pools) {
      const large =
        effectOn(offers.and(ofPool).members, daemon, loadOf) ?? withoutHugePages(selected.and(ofPool).members, daemon);
      if (!large) continue;
      largeDaemons.push(large);
      if (large.effect === 'rules-out-sizes') continue;
      offers = offers.without(ofPool.where((offer) => loadOf(offer).with(daemon).lacks !== undefined));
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
      return atLeastZero(toVector(dimensions, load.left, disksLeft));
    });
  }
  return { running, largeDaemons, viable: all.where((offer) => !loadOf(offer).lacks) };
}
