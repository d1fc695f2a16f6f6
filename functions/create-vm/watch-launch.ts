import { Kinds } from '../../shared/api/kinds.ts';
import { traitsOf } from '../../shared/api/node-class.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import type { Attempt, Claim } from '../../shared/domain/claims/claim.ts';
import { vmName } from '../../shared/domain/claims/names.ts';
import { markProvisioned, REGISTRATION_TIMEOUT } from '../../shared/domain/claims/transitions.ts';
import { checkAt } from '../../shared/lifecycle/check-again.ts';
import { failLaunch } from '../../shared/lifecycle/fail-launch.ts';
import type { Services } from '../../shared/services/services.ts';
import { checkOf, schedulePoll } from './next-check.ts';
import { fallBack, handleRefusal } from './refusal.ts';

/** For this long after its PUT, a VM that ARM does not show may only be slow to appear. */
const VISIBILITY_GRACE = 30 * SECOND;

/** Looks at the VM once. `waiting` means that ARM is still at work on it. */
async function pollVm(
  services: Services,
  claim: Claim,
  attempt: Attempt,
): Promise<'provisioned' | 'waiting' | 'failed'> {
  const { machines, clock } = services;
  const name = vmName(claim.name, attempt.number);
  const vm = await machines.getVm(name);
  // Once its node has registered, the VM has proved itself whatever ARM reports, and `sync-node` watches for its loss.
  const hasJoined = claim.phase !== 'launched';
  if (!vm || vm.provisioningState === 'Deleting') {
    if (!vm && clock.now() < (attempt.requestedAt ?? 0) + VISIBILITY_GRACE) return 'waiting';
    if (!hasJoined) await fallBack(services, claim, 'VmVanished', true);
    return 'failed';
  }
  if (vm.provisioningState === 'Failed' && !hasJoined) {
    await handleRefusal(
      services,
      claim,
      vm.failure ?? { code: 'ProvisioningFailed', message: 'Azure gave no cause' },
      name,
    );
    return 'failed';
  }
  if (vm.provisioningState !== 'Succeeded' && vm.provisioningState !== 'Failed') return 'waiting';
  if (traitsOf(claim.classRef)?.joinsAks) await machines.addBillingExtension(name, vm.tags);
  await services.claims.change(claim.name, (current) => markProvisioned(current, attempt.number));
  return 'provisioned';
}

/** Follows an accepted VM until it is provisioned and its node has registered, or it is given up. */
export async function watchLaunch(services: Services, claim: Claim): Promise<void> {
  const { attempt } = claim;
  if (attempt?.requestedAt === undefined) return;
  const { clock, publish, kubernetes } = services;
  const deadline = attempt.requestedAt + REGISTRATION_TIMEOUT;
  if (claim.phase === 'launched' && clock.now() >= deadline) {
    const name = vmName(claim.name, attempt.number);
    // The node may have joined and its event been lost, which is no reason to throw the VM away.
    if (await kubernetes.get(Kinds.node, { name })) return publish({ type: 'nodes.changed', data: { nodes: [name] } });
    // Never a fallback: after a time-out the VM may yet come up, and the claim would have two.
    const message = `its VM did not join the cluster in ${REGISTRATION_TIMEOUT / MINUTE} minutes`;
    return failLaunch(services, claim, { reason: 'RegistrationTimeout', message });
  }
  const state = attempt.provisioned ? 'provisioned' : await pollVm(services, claim, attempt);
  if (state === 'waiting') await schedulePoll(services, claim);
  if (state === 'provisioned' && claim.phase === 'launched')
    await publish(checkAt(checkOf(claim), clock.now(), deadline));
}
