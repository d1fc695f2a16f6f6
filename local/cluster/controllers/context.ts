import type { Clock } from '../../../shared/base/clock.ts';
import type { Random } from '../../../shared/base/random.ts';
import type { Store } from '../api/store.ts';

const REACTION_MS = 50;

/** Work for all controllers, done a moment after the change that caused it. An idle cluster holds no timer. */
export class WorkQueue {
  private jobs = new Map<string, () => void>();
  private isArmed = false;

  constructor(private readonly clock: Clock) {}

  /** A job that is already waiting under the same key is replaced. */
  add(key: string, job: () => void): void {
    this.jobs.set(key, job);
    if (this.isArmed) return;
    this.isArmed = true;
    void this.clock.sleep(REACTION_MS).then(() => this.drain());
  }

  addAfter(ms: number, key: string, job: () => void): void {
    void this.clock.sleep(ms).then(() => this.add(key, job));
  }

  private drain(): void {
    const { jobs } = this;
    this.jobs = new Map();
    this.isArmed = false;
    for (const job of jobs.values()) job();
  }
}

export interface Context {
  store: Store;
  queue: WorkQueue;
  clock: Clock;
  random: Random;
}
