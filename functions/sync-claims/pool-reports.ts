import { Label } from '../../shared/api/labels.ts';
import type { NodePool } from '../../shared/api/node-pool.ts';
import { type PoolReport, writePoolStatus } from '../../shared/cluster/pool-status.ts';
import { poolUsage } from '../../shared/domain/claims/usage.ts';
import type { PoolHealth } from '../../shared/domain/demand/pool-health.ts';
import { poolHealth } from '../../shared/state/pool-health.ts';
import { type Chore, forSome, type SyncRun } from './sync-run.ts';

/** Undefined until a node of the pool has either failed or opened. */
function isHealthy({ nodes }: SyncRun, pool: NodePool, failures: PoolHealth | undefined): boolean | undefined {
  for (const { labels, createdAt } of nodes.values()) {
    const isOpen = labels[Label.nodePool] === pool.metadata.name && labels[Label.initialized] === 'true';
    if (isOpen && createdAt > (failures?.roundStartedAt ?? -Infinity)) return true;
  }
  return failures ? false : undefined;
}

/** Writes what each pool holds, and whether its nodes join. */
export async function reportPools(run: SyncRun): Promise<Chore> {
  const { services, view, ledger } = run;
  const failing = new Map((await poolHealth(services).list()).map(({ key, value }) => [key, value]));
  const reports = new Map(
    view.pools.map((pool): [string, [NodePool, PoolReport]] => {
      const { name } = pool.metadata;
      const registrationHealthy = isHealthy(run, pool, failing.get(name));
      return [name, [pool, { used: poolUsage(ledger.usage, name), registrationHealthy }]];
    }),
  );
  return {
    inputs: [...reports.values()].map(([{ metadata }, report]) => [
      metadata.name,
      metadata.uid,
      metadata.generation,
      report,
    ]),
    run: () =>
      forSome(services, [...reports.keys()], async (name) => {
        const entry = reports.get(name);
        return entry && void (await writePoolStatus(services, ...entry));
      }),
  };
}
