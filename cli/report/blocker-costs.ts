// What each thing that blocks a saving costs: the further saving if the nodes that it holds could go.

import { compareText, remembered } from '../../shared/base/memo.ts';
import type { ConsolidationSettings } from '../../shared/domain/disruption/consolidate.ts';
import { previewConsolidation } from '../../shared/domain/disruption/preview.ts';
import { idleShare, requestsOf } from '../../shared/domain/model/resources.ts';
import { type Amount, amountOf } from '../cost/amounts.ts';
import { withoutRequests } from '../cost/cautions.ts';
import { type PricedNode, priceOf } from '../cost/node-price.ts';
import { movableOf, type Savings } from '../cost/savings.ts';
import { savingOfRepack } from './repack.ts';

/** Those that hold the most idle room. */
const MOST_PRICED = 20;
/** For each of them: about one decision of `disrupt-nodes`. */
const MOST_WORK = 30_000;

export interface BlockerCost extends Partial<Amount> {
  code: string;
  message: string;
  nodes: number;
  /** How many of those something else holds too. The cost is then that of both. */
  sharedNodes: number;
  /** Some of their pods lack a CPU or memory request, so the cost may not be real. */
  lacksRequests: boolean;
  isEstimate?: boolean;
}

interface Holding {
  code: string;
  message: string;
  held: PricedNode[];
  waste: number;
}

function holdingsOf({ nodes, blockers, preview }: Savings): Holding[] {
  const holdings = new Map<string, Holding>();
  for (const priced of nodes) {
    const { name, pods, allocatable } = priced.node;
    const found = blockers.get(name);
    if (!found) continue;
    const waste = priceOf(priced) * idleShare(requestsOf(pods, preview.end.shapes), allocatable);
    for (const { code, message } of found) {
      const holding = remembered(holdings, message, (): Holding => ({ code, message, held: [], waste: 0 }));
      holding.held.push(priced);
      holding.waste += waste;
    }
  }
  return [...holdings.values()].sort((a, b) => b.waste - a.waste || compareText(a.message, b.message));
}

/** The dearest first. Those past the first twenty have no cost. */
export function blockerCosts(savings: Savings, settings: ConsolidationSettings, now: number): BlockerCost[] {
  const { preview, blockers, pins } = savings;
  const unpinned = Object.fromEntries([...pins].map(([id, pin]) => [id, pin.unpinned]));
  const start = { ...preview.end, shapes: { ...preview.end.shapes, ...unpinned } };
  const costOf = (held: PricedNode[]): Amount & { isEstimate: boolean } => {
    const movable = new Map(held.map((priced) => [priced.node.name, movableOf(priced)]));
    // Until the first search has ended, the free room that a second would use may be spoken for.
    const further = preview.isComplete ? previewConsolidation(start, movable, settings, now, MOST_WORK) : undefined;
    if (further?.isComplete) return { ...amountOf(further.saving), isEstimate: false };
    return { ...amountOf(Math.max(further?.saving ?? 0, savingOfRepack(start, movable, settings))), isEstimate: true };
  };
  return holdingsOf(savings)
    .map(
      ({ code, message, held }, rank): BlockerCost => ({
        code,
        message,
        nodes: held.length,
        sharedNodes: held.filter(({ node }) => (blockers.get(node.name)?.length ?? 0) > 1).length,
        lacksRequests: held.some(({ node }) => withoutRequests(node.pods, start.shapes).length > 0),
        ...(rank < MOST_PRICED && costOf(held)),
      }),
    )
    .sort((a, b) => (b.costPerHour ?? -1) - (a.costPerHour ?? -1));
}
