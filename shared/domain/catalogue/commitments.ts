// How Azure applies reservations and savings plans to an hour of running VMs.

import type { Commitment, Term } from '../../api/commitment.ts';
import { compareText, remembered } from '../../base/memo.ts';
import type { Refusal } from '../../base/refusal.ts';
import { CAPACITY_TYPES, type CapacityType } from '../model/capacity-types.ts';
import { listedPrice, type PriceTable } from './prices.ts';
import { flexibilityRatio } from './size-flexibility.ts';

/** Of the list price, where the price list has no rate. Most discounts are larger, so no cover is imagined. */
const ESTIMATED_RATE: Record<Term, number> = { P1Y: 0.8, P3Y: 0.6 };
/** Sums of ratios and rates are not exact. */
const NOTHING = 1e-9;

export interface BilledVm {
  instanceType: string;
  capacityType: CapacityType;
  /** Per hour for one VM, for compute alone: no commitment covers a disk, an address or a Windows licence. */
  price: number;
  /** 1 when absent. */
  count?: number;
}

/** What is left of a commitment: reserved instances, or money per hour. */
export interface Balance {
  commitment: Commitment;
  left: number;
  /** How much of it one VM would use; 0 for one that it does not cover. */
  usedBy(vm: BilledVm): number;
}

interface VmCover {
  /** The part of `price` times `count` that is not billed, because commitments cover it. */
  prepaidPerHour: number;
  /** How much it uses of each commitment, and what that much of the commitment costs. */
  draws: { commitment: string; amount: number; costPerHour: number }[];
}

export interface CommitmentUse {
  name: string;
  kind: 'reservation' | 'savingsPlan';
  /** Reserved instances, or money per hour, as are `used` and `unused`. */
  quantity: number;
  used: number;
  unused: number;
  /** Paid whether it is used or not. Absent for a reservation that does not say. */
  costPerHour?: number;
  /** A savings plan covered a size for which the price list has no rate. */
  isEstimate: boolean;
}

export function isInForce({ spec }: Commitment, now: number): boolean {
  return spec.expires === undefined || now < Date.parse(spec.expires);
}

/** Why no node can use it, for people. */
export function whyUnusable(commitment: Commitment, prices: PriceTable, now: number): Refusal | undefined {
  const { reservation, expires } = commitment.spec;
  if (!isInForce(commitment, now)) return { code: 'Expired', message: `It expired at ${expires}.` };
  if (!reservation) return undefined;
  const { usedBy } = balanceOf(commitment, prices);
  const isTaken = Object.entries(prices['on-demand']).some(
    ([instanceType, price]) => usedBy({ instanceType, capacityType: 'on-demand', price }) > 0,
  );
  return isTaken ? undefined : { code: 'UnknownSize', message: `The region has no price for ${reservation.size}.` };
}

function quantityOf({ spec }: Commitment): number {
  return spec.reservation?.quantity ?? spec.savingsPlan?.perHour ?? 0;
}

function costOf({ spec }: Commitment): number | undefined {
  return (spec.reservation ?? spec.savingsPlan)?.perHour;
}

/** Azure's order: reservations, the narrower first, and then three-year plans before one-year ones. */
function rankOf({ spec: { reservation, savingsPlan } }: Commitment): number {
  if (reservation) return reservation.flexible ? 1 : 0;
  return savingsPlan?.term === 'P3Y' ? 2 : 3;
}

function balanceOf(commitment: Commitment, prices: PriceTable): Balance {
  const { reservation, savingsPlan } = commitment.spec;
  const ratios = new Map<string, number>();
  const usedBy = ({ instanceType: size, capacityType, price }: BilledVm): number => {
    if (CAPACITY_TYPES[capacityType].priority === 'spot') return 0;
    if (savingsPlan) {
      const { term } = savingsPlan;
      const estimate = (listedPrice(prices['on-demand'], size) ?? 0) * ESTIMATED_RATE[term];
      // A negotiated price below the plan's rate wins, and is still drawn from the plan.
      return Math.min(price, listedPrice(prices.savingsPlans?.[term], size) ?? estimate);
    }
    if (reservation?.flexible) return remembered(ratios, size, () => flexibilityRatio(size, reservation.size, prices));
    return Number(size.toLowerCase() === reservation?.size.toLowerCase());
  };
  return { commitment, left: quantityOf(commitment), usedBy };
}

/** The whole of each commitment, in the order in which Azure applies them. */
export function openBalances(commitments: readonly Commitment[], prices: PriceTable): Balance[] {
  return commitments
    .toSorted((a, b) => rankOf(a) - rankOf(b) || compareText(a.metadata.name, b.metadata.name))
    .map((commitment) => balanceOf(commitment, prices));
}

/** Covers the VMs from the balances, which are not changed. A VM may be covered in part. */
export function drawDown(balances: readonly Balance[], vms: readonly BilledVm[]): { vms: VmCover[]; left: Balance[] } {
  const rows = vms.map((vm) => ({ vm, uncovered: vm.count ?? 1, cover: { prepaidPerHour: 0, draws: [] } as VmCover }));
  const left = balances.map((balance) => {
    const { commitment } = balance;
    const unitCost = (costOf(commitment) ?? 0) / quantityOf(commitment);
    const takers = rows.map((row) => ({ row, each: balance.usedBy(row.vm) })).filter(({ each }) => each > 0);
    // A plan goes first to the usage that it discounts most.
    if (commitment.spec.savingsPlan) takers.sort((a, b) => a.each / a.row.vm.price - b.each / b.row.vm.price);
    let rest = balance.left;
    for (const { row, each } of takers) {
      const amount = Math.min(rest, row.uncovered * each);
      if (amount <= NOTHING) continue;
      rest -= amount;
      row.uncovered -= amount / each;
      row.cover.prepaidPerHour += (row.vm.price * amount) / each;
      row.cover.draws.push({ commitment: commitment.metadata.name, amount, costPerHour: amount * unitCost });
    }
    return { ...balance, left: rest > NOTHING ? rest : 0 };
  });
  return { vms: rows.map(({ cover }) => cover), left };
}

/** For each VM, in order, what the commitments cover of it; and how much of each commitment is used. */
export function applyCommitments(
  commitments: readonly Commitment[],
  vms: readonly BilledVm[],
  prices: PriceTable,
): { vms: VmCover[]; commitments: CommitmentUse[] } {
  const drawn = drawDown(openBalances(commitments, prices), vms);
  const uses = drawn.left.map(({ commitment, left }): CommitmentUse => {
    const { name } = commitment.metadata;
    const term = commitment.spec.savingsPlan?.term;
    const lacksRate = ({ instanceType }: BilledVm, at: number): boolean =>
      term !== undefined &&
      listedPrice(prices.savingsPlans?.[term], instanceType) === undefined &&
      (drawn.vms[at]?.draws.some((draw) => draw.commitment === name) ?? false);
    const quantity = quantityOf(commitment);
    return {
      name,
      kind: term ? 'savingsPlan' : 'reservation',
      quantity,
      used: quantity - left,
      unused: left,
      costPerHour: costOf(commitment),
      isEstimate: vms.some(lacksRate),
    };
  });
  return { vms: drawn.vms, commitments: uses };
}
