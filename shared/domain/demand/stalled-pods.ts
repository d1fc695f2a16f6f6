// Pods that fit on an open node by every rule that Joiner knows, and that the scheduler does not put there.
// They get one more node, in case the first was at fault, and are then set aside for longer each time.

import { z } from 'zod';
import { remembered } from '../../base/memo.ts';
import { KIB, withinBytes } from '../../base/size.ts';
import { HOUR, MINUTE, SECOND, toTimestamp } from '../../base/time.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import { placementTraits } from '../model/placement-traits.ts';
import { totalCount } from '../model/resources.ts';
import type { Plan, PlanInput } from '../planner/types.ts';
import type { Demand } from './demand.ts';

const PATIENCE = 90 * SECOND;
/** The scheduler binds a pod only once its new disk has been made. */
const PATIENCE_WITH_VOLUMES = 6 * MINUTE;
/** Half of kube-scheduler's default rate, so that a long queue is not taken for a refusal. */
const PATIENCE_PER_POD = SECOND / 25;
const FIRST_PAUSE = 10 * MINUTE;
const LONGEST_PAUSE = 4 * HOUR;
const MOST_SHAPES = 200;
const MOST_NODES = 100;
const MOST_BYTES = 1536 * KIB;

const stallSchema = z.object({
  /** While it has room on open nodes: how many of its pods wait, when the oldest was made, and when one last left. */
  waiting: z.object({ count: z.int(), oldest: z.number(), since: z.number() }).optional(),
  /** How many times that wait has run out. */
  rounds: z.int(),
  /** Where the scheduler did not put it. */
  nodes: z.array(z.string()),
  pausedUntil: z.number().optional(),
});
/** By shape id. */
export const stallsSchema = z.record(z.string(), stallSchema);
export type Stalls = z.infer<typeof stallsSchema>;

/** The input without the room that the scheduler would not use, and without the pods that are set aside. */
export function withStalls(input: PlanInput, stalls: Stalls, now: number): PlanInput {
  const stalled = Object.entries(stalls).filter(([id, { rounds }]) => rounds > 0 && input.demand[id]);
  if (stalled.length === 0) return input;
  const shapes = { ...input.shapes };
  const unused = new Set<string>();
  for (const [id, { nodes, pausedUntil = 0 }] of stalled) {
    const shape = shapes[id];
    if (shape && now < pausedUntil) {
      const blocked = `the scheduler did not place it on ${nodes.at(-1)}, which had room for it. Its own event on the pod may say why. Joiner tries another node at ${toTimestamp(pausedUntil)}`;
      shapes[id] = { ...shape, blocked };
    } else {
      for (const name of nodes) unused.add(name);
    }
  }
  return {
    ...input,
    shapes,
    nodes: input.nodes.map((node) => (unused.has(node.name) ? { ...node, closed: true } : node)),
  };
}

/** By shape: the open nodes with room for pods that nothing else holds back. */
function leftToScheduler({ shapes }: PlanInput, demand: Demand, plan: Plan): Map<string, string[]> {
  const placed = [...demand.covered, ...Object.entries(plan.placements)];
  const onOpenNodes = new Map<string, string[]>();
  let isAnyOnItsWay = plan.nodes.length > 0;
  const starting = new Set(demand.covered.keys());
  for (const [place, pods] of placed) {
    const node = demand.openNodes.get(place) ?? (starting.has(place) ? undefined : place);
    if (node === undefined) isAnyOnItsWay ||= totalCount(pods) > 0;
    else for (const id of Object.keys(pods)) remembered(onOpenNodes, id, (): string[] => []).push(node);
  }
  for (const id of onOpenNodes.keys()) {
    const shape = shapes[id];
    if (!shape || (isAnyOnItsWay && placementTraits(shape).looksBeyondItsNode)) onOpenNodes.delete(id);
  }
  return onOpenNodes;
}

export interface StallReview {
  stalls: Stalls;
  /** Nodes on which a wait has just run out. */
  unusedNodes: string[];
}

/** `pending` counts only pods that exist: those of a node that is being emptied have not met the scheduler yet. */
export function reviewStalls(
  before: Stalls,
  { input, demand, plan, pending }: { input: PlanInput; demand: Demand; plan: Plan; pending: ClusterView['pending'] },
  now: number,
): StallReview {
  const rooms = leftToScheduler(input, demand, plan);
  const queueing = Object.values(pending).reduce((sum, { count }) => sum + count, 0) * PATIENCE_PER_POD;
  const ids = [...new Set([...Object.keys(before), ...rooms.keys()])].filter((id) => pending[id]);
  const review: StallReview = { stalls: {}, unusedNodes: [] };
  for (const id of ids.slice(0, MOST_SHAPES)) {
    const { waiting, ...stall } = before[id] ?? { rounds: 0, nodes: [] };
    const nodes = rooms.get(id);
    const { count = 0, since: oldest = 0 } = pending[id] ?? {};
    const { disks, volumeTerms } = input.shapes[id] ?? {};
    const patience = queueing + (disks || volumeTerms ? PATIENCE_WITH_VOLUMES : PATIENCE);
    if (!nodes) {
      if (stall.rounds > 0) review.stalls[id] = stall;
    } else if (!waiting || count < waiting.count || oldest > waiting.oldest) {
      review.stalls[id] = { ...stall, waiting: { count, oldest, since: now } };
    } else if (now - waiting.since < patience) {
      review.stalls[id] = { ...stall, waiting: { ...waiting, count } };
    } else {
      const pause = Math.min(LONGEST_PAUSE, FIRST_PAUSE * 2 ** (stall.rounds - 1));
      review.stalls[id] = {
        rounds: stall.rounds + 1,
        nodes: [...new Set([...stall.nodes, ...nodes])].slice(-MOST_NODES),
        pausedUntil: stall.rounds > 0 ? now + pause : undefined,
      };
      review.unusedNodes.push(...nodes);
    }
  }
  return { ...review, stalls: Object.fromEntries(withinBytes(Object.entries(review.stalls), MOST_BYTES)) };
}
