import { type PoolHealth, poolHealthSchema } from '../domain/claims/pool-health.ts';
import { DAY } from '../time.ts';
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
