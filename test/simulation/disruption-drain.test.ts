import { describe, expect, it } from 'vitest';
import { Kinds } from '../../shared/api/kinds.ts';
import { Label } from '../../shared/api/labels.ts';
import { LastingError } from '../../shared/base/errors.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { parseVmName } from '../../shared/domain/claims/names.ts';
import { conditionOf, runningWorld } from '../support/claim-world.ts';
import { barePod, budget, podSpec, workload } from '../support/cluster-objects.ts';
import { deployment, pool, type Rig, startRig } from '../support/disruption-rig.ts';

const PROTECTED = { 'karpenter.sh/do-not-disrupt': 'true' };

async function withDeletedNode(objects: object[], before?: (rig: Rig, name: string) => unknown) {
  const rig = startRig(objects);
  await rig.clock.advance(3 * MINUTE);
  const [name = ''] = rig.vms();
  await before?.(rig, name);
  await rig.cluster.api.delete(Kinds.node, { name });
  return { rig, name };
}

function protectedPod(spec: object = {}) {
  const pod = barePod('batch', podSpec('100m', spec));
  return { ...pod, metadata: { ...pod.metadata, annotations: PROTECTED } };
}

describe('deleting a Node', () => {
  it('evicts in waves, then removes the VM with its NIC and disk, and only then the Node', async () => {
    const critical = { priorityClassName: 'system-node-critical' };
    const { rig, name } = await withDeletedNode([
      ...pool(),
      workload('DaemonSet', 'cni', podSpec('10m', critical)),
      deployment('dns', 1, '100m', critical),
      workload('DaemonSet', 'logs', podSpec('10m')),
      deployment('web', 1, '1'),
    ]);
    await rig.clock.runUntil(() => !rig.vms().includes(name), 5 * MINUTE);
    expect(rig.evicted.map((pod) => pod.split('-')[0])).toEqual(['web', 'logs', 'dns', 'cni']);
    expect(await rig.cluster.api.get(Kinds.node, { name })).toBeDefined();

    await rig.rest();
    expect(await rig.cluster.api.get(Kinds.node, { name })).toBeUndefined();
    expect(JSON.stringify(rig.world.azure.inventory())).not.toContain(name);
    expect(rig.cluster.podCounts()).toEqual({ running: 2, pending: 0 });
  });

  it.each([
    ['a PDB', [deployment('web', 1, '1'), budget('web', 'web', { minAvailable: 9 })]],
    ['do-not-disrupt', [protectedPod()]],
    ['do-not-disrupt on a pod that tolerates every taint', [protectedPod({ tolerations: [{ operator: 'Exists' }] })]],
  ])('waits for %s, until the terminationGracePeriod ends', async (_, objects) => {
    const { rig, name } = await withDeletedNode([...pool({ template: { terminationGracePeriod: '20m' } }), ...objects]);
    const isHeld = async () => (await rig.pods()).some(({ spec }) => spec.nodeName === name);
    await rig.clock.advance(19 * MINUTE);
    expect(await isHeld()).toBe(true);
    await rig.clock.advance(3 * MINUTE);
    expect(await isHeld()).toBe(false);
    expect(rig.vms()).not.toContain(name);
    expect(rig.evicted).toEqual([]);
  });

  it('ends at the terminationGracePeriod even when a pod may not be deleted', async () => {
    const world = await runningWorld([...pool({ template: { terminationGracePeriod: '2m' } }), protectedPod()], {}, 3);
    world.around((call) =>
      call.method === 'delete' && call.args[0] === Kinds.pod
        ? Promise.reject(new LastingError('KubernetesInvalid', 'admission webhook "keep" denied the request'))
        : call.proceed(),
    );
    const [name = ''] = world.vmNames;
    await world.cluster.api.delete(Kinds.node, { name });
    await world.pass(5);
    expect(world.vmNames).not.toContain(name);
    expect(world.errors).toEqual([]);
  });

  it('gives up a drain that cannot end, once the node has been unready for ten minutes', async () => {
    const forever = { tolerations: [{ key: 'node.kubernetes.io/unreachable', operator: 'Exists' }] };
    const { rig, name } = await withDeletedNode([...pool(), protectedPod(forever)]);
    await rig.clock.advance(MINUTE);
    rig.world.nodes.stop(name);
    await rig.clock.advance(10 * MINUTE);
    expect(rig.vms()).toContain(name);
    await rig.clock.advance(5 * MINUTE);
    expect(rig.vms()).not.toContain(name);
  });

  it('starts a successor first for a pod whose budget has none to spare', async () => {
    const objects = [...pool(), deployment('web', 1, '1'), budget('web', 'web', { minAvailable: 1 })];
    const rig = startRig(objects, { isMetered: true, nodes: { podStartMs: MINUTE } });
    await rig.clock.advance(4 * MINUTE);
    const [name] = rig.vms();
    await rig.cluster.api.delete(Kinds.node, { name });
    await rig.clock.advance(6 * MINUTE);
    expect(rig.vms()).not.toContain(name);
    expect(await rig.pods()).toHaveLength(1);
    expect(rig.world.meter.figures()).toMatchObject({ evictions: 1, secondsDown: 0 });
  });

  it('waits six minutes for a volume that never detaches', async () => {
    const { rig, name } = await withDeletedNode([...pool(), deployment('web', 1, '1')], ({ cluster }, nodeName) => {
      const spec = { nodeName, attacher: 'disk.csi.azure.com', source: { persistentVolumeName: 'data' } };
      return cluster.api.create(Kinds.volumeAttachment, { metadata: { name: 'data' }, spec });
    });
    await rig.clock.advance(6 * MINUTE);
    expect(rig.vms()).toContain(name);
    const shown = await rig.cluster.api.get(Kinds.nodeClaim, { name: parseVmName(name).claim });
    const statuses = ['ConsistentStateFound', 'Drained', 'VolumesDetached', 'InstanceTerminating'].map(
      (type) => conditionOf(shown, type)?.status,
    );
    expect(statuses).toEqual(['True', 'True', 'Unknown', undefined]);
    expect(shown.status).toMatchObject({ capacity: { cpu: '4', memory: '14.8Gi' }, allocatable: { cpu: '3860m' } });
    await rig.clock.advance(2 * MINUTE);
    expect(rig.vms()).not.toContain(name);
  });

  it('stays in load balancers for as long as a pod serves on it', async () => {
    const { rig, name } = await withDeletedNode([...pool(), protectedPod()]);
    const isExcluded = async () =>
      Label.excludeFromLoadBalancers in (await rig.cluster.api.get(Kinds.node, { name })).metadata.labels;
    await rig.clock.advance(2 * MINUTE);
    expect(await isExcluded()).toBe(false);
    await rig.cluster.api.delete(Kinds.pod, { name: 'batch' });
    await rig.clock.runUntil(() => rig.world.azure.inventory().vms[0].isDeleteRequested, 2 * MINUTE);
    expect(await isExcluded()).toBe(true);
  });

  it('stops pods that tolerate every taint last, once, and lets them finish', async () => {
    const tolerant = { tolerations: [{ operator: 'Exists' }], terminationGracePeriodSeconds: 120 };
    const objects = [
      workload('DaemonSet', 'cni', podSpec('10m', { ...tolerant, priorityClassName: 'system-node-critical' })),
      workload('DaemonSet', 'logs', podSpec('10m', tolerant)),
      deployment('queue', 1, '100m', tolerant),
      deployment('web', 1, '1'),
    ];
    const rig = startRig([...pool(), ...objects], { nodes: { podStopMs: 2 * MINUTE } });
    await rig.clock.advance(3 * MINUTE);
    const [name] = rig.vms();
    const before = (await rig.pods('app=queue'))[0].metadata;
    await rig.cluster.api.delete(Kinds.node, { name });
    await rig.clock.runUntil(() => rig.world.azure.inventory().vms[0].isDeleteRequested, 10 * MINUTE);
    expect(rig.evicted.map((pod) => pod.split('-')[0])).toEqual(['web', 'logs', 'queue']);
    expect(await rig.cluster.api.get(Kinds.pod, before)).toBeUndefined();
    await rig.clock.advance(MINUTE);
    expect(rig.vms()).not.toContain(name);
  });

  it('keeps the VM until its volumes have detached', async () => {
    const attachment = { name: 'data' };
    const { rig, name } = await withDeletedNode([...pool(), deployment('web', 1, '1')], ({ cluster }, nodeName) => {
      const spec = { nodeName, attacher: 'disk.csi.azure.com', source: { persistentVolumeName: 'data' } };
      return cluster.api.create(Kinds.volumeAttachment, { metadata: attachment, spec });
    });
    await rig.clock.advance(4 * MINUTE);
    expect(rig.evicted).toHaveLength(1);
    expect(rig.vms()).toContain(name);
    await rig.cluster.api.delete(Kinds.volumeAttachment, attachment);
    await rig.clock.advance(2 * MINUTE);
    expect(rig.vms()).not.toContain(name);
  });
});
