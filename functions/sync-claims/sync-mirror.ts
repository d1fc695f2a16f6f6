import { z } from 'zod';
import { conditionSchema } from '../../shared/api/core/meta.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { Label } from '../../shared/api/labels.ts';
import { HOUR } from '../../shared/base/time.ts';
import { type Claim, isEnding } from '../../shared/domain/claims/claim.ts';
import type { Termination } from '../../shared/domain/claims/termination.ts';
import { OFFERING_LABELS, WRITTEN_LABELS } from '../../shared/domain/demand/direct-claim.ts';
import { withVerdicts } from '../../shared/domain/model/conditions.ts';
import { nodeClaimNameOf, terminateClaim } from '../../shared/lifecycle/terminate.ts';
import type { KubeObject } from '../../shared/ports/kubernetes.ts';
import type { Services } from '../../shared/services/services.ts';
import { readIntent } from './deletion.ts';
import { metaOf, patchMeta, release, withOurFinalizer } from './node-claim-object.ts';
import { type Circumstances, type Describe, newMirror, PASSING_CONDITIONS, show } from './show-claim.ts';
import { SOON } from './sync-run.ts';

const DELETED: Termination = { reason: 'NodeClaimDeleted', message: 'its NodeClaim was deleted' };
const SUPERSEDED: Termination = { reason: 'Superseded', message: 'another claim has launched its NodeClaim' };

const conditionsSchema = z.object({ conditions: z.array(conditionSchema).default([]) }).prefault({});

/** The status goes first, so the label never says that more is shown than is. ConflictError when `object` is stale. */
export async function writeShown(
  services: Pick<Services, 'clock' | 'kubernetes'>,
  object: KubeObject,
  claim: Claim,
  circumstances?: Circumstances,
): Promise<void> {
  const { labels, verdicts, fields } = show(claim, circumstances);
  const meta = metaOf(object);
  const finalizers = withOurFinalizer(meta);
  const isShown = Object.entries(labels).every(([key, value]) => meta.labels?.[key] === value);
  if (isShown && finalizers.length === (meta.finalizers?.length ?? 0)) return;
  const before = conditionsSchema
    .parse(object.status)
    .conditions.filter(
      ({ type }) => !PASSING_CONDITIONS.includes(type) || verdicts.some((verdict) => verdict.type === type),
    );
  const status = { ...fields, conditions: withVerdicts(before, verdicts, meta.generation, services.clock.now()) };
  const patch = { metadata: { resourceVersion: meta.resourceVersion }, status };
  const written = await services.kubernetes.patch(Kinds.nodeClaim, { name: meta.name }, patch, 'status');
  const isFirst = claim.nodeClaim && meta.annotations?.[WRITTEN_LABELS] === undefined;
  const authors = OFFERING_LABELS.filter((key) => meta.labels?.[key] !== undefined).join(',');
  const annotations = isFirst ? { [WRITTEN_LABELS]: authors } : undefined;
  if (written) await patchMeta(services, written, { labels, finalizers, annotations });
}

/** Returns the claim, on its way out, if the deletion of its NodeClaim was meant for it. */
async function endIfMeant(
  services: Services,
  claim: Claim,
  object: 'missing' | 'deleting',
): Promise<Claim | undefined> {
  if (isEnding(claim)) return claim;
  if (!(await readIntent(services, Kinds.nodeClaim, object))(claim)) return undefined;
  return (await terminateClaim(services, claim.name, DELETED)) ?? claim;
}

/** Brings a claim's NodeClaim up to date, and acts on its deletion. Returns when to look again. */
export async function syncMirror(
  services: Services,
  seen: Claim,
  describe: Describe = () => ({}),
): Promise<number | undefined> {
  const { kubernetes } = services;
  const found = await kubernetes.get(Kinds.nodeClaim, { name: nodeClaimNameOf(seen) });
  // Read after the object, whose resourceVersion then keeps an older state from replacing a newer one.
  const claim = await services.claims.get(seen.name);
  if (!claim || claim.phase === 'gone') return SOON;
  const label = found && metaOf(found).labels?.[Label.claim];
  const { nodeClaim } = claim;
  if (nodeClaim && label !== claim.name) {
    // Only its author can bring such a NodeClaim back, so one that is missing at the source has been deleted.
    if (found?.metadata.uid !== nodeClaim.uid) return (await endIfMeant(services, claim, 'missing')) ? undefined : HOUR;
    if (label !== undefined && label !== nodeClaim.retryOf?.claim)
      return void (await terminateClaim(services, claim.name, SUPERSEDED));
  }
  if (!found && isEnding(claim)) return undefined;
  const object = found ?? (await kubernetes.create(Kinds.nodeClaim, newMirror(claim)));
  const current = object.metadata.deletionTimestamp ? await endIfMeant(services, claim, 'deleting') : claim;
  // With no claim to end, the finalizer would only keep the CRD from going.
  await (current ? writeShown(services, object, current, describe(current)) : release(services, object));
  return undefined;
}
