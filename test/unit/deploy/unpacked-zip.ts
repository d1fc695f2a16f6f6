import { execFile } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { unzipSync } from 'fflate';
import { localSettings } from '../../../local/settings.ts';

const CORE = fileURLToPath(new URL('../../wire/servers/functions-core.ts', import.meta.url));

/** Finds the entry point as the worker does, and times its import. */
const WORKER = `
import { readFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { collectFunctions } from ${JSON.stringify(CORE)};
const { main } = JSON.parse(readFileSync('package.json', 'utf8'));
const [started, cpu] = [performance.now(), process.cpuUsage()];
const functions = await collectFunctions(() => import(pathToFileURL(main).href));
const { user, system } = process.cpuUsage(cpu);
console.log(JSON.stringify({ functions, ms: performance.now() - started, cpuMs: (user + system) / 1000 }));
`;

export interface Loaded {
  functions: { name: string; trigger: Record<string, unknown> }[];
  ms: number;
  cpuMs: number;
}

/** Unpacks the functions' zip under `folder`. The result loads it in a new process, which has no node_modules. */
export async function unpackZip(zip: Uint8Array, folder: string): Promise<(node?: string) => Promise<Loaded>> {
  const [cwd, worker] = [join(folder, 'wwwroot'), join(folder, 'worker.mjs')];
  mkdirSync(cwd);
  for (const [name, content] of Object.entries(unzipSync(zip))) writeFileSync(join(cwd, name), content);
  await build({
    stdin: { contents: WORKER, resolveDir: cwd },
    outfile: worker,
    bundle: true,
    format: 'esm',
    platform: 'node',
  });
  return async (node = process.execPath) =>
    JSON.parse(
      (await promisify(execFile)(node, [worker], { cwd, env: localSettings({ ACT_AS_CLOUD_CONTROLLER: 'true' }) }))
        .stdout,
    );
}
