import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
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
const REPORT_USE = `data:text/javascript,process.on('exit',()=>{const u=process.resourceUsage();console.error('maxRSS',u.maxRSS,'cpuMicroseconds',u.userCPUTime+u.systemCPUTime)})`;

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

/** The reference costs are of VMs alone. */
function withoutExtras(input: PlanInput): PlanInput {
  const pools = input.pools.map((pool) => ({
    ...pool,
    instanceTypes: pool.instanceTypes.map((type) => ({ ...type, extras: [] })),
  }));
  return { ...input, pools };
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

/** Gives stderr, which ends with what the process used. */
function runCli({ filename, skus, prices, location }: ReturnType<typeof filesOf>) {
  const args = ['plan', '-f', ...filename, '--skus', skus, '--prices', prices, '--location', location, '-o', 'json'];
  const { status, stderr } = spawnSync(process.execPath, ['--import', REPORT_USE, CLI, ...args], {
    maxBuffer: 2 ** 28,
  });
  if (status !== 0) throw new Error(`joiner plan failed: ${stderr}`);
  return String(stderr);
}

function processRow(dataDir: string, workload: string, mostMegabytes = Number.POSITIVE_INFINITY) {
  const { result, ms } = timed(() => runCli(filesOf(dataDir, workload)), 3);
  const megabytes = Math.round(Number(/maxRSS (\d+)/.exec(result)?.[1]) / 1024);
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

/** Deployments of two pods, all unlike, in the pool of a workload. */
function manyDeployments(dataDir: string, count: number, podSpec: (app: string) => object) {
  const { items } = JSON.parse(readFileSync(join(dataDir, 'workloads', 'services-20.json'), 'utf8'));
  const deployments = Array.from({ length: count }, (_, at) => {
    const labels = { app: `service-${at}` };
    const requests = { cpu: `${50 + ((at * 37) % 1950)}m`, memory: `${64 + ((at * 101) % 4032)}Mi` };
    const containers = [{ name: 'main', image: 'app', resources: { requests } }];
    const template = { metadata: { labels }, spec: { containers, ...podSpec(labels.app) } };
    const spec = { replicas: 2, selector: { matchLabels: labels }, template };
    return { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: labels.app }, spec };
  });
  return [...items.filter(({ kind }: { kind: string }) => kind !== 'Deployment'), ...deployments];
}

/** In processor seconds, which other work on the machine disturbs least. */
async function manyShapesRow(dataDir: string, objects: object[]) {
  const folder = mkdtempSync(join(tmpdir(), 'joiner-bench-'));
  try {
    const files = { ...filesOf(dataDir, ''), filename: [join(folder, 'workloads.json')] };
    writeFileSync(files.filename[0] as string, JSON.stringify(objects));
    const { input } = await readPlanInput(files);
    const started = process.cpuUsage();
    const { nodes, unplaced } = plan(input);
    const { user, system } = process.cpuUsage(started);
    const wholeProcess = rounded(Number(/cpuMicroseconds (\d+)/.exec(runCli(files))?.[1]) / 1e6, 1);
    const planner = rounded((user + system) / 1e6, 1);
    return { nodes: nodes.length, planner, wholeProcess, target: verdict(unplaced.length === 0 && wholeProcess < 5) };
  } finally {
    rmSync(folder, { recursive: true });
  }
}

function zoneSpread(app: string) {
  const constraint = { topologyKey: 'topology.kubernetes.io/zone', maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule' };
  return { topologySpreadConstraints: [{ ...constraint, labelSelector: { matchLabels: { app } } }] };
}

export async function run({ dataDir }: { dataDir?: string }) {
  if (!dataDir) return console.log('The planner benchmark needs a data folder: see docs/benchmarks.md.');
  const reference: Reference = JSON.parse(readFileSync(join(dataDir, 'reference.json'), 'utf8'));
  const inputs = new Map<string, PlanInput>();
  for (const name of [...Object.keys(reference), 'constrained-20k']) {
    inputs.set(name, (await readPlanInput(filesOf(dataDir, name))).input);
  }
  console.log('Cost of the VMs alone, in USD per hour');
  console.table(
    Object.fromEntries([...inputs].map(([name, input]) => [name, costRow(withoutExtras(input), reference[name])])),
  );
  console.log('The planner alone, warm, as the median of several runs');
  console.table(speedRows(inputs.get('services-100k') as PlanInput, inputs.get('constrained-20k') as PlanInput));
  if (!existsSync(CLI)) return console.log('Run `npm run build` to time the whole process too.');
  console.log('joiner plan as a whole process, as the median of three runs');
  console.table({
    'services-100k': processRow(dataDir, 'services-100k', 400),
    'constrained-20k': processRow(dataDir, 'constrained-20k'),
  });
  console.log('Many shapes, in processor seconds');
  console.table({
    '10,000 Deployments, each with a zone spread': await manyShapesRow(
      dataDir,
      manyDeployments(dataDir, 10_000, zoneSpread),
    ),
    '20,000 plain Deployments': await manyShapesRow(
      dataDir,
      manyDeployments(dataDir, 20_000, () => ({})),
    ),
  });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) await run({ dataDir: process.argv[2] });
