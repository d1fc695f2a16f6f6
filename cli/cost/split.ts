// Splits a node's cost as OpenCost's specification does: base rates are scaled by one factor until the node's
// resources add up to its cost, and a pod pays for what it requests.

import type { Resources } from '../../shared/domain/model/resources.ts';
import type { PlanInput } from '../../shared/domain/planner/types.ts';
import type { BilledNode } from './billed-nodes.ts';

/** OpenCost's for Azure, in USD an hour for a core, a GiB and a GPU. Only their proportions count. */
const BASE_RATES = [
  ['cpu', 0.031611 / 1000],
  ['memory', 0.004237 / 2 ** 30],
  ['nvidia.com/gpu', 0.95],
  ['amd.com/gpu', 0.95],
] as const;

export interface Split {
  /** By shape id, for workload pods. */
  shapes: Map<string, { cost: number; pods: number }>;
  daemons: number;
  /** What the kubelet keeps for the system: capacity less allocatable. */
  system: number;
  idle: number;
  /** The share of each node's allocatable that is requested, in order. */
  fills: { cpu: number; memory: number }[];
}

function addNode(split: Split, node: BilledNode, cost: number, shapes: PlanInput['shapes']): void {
  const pods = Object.entries(node.pods).flatMap(([id, count]) => (shapes[id] ? { shape: shapes[id], count } : []));
  const resources = BASE_RATES.map(([name, rate]) => {
    const allocatable = node.allocatable[name] ?? 0;
    const capacity = Math.max(allocatable, node.capacity[name] ?? 0);
    const requested = pods.reduce(
      (sum, { shape, count }) => sum + (shape.requests[name] ?? 0) * count,
      node.daemons?.[name] ?? 0,
    );
    return { name, rate, allocatable, capacity, requested };
  });
  const [cpu = 0, memory = 0] = resources.map(({ requested, allocatable }) => requested / (allocatable || 1));
  split.fills.push({ cpu, memory });
  const base = resources.reduce((sum, { rate, capacity }) => sum + rate * capacity, 0);
  if (base === 0) {
    split.idle += cost;
    return;
  }
  const scale = cost / base;
  // Pods that ask for more than the node has share what it has.
  const rates = resources.map(({ name, rate, allocatable, requested }) => ({
    name,
    rate: rate * scale * Math.min(1, allocatable / (requested || 1)),
  }));
  const costOf = (requests: Resources): number =>
    rates.reduce((sum, { name, rate }) => sum + rate * (requests[name] ?? 0), 0);
  split.daemons += costOf(node.daemons ?? {});
  for (const { shape, count } of pods) {
    const share = costOf(shape.requests) * count;
    const sum = split.shapes.get(shape.id) ?? { cost: 0, pods: 0 };
    if (shape.role === 'workload') split.shapes.set(shape.id, { cost: sum.cost + share, pods: sum.pods + count });
    else split.daemons += share;
  }
  for (const { rate, capacity, allocatable, requested } of resources) {
    split.system += rate * scale * (capacity - allocatable);
    split.idle += rate * scale * Math.max(0, allocatable - requested);
  }
}

export function splitCosts(nodes: readonly BilledNode[], costs: readonly number[], shapes: PlanInput['shapes']): Split {
  const split: Split = { shapes: new Map(), daemons: 0, system: 0, idle: 0, fills: [] };
  for (const [at, node] of nodes.entries()) addNode(split, node, costs[at] ?? 0, shapes);
  return split;
}
