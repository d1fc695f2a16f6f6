// What the text and the page both say.

import type { Amount } from '../cost/amounts.ts';
import type { Bill } from '../cost/bill.ts';
import { countOf, currencySign, formatNumber, formatPercent } from '../output.ts';
import { describeUse } from '../plan/commitments.ts';
import type { BlockerCost } from './blocker-costs.ts';
import type { CostReport } from './report.ts';

export function monthly({ costPerMonth }: Pick<Amount, 'costPerMonth'>, currency: string): string {
  return `${costPerMonth < 0 ? '-' : ''}${currencySign(currency)}${formatNumber(Math.abs(costPerMonth), 2)}`;
}

function joinerSentence({ withJoiner, costPerHour, currency }: CostReport): string[] {
  if (!withJoiner) return [];
  const { saving, isEstimate, nodesRemoved, nodesAdded, podsMoved, withoutRequests } = withJoiner;
  if (saving.costPerHour <= 0) return ['Joiner finds nothing to save.'];
  const less = `${monthly(saving, currency)} (${formatPercent(saving.costPerHour / costPerHour)}) less`;
  const doubt =
    withoutRequests.costPerHour > 0
      ? ` Of that, ${monthly(withoutRequests, currency)} rests on pods without requests.`
      : '';
  const how = isEstimate
    ? 'That is an estimate, as there are too many moves to follow one by one.'
    : `It would remove ${countOf(nodesRemoved, 'node')}, add ${formatNumber(nodesAdded)} and move ${countOf(podsMoved, 'pod')}.`;
  return [`With Joiner: ${isEstimate ? 'about ' : ''}${monthly(withJoiner, currency)} a month, ${less}.${doubt}`, how];
}

/** The first sentence is today's cost. */
export function answerOf(report: CostReport): string[] {
  const { basis, nodes, waiting, peak, currency } = report;
  const count = countOf(nodes.length, 'node');
  const cost = `${monthly(report, currency)} a month`;
  const lines = [
    basis === 'existing' ? `Today: ${cost} for ${count}.` : `Joiner would buy ${count}, for ${cost}.`,
    ...joinerSentence(report),
  ];
  if (waiting)
    lines.push(
      `The nodes that are still to be bought, for ${countOf(waiting.pods, 'waiting pod')}, would add ${monthly(waiting, currency)} a month.`,
    );
  if (peak) {
    const unplaced = peak.unplacedPods > 0 ? `, of which ${formatNumber(peak.unplacedPods)} would get no node` : '';
    lines.push(
      `With Joiner and ${countOf(peak.autoscalers, 'autoscaler')} at the maximum: ${monthly(peak, currency)} a month, for ${countOf(peak.addedPods, 'more pod')}${unplaced}.`,
    );
  }
  return lines;
}

export function commitmentSentences({ commitments }: Pick<Bill, 'commitments'>, currency: string): string[] {
  return commitments.map((use) => {
    const waste = use.unusedCost?.costPerMonth
      ? ` What is unused costs ${monthly(use.unusedCost, currency)} a month.`
      : '';
    return describeUse(use, currency) + waste;
  });
}

export function blockerCells(blocker: BlockerCost, currency: string): [cost: string, nodes: string, cause: string] {
  const { costPerMonth, isEstimate, nodes, sharedNodes, lacksRequests, message } = blocker;
  const cost =
    costPerMonth === undefined ? 'not priced' : `${isEstimate ? '~' : ''}${monthly({ costPerMonth }, currency)}`;
  const shared = sharedNodes > 0 ? ` (${formatNumber(sharedNodes)} also held otherwise)` : '';
  return [cost, formatNumber(nodes), message + shared + (lacksRequests ? ' (with pods that lack requests)' : '')];
}

export function outOfReachSentences({ withJoiner }: CostReport): string[] {
  return (withJoiner?.outOfReach ?? []).map(
    ({ reason, nodes }) => `Left alone: ${formatNumber(nodes)} × node, as ${reason}.`,
  );
}
