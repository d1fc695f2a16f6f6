// Usage: tsx test/bench/day.bench.ts DATA_DIR [DAY...] [--days FOLDER] [-f MANIFESTS] [--set NAME=value] [--seed N]
//                                    [--location REGION] [--ideal USD] [--story]
// Replays each scenario in DATA_DIR/days as `joiner local` would. `--ideal` saves working that out again for one day.
import { readdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { Writable } from 'node:stream';
import { parseArgs } from 'node:util';
import { readCatalogue } from '../../cli/input/read-catalogue.ts';
import { readManifests } from '../../cli/input/read-manifests.ts';
import { readSettings } from '../../cli/input/settings.ts';
import { runVirtually } from '../../cli/local/run-virtually.ts';
import { readScenario } from '../../cli/local/scenario.ts';
import { readSteps } from '../../cli/local/steps.ts';
import { idealCost } from './ideal-cost.ts';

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
const catalogue = await readCatalogue({ ...files, location }, {});
const all = readdirSync(folder).filter((file) => /\.(json|ya?ml)$/.test(file) && file !== POOL_FILE);

async function replay(file: string) {
  const scenario = await readScenario(join(folder, file));
  // A day that scales services needs them to exist. One that brings its own workloads needs only a pool.
  const isScaled = scenario.steps.some(({ scale }) => scale);
  const base = isScaled ? join(dataDir, 'workloads', 'services-200.json') : join(folder, POOL_FILE);
  const manifests = await readManifests(flags.filename ?? [base]);
  const steps = await readSteps(scenario, manifests);
  const trial = { manifests, catalogue, scenario, steps, settings: readSettings(flags.set) };
  const story = flags.story ? process.stderr : new Writable({ write: (_text, _encoding, done) => done() });
  const before = process.cpuUsage();
  const { run, pods } = await runVirtually(trial, { seed: Number(flags.seed) }, story);
  const { user, system } = process.cpuUsage(before);
  const ideal = Number(flags.ideal ?? idealCost(trial, run.hours));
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
    'CPU s': Math.round((user + system) / 1e6),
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
