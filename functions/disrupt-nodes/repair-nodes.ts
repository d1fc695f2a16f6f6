import { hasKubelet } from '../../shared/api/core/node.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { someOf } from '../../shared/base/random.ts';
import { toTimestamp } from '../../shared/base/time.ts';
import { podsOn } from '../../shared/cluster/evict.ts';
import { readNode } from '../../shared/cluster/remove-node.ts';
import { type Repair, repairsDue, timeToRepair } from '../../shared/domain/disruption/repair.ts';
import { terminateClaim } from '../../shared/lifecycle/terminate.ts';
import { isStoppedOrGone } from '../../shared/ports/arm.ts';
import type { Services } from '../../shared/services/services.ts';
import { type DisruptionRun, PARALLEL_CALLS } from './run.ts';

const REASON = 'Unhealthy';
/** An outage of the network makes a whole pool ill at once, and ARM's reads are needed elsewhere. */
const MOST_VM_READS = 50;

function illnessOf({ condition }: Repair): string {
  return `${condition.type} has been ${condition.status} since ${toTimestamp(condition.since)}`;
}

async function repair(services: Services, due: Repair): Promise<void> {
  const { member, condition } = due;
  const { name } = member.node;
  // Its pods are having their grace periods.
  if (member.claim.termination?.reason === REASON && hasKubelet(member.node)) return;
  const node = await readNode(services.kubernetes, name);
  if (!node?.status.conditions.some(({ type, status }) => type === condition.type && status === condition.status))
    return;
  const time = timeToRepair(node, await podsOn(services, name));
  const deadline = services.clock.now() + Math.min(time, member.claim.template.terminationGracePeriod ?? Infinity);
  const message = illnessOf(due);
  if (await terminateClaim(services, member.claim.name, { reason: REASON, message, deadline })) {
    services.log.info({ event: 'disruption', reason: REASON, nodes: [name] }, `Repairing ${name}: ${message}`);
  }
}

/** A repair is not voluntary: it waits for no budget, and `plan-nodes` buys for the node's pods at once. */
export async function repairNodes({ services, fleet, withheld }: DisruptionRun): Promise<void> {
  const { machines, options, random, recordEvent } = services;
  const repairs = repairsDue(fleet);
  const stopped = withheld ?? (options.repairNodes ? undefined : 'REPAIR_NODES is false');
  const doubtful = stopped ? [] : repairs.filter((due) => due.withheld && !hasKubelet(due.member.node));
  const askedAbout = new Set(someOf(random, doubtful, MOST_VM_READS));
  await inParallel(repairs, PARALLEL_CALLS, async (due) => {
    const { name } = due.member.node;
    // An outage of ARM must not hold up the rest of disruption.
    const isDead = askedAbout.has(due) && (await machines.getVm(name).then(isStoppedOrGone, () => false));
    const block = stopped ?? (isDead ? undefined : due.withheld);
    if (!block) return repair(services, due);
    const message = `Not repaired, though ${illnessOf(due)}: ${block}`;
    await recordEvent({ about: { kind: Kinds.node, name }, type: 'Warning', reason: 'NodeRepairBlocked', message });
  });
}
