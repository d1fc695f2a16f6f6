import { FOREIGN_KINDS } from '../../shared/api/foreign-kinds.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { messageOf } from '../../shared/base/errors.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import { pointerTo } from '../../shared/cluster/evict.ts';
import { findPendingPods } from '../../shared/cluster/pending-pods.ts';
import { poolUsage } from '../../shared/domain/claims/usage.ts';
import type { ClusterView } from '../../shared/domain/model/cluster-view.ts';
import { describeLargeDaemon } from '../../shared/domain/planner/explain.ts';
import type { Services } from '../../shared/services/services.ts';
import { type LastPlan, readLastPlan, writeLastPlan } from '../../shared/state/last-plan.ts';
import type { Round } from './plan-round.ts';
import { BatchReporter } from './report-batch.ts';
import { summariseRound } from './summarise-round.ts';

// Events are for people, who look at a few pods. Writing one to each of thousands would hold up the next plan.
const SHAPES_TOLD_PER_ROUND = 20;
const PODS_TOLD_PER_SHAPE = 10;
const RETELL_AFTER = 5 * MINUTE;
const PARALLEL_EVENTS = 4;

/** Tells people what a round decided: metrics, events on pods, and the record that `joiner explain` reads. */
export class PlanReporter {
  readonly #services: Services;
  readonly #batch: BatchReporter;
  /** When each shape's pods were last given each reason. */
  readonly #told = new Map<string, number>();
  #poolsMeasuredAt = Number.NEGATIVE_INFINITY;

  constructor(services: Services) {
    this.#services = services;
    this.#batch = new BatchReporter(services);
  }

  async report(round: Round): Promise<void> {
    const summary = summariseRound(round, this.#services.clock.now());
    this.#measure(round, summary);
    this.#measurePools(round, summary.at);
    const isQuiet = summary.waiting.length === 0 && (await readLastPlan(this.#services))?.waiting.length === 0;
    if (!isQuiet) await writeLastPlan(this.#services, summary);
    await this.#batch.report(round);
    await this.#tellSetAside(round.situation.view, summary.at);
    await Promise.all([this.#tellPods(round, summary), this.#tellDaemonSets(round, summary)]).catch((error: unknown) =>
      this.#services.log.warn(`Could not write events to pending pods: ${messageOf(error)}`),
    );
  }

  #measure({ situation }: Round, { at, pendingPods, waiting }: LastPlan): void {
    const { metrics } = this.#services;
    const oldest = Object.values(situation.view.pending).reduce((first, { since }) => Math.min(first, since), at);
    const unschedulable = waiting.filter(({ outcome }) => outcome === 'unschedulable');
    metrics.pendingPods.record(pendingPods);
    metrics.oldestPendingPod.record((at - oldest) / SECOND);
    metrics.unschedulablePods.record(unschedulable.reduce((sum, { count }) => sum + count, 0));
    metrics.hourlyCost.record(situation.ledger.usage.hourlyCost);
  }

  /** Not at each plan, since each reading is a row that is paid for. */
  #measurePools({ situation: { ledger, growable } }: Round, now: number): void {
    if (now - this.#poolsMeasuredAt < MINUTE) return;
    this.#poolsMeasuredAt = now;
    const { metrics } = this.#services;
    for (const pool of new Set([...Object.keys(ledger.usage.pools), ...growable.limits.pools.keys()])) {
      const [usage, limits] = [poolUsage(ledger.usage, pool), growable.limits.pools.get(pool) ?? {}];
      for (const resource of new Set(['cpu', 'memory', ...Object.keys(limits)])) {
        const [unit, limit] = [resource === 'cpu' ? 1000 : 1, limits[resource]];
        metrics.poolUsage.record((usage[resource] ?? 0) / unit, { pool, resource });
        if (limit !== undefined) metrics.poolLimit.record(limit / unit, { pool, resource });
      }
    }
  }

  async #tellDaemonSets({ plan: { largeDaemons = [] } }: Round, { at }: LastPlan): Promise<void> {
    const { recordEvent, log } = this.#services;
    const untold = largeDaemons.filter((daemon) => !this.#told.has(describeLargeDaemon(daemon)));
    for (const daemon of untold.slice(0, SHAPES_TOLD_PER_ROUND)) {
      const message = describeLargeDaemon(daemon);
      const [namespace, name = ''] = daemon.workload.split('/');
      this.#told.set(message, at);
      log.warn({ event: 'large-daemon', workload: daemon.workload }, message);
      await recordEvent({
        about: { kind: Kinds.daemonSet, namespace, name },
        type: 'Warning',
        reason: daemon.effect === 'rules-out-sizes' ? 'LargeDaemonSet' : 'SetAside',
        message,
      });
    }
  }

  async #tellSetAside({ skipped = [] }: ClusterView, now: number): Promise<void> {
    const untold = skipped.filter((object) => !this.#told.has(JSON.stringify(object))).slice(0, SHAPES_TOLD_PER_ROUND);
    await inParallel(untold, PARALLEL_EVENTS, async (object) => {
      this.#told.set(JSON.stringify(object), now);
      const kind = [...Object.values(Kinds), ...FOREIGN_KINDS].find((known) => known.kind === object.kind);
      const [name = '', namespace] = object.name.split('/').reverse();
      if (!kind) return;
      const about = { kind, name, namespace, uid: object.uid };
      await this.#services.recordEvent({ about, type: 'Warning', reason: 'SetAside', message: object.problem });
    });
  }

  async #tellPods({ situation }: Round, { at, waiting }: LastPlan): Promise<void> {
    const { kubernetes, recordEvent, log } = this.#services;
    for (const [key, toldAt] of this.#told) if (at - toldAt > RETELL_AFTER) this.#told.delete(key);
    const keyOf = ({ shape, outcome, reason }: LastPlan['waiting'][number]): string =>
      outcome === 'unschedulable' ? `${shape} ${reason}` : shape;
    const untold = waiting
      .filter((row) => row.outcome !== 'fits-existing-node' && !this.#told.has(keyOf(row)))
      .slice(0, SHAPES_TOLD_PER_ROUND);
    await inParallel(untold, PARALLEL_EVENTS, async (row) => {
      const { workload, count, reason, outcome } = row;
      const shape = situation.view.shapes[row.shape];
      const isStuck = outcome === 'unschedulable';
      if (isStuck) log.warn({ event: 'unschedulable', workload, count }, reason);
      const pods = shape && !shape.placeholder ? await findPendingPods(kubernetes, shape, PODS_TOLD_PER_SHAPE) : [];
      for (const pod of pods) {
        await recordEvent({
          about: { kind: Kinds.pod, ...pointerTo(pod) },
          type: isStuck ? 'Warning' : 'Normal',
          reason: isStuck ? 'FailedScheduling' : 'Nominated',
          message: reason,
        });
      }
      this.#told.set(keyOf(row), at);
    });
  }
}
