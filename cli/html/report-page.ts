import type { Breakdown } from '../report/breakdown.ts';
import type { CostReport } from '../report/report.ts';
import { answerOf, blockerCells, outOfReachSentences } from '../report/sentences.ts';
import { type Content, element, page, paragraphs, table } from './page.ts';
import { commitmentSection, costChart, costTable, nodeChart } from './sections.ts';

const MOST_BLOCKERS = 20;

function blockerSection(report: CostReport): Content {
  const { blockers = [] } = report.withJoiner ?? {};
  const rows = blockers.slice(0, MOST_BLOCKERS).map((blocker) => blockerCells(blocker, report.currency));
  const more = blockers.length > rows.length ? [`And ${blockers.length - rows.length} more, which -o json lists.`] : [];
  const alone = outOfReachSentences(report);
  if (rows.length + alone.length === 0) return undefined;
  return [
    element('h2', 'What blocks a further saving'),
    rows.length > 0 && table(['A month', 'Nodes', 'Cause'], rows, [0, 1]),
    paragraphs([...more, ...alone], 'p.quiet'),
  ];
}

export function reportPage(report: CostReport, breakdown: Breakdown, notices: readonly string[]): string {
  const { currency, cautions } = report;
  const sections = [
    nodeChart(report, currency),
    costChart(report, breakdown, currency),
    blockerSection(report),
    commitmentSection(report, currency),
    (['pool', 'size', 'workload'] as const).map((by) => costTable(report, { by }, currency)),
  ];
  const method = `Prices are for ${report.location}. A pod pays for what it requests, not for what it uses.`;
  return page({ command: 'report', answer: answerOf(report), cautions, sections, notices: [...notices, method] });
}
