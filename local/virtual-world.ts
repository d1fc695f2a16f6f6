import { HOUR, MINUTE, SECOND } from '../shared/base/time.ts';
import { isStarting } from '../shared/domain/claims/claim.ts';
import { FRESH_FOR } from '../shared/domain/disruption/scale-up.ts';
import type { Claims } from '../shared/state/claims.ts';
import { readLastPlan } from '../shared/state/last-plan.ts';
import { readMoves } from '../shared/state/moves.ts';
import { MemoryCluster, type MemoryClusterOptions } from './cluster/memory-cluster.ts';
import { samplePrices, sampleSkus } from './sample-catalogue.ts';
import { seededRandom } from './seeded-random.ts';
import { VirtualClock } from './virtual-clock.ts';
import { World, type WorldSettings } from './world.ts';

const SAMPLE_LOCATION = 'westeurope';
const LOOK_EVERY = 15 * SECOND;
/** Longer than `collect-garbage` and a consolidation take to notice anything. */
const QUIET_FOR = 4 * MINUTE;
/** An idle cluster wakes `disrupt-nodes` once a minute. */
const SEARCH_LAG = 2 * MINUTE;

export interface VirtualWorldSettings extends Partial<Omit<WorldSettings, 'random' | 'kubernetes' | 'clock'>> {
  clock?: VirtualClock;
  seed?: number;
  cluster?: Omit<MemoryClusterOptions, 'clock' | 'random'>;
}

/** A world with a cluster in memory, in virtual time, where one seed decides everything. */
export class VirtualWorld extends World {
  readonly clock: VirtualClock;
  readonly cluster: MemoryCluster;
  readonly claims: Claims;

  constructor({ seed = 1, clock = new VirtualClock(), cluster: shape, ...settings }: VirtualWorldSettings = {}) {
    const random = seededRandom(seed);
    const cluster = new MemoryCluster({ clock, random: random.stream('cluster'), ...shape });
    const location = SAMPLE_LOCATION;
    const catalogue = settings.catalogue ?? { location, skus: sampleSkus(location), prices: samplePrices(location) };
    super({ ...settings, clock, random, catalogue, kubernetes: cluster.api });
    this.clock = clock;
    this.cluster = cluster;
    this.claims = this.services.claims;
    cluster.apply([{ apiVersion: 'v1', kind: 'Namespace', metadata: { name: this.options.cluster.namespace } }]);
  }

  /**
   * Runs until no claim is on its way in or out, every pod runs or has been found unschedulable, and that has held for
   * a while. It also waits for a saving that will be worth its evictions `savingsWithin`. False when `limit` passes first.
   */
  async settle({ limit = 2 * HOUR, untilAllRun = false, savingsWithin = 0 } = {}): Promise<boolean> {
    const deadline = this.clock.now() + limit;
    const savingsBy = this.clock.now() + savingsWithin;
    let busyAt = this.clock.now();
    while (this.clock.now() < deadline) {
      await this.clock.advance(LOOK_EVERY);
      if (await this.isBusy(untilAllRun)) busyAt = this.clock.now();
      else if (this.clock.now() - busyAt >= QUIET_FOR && !(await this.#expectsSaving(savingsBy, busyAt))) return true;
    }
    return false;
  }

  async #expectsSaving(by: number, busyAt: number): Promise<boolean> {
    const now = this.clock.now();
    if (now > by) return false;
    const { moves, search } = await readMoves(this.services);
    const worthAt = search?.worthAt ?? Infinity;
    const isSoon = worthAt < by && now < worthAt + SEARCH_LAG;
    return moves.length > 0 || isSoon || now < busyAt + FRESH_FOR + SEARCH_LAG;
  }

  async isBusy(untilAllRun = false): Promise<boolean> {
    const active = await this.claims.listActive();
    if (active.some((claim) => isStarting(claim) || claim.phase === 'terminating')) return true;
    if (this.cluster.hasPodsThatEnd()) return true;
    if (this.cluster.podCounts().pending === 0) return false;
    const waiting = (await readLastPlan(this.services))?.waiting;
    return untilAllRun || !waiting || waiting.some(({ outcome }) => outcome === 'node-on-its-way');
  }
}
