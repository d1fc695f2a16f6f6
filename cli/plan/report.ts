import { HOURS_PER_MONTH } from '../../shared/base/time.ts';
import type { CommitmentUse } from '../../shared/domain/catalogue/commitments.ts';
import type { InstanceType } from '../../shared/domain/catalogue/instance-type.ts';
import type { CapacityType } from '../../shared/domain/model/capacity-types.ts';
import { type ShapeCounts, totalCount } from '../../shared/domain/model/resources.ts';
import type { Plan, PlanInput, PlannedNode } from '../../shared/domain/planner/types.ts';
import { roundMoney } from '../output.ts';
import { roundedUses } from './commitments.ts';

export interface WorkloadCount {
  workload: string;
  count: number;
}

/** Millicores or bytes. What is requested includes the DaemonSets. */
interface Fill {
  requested: number;
  allocatable: number;
}

export interface ReportedNode {
  nodePool: string;
  instanceType: string;
  zone: string;
  capacityType: CapacityType;
  /** The VM alone. */
  pricePerHour: number;
  /** Its disk, its address and the fixed price. */
  extrasPerHour: number;
  /** The part of `pricePerHour` that commitments cover. */
  prepaidPerHour?: number;
  pods: WorkloadCount[];
  cpu: Fill;
  memory: Fill;
  reason: string;
  /** The catalogue has no price for it, so `pricePerHour` is only a prohibitive stand-in. */
  unpriced?: boolean;
}

/** The result of `joiner plan -o json`. Scripts rely on it, so fields may only be added. */
export interface PlanReport {
  nodes: ReportedNode[];
  unschedulable: (WorkloadCount & { reason: string })[];
  currency: string;
  /** VMs and extras, before commitments. */
  costPerHour: number;
  /** With commitments: the part of that which they cover. The next two are net of what they would cover too. */
  prepaidPerHour?: number;
  lowerBoundPerHour: number;
  firstFitCostPerHour: number;
  costPerMonth: number;
  /** By the new nodes and the existing ones together. */
  commitments?: CommitmentUse[];
  existingNodes: { name: string; pods: WorkloadCount[] }[];
  pods: { onNewNodes: number; onExistingNodes: number; unschedulable: number };
}

/** A workload may have several shapes, such as one for each zone of its disks. */
export function byWorkload(counts: ShapeCounts, shapes: PlanInput['shapes']): WorkloadCount[] {
  const sums = new Map<string, number>();
  for (const [id, count] of Object.entries(counts)) {
    const workload = shapes[id]?.workload ?? id;
    sums.set(workload, (sums.get(workload) ?? 0) + count);
  }
  return Array.from(sums, ([workload, count]) => ({ workload, count })).sort(
    (a, b) => b.count - a.count || (a.workload < b.workload ? -1 : 1),
  );
}

export function unschedulableOf(plan: Plan, shapes: PlanInput['shapes']): PlanReport['unschedulable'] {
  const groups = new Map<string, PlanReport['unschedulable'][number]>();
  for (const { shape, count, reason } of plan.unplaced) {
    const workload = shapes[shape]?.workload ?? shape;
    const key = `${workload} ${reason}`;
    groups.set(key, { workload, count: count + (groups.get(key)?.count ?? 0), reason });
  }
  return [...groups].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, group]) => group);
}

function reportNode(
  { pool, choice, pods, requests, reason, prepaidPerHour }: PlannedNode,
  type: InstanceType | undefined,
  input: PlanInput,
): ReportedNode {
  const { instanceType, zone, capacityType, price, extras } = choice;
  const fill = (resource: string): Fill => ({
    requested: requests[resource] ?? 0,
    allocatable: type?.allocatable[resource] ?? 0,
  });
  const offering = type?.offerings.find(
    (candidate) => candidate.zone === zone && candidate.capacityType === capacityType,
  );
  return {
    nodePool: pool,
    instanceType,
    zone,
    capacityType,
    pricePerHour: price,
    extrasPerHour: roundMoney(extras),
    ...(prepaidPerHour && { prepaidPerHour: roundMoney(prepaidPerHour) }),
    pods: byWorkload(pods, input.shapes),
    cpu: fill('cpu'),
    memory: fill('memory'),
    reason,
    ...(offering?.unpriced && { unpriced: true }),
  };
}

export function toReport(
  input: PlanInput,
  plan: Plan,
  yardsticks: { lowerBound: number; firstFit: number },
  currency = 'USD',
): PlanReport {
  const types = new Map(
    input.pools.map((pool) => [pool.name, new Map(pool.instanceTypes.map((type) => [type.name, type]))]),
  );
  const podsIn = (counts: ShapeCounts[]): number => counts.reduce((sum, pods) => sum + totalCount(pods), 0);
  return {
    nodes: plan.nodes.map((node) => reportNode(node, types.get(node.pool)?.get(node.choice.instanceType), input)),
    unschedulable: unschedulableOf(plan, input.shapes),
    currency,
    costPerHour: roundMoney(plan.costPerHour),
    ...(input.prepaid && {
      prepaidPerHour: roundMoney(plan.prepaidPerHour ?? 0),
      commitments: roundedUses(input.prepaid.with(plan.nodes.map(({ choice }) => choice)).uses()),
    }),
    lowerBoundPerHour: roundMoney(yardsticks.lowerBound),
    firstFitCostPerHour: roundMoney(yardsticks.firstFit),
    costPerMonth: roundMoney(plan.costPerHour * HOURS_PER_MONTH),
    existingNodes: Object.entries(plan.placements).map(([name, pods]) => ({
      name,
      pods: byWorkload(pods, input.shapes),
    })),
    pods: {
      onNewNodes: podsIn(plan.nodes.map((node) => node.pods)),
      onExistingNodes: podsIn(Object.values(plan.placements)),
      unschedulable: plan.unplaced.reduce((sum, { count }) => sum + count, 0),
    },
  };
}
