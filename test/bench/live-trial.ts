// The bill that a user would get: `joiner local` serves a real control plane while a workload arrives, and then halves.
// Every figure is read from the cluster. A node is billed while its Node exists, and an eviction is a pod that was
// created beyond the replicas asked for.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net';
import { loadavg, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { seededRandom } from '../../local/seeded-random.ts';
import { Kinds, type ResourceKind } from '../../shared/api/kinds.ts';
import { Label } from '../../shared/api/labels.ts';
import type { Kubernetes } from '../../shared/ports/kubernetes.ts';
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts';
import { eventually } from '../support/eventually.ts';

export const JOINER = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
/** After Joiner has found its pool ready. */
const WARM_UP_SECONDS = 5;
const LONGEST_FILL_SECONDS = 600;

export interface Trial {
  items;
  /** `--skus`, `--prices` and `--location`, with their values. */
  catalogue: string[];
  priceOf: Map<string, number>;
  lagMs: number;
  busyProcesses: number;
  /** How long to go on watching once every pod is bound. */
  watchSeconds: number;
  /** The length of the second phase, or 0 for none. */
  halvedSeconds: number;
  settings: string[];
  /** Where Joiner's narration goes. */
  log?: string;
}

const round = (value: number) => Math.round(value * 100) / 100;
const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

/** Delays every byte by half of the lag, each way. */
async function laggedRelay(port: number, lagMs: number): Promise<Server> {
  const relay = (from: Socket, to: Socket) => {
    from.setNoDelay().on('data', (chunk) => setTimeout(() => to.write(chunk), lagMs / 2));
    from.on('close', () => setTimeout(() => to.destroy(), lagMs)).on('error', () => {});
  };
  const server = createServer((client) => {
    const upstream = connect(port, '127.0.0.1');
    relay(client, upstream);
    relay(upstream, client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server;
}

class Observer {
  readonly sizes = new Map<string, string>();
  readonly isBound = new Map<string, boolean>();
  launches = 0;
  created = 0;
  failure: Error | undefined;
  readonly #end = new AbortController();

  constructor(private readonly api: Kubernetes) {
    this.#follow(Kinds.node, (type, { metadata }) => {
      if (type === 'ADDED') this.launches++;
      if (type === 'DELETED') this.sizes.delete(metadata.name);
      else this.sizes.set(metadata.name, metadata.labels[Label.instanceType]);
    });
    this.#follow(Kinds.pod, (type, { metadata, spec }) => {
      if (metadata.ownerReferences?.[0]?.kind !== 'ReplicaSet' && !this.isBound.has(metadata.uid)) return;
      if (type === 'ADDED') this.created++;
      if (type === 'DELETED' || metadata.deletionTimestamp) this.isBound.delete(metadata.uid);
      else this.isBound.set(metadata.uid, Boolean(spec.nodeName));
    });
  }

  stop() {
    this.#end.abort();
  }

  /** A busy API server drops a watch that falls behind, so it is resumed. One that cannot be would leave stale figures. */
  async #follow(kind: ResourceKind, note) {
    let version = '';
    for await (const page of this.api.listPages(kind)) version = page.resourceVersion;
    while (!this.#end.signal.aborted && !this.failure) {
      try {
        for await (const event of this.api.watch(kind, version, this.#end.signal)) {
          if (event.type === 'EXPIRED') this.failure = new Error(`The watch of ${kind.plural} was lost`);
          else if (event.type === 'BOOKMARK') version = event.resourceVersion;
          else {
            version = event.object.metadata.resourceVersion;
            note(event.type, event.object);
          }
        }
      } catch {
        await sleep(200);
      }
    }
  }
}

/** Reads the cluster once a second, until `isOver`. */
async function phase(seen: Observer, trial: Trial, wanted: number, change: () => Promise<unknown>, isOver) {
  const before = { launches: seen.launches, created: seen.created, pods: seen.isBound.size };
  const start = Date.now();
  const changed = change().catch((error) => {
    seen.failure ??= error;
  });
  const bills: number[] = [];
  let allBoundAt: number | undefined;
  let podSecondsWaiting = 0;
  for (let second = 1; !isOver(second, allBoundAt); second++) {
    await sleep(Math.max(0, start + 1000 * second - Date.now()));
    if (seen.failure) throw seen.failure;
    const bound = [...seen.isBound.values()].filter(Boolean).length;
    if (bound === wanted) allBoundAt ??= second;
    podSecondsWaiting += Math.max(0, wanted - bound);
    bills.push(sum([...seen.sizes.values()].map((size) => trial.priceOf.get(size) ?? Number.NaN)));
    if (second % 20 === 0) console.error(`  ${second} s: ${bound}/${wanted} bound, ${round(bills.at(-1))} an hour`);
  }
  await changed;
  return {
    allBoundAt,
    billWhenBound: allBoundAt && round(bills[allBoundAt - 1]),
    meanBill: round(sum(bills) / bills.length),
    peakBill: round(Math.max(...bills)),
    lastBill: round(bills.at(-1)),
    evictions: seen.created - before.created - Math.max(0, wanted - before.pods),
    launches: seen.launches - before.launches,
    podSecondsWaiting,
    lastNodes: seen.sizes.size,
    load: round(loadavg()[0]),
  };
}

async function startJoiner(plane: ControlPlane, trial: Trial, folder: string, relay: Server): Promise<ChildProcess> {
  const [kubeconfig, manifests] = [join(folder, 'kubeconfig'), join(folder, 'pool.json')];
  const lagged = `https://127.0.0.1:${(relay.address() as AddressInfo).port}`;
  writeFileSync(kubeconfig, readFileSync(plane.kubeconfig, 'utf8').replace(plane.server, lagged));
  const items = trial.items.filter(({ kind }) => kind !== 'Deployment');
  writeFileSync(manifests, JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  const settings = trial.settings.flatMap((setting) => ['--set', setting]);
  const words = ['local', '--kubeconfig', kubeconfig, '-f', manifests, ...trial.catalogue, ...settings];
  const log = trial.log ? openSync(trial.log, 'w') : 'ignore';
  return spawn(process.execPath, [JOINER, ...words], { stdio: ['ignore', log, log] });
}

async function fillAndHalve({ admin }: ControlPlane, seen: Observer, trial: Trial) {
  const deployments = trial.items.filter(({ kind }) => kind === 'Deployment');
  const full = deployments.map(({ spec }) => spec.replicas);
  const create = () => Promise.all(deployments.map((deployment) => admin.create(Kinds.deployment, deployment)));
  const fill = await phase(seen, trial, sum(full), create, (second, boundAt) =>
    boundAt === undefined ? second > LONGEST_FILL_SECONDS : second > boundAt + trial.watchSeconds,
  );
  if (trial.halvedSeconds === 0) return { fill };
  const random = seededRandom(1);
  const half = full.map((count) => sum(Array.from({ length: count }, () => random.below(2))));
  const scale = () =>
    Promise.all(
      deployments.map(({ metadata }, at) => admin.patch(Kinds.deployment, metadata, { spec: { replicas: half[at] } })),
    );
  return { fill, halved: await phase(seen, trial, sum(half), scale, (second) => second > trial.halvedSeconds) };
}

export async function runTrial(trial: Trial) {
  const folder = mkdtempSync(join(tmpdir(), 'joiner-live-'));
  const plane = await startControlPlane({ schedulerQps: 50 });
  const relay = await laggedRelay(Number(new URL(plane.server).port), trial.lagMs);
  const seen = new Observer(plane.admin);
  const children: ChildProcess[] = [];
  try {
    const joiner = await startJoiner(plane, trial, folder, relay);
    children.push(joiner);
    joiner.on('exit', () => {
      seen.failure ??= new Error('`joiner local` ended');
    });
    const isPoolReady = ['get', 'nodepools', '-o', 'jsonpath={.items[0].status.conditions[?(@.type=="Ready")].status}'];
    await eventually(async () => (await plane.kubectl(isPoolReady)) === 'True', { everyMs: 2000, timeoutMs: 180_000 });
    await sleep(WARM_UP_SECONDS * 1000);
    // Each ends by itself if this process dies.
    const spin = `while (process.ppid === ${process.pid}) for (let i = 0; i < 1e8; i++);`;
    for (let count = 0; count < trial.busyProcesses; count++) children.push(spawn(process.execPath, ['-e', spin]));
    return await fillAndHalve(plane, seen, trial);
  } finally {
    for (const child of children) child.kill('SIGKILL');
    seen.stop();
    relay.close();
    await plane.stop();
    rmSync(folder, { recursive: true });
  }
}
