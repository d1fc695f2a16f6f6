// npm run bench -- [--data FOLDER] [NAME...]    runs the named benchmarks, or all of them, one after another
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';

const SUFFIX = '.bench.ts';
const NEED_DATA = ['planner', 'live', 'consolidation', 'consolidation-decision', 'day'];

const { values, positionals } = parseArgs({ options: { data: { type: 'string' } }, allowPositionals: true });
const all = readdirSync(new URL('.', import.meta.url))
  .filter((file) => file.endsWith(SUFFIX))
  .map((file) => file.slice(0, -SUFFIX.length));
const unknown = positionals.filter((name) => !all.includes(name));
if (unknown.length > 0) {
  console.error(`There is no benchmark ${unknown.join(' or ')}. There are: ${all.join(', ')}`);
  process.exit(2);
}

for (const name of positionals.length > 0 ? positionals : all) {
  console.log(`\n== ${name}`);
  const needsData = NEED_DATA.includes(name);
  if (needsData && !values.data) {
    console.log('Skipped: it needs --data FOLDER. See docs/benchmarks.md.');
    continue;
  }
  const file = fileURLToPath(new URL(name + SUFFIX, import.meta.url));
  const args = [...process.execArgv, file, ...(needsData ? [values.data] : [])];
  if (spawnSync(process.execPath, args, { stdio: 'inherit' }).status !== 0) process.exitCode = 1;
}
