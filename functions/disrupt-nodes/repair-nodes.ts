import { Kinds } from '../../shared/api/kinds.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { toTimestamp } from '../../shared/base/time.ts';
import { readNode } from '../../shared/cluster/remove-node.ts';
import { repairsDue } from '../../shared/domain/disruption/repair.ts';
import { terminateClaim } from '../../shared/lifecycle/terminate.ts';
import type { DisruptionRun } from './run.ts';
import { PARALLEL_CALLS } from './run.ts';

/** A repair is not voluntary: it waits for no budget, and `plan-nodes` buys for the node's pods at once. */
export async function repairNodes({ services, fleet, withheld }: DisruptionRun): Promise<void> {
  const { kubernetes, clock, log, recordEvent, options } = services;
  await inParallel(repairsDue(fleet), PARALLEL_CALLS, async ({ member, condition, ...repair }) => {
    const { name } = member.node;
    const illness = `${condition.type} has been ${condition.status} since ${toTimestamp(condition.since)}`;
    const block = withheld ?? repair.withheld;
    if (block) {
      const message = `Not repaired, though ${illness}: ${block}`;
      if (options.mode === 'active')
        await recordEvent({ about: { kind: Kinds.node, name }, type: 'Warning', reason: 'NodeRepairBlocked', message });
      return;
    }
    const live = (await readNode(kubernetes, name))?.status.conditions;
    if (!live?.some(({ type, status }) => type === condition.type && status === condition.status)) return;
    if (
      await terminateClaim(services, member.claim.name, {
        reason: 'Unhealthy',
        message: illness,
        deadline: clock.now(),
      })
    ) {
      log.info({ event: 'disruption', reason: 'Unhealthy', nodes: [name] }, `Repairing ${name}: ${illness}`);
    }
  });
}
