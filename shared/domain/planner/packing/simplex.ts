import type { Work } from './work.ts';

const TOLERANCE = 1e-9;
/** A pivot on anything smaller would magnify rounding errors. */
const LEAST_PIVOT = 1e-7;

/** Covers `amounts[i]` of row `rows[i]`. */
export interface Column<T> {
  cost: number;
  rows: number[];
  amounts: number[];
  source?: T;
}

/**
 * Minimises the cost of columns that together cover every row's demand, by the revised simplex method. Columns can be
 * added between solves, which is all that column generation needs, and no general solver loads as fast as this runs.
 */
export class CoveringProgram<T> {
  /** What one more unit of each row's demand would cost. */
  readonly duals: Float64Array;
  private readonly size: number;
  private readonly columns: Column<T>[];
  private readonly basis: Column<T>[];
  private readonly inverse: Float64Array;
  private readonly levels: Float64Array;
  private readonly direction: Float64Array;

  /** `starts[i]` covers row `i` and no other. */
  constructor(demand: readonly number[], starts: Column<T>[]) {
    const size = demand.length;
    this.size = size;
    this.basis = [...starts];
    this.columns = [...starts, ...demand.map((_, row) => ({ cost: 0, rows: [row], amounts: [-1], source: undefined }))];
    this.inverse = new Float64Array(size * size);
    this.levels = new Float64Array(size);
    this.duals = new Float64Array(size);
    this.direction = new Float64Array(size);
    starts.forEach(({ cost, amounts: [amount = 1] }, row) => {
      this.inverse[row * size + row] = 1 / amount;
      // Uneven by a hair, so that pivots do not cycle among ties.
      this.levels[row] = ((demand[row] as number) * (1 + 1e-8 * (1 + ((row * 7) % 13)))) / amount;
      this.duals[row] = cost / amount;
    });
  }

  add(column: Column<T>): void {
    this.columns.push(column);
  }

  /** The columns in use, with how much of each. */
  get solution(): { source: T; level: number }[] {
    return this.basis.flatMap(({ source }, at) => {
      const level = this.levels[at] as number;
      return source !== undefined && level > 1e-4 ? [{ source, level }] : [];
    });
  }

  get cost(): number {
    return this.basis.reduce((sum, { cost }, at) => sum + cost * (this.levels[at] as number), 0);
  }

  /** Stopping early leaves a solution that covers the demand, at more than the least cost. */
  solve(work: Work): void {
    while (!work.isDone) {
      const entering = this.mostProfitable();
      work.spend(this.columns.length + (this.size * this.size) / 8);
      if (!entering || !this.pivot(entering)) return;
    }
  }

  private profitOf({ cost, rows, amounts }: Column<T>): number {
    let worth = 0;
    for (let at = 0; at < rows.length; at++)
      worth += (this.duals[rows[at] as number] as number) * (amounts[at] as number);
    return worth - cost;
  }

  private mostProfitable(): Column<T> | undefined {
    let best: Column<T> | undefined;
    let most = TOLERANCE;
    for (const column of this.columns) {
      const profit = this.profitOf(column);
      if (profit > most && profit > column.cost * 1e-7) {
        best = column;
        most = profit;
      }
    }
    return best;
  }

  private leavingRow({ rows, amounts }: Column<T>): number {
    const { size, inverse, direction, levels } = this;
    let leaving = -1;
    let least = Number.POSITIVE_INFINITY;
    for (let row = 0; row < size; row++) {
      let step = 0;
      for (let at = 0; at < rows.length; at++) {
        step += (inverse[row * size + (rows[at] as number)] as number) * (amounts[at] as number);
      }
      direction[row] = step;
      if (step > LEAST_PIVOT && (levels[row] as number) / step < least) {
        least = (levels[row] as number) / step;
        leaving = row;
      }
    }
    return leaving;
  }

  private pivot(entering: Column<T>): boolean {
    const { size, inverse, direction, levels, duals } = this;
    const leaving = this.leavingRow(entering);
    if (leaving < 0) return false;
    const profit = this.profitOf(entering);
    const pivot = direction[leaving] as number;
    const from = leaving * size;
    const level = (levels[leaving] as number) / pivot;
    for (let at = 0; at < size; at++) {
      inverse[from + at] = (inverse[from + at] as number) / pivot;
      duals[at] = (duals[at] as number) - profit * (inverse[from + at] as number);
    }
    for (let row = 0; row < size; row++) {
      const factor = direction[row] as number;
      if (row === leaving || factor === 0) continue;
      levels[row] = Math.max(0, (levels[row] as number) - factor * level);
      for (let at = 0, to = row * size; at < size; at++, to++) {
        inverse[to] = (inverse[to] as number) - factor * (inverse[from + at] as number);
      }
    }
    levels[leaving] = level;
    this.basis[leaving] = entering;
    return true;
  }
}
