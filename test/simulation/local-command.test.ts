import { describe, expect, it } from 'vitest';
import { register as local } from '../../cli/local/command.ts';
import { register as plan } from '../../cli/plan/command.ts';
import { budget } from '../support/cluster-objects.ts';
import { deployment, fileOf, joiner, node, ownedBy, pod, podSpec, replica, workload } from '../unit/input/harness.ts';

const run = (command, input, ...paths) => joiner([command, '-o', 'json', '-f', '-', ...paths], input, [plan, local]);

/** Both commands must find every pod a place. */
async function expectAllToRun(pods: number, input: object[], ...paths: string[]) {
  const [planned, ran] = [await run('plan', input, ...paths), await run('local', input, ...paths)];
  const { onNewNodes, unschedulable } = planned.json().pods;
  expect({ onNewNodes, unschedulable }).toEqual({ onNewNodes: pods, unschedulable: 0 });
  expect(ran.json()).toMatchObject({ pods: { running: pods, pending: 0 }, deadLetters: 0, settled: true });
  expect(ran.code).toBe(0);
  return { planned: planned.json(), ran: ran.json() };
}

const small = (more = {}, requests = {}) => podSpec({ cpu: '50m', memory: '64Mi', ...requests }, more);
const claimSpec = (storageClassName?: string, more = {}) => ({
  storageClassName,
  accessModes: ['ReadWriteOnce'],
  ...more,
});
const statefulSet = (name, replicas, spec, more = {}) =>
  workload(
    'StatefulSet',
    name,
    { replicas, volumeClaimTemplates: [{ metadata: { name: 'data' }, spec }], ...more },
    small(),
  );
const claim = (name, spec) => ({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name }, spec });
const using = (claimName) =>
  deployment(claimName, 1, small({ volumes: [{ name: 'v', persistentVolumeClaim: { claimName } }] }));

describe('joiner local', () => {
  it('says what keeps a drifted node', async () => {
    const drifted = { apiVersion: 'karpenter.azure.com/v1beta1', kind: 'AKSNodeClass', metadata: { name: 'default' } };
    const steps = [{ at: '2m', apply: { ...drifted, spec: { osDiskSizeGB: 64 } } }];
    const scenario = fileOf('drift.json', { duration: '5m', steps });
    const guard = budget('guard', 'web', { maxUnavailable: 0 });
    const { stderr } = await run('local', [guard], 'examples/quickstart', '--scenario', scenario);
    expect(stderr).toMatch(/joiner-\S+ stays: it is due to be replaced .* PodDisruptionBudget default\/guard/);
  });
});

describe('joiner local beside joiner plan', () => {
  it.each(['aks', 'kubeadm', 'talos'])('runs a workload on examples/%s at the planned cost', async (example) => {
    const { planned, ran } = await expectAllToRun(6, [deployment('web', 6)], `examples/${example}`);
    expect(ran.costPerHour).toBe(planned.costPerHour);
  });

  it('makes volumes whose storage class or volume the files lack', async () => {
    const ephemeral = { volumeClaimTemplate: { spec: claimSpec('scratch') } };
    await expectAllToRun(9, [
      statefulSet('plain', 2, claimSpec()),
      statefulSet('named', 2, claimSpec('managed-csi'), { ordinals: { start: 5 } }),
      statefulSet('early', 1, claimSpec('immediate')),
      {
        apiVersion: 'storage.k8s.io/v1',
        kind: 'StorageClass',
        metadata: { name: 'immediate' },
        provisioner: 'disk.csi.azure.com',
      },
      ...[claim('bound', claimSpec('default', { volumeName: 'absent' })), using('bound')],
      ...[claim('static', claimSpec('')), using('static')],
      ...[claim('shared', claimSpec('azurefile', { accessModes: ['ReadWriteMany'] })), using('shared')],
      deployment('scratch', 1, small({ volumes: [{ name: 'v', ephemeral }] })),
    ]);
  });

  it('counts assumed volumes as data disks', async () => {
    const input = [statefulSet('db', 20, claimSpec(), { podManagementPolicy: 'Parallel' })];
    const { planned, ran } = await expectAllToRun(20, input);
    expect(ran.costPerHour).toBe(planned.costPerHour);
  });

  it('runs pods whose PriorityClass or RuntimeClass the files lack', async () => {
    await expectAllToRun(4, [
      deployment('urgent', 2, small({ priorityClassName: 'high' })),
      deployment('sandboxed', 1, small({ runtimeClassName: 'gvisor' })),
      pod('bare', small({ priorityClassName: 'low' }), 'Pending'),
    ]);
  });

  it("gives nodes an overlay's extended resources", async () => {
    const spec = { requirements: [], capacity: { 'example.com/fuse': 2 } };
    const overlay = { apiVersion: 'karpenter.sh/v1alpha1', kind: 'NodeOverlay', metadata: { name: 'fuse' }, spec };
    const { ran } = await expectAllToRun(3, [overlay, deployment('mounter', 3, small({}, { 'example.com/fuse': 1 }))]);
    expect(ran.nodes).toHaveLength(2);
  });

  it("has a dump's controllers make its pods again, so that they outlive an eviction", async () => {
    const dump = [
      node('old', 8),
      deployment('web', 3),
      ...[0, 1].map((index) => replica('web', index, 'old')),
      ownedBy(pod('proxy-old', podSpec(undefined, { nodeName: 'old' })), 'Node', 'old'),
      statefulSet('db', 2, claimSpec()),
      ownedBy(pod('db-0', small({ nodeName: 'old' })), 'StatefulSet', 'db'),
    ];
    const { pods, nodes } = (await run('local', dump)).json();
    expect(pods).toEqual({ running: 5, pending: 0 });
    const workloads = nodes.flatMap((entry) => entry.pods.map(({ workload }) => workload));
    expect(new Set(workloads)).toEqual(new Set(['default/web', 'default/db']));
  });
});
