// What the nodes in a cut take from the limits, for when Cosmos has lost their claims and they are not yet adopted again.

import { Label } from '../../api/labels.ts';
import { listedPrice, type PriceTable, UNPRICED } from '../catalogue/prices.ts';
import { toCapacityType } from '../model/capacity-types.ts';
import type { NodeView } from '../model/cluster-view.ts';
import { maxAmounts } from '../model/resources.ts';
import type { Claim } from './claim.ts';
import { addCharge, poolUsage, type Usage, usageOf } from './usage.ts';

/** Azure's price for a size, whether or not any class offers it. */
export function listPriceOf(prices: PriceTable, size: string, capacityType: string | undefined): number {
  return listedPrice(prices[toCapacityType(capacityType)], size) ?? UNPRICED;
}

/** `recorded`, unless the nodes and the `active` claims together hold more vCPUs than it knows of. */
export function usageWithNodes(
  recorded: Usage,
  active: readonly Claim[],
  nodes: readonly NodeView[],
  prices: PriceTable,
): Usage {
  const names = new Set(active.map(({ name }) => name));
  const others = nodes.filter(
    ({ labels }) => labels[Label.claim] !== undefined && !names.has(labels[Label.claim] ?? ''),
  );
  const ofActive = usageOf(active);
  const vcpus = others.reduce((sum, { capacity }) => sum + (capacity.cpu ?? 0) / 1000, ofActive.vcpus);
  if (vcpus <= recorded.vcpus) return recorded;
  const seen = others.reduce((usage, { labels, capacity }) => {
    const listPrice = listPriceOf(prices, labels[Label.instanceType] ?? '', labels[Label.capacityType]);
    return addCharge(usage, labels[Label.nodePool], { capacity: { ...capacity, nodes: 1 }, listPrice });
  }, ofActive);
  const pools = Object.entries(seen.pools).map(([pool, used]) => [pool, maxAmounts(poolUsage(recorded, pool), used)]);
  return {
    vcpus,
    hourlyCost: Math.max(recorded.hourlyCost, seen.hourlyCost),
    pools: { ...recorded.pools, ...Object.fromEntries(pools) },
  };
}
