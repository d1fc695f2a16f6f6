// The real Forwarder, in virtual time, on an API server that makes objects as they are asked for and holds none.
// Each size has a process of its own, so that the peak memory is the forwarder's and the runtime's alone.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { PassThrough } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { pino } from 'pino';
import { Forwarder } from '../../forwarder/forwarder.ts';
import { seededRandom } from '../../local/seeded-random.ts';
import { VirtualClock } from '../../local/virtual-clock.ts';
import { stableHash } from '../../shared/base/hash.ts';
import { HOUR, MINUTE, SECOND, toTimestamp } from '../../shared/base/time.ts';
import topology from '../../shared/events/topology.json' with { type: 'json' };
import { boundPod, container, node, ownedBy, pod, T0 } from '../unit/view/objects.ts';

const PODS_PER_NODE = 30;
const PODS_PER_WORKLOAD = 50;
const PAGE = 500;
const BURST = 10_000;
const TURNOVER_PER_SECOND = 20;
/** One to send, one for each filter, one to receive. */
const CREDITS_PER_MESSAGE = topology.subscriptions.length + 2;

function nodeNumber(index: number) {
  const name = `joiner-default-${index}`;
  const common = Array.from({ length: 30 }, (_, label) => [
    `karpenter.azure.com/label-${label}`,
    `${index % (label + 1)}`,
  ]);
  const labels = { ...Object.fromEntries(common), 'kubernetes.io/hostname': name };
  const providerID = `azure:///subscriptions/${stableHash(0, 32)}/resourceGroups/nodes/virtualMachines/${name}`;
  return node(name, {
    metadata: { labels, creationTimestamp: toTimestamp(T0 - index * SECOND) },
    spec: { providerID },
  });
}

function podNumber(index: number, nodes: number) {
  const workload = Math.floor(index / PODS_PER_WORKLOAD);
  const hash = stableHash(workload, 10);
  const requests = { cpu: `${100 + (workload % 20) * 50}m`, memory: `${128 * (1 + (workload % 16))}Mi` };
  const env = Array.from({ length: 15 }, (_, variable) => ({ name: `SETTING_${variable}`, value: hash.repeat(5) }));
  const keys = ['not-ready', 'unreachable'].map((name) => `node.kubernetes.io/${name}`);
  return boundPod(
    `service-${workload}-${hash}-${index}`,
    `joiner-default-${Number.parseInt(stableHash(index, 8), 16) % nodes}`,
    {
      metadata: {
        namespace: `team-${workload % 100}`,
        creationTimestamp: toTimestamp(T0 - index * SECOND),
        labels: { app: `service-${workload}`, 'pod-template-hash': hash },
        ...ownedBy('ReplicaSet', `service-${workload}-${hash}`),
      },
      spec: {
        containers: [container(requests, { env })],
        tolerations: keys.map((key) => ({ key, operator: 'Exists', effect: 'NoExecute', tolerationSeconds: 300 })),
        volumes: [
          { name: `kube-api-access-${index}`, projected: { sources: [{ serviceAccountToken: { path: 'token' } }] } },
        ],
      },
      status: {
        conditions: ['Initialized', 'Ready', 'ContainersReady', 'PodScheduled'].map((type) => ({
          type,
          status: 'True',
        })),
        containerStatuses: [{ name: 'app', resources: { requests }, containerID: `containerd://${index}` }],
      },
    },
  );
}

function generatedApi(nodes: number, clock: VirtualClock) {
  const events = new PassThrough({ objectMode: true });
  const lists = { Node: [nodes, nodeNumber], Pod: [nodes * PODS_PER_NODE, (index) => podNumber(index, nodes)] };
  const overTheWire = (value) => JSON.parse(JSON.stringify(value));
  let lease: object | undefined;
  const api = {
    serverTime: async () => clock.now(),
    serverVersion: async () => '1.34.3',
    servedVersions: async () => [],
    get: async () => lease,
    create: async (_, { metadata, spec }) => (lease = { metadata: { ...metadata, resourceVersion: '1' }, spec }),
    patch: async () => lease,
    async *listPages({ kind }) {
      const [count, make] = lists[kind] ?? [0];
      for (let from = 0; from <= count; from += PAGE) {
        const items = Array.from({ length: Math.min(PAGE, count - from) }, (_, offset) => make(from + offset));
        yield { items: overTheWire(items), resourceVersion: '1' };
      }
    },
    async *watch({ kind }, _, signal) {
      if (kind === 'Pod') yield* events;
      else await once(signal, 'abort');
    },
  };
  return { api, emit: (type, object) => events.write({ type, object: overTheWire(object) }) };
}

async function measure(nodes: number): Promise<void> {
  const clock = new VirtualClock(T0);
  const { api, emit } = generatedApi(nodes, clock);
  const sent = { messages: 0, bytes: 0 };
  const send = async (messages) => {
    sent.messages += messages.length;
    for (const { data } of messages.map(({ body }) => body)) sent.bytes += data.payload?.length ?? 0;
  };
  const settings = { cluster: 'bench', namespace: 'joiner', identity: 'bench' };
  const context = { kubernetes: api, publisher: { send }, clock, random: seededRandom(1), settings };
  const forwarder = new Forwarder({ ...context, log: pino({ level: 'warn' }) });

  async function phase(title: string, seconds: number, eachSecond = (_second: number) => {}): Promise<void> {
    Object.assign(sent, { messages: 0, bytes: 0 });
    const before = process.cpuUsage();
    for (let second = 0; second < seconds; second++) {
      eachSecond(second);
      await new Promise(setImmediate);
      await clock.advance(SECOND);
    }
    const { user, system } = process.cpuUsage(before);
    const credits = ((sent.messages * CREDITS_PER_MESSAGE) / seconds).toFixed(1);
    const cpu = ((user + system) / 1e6).toFixed(1);
    console.log(
      `  ${title}: ${sent.messages} messages, ${Math.round(sent.bytes / 1024)} KB, ${credits} credits/s, ${cpu} s of CPU`,
    );
  }

  console.log(`Forwarder: ${nodes} nodes, ${nodes * PODS_PER_NODE} pods. CPU includes making the objects.`);
  await phase('first minute, with the list', 60, (second) => {
    if (second === 0) void forwarder.run(new AbortController().signal);
  });
  await phase('an idle hour', HOUR / SECOND);
  await phase(`ten minutes of replacing ${TURNOVER_PER_SECOND} pods a second`, (10 * MINUTE) / SECOND, (second) => {
    for (let index = second * TURNOVER_PER_SECOND; index < (second + 1) * TURNOVER_PER_SECOND; index++) {
      emit('DELETED', podNumber(index, nodes));
      emit('ADDED', podNumber(nodes * PODS_PER_NODE + index, nodes));
    }
  });
  for (const rate of [500, 100, 20]) {
    await phase(`${BURST} pending pods, created at ${rate} a second`, BURST / rate, (second) => {
      for (let index = 0; index < rate; index++) emit('ADDED', pod(`burst-${rate}-${second}-${index}`));
    });
  }
  const { problems } = forwarder.status();
  if (problems.length > 0) throw new Error(`The forwarder ${problems.join(', ')}`);
  globalThis.gc?.();
  const [peak, live] = [process.resourceUsage().maxRSS / 1024, process.memoryUsage().heapUsed / 2 ** 20];
  console.log(`  peak memory: ${Math.round(peak)} MB, live heap: ${Math.round(live)} MB`);
}

const self = fileURLToPath(import.meta.url);

export async function run(_args: { dataDir?: string } = {}): Promise<void> {
  const deployment = readFileSync(new URL('../../infra/chart/templates/forwarder.yaml', import.meta.url), 'utf8');
  const chartFlags = /args: \[(.*), main\.js\]/.exec(deployment)[1].split(', ');
  const execArgv = [...process.execArgv, ...chartFlags, '--expose-gc'];
  for (const nodes of [500, 5000]) {
    const [code] = await once(fork(self, ['--nodes', String(nodes)], { execArgv }), 'exit');
    if (code !== 0) throw new Error(`The run with ${nodes} nodes failed`);
  }
}

if (process.argv[1] === self) await (process.argv[2] === '--nodes' ? measure(Number(process.argv[3])) : run());
