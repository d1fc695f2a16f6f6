// Which sets of nodes are worth trying, and whether a trial saves enough.

import { compareText, remembered } from '../../base/memo.ts';
import { toTimestamp } from '../../base/time.ts';
import type { Prepaid } from '../catalogue/prepaid.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { idleShare, requestsOf, type ShapeCounts, totalCount } from '../model/resources.ts';
import type { ExistingNode, LaunchChoice, Plan, PlanInput, PlannedNode } from '../planner/types.ts';
import { type Block, block, isBlock } from './block.ts';
import { mixesOf } from './mixes.ts';
import type { Simulator, Source } from './simulate.ts';
import { costOfMoving, type WasteAge, waitUntilWorth } from './worth.ts';

export interface ConsolidationSettings {
  minSavingFraction: number;
  minSavingPerHour: number;
  /** USD. */
  evictionPrice: number;
  spotToSpot: boolean;
}

/** With a move in hand, a better one is sought for this many trials. */
export const TRIALS_TO_COMPARE = 20;
/** Spot prices move, and the cheapest spot size tends to be the first taken back. */
const SPOT_TO_SPOT_FRACTION = 0.15;
/** One move takes no more than this, so that it is quick to plan, to steer and to undo. */
const MAX_SOURCES = 20;
const MAX_PODS = 300;
const LEADING_SIZES = [1, 2, 3, 5, 8, 13, MAX_SOURCES];
/** A move this near the best is as good, and the one that saves most is taken. */
const NEARLY_AS_GOOD = 0.8;

export interface Candidate extends Source, WasteAge {
  pool: string;
  /** USD per hour, with its extras, before commitments. */
  price: number;
  /** The part of that which is not for its VM. */
  extras: number;
  instanceType: string;
  isSpot: boolean;
  disruption: number;
  /** USD per hour that its idle room costs. */
  waste: number;
  /** The least USD per hour that each unit of disruption must save. */
  leastRate?: number;
}

export type BilledNode = Pick<Candidate, 'name' | 'price' | 'extras' | 'instanceType' | 'isSpot'>;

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
  facts: Omit<Candidate, 'name' | 'disruption' | 'waste'>,
  shapes: PlanInput['shapes'],
): Candidate {
  const waste = facts.price * idleShare(requestsOf(facts.pods, shapes), allocatable);
  return { ...facts, name, disruption: disruptionOf(facts.pods, shapes), waste };
}

function sumOf(sources: readonly Candidate[], field: 'price' | 'disruption' | 'waste'): number {
  return sources.reduce((sum, source) => sum + source[field], 0);
}

/** The higher, the likelier it is to go. */
function promiseOf({ waste, disruption }: Candidate): number {
  return waste / disruption;
}

/** Pods go first to the nodes that are least likely to go next, so that few are evicted twice: those with most pods. */
export function keepersFirst(nodes: readonly ExistingNode[], candidates: readonly Candidate[]): ExistingNode[] {
  const disruptions = new Map(candidates.map(({ name, disruption }) => [name, disruption]));
  const weightOf = ({ name }: ExistingNode): number => disruptions.get(name) ?? Number.MAX_SAFE_INTEGER;
  return nodes.toSorted((first, second) => weightOf(second) - weightOf(first));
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
  const rankedBy = (score: (candidate: Candidate) => number): Candidate[] =>
    candidates.toSorted((a, b) => score(b) - score(a) || compareText(a.name, b.name));
  const ranked = rankedBy(promiseOf);
  // Where other nodes have room, a node saves its whole price, however full it is.
  const dearest = rankedBy(({ price, disruption }) => price / disruption);
  const byPool = new Map<string, Candidate[]>();
  for (const candidate of ranked) remembered(byPool, candidate.pool, (): Candidate[] => []).push(candidate);
  const pools = [...byPool.values()];
  const trials = new Map<string, Candidate[]>();
  const add = (...wanted: (Candidate | undefined)[]): void => {
    const set = takeWithin([...new Set(wanted.flatMap((each) => each ?? []))], allowance);
    const names = set.map(({ name }) => name).sort();
    if (set.length > 0) trials.set(names.join(), set);
  };
  for (const list of [ranked, dearest, ...pools]) for (const size of LEADING_SIZES) add(...list.slice(0, size));
  for (let at = 0; at < ranked.length; at++) {
    add(dearest[at]);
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

export function leastSaving(cost: number, isSpotForSpot: boolean, settings: ConsolidationSettings): number {
  const fraction = Math.max(settings.minSavingFraction, isSpotForSpot ? SPOT_TO_SPOT_FRACTION : 0);
  // Never zero: each move must lower the bill, or moves could go round in a circle.
  return Math.max(settings.minSavingPerHour, cost * fraction, 1e-6);
}

/** What the bill would fall by if the nodes went: a commitment is paid for either way. */
export function billFor(nodes: readonly BilledNode[], prepaid: Prepaid | undefined): number {
  const onDemand = nodes
    .filter(({ isSpot }) => !isSpot)
    .map(({ instanceType, price, extras }) => ({
      instanceType,
      capacityType: 'on-demand' as const,
      price: price - extras,
    }));
  const cover = prepaid?.without(nodes.map(({ name }) => name)).totalCoverOf(onDemand) ?? 0;
  return nodes.reduce((sum, { price }) => sum + price, 0) - cover;
}

/** What its new nodes add to the bill. */
export function billOf({ costPerHour, prepaidPerHour = 0 }: Plan): number {
  return costPerHour - prepaidPerHour;
}

/** Those that cost at most `slack` more than the first choice. Only its own size is sure to be prepaid too. */
function fallbacksWithin({ choice, fallbacks, prepaidPerHour = 0 }: PlannedNode, slack: number): LaunchChoice[] {
  return fallbacks.filter(({ instanceType, capacityType, price, extras }) => {
    const isSame = instanceType === choice.instanceType && capacityType === choice.capacityType;
    return price + extras + (isSame ? 0 : prepaidPerHour) <= choice.price + choice.extras + slack;
  });
}

/** The sources that the plan would only buy again, at the same price. */
function boughtAgain(sources: readonly Candidate[], plan: Plan): Candidate[] {
  const isSame = (source: Candidate, { instanceType, capacityType, price, extras }: LaunchChoice): boolean =>
    source.instanceType === instanceType &&
    source.isSpot === (capacityType === 'spot') &&
    source.price <= price + extras + 1e-9;
  const fullestFirst = sources.toSorted((a, b) => b.disruption - a.disruption);
  const kept: Candidate[] = [];
  for (const { choice } of plan.nodes) {
    const twin = fullestFirst.find((source) => !kept.includes(source) && isSame(source, choice));
    if (twin) kept.push(twin);
  }
  return kept;
}

/** Why the plan may not be bought, whatever it saves. */
function planBlock(sources: readonly Candidate[], plan: Plan, { shapes, pools }: PlanInput): Block | undefined {
  const [stuck] = plan.unplaced;
  if (stuck)
    return block('PodsFitNowhere', `the pods of ${shapes[stuck.shape]?.workload} fit nowhere else: ${stuck.reason}`);
  // A pool at its limit looks full while its own nodes still count, and its weight says that its user wants them.
  const weightOf = (pool: string): number => pools.find(({ name }) => name === pool)?.weight ?? 0;
  const heaviest = Math.max(...sources.map(({ pool }) => weightOf(pool)));
  const lighter = plan.nodes.find(({ pool }) => weightOf(pool) < heaviest);
  return lighter && block('PodsFitNowhere', `its pods would go to pool ${lighter.pool}, which has a lower weight`);
}

function worthBlock(
  sources: readonly Candidate[],
  { saving, ...bought }: { saving: number; launches: number; newCost: number },
  evictionPrice: number,
  now: number,
): Block | undefined {
  const evictions = sumOf(sources, 'disruption') - sources.length;
  const cost = costOfMoving({ evictions, ...bought }, evictionPrice);
  const least = (field: keyof WasteAge): number => Math.min(...sources.map((source) => source[field]));
  const wait = waitUntilWorth(saving, cost, { idleFor: least('idleFor'), calmFor: least('calmFor') });
  if (wait === 0) return undefined;
  const pods = sources.reduce((sum, source) => sum + totalCount(source.pods), 0);
  const message = `saving ${dollars(saving)} an hour is not worth evicting ${pods} pods unless it lasts until ${toTimestamp(now + wait)}`;
  return { code: 'NotWorthEvictions', message, until: now + wait };
}

/** Why no plan need be made for these nodes: not even the cheapest that there could be would do. */
export function hopelessBlock(
  sources: readonly Candidate[],
  simulator: Simulator,
  settings: ConsolidationSettings,
  now: number,
): Block | undefined {
  // Commitments may pay for the new nodes.
  if (simulator.input.prepaid) return undefined;
  const [cost, costPerHour] = [sumOf(sources, 'price'), simulator.leastCostWithout(sources)];
  if (cost - costPerHour < leastSaving(cost, false, settings))
    return block('SavingTooSmall', 'no plan can save enough');
  return worthBlock(
    sources,
    { saving: cost - costPerHour, launches: 0, newCost: costPerHour },
    settings.evictionPrice,
    now,
  );
}

/** The move that takes these nodes away, less any that is right as it is. */
export function tryConsolidating(
  sources: readonly Candidate[],
  simulator: Simulator,
  settings: ConsolidationSettings,
  now: number,
): Consolidation | Block {
  const plan = simulator.without(sources);
  const forbidden = planBlock(sources, plan, simulator.input);
  if (forbidden) return forbidden;
  const kept = boughtAgain(sources, plan);
  if (kept.length > 0 && kept.length < sources.length) {
    const others = sources.filter((source) => !kept.includes(source));
    const smaller = tryConsolidating(others, simulator, settings, now);
    // A node of the right size may hold the wrong pods, and then the saving needs it to go too.
    if (!isBlock(smaller) || smaller.code !== 'SavingTooSmall') return smaller;
  }
  const cost = billFor(sources, simulator.input.prepaid);
  const isSpotForSpot =
    sources.some(({ isSpot }) => isSpot) && plan.nodes.some(({ choice }) => choice.capacityType === 'spot');
  const balanced = sources.reduce((sum, { disruption, leastRate = 0 }) => sum + disruption * leastRate, 0);
  // The planner pays a little for fewer nodes, and a split that only takes that back would follow every scale-up.
  const split = plan.nodes.length > sources.length ? 2 * cost * settings.minSavingFraction : 0;
  const least = Math.max(leastSaving(cost, isSpotForSpot, settings), balanced, split);
  const saving = cost - billOf(plan);
  if (saving < least) {
    const prices = `${dollars(billOf(plan))} an hour elsewhere against ${dollars(cost)} here`;
    return block('SavingTooSmall', `its pods would cost ${prices}, and a move must save ${dollars(least)}`);
  }
  if (isSpotForSpot && !settings.spotToSpot)
    return block('SpotToSpotDisabled', 'it would be replaced by spot, and SPOT_TO_SPOT_CONSOLIDATION is false');
  // A fallback may cost more than the first choice, but never so much that most of the saving is lost.
  const slack = Math.min(saving - least, saving / 2) / plan.nodes.length;
  const nodes = plan.nodes.map((node) => ({
    ...node,
    fallbacks: fallbacksWithin(node, slack),
  }));
  const consolidation = { sources, plan: { ...plan, nodes }, saving };
  const effect = { saving, launches: nodes.length, newCost: billOf(plan) };
  return worthBlock(sources, effect, settings.evictionPrice, now) ?? consolidation;
}

/** The move that saves most for each eviction. When evictions are free, it is the pool's budget of nodes that is scarce. */
export function bestOf(
  outcomes: readonly (Consolidation | Block)[],
  { evictionPrice }: ConsolidationSettings,
): Consolidation | undefined {
  const found = outcomes.flatMap((outcome) => (isBlock(outcome) ? [] : outcome));
  const rateOf = ({ saving, sources }: Consolidation): number =>
    saving / (evictionPrice > 0 ? sumOf(sources, 'disruption') : sources.length);
  const best = Math.max(...found.map(rateOf));
  return found.filter((each) => rateOf(each) >= best * NEARLY_AS_GOOD).sort((a, b) => b.saving - a.saving)[0];
}

export function dollars(amount: number): string {
  return `$${amount.toFixed(3)}`;
}
