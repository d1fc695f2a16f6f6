// What consolidation would save on the nodes that a cluster has now, whoever made them.

import { Label } from '../../shared/api/labels.ts';
import type { Refusal } from '../../shared/base/refusal.ts';
import type { PriceTable } from '../../shared/domain/catalogue/prices.ts';
import { withPlacements } from '../../shared/domain/demand/existing-nodes.ts';
import { type Movable, type Preview, previewConsolidation } from '../../shared/domain/disruption/preview.ts';
import type { Plan } from '../../shared/domain/planner/types.ts';
import type { Prepared } from '../plan/plan-input.ts';
import { blockersIn, whyOutOfReach } from './blockers.ts';
import { isWindows, type PricedNode, priceNodes, priceOf } from './node-price.ts';
import { type Pin, pinsOf } from './pins.ts';

export interface Savings {
  nodes: PricedNode[];
  table: PriceTable;
  preview: Preview;
  /** The next two are by node name, and hold only nodes that stay. */
  outOfReach: Map<string, string>;
  blockers: Map<string, Refusal[]>;
  pins: Map<string, Pin>;
}

export function movableOf(priced: PricedNode): Movable {
  const { node, extras, instanceType, capacityType } = priced;
  const pool = node.labels[Label.nodePool] ?? '';
  const isSpot = capacityType === 'spot';
  return { pool, price: priceOf(priced), extras, instanceType, isSpot, capacity: node.capacity };
}

/** Waiting pods come first: they keep the room that `plan` gives them. */
export function findSavings(prepared: Prepared, plan: Plan, mostWork?: number): Savings {
  const { input, subject, catalogue, options } = prepared;
  const { view } = subject;
  const { nodes, table } = priceNodes(view.nodes, input, catalogue, view.takenAt);
  const blockersOf = blockersIn(view);
  const outOfReach = new Map<string, string>();
  const blockers = new Map<string, Refusal[]>();
  const movable = new Map<string, Movable>();
  for (const priced of nodes) {
    const { name } = priced.node;
    const reason = whyOutOfReach(priced, view);
    const held = reason ? [] : blockersOf(priced.node);
    if (reason) outOfReach.set(name, reason);
    else if (held.length > 0) blockers.set(name, held);
    else movable.set(name, movableOf(priced));
  }
  // A Linux pod seldom says so, and would not start there.
  const windows = new Set(view.nodes.filter(isWindows).map(({ name }) => name));
  const start = {
    ...input,
    prepaid: input.prepaid?.with(plan.nodes.map(({ choice }) => choice)),
    nodes: withPlacements(input.nodes, plan.placements).map((node) =>
      windows.has(node.name) ? { ...node, closed: true } : node,
    ),
  };
  const preview = previewConsolidation(start, movable, options.planning, view.takenAt, mostWork, view);

  // A pinned pod may move among the nodes that it selects, so it holds only those on which it ends.
  const pins = pinsOf(input);
  for (const { name, pods } of pins.size > 0 ? preview.end.nodes : []) {
    const messages = Object.keys(pods).flatMap((id) => {
      const pin = pins.get(id);
      return pin ? `${input.shapes[id]?.workload} selects ${pin.selects}, which no NodePool offers` : [];
    });
    if (messages.length === 0 || outOfReach.has(name)) continue;
    const pinned = [...new Set(messages)].map((message) => ({ code: 'Pinned', message }));
    blockers.set(name, [...(blockers.get(name) ?? []), ...pinned]);
  }
  return { nodes, table, preview, outOfReach, blockers, pins };
}
