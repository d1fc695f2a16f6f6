import { at } from '../../../base/at.ts';
import { remembered } from '../../../base/memo.ts';
import type { OfferSet } from '../offers/offer-set.ts';
import type { Bin, Part } from '../placing/bin.ts';
import { mostOnNode } from '../placing/domains.ts';
import type { TopologyGroup } from '../placing/topology.ts';
import { addTo, type Vector, zeroVector } from '../vector.ts';

/** Pods that move as one: a single pod, or all that a hostname affinity holds together on a node. */
interface Unit {
  parts: Part[];
  count: number;
}

type ByGroup = [group: number, pods: number][];

/** Units that packing cannot tell apart, whatever their shapes. */
export interface Item {
  size: Vector;
  offers: OfferSet;
  count: number;
  /** What one unit adds to a node's count of each group. */
  adds: ByGroup;
  /** The most that a node with this item may hold of each group. */
  caps: ByGroup;
  units: Unit[];
}

function keepsTogether(group: TopologyGroup): boolean {
  return group.isPerNode && group.kind === 'affinity';
}

function isTied({ variant: { hasHostnameRules, rules, countedBy } }: Part): boolean {
  return hasHostnameRules && (countedBy.some(keepsTogether) || rules.some(({ group }) => keepsTogether(group)));
}

function unitsOf(bins: readonly Bin[]): Unit[] {
  const singles = new Map<Part['variant'], Map<OfferSet, Unit>>();
  const units: Unit[] = [];
  for (const { parts } of bins) {
    const tied = parts.filter(isTied);
    if (tied.length > 0) units.push({ parts: tied, count: 1 });
    for (const part of parts) {
      if (isTied(part)) continue;
      const byOffers = remembered(singles, part.variant, () => new Map<OfferSet, Unit>());
      const unit = byOffers.get(part.offers);
      if (unit) unit.count += part.count;
      else byOffers.set(part.offers, { parts: [{ ...part, count: 1 }], count: part.count });
    }
  }
  return [...units, ...[...singles.values()].flatMap((byOffers) => [...byOffers.values()])];
}

function hostnameRulesOf({ parts }: Unit): Pick<Item, 'adds' | 'caps'> {
  if (parts.every(({ variant }) => variant.rules.length + variant.countedBy.length === 0))
    return { adds: [], caps: [] };
  const adds = new Map<number, number>();
  const caps = new Map<number, number>();
  for (const { variant, count } of parts) {
    for (const { id, isPerNode } of variant.countedBy) if (isPerNode) adds.set(id, (adds.get(id) ?? 0) + count);
    for (const { group } of variant.rules) {
      const most = mostOnNode(group, variant.countedBy.includes(group));
      if (group.isPerNode) caps.set(group.id, Math.min(most, caps.get(group.id) ?? most));
    }
  }
  // Within a tied unit, one pod may have given up a preference that another kept.
  return { adds: [...adds], caps: [...caps].map(([group, most]) => [group, Math.max(most, adds.get(group) ?? 0)]) };
}

/** Merges the bins' pods into items. A cap that all of its group together cannot reach is dropped first. */
export function itemsOf(bins: readonly Bin[]): Item[] {
  const units = unitsOf(bins).map((unit) => ({ unit, rules: hostnameRulesOf(unit) }));
  const totals = new Map<number, number>();
  for (const { unit, rules } of units) {
    for (const [group, pods] of rules.adds) totals.set(group, (totals.get(group) ?? 0) + pods * unit.count);
  }
  const binds = ([group, most]: ByGroup[number]): boolean => most < (totals.get(group) ?? 0);
  const capped = new Set(units.flatMap(({ rules }) => rules.caps.filter(binds).map(([group]) => group)));
  const items = new Map<string, Item>();
  for (const { unit, rules } of units) {
    const [first] = unit.parts as [Part];
    const size = unit.parts.reduce(
      (sum, part) => addTo(sum, part.variant.size, part.count),
      zeroVector(first.variant.size.length),
    );
    const offers = unit.parts.reduce((set, part) => set.and(part.offers), first.offers);
    const adds = rules.adds.filter(([group]) => capped.has(group));
    const caps = rules.caps.filter(binds);
    const item = remembered(items, `${size}|${offers.id}|${adds}|${caps}`, () => ({
      size,
      offers,
      count: 0,
      adds,
      caps,
      units: [],
    }));
    item.count += unit.count;
    item.units.push(unit);
  }
  return [...items.values()];
}

/** Takes units out of an item, as the parts of a bin. */
export function takeParts(item: Item, count: number): Part[] {
  const parts: Part[] = [];
  item.count -= count;
  for (let wanted = count; wanted > 0; ) {
    const unit = at(item.units, item.units.length - 1);
    const taken = Math.min(wanted, unit.count);
    for (const { variant, offers, count: pods } of unit.parts) parts.push({ variant, offers, count: pods * taken });
    wanted -= taken;
    unit.count -= taken;
    if (unit.count === 0) item.units.pop();
  }
  return parts;
}
