// Usage: tsx test/bench/realised-cost.bench.ts DATA_DIR [WORKLOAD[:PODS]] [1.33|1.34] [on|off] [BOOT_SECONDS]s
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { loadavg, tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { readOutcome } from '../../cli/local/outcome.ts';
import { readPlanInput } from '../../cli/plan/plan-input.ts';
import { seededRandom } from '../../local/seeded-random.ts';
import type { World } from '../../local/world.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { systemClock as clock } from '../../shared/base/clock.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import { isStarting } from '../../shared/domain/claims/claim.ts';
import { movablePods } from '../../shared/domain/demand/existing-nodes.ts';
import { totalCount } from '../../shared/domain/model/resources.ts';
import { plan } from '../../shared/domain/planner/plan.ts';
import { installChart } from '../support/chart.ts';
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts';
import { eventually } from '../support/eventually.ts';
import { serveWithRoles } from '../support/served-cluster.ts';

const TARGET = 1.03;
/** Far faster than Azure, so that the first nodes open while pods are still being created. */
const BOOT_SECONDS = 0.5;
const READY_OVER = 40 * SECOND;
const PATIENCE_PER_1000_PODS = 2 * MINUTE;
const LEAST_PATIENCE = 6 * MINUTE;

const WORKLOADS = ['alibaba-cpu', 'services-3k'];
const VERSIONS = ['1.34', '1.33'] as const;
const NOMINATION = ['on', 'off'];

interface Case {
  workload: string;
  version: (typeof VERSIONS)[number];
  nomination: string;
  bootSeconds: number;
}

/** Any word that names no version and no setting is a workload. */
function casesFor(words: string[]): Case[] {
  const among = <T extends string>(all: readonly T[]) => {
    const named = all.filter((each) => words.includes(each));
    return named.length > 0 ? named : all;
  };
  const boot = words.find((word) => /^\d+s$/.test(word));
  const bootSeconds = boot ? Number.parseInt(boot, 10) : BOOT_SECONDS;
  const workloads = words.filter((word) => ![...VERSIONS, ...NOMINATION, boot].includes(word));
  return (workloads.length > 0 ? workloads : WORKLOADS).flatMap((workload) =>
    among(VERSIONS).flatMap((version) =>
      among(NOMINATION).map((nomination) => ({ workload, version, nomination, bootSeconds })),
    ),
  );
}

/** Goes by the forwarder's cuts, since listing every pod again and again would slow what is measured. */
async function untilAllRun({ services }: World, pods: number, giveUpAt: number): Promise<void> {
  const [cuts, claims] = [services.cuts, services.claims];
  while (clock.now() < giveUpAt) {
    await clock.sleep(2 * SECOND);
    const view = await cuts.latest();
    const bound = view?.nodes.reduce((sum, node) => sum + totalCount(movablePods(node, view.shapes)), 0);
    if (bound === pods && !(await claims.listActive()).some(isStarting)) return;
  }
}

async function isAnyWaiting({ admin }: ControlPlane): Promise<boolean> {
  for await (const page of admin.listPages(Kinds.pod, { fieldSelector: 'status.phase!=Running', firstPageSize: 1 })) {
    if (page.items.length > 0) return true;
  }
  return false;
}

/** `services-3k:10000` is that workload with every Deployment scaled alike, to at least 10,000 pods. */
function readWorkload(dataDir: string, workload: string) {
  const [name, wanted] = workload.split(':');
  const { items } = JSON.parse(readFileSync(join(dataDir, 'workloads', `${name}.json`), 'utf8'));
  const specs = items.filter(({ kind }) => kind === 'Deployment').map(({ spec }) => spec);
  const pods = specs.reduce((sum, { replicas }) => sum + replicas, 0);
  for (const spec of specs) spec.replicas = Math.ceil((spec.replicas * Number(wanted ?? pods)) / pods);
  return items;
}

async function planFor(dataDir: string, items: object[]) {
  const folder = mkdtempSync(join(tmpdir(), 'joiner-workload-'));
  const file = join(folder, 'workload.json');
  writeFileSync(file, JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  const files = { skus: join(dataDir, 'skus-westeurope.json'), prices: join(dataDir, 'prices-westeurope.json') };
  const { input, catalogue } = await readPlanInput({ filename: [file], ...files, location: 'westeurope' }).finally(() =>
    rmSync(folder, { recursive: true }),
  );
  return { catalogue, planned: plan(input).costPerHour, pods: totalCount(input.demand) };
}

async function measure(dataDir: string, { workload, version, nomination, bootSeconds }: Case) {
  const items = readWorkload(dataDir, workload);
  const { catalogue, planned, pods } = await planFor(dataDir, items);
  // Hundreds of stand-ins' heartbeats would only take CPU from the scheduler.
  process.env.CP_CONTROLLER_ARGS = '--node-monitor-grace-period=1h';
  const plane = await startControlPlane({ version, schedulerQps: 50 }).finally(() => {
    delete process.env.CP_CONTROLLER_ARGS;
  });
  let stopWorld: (() => Promise<void>) | undefined;
  try {
    const random = seededRandom(clock.now());
    const { world, logged } = await serveWithRoles(plane, await installChart(plane), {
      catalogue,
      settings: { NOMINATE_PODS: String(nomination === 'on') },
      azure: { vmStartMs: bootSeconds * SECOND },
      nodes: { readyAfterMs: () => random.below(READY_OVER), renewLeases: false },
    });
    stopWorld = () => world.stop();
    const startedAt = clock.now();
    // Consolidation would hide the loss, and its search would share this one process with the opening of nodes.
    for (const { spec } of items.filter(({ kind }) => kind === 'NodePool'))
      spec.disruption = { consolidateAfter: 'Never' };
    await plane.apply(items);
    await untilAllRun(world, pods, startedAt + Math.max(LEAST_PATIENCE, (pods / 1000) * PATIENCE_PER_1000_PODS));
    world.host.stop();
    // What still waits after this shows in the figures.
    await eventually(async () => !(await isAnyWaiting(plane)), { timeoutMs: 10 * SECOND, everyMs: SECOND }).catch(
      () => {},
    );
    const outcome = await readOutcome({ ...world, services: { ...world.services, kubernetes: plane.admin } }, true);
    const claims = await world.services.claims.listLive();
    const gated = claims.map(({ readyAt = 0, openedAt = readyAt }) => openedAt - readyAt);
    const firstOpenedAt = Math.min(...claims.map(({ openedAt = Infinity }) => openedAt));
    const upFront = claims.filter(({ createdAt }) => createdAt < firstOpenedAt);
    const count = (event: string) => logged.filter((line) => line.event === event).length;
    const figures = {
      planned: Number(planned.toFixed(2)),
      realised: Number(outcome.costPerHour.toFixed(2)),
      ratio: Number((outcome.costPerHour / planned).toFixed(3)),
      meetsTarget: outcome.costPerHour <= TARGET * planned && outcome.pods.running === pods,
      ...outcome.pods,
      nodes: outcome.nodes.length,
      plans: count('plan'),
      // What was bought before any node opened, so before the scheduler could depart from a plan.
      boughtUpFront: Number(upFront.reduce((sum, { choice }) => sum + choice.price, 0).toFixed(2)),
      cutShort: count('nominations-cut-short'),
      longestOpeningSeconds: Math.max(...gated) / SECOND,
      seconds: Math.round((clock.now() - startedAt) / SECOND),
      load: Math.round(loadavg()[0] ?? 0),
    };
    return { workload, version, nomination, bootSeconds, ...figures };
  } finally {
    await Promise.resolve(stopWorld?.()).finally(plane.stop);
  }
}

/** What the cluster costs once kube-scheduler has placed every pod. `only` narrows the cases. */
export async function run({ dataDir, only = [] }: { dataDir?: string; only?: string[] }) {
  if (!dataDir) return console.log('The realised cost needs the data folder, so it was not measured.');
  const rows = [];
  for (const each of casesFor(only)) {
    rows.push(await measure(dataDir, each));
    console.error(JSON.stringify(rows.at(-1)));
  }
  console.table(rows);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  await run({ dataDir: process.argv[2], only: process.argv.slice(3) });
}
