import { z } from 'zod';
import { remembered } from '../../base/memo.ts';
import type { QuotaHeadroom } from '../catalogue/instance-type.ts';
import type { Prepaid } from '../catalogue/prepaid.ts';
import { CAPACITY_TYPES } from '../model/capacity-types.ts';
import { addAmounts, maxAmounts, type Resources } from '../model/resources.ts';
import type { Charge, Claim, Order } from './claim.ts';

/** What claims take from the limits, in all and for each pool. */
export const usageSchema = z.object({
  vcpus: z.number(),
  hourlyCost: z.number(),
  /** Capacity by pool name. */
  pools: z.record(z.string(), z.record(z.string(), z.number())),
});
export type Usage = z.infer<typeof usageSchema>;

export const NO_USAGE: Usage = { vcpus: 0, hourlyCost: 0, pools: {} };

export interface Limits {
  maxVcpus?: number;
  maxHourlyCost?: number;
  /** Capacity by pool name. */
  pools: ReadonlyMap<string, Resources>;
  prepaid?: Prepaid;
}

/** An order is charged for the most that any of its offerings could take, so that a fallback needs no new commit. */
export function chargeOf(order: Pick<Order, 'choice' | 'fallbacks'>): Charge {
  return order.fallbacks.reduce(
    (most, { charge }) => ({
      capacity: maxAmounts(most.capacity, charge.capacity),
      listPrice: Math.max(most.listPrice, charge.listPrice),
    }),
    order.choice.charge,
  );
}

export function poolUsage(usage: Usage, pool: string): Resources {
  return (Object.hasOwn(usage.pools, pool) ? usage.pools[pool] : undefined) ?? {};
}

export function addCharge(usage: Usage, pool: string | undefined, charge: Charge, times = 1): Usage {
  return {
    vcpus: usage.vcpus + ((charge.capacity.cpu ?? 0) / 1000) * times,
    hourlyCost: usage.hourlyCost + charge.listPrice * times,
    pools:
      pool === undefined
        ? usage.pools
        : { ...usage.pools, [pool]: addAmounts(poolUsage(usage, pool), charge.capacity, times) },
  };
}

const charges = new WeakMap<Claim, Charge>();

/** A claim is charged until nothing of it is left, since a VM that is draining still costs money. */
export function usageOf(claims: readonly Claim[], base = NO_USAGE): Usage {
  let { vcpus, hourlyCost } = base;
  const pools = new Map<string, Record<string, number>>();
  for (const claim of claims) {
    if (claim.phase === 'gone') continue;
    const { pool } = claim;
    const { capacity, listPrice } = remembered(charges, claim, () => chargeOf(claim));
    vcpus += (capacity.cpu ?? 0) / 1000;
    hourlyCost += listPrice;
    if (pool === undefined) continue;
    const used = remembered(pools, pool, () => ({ ...poolUsage(base, pool) }));
    for (const name in capacity) used[name] = (used[name] ?? 0) + (capacity[name] ?? 0);
  }
  return { vcpus, hourlyCost, pools: { ...base.pools, ...Object.fromEntries(pools) } };
}

// Sums of prices gather rounding errors far below this.
const COST_TOLERANCE = 1e-9;

/** The limit that `usage` breaks, for people. Of the pools' limits, only `pool`'s are looked at. */
export function brokenLimit(usage: Usage, limits: Limits, pool: string | undefined): string | undefined {
  if (usage.vcpus > (limits.maxVcpus ?? Infinity)) return `the deployment's ceiling of ${limits.maxVcpus} vCPUs`;
  if (usage.hourlyCost > (limits.maxHourlyCost ?? Infinity) + COST_TOLERANCE) {
    return `the deployment's ceiling of $${limits.maxHourlyCost} an hour, at list prices`;
  }
  if (pool === undefined) return undefined;
  const used = poolUsage(usage, pool);
  const broken = Object.entries(limits.pools.get(pool) ?? {}).find(([name, limit]) => (used[name] ?? 0) > limit);
  return broken && `the ${broken[0]} limit of pool ${pool}`;
}

/** Quota as last read, less the claims whose VMs that reading cannot have seen. */
export function quotaLeft(quota: QuotaHeadroom & { readAt: number }, claims: readonly Claim[]): QuotaHeadroom {
  const less = (left: number | undefined, vcpus: number): number | undefined =>
    left === undefined ? undefined : Math.max(0, left - vcpus);
  const families = { ...quota.families };
  let { regional, spot } = quota;
  for (const { phase, attempt, choice } of claims) {
    if (phase === 'terminating' || phase === 'gone' || (attempt?.requestedAt ?? Infinity) < quota.readAt) continue;
    if (CAPACITY_TYPES[choice.capacityType].priority === 'spot') {
      spot = less(spot, choice.vcpus);
      continue;
    }
    regional = less(regional, choice.vcpus);
    const family = less(families[choice.family], choice.vcpus);
    if (family !== undefined) families[choice.family] = family;
  }
  return { regional, spot, families };
}
