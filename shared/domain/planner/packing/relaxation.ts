import { at } from '../../../base/at.ts';
import { timesInto } from '../vector.ts';
import type { Item } from './items.ts';
import type { Stock } from './knapsack.ts';
import { type Pattern, type Problem, valueOfPattern } from './problem.ts';
import { clipped, type Search } from './search.ts';
import { type Column, CoveringProgram } from './simplex.ts';
import type { Work } from './work.ts';

/** Beyond this many items the linear program costs more than it gains. */
export const MAX_ROWS = 128;
/** A pattern enters the program only if it is worth this times its cost. */
const LEAST_GAIN = 1.0005;
/** A bin type whose last pattern was worth less than this times its cost is tried only now and then. */
const PROMISING = 0.93;
const FULL_ROUND_EVERY = 4;
/** The search ends after this many full rounds in a row that each gained less than `STALLED`. */
const PATIENCE = 2;
const STALLED = 1e-4;

/** The cheapest packing if patterns could be bought in fractions. */
export interface Relaxation {
  cost: number;
  uses: { source: Pattern; level: number }[];
  /** By item: what one more would cost. */
  values: number[];
  isSolved: boolean;
}

function mostOfItsOwn({ adds, caps }: Item): number {
  const limits = adds.flatMap(([group, pods]) => caps.filter(([id]) => id === group).map(([, most]) => most / pods));
  return Math.floor(Math.min(...limits));
}

/** The cheapest way to run an item on nodes of its own. */
function plainPattern({ items, binTypes }: Problem, number: number, left: number): Pattern {
  const item = at(items, number);
  const most = Math.min(left, mostOfItsOwn(item));
  let best: Pattern | undefined;
  for (const binType of binTypes) {
    if (!binType.takes[number]) continue;
    const count = Math.min(most, timesInto(item.size, binType.room));
    if (!best || binType.cost / count <= best.binType.cost / at(best.counts, 0))
      best = { binType, items: [number], counts: [count] };
  }
  return best as Pattern;
}

/** Column generation: solve over the patterns known, price the items, and look for patterns worth more than they cost. */
export function relax(search: Search, stock: Stock, known: readonly Pattern[], work: Work): Relaxation {
  const { problem, knapsack, chance } = search;
  const { live, left } = stock;
  const rowOf = new Map(live.map((item, row) => [item, row]));
  const columnOf = (source: Pattern): Column<Pattern> => ({
    cost: source.binType.cost,
    rows: source.items.map((item) => rowOf.get(item) as number),
    amounts: source.counts,
    source,
  });
  const program = new CoveringProgram(
    live.map((item) => at(left, item)),
    live.map((item) => columnOf(plainPattern(problem, item, at(left, item)))),
  );
  for (const pattern of known.flatMap((whole) => clipped(whole, stock) ?? [])) program.add(columnOf(pattern));
  const values = problem.items.map(() => 0);
  const yields = problem.binTypes.map(() => 1);
  let lastCost = Number.POSITIVE_INFINITY;
  for (let round = 0, stalls = 0; ; round++) {
    program.solve(work);
    for (const [item, row] of rowOf) values[item] = Math.max(0, at(program.duals, row));
    const isFull = round % FULL_ROUND_EVERY === 0;
    if (isFull) {
      stalls = program.cost > lastCost * (1 - STALLED) ? stalls + 1 : 0;
      lastCost = program.cost;
    }
    if (work.isDone || stalls === PATIENCE) break;
    problem.binTypes.forEach((binType, i) => {
      if (!isFull && at(yields, i) < PROMISING) return;
      const pattern = knapsack.fill(binType, values, stock, work, round % 2 === 0 ? undefined : chance());
      const worth = pattern ? valueOfPattern(pattern, values) : 0;
      yields[i] = Math.max(worth / binType.cost, isFull ? 0 : at(yields, i));
      if (!pattern || worth <= binType.cost * LEAST_GAIN) return;
      program.add(columnOf(pattern));
    });
  }
  return { cost: program.cost, uses: program.solution, values, isSolved: !work.isDone };
}
