// Where the buffers' placeholders lie. Buying and disruption both ask here, so neither undoes the other's work.
import { Label } from '../../../api/labels.ts';
import { compareText } from '../../../base/memo.ts';
import type { BufferView } from '../../model/batch.ts';
import { toCapacityType } from '../../model/capacity-types.ts';
import { addAmounts, type ShapeCounts, totalCount } from '../../model/resources.ts';
import { plan } from '../../planner/plan.ts';
import type { ExistingNode, Plan, PlanInput } from '../../planner/types.ts';
import { type GangDemand, isBooked } from './gang-demand.ts';
import {
  charged,
  type Holding,
  holdsWorkload,
  inputAfter,
  joined,
  NO_PLAN,
  placedCount,
  unplacedPods,
} from './stages.ts';

/** The oldest. Each costs a plan. */
const GANGS_WEIGHED = 10;

interface BufferFacts {
  buffers: readonly BufferView[];
  /** The nodes that take pods now. */
  open: ReadonlySet<string>;
  /** Nodes that must give their share of a limit to pods that wait. */
  yielding: ReadonlySet<string>;
}

function holdingOf({ labels }: ExistingNode): Holding {
  const choice = {
    instanceType: labels[Label.instanceType] ?? '',
    zone: labels[Label.zone] ?? '',
    capacityType: toCapacityType(labels[Label.capacityType]),
  };
  return { pool: labels[Label.nodePool], choice };
}

/** A buffer comes last under a limit: Joiner's idle nodes, where their going would let waiting pods have nodes. */
export function yieldingNodes(input: PlanInput, gangs: readonly GangDemand[]): Set<string> {
  const idle = input.nodes.filter((node) => node.labels[Label.claim] && !holdsWorkload(node, input.shapes));
  if (idle.length === 0) return new Set();
  const placed = (on: PlanInput, demand: ShapeCounts): number =>
    placedCount(plan({ ...on, demand, settings: { ...on.settings, effort: 0 } }));
  const wanting = gangs.filter(
    ({ gang, missing }) => missing > 0 && !gang.problem && !isBooked(gang) && !gang.request?.onlyChecks,
  );
  const wants = wanting
    .slice(0, GANGS_WEIGHED)
    .map(({ unmet, missing }) => ({ pods: unmet, least: missing }))
    .filter(({ pods, least }) => placed(input, pods) < least);
  const asItIs = totalCount(input.demand) > 0 ? placed(input, input.demand) : 0;
  if (asItIs < totalCount(input.demand)) wants.push({ pods: input.demand, least: asItIs + 1 });
  if (wants.length === 0) return new Set();

  const helps = (nodes: readonly ExistingNode[]): boolean => {
    const freed = {
      ...charged(input, nodes.map(holdingOf), -1),
      nodes: input.nodes.filter((node) => !nodes.includes(node)),
    };
    return nodes.length > 0 && wants.some(({ pods, least }) => placed(freed, pods) >= least);
  };
  const byPool = input.pools.map(({ name }) => idle.filter(({ labels }) => labels[Label.nodePool] === name));
  return new Set(([...byPool, idle].find(helps) ?? []).map(({ name }) => name));
}

/** Ready nodes first, and the busiest of those, so that a node is kept for a buffer only when it must be. */
function inOrderOfUse({ nodes, shapes }: PlanInput, { open, yielding }: BufferFacts): ExistingNode[] {
  const rankOf = (node: ExistingNode): number => (open.has(node.name) ? 0 : 2) + Number(!holdsWorkload(node, shapes));
  return nodes
    .map((node) => ({ node, rank: rankOf(node), pods: totalCount(node.pods) }))
    .sort((a, b) => a.rank - b.rank || b.pods - a.pods || compareText(a.node.name, b.node.name))
    .map(({ node }) => (yielding.has(node.name) ? { ...node, closed: true } : node));
}

/** The placeholders on the nodes that there are. The scheduler will use any room, whatever a pod prefers. */
export function placeBuffers(input: PlanInput, facts: BufferFacts): Plan {
  const demand = facts.buffers.reduce<ShapeCounts>((sum, { pods }) => addAmounts(sum, pods), {});
  if (totalCount(demand) === 0) return NO_PLAN;
  const settings = { ...input.settings, preferencePolicy: 'Ignore' as const };
  return plan({ ...input, demand, settings, pools: [], nodes: inOrderOfUse(input, facts) });
}

export interface BufferPlan {
  plan: Plan;
  /** The shapes that would have more room but for a limit or a quota. */
  limited: ReadonlySet<string>;
}

/** The same, with new nodes for the rest. */
export function planBuffers(input: PlanInput, facts: BufferFacts): BufferPlan {
  const placed = placeBuffers(input, facts);
  const demand = unplacedPods(placed);
  if (totalCount(demand) === 0) return { plan: placed, limited: new Set() };
  if (facts.yielding.size > 0) {
    const unplaced = placed.unplaced.map((pods) => ({ ...pods, reason: 'pods that wait need its share of a limit' }));
    return { plan: { ...placed, unplaced }, limited: new Set(Object.keys(demand)) };
  }
  const after = inputAfter(input, placed);
  const rest = { ...after, demand, nodes: after.nodes.map((node) => ({ ...node, closed: true })) };
  const bought = plan(rest);
  const short = unplacedPods(bought);
  const pools = rest.pools.map((pool) => ({ ...pool, remaining: {} }));
  // One more pod of each tells as much as all of them, which with no limit could be planned onto a million nodes.
  const oneMore = Object.fromEntries(
    Object.entries(demand).map(([id, count]) => [id, Math.min(count, count - (short[id] ?? 0) + 1)]),
  );
  const unlimited =
    totalCount(short) > 0
      ? plan({ ...rest, demand: oneMore, pools, headroom: {}, settings: { ...rest.settings, effort: 0 } })
      : bought;
  const stillShort = unplacedPods(unlimited);
  return {
    plan: joined({ ...placed, unplaced: [] }, bought, input.shapes),
    limited: new Set(Object.keys(short).filter((id) => !stillShort[id])),
  };
}
