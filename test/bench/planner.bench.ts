import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { readPlanInput } from '../../cli/plan/plan-input.ts';
import { firstFitCost } from '../../shared/domain/planner/first-fit.ts';
import { lowerBound } from '../../shared/domain/planner/lower-bound.ts';
import { plan } from '../../shared/domain/planner/plan.ts';
import type { PlanInput } from '../../shared/domain/planner/types.ts';
import { checkNodes } from '../support/plan-checker.ts';
import { plainFirstFit } from './planner-baseline.ts';

const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const REPORT_MEMORY = `data:text/javascript,process.on('exit',()=>console.error('maxRSS',process.resourceUsage().maxRSS))`;

type Reference = Record<string, { firstFitCost: number; bestKnownCost: number }>;

const rounded = (value: number, digits = 3) => Number(value.toFixed(digits));
const verdict = (isMet: boolean) => (isMet ? 'met' : 'MISSED');

function timed<T>(work: () => T, runs = 1) {
  const samples = Array.from({ length: runs }, () => {
    const started = performance.now();
    return { result: work(), ms: performance.now() - started };
  });
  return samples.sort((first, second) => first.ms - second.ms)[runs >> 1] as (typeof samples)[number];
}

function filesOf(dataDir: string, workload: string) {
  const [skus, prices] = [join(dataDir, 'skus-westeurope.json'), join(dataDir, 'prices-westeurope.json')];
  return { filename: [join(dataDir, 'workloads', `${workload}.json`)], skus, prices, location: 'westeurope' };
}

function costRow(input: PlanInput, reference: Reference[string] | undefined) {
  const result = plan(input);
  const { costPerHour: cost } = result;
  const faults = checkNodes(input, result).length;
  const firstFit = firstFitCost(input);
  return {
    nodes: result.nodes.length,
    cost: rounded(cost),
    lowerBound: rounded(lowerBound(input, result)),
    firstFit: rounded(firstFit),
    ...(reference && { toBestKnown: rounded(cost / reference.bestKnownCost, 4) }),
    faults,
    target: verdict(
      faults === 0 &&
        cost <= (reference?.firstFitCost ?? firstFit) * 1.005 &&
        cost <= (reference?.bestKnownCost ?? cost) * 1.03,
    ),
  };
}

function processRow(dataDir: string, workload: string, mostMegabytes = Number.POSITIVE_INFINITY) {
  const { filename, skus, prices, location } = filesOf(dataDir, workload);
  const args = ['plan', '-f', ...filename, '--skus', skus, '--prices', prices, '--location', location, '-o', 'json'];
  const { result, ms } = timed(
    () => spawnSync(process.execPath, ['--import', REPORT_MEMORY, CLI, ...args], { maxBuffer: 2 ** 28 }),
    3,
  );
  if (result.status !== 0) throw new Error(`joiner plan failed: ${result.stderr}`);
  const megabytes = Math.round(Number(/maxRSS (\d+)/.exec(String(result.stderr))?.[1]) / 1024);
  return { ms: Math.round(ms), megabytes, target: verdict(ms < 2000 && megabytes < mostMegabytes) };
}

function withDemand(input: PlanInput, demand: [string, number][]): PlanInput {
  return { ...input, demand: Object.fromEntries(demand) };
}

/** 5,000 full nodes of 30 pods each, so that every one is looked at in vain. A fifth of the pods have each rule. */
function besideFullCluster(input: PlanInput): PlanInput {
  const ids = Object.keys(input.demand);
  const nodes = Array.from({ length: 5000 }, (_, at) => {
    const running = Array.from({ length: 30 }, (_, slot) => ids[(at * 31 + slot * 7) % ids.length] as string);
    const cpu = running.reduce((sum, id) => sum + (input.shapes[id]?.requests.cpu ?? 0), 0);
    return {
      name: `node-${at}`,
      labels: { 'topology.kubernetes.io/zone': `westeurope-${(at % 3) + 1}`, 'kubernetes.io/os': 'linux' },
      taints: [],
      allocatable: { cpu: cpu + 250, memory: 2 ** 40, pods: 110 },
      pods: Object.fromEntries(running.map((id) => [id, 1])),
    };
  });
  return {
    ...withDemand(
      input,
      ids.slice(0, 100).map((id) => [id, 1]),
    ),
    nodes,
  };
}

function speedRows(services: PlanInput, constrained: PlanInput) {
  const demand = Object.entries(services.demand);
  const time = (input: PlanInput, runs = 3) => timed(() => plan(input), runs).ms;
  const [tenth, whole] = [
    time(
      withDemand(
        services,
        demand.filter((_, at) => at % 10 === 0),
      ),
    ),
    time(services),
  ];
  const tenfold = time(
    withDemand(
      services,
      demand.map(([id, count]) => [id, count * 10]),
    ),
  );
  const beside = time(besideFullCluster(constrained));
  const plain = timed(() => plainFirstFit(services));
  const few = withDemand(
    services,
    demand.slice(0, 2).map(([id]) => [id, 2]),
  );
  return {
    'a tenth of services-100k': { ms: Math.round(tenth) },
    'services-100k': { ms: Math.round(whole), ratio: rounded(whole / tenth, 1), target: verdict(whole <= tenth * 10) },
    'ten times its pods': {
      ms: Math.round(tenfold),
      ratio: rounded(tenfold / whole, 1),
      target: verdict(tenfold <= whole * 10),
    },
    [`plain first-fit of it ($${rounded(plain.result)})`]: {
      ms: Math.round(plain.ms),
      ratio: rounded(plain.ms / whole, 1),
    },
    '100 pods beside 5,000 nodes': { ms: Math.round(beside), target: verdict(beside < 500) },
    'four pods': { ms: rounded(time(few, 201), 2) },
  };
}

export async function run({ dataDir }: { dataDir?: string }) {
  if (!dataDir) return console.log('The planner benchmark needs a data folder: see docs/benchmarks.md.');
  const reference: Reference = JSON.parse(readFileSync(join(dataDir, 'reference.json'), 'utf8'));
  const inputs = new Map<string, PlanInput>();
  for (const name of [...Object.keys(reference), 'constrained-20k']) {
    inputs.set(name, (await readPlanInput(filesOf(dataDir, name))).input);
  }
  console.log('Cost, in USD per hour');
  console.table(Object.fromEntries([...inputs].map(([name, input]) => [name, costRow(input, reference[name])])));
  console.log('The planner alone, warm, as the median of several runs');
  console.table(speedRows(inputs.get('services-100k') as PlanInput, inputs.get('constrained-20k') as PlanInput));
  if (!existsSync(CLI)) return console.log('Run `npm run build` to time the whole process too.');
  console.log('joiner plan as a whole process, as the median of three runs');
  console.table({
    'services-100k': processRow(dataDir, 'services-100k', 400),
    'constrained-20k': processRow(dataDir, 'constrained-20k'),
  });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) await run({ dataDir: process.argv[2] });
