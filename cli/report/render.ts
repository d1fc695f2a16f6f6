import { stringify } from 'csv-stringify/sync';
import type { Row } from '../cost/bill.ts';
import { type Colors, formatBar, formatNumber, formatTable, printable } from '../output.ts';
import { type Breakdown, shortened, tableOf } from './breakdown.ts';
import type { CostReport } from './report.ts';
import { answerOf, blockerCells, commitmentSentences, monthly, outOfReachSentences } from './sentences.ts';

const MOST_ROWS = 20;
/** Names that a spreadsheet would turn into a number, a date or a truth value, such as the cost centre 0042. */
const NOT_TEXT =
  /^([\d.][\d.,:/e+-]*|true|false|(?=.*\d)(\d+[-/]?)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\d/-]*)$/i;

function costTable(report: CostReport, breakdown: Breakdown): string {
  const { title, rows } = tableOf(report, breakdown);
  const counted = ['pool', 'size'].includes(breakdown.by) ? 'NODES' : 'PODS';
  const cells = (row: Pick<Row, 'name' | 'count' | 'costPerMonth'>): string[] => [
    printable(row.name),
    row.count === undefined ? '' : formatNumber(row.count),
    monthly(row, report.currency),
  ];
  return formatTable(
    [printable(title.toUpperCase()), counted, 'A MONTH', 'SHARE'],
    [
      ...shortened(rows, MOST_ROWS).map((row) => [
        ...cells(row),
        formatBar(row.costPerHour / (report.costPerHour || 1)),
      ]),
      [...cells({ name: 'Total', costPerMonth: report.costPerMonth }), ''],
    ],
    [counted, 'A MONTH'],
  );
}

function blockerTable({ withJoiner, currency }: CostReport): string {
  const { blockers = [] } = withJoiner ?? {};
  if (blockers.length === 0) return '';
  const rows = blockers.slice(0, MOST_ROWS).map((blocker) => blockerCells(blocker, currency).map(printable));
  const more = blockers.length > MOST_ROWS ? `and ${blockers.length - MOST_ROWS} more, which -o json lists\n` : '';
  return formatTable(['A MONTH', 'NODES', 'WHAT BLOCKS A FURTHER SAVING'], rows, ['A MONTH', 'NODES']) + more;
}

export function renderText(report: CostReport, breakdown: Breakdown, colors: Colors): string {
  const lines = (sentences: readonly string[]): string => sentences.map((each) => `${printable(each)}\n`).join('');
  const [today = '', ...rest] = answerOf(report);
  const others = (['pool', 'size'] as const).filter((by) => by !== breakdown.by).map((by) => ({ by }));
  return [
    `${colors.bold(today)}\n${lines(rest)}`,
    colors.yellow(lines(report.cautions)),
    ...[breakdown, ...others].map((each) => costTable(report, each)),
    blockerTable(report) + lines(outOfReachSentences(report)),
    lines(commitmentSentences(report, report.currency)),
  ]
    .filter((part) => part.includes('\n'))
    .join('\n');
}

/** One breakdown, whole and with no total, so that a column's sum is the bill. */
export function renderCsv(report: CostReport, breakdown: Breakdown): string {
  const { title, rows } = tableOf(report, breakdown);
  const asText = (name: string): string => (NOT_TEXT.test(name) ? `'${name}` : printable(name));
  return stringify(
    [
      [asText(title), 'kind', 'count', 'costPerHour', 'costPerMonth', 'currency'],
      ...rows.map(({ name, kind, count, costPerHour, costPerMonth }) => [
        asText(name),
        kind,
        count,
        costPerHour.toFixed(6),
        costPerMonth.toFixed(2),
        report.currency,
      ]),
    ],
    { bom: true, escape_formulas: true },
  );
}
