import type { Clock } from '../../shared/base/clock.ts';
import type { SeededRandom } from '../seeded-random.ts';

/** Decides when a fault strikes and which, and counts them by kind. */
export class Dice {
  readonly #counts = new Map<string, number>();

  constructor(
    readonly rate: number,
    /** Faults stop then. */
    readonly until: number,
    readonly clock: Clock,
    private readonly random: SeededRandom,
  ) {}

  get isOn(): boolean {
    return this.clock.now() < this.until;
  }

  /** True at the rate, times `scale`, while faults are on. */
  strikes(scale = 1): boolean {
    return this.isOn && this.random.fraction() < this.rate * scale;
  }

  /** One of the kinds, by weight. */
  pick<Kind extends string>(weights: Readonly<Record<Kind, number>>): Kind {
    const entries = Object.entries(weights) as [Kind, number][];
    let left = this.random.fraction() * entries.reduce((sum, [, weight]) => sum + weight, 0);
    for (const [kind, weight] of entries) {
      left -= weight;
      if (left < 0) return kind;
    }
    throw new RangeError('No kind has any weight');
  }

  count(kind: string): void {
    this.#counts.set(kind, (this.#counts.get(kind) ?? 0) + 1);
  }

  between(least: number, most: number): number {
    return least + this.random.below(most - least + 1);
  }

  /** A time from now, cut short where faults stop. */
  lasting(least: number, most: number): number {
    return Math.max(0, Math.min(this.between(least, most), this.until - this.clock.now()));
  }

  oneOf<T>(items: readonly T[]): T | undefined {
    return items[this.random.below(items.length)];
  }

  counts(): Record<string, number> {
    return Object.fromEntries([...this.#counts].sort(([a], [b]) => (a < b ? -1 : 1)));
  }
}
