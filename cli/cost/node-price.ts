// What a node that exists costs an hour, whoever made it.

import { AzureLabel } from '../../shared/api/azure-labels.ts';
import { Label } from '../../shared/api/labels.ts';
import { remembered } from '../../shared/base/memo.ts';
import { type Extra, extrasOf, totalOf } from '../../shared/domain/catalogue/extras.ts';
import type { InstanceType } from '../../shared/domain/catalogue/instance-type.ts';
import { listedPrice, type PriceTable, readPrices } from '../../shared/domain/catalogue/prices.ts';
import type { CapacityType } from '../../shared/domain/model/capacity-types.ts';
import type { NodeView } from '../../shared/domain/model/cluster-view.ts';
import { nodeLabelOf } from '../../shared/domain/model/rules.ts';
import type { PlanInput } from '../../shared/domain/planner/types.ts';
import type { Catalogue } from '../input/read-catalogue.ts';

/** AKS says on an agent pool's nodes which kind of OS disk they have. */
const STORAGE_PROFILE = 'kubernetes.azure.com/storageprofile';
const STORAGE_TIER = 'kubernetes.azure.com/storagetier';
const DEFAULT_DISK_GIB = 128;

export interface NodePrice {
  instanceType: string;
  capacityType: CapacityType;
  /** The VM at Linux's price, which is the part that a commitment can cover. */
  compute: number;
  /** What Windows adds. */
  licence: number;
  /** Its disk, its address and the fixed price. */
  extras: number;
}

export interface PricedNode extends NodePrice {
  node: NodeView;
  parts: readonly Extra[];
  /** `NoPrice`: it counts as free. `NoWindowsPrice`: it counts as Linux. `Overlay`: its price is a NodeOverlay's. */
  doubt?: 'NoPrice' | 'NoWindowsPrice' | 'Overlay';
}

export function isWindows({ labels }: NodeView): boolean {
  return (nodeLabelOf(labels, Label.os) ?? labels['beta.kubernetes.io/os']) === 'windows';
}

/** Before commitments. */
export function priceOf({ compute, licence, extras }: NodePrice): number {
  return compute + licence + extras;
}

/** A node that does not say is taken to have the disk that its pool's class would give it. */
function partsOf({ labels, capacity }: NodeView, type: InstanceType | undefined, table: PriceTable): readonly Extra[] {
  const profile = labels[STORAGE_PROFILE]?.toLowerCase();
  if (profile === 'ephemeral') return [];
  if (profile !== 'managed') return type?.extras ?? [];
  // The file system is a little smaller than its disk, and so in the same tier.
  const gib = (capacity['ephemeral-storage'] ?? 0) / 2 ** 30 || DEFAULT_DISK_GIB;
  const isStandard = /^standard/i.test(labels[STORAGE_TIER] ?? '');
  return extrasOf({ managedDisk: { gib, type: isStandard ? 'StandardSSD_LRS' : 'Premium_LRS' } }, table);
}

/** At its pool's own price, which has the overlays, or else at the list price. */
export function priceNodes(
  nodes: readonly NodeView[],
  { pools, settings }: PlanInput,
  { prices, location }: Catalogue,
  now: number,
): { nodes: PricedNode[]; table: PriceTable } {
  const table = readPrices(prices, location, now).value;
  const windows = nodes.some(isWindows) ? readPrices(prices, location, now, { os: 'windows' }).value : undefined;
  const types = new Map<string, InstanceType[]>();
  const priced = nodes.map((node): PricedNode => {
    const { labels } = node;
    const instanceType = nodeLabelOf(labels, Label.instanceType) ?? labels['beta.kubernetes.io/instance-type'] ?? '';
    const isSpot = [Label.capacityType, AzureLabel.scaleSetPriority].some((key) => labels[key] === 'spot');
    const capacityType = isSpot ? 'spot' : 'on-demand';
    const pool = pools.find(({ name }) => name === labels[Label.nodePool]) ?? pools[0];
    const [type] = remembered(
      types,
      `${pool?.name} ${instanceType}`,
      () => pool?.instanceTypes.filter(({ name }) => name.toLowerCase() === instanceType.toLowerCase()) ?? [],
    );
    const offerings = type?.offerings.filter((each) => each.capacityType === capacityType && !each.unpriced);
    const offering = offerings?.find(({ zone }) => zone === labels[Label.zone]) ?? offerings?.[0];
    const listed = listedPrice(table[capacityType], instanceType);
    const compute = offering?.price ?? listed;
    const unpriced = { node, instanceType, capacityType, compute: 0, licence: 0, extras: 0, parts: [] } as const;
    if (compute === undefined) return { ...unpriced, doubt: 'NoPrice' };
    const parts = partsOf(node, type, table);
    const linux = { ...unpriced, compute, parts, extras: totalOf(parts) + settings.nodeFixedPrice };
    if (!isWindows(node)) return compute === listed ? linux : { ...linux, doubt: 'Overlay' };
    const withLicence = listedPrice(windows?.[capacityType], instanceType);
    if (withLicence === undefined) return { ...linux, doubt: 'NoWindowsPrice' };
    return { ...linux, licence: Math.max(0, withLicence - (listed ?? compute)) };
  });
  return { nodes: priced, table };
}
