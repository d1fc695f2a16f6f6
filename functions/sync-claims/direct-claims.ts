import { Kinds } from '../../shared/api/kinds.ts';
import { Label, TERMINATION_FINALIZER } from '../../shared/api/labels.ts';
import { type NodeClaim, nodeClaimSchema } from '../../shared/api/node-claim.ts';
import { retryOnConflict } from '../../shared/base/errors.ts';
import { type OrRefusal, type Refusal, refuse } from '../../shared/base/refusal.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { writeStatus } from '../../shared/cluster/object-status.ts';
import type { Claim, Order } from '../../shared/domain/claims/claim.ts';
import { asPool, isKarpenters, templateOfNodeClaim } from '../../shared/domain/demand/direct-claim.ts';
import { ordersFor } from '../../shared/domain/demand/orders.ts';
import { sizeNodeClaim } from '../../shared/domain/demand/size-nodes.ts';
import { fails, invalid, readyFrom } from '../../shared/domain/model/conditions.ts';
import { readSituation, type Situation } from '../../shared/lifecycle/situation.ts';
import { nodeClaimNameOf } from '../../shared/lifecycle/terminate.ts';
import type { KubeObject } from '../../shared/ports/kubernetes.ts';
import type { Services } from '../../shared/services/services.ts';
import { readControls } from '../../shared/state/controls.ts';
import { metaOf, patchMeta, release, withOurFinalizer } from './node-claim-object.ts';
import { syncMirror } from './sync-mirror.ts';
import { type Chore, forSome, ONE_BY_ONE, type SyncRun, supplyStamp } from './sync-run.ts';

type RetryOf = NonNullable<Order['nodeClaim']>['retryOf'];

const ownershipSchema = nodeClaimSchema.pick({ metadata: true, status: true });

/** What to buy for a NodeClaim, or why nothing can be. */
function orderFor(situation: Situation, nodeClaim: NodeClaim, retryOf: RetryOf): OrRefusal<Order> {
  const { value: sized, refusal } = sizeNodeClaim(situation, nodeClaim);
  if (refusal) return { refusal };
  const { node, osDiskSizeGb } = sized;
  const { classes, view } = situation;
  const [order] = ordersFor([node], 'direct', { pools: [asPool(nodeClaim)], shapes: view.shapes }, classes);
  if (!order) return refuse('NoOffering', 'Its size is no longer on offer');
  const { name, uid = '' } = nodeClaim.metadata;
  const value = {
    ...order,
    pool: undefined,
    reason: `The cheapest size that NodeClaim ${name} allows.`,
    nodeClaim: { name, uid, retryOf },
    template: templateOfNodeClaim(nodeClaim, node.labels),
    osDiskSizeGb,
  };
  return { value };
}

async function decide(
  { services }: SyncRun,
  situation: Situation,
  object: KubeObject,
  retryOf: RetryOf,
): Promise<OrRefusal<Order>> {
  const { data: nodeClaim, error } = nodeClaimSchema.safeParse(object);
  if (error) {
    const { reason = 'Invalid', message = '' } = invalid(error);
    return refuse(reason, message);
  }
  if ((await readControls(services)).launchesPaused) return refuse('LaunchesPaused', 'Launches are paused');
  return orderFor(situation, nodeClaim, retryOf);
}

function isShown(object: KubeObject, { code, message }: Refusal): boolean {
  const conditions = ownershipSchema.parse(object).status?.conditions ?? [];
  return conditions.some((shown) => shown.type === 'Launched' && shown.reason === code && shown.message === message);
}

async function buy(run: SyncRun, situation: Situation, object: KubeObject, order: Order): Promise<OrRefusal<Claim>> {
  const { services } = run;
  const meta = metaOf(object);
  // The finalizer comes first, so that no deletion can pass unseen once there is a claim.
  if (!meta.finalizers?.includes(TERMINATION_FINALIZER)) {
    const held = await patchMeta(services, object, { finalizers: withOurFinalizer(meta) });
    if (!held) return refuse('NodeClaimDeleted', 'It was deleted');
  }
  const { claims, refused } = await services.purchasing.buy(situation.ledger, [order], situation.growable.limits);
  return claims[0] ? { value: claims[0] } : refuse('LimitExceeded', `It would pass ${refused[0]?.limit}`);
}

/** Undefined when it has gone, has been given another claim, or is Karpenter's. */
async function readWaiting(
  services: Pick<Services, 'kubernetes'>,
  name: string,
  retryOf: RetryOf,
): Promise<KubeObject | undefined> {
  const object = await services.kubernetes.get(Kinds.nodeClaim, { name });
  if (!object || metaOf(object).labels?.[Label.claim] !== retryOf?.claim) return undefined;
  return retryOf || !isKarpenters(ownershipSchema.parse(object)) ? object : undefined;
}

/** Buys a claim for a NodeClaim that has none. Returns when to try again; ConflictError means at once. */
export async function launchNodeClaim(run: SyncRun, name: string, retryOf?: RetryOf): Promise<number | undefined> {
  const { services } = run;
  const first = await readWaiting(services, name, retryOf);
  if (!first) return undefined;
  // Ledger, claims, object, in that order: the purchase fails if a claim was bought that neither of the two shows.
  const situation = await readSituation(services);
  if (!situation) return MINUTE;
  const decision = await decide(run, situation, first, retryOf);
  // It may be held back for days, which is no reason to list every claim each minute.
  if (decision.refusal && isShown(first, decision.refusal) && !first.metadata.deletionTimestamp) return MINUTE;
  const live = await services.claims.listLive();
  const object = await readWaiting(services, name, retryOf);
  const { uid } = first.metadata;
  if (!object || object.metadata.uid !== uid) return undefined;
  const bought = live.find((claim) => nodeClaimNameOf(claim) === name && (claim.nodeClaim?.uid ?? uid) === uid);
  if (bought) return syncMirror(services, bought);
  if (object.metadata.deletionTimestamp) return void (await release(services, object));
  const { value: claim, refusal } = decision.refusal ? decision : await buy(run, situation, object, decision.value);
  if (!refusal) return syncMirror(services, claim);
  const verdict = fails('Launched', refusal.code, refusal.message);
  await writeStatus(services, Kinds.nodeClaim, object, [verdict, readyFrom([verdict])]);
  return MINUTE;
}

/** Launches the NodeClaims that users and operators have written. */
export async function launchNodeClaims(run: SyncRun): Promise<Chore> {
  const { services, view } = run;
  const written = view.nodeClaims.filter((nodeClaim) => !isKarpenters(nodeClaim)).map(({ metadata }) => metadata);
  const malformed = (view.skipped ?? []).filter(({ kind }) => kind === Kinds.nodeClaim.kind);
  const names = [...new Set([...written, ...malformed].map(({ name }) => name))];
  return {
    inputs: [written, malformed, names.length > 0 && (await supplyStamp(run))],
    run: () => forSome(services, names, (name) => retryOnConflict(() => launchNodeClaim(run, name)), ONE_BY_ONE),
  };
}
