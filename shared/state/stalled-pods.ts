import { z } from 'zod';
import { type Stalls, stallsSchema } from '../domain/demand/stalled-pods.ts';
import { Collection, type StateAccess } from './collection.ts';

const KEY = 'all';
const schema = z.object({ stalls: stallsSchema });

function stallLists(access: StateAccess): Collection<z.infer<typeof schema>> {
  return new Collection(access, { container: 'state', kind: 'stalled-pods', formatVersion: 1, schema });
}

export async function readStalls(access: StateAccess): Promise<Stalls> {
  return (await stallLists(access).get(KEY))?.value.stalls ?? {};
}

export async function writeStalls(access: StateAccess, stalls: Stalls): Promise<void> {
  await stallLists(access).update(KEY, () => ({ stalls }));
}
