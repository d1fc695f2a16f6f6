import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { buildZip } from '../../cli/deploy/artefacts.ts';
import { toolsOrSkip } from '../support/tools.ts';
import { type Loaded, unpackZip } from '../unit/deploy/unpacked-zip.ts';

const RUNS = 7;
const median = (values: number[]) => Math.round(values.sort((a, b) => a - b)[values.length >> 1]);

/** How long the deployed zip takes to register its functions, in a new process. It needs `npm run build`. */
export async function run() {
  const folder = mkdtempSync(join(tmpdir(), 'joiner-zip-'));
  try {
    const zip = await buildZip(fileURLToPath(new URL('../..', import.meta.url)));
    const load = await unpackZip(zip, folder);
    const node = toolsOrSkip('node-22')?.path('node');
    const runs: Loaded[] = [];
    while (runs.length < RUNS) runs.push(await load(node));
    console.table([
      {
        node: node ? '22' : process.versions.node,
        'zip KB': Math.round(zip.length / 1024),
        functions: runs[0].functions.length,
        'load ms (target 500)': median(runs.map(({ ms }) => ms)),
        'CPU ms': median(runs.map(({ cpuMs }) => cpuMs)),
      },
    ]);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) await run();
