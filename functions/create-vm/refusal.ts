import { messageOf, TransientError } from '../../shared/base/errors.ts';
import { SECOND } from '../../shared/base/time.ts';
import { removeBootstrapToken } from '../../shared/cluster/bootstrap-tokens.ts';
import { type Claim, describeChoice } from '../../shared/domain/claims/claim.ts';
import { vmName } from '../../shared/domain/claims/names.ts';
import type { AzureErrorCode } from '../../shared/domain/claims/termination.ts';
import { noteRefusedRepeat, refuseAttempt } from '../../shared/domain/claims/transitions.ts';
import { checkAgain } from '../../shared/lifecycle/check-again.ts';
import { failLaunch } from '../../shared/lifecycle/fail-launch.ts';
import { announceTermination } from '../../shared/lifecycle/terminate.ts';
import type { ArmFailure } from '../../shared/ports/arm.ts';
import type { Services } from '../../shared/services/services.ts';
import { markRefusal } from '../../shared/state/unavailable.ts';
import { checkOf } from './next-check.ts';

const FENCE_CHECK = 20 * SECOND;

/** Moves a claim on from an attempt that has failed for good and whose VM, if it had one, is being deleted. */
export async function fallBack(services: Services, claim: Claim, code: string, hadVm: boolean): Promise<void> {
  const { clock, log, metrics, publish, machines, kubernetes } = services;
  const attempt = claim.attempt?.number ?? 0;
  const next = await services.claims.change(claim.name, (current) =>
    refuseAttempt(current, attempt, code, clock.now()),
  );
  if (!next) return;
  const offering = describeChoice(claim.choice);
  log.warn({ event: 'launch-refused', claim: claim.name, offering, code }, `Azure refused ${offering}: ${code}`);
  metrics.launchFailures.add(1, { cause: code });
  await publish({ type: 'launch.refused', data: { claim: claim.name } }, ...(next.termination ? [] : [checkOf(claim)]));
  if (next.termination) await announceTermination(services, next);

  // A VM takes its NIC with it. Whatever is left here, `collect-garbage` finds.
  const name = vmName(claim.name, attempt);
  await Promise.all([removeBootstrapToken(kubernetes, name), hadVm || machines.deleteNic(name)]).catch(
    (error: unknown) => log.debug({ claim: claim.name }, `Left the rest of ${name} for later: ${messageOf(error)}`),
  );
}

/**
 * An unanswered PUT can make a VM for as long as its NIC exists, and Azure reserves that for three minutes after a
 * refusal. To fall back sooner could give the claim two VMs.
 */
export async function fallBackOnceFenced(services: Services, claim: Claim, name: string, code: string): Promise<void> {
  try {
    await services.machines.deleteNic(name);
  } catch (error) {
    if (!(error instanceof TransientError)) throw error;
    return services.publish(checkAgain(checkOf(claim), services.clock.now(), FENCE_CHECK));
  }
  await fallBack(services, claim, code, false);
}

/** Azure has refused the claim's current attempt: at once, or with `failedVm` from its async operation. */
export async function handleRefusal(
  services: Services,
  claim: Claim,
  failure: ArmFailure,
  failedVm?: string,
): Promise<void> {
  // The mark comes first, so that no plan can run between the failure and it.
  const isMarked = await markRefusal(services, failure, { ...claim.choice, image: claim.attempt?.builtFrom?.image });
  if (!isMarked)
    return failLaunch(
      services,
      claim,
      {
        reason: failure.code as AzureErrorCode,
        message: `${failure.code}: ${failure.message}`,
      },
      { wasRefused: true },
    );
  const { attempt } = claim;
  if (!failedVm && attempt?.unanswered) {
    await services.claims.change(claim.name, (current) => noteRefusedRepeat(current, attempt.number, failure.code));
    return services.publish(checkAgain(checkOf(claim), services.clock.now(), FENCE_CHECK));
  }
  if (failedVm) await services.machines.deleteVm(failedVm);
  await fallBack(services, claim, failure.code, failedVm !== undefined);
}
