// One extreme but valid object beside a healthy cluster. One seed decides which, how extreme, and when it comes.
import { seededRandom } from '../../../local/seeded-random.ts';
import { VirtualWorld } from '../../../local/virtual-world.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { HOUR, MINUTE, SECOND } from '../../../shared/base/time.ts';
import { listAll } from '../../../shared/ports/kubernetes.ts';
import { BATCH_ODDITIES } from './odd-batch.ts';
import { isIn, longName, many, mapOf, oddPods } from './odd-parts.ts';
import { aClass, aDeployment, aPool } from './workloads.ts';

/** How much later than in the same run without the odd object the healthy pods may start. */
const MARGIN = 20 * SECOND;
const GIVE_UP_AFTER = 10 * MINUTE;

const required = (rule) => ({ requiredDuringSchedulingIgnoredDuringExecution: rule });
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
 * `told` is a field that an event must name, if the object has to be set aside. One that `isFree` must
 * have an event, and change no purchase.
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
  'a DaemonSet that fits nowhere': ({ pick }) => ({
    objects: [asDaemonSet(oddPods({}, pick(['1000', '1e308'])))],
    isFree: true,
  }),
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
  'a pool with more labels than a VM can be given': ({ upTo }) => ({
    objects: oddPool({ metadata: { labels: mapOf(1000 + upTo(1000), (index) => [`k${index}`, 'x'.repeat(63)]) } }),
    told: 'spec.template.metadata.labels',
    isFree: true,
  }),
  'a DaemonSet that asks for huge pages': () => ({
    objects: [asDaemonSet(withResources({ requests: { cpu: '10m' }, limits: { 'hugepages-2Mi': '1Gi' } }))],
    told: 'hugepages-2Mi',
    isFree: true,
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
  ...BATCH_ODDITIES,
  'a DaemonSet that fits only large sizes': ({ pick }) => ({
    objects: [asDaemonSet(pick([oddPods({}, '50'), oddPods({}, '0', '300Gi')]))],
    told: 'resources.requests',
    isFree: true,
  }),
  'a DaemonSet with many rules': ({ pick, upTo }) => {
    const key = (index) => `example.com/k${index}`;
    const term = (index) => ({ topologyKey: key(index), labelSelector: { matchLabels: { app: 'none' } } });
    const spec = pick([
      { affinity: { podAntiAffinity: required(many(upTo(2000), term)) } },
      {
        affinity: {
          nodeAffinity: required({
            nodeSelectorTerms: many(upTo(2000), (index) => ({ matchExpressions: [isIn(key(index), 'v')] })),
          }),
        },
      },
      {
        containers: [
          { name: 'c', image: 'pause', resources: { limits: mapOf(upTo(2000), (index) => [key(index), '1']) } },
        ],
      },
    ]);
    return { objects: [asDaemonSet(oddPods(spec))] };
  },
  'a DaemonSet whose pods never start': ({ pick }) => ({
    objects: [
      asDaemonSet(
        oddPods(
          pick([
            { schedulingGates: [{ name: 'example.com/never' }] },
            { schedulerName: 'absent' },
            { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'absent' } }] },
            { resourceClaims: [{ name: 'gpu', resourceClaimTemplateName: 'absent' }] },
          ]),
        ),
      ),
    ],
  }),
  'many values of an open label': ({ upTo }) => {
    const [pool, pods] = oddPool({ requirements: [{ key: 'example.com/rack', operator: 'Exists' }] });
    const values = many(upTo(20_000), (index) => `r${index}`);
    Object.assign(pods.spec.template.spec, {
      affinity: {
        nodeAffinity: required({ nodeSelectorTerms: [{ matchExpressions: [isIn('example.com/rack', ...values)] }] }),
      },
      topologySpreadConstraints: [
        {
          topologyKey: 'example.com/rack',
          maxSkew: 1,
          whenUnsatisfiable: 'DoNotSchedule',
          labelSelector: pods.spec.selector,
        },
      ],
    });
    return { objects: [pool, pods] };
  },
  'a pod with vast numbers': ({ pick }) => {
    const spread = {
      topologyKey: 'kubernetes.io/hostname',
      whenUnsatisfiable: 'DoNotSchedule',
      labelSelector: { matchLabels: { app: 'odd' } },
    };
    const bound = { key: 'karpenter.azure.com/sku-cpu', operator: pick(['Gt', 'Lt']), values: ['9223372036854775807'] };
    const spec = pick([
      { topologySpreadConstraints: [{ ...spread, maxSkew: 1, minDomains: 2 ** 31 - 1 }] },
      { affinity: { nodeAffinity: required({ nodeSelectorTerms: [{ matchExpressions: [bound] }] }) } },
      { terminationGracePeriodSeconds: 2 ** 62, activeDeadlineSeconds: 2 ** 31 - 1 },
      { tolerations: [{ operator: 'Exists', effect: 'NoExecute', tolerationSeconds: -(2 ** 62) }] },
      { overhead: { cpu: '1e308' } },
    ]);
    return { objects: [oddPods(spec)] };
  },
  'a pod with long references': ({ pick, upTo }) => {
    const name = 'é'.repeat(upTo(200_000));
    const { template } = oddPods().spec;
    const owner = { apiVersion: 'example.com/v1', kind: 'Odd', name, uid: 'odd', controller: true };
    const [metadata, spec] = pick([
      [{ ownerReferences: [owner] }, {}],
      [{ annotations: { 'scheduling.k8s.io/group-name': name.slice(0, 100_000) } }, {}],
      [
        {},
        { volumes: many(3, (index) => ({ name: `v${index}`, persistentVolumeClaim: { claimName: index + name } })) },
      ],
    ]);
    return {
      objects: [
        {
          apiVersion: 'v1',
          kind: 'Pod',
          metadata: { name: 'odd', namespace: 'default', ...metadata },
          spec: { ...template.spec, ...spec },
        },
      ],
    };
  },
  'an overlay with vast numbers': ({ pick }) => {
    const spec = pick([
      { price: pick(['0', '9'.repeat(60)]) },
      { priceAdjustment: pick(['-100%', `+${'9'.repeat(60)}%`, `-${'9'.repeat(60)}`]) },
      { capacity: { 'example.com/dongle': pick(['1e308', '1n']) } },
      { capacity: mapOf(2000, (index) => [`example.com/r${index}`, '1']) },
    ]);
    const requirements = [isIn('karpenter.azure.com/sku-family', 'E')];
    return {
      objects: [
        {
          apiVersion: 'karpenter.sh/v1alpha1',
          kind: 'NodeOverlay',
          metadata: { name: 'odd' },
          spec: { requirements, ...spec },
        },
      ],
    };
  },
  'a node with vast numbers': ({ pick, upTo }) => {
    const amounts = { cpu: pick(['1e308', '1n']), memory: '8Ei', pods: '9223372036854775807' };
    const labels = mapOf(pick([1, upTo(4000)]), (index) => [longName(index), 'x']);
    const spec = { taints: [{ key: 'example.com/odd', effect: 'NoSchedule' }] };
    const status = { capacity: amounts, allocatable: amounts, conditions: [{ type: 'Ready', status: 'True' }] };
    return { objects: [{ apiVersion: 'v1', kind: 'Node', metadata: { name: 'odd', labels }, spec, status }] };
  },
  'a storage class with many zones': ({ upTo, pick }) => {
    const values = many(upTo(30_000), (index) => `zone-${index}`);
    const volumeClaimTemplate = { spec: { storageClassName: 'odd', accessModes: ['ReadWriteOnce'] } };
    const storageClass = {
      apiVersion: 'storage.k8s.io/v1',
      kind: 'StorageClass',
      metadata: { name: 'odd' },
      provisioner: pick(['disk.csi.azure.com', 'kubernetes.io/no-provisioner']),
      volumeBindingMode: 'WaitForFirstConsumer',
      allowedTopologies: [{ matchLabelExpressions: [{ key: 'topology.kubernetes.io/zone', values }] }],
    };
    const volumes = many(upTo(300), (index) => ({ name: `v${index}`, ephemeral: { volumeClaimTemplate } }));
    return { objects: [storageClass, oddPods({ volumes })] };
  },
  'a corrupt cut': ({ pick }) => ({
    isLate: true,
    async act(world) {
      const { store } = world;
      const { container, etag: _etag, ...item } = store.items().find(({ kind }) => kind === 'cut-part');
      await store.upsert(container, {
        ...item,
        value: { ...item.value, payload: pick(['', 'AAAA', item.value.payload.slice(0, -40)]) },
      });
      world.restartFunctions();
    },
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
  const sizes = world.azure
    .inventory()
    .vms.map(({ size }) => size)
    .sort()
    .join(', ');
  world.host.stop();
  return { waits, sizes, events, skipped, deadLetters: world.broker.deadLetters().length };
}

const healthyRuns = new Map();

export async function tryOddObject(seed) {
  const random = seededRandom(`odd-${seed}`);
  const pick = (values) => values[random.below(values.length)];
  const upTo = (most) => Math.round(most / 10 + random.below(most - most / 10));
  const kinds = Object.keys(ODDITIES);
  const kind = kinds[seed % kinds.length];
  const oddity = ODDITIES[kind]({ pick, upTo });
  const worldSeed = random.below(3);
  if (!healthyRuns.has(worldSeed)) healthyRuns.set(worldSeed, await run(worldSeed));
  const healthy = healthyRuns.get(worldSeed);
  const { waits, sizes, events, skipped, deadLetters } = await run(
    worldSeed,
    oddity,
    oddity.isLate ?? pick([false, true]),
  );

  const violations = [];
  for (const [wave, wait] of waits.entries()) {
    const usual = healthy.waits[wave];
    if (wait > Math.min(usual + MARGIN, GIVE_UP_AFTER / 2))
      violations.push(`wave ${wave + 1} waited ${wait / SECOND} s, not ${usual / SECOND}`);
  }
  if (oddity.isFree && sizes !== healthy.sizes) violations.push(`it bought ${sizes}, not ${healthy.sizes}`);
  if (oddity.isFree && events.length === 0) violations.push('no event names it');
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
