import type { Commitment } from '../../api/commitment.ts';
import {
  applyCommitments,
  type Balance,
  type BilledVm,
  type CommitmentUse,
  drawDown,
  isInForce,
  openBalances,
} from './commitments.ts';
import { listedPrice, type PriceTable, UNPRICED } from './prices.ts';

interface Terms {
  commitments: readonly Commitment[];
  prices: PriceTable;
  /** Each commitment before any VM has drawn on it. */
  whole: readonly Balance[];
  /** The size of each on-demand VM, by node name. */
  sizes: ReadonlyMap<string, string>;
}

/** What the commitments have left for new VMs, beside those that run. Immutable. */
export class Prepaid {
  readonly #terms: Terms;
  readonly #counts: ReadonlyMap<string, number>;
  /** The names in `sizes` that no longer count. */
  readonly #gone: ReadonlySet<string>;
  readonly #added: readonly BilledVm[];
  #balances: Balance[] | undefined;

  private constructor(
    terms: Terms,
    counts: ReadonlyMap<string, number>,
    gone: ReadonlySet<string>,
    added: readonly BilledVm[],
  ) {
    this.#terms = terms;
    this.#counts = counts;
    this.#gone = gone;
    this.#added = added;
  }

  /** Undefined when no commitment is in force. `sizes` gives the size of each on-demand VM, by node name. */
  static of(
    declared: readonly Commitment[],
    prices: PriceTable,
    sizes: () => ReadonlyMap<string, string>,
    now: number,
  ): Prepaid | undefined {
    const commitments = declared.filter((commitment) => isInForce(commitment, now));
    if (commitments.length === 0) return undefined;
    const terms = { commitments, prices, whole: openBalances(commitments, prices), sizes: sizes() };
    const counts = new Map<string, number>();
    for (const size of terms.sizes.values()) counts.set(size, (counts.get(size) ?? 0) + 1);
    return new Prepaid(terms, counts, new Set(), []);
  }

  /** What is left of each, in the order in which Azure applies them. */
  get balances(): readonly Balance[] {
    this.#balances ??= drawDown(this.#terms.whole, this.#vms()).left;
    return this.#balances;
  }

  /** For each new VM, how much of its price per hour is covered. */
  coverOf(vms: readonly BilledVm[]): number[] {
    return drawDown(this.balances, vms).vms.map(({ prepaidPerHour }) => prepaidPerHour);
  }

  totalCoverOf(vms: readonly BilledVm[]): number {
    return this.coverOf(vms).reduce((sum, cover) => sum + cover, 0);
  }

  /** Once these nodes have gone. */
  without(nodes: readonly string[]): Prepaid {
    const [counts, gone] = [new Map(this.#counts), new Set(this.#gone)];
    for (const name of nodes) {
      const size = this.#terms.sizes.get(name);
      if (size === undefined || gone.has(name)) continue;
      gone.add(name);
      counts.set(size, (counts.get(size) ?? 0) - 1);
    }
    return new Prepaid(this.#terms, counts, gone, this.#added);
  }

  /** Once these VMs run too. */
  with(vms: readonly BilledVm[]): Prepaid {
    return new Prepaid(this.#terms, this.#counts, this.#gone, [...this.#added, ...vms]);
  }

  /** How much of each commitment is used. */
  uses(): CommitmentUse[] {
    return applyCommitments(this.#terms.commitments, this.#vms(), this.#terms.prices).commitments;
  }

  #vms(): BilledVm[] {
    const running = [...this.#counts].map(([instanceType, count]): BilledVm => {
      const price = listedPrice(this.#terms.prices['on-demand'], instanceType) ?? UNPRICED;
      return { instanceType, capacityType: 'on-demand', price, count };
    });
    return [...running, ...this.#added];
  }
}
