// What Azure bills for a node beside its VM: a managed OS disk, and a public IP.

import { HOURS_PER_MONTH } from '../../base/time.ts';

export type DiskType = 'Premium_LRS' | 'StandardSSD_LRS';

/** A disk is billed as the smallest tier that holds it. The estimates are USD a month, about West Europe's in 2026. */
const TIERS = [
  { gib: 32, number: 4, estimate: { P: 5.81, E: 2.4 } },
  { gib: 64, number: 6, estimate: { P: 11.23, E: 4.8 } },
  { gib: 128, number: 10, estimate: { P: 21.68, E: 9.6 } },
  { gib: 256, number: 15, estimate: { P: 41.81, E: 19.2 } },
  { gib: 512, number: 20, estimate: { P: 80.54, E: 38.4 } },
  { gib: 1024, number: 30, estimate: { P: 148.68, E: 76.8 } },
  { gib: 2048, number: 40, estimate: { P: 284.94, E: 153.6 } },
] as const;
const LARGEST_TIER = { number: 50, estimate: { P: 545.1, E: 307.2 } };
const ESTIMATED_PUBLIC_IP = 0.005;

/** The key of a public IP's price in `PriceTable.extras`. A disk's is its tier. */
export const PUBLIC_IP = 'public IP';

interface NodeParts {
  /** Absent for an ephemeral disk, which is free. */
  managedDisk?: { gib: number; type: DiskType };
  publicIp?: boolean;
}

export interface Extra {
  /** A disk's tier, such as `P10`, or PUBLIC_IP. */
  name: string;
  perHour: number;
  /** The price list has no price for it. */
  isEstimate: boolean;
}

export function diskTypeFor(size: { premiumStorage: boolean }): DiskType {
  return size.premiumStorage ? 'Premium_LRS' : 'StandardSSD_LRS';
}

export function extrasOf(
  { managedDisk, publicIp }: NodeParts,
  prices: { extras?: Readonly<Record<string, number>> },
): Extra[] {
  const priced = (name: string, estimate: number): Extra => {
    const listed = prices.extras?.[name];
    return { name, perHour: listed ?? estimate, isEstimate: listed === undefined };
  };
  const extras: Extra[] = [];
  if (managedDisk) {
    const { number, estimate } = TIERS.find(({ gib }) => managedDisk.gib <= gib) ?? LARGEST_TIER;
    const letter = managedDisk.type === 'Premium_LRS' ? 'P' : 'E';
    extras.push(priced(`${letter}${number}`, estimate[letter] / HOURS_PER_MONTH));
  }
  if (publicIp) extras.push(priced(PUBLIC_IP, ESTIMATED_PUBLIC_IP));
  return extras;
}

export function totalOf(extras: readonly Extra[] = []): number {
  return extras.reduce((sum, { perHour }) => sum + perHour, 0);
}

/** What a node of the size costs per hour beside its VM. `fixedPrice` is the user's own charge for each node. */
export function extrasPerHour(type: { extras: readonly Extra[] }, fixedPrice: number): number {
  return totalOf(type.extras) + fixedPrice;
}

/** For people: which of these prices are estimates. Undefined when none is. */
export function estimateNote(extras: readonly Extra[]): string | undefined {
  const estimated = new Map(extras.filter(({ isEstimate }) => isEstimate).map(({ name, perHour }) => [name, perHour]));
  if (estimated.size === 0) return undefined;
  const each = [...estimated].map(
    ([name, perHour]) => `${name}${name === PUBLIC_IP ? '' : ' disk'} ${(perHour * HOURS_PER_MONTH).toFixed(2)}`,
  );
  return `These prices are estimates, in USD a month, since the price list lacks them: ${each.sort().join(', ')}.`;
}
