import { objectMetaSchema } from '../../shared/api/core/meta.ts';
import { Kinds, type ResourceKind } from '../../shared/api/kinds.ts';
import { DAY } from '../../shared/base/time.ts';
import type { Claim } from '../../shared/domain/claims/claim.ts';
import type { Services } from '../../shared/services/services.ts';

/** The time that people have to apply their manifests again, after installing a CRD anew. */
const REINSTALL_GRACE = DAY;

/**
 * Deleting a CRD deletes every object of its kind, which says nothing about any one node. Call this after finding an
 * object deleted: the result tells whether someone meant that for a claim.
 */
export async function readIntent(
  { kubernetes, clock }: Pick<Services, 'clock' | 'kubernetes'>,
  kind: ResourceKind,
  object: 'missing' | 'deleting',
): Promise<(claim: Claim) => boolean> {
  const { group, plural } = kind;
  const crd = await kubernetes.get(Kinds.customResourceDefinition, { name: `${plural}.${group}` });
  if (!crd) {
    const isServed = (await kubernetes.servedVersions(group, plural)).length > 0;
    // Discovery trails a deleted CRD by a moment, and a list does not.
    if (isServed) for await (const _ of kubernetes.listPages(kind, { firstPageSize: 1 })) break;
    return () => isServed;
  }
  const { creationTimestamp, deletionTimestamp } = objectMetaSchema.parse(crd.metadata);
  if (deletionTimestamp) return () => false;
  const installedAt = Date.parse(creationTimestamp ?? '');
  const isNew = object === 'missing' && clock.now() < installedAt + REINSTALL_GRACE;
  return ({ attempt, createdAt }) => !isNew || (attempt?.requestedAt ?? createdAt) >= installedAt;
}
