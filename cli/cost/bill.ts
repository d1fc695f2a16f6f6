// One invoice, broken down in several ways. The rows of each add up to its total.

import { compareText } from '../../shared/base/memo.ts';
import type { CommitmentUse } from '../../shared/domain/catalogue/commitments.ts';
import type { PodShape } from '../../shared/domain/model/pod-shape.ts';
import { labelOf } from '../../shared/domain/model/rules.ts';
import type { PlanInput } from '../../shared/domain/planner/types.ts';
import { roundedUses } from '../plan/commitments.ts';
import { type Amount, amountOf, less, partsOf } from './amounts.ts';
import type { BilledNode } from './billed-nodes.ts';
import { invoiceOf, sumOf, type Terms, unusedCostOf } from './invoice.ts';
import { splitCosts } from './split.ts';

export const NO_LABEL = '(no label)';

export interface Row extends Amount {
  name: string;
  /** What the row pays for. No name of a user's can be taken for one of the last four. */
  kind: 'nodes' | 'workloads' | 'daemons' | 'system' | 'idle' | 'unused';
  /** Nodes or pods. */
  count?: number;
}

export interface Bill extends Amount {
  byPool: Row[];
  bySize: Row[];
  byNamespace: Row[];
  byWorkload: Row[];
  byLabel?: Row[];
  /** `cpu` and `memory` are the shares that are requested. */
  nodes: (Amount & { name: string; pool: string; size: string; cpu: number; memory: number })[];
  commitments: (CommitmentUse & { unusedCost?: Amount })[];
}

interface Item {
  name: string;
  cost: number;
  count: number;
}

function rowsOf(kind: Row['kind'], whole: Amount, items: readonly Item[]): Row[] {
  const groups = new Map<string, Item>();
  for (const { name, cost, count } of items) {
    const sum = groups.get(name);
    groups.set(name, { name, cost: cost + (sum?.cost ?? 0), count: count + (sum?.count ?? 0) });
  }
  const dearestFirst = [...groups.values()].sort((a, b) => b.cost - a.cost || compareText(a.name, b.name));
  return partsOf(whole, dearestFirst).map((row) => ({ kind, ...row }));
}

function sizeOf({ instanceType, capacityType, licence }: BilledNode): string {
  const words = [instanceType || '(no size)', capacityType === 'spot' && 'spot', licence > 0 && 'Windows'];
  return words.filter(Boolean).join(' ');
}

/** A pod that lacks `label` takes its namespace's. */
export function billOf(
  nodes: readonly BilledNode[],
  terms: Terms,
  { shapes, namespaces }: Pick<PlanInput, 'shapes' | 'namespaces'>,
  label?: string,
): Bill {
  const invoice = invoiceOf(nodes, terms);
  const split = splitCosts(nodes, invoice.costs, shapes);
  const total = amountOf(invoice.total);
  const [workloads = total, ...apart] = partsOf(total, [
    { kind: 'workloads', name: '', cost: sumOf([...split.shapes.values()], ({ cost }) => cost) },
    { kind: 'daemons', name: '(daemons)', cost: split.daemons },
    { kind: 'system', name: '(kept for the system)', cost: split.system },
    { kind: 'idle', name: '(idle)', cost: split.idle },
    { kind: 'unused', name: '(unused commitments)', cost: invoice.unused },
  ] as const);
  const shown = apart.filter(({ costPerHour, costPerMonth }) => costPerHour > 0 || costPerMonth > 0);
  const unused = shown.filter(({ kind }) => kind === 'unused');
  const ofNodes = unused.reduce(less, total);
  const costed = nodes.map((node, at) => ({ node, cost: invoice.costs[at] ?? 0, ...split.fills[at] }));

  const byNode = (nameOf: (node: BilledNode) => string): Row[] => {
    const items = costed.map(({ node, cost }) => ({ name: nameOf(node), cost, count: 1 }));
    return [...rowsOf('nodes', ofNodes, items), ...unused];
  };
  const byPod = (nameOf: (shape: PodShape) => string): Row[] => {
    const items = [...split.shapes].flatMap(([id, { cost, pods }]) =>
      shapes[id] ? { name: nameOf(shapes[id]), cost, count: pods } : [],
    );
    return [...rowsOf('workloads', workloads, items), ...shown];
  };
  const labelled = (key: string): Row[] =>
    byPod(({ labels, namespace }) => labelOf(labels, key) || labelOf(namespaces[namespace] ?? {}, key) || NO_LABEL);
  const share = (fraction = 0): number => Number(fraction.toFixed(4));
  return {
    ...total,
    byPool: byNode(({ pool }) => pool),
    bySize: byNode(sizeOf),
    byNamespace: byPod(({ namespace }) => namespace),
    byWorkload: byPod(({ workload }) => workload),
    byLabel: label === undefined ? undefined : labelled(label),
    nodes: partsOf(
      ofNodes,
      costed.map(({ node, cost, cpu, memory }) => ({
        name: node.name,
        pool: node.pool,
        size: sizeOf(node),
        cpu: share(cpu),
        memory: share(memory),
        cost,
      })),
    ),
    commitments: roundedUses(invoice.commitments).map((use) => ({
      ...use,
      unusedCost: use.costPerHour === undefined ? undefined : amountOf(unusedCostOf(use)),
    })),
  };
}
