import { Kinds } from '../api/kinds.ts';
import { SECOND } from '../base/time.ts';
import type { Claim } from '../domain/claims/claim.ts';
import { vmNameOf } from '../domain/claims/names.ts';
import type { Termination } from '../domain/claims/termination.ts';
import { isVoluntary } from '../domain/claims/termination.ts';
import { terminate } from '../domain/claims/transitions.ts';
import type { Services } from '../services/services.ts';
import { readControls } from '../state/controls.ts';
import { checkAgain } from './check-again.ts';

type Needs = Pick<Services, 'claims' | 'store' | 'clock' | 'publish' | 'log' | 'metrics' | 'recordEvent'>;

/** The name of the NodeClaim that shows a claim in the cluster. */
export function nodeClaimNameOf(claim: Claim): string {
  return claim.nodeClaim?.name ?? claim.name;
}

/** Hands a claim that has just begun to terminate to `delete-vm`, and its pods back to the planner. */
export async function announceTermination(services: Needs, claim: Claim): Promise<void> {
  const { reason = '', message = '' } = claim.termination ?? {};
  await services.publish(
    { type: 'claim.terminating', data: { claim: claim.name } },
    // Claims often end together, and one plan answers them all.
    checkAgain({ type: 'claim.failed', data: {} }, services.clock.now(), SECOND),
  );
  const fields = { event: 'claim-terminating', claim: claim.name, node: vmNameOf(claim), reason };
  services.log.info(fields, `Removing ${claim.name}: ${message}`);
  services.metrics.disruptions.add(1, { pool: claim.pool, reason });
  await services.recordEvent({
    about: { kind: Kinds.nodeClaim, name: nodeClaimNameOf(claim) },
    type: claim.openedAt === undefined ? 'Warning' : 'Normal',
    reason: reason === 'InsufficientCapacity' ? 'InsufficientCapacityError' : 'DisruptionTerminating',
    message,
  });
}

/** Undefined when the claim was terminating already, has gone, no longer passes `onlyIf`, or is spared by the brake. */
export async function terminateClaim(
  services: Needs,
  name: string,
  why: Termination,
  onlyIf: (claim: Claim) => boolean = () => true,
): Promise<Claim | undefined> {
  if (isVoluntary(why) && (await readControls(services)).disruptionPaused) return undefined;
  const claim = await services.claims.change(name, (current) =>
    onlyIf(current) ? terminate(current, why, services.clock.now()) : undefined,
  );
  if (claim) await announceTermination(services, claim);
  return claim;
}
