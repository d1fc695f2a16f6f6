// What consolidation would save on the nodes that a cluster has now, whoever made them.

import { AzureLabel } from '../../shared/api/azure-labels.ts';
import { Label } from '../../shared/api/labels.ts';
import { extrasPerHour } from '../../shared/domain/catalogue/extras.ts';
import { type PriceTable, readPrices } from '../../shared/domain/catalogue/prices.ts';
import { describeChoice } from '../../shared/domain/claims/claim.ts';
import { movablePods } from '../../shared/domain/demand/existing-nodes.ts';
import { poolPolicyBlock, savingBlocks } from '../../shared/domain/disruption/blocks.ts';
import { suddenLossBlock } from '../../shared/domain/disruption/pod-blocks.ts';
import { type Movable, previewConsolidation } from '../../shared/domain/disruption/preview.ts';
import { withPlacements } from '../../shared/domain/disruption/simulate.ts';
import type { CapacityType } from '../../shared/domain/model/capacity-types.ts';
import type { ClusterView, NodeView } from '../../shared/domain/model/cluster-view.ts';
import { totalCount } from '../../shared/domain/model/resources.ts';
import { nodeLabelOf } from '../../shared/domain/model/rules.ts';
import type { Plan, PlanInput } from '../../shared/domain/planner/types.ts';
import { type Colors, countOf, formatCost, formatMoney, formatPercent, printable, roundMoney } from '../output.ts';
import type { Prepared } from './plan-input.ts';

const CONTROL_PLANE_LABEL = 'node-role.kubernetes.io/control-plane';
const MOST_LISTED = 10;

/** `consolidation` in `joiner plan -o json`. */
export interface ConsolidationReport {
  /** Of the nodes that have a known price. */
  costPerHour: number;
  savingPerHour: number;
  podsMoved: number;
  remove: { name: string; instanceType: string; pricePerHour: number; extrasPerHour: number }[];
  add: {
    nodePool: string;
    instanceType: string;
    zone: string;
    capacityType: CapacityType;
    pricePerHour: number;
    extrasPerHour: number;
  }[];
  /** Nodes that a rule keeps. */
  kept: { name: string; reason: string }[];
  /** False when the search stopped at its bound, so that there may be more to save. */
  complete: boolean;
}

function sizeOf({ labels }: NodeView): string {
  return nodeLabelOf(labels, Label.instanceType) ?? '';
}

function isSpot({ labels }: NodeView): boolean {
  return [Label.capacityType, AzureLabel.scaleSetPriority].some((key) => labels[key] === 'spot');
}

/** A pool's own price, which has its overlays, or else the list price. Its disk is taken to be the pool's. */
function priceOf(
  node: NodeView,
  { pools, settings }: PlanInput,
  table: PriceTable,
): { price?: number; extras: number } {
  const size = sizeOf(node).toLowerCase();
  const capacityType = isSpot(node) ? 'spot' : 'on-demand';
  const pool = pools.find(({ name }) => name === node.labels[Label.nodePool]) ?? pools[0];
  const type = pool?.instanceTypes.find(({ name }) => name.toLowerCase() === size);
  const offerings = type?.offerings.filter((offering) => offering.capacityType === capacityType && !offering.unpriced);
  const offering = offerings?.find(({ zone }) => zone === node.labels[Label.zone]) ?? offerings?.[0];
  const price = offering?.price ?? (Object.hasOwn(table[capacityType], size) ? table[capacityType][size] : undefined);
  const extras = extrasPerHour(type ?? { extras: [] }, settings.nodeFixedPrice);
  return { price: price === undefined ? undefined : price + extras, extras };
}

function whyKept(node: NodeView, view: ClusterView): string | undefined {
  const pool = view.pools.find(({ metadata }) => metadata.name === node.labels[Label.nodePool]);
  if (Object.hasOwn(node.labels, CONTROL_PLANE_LABEL)) return 'it runs the control plane';
  if (!pool && node.labels[AzureLabel.mode] === 'system') return 'it is in a system pool';
  if (node.deleting) return 'it is being removed already';
  if (!pool && node.labels[Label.claim]) return 'Joiner made it, and it is in no pool';
  const pods = movablePods(node, view.shapes);
  const reason = totalCount(pods) > 0 ? 'Underutilized' : 'Empty';
  const policy = pool && poolPolicyBlock(pool, reason);
  return (policy ?? savingBlocks(node, view, view.takenAt)[0] ?? suddenLossBlock(pods, {}, view))?.message;
}

/** Waiting pods come first: they keep the room that `plan` gives them. */
export function toConsolidationReport(
  { input, subject: { view }, catalogue, options }: Prepared,
  plan: Plan,
): ConsolidationReport {
  const table = readPrices(catalogue.prices, catalogue.location, view.takenAt).value;
  const movable = new Map<string, Movable>();
  const kept: ConsolidationReport['kept'] = [];
  let cost = 0;
  for (const node of view.nodes) {
    const { name, labels, capacity } = node;
    const { price, extras } = priceOf(node, input, table);
    const reason = whyKept(node, view);
    cost += price ?? 0;
    if (reason || price === undefined) kept.push({ name, reason: reason ?? 'its size has no known price' });
    else
      movable.set(name, {
        pool: labels[Label.nodePool] ?? '',
        price,
        extras,
        instanceType: sizeOf(node),
        isSpot: isSpot(node),
        capacity,
      });
  }
  const start = {
    ...input,
    prepaid: input.prepaid?.with(plan.nodes.map(({ choice }) => choice)),
    nodes: withPlacements(input.nodes, plan.placements),
  };
  const preview = previewConsolidation(start, movable, options.planning, view.takenAt);
  const { removed, added, saving, isComplete } = preview;
  for (const name of preview.notWorthMoving) kept.push({ name, reason: 'its saving is not worth its evictions' });
  const names = new Set(removed);
  const gone = view.nodes.filter(({ name }) => names.has(name));
  return {
    costPerHour: roundMoney(cost),
    savingPerHour: roundMoney(saving),
    podsMoved: gone.reduce((sum, node) => sum + totalCount(movablePods(node, view.shapes)), 0),
    remove: gone.map((node) => {
      const { price = 0, extras = 0 } = movable.get(node.name) ?? {};
      return {
        name: node.name,
        instanceType: sizeOf(node),
        pricePerHour: roundMoney(price - extras),
        extrasPerHour: roundMoney(extras),
      };
    }),
    add: added.map(({ pool, choice: { price, extras, ...offering } }) => ({
      nodePool: pool,
      ...offering,
      pricePerHour: price,
      extrasPerHour: roundMoney(extras),
    })),
    kept,
    complete: isComplete,
  };
}

function tally(verb: string, things: readonly string[]): string[] {
  const counts = new Map<string, number>();
  for (const thing of things) counts.set(thing, (counts.get(thing) ?? 0) + 1);
  const lines = [...counts]
    .sort(([, a], [, b]) => b - a)
    .map(([thing, count]) => printable(`  ${verb} ${count} × ${thing}`));
  return lines.length > MOST_LISTED
    ? [...lines.slice(0, MOST_LISTED), `  and ${lines.length - MOST_LISTED} more, which -o json lists`]
    : lines;
}

export function renderConsolidation(report: ConsolidationReport, colors: Colors, currency: string): string {
  const { costPerHour, savingPerHour, podsMoved, remove, add, kept, complete } = report;
  const bill = `the ${formatMoney(costPerHour, currency)} an hour that the nodes cost`;
  const heading =
    remove.length === 0
      ? `Consolidation finds nothing to save of ${bill}.`
      : `Consolidation would save ${complete ? '' : 'at least '}${formatCost(savingPerHour, currency)}: ${formatPercent(savingPerHour / costPerHour)} of ${bill}, by moving ${countOf(podsMoved, 'pod')}.`;
  return [
    '',
    colors.bold(heading),
    ...tally(
      'remove',
      remove.map(({ instanceType }) => instanceType),
    ),
    ...tally('add   ', add.map(describeChoice)),
    ...tally(
      'keep  ',
      kept.map(({ reason }) => `node, as ${reason}`),
    ),
    '',
  ].join('\n');
}
