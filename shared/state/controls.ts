import { z } from 'zod';
import { Collection, type StateAccess } from './collection.ts';

export const storedControlsSchema = z.object({
  launchesPaused: z.boolean(),
  disruptionPaused: z.boolean(),
  changedAt: z.number().default(0),
});
export type StoredControls = z.infer<typeof storedControlsSchema>;

/** The brake that `joiner pause` pulls. */
export type Controls = Omit<StoredControls, 'changedAt'>;

/** Kept outside Cosmos, so that a pause outlives the loss of its data. */
export interface ControlsCopy {
  read(): Promise<StoredControls | undefined>;
  write(controls: StoredControls): Promise<void>;
}

export type ControlsAccess = StateAccess & { controlsCopy?: ControlsCopy };

const KEY = 'controls';
const RUNNING: StoredControls = { launchesPaused: false, disruptionPaused: false, changedAt: 0 };

function items(access: StateAccess): Collection<StoredControls> {
  return new Collection(access, {
    container: 'state',
    kind: 'controls',
    formatVersion: 1,
    schema: storedControlsSchema,
  });
}

function flagsOf({ launchesPaused, disruptionPaused }: StoredControls): Controls {
  return { launchesPaused, disruptionPaused };
}

/** A copy can only pause, since more may write to it than to Cosmos. */
function restored(stored: StoredControls, copy: StoredControls): StoredControls | undefined {
  if (copy.changedAt <= stored.changedAt) return undefined;
  return {
    launchesPaused: stored.launchesPaused || copy.launchesPaused,
    disruptionPaused: stored.disruptionPaused || copy.disruptionPaused,
    changedAt: copy.changedAt,
  };
}

/** With a copy, it also brings whichever of the two is behind up to date. */
export async function readControls(access: ControlsAccess): Promise<Controls> {
  const { controlsCopy } = access;
  const copy = (await controlsCopy?.read()) ?? RUNNING;
  const stored = (await items(access).get(KEY))?.value ?? RUNNING;
  if (restored(stored, copy)) {
    const item = await items(access).update(KEY, (current = RUNNING) => restored(current, copy));
    return flagsOf(item?.value ?? copy);
  }
  // Release 0.1.0 stored no time, and a copy must be later than nothing to count.
  const changedAt = stored.changedAt || Number(stored.launchesPaused || stored.disruptionPaused);
  if (changedAt > copy.changedAt) await controlsCopy?.write({ ...stored, changedAt });
  return flagsOf(stored);
}

export async function changeControls(access: StateAccess, change: Partial<Controls>): Promise<Controls> {
  const item = await items(access).update(KEY, (current = RUNNING) => {
    return { ...current, ...change, changedAt: Math.max(access.clock.now(), current.changedAt + 1) };
  });
  return flagsOf(item?.value ?? RUNNING);
}
