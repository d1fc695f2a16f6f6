import { type Claim, isEnding } from '../domain/claims/claim.ts';
import type { Termination } from '../domain/claims/termination.ts';
import { CAPACITY_TYPES } from '../domain/model/capacity-types.ts';
import type { Services } from '../services/services.ts';
import { markEviction } from '../state/unavailable.ts';
import { terminateClaim } from './terminate.ts';

/**
 * Ends a claim whose VM Azure has taken, or is about to. A spot VM that vanishes counts as evicted, since only a node
 * problem detector passes Azure's notice on. The mark comes first, so that no plan can run between the loss and it.
 */
export async function endLostClaim(services: Services, claim: Claim, notice?: Termination): Promise<void> {
  if (CAPACITY_TYPES[claim.choice.capacityType].isInterruptible && !isEnding(claim))
    await markEviction(services, claim.choice);
  const lost: Termination = { reason: 'VmLost', message: 'its VM no longer exists', deadline: services.clock.now() };
  await terminateClaim(services, claim.name, notice ?? lost);
}
