// The end of `joiner plan`: what consolidation would save on the nodes that there are.

import { describeChoice } from '../../shared/domain/claims/claim.ts';
import { movablePods } from '../../shared/domain/demand/existing-nodes.ts';
import type { CapacityType } from '../../shared/domain/model/capacity-types.ts';
import { totalCount } from '../../shared/domain/model/resources.ts';
import { priceOf } from '../cost/node-price.ts';
import type { Savings } from '../cost/savings.ts';
import { type Colors, countOf, formatCost, formatMoney, formatPercent, printable, roundMoney } from '../output.ts';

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

export function toConsolidationReport({ nodes, preview, outOfReach, blockers }: Savings): ConsolidationReport {
  const { added, saving, isComplete } = preview;
  const removed = new Set(preview.removed);
  const gone = nodes.filter(({ node }) => removed.has(node.name));
  const kept = nodes.flatMap(({ node: { name } }) => {
    const tooLittle = preview.notWorthMoving.has(name) ? 'its saving is not worth its evictions' : undefined;
    const reason = outOfReach.get(name) ?? blockers.get(name)?.[0]?.message ?? tooLittle;
    return reason ? { name, reason } : [];
  });
  return {
    costPerHour: roundMoney(nodes.reduce((sum, node) => sum + priceOf(node), 0)),
    savingPerHour: roundMoney(saving),
    podsMoved: gone.reduce((sum, { node }) => sum + totalCount(movablePods(node, preview.end.shapes)), 0),
    remove: gone.map(({ node, instanceType, compute, extras }) => ({
      name: node.name,
      instanceType,
      pricePerHour: roundMoney(compute),
      extrasPerHour: roundMoney(extras),
    })),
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

/** The first line is the answer. */
export function consolidationLines(report: ConsolidationReport, currency: string): string[] {
  const { costPerHour, savingPerHour, podsMoved, remove, add, kept, complete } = report;
  const bill = `the ${formatMoney(costPerHour, currency)} an hour that the nodes cost`;
  const heading =
    remove.length === 0
      ? `Consolidation finds nothing to save of ${bill}.`
      : `Consolidation would save ${complete ? '' : 'at least '}${formatCost(savingPerHour, currency)}: ${formatPercent(savingPerHour / costPerHour)} of ${bill}, by moving ${countOf(podsMoved, 'pod')}.`;
  return [
    heading,
    ...tally(
      'remove',
      remove.map(({ instanceType }) => instanceType),
    ),
    ...tally('add   ', add.map(describeChoice)),
    ...tally(
      'keep  ',
      kept.map(({ reason }) => `node, as ${reason}`),
    ),
  ];
}

export function renderConsolidation(report: ConsolidationReport, colors: Colors, currency: string): string {
  const [heading, ...lines] = consolidationLines(report, currency);
  return ['', colors.bold(heading), ...lines, ''].join('\n');
}
