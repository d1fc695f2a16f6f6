import { z } from 'zod';
import { Collection, type StateAccess } from './collection.ts';

const controlsSchema = z.object({ launchesPaused: z.boolean(), disruptionPaused: z.boolean() });

/** The brake that `joiner pause` pulls. */
export type Controls = z.infer<typeof controlsSchema>;

const KEY = 'controls';
const RUNNING: Controls = { launchesPaused: false, disruptionPaused: false };

function items(access: StateAccess): Collection<Controls> {
  return new Collection(access, { container: 'state', kind: 'controls', formatVersion: 1, schema: controlsSchema });
}

export async function readControls(access: StateAccess): Promise<Controls> {
  return (await items(access).get(KEY))?.value ?? RUNNING;
}

export async function changeControls(access: StateAccess, change: Partial<Controls>): Promise<Controls> {
  return (await items(access).update(KEY, (current = RUNNING) => ({ ...current, ...change })))?.value ?? RUNNING;
}
