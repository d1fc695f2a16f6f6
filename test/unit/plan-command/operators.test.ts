import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { readManifests } from '../../../cli/input/read-manifests.ts';
import { writeVerbatimYaml } from '../../../shared/base/verbatim-yaml.ts';
import {
  deployment,
  fileOf,
  folderOf,
  joiner,
  node,
  nodeClass,
  nodePool,
  ownedBy,
  pod,
  podSpec,
  problemsOf,
  smallCatalogue,
  stdinOf,
  workload,
} from '../input/harness.ts';

const read = (content) => readManifests(['-'], { stdin: stdinOf(content) });
const countsOf = async (content) =>
  Object.fromEntries((await read(content)).workloads.map(({ name, count }) => [name, count]));
const planned = async (input, ...flags) => (await joiner(['plan', '-f', '-', '-o', 'json', ...flags], input)).json();
const object = (type, spec, more = {}) => {
  const [kind, group] = type.split(' ');
  return { apiVersion: `${group}/v1`, kind, metadata: { name: 'x' }, spec, ...more };
};
const template = { spec: podSpec() };
const ray = {
  headGroupSpec: { template },
  workerGroupSpecs: [
    { groupName: 'cpu', replicas: 9, maxReplicas: 4, numOfHosts: 2, template },
    { groupName: 'gpu', replicas: '0', minReplicas: 1, template },
  ],
};
const job = (name, parallelism) => ({ name, template: { spec: { parallelism, template } } });
const scaledObject = (scaleTargetRef, minReplicaCount) =>
  object('ScaledObject keda.sh', { scaleTargetRef, minReplicaCount });

describe("other products' workloads", () => {
  it.each([
    ['RayCluster ray.io', ray, { 'x-head': 1, 'x-cpu': 8, 'x-gpu': 1 }],
    ['RayCluster ray.io', { ...ray, suspend: true }, {}],
    ['RayJob ray.io', { rayClusterSpec: ray }, { 'x-head': 1, 'x-cpu': 8, 'x-gpu': 1 }],
    ['RayJob ray.io', { clusterSelector: { a: 'b' }, submitterPodTemplate: template }, { 'x-submitter': 1 }],
    ['SparkApplication sparkoperator.k8s.io', { executor: { instances: 5 } }, { 'x-driver': 1, 'x-executor': 5 }],
    [
      'SparkApplication sparkoperator.k8s.io',
      { dynamicAllocation: { enabled: true, minExecutors: 3 } },
      { 'x-driver': 1, 'x-executor': 3 },
    ],
    ['JobSet jobset.x-k8s.io', { replicatedJobs: [{ ...job('w', 3), replicas: 2 }] }, { 'x-w': 6 }],
    [
      'PyTorchJob kubeflow.org',
      { pytorchReplicaSpecs: { Master: { template }, Worker: { replicas: 3, template } } },
      { 'x-master': 1, 'x-worker': 3 },
    ],
    ['TrainJob trainer.kubeflow.org', { runtimeRef: { name: 'torch' }, trainer: { numNodes: 4 } }, { 'x-node': 4 }],
    [
      'LeaderWorkerSet leaderworkerset.x-k8s.io',
      { replicas: 2, leaderWorkerTemplate: { size: 4, workerTemplate: template } },
      { 'x-leader': 2, 'x-worker': 6 },
    ],
    ['Rollout argoproj.io', { replicas: 50, template }, { x: 50 }],
    ['ScaledJob keda.sh', { minReplicaCount: 2, jobTargetRef: { parallelism: 3, template } }, { x: 6 }],
    ['Prometheus monitoring.coreos.com', { replicas: 2, shards: 3 }, { 'x-prometheus': 6 }],
  ])('counts the pods of a %s', async (type, spec, counts) => {
    expect(await countsOf(object(type, spec))).toEqual(counts);
  });

  it("works out a Spark pod's requests as Spark does", async () => {
    const spec = {
      type: 'Python',
      driver: { memory: '512m', coreRequest: '500m' },
      executor: { cores: 4, memory: '10g', gpu: { name: 'nvidia.com/gpu', quantity: 1 } },
    };
    const { workloads } = await read(object('SparkApplication sparkoperator.k8s.io', spec));
    expect(workloads.map(({ template }) => template.spec.containers[0].resources.requests)).toEqual([
      { cpu: '500m', memory: '896Mi' },
      { cpu: 4, memory: '14336Mi', 'nvidia.com/gpu': 1 },
    ]);
  });

  it("puts a TrainJob's resources into its runtime's template", async () => {
    const resourcesPerNode = { requests: { cpu: '6' } };
    const { workloads } = await read([
      object('TrainJob trainer.kubeflow.org', { runtimeRef: { name: 'x' }, trainer: { resourcesPerNode } }),
      object('ClusterTrainingRuntime trainer.kubeflow.org', {
        mlPolicy: { numNodes: 3 },
        template: { spec: { replicatedJobs: [job('node', 1)] } },
      }),
    ]);
    expect(workloads).toMatchObject([
      { count: 3, template: { spec: { containers: [{ resources: resourcesPerNode }] } } },
    ]);
  });

  it("raises a workload to its ScaledObject's minimum, even from zero", async () => {
    expect(await countsOf([scaledObject({ name: 'web' }, 30), deployment('web', 0)])).toEqual({ web: 30 });
    const rollout = object('Rollout argoproj.io', { workloadRef: { kind: 'Deployment', name: 'x' } });
    expect(await countsOf([scaledObject({ kind: 'Rollout', name: 'x' }, 7), rollout, deployment('x', 0)])).toEqual({
      x: 0,
      'x-rollout': 7,
    });
  });

  it('counts an object through what its operator has made, and not at all once it has ended', async () => {
    const made = ownedBy(workload('StatefulSet', 'prometheus-x', { replicas: 2 }), 'Prometheus', 'x');
    expect(await countsOf([object('Prometheus monitoring.coreos.com', { replicas: 2 }), made])).toEqual({
      'prometheus-x': 2,
    });
    expect(await countsOf([object('RayCluster ray.io', ray), ownedBy(pod('head'), 'RayCluster', 'x')])).toEqual({});
    const status = { conditions: [{ type: 'Completed', status: 'True' }] };
    expect(await countsOf(object('JobSet jobset.x-k8s.io', { replicatedJobs: [job('w', 3)] }, { status }))).toEqual({});
  });

  it('gives the line and the field of a mistake', async () => {
    const text =
      'apiVersion: ray.io/v1\nkind: RayCluster\nmetadata: { name: x }\nspec:\n  workerGroupSpecs:\n    - replicas: many\n';
    expect(await problemsOf(readManifests([fileOf('ray.yaml', text)]))).toEqual([
      expect.stringMatching(/^ray.yaml:6: RayCluster default\/x: spec.workerGroupSpecs\[0\]: replicas: must be a/),
      expect.stringMatching(/^ray.yaml:6: .*template: /),
      expect.stringMatching(/spec.headGroupSpec: template: /),
    ]);
  });

  it('names what it leaves out, and calls harmless only what is', async () => {
    const { notices } = await read([
      object('Cluster postgresql.cnpg.io', { resources: { requests: { cpu: 2 } } }),
      object('HelmRelease helm.toolkit.fluxcd.io', {}),
      object('Role rbac.authorization.k8s.io', {}),
      workload('Job', 'queued', { suspend: true }),
    ]);
    expect(notices.slice(0, 4)).toEqual([
      'Skipped what does not bear on nodes: Role (1).',
      expect.stringContaining('The pods of Cluster x are left out'),
      'Joiner does not read HelmRelease (1). Any effect on pods is left out.',
      expect.stringContaining('counts for no pods: Job default/queued'),
    ]);
  });

  it('refuses a folder with a kustomization, and gives the command', async () => {
    const folder = folderOf({ 'web.json': deployment('web', 2), 'prod/kustomization.yml': 'resources: [..]' });
    expect(await problemsOf(readManifests([folder]))).toEqual([
      expect.stringContaining('Run kubectl kustomize prod, '),
    ]);
  });
});

describe('nodes that no pod asks for', () => {
  const sized = (size) => [{ key: 'node.kubernetes.io/instance-type', operator: 'In', values: [size] }];
  const onDemand = { key: 'karpenter.sh/capacity-type', operator: 'In', values: ['on-demand'] };
  const fixed = [nodeClass(), nodePool({ replicas: 3 }, [...sized('Standard_D4s_v5'), onDemand])];
  const nodeClaim = (more = {}) => ({
    apiVersion: 'karpenter.sh/v1',
    kind: 'NodeClaim',
    metadata: { name: 'big' },
    spec: {
      nodeClassRef: fixed[1].spec.template.spec.nodeClassRef,
      requirements: [...sized('Standard_D8s_v5'), onDemand],
    },
    ...more,
  });

  it('buys the replicas that a pool lacks, and puts pods on them', async () => {
    const existing = node('old', 1, { 'karpenter.sh/nodepool': 'general' });
    const report = await planned([...fixed, existing, deployment('web', 4, podSpec({ cpu: 3 }))], ...smallCatalogue());
    expect(report.pods).toEqual({ onNewNodes: 2, onExistingNodes: 0, unschedulable: 2 });
    expect(report.nodes).toMatchObject([{ pricePerHour: 0.2, cpu: { requested: 3000 } }, { pricePerHour: 0.2 }]);
    expect(report.costPerHour).toBeCloseTo(0.4 + 2 * report.nodes[0].extrasPerHour);
    expect(report.lowerBoundPerHour).toBeCloseTo(report.costPerHour);
  });

  it('keeps them under a ceiling, and says what is lacking', async () => {
    const { nodes, notices } = await planned([...fixed, nodeClaim()], ...smallCatalogue(), '--set', 'MAX_VCPUS=8');
    expect(nodes).toHaveLength(2);
    expect(notices.join('\n')).toMatch(/general lacks 1 of its replicas.*\nNodeClaim big gets no node/);
  });

  it('buys the node of a written NodeClaim, and not that of one which has it', async () => {
    const sizesFor = async (claim) =>
      (await planned([nodeClass(), claim, deployment('web', 1)], ...smallCatalogue())).nodes.map(
        (each) => each.instanceType,
      );
    expect(await sizesFor(nodeClaim())).toEqual(['Standard_D8s_v5']);
    expect(await sizesFor(nodeClaim({ status: { providerID: 'azure:///vm' } }))).toEqual(['Standard_D2s_v5']);
  });

  it("buys a Workspace's nodes, and runs its template there", async () => {
    const resource = {
      instanceType: 'Standard_NC24ads_A100_v4',
      count: 2,
      labelSelector: { matchLabels: { apps: 'llm' } },
    };
    const inference = { template: { spec: podSpec({ 'nvidia.com/gpu': 1 }) } };
    const { nodes } = await planned(object('Workspace kaito.sh', undefined, { resource, inference }));
    const each = { instanceType: resource.instanceType, pods: [{ workload: 'default/x', count: 1 }] };
    expect(nodes).toMatchObject([each, each]);
  });
});

describe('what is added or taken out on the way', () => {
  it('lets a pod that asks for a GPU tolerate its taint, as AKS does', async () => {
    const input = deployment('train', 1, podSpec({ 'nvidia.com/gpu': 1 }));
    const { pods } = await planned([input, deployment('web', 1)], '-f', 'examples/aks/gpu.yaml');
    expect(pods).toMatchObject({ onNewNodes: 1, unschedulable: 1 });
  });

  it('writes no character that a terminal would obey, and keeps each value', async () => {
    const name = 'a\u202Eb\u009Bc';
    for (const flags of [[], ['-o', 'json']]) {
      const { stdout, stderr } = await joiner(['plan', '-f', '-', ...flags], deployment(name, 1, podSpec({})));
      expect(stdout + stderr).not.toMatch(/[\u202E\u009B]/);
    }
    const tags = { 'k\u202E': name, plain: 'x\u2028y' };
    expect(writeVerbatimYaml(tags)).toMatch(/^[\n -~]+$/);
    expect(parse(writeVerbatimYaml(tags))).toEqual(tags);
  });
});
