import { Kinds } from '../../shared/api/kinds.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { isEnding } from '../../shared/domain/claims/claim.ts';
import type { Termination } from '../../shared/domain/claims/termination.ts';
import { terminateClaim } from '../../shared/lifecycle/terminate.ts';
import { readIntent } from './deletion.ts';
import { type Chore, forSome, type SyncRun } from './sync-run.ts';

const LOOK_AGAIN = 5 * MINUTE;

async function endClaims({ services }: SyncRun, suspects: readonly string[]): Promise<number | undefined> {
  if (suspects.length === 0) return undefined;
  // Listed first: a claim bought for a pool that is applied again meanwhile must not be among them.
  const live = await services.claims.listLive();
  const deleted = new Set<string | undefined>();
  for (const name of suspects) {
    const pool = await services.kubernetes.get(Kinds.nodePool, { name });
    if (!pool || pool.metadata.deletionTimestamp) deleted.add(name);
  }
  const orphans = live.filter((claim) => deleted.has(claim.pool) && !isEnding(claim));
  if (orphans.length === 0) return deleted.size < suspects.length ? LOOK_AGAIN : undefined;
  const meant = orphans.filter(await readIntent(services, Kinds.nodePool, 'missing'));
  if (meant.length < orphans.length) {
    const fields = { event: 'pool-missing', pools: [...deleted] };
    services.log.warn(fields, 'Keeping the nodes of pools that went with their CRD. Apply the pools again.');
  }
  const why: Termination = { reason: 'NodePoolDeleted', message: 'its pool was deleted' };
  const wait = await forSome(
    services,
    meant.map(({ name }) => name),
    async (name) => void (await terminateClaim(services, name, why)),
  );
  return wait ?? LOOK_AGAIN;
}

/** Ends the claims of pools that have been deleted. The cut only suggests which. */
export function endDeletedPools(run: SyncRun): Chore {
  const { view, ledger } = run;
  const standing = new Set([
    ...view.pools.filter(({ metadata }) => !metadata.deletionTimestamp).map(({ metadata }) => metadata.name),
    ...(view.skipped ?? []).filter(({ kind }) => kind === Kinds.nodePool.kind).map(({ name }) => name),
  ]);
  const suspects = Object.entries(ledger.usage.pools).filter(([name, used]) => !standing.has(name) && used.nodes);
  const names = suspects.map(([name]) => name);
  return { inputs: suspects, run: () => endClaims(run, names) };
}
