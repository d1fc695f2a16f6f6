import { describe, expect, it } from 'vitest';
import { readInputs, toPlanInput } from '../../../cli/plan/plan-input.ts';
import { MemoryCluster } from '../../../local/cluster/memory-cluster.ts';
import { seededRandom } from '../../../local/seeded-random.ts';
import { VirtualClock } from '../../../local/virtual-clock.ts';
import { totalCount } from '../../../shared/domain/model/resources.ts';
import {
  deployment,
  joiner,
  node,
  nodeClass,
  nodePool,
  podSpec,
  replica,
  smallCatalogue,
  stdinOf,
  workload,
} from '../input/harness.ts';

const planText = (input, ...flags) => joiner(['plan', '-f', '-', ...smallCatalogue(), ...flags], input);
const planJson = async (input, ...flags) => (await planText(input, '-o', 'json', ...flags)).json();
const large = podSpec({ cpu: 7, memory: '12Gi' });
const ZONE = 'topology.kubernetes.io/zone';
const inZoneOne = [nodePool({}, [{ key: ZONE, operator: 'In', values: ['westeurope-1'] }]), nodeClass()];

describe('joiner plan', () => {
  it('prints nodes, pods and costs as JSON', async () => {
    const { code, json, stderr } = await planText([...inZoneOne, deployment('web', 1, large)], '-o', 'json');
    expect([code, stderr]).toEqual([0, '']);
    expect(json()).toMatchObject({
      nodes: [
        {
          nodePool: 'general',
          instanceType: 'Standard_D8s_v5',
          zone: 'westeurope-1',
          capacityType: 'on-demand',
          pricePerHour: 0.4,
          pods: [{ workload: 'default/web', count: 1 }],
        },
      ],
      unschedulable: [],
      costPerHour: 0.4,
    });
    expect(json().lowerBoundPerHour).toBeGreaterThan(0.3);
    expect(json().lowerBoundPerHour).toBeLessThanOrEqual(0.4);
  });

  it('takes any option from --set, and refuses a wrong name or value', async () => {
    const input = [...inZoneOne, deployment('web', 2, large)];
    const placed = async (setting) =>
      (await planJson(input, '--set', setting)).nodes
        .flatMap(({ pods }) => pods)
        .reduce((sum, { count }) => sum + count, 0);
    expect(await placed('MAX_VCPUS=16')).toBe(2);
    expect(await placed('MAX_VCPUS=8')).toBe(1);
    expect(await placed('MAX_HOURLY_COST=0.5')).toBe(1);
    expect(await placed('VM_MEMORY_OVERHEAD_PERCENT=0.95')).toBe(0);
    for (const [setting, message] of [
      ['MAX_VCPU=8', 'MAX_VCPUS'],
      ['MAX_VCPUS', 'expected NAME=value'],
      ['MAX_VCPUS=many', 'MAX_VCPUS: must be a whole number'],
    ]) {
      expect(await planText(input, '--set', setting)).toMatchObject({
        code: 2,
        stderr: expect.stringContaining(message),
      });
    }
  });

  it('shows people identical nodes in one row, the costs, and why a pod has no place', async () => {
    const { code, stdout } = await planText([
      ...inZoneOne,
      deployment('web', 3, large),
      deployment('huge', 2, podSpec({ cpu: 99 })),
    ]);
    expect(code).toBe(3);
    expect(stdout).toMatch(
      / 3 {2}general {2}Standard_D8s_v5 {2}westeurope-1 {2}on-demand {2}█{9}░ {2}90% {2}█{5}░{5} .* 1\.200 {2}1 × default\/web on each/,
    );
    expect(stdout).toContain('3 new nodes for 3 pods: $1.200 an hour, $876.00 a month');
    expect(stdout).toMatch(/Lower bound .* above it\nFirst-fit .* the same as this plan/);
    expect(stdout).toMatch(/2 pods cannot be placed:\n {2}default\/huge \(2 pods\): .*cpu/);
  });

  it('explains a plan that its rules keep far above the lower bound', async () => {
    const term = { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels: { app: 'web' } } };
    const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
    const apart = await planText([...inZoneOne, deployment('web', 5, podSpec({ cpu: '100m' }, { affinity }))]);
    expect(apart.stdout).toContain('The bound ignores');
    expect((await planText([...inZoneOne, deployment('web', 3, large)])).stdout).not.toContain('The bound ignores');
  });

  it('groups nodes by size when few are identical', async () => {
    const { stdout } = await planText(Array.from({ length: 50 }, (_, index) => deployment(`web-${index}`, 1, large)));
    expect(stdout).toMatch(/\n +50 {2}default {2}Standard_D8s_v5 .* 20\.000 +50\n/);
  });

  it('says what it assumes on stderr, and leaves stdout to the data', async () => {
    const { stderr, json } = await joiner(
      ['plan', '-f', '-', '-o', 'json'],
      [deployment('web', 1), deployment('idle', 1, podSpec({}))],
    );
    expect(stderr).toMatch(
      /general-purpose one is assumed.*\n.*built-in sample.*\n.*default\/idle request no CPU or memory/,
    );
    expect(json().pods.onNewNodes).toBe(2);
  });

  it('gives one plan for every spelling of a quantity', async () => {
    const requested = async (cpu, memory) => {
      const text = JSON.stringify(deployment('web', 1, podSpec({ cpu: 'CPU', memory: 'MEMORY' })))
        .replace('"CPU"', ` ${cpu}`)
        .replace('"MEMORY"', ` ${memory}`);
      const [planned] = (await planJson(`# YAML\n${text}`)).nodes;
      return [planned.cpu.requested, planned.memory.requested];
    };
    for (const [cpu, memory] of [
      ['500m', '256M'],
      ['0.5', '256e6'],
      ['.5', '0.256G'],
      ['5e-1', '250000Ki'],
    ]) {
      expect(await requested(cpu, memory)).toEqual([500, 256_000_000]);
    }
  });

  it('keeps room for DaemonSets', async () => {
    const { nodes } = await planJson([deployment('web', 1), workload('DaemonSet', 'agent', {}, podSpec({ cpu: 1 }))]);
    expect(nodes).toMatchObject([{ instanceType: 'Standard_D4s_v5', cpu: { requested: 2000 } }]);
  });

  it('uses the free room of Nodes in the input, and counts them against their pool', async () => {
    const cluster = [
      node('a', 3, { 'karpenter.sh/nodepool': 'general' }),
      replica('web', 1, 'a'),
      deployment('web', 4),
      nodeClass(),
    ];
    expect((await planJson([...cluster, nodePool()])).pods).toEqual({
      onExistingNodes: 2,
      onNewNodes: 1,
      unschedulable: 0,
    });
    expect((await planJson([...cluster, nodePool({ limits: { nodes: 1 } })])).pods).toEqual({
      onExistingNodes: 2,
      onNewNodes: 0,
      unschedulable: 1,
    });
  });

  it("sends a StatefulSet's pod to the zone of the disk that it already has", async () => {
    const volumeClaimTemplates = [{ metadata: { name: 'data' }, spec: { accessModes: ['ReadWriteOnce'] } }];
    const required = {
      nodeSelectorTerms: [{ matchExpressions: [{ key: ZONE, operator: 'In', values: ['westeurope-3'] }] }],
    };
    const { input } = await readInputs(
      { filename: ['-'] },
      {
        stdin: stdinOf([
          workload('StatefulSet', 'db', { replicas: 3, volumeClaimTemplates }),
          {
            apiVersion: 'v1',
            kind: 'PersistentVolumeClaim',
            metadata: { name: 'data-db-1' },
            spec: { volumeName: 'disk' },
          },
          {
            apiVersion: 'v1',
            kind: 'PersistentVolume',
            metadata: { name: 'disk' },
            spec: { csi: { driver: 'disk.csi.azure.com' }, nodeAffinity: { required } },
          },
        ]),
      },
    ).then(({ subject, catalogue }) => toPlanInput(subject, catalogue));
    const demand = Object.entries(input.demand).map(([id, count]) => ({ ...input.shapes[id], count }));
    expect(
      demand.map(({ workload, count, disks, volumeTerms }) => [workload, count, disks, volumeTerms?.[0][0][0].values]),
    ).toEqual([
      ['default/db', 1, 1, ['westeurope-3']],
      ['default/db', 2, 1, undefined],
    ]);
  });

  it("applies a NodeOverlay's price and the fixed price of a node", async () => {
    const overlay = {
      apiVersion: 'karpenter.sh/v1alpha1',
      kind: 'NodeOverlay',
      metadata: { name: 'deal' },
      spec: { requirements: [], priceAdjustment: '-50%' },
    };
    expect((await planJson([overlay, deployment('web', 1, large)], '--node-fixed-price', '0.05')).costPerHour).toBe(
      0.25,
    );
  });

  it('passes the minValues policy on', async () => {
    const objects = [
      nodePool({}, [{ key: 'node.kubernetes.io/instance-type', operator: 'Exists', minValues: 2 }]),
      nodeClass(),
      deployment('web', 1, large),
    ];
    expect((await planText(objects)).code).toBe(3);
    expect((await planText(objects, '--min-values-policy', 'besteffort')).code).toBe(0);
  });

  it('says which requirement leaves a pool nothing to buy, though another pool takes the pods', async () => {
    const requirements = [{ key: 'karpenter.sh/capacity-type', operator: 'In', values: ['Spot', 'reserved'] }];
    const idle = { ...nodePool({}, requirements), metadata: { name: 'cheap' } };
    const { code, stderr } = await planText([...inZoneOne, idle, deployment('web', 1)]);
    expect(code).toBe(0);
    expect(stderr).toMatch(/NodePool cheap gets no nodes: .*capacity-type In .*the label is spelt spot/);
    expect(stderr).toMatch(/NodePool cheap: .*capacity type reserved\) has no effect/);
    expect(stderr).not.toContain('general');
  });

  it.each([
    ['cpus', 'Did you mean "cpu"?'],
    ['Memory', 'Did you mean "memory"?'],
    ['gpu', 'as in nvidia.com/gpu'],
  ])('refuses a limit on %s, which would hold nothing back', async (name, hint) => {
    const limits = { [name]: 4, 'nvidia.com/gpu': 1, 'hugepages-2Mi': '1Gi', nodes: 2 };
    const { code, stderr } = await planText([nodePool({ limits }), nodeClass(), deployment('web', 1)]);
    expect(code).toBe(2);
    expect(stderr.trimEnd().split('\n')).toEqual([
      expect.stringContaining(`stdin:1: NodePool general: spec.limits.${name}: `),
    ]);
    expect(stderr).toContain(hint);
  });

  it('points out an overlay that matches nothing, and memory in thousandths of a byte', async () => {
    const overlay = (name, key, value) => ({
      apiVersion: 'karpenter.sh/v1alpha1',
      kind: 'NodeOverlay',
      metadata: { name },
      spec: { requirements: [{ key, operator: 'In', values: [value] }], priceAdjustment: '-30%' },
    });
    const { notices } = await planJson([
      ...inZoneOne,
      overlay('typo', 'karpenter.azure.com/sku-famly', 'D'),
      overlay('family', 'karpenter.azure.com/sku-family', 'D'),
      overlay('pool', 'karpenter.sh/nodepool', 'general'),
      deployment('web', 1, podSpec({ cpu: 1, memory: '512m' })),
      deployment('api', 1, podSpec({ cpu: 1, memory: '512M' })),
    ]);
    expect(notices).toEqual([
      expect.stringContaining('NodeOverlay typo matches no'),
      expect.stringContaining('The pods of default/web request less than 1 MiB'),
    ]);
  });

  it('reads helm template output that begins with the receipt for an OCI chart', async () => {
    const manifest = `---\n${JSON.stringify(deployment('web', 2))}\n`;
    const pulled = await planJson(`Pulled: charts.example/web:1.0\nDigest: sha256:abc\n${manifest}`);
    expect(pulled).toEqual(await planJson(manifest));
    expect(pulled.pods.onNewNodes).toBe(2);
  });

  it('points out fields that are indented to the wrong level', async () => {
    const container = { name: 'app', requests: { cpu: 1 }, nodeSelector: { disk: 'ssd' } };
    const pod = { containers: [container], nodeAffinity: {}, replicas: 3 };
    const { notices } = await planJson([...inZoneOne, workload('Deployment', 'web', { tolerations: [] }, pod)]);
    expect(
      notices.flatMap(
        (notice) => /(\w+): it is ignored here, and belongs in (.*?)\./.exec(notice)?.slice(1).join(' in ') ?? [],
      ),
    ).toEqual([
      'requests in resources',
      "nodeSelector in the pod's spec",
      'nodeAffinity in affinity',
      "replicas in the workload's own spec",
      "tolerations in the pod's spec",
    ]);
  });

  it('reports the problems of the manifests and the catalogue together', async () => {
    const { code, stderr } = await joiner(['plan', '-f', 'a.yaml', '-f', 'b.yaml', '--skus', 'c.json']);
    expect([code, stderr.match(/\w\.\w+(?=: no such)/g)]).toEqual([2, ['a.yaml', 'b.yaml', 'c.json']]);
  });
});

describe('files on top of a live cluster', () => {
  async function planned(files) {
    const cluster = new MemoryCluster({ clock: new VirtualClock(0), random: seededRandom(1) });
    cluster.apply([
      node('a', 4, { 'topology.kubernetes.io/region': 'eastus' }),
      replica('web', 1, 'a'),
      replica('web', 2, 'a'),
    ]);
    const { subject, catalogue } = await readInputs(
      { filename: ['-'] },
      { kubernetes: cluster.api, stdin: stdinOf(files) },
    );
    const { input } = toPlanInput(subject, catalogue);
    return {
      location: catalogue.location,
      counts: { waiting: totalCount(input.demand), running: totalCount(input.nodes[0].pods) },
    };
  }

  it.each([
    ['a new workload', deployment('api', 3), { waiting: 3, running: 2 }],
    ['more replicas', deployment('web', 5), { waiting: 3, running: 2 }],
    ['fewer replicas', deployment('web', 1), { waiting: 0, running: 1 }],
    ['other requests', deployment('web', 2, large), { waiting: 2, running: 0 }],
  ])('count each pod once for %s', async (_, file, counts) => {
    expect(await planned([file])).toMatchObject({ counts, location: 'eastus' });
  });
});
