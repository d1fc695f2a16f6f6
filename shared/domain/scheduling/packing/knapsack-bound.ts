import { addTo, dot, timesInto, type Vector } from '../vector.ts';
import type { Kind, Problem } from './problem.ts';
import { CoveringProgram } from './simplex.ts';
import type { Work } from './work.ts';

interface Piece {
  size: Vector;
  value: number;
  most: number;
}

/** Prices for the resources that make the ceiling low. Any that are not negative keep it true. */
function pricesFor(pieces: Piece[], room: Vector, work: Work): Vector {
  const program = new CoveringProgram<number>(
    pieces.map(({ value }) => value),
    pieces.map(({ most }, row) => ({ cost: most, rows: [row], amounts: [1] })),
  );
  const rows = [...pieces.keys()];
  room.forEach((amount, d) => {
    if (amount > 0)
      program.add({ cost: 1, rows, amounts: pieces.map(({ size }) => (size[d] as number) / amount), source: d });
  });
  program.solve(work);
  const prices = room.map(() => 0);
  for (const { source, level } of program.solution) prices[source] = level / (room[source] as number);
  return prices;
}

/**
 * A value that no filling of the kind can exceed, by branch and bound. It is never below `atLeast`, which spares the
 * search. A branch that the work does not reach counts at its ceiling, so the result is true however early it stops.
 */
export function mostValueOn({ items }: Problem, kind: Kind, values: number[], atLeast: number, work: Work): number {
  const pieces = items
    .map(({ size, count }, at) => ({
      size,
      value: values[at] as number,
      most: Math.min(count, timesInto(size, kind.room)),
    }))
    .filter(({ value }, at) => value > 0 && kind.takes[at])
    .sort((first, second) => second.value - first.value);
  const prices = pricesFor(pieces, kind.room, work);
  const surplus = pieces.map(({ size, value }) => Math.max(0, value - dot(prices, size)));
  const room = kind.room.slice();
  let best = atLeast;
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
    if (byCounts === 0 || work.isDone) {
      best = ceiling;
      return;
    }
    const piece = pieces[from] as Piece;
    for (let copies = Math.min(piece.most, timesInto(piece.size, room)); copies >= 0; copies--) {
      addTo(room, piece.size, -copies);
      explore(from + 1, value + copies * piece.value);
      addTo(room, piece.size, copies);
    }
  };
  explore(0, 0);
  return best;
}
