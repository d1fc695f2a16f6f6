import { at } from '../../../base/at.ts';
import { addTo, dot, type Vector, zeroVector } from '../vector.ts';
import { CoveringProgram } from './simplex.ts';
import { Work } from './work.ts';

/** Far more than a program with a handful of rows takes. */
const STEPS = 1_000_000;
/** USD per hour for a whole resource: dearer than any real way to cover it. */
const PROHIBITIVE = 1e12;

/**
 * A price for each resource, from covering the total load with fractions of nodes. At these prices no node's room is
 * worth more than the node costs, so the worth of any load is a lower bound on the cost of running it.
 */
export function resourcePrices(
  pods: readonly { size: Vector; count: number }[],
  nodes: readonly { cost: number; room: Vector }[],
): Vector {
  const total = pods.reduce((sum, { size, count }) => addTo(sum, size, count), zeroVector(pods[0]?.size.length ?? 0));
  const rows = total.map((_, row) => row);
  const shareOf = (room: Vector): Vector => total.map((amount, row) => (amount > 0 ? at(room, row) / amount : 0));
  const columns = nodes.map(({ cost, room }) => ({ cost, rows, amounts: shareOf(room) }));
  const starts = rows.map((row) => {
    const rate = columns.reduce(
      (least, { cost, amounts }) => (amounts[row] ? Math.min(least, cost / amounts[row]) : least),
      PROHIBITIVE,
    );
    return { cost: total[row] ? rate : 0, rows: [row], amounts: [1] };
  });
  const program = new CoveringProgram(
    rows.map(() => 1),
    starts,
  );
  for (const column of columns) program.add(column);
  program.solve(new Work(STEPS));
  const prices = total.map((amount, row) => (amount > 0 ? Math.max(0, at(program.duals, row)) / amount : 0));
  // Checked and scaled, so that the promise does not rest on the solver's arithmetic.
  const excess = nodes.reduce(
    (most, { cost, room }) => (dot(prices, room) > cost * most ? dot(prices, room) / cost : most),
    1,
  );
  return prices.map((price) => price / excess);
}
