// tsx test/bench/live.bench.ts DATA_DIR [WORKLOAD[:PODS]...] [--runs 3] [--busy 0,4] [--lag-ms 30] [--watch 300]
//                              [--halved SECONDS] [--set NAME=value] [--log FILE]
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { JOINER, runTrial } from './live-trial.ts';

const WORKLOADS = ['services-200', 'services-3k', 'alibaba-cpu', 'constrained-20k:2000'];

const text = (fallback?: string) => ({ type: 'string', default: fallback }) as const;
const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    runs: text('3'),
    busy: text('0,4'),
    'lag-ms': text('30'),
    watch: text('300'),
    halved: text('0'),
    log: text(),
    set: { type: 'string', multiple: true, default: [] },
  },
});
const [dataDir, ...named] = positionals;
const prices = join(dataDir, 'prices-westeurope.json');
const catalogue = ['--skus', join(dataDir, 'skus-westeurope.json'), '--prices', prices, '--location', 'westeurope'];
const read = (path: string) => JSON.parse(readFileSync(path, 'utf8'));
const priceOf = new Map<string, number>(
  read(prices)
    .Items.filter((row) => !/Windows$/.test(row.productName) && !/(Spot|Low Priority)$/.test(row.skuName))
    .map((row) => [row.armSkuName, row.retailPrice]),
);

/** `constrained-20k:2000` is that workload with every Deployment scaled alike, to 2,000 pods in all. */
function readWorkload(workload: string) {
  const [name, wanted] = workload.split(':');
  const { items } = read(join(dataDir, 'workloads', `${name}.json`));
  const specs = items.filter(({ kind }) => kind === 'Deployment').map(({ spec }) => spec);
  const pods = specs.reduce((sum, { replicas }) => sum + replicas, 0);
  const scaled = (count: number) => Math.round((count * Number(wanted ?? pods)) / pods);
  let before = 0;
  for (const spec of specs) {
    const after = before + spec.replicas;
    spec.replicas = scaled(after) - scaled(before);
    before = after;
  }
  return items;
}

/** At the VMs' prices, as the bill is. */
function plannedBill(items: object[]): number {
  const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
  const words = [JOINER, 'plan', '-f', '-', '-o', 'json', ...catalogue];
  const { nodes } = JSON.parse(execFileSync(process.execPath, words, { input, encoding: 'utf8', maxBuffer: 2 ** 28 }));
  return nodes.reduce((sum, { pricePerHour }) => sum + pricePerHour, 0);
}

function median(values: (number | undefined)[]): number {
  return values.map((value) => value ?? Infinity).sort((a, b) => a - b)[Math.floor(values.length / 2)];
}

const rows = [];
for (const workload of named.length > 0 ? named : WORKLOADS) {
  const items = readWorkload(workload);
  const planned = plannedBill(items);
  for (const busyProcesses of flags.busy.split(',').map(Number)) {
    const runs = [];
    for (let run = 0; run < Number(flags.runs); run++) {
      const times = { watchSeconds: Number(flags.watch), halvedSeconds: Number(flags.halved) };
      const given = { items, catalogue, priceOf, settings: flags.set, log: flags.log };
      runs.push(await runTrial({ ...given, ...times, busyProcesses, lagMs: Number(flags['lag-ms']) }));
      console.error(JSON.stringify({ workload, busyProcesses, planned, ...runs.at(-1) }));
    }
    const of = (figure) => median(runs.map(figure));
    rows.push({
      workload,
      busyProcesses,
      planned: Number(planned.toFixed(2)),
      allBoundSeconds: of(({ fill }) => fill.allBoundAt),
      billToPlan: Number((of(({ fill }) => fill.billWhenBound) / planned).toFixed(3)),
      evictions: of(({ fill }) => fill.evictions),
      ...(runs[0].halved && {
        halvedBill: of(({ halved }) => halved.lastBill),
        halvedEvictions: of(({ halved }) => halved.evictions),
      }),
      load: of(({ fill }) => fill.load),
    });
  }
}
console.table(rows);
process.exit();
