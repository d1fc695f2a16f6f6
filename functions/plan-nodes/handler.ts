import { retryOnConflict } from '../../shared/base/errors.ts';
import { SECOND } from '../../shared/base/time.ts';
import { requestSnapshot } from '../../shared/cluster/request-snapshot.ts';
import type { CutPart } from '../../shared/events/cut-part.ts';
import { checkAgain } from '../../shared/lifecycle/check-again.ts';
import type { Handler, Services } from '../../shared/services/services.ts';
import { FreedRoom } from './freed-room.ts';
import { planRound } from './plan-round.ts';
import { PlanReporter } from './report-plan.ts';

/** However fast cuts arrive, `disrupt-nodes` looks at the cluster this often at most. */
const DISRUPTION_PACE = 10 * SECOND;
const HEARTBEAT_MISSED = 75 * SECOND;

/** Stores each cut, and buys nodes for the pods that wait. */
export function createHandler(services: Services): Handler {
  const reporter = new PlanReporter(services);
  const freedRoom = new FreedRoom();

  async function completesCut(part: CutPart): Promise<boolean> {
    const outcome = await services.cuts.accept(part);
    if (outcome === 'gap') await requestSnapshot(services);
    return outcome === 'advanced';
  }

  function announceChange(): Promise<void> {
    return services.publish(checkAgain({ type: 'cluster.changed', data: {} }, services.clock.now(), DISRUPTION_PACE));
  }

  /** Time alone makes work due. The forwarder's heartbeat announces it, unless this function's queue is held up. */
  async function announceUnlessHeard(): Promise<void> {
    const head = await services.cuts.head();
    if (head && services.clock.now() - head.takenAt > HEARTBEAT_MISSED) await announceChange();
  }

  async function planAndBuy(): Promise<void> {
    // A conflict means that another invocation bought first, as after a lost session lock.
    const round = await retryOnConflict(() => planRound(services));
    if (!round) return;
    await reporter.report(round);
    if (!freedRoom.wantsCensus(round, services.clock.now())) return;
    await services.purchasing.takeCensus();
    await planAndBuy();
  }

  return {
    timer: { everyMinutes: 1, run: announceUnlessHeard },
    async onEvent(event) {
      if (event.type === 'cut.part' && !(await completesCut(event.data))) return;
      // First, so that a plan that keeps failing does not stop repair, expiry and scale-down.
      await announceChange();
      await planAndBuy();
    },
  };
}
