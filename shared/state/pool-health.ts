import { z } from 'zod';
import { DAY } from '../base/time.ts';
import { type PoolHealth, poolHealthSchema } from '../domain/demand/pool-health.ts';
import { FIRST_LEFT_OUT_FOR, leftOutUntil, type Suspect, suspectSchema } from '../domain/demand/suspects.ts';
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

const suspectsSchema = z.object({ suspects: z.array(suspectSchema) });
const format1Schema = z.object({ configuration: z.string(), sizes: z.record(z.string(), z.number()) });

/** Format 1 held only sizes, each with the time until which it was left out. */
function migrateSuspects(value: unknown): unknown {
  const { configuration, sizes = {} } = format1Schema.safeParse(value).data ?? {};
  const suspects = Object.entries(sizes).map(([name, until]) => {
    const failedAt = until - FIRST_LEFT_OUT_FOR;
    const cause = 'its launches failed';
    return { kind: 'size', name, configuration, cause, failedRounds: 1, failedAt, roundStartedAt: failedAt };
  });
  return { suspects };
}

/** By pool name. They are remembered after they are let in again, so that another failure counts as another round. */
export function poolSuspects(access: StateAccess): Collection<z.infer<typeof suspectsSchema>> {
  return new Collection(access, {
    container: 'state',
    kind: 'avoided-sizes',
    formatVersion: 2,
    schema: suspectsSchema,
    migrate: migrateSuspects,
    expiresAt: ({ suspects }) => Math.max(access.clock.now(), ...suspects.map((one) => leftOutUntil(one) + DAY)),
  });
}

export interface PoolTroubles {
  health: ReadonlyMap<string, PoolHealth>;
  suspects: ReadonlyMap<string, { suspects: Suspect[] }>;
}

export async function readPoolTroubles(access: StateAccess): Promise<PoolTroubles> {
  const byPool = async <T>(items: Collection<T>): Promise<Map<string, T>> =>
    new Map((await items.list()).map(({ key, value }) => [key, value]));
  const [health, suspects] = await Promise.all([byPool(poolHealth(access)), byPool(poolSuspects(access))]);
  return { health, suspects };
}
