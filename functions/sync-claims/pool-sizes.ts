import { classKey } from '../../shared/api/node-class.ts';
import { HOUR } from '../../shared/base/time.ts';
import { writePoolSizes } from '../../shared/cluster/pool-status.ts';
import { toPlanPool } from '../../shared/domain/demand/plan-pool.ts';
import { whyPoolIsEmpty } from '../../shared/domain/planner/explain.ts';
import type { Supply } from '../../shared/state/supply.ts';
import { type Chore, forSome, SOON, soonest, type Wake } from './wake.ts';

/** A region's sizes seldom change, and watching them would cost each wake a read. */
const LOOK_AGAIN = HOUR;

async function judgePools({ services, view }: Wake, supply: Supply): Promise<number | undefined> {
  if (view.pools.length === 0) return undefined;
  const classes = (await supply.load([]))?.classes;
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
export function reportPoolSizes(wake: Wake, supply: Supply): Chore {
  const inputs = [
    wake.view.pools.map(({ metadata: { uid, generation }, spec }) => [uid, generation, spec.template]),
    wake.classes.map(({ hash, notReady, images }) => [hash, notReady, images]),
  ];
  return { inputs, run: () => judgePools(wake, supply) };
}
