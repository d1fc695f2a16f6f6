import { remembered } from '../../../base/memo.ts';
import { CAPACITY_TYPES } from '../../model/capacity-types.ts';
import type { PlanInput } from '../types.ts';
import { amountOf } from '../vector.ts';
import { type NodeOffer, undominated } from './offer.ts';
import type { OfferSet } from './offer-set.ts';

/** Sums of prices are not exact. */
const ROUNDING = 1e-9;

interface Limit {
  name: string;
  left: number;
  usedBy(offer: NodeOffer): number;
}

type Limits = Pick<PlanInput, 'pools' | 'headroom'>;

/** What may still be bought under the pools' limits, the deployment's ceilings and the quota. */
export class Headroom {
  private readonly input: Limits;
  private readonly shared: Limit[] = [];
  private readonly byPool = new Map<string, Limit[]>();
  private readonly byFamily = new Map<string, Limit[]>();
  private readonly affordable = new Map<OfferSet, NodeOffer[]>();

  constructor(input: Limits) {
    this.input = input;
    const { vcpus, hourlyCost, quota } = input.headroom;
    const add = (name: string, left: number | undefined, usedBy: Limit['usedBy']): void => {
      if (left !== undefined) this.shared.push({ name, left, usedBy });
    };
    add("the deployment's vCPU ceiling", vcpus, ({ type }) => type.vcpus);
    add("the deployment's hourly cost ceiling", hourlyCost, listCost);
    add('the regional vCPU quota', quota?.regional, onDemandVcpus);
    add('the spot vCPU quota', quota?.spot, (offer) => offer.type.vcpus - onDemandVcpus(offer));
    for (const { name: pool, remaining } of input.pools) {
      const limits = Object.entries(remaining).map(([resource, left]) => ({
        name: `the ${resource} limit of NodePool ${pool}`,
        left,
        usedBy: ({ type }: NodeOffer) => (resource === 'nodes' ? 1 : amountOf(type.capacity, resource)),
      }));
      this.byPool.set(pool, limits);
    }
  }

  /** The same limits, with only these offers bought. */
  afresh(bought: readonly { offer: NodeOffer }[]): Headroom {
    const headroom = new Headroom(this.input);
    for (const { offer } of bought) headroom.exchange(undefined, offer);
    return headroom;
  }

  /** The limit that forbids buying an offer, in place of one that is held. */
  obstacle(offer: NodeOffer, held?: NodeOffer): string | undefined {
    const samePool = held?.pool === offer.pool ? held : undefined;
    const sameFamily = held?.type.family === offer.type.family ? held : undefined;
    return (
      exceeded(this.byPool.get(offer.pool.name) ?? [], offer, samePool) ??
      exceeded(this.shared, offer, held) ??
      exceeded(this.familyLimits(offer), offer, sameFamily)
    );
  }

  affords(offer: NodeOffer, held?: NodeOffer): boolean {
    return this.obstacle(offer, held) === undefined;
  }

  /** The offers worth buying among those that it affords. Kept until the next purchase, for pod after blocked pod. */
  bestBuys(offers: OfferSet): readonly NodeOffer[] {
    return remembered(this.affordable, offers, () => undominated(offers.members, (offer) => this.affords(offer)));
  }

  /** The greatest share that an offer would take of what is left under a limit that other sizes cannot get round. */
  shareOf(offer: NodeOffer): number {
    const limits = [...this.shared, ...(this.byPool.get(offer.pool.name) ?? [])];
    return Math.max(0, ...limits.map(({ left, usedBy }) => (left > 0 ? usedBy(offer) / left : 0)));
  }

  exchange(held: NodeOffer | undefined, bought: NodeOffer | undefined): void {
    if (held === bought) return;
    if (this.affordable.size > 0) this.affordable.clear();
    if (held) this.charge(held, -1);
    if (bought) this.charge(bought, 1);
  }

  private charge(offer: NodeOffer, times: number): void {
    for (const limits of [this.shared, this.byPool.get(offer.pool.name) ?? [], this.familyLimits(offer)]) {
      for (const limit of limits) limit.left -= limit.usedBy(offer) * times;
    }
  }

  private familyLimits({ type: { family } }: NodeOffer): Limit[] {
    return remembered(this.byFamily, family, () => {
      const left = this.input.headroom.quota?.families[family];
      return typeof left === 'number' ? [{ name: `the vCPU quota of ${family}`, left, usedBy: onDemandVcpus }] : [];
    });
  }
}

function listCost({ offering, extras }: NodeOffer): number {
  return (offering.listPrice ?? offering.price) + extras;
}

function onDemandVcpus({ type, offering }: NodeOffer): number {
  return CAPACITY_TYPES[offering.capacityType].priority === 'spot' ? 0 : type.vcpus;
}

function exceeded(limits: readonly Limit[], offer: NodeOffer, held: NodeOffer | undefined): string | undefined {
  for (const { name, left, usedBy } of limits) {
    const used = usedBy(offer);
    if (used > 0 && used > left + (held ? usedBy(held) : 0) + ROUNDING) return name;
  }
  return undefined;
}
