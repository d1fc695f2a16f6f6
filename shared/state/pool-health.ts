import { DAY } from '../base/time.ts';
import {
  type AvoidedSizes,
  avoidedSizesSchema,
  type PoolHealth,
  poolHealthSchema,
} from '../domain/demand/pool-health.ts';
import { Collection, type StateAccess } from './collection.ts';

/** By pool name. */
export function poolHealth(access: StateAccess): Collection<PoolHealth> {
  return new Collection(access, {
    container: 'state',
    kind: 'pool-health',
    formatVersion: 1,
    schema: poolHealthSchema,
    expiresAt: (health) => health.failedAt + DAY,
  });
}

/** By pool name. */
export function avoidedSizes(access: StateAccess): Collection<AvoidedSizes> {
  return new Collection(access, {
    container: 'state',
    kind: 'avoided-sizes',
    formatVersion: 1,
    schema: avoidedSizesSchema,
    expiresAt: ({ sizes }) => Math.max(...Object.values(sizes)),
  });
}

export interface PoolTroubles {
  health: ReadonlyMap<string, PoolHealth>;
  avoided: ReadonlyMap<string, AvoidedSizes>;
}

export async function readPoolTroubles(access: StateAccess): Promise<PoolTroubles> {
  const byPool = async <T>(items: Collection<T>): Promise<Map<string, T>> =>
    new Map((await items.list()).map(({ key, value }) => [key, value]));
  const [health, avoided] = await Promise.all([byPool(poolHealth(access)), byPool(avoidedSizes(access))]);
  return { health, avoided };
}
