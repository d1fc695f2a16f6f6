// One extreme but valid object beside a healthy cluster. One seed decides which, how extreme, and when it comes.
import { seededRandom } from '../../../local/seeded-random.ts';
import { VirtualWorld } from '../../../local/virtual-world.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { HOUR, MINUTE, SECOND } from '../../../shared/base/time.ts';
import { listAll } from '../../../shared/ports/kubernetes.ts';
import { aClass, aDeployment, aPool } from './workloads.ts';

/** How much later than in the same run without the odd object the healthy pods may start. */
const MARGIN = 20 * SECOND;
const GIVE_UP_AFTER = 10 * MINUTE;

const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const mapOf = (count, entry) => Object.fromEntries(many(count, entry));
const longName = (index) => `${'a'.repeat(60)}.${'b'.repeat(60)}.example.com/name-${index}`;
const isIn = (key, ...values) => ({ key, operator: 'In', values });
const oddPods = (spec = {}, cpu = '100m', memory = '100Mi') => aDeployment('odd', 2, cpu, memory, spec);
const withResources = (resources, count = 1) =>
  oddPods({ containers: many(count, (index) => ({ name: `c${index}`, image: 'pause', resources })) });

function withPodLabels(labels, object = oddPods()) {
  Object.assign(object.spec.template.metadata.labels, labels);
  return object;
}

function asDaemonSet({ metadata, spec: { selector, template } }) {
  return { apiVersion: 'apps/v1', kind: 'DaemonSet', metadata, spec: { selector, template } };
}

/** A pool for the odd pods alone, with a class of its own if it is given one. */
function oddPool({ metadata = {}, classSpec = undefined, ...spec } = {}) {
  const taint = { key: 'example.com/odd', effect: 'NoSchedule' };
  const pool = aPool('odd', { ...spec, template: { taints: [taint], ...spec.template } });
  Object.assign(pool.spec.template.metadata, metadata);
  const pods = oddPods({ tolerations: [taint], nodeSelector: { 'karpenter.sh/nodepool': 'odd' } });
  if (!classSpec) return [pool, pods];
  pool.spec.template.spec.nodeClassRef.name = 'odd';
  return [{ ...aClass(classSpec), metadata: { name: 'odd' } }, pool, pods];
}

function withVolume(terms) {
  const metadata = { name: 'odd', namespace: 'default' };
  const spec = { accessModes: ['ReadWriteOnce'], storageClassName: '' };
  const csi = { driver: 'disk.csi.azure.com', volumeHandle: 'odd' };
  return [
    {
      apiVersion: 'v1',
      kind: 'PersistentVolume',
      metadata: { name: 'odd' },
      spec: { ...spec, capacity: { storage: '8Ei' }, csi, nodeAffinity: { required: { nodeSelectorTerms: terms } } },
    },
    { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata, spec: { ...spec, volumeName: 'odd' } },
    oddPods({ volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'odd' } }] }),
  ];
}

/**
 * Each gives objects, or does something to the world. `upTo(n)` is between n / 10 and n, and `pick` chooses one.
 * `told` is a field that an event must name, if the object has to be set aside.
 */
export const ODDITIES = {
  'a quantity that overflows': ({ pick }) => {
    const amount = pick(['1e308', '9e307', '8Ei', '1e19', '1.7e308']);
    const requests = { [pick(['cpu', 'memory', 'ephemeral-storage'])]: amount };
    return { objects: [withResources({ requests }, pick([1, 3]))] };
  },
  'a quantity that underflows': ({ pick }) => ({
    objects: [oddPods({}, pick(['1n', '1e-300', '0']), pick(['1m', '0']))],
  }),
  'many resource names': ({ upTo }) => ({
    objects: [withResources({ limits: mapOf(upTo(2000), (index) => [`example.com/r${index}`, '1']) })],
  }),
  'many host ports': ({ upTo }) => {
    const ports = many(upTo(1000), (index) => ({ containerPort: index + 1, hostPort: index + 1 }));
    return { objects: [oddPods({ containers: [{ name: 'c', image: 'pause', ports }] })] };
  },
  'many scheduling gates': ({ upTo }) => ({
    objects: [oddPods({ schedulingGates: many(upTo(8000), (index) => ({ name: longName(index) })) })],
    told: 'spec.schedulingGates',
  }),
  'many labels': ({ upTo }) => ({
    objects: [withPodLabels(mapOf(upTo(8000), (index) => [longName(index), 'x']))],
    told: 'metadata.labels',
  }),
  'many tolerations': ({ upTo }) => ({
    objects: [oddPods({ tolerations: many(upTo(6000), (index) => ({ key: longName(index), operator: 'Exists' })) })],
    told: 'spec.tolerations',
  }),
  'many node terms': ({ upTo, pick }) => {
    const terms = many(upTo(2000), (index) => ({ matchExpressions: [isIn(`example.com/k${index}`, 'v')] }));
    const nodeAffinity = pick([
      { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: terms } },
      { preferredDuringSchedulingIgnoredDuringExecution: terms.map((preference) => ({ weight: 1, preference })) },
    ]);
    return { objects: [oddPods({ affinity: { nodeAffinity } })] };
  },
  'many spread rules': ({ upTo, pick }) => {
    const whenUnsatisfiable = pick(['DoNotSchedule', 'ScheduleAnyway']);
    const rule = (index) => ({
      topologyKey: `example.com/k${index}`,
      maxSkew: pick([1, 2 ** 31 - 1]),
      whenUnsatisfiable,
      labelSelector: {},
    });
    return { objects: [oddPods({ topologySpreadConstraints: many(upTo(1000), rule) })] };
  },
  'many missing volumes': ({ upTo }) => {
    const volume = (index) => ({ name: `v${index}`, persistentVolumeClaim: { claimName: `c${index}` } });
    return { objects: [oddPods({ volumes: many(upTo(5000), volume) })] };
  },
  'names that objects inherit': ({ pick }) => {
    const name = pick(['constructor', 'toString', 'valueOf']);
    return { objects: [withPodLabels({ [name]: name }, oddPods({ nodeSelector: pick([{}, { [name]: name }]) }))] };
  },
  'a DaemonSet that fits nowhere': ({ pick }) => ({ objects: [asDaemonSet(oddPods({}, pick(['1000', '1e308'])))] }),
  'a large DaemonSet': ({ upTo }) => ({
    objects: [
      asDaemonSet(
        withPodLabels(
          mapOf(upTo(6000), (index) => [longName(index), 'x']),
          oddPods({}, '0', '0'),
        ),
      ),
    ],
    told: 'metadata.labels',
  }),
  'a pool with a long annotation': ({ upTo }) => ({
    objects: oddPool({ metadata: { annotations: { 'example.com/config': 'é'.repeat(upTo(400_000)) } } }),
    told: 'spec.template.metadata.annotations',
  }),
  'a pool with many values': ({ upTo }) => {
    const sizes = many(upTo(30_000), (index) => `Standard_X${index}`);
    const requirements = [{ key: 'node.kubernetes.io/instance-type', operator: 'NotIn', values: sizes }];
    return { objects: oddPool({ requirements }), told: 'spec.template.spec.requirements' };
  },
  'a pool with vast numbers': ({ pick }) => ({
    objects: oddPool({
      limits: { cpu: pick(['1e308', '1n']) },
      template: { expireAfter: pick(['2562047h', '99999999999h']) },
    }),
  }),
  'a class with a long list': ({ upTo }) => ({
    objects: oddPool({
      classSpec: {
        kubelet: { allowedUnsafeSysctls: many(upTo(2000) + 3000, (index) => `net.${'a'.repeat(90)}${index}`) },
      },
    }),
  }),
  'a volume with many terms': ({ upTo }) => ({
    objects: withVolume(many(upTo(6000), (index) => ({ matchExpressions: [isIn(longName(index), 'v')] }))),
    told: 'terms',
  }),
  'a budget with a long selector': ({ upTo }) => ({
    objects: [
      {
        apiVersion: 'policy/v1',
        kind: 'PodDisruptionBudget',
        metadata: { name: 'odd', namespace: 'default' },
        spec: {
          minAvailable: 2 ** 31 - 1,
          selector: { matchLabels: mapOf(upTo(5000), (index) => [longName(index), 'x']) },
        },
      },
    ],
    told: 'selector',
  }),
  'a namespace with many labels': ({ upTo }) => ({
    objects: [
      {
        apiVersion: 'v1',
        kind: 'Namespace',
        metadata: { name: 'odd', labels: mapOf(upTo(6000), (index) => [longName(index), 'x']) },
      },
    ],
  }),
  'a damaged item': ({ pick }) => ({
    isLate: true,
    async act({ store }) {
      const { container, etag: _etag, ...item } = pick(store.items());
      await store.upsert(container, { ...item, value: pick([null, 'text', [1]]) });
    },
  }),
  "a wrong clock on the forwarder's node": ({ pick }) => ({
    act(_world, skew) {
      skew.by = pick([-1, 1]) * pick([150 * SECOND, 330 * SECOND, 30 * HOUR]);
    },
  }),
};

/** How long the healthy pods waited: some from the start, and more that come later. */
async function run(seed, { objects = [], act = undefined } = {}, isLate = false) {
  const world = new VirtualWorld({ seed });
  const { clock, cluster } = world;
  const skew = { by: 0 };
  const arrive = async () => {
    cluster.apply(objects);
    await act?.(world, skew);
  };
  const isRunning = ({ status }) => status?.phase === 'Running';
  async function waitFor(name, replicas) {
    cluster.apply([aDeployment(name, replicas, '1500m')]);
    const from = clock.now();
    const pods = () => listAll(cluster.api, Kinds.pod, { labelSelector: `app=${name}` });
    while (clock.now() - from < GIVE_UP_AFTER && (await pods()).filter(isRunning).length < replicas)
      await clock.advance(5 * SECOND);
    return clock.now() - from;
  }

  cluster.apply([aClass(), aPool()]);
  if (!isLate) await arrive();
  world.host.start();
  world.startForwarder({ clock: { now: () => clock.now() + skew.by, sleep: (...args) => clock.sleep(...args) } });
  const waits = [await waitFor('first', 4)];
  if (isLate) await arrive();
  await clock.advance(MINUTE);
  waits.push(await waitFor('second', 8));
  const events = (await listAll(cluster.api, Kinds.event)).filter(({ reason }) => reason === 'SetAside');
  const skipped = (await world.services.cuts.latest())?.skipped ?? [];
  world.host.stop();
  return { waits, events, skipped, deadLetters: world.broker.deadLetters().length };
}

const healthyWaits = new Map();

export async function tryOddObject(seed) {
  const random = seededRandom(`odd-${seed}`);
  const pick = (values) => values[random.below(values.length)];
  const upTo = (most) => Math.round(most / 10 + random.below(most - most / 10));
  const kinds = Object.keys(ODDITIES);
  const kind = kinds[seed % kinds.length];
  const oddity = ODDITIES[kind]({ pick, upTo });
  const worldSeed = random.below(3);
  if (!healthyWaits.has(worldSeed)) healthyWaits.set(worldSeed, (await run(worldSeed)).waits);
  const { waits, events, skipped, deadLetters } = await run(worldSeed, oddity, oddity.isLate ?? pick([false, true]));

  const violations = [];
  for (const [wave, wait] of waits.entries()) {
    const usual = healthyWaits.get(worldSeed)[wave];
    if (wait > Math.min(usual + MARGIN, GIVE_UP_AFTER / 2))
      violations.push(`wave ${wave + 1} waited ${wait / SECOND} s, not ${usual / SECOND}`);
  }
  if (deadLetters > 0) violations.push(`${deadLetters} messages were dead-lettered`);
  const untold = skipped.filter(({ name }) => !events.some(({ involvedObject }) => name.endsWith(involvedObject.name)));
  if (untold.length > 0) violations.push(`no event tells that ${untold[0].kind} ${untold[0].name} was set aside`);
  const vague = events.find(({ message }) => !message.includes(oddity.told ?? ''));
  if (vague) violations.push(`an event does not name ${oddity.told}: ${vague.message}`);
  return {
    seed,
    violations: violations.map((text) => `${kind}: ${text}`),
    faults: { [kind]: 1, 'set aside': Math.min(1, events.length) },
  };
}
