import type { Bin } from './bin.ts';

/**
 * Offers a run of equal pods to the bins, the one with the fewest pods first. A bin that refuses one would refuse
 * the rest, so it leaves the queue. Those that accept come back in order, which makes a heap needless.
 */
export class BinQueue {
  private readonly sorted: readonly Bin[];
  private readonly again: Bin[] = [];
  private sortedAt = 0;
  private againAt = 0;

  /** Bins that are later appended to `sorted` join the queue. */
  constructor(sorted: readonly Bin[]) {
    this.sorted = sorted;
  }

  /** The first bin that accepts. The caller must put the pod in it. */
  take(accepts: (bin: Bin) => boolean): Bin | undefined {
    for (;;) {
      const unseen = this.sortedAt < this.sorted.length ? this.sorted[this.sortedAt] : undefined;
      const seen = this.againAt < this.again.length ? this.again[this.againAt] : undefined;
      const bin = unseen && (!seen || unseen.podCount <= seen.podCount) ? unseen : seen;
      if (!bin) return undefined;
      if (bin === unseen) this.sortedAt++;
      else this.againAt++;
      if (accepts(bin)) {
        this.again.push(bin);
        return bin;
      }
    }
  }
}
