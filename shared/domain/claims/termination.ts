import type { Claim } from './claim.ts';

/** Joiner's own choice, which `joiner pause disruption` holds back. */
const VOLUNTARY = ['Empty', 'Underutilized', 'Drifted', 'Expired', 'Unhealthy'] as const;

/** A code of Azure's own, such as `SubnetIsFull`, for a launch that it refused. */
export type AzureErrorCode = string & { readonly from: 'Azure' };

/** Stored with the claim, and shown on its NodeClaim and in metrics. */
export type TerminationReason =
  | (typeof VOLUNTARY)[number]
  // It never became a node for its pods.
  | ('InsufficientCapacity' | 'NodeClassNotReady' | 'RegistrationTimeout' | 'InitializationTimeout' | 'PodsDidNotFit')
  | AzureErrorCode
  // It is not wanted.
  | (
      | 'NoLongerNeeded'
      | 'GangIncomplete'
      | 'ScaledDown'
      | 'Superseded'
      | 'NodePoolDeleted'
      | 'NodeClaimDeleted'
      | 'Uninstall'
    )
  // It was going already.
  | ('NodeDeleted' | 'SpotEviction' | 'VmLost' | 'DrainResumed');

export interface Termination extends Omit<NonNullable<Claim['termination']>, 'at'> {
  reason: TerminationReason;
}

export function isVoluntary({ reason }: Termination): boolean {
  return VOLUNTARY.some((voluntary) => voluntary === reason);
}

/** Whether Joiner chose the moment for the node to go, and not a person or Azure. */
export function isOwnChoice({ reason }: { reason?: string }): boolean {
  const imposed: TerminationReason[] = ['NodeDeleted', 'NodeClaimDeleted', 'SpotEviction', 'VmLost'];
  return !imposed.some((each) => each === reason);
}

/** Its pool has been deleted or made smaller, which is in no hurry. Only a deadline ends its jobs. */
export function letsJobsFinish({ reason }: { reason?: string } = {}): boolean {
  return reason === 'NodePoolDeleted' || reason === 'ScaledDown';
}
