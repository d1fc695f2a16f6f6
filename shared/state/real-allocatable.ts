import { z } from 'zod';
import { addReading, learnable, readingSchema, type SizeReading } from '../domain/catalogue/real-allocatable.ts';
import type { Claim } from '../domain/claims/claim.ts';
import type { Resources } from '../domain/model/resources.ts';
import { Collection, type StateAccess } from './collection.ts';

const KEY = 'all';
const schema = z.object({ readings: z.array(readingSchema) });

function readingLists(access: StateAccess): Collection<z.infer<typeof schema>> {
  return new Collection(access, { container: 'state', kind: 'real-allocatable', formatVersion: 1, schema });
}

export async function listReadings(access: StateAccess): Promise<SizeReading[]> {
  return (await readingLists(access).get(KEY))?.value.readings ?? [];
}

/** Notes what a claim's node offers, for the plans that follow. A node with a disk of its own size is no guide. */
export async function recordAllocatable(access: StateAccess, claim: Claim, offered: Resources): Promise<void> {
  const classHash = claim.attempt?.builtFrom?.classHash;
  const allocatable = learnable(offered);
  if (!classHash || !allocatable || claim.osDiskSizeGb !== undefined) return;
  const reading = { classHash, size: claim.choice.instanceType, allocatable, at: access.clock.now() };
  await readingLists(access).update(KEY, (current) => {
    const readings = addReading(current?.readings ?? [], reading);
    return readings && { readings };
  });
}
