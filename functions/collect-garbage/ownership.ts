import type { Claim } from '../../shared/domain/claims/claim.ts';
import { parseVmName, vmNameOf } from '../../shared/domain/claims/names.ts';
import { readOwnTags } from '../../shared/domain/claims/tags.ts';
import type { AzureResource } from '../../shared/ports/arm.ts';
import type { Services } from '../../shared/services/services.ts';

/** Keeps one run inside ARM's rates and the function's time-out. The next run takes the rest. */
export const MOST_PER_SWEEP = 100;
export const PARALLEL_CALLS = 4;

/** Whether a claim still has a use for the resources of this name. */
export function isInUse(claim: Claim | undefined, name: string): boolean {
  return claim !== undefined && vmNameOf(claim) === name && claim.phase !== 'planned' && claim.phase !== 'gone';
}

export function namesInUse(claims: readonly Claim[]): Set<string | undefined> {
  return new Set(claims.filter((claim) => isInUse(claim, vmNameOf(claim) ?? '')).map(vmNameOf));
}

/**
 * The claim that a resource is named after, read now. An attempt is stored before its resources are made, so a read
 * that follows the sight of a resource cannot miss its owner, as an earlier list can.
 */
export async function readOwner(services: Pick<Services, 'claims'>, name: string): Promise<Claim | undefined> {
  const claim = parseVmName(name)?.claim;
  return claim === undefined ? undefined : services.claims.get(claim);
}

/** Resources that are this cluster's by both tags and name, and that none of `claims` uses. */
export function suspectsAmong<T extends AzureResource>(
  resources: readonly T[],
  claims: readonly Claim[],
  cluster: string,
): T[] {
  const inUse = namesInUse(claims);
  return resources.filter(({ name, tags, provisioningState }) => {
    if (inUse.has(name) || provisioningState === 'Deleting') return false;
    const claim = readOwnTags(tags, cluster)?.claim;
    return claim !== undefined && claim === parseVmName(name)?.claim;
  });
}
