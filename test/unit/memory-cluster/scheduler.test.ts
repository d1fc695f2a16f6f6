import { describe, expect, it } from 'vitest';
import { Kinds } from '../../../shared/api/kinds.ts';
import { Label } from '../../../shared/api/labels.ts';
import { MINUTE, SECOND } from '../../../shared/base/time.ts';
import { barePod, openNode, podSpec, workload } from '../../support/cluster-objects.ts';
import { createRig, inZone } from './rig.ts';

const deployment = (name: string, replicas: number, spec = podSpec()) =>
  workload('Deployment', name, spec, { replicas });
const required = (kind: string, app: string, topologyKey: string) => ({
  affinity: {
    [kind]: {
      requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey, labelSelector: { matchLabels: { app } } }],
    },
  },
});
const spread = (rest: object = {}) => ({
  topologySpreadConstraints: [
    {
      topologyKey: Label.zone,
      maxSkew: 1,
      whenUnsatisfiable: 'DoNotSchedule',
      labelSelector: { matchLabels: { app: 'web' } },
      ...rest,
    },
  ],
});

describe('the in-memory scheduler', () => {
  it('prefers the least allocated node, and tries again when room is freed', async () => {
    const rig = await createRig([openNode('a'), openNode('b')]);
    await rig.settle(deployment('first', 2, podSpec('2')));
    await rig.settle(deployment('second', 1, podSpec('3')));
    expect(await rig.placement()).toEqual(['-', 'a', 'b']);
    rig.cluster.scale('default', 'first', 1);
    await rig.settle();
    expect(rig.cluster.podCounts()).toEqual({ running: 2, pending: 0 });
  });

  it('serves higher priorities first', async () => {
    const rig = await createRig();
    const urgent = podSpec('3', { priorityClassName: 'system-cluster-critical' });
    await rig.settle(deployment('low', 1, podSpec('3')), deployment('high', 1, urgent));
    await rig.nodes.start(openNode('a'));
    await rig.settle();
    expect([await rig.placement('high'), await rig.placement('low')]).toEqual([['a'], ['-']]);
  });

  it('counts an init container with the sidecars before it', async () => {
    const rig = await createRig([openNode('a')]);
    const sidecar = { ...podSpec('1').containers[0], restartPolicy: 'Always' };
    const [init] = podSpec('3500m').containers;
    await rig.settle(deployment('over', 1, podSpec('1', { initContainers: [sidecar, init] })));
    await rig.settle(deployment('under', 1, podSpec('1', { initContainers: [init, sidecar] })));
    expect([await rig.placement('over'), await rig.placement('under')]).toEqual([['-'], ['a']]);
  });

  it('keeps within the skew even where a zone is full', async () => {
    const rig = await createRig([inZone('a', '1'), inZone('b', '2', { capacity: { cpu: 100, pods: 9 } })]);
    await rig.settle(deployment('web', 5, podSpec('100m', spread())));
    expect(await rig.placement()).toEqual(['-', '-', 'a', 'a', 'b']);
    await rig.nodes.start(inZone('c', '2'));
    await rig.settle();
    expect(rig.cluster.podCounts()).toEqual({ running: 5, pending: 0 });
  });

  it('takes the minimum as zero while there are fewer domains than minDomains', async () => {
    const rig = await createRig([inZone('a', '1'), inZone('b', '2')]);
    await rig.settle(deployment('web', 3, podSpec('100m', spread({ minDomains: 3 }))));
    expect(await rig.placement()).toEqual(['-', 'a', 'b']);
  });

  it('applies anti-affinity from both sides', async () => {
    const rig = await createRig([inZone('a', '1'), inZone('b', '1')]);
    await rig.settle(deployment('solo', 2, podSpec('1', required('podAntiAffinity', 'solo', Label.zone))));
    await rig.settle(barePod('guest', podSpec(), { app: 'solo' }));
    expect(rig.cluster.podCounts()).toEqual({ running: 1, pending: 2 });
  });

  it('places a pod beside the one it needs, once that is bound', async () => {
    const rig = await createRig([openNode('a'), openNode('b')]);
    await rig.settle(deployment('web', 2, podSpec('1', required('podAffinity', 'cache', Label.hostname))));
    expect(await rig.placement()).toEqual(['-', '-']);
    await rig.settle(deployment('cache', 1, podSpec('1', { nodeSelector: { [Label.hostname]: 'b' } })));
    expect(await rig.placement()).toEqual(['b', 'b', 'b']);
  });

  it('gives a host port to one pod on each node', async () => {
    const rig = await createRig([openNode('a'), openNode('b')]);
    await rig.settle(deployment('web', 3, podSpec('1', { containers: [{ name: 'a', ports: [{ hostPort: 80 }] }] })));
    expect(await rig.placement()).toEqual(['-', 'a', 'b']);
  });

  it('keeps to the disk limit, and to the zone where a disk was made', async () => {
    const rig = await createRig([inZone('a', '1', { maxDataDisks: 2 })]);
    const disks = { provisioner: 'disk.csi.azure.com', volumeBindingMode: 'WaitForFirstConsumer' };
    const volumeClaimTemplates = [{ metadata: { name: 'data' }, spec: { storageClassName: 'disks' } }];
    await rig.settle(workload('StatefulSet', 'db', podSpec(), { replicas: 3, volumeClaimTemplates }));
    expect(await rig.placement()).toEqual(['-']);
    await rig.settle({ apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass', metadata: { name: 'disks' }, ...disks });
    expect(await rig.placement()).toEqual(['-', 'a', 'a']);
    await rig.nodes.start(inZone('b', '2'));
    await rig.api.patch(Kinds.node, { name: 'a' }, { spec: { taints: [{ key: 'out', effect: 'NoExecute' }] } });
    await rig.settle();
    expect(await rig.placement()).toEqual(['-', 'b']);
  });

  it.each([
    ['ReadWriteOnce', ['a', 'a', 'a']],
    ['ReadWriteOncePod', ['-', '-', 'a']],
  ])('counts a %s claim of three pods as one disk, and binds %j', async (mode, placement) => {
    const rig = await createRig([inZone('a', '1', { maxDataDisks: 1 })]);
    const disks = { provisioner: 'disk.csi.azure.com', volumeBindingMode: 'WaitForFirstConsumer' };
    await rig.settle({ apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass', metadata: { name: 'disks' }, ...disks });
    const spec = { storageClassName: 'disks', accessModes: [mode] };
    await rig.settle({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'data' }, spec });
    const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }];
    await rig.settle(deployment('web', 3, podSpec('100m', { volumes })));
    expect(await rig.placement()).toEqual(placement);
  });

  it('tries the nominated node before a better one', async () => {
    const rig = await createRig([openNode('roomy'), openNode('tight', { capacity: { cpu: 1000, pods: 9 } })]);
    await rig.settle({ ...barePod('web', podSpec('1')), status: { nominatedNodeName: 'tight' } });
    expect(await rig.placement()).toEqual(['tight']);
  });

  it('erases a nomination that nothing comes of', async () => {
    const rig = await createRig();
    await rig.settle(barePod('web'));
    await rig.api.patch(
      Kinds.pod,
      { name: 'web', namespace: 'default' },
      { status: { nominatedNodeName: 'a' } },
      'status',
    );
    await rig.settle();
    expect((await rig.pods())[0]?.status?.nominatedNodeName).toBe('a');
    await rig.clock.advance(10 * MINUTE);
    expect((await rig.pods())[0]?.status?.nominatedNodeName).toBeUndefined();
  });

  it('binds no more pods in a second than its rate', async () => {
    const rig = await createRig([openNode('a')], { podsPerSecond: 10 });
    rig.cluster.apply([deployment('web', 30)]);
    await rig.clock.advance(2.1 * SECOND);
    expect(rig.cluster.podCounts()).toEqual({ running: 20, pending: 10 });
  });

  it('gives the same names and places for the same seed, and then holds no timer', async () => {
    const run = async () => {
      const rig = await createRig([openNode('a'), openNode('b'), openNode('c')]);
      await rig.settle(deployment('web', 200));
      expect(rig.clock.pendingTimers).toBe(0);
      return rig.pods();
    };
    expect(await run()).toEqual(await run());
  });
});
