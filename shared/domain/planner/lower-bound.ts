import { at } from '../../base/at.ts';
import { remembered } from '../../base/memo.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { billedAs } from './offers/offer.ts';
import { offerIndexFor } from './offers/offer-index.ts';
import type { Item } from './packing/items.ts';
import { mostValueOn } from './packing/knapsack-bound.ts';
import { type Pattern, type Problem, problemsOf } from './packing/problem.ts';
import { MAX_ROWS, relax } from './packing/relaxation.ts';
import { resourcePrices } from './packing/resource-prices.ts';
import { fullStock, startSearch } from './packing/search.ts';
import { Work } from './packing/work.ts';
import { wantedShapes } from './placing/draft.ts';
import type { Plan, PlanInput } from './types.ts';
import { dot, toVector } from './vector.ts';

/** A bound this close to the plan is not worth sharpening. */
const CLOSE_ENOUGH = 1.03;
const STEPS = 6_000_000;
/** How often the values are worked out again with the fillings that the proof turned up. */
const ROUNDS = 6;

/** The pods on the plan's new nodes, bound by nothing but their size and their own required rules about nodes. */
function itemsOnNewNodes(input: PlanInput, plan: Plan): Item[] {
  const counts = new Map<string, number>();
  for (const { pods } of plan.nodes) for (const id in pods) counts.set(id, (counts.get(id) ?? 0) + (pods[id] ?? 0));
  const pending = wantedShapes(input).filter(({ refusal }) => refusal === undefined);
  const offerIndex = offerIndexFor(
    input,
    pending.map(({ shape }) => shape),
  );
  const items = new Map<string, Item>();
  for (const { id, shape } of pending.filter(({ id }) => counts.has(id))) {
    const size = toVector(offerIndex.dimensions, shape.requests, shape.disks);
    const offers = offerIndex.admitting(shape).and(offerIndex.available).and(offerIndex.viable);
    const item = remembered(items, `${size}|${offers.id}`, () => ({
      size,
      offers,
      count: 0,
      adds: [],
      caps: [],
      units: [],
    }));
    item.count += counts.get(id) ?? 0;
  }
  return [...items.values()];
}

function boundByResources({ items, binTypes }: Problem): number {
  const prices = resourcePrices(items, binTypes);
  const byResources = items.reduce((sum, { size, count }) => sum + dot(prices, size) * count, 0);
  return items.reduce((most, _, i) => Math.max(most, binTypes.find(({ takes }) => takes[i])?.cost ?? 0), byResources);
}

/**
 * Farley's bound: give the items any values, and no packing costs less than their total, divided by the most value
 * per dollar that one node can hold. The values come from a heuristic, but that most is proved.
 */
function boundByValues(problem: Problem, work: Work): number {
  const { items, binTypes } = problem;
  if (items.length > MAX_ROWS || binTypes.some(({ cost }) => cost <= 0)) return 0;
  const search = startSearch(problem);
  const counts = items.map(({ count }) => count);
  let known: Pattern[] = [];
  let bound = 0;
  for (let round = 0; round < ROUNDS && !work.isDone; round++) {
    const { values, uses, isSolved } = relax(search, fullStock(problem), known, work.share(0.5));
    if (!isSolved) break;
    const proving = work.share(0.5);
    const results = binTypes.map((binType, i) =>
      mostValueOn(problem, binType, values, proving.share(Math.min(1, 2 / (binTypes.length - i + 1)))),
    );
    const mostYield = Math.max(...results.map(({ most }, i) => most / at(binTypes, i).cost));
    bound = Math.max(bound, dot(values, counts) / mostYield);
    if (mostYield < 1.002) break;
    known = [...known, ...uses.map(({ source }) => source), ...results.flatMap(({ pattern }) => pattern ?? [])];
  }
  return bound;
}

function boundAtListPrices(items: readonly Item[], plan: Plan): number {
  const problems = problemsOf(items, undefined, Number.POSITIVE_INFINITY) ?? [];
  const rough = problems.map(boundByResources);
  const total = (bounds: number[]): number => bounds.reduce((sum, bound) => sum + bound, 0);
  if (total(rough) * CLOSE_ENOUGH >= plan.costPerHour) return total(rough);
  const work = new Work(STEPS);
  return total(
    problems.map((problem, i) =>
      Math.max(rough[i] ?? 0, boundByValues(problem, work.share(1 / (problems.length - i)))),
    ),
  );
}

/** The most that the commitments could cover, each on the size where it goes furthest. */
function mostCover(items: readonly Item[], { prepaid }: PlanInput): number {
  if (!prepaid) return 0;
  const offers = new Set([...new Set(items.map((item) => item.offers))].flatMap(({ members }) => members));
  const vms = [...offers].filter(({ offering }) => !offering.unpriced).map(billedAs);
  return prepaid.balances.reduce((sum, { left, usedBy }) => {
    const furthest = vms.reduce((most, vm) => (usedBy(vm) > 0 ? Math.max(most, vm.price / usedBy(vm)) : most), 0);
    return sum + left * furthest;
  }, 0);
}

/** No set of new nodes for the pods that the plan put on new nodes adds less to the bill, in USD per hour. */
export function lowerBound(input: PlanInput, plan: Plan): number {
  const items = itemsOnNewNodes(input, plan);
  return Math.max(0, boundAtListPrices(items, plan) - mostCover(items, input));
}

/** The least that a unit of the resource costs an hour on any node that the pools allow. */
export function leastUnitPrice(input: PlanInput, shapes: readonly PodShape[], resource: string): number {
  return offerIndexFor(input, shapes).sets.offers.reduce(
    (least, { type, offering }) => Math.min(least, offering.price / (type.allocatable[resource] ?? 0)),
    Infinity,
  );
}
