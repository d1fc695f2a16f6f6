import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { Kinds } from '../../shared/api/kinds.ts';
import { plan } from '../../shared/domain/planner/plan.ts';
import type { PlanPool } from '../../shared/domain/planner/types.ts';
import { ViewBuilder } from '../../shared/domain/view/view-builder.ts';
import { type KubeObject, listAll } from '../../shared/ports/kubernetes.ts';
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts';
import { eventually } from '../support/eventually.ts';
import { launchedNode } from '../support/plan-checker.ts';
import { DISK_DRIVER } from '../support/random-cluster.ts';
import { toolsOrSkip } from '../support/tools.ts';
import { ARCH, DISK_ZONE, GPU, HOSTNAME, inputOf, pool, rule, ZONE, ZONES } from '../unit/scheduling/records.ts';

interface Workload {
  app: string;
  replicas: number;
  spec?: object;
  container?: object;
  /** Gives each pod a bound disk in this zone. */
  diskIn?: string;
}

interface Case {
  name: string;
  workloads: Workload[];
  pool?: Partial<PlanPool> & Parameters<typeof pool>[0];
  nodes: number;
}

const cpu = (amount: string) => ({ resources: { requests: { cpu: amount } } });
const ofApp = (app: string, topologyKey: string) => ({ topologyKey, labelSelector: { matchLabels: { app } } });
const spreading = (topologyKey: string, fields = {}) => ({
  topologySpreadConstraints: [
    { ...ofApp('web', topologyKey), maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule', ...fields },
  ],
});
const required = (terms: object) => ({ requiredDuringSchedulingIgnoredDuringExecution: terms });
const web = (replicas: number, spec?: object, container?: object): Workload[] => [
  { app: 'web', replicas, spec, container },
];
const helper = (name: string, amount: string, fields = {}) => ({ name, image: 'pause', ...cpu(amount), ...fields });

const CASES: Case[] = [
  {
    name: 'sidecars-and-init',
    nodes: 2,
    workloads: web(2, { initContainers: [helper('proxy', '2', { restartPolicy: 'Always' }), helper('init', '3')] }),
  },
  { name: 'pod-level-requests', nodes: 2, workloads: web(2, cpu('5')) },
  {
    name: 'gpus',
    nodes: 3,
    pool: { sizes: [{ cpus: 2 }, { cpus: 4, gpus: 1 }] },
    workloads: web(3, {}, { resources: { limits: { [GPU]: '1' } } }),
  },
  {
    name: 'node-terms',
    nodes: 1,
    pool: { sizes: [{ cpus: 2 }, { cpus: 4 }, { cpus: 8, arch: 'arm64' }], requirements: [rule('tier', 'Exists')] },
    workloads: web(2, {
      affinity: {
        nodeAffinity: required({
          nodeSelectorTerms: [
            { matchExpressions: [rule(ZONE, 'In', 'z9')] },
            {
              matchExpressions: [
                rule('karpenter.azure.com/sku-cpu', 'Gt', '2'),
                rule(ARCH, 'NotIn', 'amd64'),
                rule('tier', 'In', 'gold'),
              ],
            },
          ],
        }),
      },
    }),
  },
  {
    name: 'taints',
    nodes: 1,
    pool: { taints: [{ key: 'team', effect: 'NoSchedule' }] },
    workloads: web(2, { tolerations: [{ key: 'team', operator: 'Exists' }] }),
  },
  { name: 'host-ports', nodes: 3, workloads: web(3, {}, { ports: [{ containerPort: 80, hostPort: 80 }] }) },
  { name: 'zone-spread', nodes: 3, workloads: web(9, spreading(ZONE, { minDomains: 3 })) },
  {
    name: 'usable-zones',
    nodes: 2,
    pool: { sizes: [{ cpus: 2, unavailableIn: ['z3'] }] },
    workloads: web(6, spreading(ZONE)),
  },
  { name: 'hostname-spread', nodes: 3, workloads: web(6, spreading(HOSTNAME, { maxSkew: 2, minDomains: 9 })) },
  {
    name: 'zone-anti-affinity',
    nodes: 3,
    workloads: web(3, { affinity: { podAntiAffinity: required([ofApp('web', ZONE)]) } }),
  },
  {
    name: 'repelled-by-another',
    nodes: 2,
    workloads: [
      ...web(1),
      { app: 'loner', replicas: 1, spec: { affinity: { podAntiAffinity: required([ofApp('web', HOSTNAME)]) } } },
    ],
  },
  {
    name: 'zone-affinity',
    nodes: 3,
    workloads: web(3, { affinity: { podAffinity: required([ofApp('web', ZONE)]) } }, cpu('7')),
  },
  {
    name: 'hostname-affinity',
    nodes: 2,
    workloads: [
      { app: 'cache', replicas: 2, spec: { affinity: { podAntiAffinity: required([ofApp('cache', HOSTNAME)]) } } },
      ...web(2, {
        affinity: {
          podAffinity: required([ofApp('cache', HOSTNAME)]),
          podAntiAffinity: required([ofApp('web', HOSTNAME)]),
        },
      }),
    ],
  },
  {
    name: 'relaxed-preferences',
    nodes: 1,
    workloads: web(5, {
      affinity: {
        podAntiAffinity: {
          preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, podAffinityTerm: ofApp('web', ZONE) }],
        },
      },
    }),
  },
  {
    name: 'disk-limits',
    nodes: 3,
    pool: { sizes: [{ cpus: 2, disks: 2 }] },
    workloads: [{ app: 'db', replicas: 5, diskIn: 'z2' }],
  },
  {
    name: 'zoneless-disk',
    nodes: 1,
    pool: { sizes: [{ cpus: 2, zones: [...ZONES, '0'] }] },
    workloads: [{ app: 'db', replicas: 1, diskIn: '' }],
  },
];

function diskObjects(namespace: string, name: string, zone: string) {
  const common = { accessModes: ['ReadWriteOnce'], storageClassName: '' };
  const volumeName = `${namespace}-${name}`;
  const volume = {
    ...common,
    capacity: { storage: '1Gi' },
    claimRef: { namespace, name },
    csi: { driver: DISK_DRIVER, volumeHandle: volumeName },
    nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: [rule(DISK_ZONE, 'In', zone)] }] } },
  };
  const claim = { ...common, volumeName, resources: { requests: { storage: '1Gi' } } };
  return [
    { apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: volumeName }, spec: volume },
    { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { namespace, name }, spec: claim },
  ];
}

/** Each case has a namespace and a pool of its own. Its pods are gated until all of its nodes are there. */
function objectsOf({ name: namespace, workloads }: Case) {
  const pods = workloads.flatMap(({ app, replicas, spec, container, diskIn }) =>
    Array.from({ length: replicas }, (_, at) => `${app}-${at}`).flatMap((name) => [
      ...(diskIn === undefined ? [] : diskObjects(namespace, name, diskIn)),
      {
        apiVersion: 'v1',
        kind: 'Pod',
        metadata: { namespace, name, labels: { app } },
        spec: {
          nodeSelector: { 'karpenter.sh/nodepool': namespace },
          schedulingGates: [{ name: 'example.com/wait' }],
          containers: [{ name: 'app', image: 'pause', ...cpu('100m'), ...container }],
          volumes: diskIn === undefined ? [] : [{ name: 'data', persistentVolumeClaim: { claimName: name } }],
          ...spec,
        },
      },
    ]),
  );
  return [
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } },
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { namespace, name: 'default' } },
    ...pods,
  ];
}

describe.runIf(toolsOrSkip('control-plane'))('the real scheduler, given the planned nodes', () => {
  let cluster: ControlPlane;
  const podsIn = (namespace: string) => listAll(cluster.admin, Kinds.pod, { namespace });
  const specOf = (pod: KubeObject) => pod.spec as { nodeName?: string };

  beforeAll(async () => {
    cluster = await startControlPlane();
    await cluster.apply(CASES.flatMap(objectsOf));
    await eventually(async () => {
      const claims = await listAll(cluster.admin, Kinds.persistentVolumeClaim);
      expect(claims).toMatchObject(claims.map(() => ({ status: { phase: 'Bound' } })));
    });
  });
  afterAll(() => cluster?.stop());

  async function inputFor({ name, pool: fields }: Case) {
    const builder = new ViewBuilder();
    for (const kind of [Kinds.persistentVolume, Kinds.persistentVolumeClaim]) {
      for (const object of await listAll(cluster.admin, kind)) builder.set(kind, object, 0);
    }
    for (const pod of await podsIn(name)) {
      const ungated = { ...pod, spec: { ...specOf(pod), schedulingGates: [] }, status: {} };
      builder.set(Kinds.pod, ungated, 0, { pending: true });
    }
    const { shapes, pending } = builder.build(0);
    const demand = Object.fromEntries(Object.entries(pending).map(([id, { count }]) => [id, count]));
    return inputOf([], { shapes, demand, pools: [pool({ ...fields, name })] });
  }

  async function createNode({ name, labels, taints, allocatable, diskLimit }: ReturnType<typeof launchedNode>) {
    const amounts = Object.entries(allocatable).map(([key, amount]) => [
      key,
      key === 'cpu' ? `${amount}m` : String(amount),
    ]);
    const now = new Date().toISOString();
    const conditions = [{ type: 'Ready', status: 'True', lastHeartbeatTime: now, lastTransitionTime: now }];
    const status = { capacity: Object.fromEntries(amounts), conditions };
    const drivers = [{ name: DISK_DRIVER, nodeID: name, allocatable: { count: diskLimit } }];
    await cluster.admin.create(Kinds.node, { metadata: { name, labels }, status });
    await cluster.admin.create(Kinds.csiNode, { metadata: { name }, spec: { drivers } });
    // Admission adds a not-ready taint, which this replaces.
    await cluster.admin.patch(Kinds.node, { name }, { spec: { taints } });
  }

  it.each(CASES)('binds every pod: $name', async (example) => {
    const { name: namespace } = example;
    const input = await inputFor(example);
    const { nodes, unplaced } = plan(input);
    expect([nodes.length, unplaced]).toEqual([example.nodes, []]);
    for (const [at, node] of nodes.entries())
      await createNode(launchedNode(input, node, node.choice, `${namespace}-${at}`));
    for (const { metadata } of await podsIn(namespace)) {
      await cluster.admin.patch(Kinds.pod, { namespace, name: metadata.name }, { spec: { schedulingGates: null } });
    }
    await eventually(
      async () => {
        const waiting = (await podsIn(namespace)).filter((pod) => !specOf(pod).nodeName);
        expect(waiting.map(({ status }) => status)).toEqual([]);
      },
      { timeoutMs: 30_000 },
    );
  });
});
