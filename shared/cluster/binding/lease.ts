import { MINUTE, SECOND } from '../../base/time.ts';
import type { Claim } from '../../domain/claims/claim.ts';
import { releaseBindingLease, takeBindingLease } from '../../domain/claims/transitions.ts';
import type { Services } from '../../services/services.ts';

const LEASE = MINUTE;
/** What is left of the lease after this is more than a call may take. */
const TIME_TO_START = 25 * SECOND;

/** The right to bind pods to one node. Two invocations that both counted its free room would overfill it. */
export interface BindingLease {
  claim: Claim;
  /** Nobody has held it before, so Joiner has bound nothing to the node. */
  isFirst: boolean;
  /** No binding starts after it. */
  stopAt: number;
  /** Bindings that got no answer, and so may yet take effect. */
  unanswered: number;
}

/** Runs `work` under the claim's lease. Undefined when another invocation holds it, or the claim has no live node. */
export async function withBindingLease<T>(
  { claims, clock }: Pick<Services, 'claims' | 'clock'>,
  claimName: string,
  work: (lease: BindingLease) => Promise<T>,
): Promise<T | undefined> {
  const now = clock.now();
  let isFirst = false;
  const claim = await claims.change(claimName, (current) => {
    isFirst = current.bindingUntil === undefined;
    return takeBindingLease(current, now, now + LEASE);
  });
  if (!claim) return undefined;
  const lease = { claim, isFirst, stopAt: now + TIME_TO_START, unanswered: 0 };
  try {
    return await work(lease);
  } finally {
    // Otherwise it runs out, by which time those bindings are on the node or never will be.
    if (lease.unanswered === 0) await claims.change(claimName, (current) => releaseBindingLease(current, now + LEASE));
  }
}
