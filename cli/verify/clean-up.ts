import { Kinds } from '../../shared/api/kinds.ts';
import { messageOf } from '../../shared/base/errors.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { vmNameOf } from '../../shared/domain/claims/names.ts';
import { failures } from '../../shared/state/failures.ts';
import { poolHealth, poolSuspects } from '../../shared/state/pool-health.ts';
import { findDeadLetters } from '../dlq/find.ts';
import { discard } from '../dlq/replay.ts';
import type { StopSignals } from '../stop-signals.ts';
import { REMOVAL_LIMIT } from './follow.ts';
import { waitFor } from './stages.ts';
import type { Trial } from './trial.ts';

const DELETE_LIMIT = MINUTE;

async function isVmStuck({ deployment, claimNames }: Trial): Promise<boolean> {
  const records = await failures(deployment).list('delete-vm');
  return records.some(({ value }) => value.isFinal && claimNames.has(value.claim ?? ''));
}

async function findRemains(trial: Trial): Promise<string[]> {
  // While Joiner still sees the pool it may buy for it, so this is read before the claims.
  const isPoolSeen = await trial.isPoolSeen();
  const remains = (await trial.findClaims()).map((claim) => `the VM ${vmNameOf(claim) ?? `of ${claim.name}`}`);
  if (remains.length > 0) return remains;
  for (const name of trial.claimNames) {
    if (await trial.cluster.get(Kinds.nodeClaim, { name })) remains.push(`NodeClaim ${name}`);
  }
  if (await trial.podStatus()) remains.push(`the pod of Job ${trial.name}`);
  return isPoolSeen ? [...remains, `Joiner's view of pool ${trial.name}`] : remains;
}

/** A failed launch's dead letter would raise the alert for good. One of `delete-vm` stays: its replay removes the VM. */
async function forgetFailures({ deployment, claimNames, name }: Trial): Promise<void> {
  const letters = claimNames.size > 0 ? await findDeadLetters(deployment, { functions: ['create-vm'] }) : [];
  await discard(
    deployment,
    letters.filter(({ cause }) => claimNames.has(cause.claim ?? '')),
  );
  await Promise.all([poolHealth(deployment).delete(name), poolSuspects(deployment).delete(name)]);
}

/** Removes the trial, and gives a sentence for whatever is left. Once the pool has gone, Joiner does the rest alone. */
export async function cleanUp(trial: Trial, signals: StopSignals, say: (text: string) => void): Promise<string[]> {
  if (!trial.mayExist) return [];
  const { clock } = trial.deployment;
  try {
    // The pool owns the Job, so this one call is enough even if the process gets no further.
    await waitFor({ clock }, DELETE_LIMIT, () => trial.removePool().then(() => true));
  } catch (error) {
    return [`NodePool ${trial.name} may be left (${messageOf(error)}). Run kubectl delete nodepool ${trial.name}.`];
  }
  signals.renew();
  say('Cleaning up. If you press Ctrl-C now, Joiner finishes by itself.');
  try {
    await trial.removePod();
    const waiting = { clock, signal: signals.signal };
    await waitFor(
      waiting,
      REMOVAL_LIMIT,
      async () => (await findRemains(trial)).length === 0 || isVmStuck(trial),
    ).catch((error: unknown) => signals.signal.aborted || Promise.reject(error));
    await forgetFailures(trial);
    const remains = await findRemains(trial);
    if (remains.length === 0) return [];
    const advice = (await isVmStuck(trial))
      ? 'Fix the cause that joiner dlq list gives, and run joiner dlq replay.'
      : 'Joiner goes on removing it: check with joiner status.';
    return [`Still there: ${remains.join(', ')}. ${advice}`];
  } catch (error) {
    return [`The pool was deleted, and its VM could not be followed out (${messageOf(error)}). Check joiner status.`];
  }
}
