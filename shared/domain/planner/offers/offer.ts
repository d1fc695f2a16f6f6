import type { BilledVm } from '../../catalogue/commitments.ts';
import type { InstanceType, Offering } from '../../catalogue/instance-type.ts';
import type { Labels, PodShape } from '../../model/pod-shape.ts';
import { canonicalKey, labelOf } from '../../model/rules.ts';
import { JOINING_LABELS } from '../node-labels.ts';
import type { PlanPool } from '../types.ts';
import { fits, type Vector } from '../vector.ts';

/** A pool without what changes from plan to plan. */
export type PoolTemplate = Omit<PlanPool, 'remaining'>;

/** One node that could be bought, with everything about it decided. */
export interface NodeOffer {
  /** Its place in the index, which is ordered by cost. */
  index: number;
  /** Its place in a set. The offers of one pool and labelling are neighbours, which keeps most sets short. */
  bit: number;
  pool: PoolTemplate;
  type: InstanceType;
  offering: Offering;
  custom: Labels;
  /** USD per hour for its disk, its address and the fixed price. */
  extras: number;
  /** USD per hour for the VM and its extras. */
  cost: number;
  daemons: readonly PodShape[];
  /** Allocatable, less the daemons' requests. */
  room: Vector;
}

/** One of the labels that the node will have once it is open, without the cost of merging them all. */
export function offerLabel(
  offer: Pick<NodeOffer, 'pool' | 'type' | 'offering' | 'custom'>,
  key: string,
): string | undefined {
  const stable = canonicalKey(key);
  return (
    labelOf(JOINING_LABELS, stable) ??
    labelOf(offer.offering.labels, stable) ??
    labelOf(offer.type.labels, stable) ??
    labelOf(offer.pool.labels, stable) ??
    labelOf(offer.custom, stable)
  );
}

export function billedAs({ type, offering: { capacityType, price } }: NodeOffer): BilledVm {
  return { instanceType: type.name, capacityType, price };
}

/** Of offers in order of cost, those with room that no earlier one has. */
export function undominated(
  offers: readonly NodeOffer[],
  accepts: (offer: NodeOffer) => boolean = () => true,
): NodeOffer[] {
  const kept: NodeOffer[] = [];
  let roomiest: NodeOffer[] = [];
  for (const offer of offers) {
    if (roomiest.some((other) => fits(offer.room, other.room)) || !accepts(offer)) continue;
    kept.push(offer);
    roomiest = roomiest.filter((other) => !fits(other.room, offer.room));
    roomiest.push(offer);
  }
  return kept;
}
