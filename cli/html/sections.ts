import { remembered } from '../../shared/base/memo.ts';
import type { Bill, Row } from '../cost/bill.ts';
import { sumOf } from '../cost/invoice.ts';
import { countOf, formatNumber, formatPercent } from '../output.ts';
import { type Breakdown, shortened, tableOf } from '../report/breakdown.ts';
import { commitmentSentences, monthly } from '../report/sentences.ts';
import { bars, Color, fills } from './charts.ts';
import { type Content, element, paragraphs, table } from './page.ts';

const MOST_BARS = 12;
const MOST_TABLE_ROWS = 25;
/** Past this many, nodes of one pool and size share a bar. */
const MOST_NODES = 30;
const COLORS: Record<Row['kind'], string> = {
  nodes: Color.used,
  workloads: Color.used,
  daemons: Color.apart,
  system: Color.apart,
  idle: Color.idle,
  unused: Color.idle,
};

export function costChart(bill: Bill, breakdown: Breakdown, currency: string): Content {
  const { title, rows } = tableOf(bill, breakdown);
  const items = shortened(rows, MOST_BARS).map((row) => ({
    name: row.name,
    value: row.costPerMonth,
    label: monthly(row, currency),
    color: COLORS[row.kind],
  }));
  return items.length > 0 && [element('h2', `Cost a month, by ${title}`), bars(items)];
}

export function costTable(bill: Bill, breakdown: Breakdown, currency: string): Content {
  const { title, rows } = tableOf(bill, breakdown);
  const cells = shortened(rows, MOST_TABLE_ROWS).map((row) => [
    row.name,
    row.count === undefined ? '' : formatNumber(row.count),
    monthly(row, currency),
    formatPercent(row.costPerHour / (bill.costPerHour || 1)),
  ]);
  const headings = ['Name', rows[0]?.kind === 'nodes' ? 'Nodes' : 'Pods', 'A month', 'Share'];
  const total = ['Total', '', monthly(bill, currency), ''];
  return cells.length > 0 && [element('h2', `By ${title}`), table(headings, [...cells, total], [1, 2, 3])];
}

export function nodeChart({ nodes }: Bill, currency: string): Content {
  if (nodes.length === 0) return undefined;
  const isGrouped = nodes.length > MOST_NODES;
  const groups = new Map<string, Bill['nodes']>();
  for (const node of nodes) {
    const name = `${node.size.replace(/^Standard_/, '')} · ${isGrouped ? node.pool : node.name}`;
    remembered(groups, name, (): Bill['nodes'] => []).push(node);
  }
  const costOf = (group: Bill['nodes']): number => sumOf(group, ({ costPerMonth }) => costPerMonth);
  const dearestFirst = [...groups].sort(([, a], [, b]) => costOf(b) - costOf(a));
  const rest = dearestFirst.splice(MOST_NODES).flatMap(([, group]) => group);
  if (rest.length > 0) dearestFirst.push(['others', rest]);
  const items = dearestFirst.map(([name, group]) => ({
    name: isGrouped ? `${formatNumber(group.length)} × ${name}` : name,
    cpu: sumOf(group, ({ cpu }) => cpu) / group.length,
    memory: sumOf(group, ({ memory }) => memory) / group.length,
    label: monthly({ costPerMonth: costOf(group) }, currency),
  }));
  const each = isGrouped ? 'the mean of the nodes of one pool and size' : 'one node';
  return [
    element('h2', countOf(nodes.length, 'node')),
    element('p.quiet', `Each row is ${each}: CPU requested above, memory below, and the cost a month.`),
    fills(items),
  ];
}

export function commitmentSection(bill: Pick<Bill, 'commitments'>, currency: string): Content {
  return bill.commitments.length > 0 && [element('h2', 'Commitments'), paragraphs(commitmentSentences(bill, currency))];
}

export function unplacedSection(unplaced: readonly { workload: string; count: number; reason: string }[]): Content {
  const rows = unplaced.map(({ workload, count, reason }) => [workload, formatNumber(count), reason]);
  return rows.length > 0 && [element('h2', 'Pods with no node'), table(['Workload', 'Pods', 'Why'], rows, [1])];
}
