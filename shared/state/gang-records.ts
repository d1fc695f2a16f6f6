import { z } from 'zod';
import { type GangRecords, gangRecordsSchema } from '../domain/demand/batch/gang-records.ts';
import { Collection, type StateAccess } from './collection.ts';

const KEY = 'all';
const schema = z.object({ records: gangRecordsSchema });

function items(access: StateAccess): Collection<z.infer<typeof schema>> {
  return new Collection(access, { container: 'state', kind: 'gang-records', formatVersion: 1, schema });
}

export async function readGangRecords(access: StateAccess): Promise<GangRecords> {
  return (await items(access).get(KEY))?.value.records ?? {};
}

export async function writeGangRecords(access: StateAccess, records: GangRecords): Promise<void> {
  await items(access).update(KEY, () => ({ records }));
}
