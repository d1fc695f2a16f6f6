// Gangs and buffers are planned apart from other pods, each on what the plans before it have left.
import { Label } from '../../../api/labels.ts';
import type { InstanceType, Offering } from '../../catalogue/instance-type.ts';
import { CAPACITY_TYPES } from '../../model/capacity-types.ts';
import { addAmounts, requestsOf, type ShapeCounts, totalCount } from '../../model/resources.ts';
import { JOINING_LABELS, labelsOfNewNode } from '../../planner/node-labels.ts';
import type { ExistingNode, LaunchChoice, Plan, PlanInput, PlanPool } from '../../planner/types.ts';
import { withPlacements } from '../existing-nodes.ts';

export const NO_PLAN: Plan = { nodes: [], placements: {}, unplaced: [], costPerHour: 0 };

/** A node of a pool, as far as limits count it. */
export interface Holding {
  pool?: string;
  choice: Omit<LaunchChoice, 'price' | 'extras'> & { extras?: number };
}

function resolve(
  { pools }: PlanInput,
  { pool: name, choice }: Holding,
): { pool: PlanPool; type: InstanceType; offering: Offering } | undefined {
  const pool = pools.find((each) => each.name === name);
  const type = pool?.instanceTypes.find((each) => each.name === choice.instanceType);
  const offering = type?.offerings.find(
    (each) => each.zone === choice.zone && each.capacityType === choice.capacityType,
  );
  return pool && type && offering && { pool, type, offering };
}

/** The limits once these nodes have been bought or, with `times` at -1, have gone. */
export function charged(input: PlanInput, holdings: readonly Holding[], times: 1 | -1): PlanInput {
  const less = (left: number | undefined, amount: number): number | undefined =>
    left === undefined ? undefined : left - amount * times;
  const remaining = new Map(input.pools.map((pool) => [pool.name, { ...pool.remaining }]));
  const headroom = { ...input.headroom };
  const quota = headroom.quota && { ...headroom.quota, families: { ...headroom.quota.families } };
  for (const holding of holdings) {
    const found = resolve(input, holding);
    if (!found) continue;
    const { pool, type, offering } = found;
    const limits = remaining.get(pool.name) ?? {};
    for (const [name, left] of Object.entries(limits))
      limits[name] = left - (name === 'nodes' ? 1 : (type.capacity[name] ?? 0)) * times;
    headroom.vcpus = less(headroom.vcpus, type.vcpus);
    headroom.hourlyCost = less(
      headroom.hourlyCost,
      (offering.listPrice ?? offering.price) + (holding.choice.extras ?? 0),
    );
    if (!quota) continue;
    if (CAPACITY_TYPES[offering.capacityType].priority === 'spot') {
      quota.spot = less(quota.spot, type.vcpus);
      continue;
    }
    quota.regional = less(quota.regional, type.vcpus);
    const family = less(quota.families[type.family], type.vcpus);
    if (family !== undefined) quota.families[type.family] = family;
  }
  const pools = input.pools.map((pool) => ({ ...pool, remaining: remaining.get(pool.name) ?? {} }));
  return { ...input, pools, headroom: { ...headroom, quota } };
}

function plannedName(at: number): string {
  return `(planned node ${at})`;
}

/** The cluster and its limits as they will be once the plan has been carried out. */
export function inputAfter(input: PlanInput, plan: Plan): PlanInput {
  const bought = plan.nodes.flatMap((node, at): ExistingNode[] => {
    const found = resolve(input, node);
    if (!found) return [];
    const { pool, type, offering } = found;
    const name = plannedName(at);
    const labels = { ...labelsOfNewNode(pool, type, offering, node.labels), ...JOINING_LABELS, [Label.hostname]: name };
    return [
      {
        name,
        labels,
        taints: pool.taints,
        allocatable: type.allocatable,
        pods: node.pods,
        diskLimit: type.maxDataDisks,
      },
    ];
  });
  return {
    ...charged(input, plan.nodes, 1),
    nodes: [...withPlacements(input.nodes, plan.placements), ...bought],
    prepaid: input.prepaid?.with(plan.nodes.map(({ choice }) => choice)),
  };
}

/** One plan for both, where `later` was made on `inputAfter` the `earlier`. */
export function joined(earlier: Plan, later: Plan, shapes: PlanInput['shapes']): Plan {
  const added = new Map(Object.entries(later.placements));
  const nodes = earlier.nodes.map((node, at) => {
    const pods = added.get(plannedName(at));
    if (!pods) return node;
    added.delete(plannedName(at));
    // Its fallbacks were chosen for fewer pods.
    return {
      ...node,
      pods: addAmounts(node.pods, pods),
      requests: addAmounts(node.requests, requestsOf(pods, shapes)),
      fallbacks: [],
    };
  });
  const placements = new Map(Object.entries(earlier.placements));
  for (const [name, pods] of added) placements.set(name, addAmounts(placements.get(name) ?? {}, pods));
  const prepaidPerHour = (earlier.prepaidPerHour ?? 0) + (later.prepaidPerHour ?? 0);
  return {
    ...later,
    ...earlier,
    nodes: [...nodes, ...later.nodes],
    placements: Object.fromEntries(placements),
    unplaced: [...earlier.unplaced, ...later.unplaced],
    costPerHour: earlier.costPerHour + later.costPerHour,
    ...(prepaidPerHour > 0 && { prepaidPerHour }),
  };
}

export function unplacedPods({ unplaced }: Plan): ShapeCounts {
  return unplaced.reduce<ShapeCounts>((sum, { shape, count }) => addAmounts(sum, { [shape]: count }), {});
}

export function placedCount({ nodes, placements }: Plan): number {
  return [...nodes.map(({ pods }) => pods), ...Object.values(placements)].reduce(
    (sum, pods) => sum + totalCount(pods),
    0,
  );
}

export function holdsWorkload({ pods }: Pick<ExistingNode, 'pods'>, shapes: PlanInput['shapes']): boolean {
  return Object.keys(pods).some((id) => shapes[id]?.role === 'workload');
}
