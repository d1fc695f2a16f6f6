// Small clusters with mixed rules, written as Kubernetes objects, and what to ask a scheduler about their plans.
import { seededRandom } from '../../local/seeded-random.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import type { PodShape } from '../../shared/domain/model/pod-shape.ts';
import type { ExistingNode, Plan, PlanInput } from '../../shared/domain/planner/types.ts';
import { ViewBuilder } from '../../shared/domain/view/view-builder.ts';
import { ARCH, DISK_ZONE, HOSTNAME, inputOf, node, pool, rule, SIZE, ZONE, ZONES } from '../unit/scheduling/records.ts';
import { existingNode, launchedNode } from './plan-checker.ts';
import type { CheckedNode } from './plan-checker-rules.ts';

export const DISK_DRIVER = 'disk.csi.azure.com';
const APPS = ['a', 'b', 'c'];
const RACKS = ['r1', 'r2'];
const TAINT = { key: 'team', effect: 'NoSchedule' as const };

function diceFor(seed: number) {
  const random = seededRandom(seed);
  const pick = <T>(...items: T[]) => items[random.below(items.length)] as T;
  const sometimes = <T>(oneIn: number, make: () => T) => (random.below(oneIn) === 0 ? make() : undefined);
  const several = <T>(least: number, most: number, make: (index: number) => T) =>
    Array.from({ length: least + random.below(most - least + 1) }, (_, index) => make(index));
  return { pick, sometimes, several };
}
type Dice = ReturnType<typeof diceFor>;

function randomRules({ pick, sometimes, several }: Dice, app: string) {
  const key = () => pick(ZONE, ZONE, HOSTNAME, HOSTNAME, 'rack');
  const selector = () => ({
    matchLabels: pick<object>({ app }, { app }, { app }, { app: pick(...APPS) }, { suite: 'all' }),
  });
  const term = () => ({ topologyKey: key(), labelSelector: selector() });
  const nodeRule = () =>
    pick(
      rule(ZONE, 'In', pick(...ZONES)),
      rule(ZONE, 'NotIn', pick(...ZONES)),
      rule('rack', 'In', pick(...RACKS)),
      rule(ARCH, 'In', pick('amd64', 'arm64')),
      rule(SIZE, 'NotIn', 'c2'),
    );
  const nodeTerm = () => ({ matchExpressions: [nodeRule()] });
  const podTerms = (oneIn: number) => ({
    requiredDuringSchedulingIgnoredDuringExecution: sometimes(oneIn, () => [term()]),
    preferredDuringSchedulingIgnoredDuringExecution: sometimes(6, () => [{ weight: 1, podAffinityTerm: term() }]),
  });
  const spreadOver = (topologyKey: string) => {
    const whenUnsatisfiable = pick('DoNotSchedule', 'DoNotSchedule', 'ScheduleAnyway');
    return {
      topologyKey,
      labelSelector: selector(),
      maxSkew: pick(1, 1, 2),
      whenUnsatisfiable,
      minDomains: whenUnsatisfiable === 'DoNotSchedule' ? sometimes(6, () => pick(2, 3, 4)) : undefined,
      nodeAffinityPolicy: sometimes(5, () => 'Ignore'),
      nodeTaintsPolicy: sometimes(3, () => 'Honor'),
    };
  };
  return {
    tolerations: sometimes(3, () => [{ key: TAINT.key, operator: 'Exists' }]),
    topologySpreadConstraints: sometimes(2, () => [...new Set(several(1, 2, key))].map(spreadOver)),
    affinity: {
      podAffinity: podTerms(6),
      podAntiAffinity: podTerms(4),
      nodeAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: sometimes(3, () => ({
          nodeSelectorTerms: several(1, 2, nodeTerm),
        })),
        preferredDuringSchedulingIgnoredDuringExecution: sometimes(6, () => [{ weight: 1, preference: nodeTerm() }]),
      },
    },
  };
}

function randomWorkload(dice: Dice, name: string) {
  const { pick, sometimes } = dice;
  const app = pick(...APPS);
  const resources = { requests: { cpu: pick('100m', '400m', '900m', '1500m', '3') } };
  const ports = sometimes(8, () => [{ containerPort: 80, hostPort: pick(80, 443) }]);
  const disk = sometimes(4, () => ({
    zone: pick(...ZONES),
    mode: pick('ReadWriteOnce', 'ReadWriteOnce', 'ReadWriteMany', 'ReadWriteOncePod'),
  }));
  const spec = { containers: [{ name: 'app', image: 'pause', resources, ports }], ...randomRules(dice, app) };
  return { name, labels: { app, suite: 'all' } as object, replicas: pick(1, 1, 2, 3, 4, 5), spec, disk };
}
type Workload = Omit<ReturnType<typeof randomWorkload>, 'spec'> & { spec: { containers: { resources: object }[] } };

/** Each pod has a `ReadWriteOnce` disk of its own. The replicas share one of any other mode. */
function claimOf({ name, disk }: Workload, index: number) {
  return disk?.mode === 'ReadWriteOnce' ? `${name}-${index}` : name;
}

function podOf(namespace: string, workload: Workload, index: number) {
  const { name, labels, spec, disk } = workload;
  const volumes = disk && [{ name: 'data', persistentVolumeClaim: { claimName: claimOf(workload, index) } }];
  return { metadata: { namespace, name: `${name}-${index}`, labels }, spec: { ...spec, volumes } };
}

function storageOf(namespace: string, workload: Workload) {
  const { disk, replicas } = workload;
  if (!disk) return [];
  const names = new Set(Array.from({ length: replicas }, (_, index) => claimOf(workload, index)));
  return [...names].flatMap((name) => {
    const common = { accessModes: [disk.mode], storageClassName: '' };
    const volumeName = `${namespace}-${name}`;
    const nodeAffinity = {
      required: { nodeSelectorTerms: [{ matchExpressions: [rule(DISK_ZONE, 'In', disk.zone)] }] },
    };
    const csi = { driver: DISK_DRIVER, volumeHandle: volumeName };
    const volume = { ...common, capacity: { storage: '1Gi' }, claimRef: { namespace, name }, csi, nodeAffinity };
    const claim = { ...common, volumeName, resources: { requests: { storage: '1Gi' } } };
    const annotations = { 'pv.kubernetes.io/bind-completed': 'yes' };
    return [
      { kind: Kinds.persistentVolume, object: { metadata: { name: volumeName }, spec: volume } },
      { kind: Kinds.persistentVolumeClaim, object: { metadata: { namespace, name, annotations }, spec: claim } },
    ];
  });
}

function randomPools({ pick, sometimes, several }: Dice) {
  return several(1, 2, (index) =>
    pool({
      name: `pool-${index}`,
      weight: pick(0, 0, 10),
      sizes: [
        { cpus: 2, disks: 2, zones: sometimes(4, () => ['z1', 'z2']) },
        pick({ cpus: 4, unavailableIn: sometimes(3, () => [pick(...ZONES)]) }, { cpus: 4, arch: 'arm64' }),
      ],
      taints: index > 0 ? pick([], [TAINT]) : [],
      ...pick({}, { labels: { rack: pick(...RACKS) } }, { requirements: [rule('rack', 'In', ...RACKS)] }),
    }),
  );
}

export function randomCluster(seed: number) {
  const dice = diceFor(seed);
  const { pick, sometimes, several } = dice;
  const namespace = `seed-${seed}`;
  const workloads: Workload[] = several(2, 4, (index) => randomWorkload(dice, `w${index}`));
  const ports = sometimes(4, () => [{ containerPort: 80, hostPort: 80 }]);
  const containers = [{ name: 'app', image: 'pause', resources: { requests: { cpu: '200m' } }, ports }];
  const nodeSelector = sometimes(3, () => ({ [ARCH]: 'amd64' }));
  const agent = {
    name: 'agent',
    labels: { suite: pick('all', 'none', 'none') },
    replicas: 0,
    spec: { containers, nodeSelector },
    disk: undefined,
  };
  const storage = workloads.flatMap((workload) => storageOf(namespace, workload));

  const builder = new ViewBuilder();
  for (const { kind, object } of storage) builder.set(kind, object, 0);
  builder.addTemplate({
    kind: 'DaemonSet',
    namespace,
    name: agent.name,
    replicas: 0,
    template: podOf(namespace, agent, 0),
  });
  for (const workload of workloads) {
    for (let index = 0; index < workload.replicas; index++) {
      const { metadata, spec } = podOf(namespace, workload, index);
      const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'StatefulSet', name: workload.name, controller: true }];
      builder.set(Kinds.pod, { metadata: { ...metadata, ownerReferences }, spec }, 0, { pending: true });
    }
  }
  const { shapes, pending, daemonSets } = builder.build(0);
  const demand = Object.fromEntries(Object.entries(pending).map(([id, { count }]) => [id, count]));
  const nodes = several(0, 2, (index): ExistingNode => {
    const [name, zone] = [`${namespace}-old-${index}`, pick(...ZONES)];
    const running = sometimes(2, () => pick(...Object.keys(demand).filter((id) => (demand[id] ?? 0) > 1)));
    if (running) demand[running] = (demand[running] ?? 0) - 1;
    const labels = { [HOSTNAME]: name, [DISK_ZONE]: zone, ...pick({}, { rack: pick(...RACKS) }) };
    return node(name, pick(1, 2, 4), zone, {
      labels,
      taints: pick([], [], [TAINT]),
      pods: running ? { [running]: 1 } : {},
      diskLimit: 2,
    });
  });
  return {
    namespace,
    storage,
    input: inputOf([], { shapes, demand, daemonSets, nodes, pools: randomPools(dice) }),
    /** The pod of a shape with this ordinal. */
    podOf: ({ workload }: PodShape, index: number) =>
      podOf(namespace, workloads.find(({ name }) => workload === `${namespace}/${name}`) ?? agent, index),
  };
}

export function nodesOfPlan(input: PlanInput, plan: Plan, prefix: string): CheckedNode[] {
  return [
    ...input.nodes.map((each) => existingNode(input, plan, each)),
    ...plan.nodes.map((each, index) => launchedNode(input, each, each.choice, `${prefix}-new-${index}`)),
  ];
}

/** One empty node of every kind that the pools allow. */
export function everyAllowedNode(input: PlanInput, prefix: string): CheckedNode[] {
  const kinds = input.pools.flatMap(({ name, instanceTypes, requirements }) =>
    (requirements[0]?.values?.map((rack) => ({ rack })) ?? [{}]).flatMap((labels) =>
      instanceTypes.flatMap((type) =>
        type.offerings
          .filter(({ unavailable }) => !unavailable)
          .map((offering) => ({ pool: name, labels, choice: { ...offering, instanceType: type.name } })),
      ),
    ),
  );
  return kinds.map((kind, index) =>
    launchedNode(
      input,
      { ...kind, pods: {}, fallbacks: [], requests: {}, reason: '' },
      kind.choice,
      `${prefix}-spare-${index}`,
    ),
  );
}

/** `SEEDS=500` asks for that many, and `FIRST_SEED` says where they start. */
export function seedsToRun(byDefault: number): number[] {
  const first = Number(process.env.FIRST_SEED ?? 1);
  return Array.from({ length: Number(process.env.SEEDS ?? byDefault) }, (_, index) => first + index);
}
