import { classKey } from '../../shared/api/node-class.ts';
import { HOUR } from '../../shared/base/time.ts';
import { writePoolSizes } from '../../shared/cluster/pool-status.ts';
import { toPlanPool } from '../../shared/domain/demand/plan-pool.ts';
import { whyPoolIsEmpty } from '../../shared/domain/planner/explain.ts';
import { type Chore, forSome, SOON, type SyncRun, soonest } from './sync-run.ts';

/** A region's sizes seldom change, and watching them would cost each wake a read. */
const LOOK_AGAIN = HOUR;

async function judgePools({ services, view }: SyncRun): Promise<number | undefined> {
  if (view.pools.length === 0) return undefined;
  const classes = (await services.supply.load([]))?.classes;
  if (!classes) return SOON;
  const pools = new Map(view.pools.map((pool) => [pool.metadata.name, pool]));
  const wait = await forSome(services, [...pools.keys()], async (name) => {
    const pool = pools.get(name);
    const offered = pool && classes.get(classKey(pool.spec.template.spec.nodeClassRef));
    if (!offered || offered.notReady) return undefined;
    return void (await writePoolSizes(services, pool, whyPoolIsEmpty(toPlanPool(pool, offered.instanceTypes, {}))));
  });
  return soonest(wait, LOOK_AGAIN);
}

/** Shows on each pool whether any VM size meets its requirements. */
export function reportPoolSizes(run: SyncRun): Chore {
  const inputs = [
    run.view.pools.map(({ metadata: { uid, generation }, spec }) => [uid, generation, spec.template]),
    run.classes.map(({ hash, notReady, images }) => [hash, notReady, images]),
  ];
  return { inputs, run: () => judgePools(run) };
}
