import type { Bill } from '../cost/bill.ts';
import { countOf, formatMoney } from '../output.ts';
import { type ConsolidationReport, consolidationLines } from '../plan/consolidation.ts';
import type { PlanReport } from '../plan/report.ts';
import { monthly } from '../report/sentences.ts';
import { element, page, paragraphs } from './page.ts';
import { commitmentSection, costChart, costTable, nodeChart, unplacedSection } from './sections.ts';

interface Planned {
  report: PlanReport;
  /** Of the new nodes, before commitments. */
  bill: Bill;
  consolidation?: ConsolidationReport;
  cautions: readonly string[];
  notices: readonly string[];
}

function answerOf({ report, bill }: Planned): string[] {
  const { nodes, pods, existingNodes, prepaidPerHour = 0, currency } = report;
  const hourly = (amount: number): string => `${formatMoney(amount, currency)} an hour`;
  const lines = [
    nodes.length > 0 &&
      `${countOf(nodes.length, 'new node')} for ${countOf(pods.onNewNodes, 'pod')}: ${monthly(bill, currency)} a month.`,
    pods.unschedulable > 0 && `${countOf(pods.unschedulable, 'pod')} cannot be placed.`,
    nodes.length + pods.unschedulable === 0 && 'No new nodes are needed.',
    nodes.length > 0 &&
      `That is ${hourly(report.costPerHour)}${prepaidPerHour > 0 ? `, of which ${hourly(prepaidPerHour)} is prepaid` : ''}.`,
    nodes.length > 0 &&
      `First-fit packing would cost ${hourly(report.firstFitCostPerHour)}, and the lower bound is ${hourly(report.lowerBoundPerHour)}.`,
    pods.onExistingNodes > 0 &&
      `There is room for ${countOf(pods.onExistingNodes, 'pod')} on ${countOf(existingNodes.length, 'existing node')}.`,
  ];
  return lines.filter((line) => typeof line === 'string');
}

export function planPage(planned: Planned): string {
  const { report, bill, consolidation, cautions, notices } = planned;
  const { currency, commitments = [] } = report;
  const [saving, ...moves] = consolidation ? consolidationLines(consolidation, currency) : [];
  const sections = [
    unplacedSection(report.unschedulable),
    nodeChart(bill, currency),
    costChart(bill, { by: 'namespace' }, currency),
    moves.length > 0 && [element('h2', 'Consolidation'), paragraphs(moves)],
    commitmentSection({ commitments }, currency),
    costTable(bill, { by: 'workload' }, currency),
  ];
  return page({
    command: 'plan',
    answer: [...answerOf(planned), ...(saving ? [saving] : [])],
    cautions,
    sections,
    notices,
  });
}
