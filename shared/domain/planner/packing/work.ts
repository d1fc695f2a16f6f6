/** Bounds a search by the steps it takes, so that the result never depends on the speed of the machine. */
export class Work {
  left: number;
  private readonly parent?: Work;

  constructor(steps: number, parent?: Work) {
    this.left = steps;
    this.parent = parent;
  }

  get isDone(): boolean {
    return this.left <= 0;
  }

  spend(steps: number): void {
    this.left -= steps;
    this.parent?.spend(steps);
  }

  /** A share of what is left. What the share does not use stays with the whole. */
  share(fraction: number, most = Number.POSITIVE_INFINITY): Work {
    return new Work(Math.min(this.left * fraction, most), this);
  }
}

/** Numbers in [0, 1) that vary a search and are the same for every plan. */
export function evenSequence(): () => number {
  let state = 1;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
}
