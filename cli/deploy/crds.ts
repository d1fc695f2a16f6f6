import { readdir } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { z } from 'zod';
import type { Shell } from './shell.ts';
import type { Target } from './target.ts';

const definitionSchema = z
  .object({ spec: z.object({ names: z.object({ categories: z.array(z.string()).default([]) }) }) })
  .optional();

/**
 * The files of the CRDs that are Joiner's to apply. Ours are in the category `joiner`. One that is not belongs to
 * Karpenter or to AKS and is left alone, as is the place of one that a running Karpenter may install at its next upgrade.
 */
export async function ownCrds(shell: Shell, { kubectl }: Target, chart: string, hasRival: boolean): Promise<string[]> {
  const folder = join(chart, 'crds');
  const own: string[] = [];
  const kept: string[] = [];
  for (const file of (await readdir(folder)).sort()) {
    const name = basename(file, '.yaml');
    const get = kubectl(['get', 'customresourcedefinition', name], { 'ignore-not-found': true, output: 'json' });
    const existing = await shell.read(get, definitionSchema, undefined);
    const isOurs = existing ? existing.spec.names.categories.includes('joiner') : !hasRival;
    if (isOurs || name.endsWith('.joiner.dev')) own.push(join(folder, file));
    else kept.push(name);
  }
  if (kept.length > 0) shell.note(`These CRDs are another autoscaler's, and stay as they are: ${kept.join(', ')}`);
  return own;
}

/** Helm never upgrades a CRD. */
export async function applyCrds(shell: Shell, target: Target, chart: string, hasRival: boolean): Promise<void> {
  const flags = { 'server-side': true, 'force-conflicts': true, 'field-manager': 'joiner' };
  for (const filename of await ownCrds(shell, target, chart, hasRival)) {
    await shell.run(target.kubectl('apply', { ...flags, filename }));
  }
}
