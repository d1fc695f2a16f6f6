import { ForeignKinds } from '../../shared/api/foreign-kinds.ts';
import { stableHash } from '../../shared/base/hash.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { type GangRecords, nextRecord, recordKey } from '../../shared/domain/demand/batch/gang-records.ts';
import type { GangOutcome } from '../../shared/domain/demand/batch/plan-gang.ts';
import { terminateClaim } from '../../shared/lifecycle/terminate.ts';
import type { Services } from '../../shared/services/services.ts';
import { writeGangRecords } from '../../shared/state/gang-records.ts';

const PARALLEL_WRITES = 16;
/** A gang's VMs are dear, so their deletion does not hang on one chain of messages. Checks that meet merge. */
const REMINDERS = [1 * MINUTE, 2 * MINUTE, 3 * MINUTE];

async function release(services: Services, name: string, message: string): Promise<void> {
  const event = { type: 'claim.terminating', data: { claim: name } } as const;
  if (await terminateClaim(services, name, { reason: 'GangIncomplete', message }))
    await services.publish(...REMINDERS.map((wait) => ({ ...event, at: services.clock.now() + wait })));
}

/** Gives up the nodes of gangs that cannot be completed. True when it did, which asks for another plan. */
export async function reviewGangs(
  services: Services,
  gangs: readonly GangOutcome[],
  before: GangRecords,
  now: number,
): Promise<boolean> {
  const records: GangRecords = {};
  const takeTurns = gangs.some(({ state }) => state === 'queued');
  for (const outcome of gangs) {
    const key = recordKey(outcome.gang);
    const record = nextRecord(before[key], outcome, now);
    // One that is about to get nodes keeps its turn, in case this round is run again.
    const lookedAt = outcome.state !== 'queued' && outcome.plan.nodes.length === 0 ? now : before[key]?.lookedAt;
    if (takeTurns && lookedAt !== undefined) records[key] = { releases: 0, ...record, lookedAt };
    else if (record) records[key] = record;
  }
  const released = gangs.filter(({ state }) => state === 'released');
  // The record is stored first, so that no crash lets the gang be bought again without its pause.
  if (stableHash(records) !== stableHash(before)) await writeGangRecords(services, records);
  for (const { gang, own, why } of released) {
    const message = `${gang.title} gives up its ${own.length === 1 ? 'node' : `${own.length} nodes`}: ${why}`;
    await inParallel(own, PARALLEL_WRITES, ({ name }) => release(services, name, message));
    services.log.warn({ event: 'gang-released', gang: gang.title }, message);
    const about = { kind: ForeignKinds[gang.source], namespace: gang.namespace, name: gang.name, uid: gang.uid };
    await services.recordEvent({ about, type: 'Warning', reason: 'NodesReleased', message });
  }
  return released.length > 0;
}
