// What Azure bills for an hour of these nodes.

import type { Commitment } from '../../shared/api/commitment.ts';
import { remembered } from '../../shared/base/memo.ts';
import { applyCommitments, type CommitmentUse } from '../../shared/domain/catalogue/commitments.ts';
import type { PriceTable } from '../../shared/domain/catalogue/prices.ts';
import type { LaunchChoice } from '../../shared/domain/planner/types.ts';
import { type NodePrice, priceOf } from './node-price.ts';

export interface Terms {
  /** Those in force. */
  commitments: readonly Commitment[];
  table: PriceTable;
}

export const NO_COMMITMENTS: Terms = { commitments: [], table: { 'on-demand': {}, spot: {} } };

export interface Invoice {
  total: number;
  /** Of each node, in order, with what it uses of a commitment in place of the price that this covers. */
  costs: number[];
  /** Paid for commitments, and not used. */
  unused: number;
  commitments: CommitmentUse[];
}

export function priceOfChoice({ instanceType, capacityType, price, extras }: LaunchChoice): NodePrice {
  return { instanceType, capacityType, compute: price, licence: 0, extras };
}

export function unusedCostOf({ costPerHour = 0, unused, quantity }: CommitmentUse): number {
  return (costPerHour * unused) / quantity;
}

export function sumOf<T>(items: readonly T[], amount: (item: T) => number): number {
  return items.reduce((sum, item) => sum + amount(item), 0);
}

/** Like nodes share a discount evenly, so that no team's cost depends on which of them its pods landed on. */
export function invoiceOf(nodes: readonly NodePrice[], { commitments, table }: Terms): Invoice {
  const likes = new Map<string, Pick<NodePrice, 'instanceType' | 'capacityType'> & { price: number; count: number }>();
  const likeOfNode = nodes.map(({ instanceType, capacityType, compute: price }) => {
    const key = `${instanceType} ${capacityType} ${price}`;
    const like = remembered(likes, key, () => ({ instanceType, capacityType, price, count: 0 }));
    like.count++;
    return like;
  });
  const vms = [...likes.values()];
  const applied = applyCommitments(commitments, vms, table);
  const discounts = new Map(
    applied.vms.map(({ prepaidPerHour, draws }, at) => [
      vms[at],
      (prepaidPerHour - sumOf(draws, ({ costPerHour }) => costPerHour)) / (vms[at]?.count ?? 1),
    ]),
  );
  const costs = nodes.map((node, at) => Math.max(0, priceOf(node) - (discounts.get(likeOfNode[at]) ?? 0)));
  const unused = sumOf(applied.commitments, unusedCostOf);
  return { total: sumOf(costs, Number) + unused, costs, unused, commitments: applied.commitments };
}
