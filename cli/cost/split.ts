// Splits a node's cost as OpenCost's specification does: base rates are scaled by one factor until the node's
// resources add up to its cost, and a pod pays for what it requests.

import { remembered } from '../../shared/base/memo.ts';
import { CLAIMED_GPU } from '../../shared/domain/model/gpus.ts';
import type { PodShape } from '../../shared/domain/model/pod-shape.ts';
import type { Resources } from '../../shared/domain/model/resources.ts';
import type { PlanInput } from '../../shared/domain/planner/types.ts';
import type { BilledNode } from './billed-nodes.ts';

interface Rate {
  base: number;
  amountIn(resources: Resources): number;
}

/** OpenCost's for Azure, in USD an hour for a core, a GiB and a GPU. Only their proportions count. */
const RATES: readonly Rate[] = [
  { base: 0.031611 / 1000, amountIn: ({ cpu = 0 }) => cpu },
  { base: 0.004237 / 2 ** 30, amountIn: ({ memory = 0 }) => memory },
  // A node's GPUs may be listed twice: for the device plugin, and for resource claims.
  {
    base: 0.95,
    amountIn: (all) => Math.max(all['nvidia.com/gpu'] ?? 0, all['amd.com/gpu'] ?? 0, all[CLAIMED_GPU] ?? 0),
  },
];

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
  const pods: [PodShape, number][] = [];
  for (const id in node.pods) {
    const shape = shapes[id];
    if (shape) pods.push([shape, node.pods[id] ?? 0]);
  }
  const resources = RATES.map(({ base, amountIn }) => {
    const allocatable = amountIn(node.allocatable);
    let requested = amountIn(node.daemons ?? {});
    for (const [shape, count] of pods) requested += amountIn(shape.requests) * count;
    return { base, amountIn, allocatable, requested, capacity: Math.max(allocatable, amountIn(node.capacity)) };
  });
  const [cpu = 0, memory = 0] = resources.map(({ requested, allocatable }) => requested / (allocatable || 1));
  split.fills.push({ cpu, memory });
  const unscaled = resources.reduce((sum, { base, capacity }) => sum + base * capacity, 0);
  if (unscaled === 0) {
    split.idle += cost;
    return;
  }
  const charges = resources.map(({ base, amountIn, capacity, allocatable, requested }) => {
    const rate = (base * cost) / unscaled;
    split.system += rate * (capacity - allocatable);
    split.idle += rate * Math.max(0, allocatable - requested);
    // Pods that ask for more than the node has share what it has.
    return { amountIn, rate: rate * Math.min(1, allocatable / (requested || 1)) };
  });
  const costOf = (requests: Resources): number =>
    charges.reduce((sum, { amountIn, rate }) => sum + rate * amountIn(requests), 0);
  split.daemons += costOf(node.daemons ?? {});
  for (const [{ id, role, requests }, count] of pods) {
    if (role === 'workload') {
      const sum = remembered(split.shapes, id, () => ({ cost: 0, pods: 0 }));
      sum.cost += costOf(requests) * count;
      sum.pods += count;
    } else split.daemons += costOf(requests) * count;
  }
}

export function splitCosts(nodes: readonly BilledNode[], costs: readonly number[], shapes: PlanInput['shapes']): Split {
  const split: Split = { shapes: new Map(), daemons: 0, system: 0, idle: 0, fills: [] };
  for (const [at, node] of nodes.entries()) addNode(split, node, costs[at] ?? 0, shapes);
  return split;
}
