import { remembered } from '../../../base/memo.ts';
import type { Headroom } from '../offers/headroom.ts';
import { type NodeOffer, undominated } from '../offers/offer.ts';
import type { OfferSet } from '../offers/offer-set.ts';
import { minValuesOf, unmetMinValues } from '../offers/sizing.ts';
import { addTo, fits, type Vector, zeroVector } from '../vector.ts';
import type { Item } from './items.ts';

/** An offer worth packing into. */
export interface BinType {
  offer: NodeOffer;
  cost: number;
  room: Vector;
  /** By item: whether it may go here, and fits. */
  takes: boolean[];
}

/** Items that compete for the same bin types, which are in order of cost. */
export interface Problem {
  items: Item[];
  binTypes: BinType[];
}

/** The contents of one node: `counts[i]` of item number `items[i]`. */
export interface Pattern {
  binType: BinType;
  items: number[];
  counts: number[];
}

export interface Batch {
  pattern: Pattern;
  times: number;
}

export function costOfBatches(batches: readonly Batch[]): number {
  return batches.reduce((sum, { pattern, times }) => sum + pattern.binType.cost * times, 0);
}

export function valueOfPattern({ items, counts }: Omit<Pattern, 'binType'>, values: ArrayLike<number>): number {
  let value = 0;
  for (let at = 0; at < items.length; at++) value += (values[items[at] as number] as number) * (counts[at] as number);
  return value;
}

export function loadOf(problem: Problem, { items, counts }: Omit<Pattern, 'binType'>): Vector {
  const load = zeroVector((problem.items[0] as Item).size.length);
  for (let at = 0; at < items.length; at++) addTo(load, (problem.items[items[at] as number] as Item).size, counts[at]);
  return load;
}

/** The contents on the cheapest bin type that holds them. */
export function rightSized(problem: Problem, contents: Omit<Pattern, 'binType'>): Pattern | undefined {
  const { items, counts } = contents;
  const load = loadOf(problem, contents);
  const binType = problem.binTypes.find(({ room, takes }) => fits(load, room) && items.every((item) => takes[item]));
  return binType && { binType, items, counts };
}

/** Items whose offers overlap, directly or through others. Each such family is packed on its own. */
function familiesOf(items: readonly Item[]): Item[][] {
  const bySet = new Map<OfferSet, Item[]>();
  for (const item of items) remembered(bySet, item.offers, () => []).push(item);
  let families: { offers: OfferSet; items: Item[] }[] = [];
  for (const [offers, members] of bySet) {
    const touching = families.filter((family) => family.offers.meets(offers));
    families = families.filter((family) => !touching.includes(family));
    families.push({
      offers: touching.reduce((union, family) => union.or(family.offers), offers),
      items: [...touching.flatMap((family) => family.items), ...members],
    });
  }
  return families.map((family) => family.items);
}

/** Splits the offers into parts that the same sets hold. */
function partsOf(sets: readonly OfferSet[]): OfferSet[] {
  return sets.reduce(
    (parts, set) =>
      parts
        .flatMap((part) => (part.meets(set) ? [part.and(set), part.without(set)] : [part]))
        .filter(({ isEmpty }) => !isEmpty),
    [sets.reduce((union, set) => union.or(set))],
  );
}

function worthPacking(part: OfferSet, sets: readonly OfferSet[], headroom: Headroom | undefined): readonly NodeOffer[] {
  if (!headroom) return part.efficient;
  const isFree = (offer: NodeOffer): boolean => headroom.affords(offer) && minValuesOf(offer.pool).length === 0;
  if (part.efficient.every(isFree)) return part.efficient;
  const shared = sets.filter((set) => set.meets(part)).reduce((common, set) => common.and(set));
  return undominated(part.members, (offer) => headroom.affords(offer) && !unmetMinValues(offer, shared, offer.room));
}

function binTypesFor(items: Item[], headroom: Headroom | undefined, mostCost: number): BinType[] {
  const sets = [...new Set(items.map(({ offers }) => offers))];
  const offers = partsOf(sets)
    .flatMap((part) => worthPacking(part, sets, headroom))
    .filter(({ cost }) => cost <= mostCost)
    .sort((first, second) => first.index - second.index);
  const binTypes: BinType[] = [];
  const bySet = sets.map((set) => ({ set, within: [] as BinType[] }));
  for (const offer of offers) {
    const { cost, room } = offer;
    const holders = bySet.filter(({ set }) => set.has(offer));
    // One that beats it is in all of those sets, so the shortest list will do.
    const rivals = holders.reduce((least, { within }) => (within.length < least.length ? within : least), binTypes);
    const isBeatenBy = (other: BinType): boolean =>
      fits(room, other.room) && holders.every(({ set }) => set.has(other.offer));
    if (sets.length > 1 && rivals.some(isBeatenBy)) continue;
    const takes = items.map((item) => item.offers.has(offer) && fits(item.size, room));
    if (!takes.includes(true)) continue;
    const binType = { offer, cost, room, takes };
    binTypes.push(binType);
    for (const { within } of holders) within.push(binType);
  }
  return binTypes;
}

/**
 * Undefined when some item has no offer left that may be bought for at most `mostCost`. Without a headroom, neither
 * limits nor `minValues` apply.
 */
export function problemsOf(
  items: readonly Item[],
  headroom: Headroom | undefined,
  mostCost: number,
): Problem[] | undefined {
  const problems = familiesOf(items).map((family) => ({
    items: family,
    binTypes: binTypesFor(family, headroom, mostCost),
  }));
  const isSolvable = ({ items, binTypes }: Problem): boolean =>
    items.every((_, at) => binTypes.some(({ takes }) => takes[at]));
  return problems.every(isSolvable) ? problems : undefined;
}
