import { z } from 'zod';
import type { Collection } from './collection.ts';

/** A change raises `revision` in the write that stores it, so a crash before it is published cannot lose it. */
export const revisionFields = { revision: z.int(), announcedRevision: z.int() };

type Revised = { revision: number; announcedRevision: number };

/** Publishes if the item, as just read or written, holds a change that nobody is known to have published. */
export async function announceRevision<T extends Revised>(
  collection: Collection<T>,
  item: { key: string; value: T } | undefined,
  publish: () => Promise<void>,
): Promise<void> {
  if (!item || item.value.announcedRevision >= item.value.revision) return;
  const { revision } = item.value;
  await publish();
  await collection.update(item.key, (current) =>
    current && current.announcedRevision < revision ? { ...current, announcedRevision: revision } : undefined,
  );
}
