import { addTo, dot, timesInto, type Vector } from '../vector.ts';
import type { BinType, Pattern, Problem } from './problem.ts';
import { CoveringProgram } from './simplex.ts';
import { Work } from './work.ts';

/** Enough for the largest program that the bound is tried on. */
const PRICING_STEPS = 1_000_000;
/** Fillings worth up to this times their cost are not searched for, which prunes the many that tie. */
const SLACK = 1.001;

interface Piece {
  item: number;
  size: Vector;
  value: number;
  most: number;
}

/** Prices for the resources that make the ceiling low. Any that are not negative keep it true. */
function pricesFor(pieces: Piece[], room: Vector): Vector {
  const program = new CoveringProgram<number>(
    pieces.map(({ value }) => value),
    pieces.map(({ most }, row) => ({ cost: most, rows: [row], amounts: [1] })),
  );
  const rows = [...pieces.keys()];
  room.forEach((amount, d) => {
    if (amount > 0)
      program.add({ cost: 1, rows, amounts: pieces.map(({ size }) => (size[d] as number) / amount), source: d });
  });
  program.solve(new Work(PRICING_STEPS));
  const prices = room.map(() => 0);
  for (const { source, level } of program.solution) prices[source] = level / (room[source] as number);
  return prices;
}

/**
 * A value, at least the bin type's cost, that no filling of it can exceed, and the best filling met, by branch and bound.
 * A branch that the work does not reach counts at its ceiling, so the value is true however early the search stops.
 */
export function mostValueOn(
  { items }: Problem,
  binType: BinType,
  values: number[],
  work: Work,
): { most: number; pattern?: Pattern } {
  const pieces = items
    .map(({ size, count }, at) => ({
      item: at,
      size,
      value: values[at] as number,
      most: Math.min(count, timesInto(size, binType.room)),
    }))
    .filter(({ value }, at) => value > 0 && binType.takes[at])
    .sort((first, second) => second.value - first.value);
  const prices = pricesFor(pieces, binType.room);
  const surplus = pieces.map(({ size, value }) => Math.max(0, value - dot(prices, size)));
  const room = binType.room.slice();
  const chosen = pieces.map(() => 0);
  let best = binType.cost * SLACK;
  let pattern: Pattern | undefined;
  const explore = (from: number, value: number): void => {
    let byPrices = dot(prices, room);
    let byCounts = 0;
    for (let at = from; at < pieces.length; at++) {
      const piece = pieces[at] as Piece;
      const copies = Math.min(piece.most, timesInto(piece.size, room));
      byPrices += copies * (surplus[at] as number);
      byCounts += copies * piece.value;
    }
    work.spend(pieces.length - from + 1);
    const ceiling = value + Math.min(byPrices, byCounts);
    if (ceiling <= best) return;
    if (byCounts === 0) {
      const items = pieces.filter((_, at) => chosen[at] !== 0).map(({ item }) => item);
      pattern = { binType, items, counts: chosen.filter((count) => count > 0) };
    }
    if (byCounts === 0 || work.isDone) {
      best = ceiling;
      return;
    }
    const piece = pieces[from] as Piece;
    for (let copies = Math.min(piece.most, timesInto(piece.size, room)); copies >= 0; copies--) {
      chosen[from] = copies;
      addTo(room, piece.size, -copies);
      explore(from + 1, value + copies * piece.value);
      addTo(room, piece.size, copies);
    }
  };
  explore(0, 0);
  return { most: best, pattern };
}
