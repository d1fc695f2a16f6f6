import { z } from 'zod';
import { hasTaint } from '../../shared/api/core/node.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { Label, TaintKey } from '../../shared/api/labels.ts';
import { type DisruptionBudget, disruptionBudgetSchema } from '../../shared/api/node-pool.ts';
import { bytesOf, KIB, withinBytes } from '../../shared/base/size.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { patchNode } from '../../shared/cluster/patch-node.ts';
import { readNode } from '../../shared/cluster/remove-node.ts';
import { type Claim, isEnding } from '../../shared/domain/claims/claim.ts';
import type { Termination } from '../../shared/domain/claims/termination.ts';
import { movablePods } from '../../shared/domain/demand/existing-nodes.ts';
import { nextToRetire } from '../../shared/domain/disruption/retirement.ts';
import type { NodeView } from '../../shared/domain/model/cluster-view.ts';
import { totalCount } from '../../shared/domain/model/resources.ts';
import { terminateClaim } from '../../shared/lifecycle/terminate.ts';
import type { Services } from '../../shared/services/services.ts';
import { Collection } from '../../shared/state/collection.ts';
import { readIntent } from './deletion.ts';
import { type Chore, forSome, SOON, type SyncRun, soonest } from './sync-run.ts';

const LOOK_AGAIN = 5 * MINUTE;
const KEY = 'pools';
const MOST_BYTES = 1024 * KIB;
const WHY: Termination = { reason: 'NodePoolDeleted', message: 'its pool was deleted' };

type Budgets = { pool: string; budgets: DisruptionBudget[] }[];

/** A deleted pool's budgets can no longer be read from the cluster. */
function lastBudgets(services: Services): Collection<{ pools: Budgets }> {
  const schema = z.object({ pools: z.array(z.object({ pool: z.string(), budgets: z.array(disruptionBudgetSchema) })) });
  return new Collection(services, { container: 'state', kind: 'pool-budgets', formatVersion: 1, schema });
}

function isClosed(node: NodeView): boolean {
  return hasTaint(node, TaintKey.poolDeleted);
}

/** Closed, a node that waits its turn takes none of the pods evicted before it, which would only be evicted again. */
function setClosed(services: Services, nodes: readonly NodeView[], closed: boolean): Promise<number | undefined> {
  const names = nodes.filter((node) => isClosed(node) !== closed).map(({ name }) => name);
  const added = closed ? [{ key: TaintKey.poolDeleted, effect: 'NoSchedule' as const }] : [];
  return forSome(services, names, async (name) => {
    const node = await readNode(services.kubernetes, name);
    if (!node) return undefined;
    await patchNode(services.kubernetes, node, ({ spec }) => ({
      taints: [...spec.taints.filter(({ key }) => key !== TaintKey.poolDeleted), ...added],
    }));
    return undefined;
  });
}

async function retire({ services, view, nodes }: SyncRun, claims: readonly Claim[]): Promise<number> {
  const known = (await lastBudgets(services).get(KEY))?.value.pools ?? [];
  // Only a cut that shows a node closed can show that it will stay empty.
  const holdsPods = ({ name }: Claim): boolean => {
    const node = nodes.get(name);
    return !node || !isClosed(node) || totalCount(movablePods(node, view.shapes)) > 0;
  };
  const standing = claims.filter((claim) => !isEnding(claim));
  await setClosed(
    services,
    standing.flatMap(({ name }) => nodes.get(name) ?? []),
    true,
  );
  const next = [...new Set(standing.map(({ pool }) => pool))].flatMap((name) => {
    const budgets = known.find(({ pool }) => pool === name)?.budgets;
    return nextToRetire(
      claims.filter(({ pool }) => pool === name),
      budgets,
      holdsPods,
      services.clock.now(),
    );
  });
  await forSome(
    services,
    next.map(({ name }) => name),
    async (name) => void (await terminateClaim(services, name, WHY)),
  );
  return next.length > 0 ? SOON : MINUTE;
}

async function endClaims(run: SyncRun, suspects: readonly string[]): Promise<number | undefined> {
  const { services } = run;
  if (suspects.length === 0) return undefined;
  // Listed first: a claim bought for a pool that is applied again meanwhile must not be among them.
  const live = await services.claims.listLive();
  const deleted = new Set<string | undefined>();
  for (const name of suspects) {
    const pool = await services.kubernetes.get(Kinds.nodePool, { name });
    if (!pool || pool.metadata.deletionTimestamp) deleted.add(name);
  }
  const orphans = live.filter((claim) => deleted.has(claim.pool));
  if (orphans.every(isEnding)) return deleted.size < suspects.length ? LOOK_AGAIN : undefined;
  const isMeant = await readIntent(services, Kinds.nodePool, 'missing');
  const meant = orphans.filter((claim) => isEnding(claim) || isMeant(claim));
  if (meant.length < orphans.length) {
    const fields = { event: 'pool-missing', pools: [...deleted] };
    services.log.warn(fields, 'Keeping the nodes of pools that went with their CRD. Apply the pools again.');
  }
  return meant.every(isEnding) ? LOOK_AGAIN : retire(run, meant);
}

/** Ends the claims of pools that have been deleted, as their budgets allow. The cut only suggests which. */
export function endDeletedPools(run: SyncRun): Chore {
  const { services, view, ledger, nodes } = run;
  const standing = new Set([
    ...view.pools.filter(({ metadata }) => !metadata.deletionTimestamp).map(({ metadata }) => metadata.name),
    ...(view.skipped ?? []).filter(({ kind }) => kind === Kinds.nodePool.kind).map(({ name }) => name),
  ]);
  const suspects = Object.entries(ledger.usage.pools).filter(([name, used]) => !standing.has(name) && used.nodes);
  const names = suspects.map(([name]) => name);
  const reprieved = [...nodes.values()].filter(
    (node) => isClosed(node) && standing.has(node.labels[Label.nodePool] ?? ''),
  );
  return {
    inputs: [suspects, reprieved.map(({ name }) => name)],
    run: async () => soonest(await setClosed(services, reprieved, false), await endClaims(run, names)),
  };
}

/** The longest that do not fit are kept as one node at a time. */
function bounded(all: Budgets): Budgets {
  const shortestFirst = all.toSorted((a, b) => bytesOf(a) - bytesOf(b));
  const whole = new Set(withinBytes(shortestFirst, MOST_BYTES));
  return all.map((each) => (whole.has(each) ? each : { pool: each.pool, budgets: [{ nodes: '1' }] }));
}

/** Keeps each pool's budgets for as long as it has nodes. */
export function rememberBudgets({ services, view, ledger }: SyncRun): Chore {
  const current = view.pools.map(({ metadata, spec }) => ({ pool: metadata.name, budgets: spec.disruption.budgets }));
  const isStillNeeded = ({ pool }: Budgets[number]): boolean =>
    Boolean(ledger.usage.pools[pool]?.nodes) && !current.some((each) => each.pool === pool);
  const remember = async (): Promise<undefined> => {
    await lastBudgets(services).update(KEY, (last) => ({
      pools: bounded([...current, ...(last?.pools.filter(isStillNeeded) ?? [])]),
    }));
  };
  return { inputs: current, run: remember };
}
