import { z } from 'zod';
import { Kinds } from '../../shared/api/kinds.ts';
import { Label } from '../../shared/api/labels.ts';
import { type NodePool, nodePoolSchema, poolHash } from '../../shared/api/node-pool.ts';
import { retryOnConflict } from '../../shared/base/errors.ts';
import { type OrRefusal, refuse } from '../../shared/base/refusal.ts';
import { MINUTE } from '../../shared/base/time.ts';
import type { Termination } from '../../shared/domain/claims/termination.ts';
import { ordersFor } from '../../shared/domain/demand/orders.ts';
import { sizeNodes } from '../../shared/domain/demand/size-nodes.ts';
import type { PlannedNode } from '../../shared/domain/planner/types.ts';
import { readSituation, type Situation } from '../../shared/lifecycle/situation.ts';
import { terminateClaim } from '../../shared/lifecycle/terminate.ts';
import { Collection, type StateAccess } from '../../shared/state/collection.ts';
import { readControls } from '../../shared/state/controls.ts';
import { type Replica, replicasOf, surplusOf } from './replicas.ts';
import {
  type Chore,
  forSome,
  MOST_PER_RUN,
  nodesByClaim,
  ONE_BY_ONE,
  SOON,
  type SyncRun,
  supplyStamp,
} from './sync-run.ts';

const shrinkSchema = z.object({ claims: z.array(z.string()), at: z.number() });

/** The claims last chosen to go, by pool, so that two invocations cannot each remove a different one. */
function shrinks(access: StateAccess): Collection<z.infer<typeof shrinkSchema>> {
  return new Collection(access, {
    container: 'state',
    kind: 'pool-shrink',
    formatVersion: 1,
    schema: shrinkSchema,
    expiresAt: ({ at }) => at + 10 * MINUTE,
  });
}

async function shrink(
  { services, view }: SyncRun,
  pool: string,
  members: Replica[],
  replicas: number,
): Promise<number> {
  let surplus: string[] = [];
  await shrinks(services).update(pool, (earlier) => {
    surplus = surplusOf(members, replicas, earlier?.claims ?? [], view);
    return surplus.length > 0 ? { claims: surplus, at: services.clock.now() } : undefined;
  });
  const why: Termination = { reason: 'ScaledDown', message: `pool ${pool} now has ${replicas} replicas` };
  await forSome(services, surplus, async (name) => void (await terminateClaim(services, name, why)));
  return surplus.length > 0 ? SOON : MINUTE;
}

/** The nodes to buy now, or why there are none. */
async function nodesToAdd(
  { services }: SyncRun,
  situation: Situation,
  name: string,
  members: Replica[],
  replicas: number,
): Promise<OrRefusal<PlannedNode[]>> {
  const { fixedPools, closed } = situation.growable;
  const pool = fixedPools.find((candidate) => candidate.name === name);
  if (!pool) return { refusal: closed.get(name) ?? { code: 'NotFixed', message: 'It cannot grow.' } };
  if ((await readControls(services)).launchesPaused) return refuse('LaunchesPaused', 'Launches are paused.');
  const count = Math.min(replicas - members.length, MOST_PER_RUN);
  const peers = members.map(({ claim, node }) => ({
    [Label.zone]: claim?.choice.zone ?? node?.labels[Label.zone] ?? '',
  }));
  const { nodes, whyNoMore = '' } = sizeNodes(situation.planInput, { pool, count, requests: {}, peers });
  return nodes.length > 0 ? { value: nodes } : refuse('NoOffering', whyNoMore);
}

async function reportShort(
  { services }: SyncRun,
  { metadata: { name, uid } }: NodePool,
  message: string,
): Promise<number> {
  await services.recordEvent({
    about: { kind: Kinds.nodePool, name, uid },
    type: 'Warning',
    reason: 'ReplicasNotMet',
    message,
  });
  return MINUTE;
}

async function grow(run: SyncRun, situation: Situation, pool: NodePool, members: Replica[]): Promise<number> {
  const { growable, ledger, view, classes } = situation;
  const { name } = pool.metadata;
  const { replicas = 0 } = pool.spec;
  const { value: nodes, refusal } = await nodesToAdd(run, situation, name, members, replicas);
  if (refusal) return reportShort(run, pool, refusal.message);
  const reason = `Pool ${name} has replicas: ${replicas}, and this is the cheapest size that it allows.`;
  const orders = ordersFor(nodes, 'replicas', view, classes).map((order) => ({ ...order, reason }));
  const { refused } = await run.services.purchasing.buy(ledger, orders, growable.limits);
  return refused[0] ? reportShort(run, pool, `Another node would pass ${refused[0].limit}.`) : SOON;
}

/** ConflictError when someone else bought first. */
async function resize(run: SyncRun, name: string): Promise<number | undefined> {
  const { services } = run;
  // The ledger is read before the claims, so a purchase fails if they have changed.
  const situation = await readSituation(services);
  const seen = situation?.view.pools.find(({ metadata }) => metadata.name === name);
  if (!situation || seen?.spec.replicas === undefined) return MINUTE;
  const { view, ledger } = situation;
  const nodes = nodesByClaim(view);
  // A pool may be held back for days, which is no reason to list every claim each minute.
  const roughly = replicasOf(name, ledger.active, nodes, view);
  if (roughly.length < seen.spec.replicas) {
    const { refusal } = await nodesToAdd(run, situation, name, roughly, roughly.length + 1);
    if (refusal) return reportShort(run, seen, refusal.message);
  }

  const members = replicasOf(name, await services.claims.listLive(), nodes, view);
  const pool = nodePoolSchema.safeParse(await services.kubernetes.get(Kinds.nodePool, { name })).data;
  const replicas = pool?.spec.replicas;
  if (!pool || replicas === undefined || pool.metadata.deletionTimestamp || members.length === replicas) return MINUTE;
  if (members.length > replicas) return shrink(run, name, members, replicas);
  return poolHash(seen) === poolHash(pool) ? grow(run, situation, pool, members) : SOON;
}

/** Keeps each pool that has `replicas` at that many nodes. */
export async function holdReplicas(run: SyncRun): Promise<Chore> {
  const { services, view, ledger, nodes } = run;
  const uneven = view.pools.flatMap(({ metadata: { name, deletionTimestamp }, spec }) => {
    if (spec.replicas === undefined || deletionTimestamp) return [];
    const count = replicasOf(name, ledger.active, nodes, view).length;
    return count === spec.replicas ? [] : { name, spec, count };
  });
  const names = uneven.map(({ name }) => name);
  return {
    inputs: [uneven, names.length > 0 && (await supplyStamp(run))],
    run: () => forSome(services, names, (name) => retryOnConflict(() => resize(run, name)), ONE_BY_ONE),
  };
}
