import { SECOND } from '../../shared/base/time.ts';
import type { Claim } from '../../shared/domain/claims/claim.ts';
import type { JoinerEvent } from '../../shared/events/events.ts';
import { checkAgain } from '../../shared/lifecycle/check-again.ts';
import type { Services } from '../../shared/services/services.ts';

const EARLY_POLL = 6 * SECOND;
const LATER_POLL = 20 * SECOND;

export function checkOf(claim: Claim): JoinerEvent {
  return { type: 'claim.planned', data: { claim: claim.name } };
}

/**
 * A refusal usually comes in the first seconds, so a lone launch is polled early. One that had to queue for its slot
 * is one of three a second, and polling all of those early would use up ARM's 25 reads a second.
 */
export function schedulePoll({ publish, clock }: Pick<Services, 'publish' | 'clock'>, claim: Claim): Promise<void> {
  const now = clock.now();
  const isEarly = now - (claim.attempt?.requestedAt ?? now) < 2 * EARLY_POLL;
  const hasQueued = claim.notBefore > claim.createdAt;
  return publish(checkAgain(checkOf(claim), now, isEarly && !hasQueued ? EARLY_POLL : LATER_POLL));
}
