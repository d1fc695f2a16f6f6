import { z } from 'zod';
import { addMark, type LaunchAttempt, type Mark, markFor, markSchema } from '../domain/catalogue/marks.ts';
import { afterEviction, evictionsSchema } from '../domain/catalogue/spot-evictions.ts';
import type { ArmFailure } from '../ports/arm.ts';
import { Collection, type StateAccess } from './collection.ts';

const KEY = 'all';
const marksSchema = z.object({ marks: z.array(markSchema) });
const historySchema = z.object({ evictions: evictionsSchema });

function markLists(access: StateAccess): Collection<z.infer<typeof marksSchema>> {
  return new Collection(access, { container: 'state', kind: 'unavailable', formatVersion: 1, schema: marksSchema });
}

/** Keeps plans off what Azure has refused. False when another offering would fare no better. */
export async function markRefusal(access: StateAccess, failure: ArmFailure, attempt: LaunchAttempt): Promise<boolean> {
  const now = access.clock.now();
  const mark = markFor(failure, attempt, now);
  if (!mark) return false;
  await storeMark(access, mark);
  return true;
}

/** Keeps plans off a size and zone in which Azure has taken a spot VM back, for longer each time. */
export async function markEviction(access: StateAccess, offering: LaunchAttempt): Promise<void> {
  const now = access.clock.now();
  const histories = new Collection(access, {
    container: 'state',
    kind: 'spot-evictions',
    formatVersion: 1,
    schema: historySchema,
  });
  const stored = await histories.update(KEY, (current) => ({
    evictions: afterEviction(current?.evictions ?? {}, offering, now).evictions,
  }));
  await storeMark(access, afterEviction(stored?.value.evictions ?? {}, offering, now).mark);
}

async function storeMark(access: StateAccess, mark: Mark): Promise<void> {
  await markLists(access).update(KEY, (current) => {
    const marks = addMark(current?.marks ?? [], mark, access.clock.now());
    return marks && { marks };
  });
}

/** Expired marks too: they stay until `compute-offerings` has published their end. */
export async function listMarks(access: StateAccess): Promise<Mark[]> {
  return (await markLists(access).get(KEY))?.value.marks ?? [];
}

/** The marks that hold now. */
export async function listUnavailable(access: StateAccess): Promise<Mark[]> {
  const marks = await listMarks(access);
  return marks.filter((mark) => mark.until > access.clock.now());
}

export async function removeMarksExpiredBy(access: StateAccess, time: number): Promise<void> {
  await markLists(access).update(
    KEY,
    (current) => current && { marks: current.marks.filter((mark) => mark.until > time) },
  );
}
