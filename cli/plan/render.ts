import {
  type Colors,
  countOf,
  currencySign,
  formatBar,
  formatCost,
  formatMoney,
  formatNumber,
  formatPercent,
  formatTable,
  printable,
} from '../output.ts';
import { describeUse } from './commitments.ts';
import type { PlanReport, ReportedNode } from './report.ts';

/** Past this many rows, nodes of one size share a row whatever their pods. */
const MOST_ROWS = 40;
const MOST_WORKLOADS_IN_ROW = 2;
/** Past this many times the lower bound, the distance would read as waste unless it is explained. */
const FAR_ABOVE = 1.2;
const HEADINGS = ['NODES', 'POOL', 'SIZE', 'ZONE', 'TYPE', 'CPU', 'MEMORY'];

type Group = [ReportedNode, ...ReportedNode[]];

function sumOf<T>(items: readonly T[], amount: (item: T) => number): number {
  return items.reduce((sum, item) => sum + amount(item), 0);
}

function priceOf(group: Group): number {
  return sumOf(group, (node) => node.pricePerHour + node.extrasPerHour);
}

/** The dearest group first. */
function groupBy(nodes: readonly ReportedNode[], traits: (node: ReportedNode) => unknown): Group[] {
  const groups = new Map<string, Group>();
  for (const node of nodes) {
    const key = JSON.stringify([node.nodePool, node.instanceType, node.capacityType, traits(node)]);
    if (!groups.get(key)?.push(node)) groups.set(key, [node]);
  }
  return [...groups.values()].sort((a, b) => priceOf(b) - priceOf(a));
}

function podsOnEach([{ pods }, ...others]: Group): string {
  const named = pods.slice(0, MOST_WORKLOADS_IN_ROW).map(({ workload, count }) => `${count} × ${printable(workload)}`);
  const rest = sumOf(pods.slice(MOST_WORKLOADS_IN_ROW), ({ count }) => count);
  return `${named.join(', ')}${rest > 0 ? ` and ${rest} more` : ''}${others.length > 0 ? ' on each' : ''}`;
}

function podsInAll(group: Group): string {
  return formatNumber(sumOf(group, (node) => sumOf(node.pods, ({ count }) => count)));
}

function rowOf(group: Group, pods: string): string[] {
  const [{ nodePool, instanceType, capacityType, zone }] = group;
  const zones = new Set(group.map((node) => node.zone)).size;
  const bar = (resource: 'cpu' | 'memory'): string =>
    formatBar(
      sumOf(group, (node) => node[resource].requested) / (sumOf(group, (node) => node[resource].allocatable) || 1),
    );
  const where = zones > 1 ? `${zones} zones` : zone;
  return [
    formatNumber(group.length),
    nodePool,
    instanceType,
    where,
    capacityType,
    bar('cpu'),
    bar('memory'),
    formatNumber(priceOf(group), 3),
    pods,
  ];
}

function nodeTable({ nodes, currency }: PlanReport): string {
  const cost = `${currencySign(currency).trim()}/HOUR`;
  const headings = [...HEADINGS, cost, 'PODS'];
  const identical = groupBy(nodes, (node) => [node.zone, node.pods]);
  if (identical.length <= MOST_ROWS) {
    return formatTable(
      headings,
      identical.map((group) => rowOf(group, podsOnEach(group))),
      ['NODES', cost],
    );
  }
  const rows = groupBy(nodes, () => undefined).map((group) => rowOf(group, podsInAll(group)));
  return `${formatTable(headings, rows, ['NODES', cost, 'PODS'])}Each row is all the nodes of one size. -o json lists every node with its pods.\n`;
}

function againstFirstFit(due: number, { firstFitCostPerHour: firstFit, currency }: PlanReport): string {
  const saving = firstFit - due;
  if (formatPercent(Math.abs(saving) / (firstFit || 1)) === '0.0%') return 'the same as this plan';
  const amount = `${formatPercent(Math.abs(saving) / (firstFit || due))} (${formatCost(Math.abs(saving), currency)})`;
  return saving > 0 ? `this plan saves ${amount}` : `this plan costs more by ${amount}`;
}

function costLines(report: PlanReport, colors: Colors): string {
  const {
    nodes,
    pods,
    costPerHour,
    lowerBoundPerHour: bound,
    firstFitCostPerHour,
    prepaidPerHour = 0,
    currency,
  } = report;
  const due = costPerHour - prepaidPerHour;
  const extras = sumOf(nodes, (node) => node.extrasPerHour);
  const distance = bound > 0 ? `: this plan is ${formatPercent(Math.max(0, due / bound - 1))} above it` : '';
  return [
    colors.bold(
      `${countOf(nodes.length, 'new node')} for ${countOf(pods.onNewNodes, 'pod')}: ${formatCost(costPerHour, currency)}`,
    ),
    ...(extras > 0
      ? [`Extras       ${formatMoney(extras, currency)} an hour of that is for disks, addresses and fixed prices`]
      : []),
    ...(prepaidPerHour > 0
      ? [`Prepaid      ${formatMoney(prepaidPerHour, currency)} an hour, which leaves ${formatCost(due, currency)}`]
      : []),
    `Lower bound  ${formatMoney(bound, currency)} an hour${distance}`,
    `First-fit    ${formatMoney(firstFitCostPerHour, currency)} an hour: ${againstFirstFit(due, report)}`,
    ...(bound > 0 && due > bound * FAR_ABOVE
      ? ['The bound ignores weights, limits, preferences and rules between pods, so it may be out of reach.']
      : []),
    '',
  ].join('\n');
}

export function renderUnschedulable(unschedulable: PlanReport['unschedulable'], colors: Colors): string {
  const heading = colors.red(
    `${countOf(
      sumOf(unschedulable, ({ count }) => count),
      'pod',
    )} cannot be placed:`,
  );
  const lines = unschedulable.map(({ workload, count, reason }) =>
    printable(`  ${workload} (${countOf(count, 'pod')}): ${reason}`),
  );
  return [heading, ...lines, ''].join('\n');
}

/** The plan for people. */
export function renderReport(report: PlanReport, colors: Colors): string {
  const { nodes, pods, existingNodes, unschedulable } = report;
  const parts = nodes.length > 0 ? [nodeTable(report), costLines(report, colors)] : [];
  if (nodes.length === 0 && unschedulable.length === 0) {
    parts.push(`No new nodes are needed${pods.onExistingNodes === 0 ? ': no pod is waiting for one' : ''}.\n`);
  }
  if (pods.onExistingNodes > 0) {
    parts.push(
      `There is room for ${countOf(pods.onExistingNodes, 'pod')} on ${countOf(existingNodes.length, 'existing node')}.\n`,
    );
  }
  if (report.commitments)
    parts.push(report.commitments.map((use) => `${describeUse(use, report.currency)}\n`).join(''));
  if (unschedulable.length > 0) parts.push(renderUnschedulable(unschedulable, colors));
  return parts.join('\n');
}
