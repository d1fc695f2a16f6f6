// Usage: tsx test/bench/day.bench.ts DATA_DIR [DAY...] [--days FOLDER] [-f MANIFESTS] [--set NAME=value] [--seed N]
//                                    [--location REGION] [--ideal USD] [--story]
// Replays each scenario in DATA_DIR/days with the built `joiner local`, which is much quicker than the sources
// are under tsx. `--ideal` saves working that out again for one day.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { readCatalogue } from '../../cli/input/read-catalogue.ts';
import { readManifests } from '../../cli/input/read-manifests.ts';
import { readScenario } from '../../cli/local/scenario.ts';
import { readSteps } from '../../cli/local/steps.ts';
import { idealCost } from './ideal-cost.ts';

const JOINER = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const POOL_FILE = 'pool.json';

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    days: { type: 'string' },
    filename: { type: 'string', short: 'f', multiple: true },
    set: { type: 'string', multiple: true },
    seed: { type: 'string', default: '1' },
    location: { type: 'string', default: 'westeurope' },
    ideal: { type: 'string' },
    story: { type: 'boolean' },
  },
});
const [dataDir = '.', ...named] = positionals;
const { location, days: folder = join(dataDir, 'days') } = flags;
const files = { skus: join(dataDir, `skus-${location}.json`), prices: join(dataDir, `prices-${location}.json`) };
const all = readdirSync(folder).filter((file) => /\.(json|ya?ml)$/.test(file) && file !== POOL_FILE);

async function idealOf(scenario, paths: string[], hours: number) {
  const manifests = await readManifests(paths);
  const catalogue = await readCatalogue({ ...files, location }, {});
  return idealCost(
    { manifests, catalogue, scenario, steps: await readSteps(scenario, manifests), settings: {} },
    hours,
  );
}

async function replay(file: string) {
  const scenario = await readScenario(join(folder, file));
  // A day that scales services needs them to exist. One that brings its own workloads needs only a pool.
  const isScaled = scenario.steps.some(({ scale }) => scale);
  const base = isScaled ? join(dataDir, 'workloads', 'services-200.json') : join(folder, POOL_FILE);
  const paths = flags.filename ?? [base];
  const given = { scenario: join(folder, file), ...files, location, seed: flags.seed, output: 'json' };
  const args = [
    ...Object.entries(given).map(([name, value]) => `--${name}=${value}`),
    ...paths.map((path) => `--filename=${path}`),
    ...(flags.set ?? []).map((pair) => `--set=${pair}`),
  ];
  const stdio = ['ignore', 'pipe', flags.story ? 'inherit' : 'pipe'];
  const { stdout, stderr } = spawnSync(process.execPath, [JOINER, 'local', ...args], {
    stdio,
    encoding: 'utf8',
    maxBuffer: 2 ** 28,
  });
  if (!stdout) throw new Error(`joiner local failed on ${file}: ${stderr}`);
  const { run, pods, deadLetters } = JSON.parse(stdout);
  const ideal = Number(flags.ideal ?? (await idealOf(scenario, paths, run.hours)));
  return {
    'bill ÷ ideal': Number((run.vmCost / ideal).toFixed(3)),
    evictions: run.evictions,
    lost: run.podsLost,
    'seconds down': run.secondsDown,
    bill: Number(run.vmCost.toFixed(2)),
    ideal: Number(ideal.toFixed(2)),
    launches: run.launches,
    'pod-seconds waiting': run.podSecondsWaiting,
    pending: pods.pending,
    'dead letters': deadLetters,
  };
}

const dayOf = (file: string) => basename(file).replace(/\.\w+$/, '');
const rows = {};
for (const day of named.length > 0 ? named.map(dayOf) : all.map(dayOf)) {
  const file = all.find((each) => dayOf(each) === day);
  if (!file) throw new Error(`${folder} has no day ${day}`);
  rows[day] = await replay(file);
}
console.table(rows);
