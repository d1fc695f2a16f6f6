// Which sets of nodes are worth trying, and whether a trial saves enough.

import { compareText, remembered } from '../../base/memo.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { requestsOf, type ShapeCounts, totalCount } from '../model/resources.ts';
import type { ExistingNode, Plan, PlanInput } from '../planner/types.ts';
import { mixesOf } from './mixes.ts';
import type { Simulator, Source } from './simulate.ts';

export interface MinimumSaving {
  minSavingFraction: number;
  minSavingPerHour: number;
}

export const DEFAULT_MINIMUM_SAVING: MinimumSaving = { minSavingFraction: 0.05, minSavingPerHour: 0.005 };
/** With a move in hand, a better one is sought for this many trials. */
export const TRIALS_TO_COMPARE = 12;
/** Spot prices move, and the cheapest spot size tends to be the first taken back. */
const SPOT_TO_SPOT_FRACTION = 0.15;
/** One move takes no more than this, so that it is quick to plan, to steer and to undo. */
const MAX_SOURCES = 20;
const MAX_PODS = 300;
const LEADING_SIZES = [1, 2, 3, 5, 8, 13, MAX_SOURCES];
/** A move this near the best in saving for each eviction is as good, and the one that saves most is taken. */
const NEARLY_AS_GOOD = 0.8;

export interface Candidate extends Source {
  pool: string;
  /** USD per hour, with the fixed price. */
  price: number;
  isSpot: boolean;
  disruption: number;
  /** What its idle room costs, for each unit of disruption. The highest is tried first. */
  promise: number;
  /** The least USD per hour that each unit of disruption must save. */
  leastRate?: number;
}

export interface Consolidation {
  sources: readonly Candidate[];
  plan: Plan;
  /** USD per hour. */
  saving: number;
}

function podCost({ deletionCost = 0, priority }: PodShape): number {
  return Math.min(10, Math.max(0, 1 + deletionCost / 2 ** 27 + priority / 2 ** 25));
}

/** Karpenter's measure: one for the node, and about one for each pod. */
export function disruptionOf(pods: ShapeCounts, shapes: PlanInput['shapes']): number {
  return Object.entries(pods).reduce((sum, [id, count]) => sum + (shapes[id] ? podCost(shapes[id]) : 1) * count, 1);
}

export function candidateOf(
  { name, allocatable }: Pick<ExistingNode, 'name' | 'allocatable'>,
  facts: Pick<Candidate, 'pool' | 'pods' | 'price' | 'isSpot'>,
  shapes: PlanInput['shapes'],
): Candidate {
  const requests = requestsOf(facts.pods, shapes);
  const shareOf = (resource: string): number => (requests[resource] ?? 0) / (allocatable[resource] || 1);
  const fullest = Math.max(0, ...Object.keys(requests).map(shareOf));
  // A node that is full in one resource may still be the wrong shape.
  const used = Math.min(1, (2 * fullest + shareOf('cpu') + shareOf('memory')) / 4);
  const disruption = disruptionOf(facts.pods, shapes);
  return { ...facts, name, disruption, promise: (facts.price * (1 - used)) / disruption };
}

function sumOf(sources: readonly Candidate[], field: 'price' | 'disruption'): number {
  return sources.reduce((sum, source) => sum + source[field], 0);
}

/** Pods go first to the nodes that are least likely to go next, so that few are evicted twice. */
export function keepersFirst(nodes: readonly ExistingNode[], candidates: readonly Candidate[]): ExistingNode[] {
  const promises = new Map(candidates.map(({ name, promise }) => [name, promise]));
  return nodes.toSorted((first, second) => (promises.get(first.name) ?? -1) - (promises.get(second.name) ?? -1));
}

/** The first of `wanted` that fit in one move and in their pools' allowances. */
export function takeWithin<T extends Source & { pool: string }>(
  wanted: readonly T[],
  allowance: (pool: string) => number,
): T[] {
  const taken: T[] = [];
  let pods = 0;
  for (const source of wanted) {
    if (taken.filter(({ pool }) => pool === source.pool).length >= allowance(source.pool)) continue;
    pods += totalCount(source.pods);
    if (taken.length === MAX_SOURCES || (taken.length > 0 && pods > MAX_PODS)) break;
    taken.push(source);
  }
  return taken;
}

/** The sets to try, likeliest first: the most promising nodes together, then each alone and with various others. */
export function trialsOf(candidates: readonly Candidate[], allowance: (pool: string) => number): Candidate[][] {
  const ranked = candidates.toSorted((a, b) => b.promise - a.promise || compareText(a.name, b.name));
  const byPool = new Map<string, Candidate[]>();
  for (const candidate of ranked) remembered(byPool, candidate.pool, (): Candidate[] => []).push(candidate);
  const pools = [...byPool.values()];
  const trials = new Map<string, Candidate[]>();
  const add = (...wanted: (Candidate | undefined)[]): void => {
    const set = takeWithin([...new Set(wanted.flatMap((each) => each ?? []))], allowance);
    const names = set.map(({ name }) => name).sort();
    if (set.length > 0) trials.set(names.join(), set);
  };
  for (const list of [ranked, ...pools]) for (const size of LEADING_SIZES) add(...list.slice(0, size));
  for (let at = 0; at < ranked.length; at++) {
    for (const list of pools.filter(({ length }) => at < length)) {
      add(list[at]);
      add(...list.slice(at, at + 2));
      add(list[0], list[at]);
      if (at % 2 === 0) add(...list.slice(at, at + 4));
    }
  }
  for (const [pool, list] of byPool) for (const mix of mixesOf(list, allowance(pool))) add(...mix);
  return [...trials.values()];
}

export function leastSaving(cost: number, isSpotForSpot: boolean, minimum: MinimumSaving): number {
  const fraction = Math.max(minimum.minSavingFraction, isSpotForSpot ? SPOT_TO_SPOT_FRACTION : 0);
  // Never zero: each move must lower the bill, or moves could go round in a circle.
  return Math.max(minimum.minSavingPerHour, cost * fraction, 1e-6);
}

/** The move that takes these nodes away, or a clause on why there is none. */
export function tryConsolidating(
  sources: readonly Candidate[],
  simulator: Simulator,
  minimum: MinimumSaving,
): Consolidation | string {
  const plan = simulator.without(sources);
  const [stuck] = plan.unplaced;
  if (stuck) return `the pods of ${simulator.input.shapes[stuck.shape]?.workload} fit nowhere else: ${stuck.reason}`;
  // A pool at its limit looks full while its own nodes still count, and its weight says that its user wants them.
  const weightOf = (pool: string): number => simulator.input.pools.find(({ name }) => name === pool)?.weight ?? 0;
  const heaviest = Math.max(...sources.map(({ pool }) => weightOf(pool)));
  const lighter = plan.nodes.find(({ pool }) => weightOf(pool) < heaviest);
  if (lighter) return `its pods would go to pool ${lighter.pool}, which has a lower weight`;
  const cost = sumOf(sources, 'price');
  const isSpotForSpot =
    sources.some(({ isSpot }) => isSpot) && plan.nodes.some(({ choice }) => choice.capacityType === 'spot');
  const balanced = sources.reduce((sum, { disruption, leastRate = 0 }) => sum + disruption * leastRate, 0);
  // The planner pays a little for fewer nodes, and a split that only takes that back would follow every scale-up.
  const split = plan.nodes.length > sources.length ? 2 * cost * minimum.minSavingFraction : 0;
  const least = Math.max(leastSaving(cost, isSpotForSpot, minimum), balanced, split);
  const saving = cost - plan.costPerHour;
  if (saving < least) {
    return `its pods would cost ${dollars(plan.costPerHour)} an hour elsewhere against ${dollars(cost)} here, and a move must save ${dollars(least)}`;
  }
  // A fallback may cost more than the first choice, but never so much that the move stops being worth it.
  const slack = (saving - least) / plan.nodes.length;
  const nodes = plan.nodes.map((node) => ({
    ...node,
    fallbacks: node.fallbacks.filter(({ price }) => price <= node.choice.price + slack),
  }));
  return { sources, plan: { ...plan, nodes }, saving };
}

export function bestOf(found: readonly Consolidation[]): Consolidation | undefined {
  const rateOf = ({ saving, sources }: Consolidation): number => saving / sumOf(sources, 'disruption');
  const best = Math.max(...found.map(rateOf));
  return found.filter((each) => rateOf(each) >= best * NEARLY_AS_GOOD).sort((a, b) => b.saving - a.saving)[0];
}

export function dollars(amount: number): string {
  return `$${amount.toFixed(3)}`;
}
