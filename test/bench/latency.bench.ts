// From the close of the batch window to the VM request, for one pod, through the built bundle and the real SDKs.
import { setImmediate } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { MemoryCluster } from '../../local/cluster/memory-cluster.ts';
import { seededRandom } from '../../local/seeded-random.ts';
import { systemClock as clock } from '../../shared/base/clock.ts';
import { HOUR, MINUTE, SECOND } from '../../shared/base/time.ts';
import { aDeployment } from '../simulation/support/workloads.ts';
import { eventually } from '../support/eventually.ts';
import { startWiredWorld } from '../support/wired-world.ts';
import { aService, PODS_PER_NODE, poolOfOneSize } from './scale-world.ts';

const TRIALS = 5;
/** Longer than the longest batch window, so that each pod gets a batch of its own. */
const BETWEEN_TRIALS = 11 * SECOND;
const STAGES = [
  'forwarder: build and publish',
  'deliver, store the cut, plan',
  'commit and announce',
  'deliver, token, NIC request',
  'VM request',
];

function* fullNodes(count) {
  const room = { cpu: '7820m', memory: '28Gi', pods: '110' };
  const status = { capacity: room, allocatable: room, conditions: [{ type: 'Ready', status: 'True' }] };
  for (let node = 0; node < count; node++) {
    const nodeName = `node-${node}`;
    yield {
      apiVersion: 'v1',
      kind: 'Node',
      metadata: { name: nodeName, labels: { 'kubernetes.io/hostname': nodeName } },
      status,
    };
    const app = `service-${node % (count / 5)}`;
    const { metadata, spec } = aService(app, 0).spec.template;
    const ownerReferences = [{ apiVersion: 'example.com/v1', kind: 'Service', name: app, uid: app, controller: true }];
    for (let pod = 0; pod < PODS_PER_NODE; pod++) {
      const own = { ...metadata, ownerReferences, namespace: 'default', name: `${nodeName}-${pod}` };
      yield { apiVersion: 'v1', kind: 'Pod', metadata: own, spec: { ...spec, nodeName }, status: { phase: 'Running' } };
    }
  }
}

/** Pages from memory would never let a timer run, and on a busy machine the forwarder's lease would lapse as it lists. */
function pauseBetweenPages(api) {
  const listPages = api.listPages.bind(api);
  api.listPages = async function* (...args) {
    let pages = 0;
    for await (const page of listPages(...args)) {
      if (pages++ > 0) await setImmediate();
      yield page;
    }
  };
}

async function measureAt(nodes) {
  const cluster = new MemoryCluster({ clock, random: seededRandom(1) });
  cluster.apply([
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'joiner' } },
    ...poolOfOneSize(),
    ...fullNodes(nodes),
  ]);
  pauseBetweenPages(cluster.api);
  const world = await startWiredWorld({ plane: cluster, azure: { vmStartMs: HOUR } });
  const seen = [];
  world.broker.onSend(({ properties, body }) => seen.push({ what: properties.type, at: clock.now(), body }));
  world.azure.intercept(({ method, path }) => {
    if (method === 'PUT') seen.push({ what: path.split('/').at(-2), at: clock.now() });
    return undefined;
  });
  await eventually(() => world.broker.counts.byType.has('cut.part'), { timeoutMs: 15 * MINUTE });
  const trials = [];
  // The first is not counted: it loads the SDKs and the catalogue.
  for (let trial = 0; trial <= TRIALS; trial++) {
    await clock.sleep(BETWEEN_TRIALS);
    seen.length = 0;
    cluster.apply([aDeployment(`wanted-${trial}`, 1, '6')]);
    await eventually(() => seen.some(({ what }) => what === 'virtualMachines'), { timeoutMs: 120 * SECOND });
    const planned = Date.parse(world.logged.findLast(({ event }) => event === 'plan').time);
    const cut = seen.findLast(({ what, at }) => what === 'cut.part' && at <= planned);
    const after = (what) => seen.find((each) => each.what === what && each.at >= planned).at;
    const times = [
      JSON.parse(cut.body).data.takenAt,
      cut.at,
      planned,
      after('claim.planned'),
      after('networkInterfaces'),
      after('virtualMachines'),
    ];
    trials.push([...STAGES.map((_, stage) => times[stage + 1] - times[stage]), times.at(-1) - times[0]]);
  }
  await world.stop();
  const median = (column) =>
    trials
      .slice(1)
      .map((times) => times[column])
      .sort((a, b) => a - b)[Math.floor(TRIALS / 2)];
  return Object.fromEntries([...STAGES, 'in all'].map((stage, column) => [stage, median(column)]));
}

export async function run(sizes = [500, 5000]) {
  for (const nodes of sizes) console.log(`${nodes} nodes, median of ${TRIALS}, in ms:`, await measureAt(nodes));
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  await run(process.argv[2] ? [Number(process.argv[2])] : undefined);
  process.exit(0);
}
