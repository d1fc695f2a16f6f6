// No move buys a node on which a successor could not start while the old pods run.
import { describe, expect, it } from 'vitest';
import { Kinds } from '../../shared/api/kinds.ts';
import { Label } from '../../shared/api/labels.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { budget, podSpec, workload } from '../support/cluster-objects.ts';
import { deployment, pool, type Rig, startRig } from '../support/disruption-rig.ts';

const DRIFTED = { expireAfter: '100h' };
const labelSelector = { matchLabels: { app: 'web' } };
const zone = (number: number) => `westeurope-${number}`;
const inZone = (number: number) => ({ nodeSelector: { [Label.zone]: zone(number) } });
const together = (topologyKey: string) => ({
  affinity: { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey, labelSelector }] } },
});
const apart = {
  affinity: {
    podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: Label.zone, labelSelector }] },
  },
};
const spread = (rest = {}) => ({
  topologySpreadConstraints: [
    { topologyKey: Label.zone, maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule', labelSelector, ...rest },
  ],
});
const web = (replicas: number, spec: object) => deployment('web', replicas, '500m', spec);

function mounting(replicas: number, driver: string, mode: string) {
  const storage = { provisioner: `${driver}.csi.azure.com`, volumeBindingMode: 'WaitForFirstConsumer' };
  const spec = { accessModes: [mode], storageClassName: 'class', resources: { requests: { storage: '8Gi' } } };
  return [
    { apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass', metadata: { name: 'class' }, ...storage },
    { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'data', namespace: 'default' }, spec },
    web(replicas, { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] }),
  ];
}

function poolIn(zones: number[], template = {}) {
  const objects = pool({ cpus: ['2', '16'], template });
  objects[1].spec.template.spec.requirements.push({ key: Label.zone, operator: 'In', values: zones.map(zone) });
  return objects;
}

/** `web` shares a large node in zone 1 with `burst`. The `later` objects come once it runs. */
async function running(objects: object[], later: object[] = []) {
  const first = [...poolIn([1, 2]), deployment('burst', 1, '12', inZone(1))];
  const rig = startRig(first, { isMetered: true, nodes: { podStartMs: 30 * SECOND } });
  for (const each of [objects, later, []]) {
    await rig.clock.advance(3 * MINUTE);
    rig.cluster.apply(each);
  }
  return { rig, old: rig.vms()[0] };
}

/** Gives the spread an empty zone, with no room in it. */
const FULL_ZONE = [workload('StatefulSet', 'other', podSpec('1500m', inZone(2)), { replicas: 1 })];

async function afterBurst(rig: Rig, changes: object[] = []) {
  rig.cluster.apply(changes);
  rig.cluster.scale('default', 'burst', 0);
  await rig.clock.advance(25 * MINUTE);
  expect(rig.events('disruption').filter(({ msg }) => msg.includes('after all'))).toEqual([]);
  expect([rig.cluster.podCounts().pending, await rig.pods(Label.releasedHash)]).toEqual([0, []]);
}

async function told({ cluster }: Rig) {
  return (await listAll(cluster.api, Kinds.event)).map(({ message }) => message).join('\n');
}

const EXCLUSIVE: [string, object[], string][] = [
  ['a ReadWriteOncePod file share', mounting(1, 'file', 'ReadWriteOncePod'), 'a second cannot start beside it'],
  ['anti-affinity by zone', [web(1, apart)], 'a second cannot start beside it'],
  ['affinity to its own node', [web(1, together(Label.hostname))], 'a second cannot start beside it'],
  ['two replicas that keep to one node', [web(2, together(Label.hostname))], 'its pod affinity ties them'],
  ['two replicas on one disk', mounting(2, 'disk', 'ReadWriteOnce'), 'volume claim default/data ties them'],
];

describe('pods that cannot overlap', () => {
  it.each(EXCLUSIVE)('are not moved for money: %s', async (_title, objects, cause) => {
    const { rig, old } = await running(objects);
    await afterBurst(rig);
    expect([rig.launched.map(({ name }) => name), rig.evicted]).toEqual([[old], []]);
    expect(await told(rig)).toContain(cause);
  });

  it.each(EXCLUSIVE)('restart together on an open node for drift: %s', async (_title, objects) => {
    const { rig, old } = await running(objects);
    rig.cluster.apply(poolIn([1, 2], DRIFTED));
    await rig.clock.runUntil(() => rig.evicted.some((name) => name.startsWith('web')), 10 * MINUTE);
    await rig.clock.advance(10 * SECOND);
    const nodes = new Set((await rig.pods('app=web')).map(({ spec }) => spec.nodeName));
    expect([nodes.size, nodes.has(old)]).toEqual([1, false]);
    await afterBurst(rig);
    expect(rig.vms()).not.toContain(old);
    expect(rig.world.meter.figures().secondsDown).toBeLessThan(45);
  });

  it('wait, with nothing bought, for a PodDisruptionBudget that cannot spare them all', async () => {
    const { rig, old } = await running([web(2, together(Label.hostname)), budget('web', 'web', { minAvailable: 1 })]);
    await afterBurst(rig, poolIn([1, 2], DRIFTED));
    expect([rig.launched.map(({ name }) => name), rig.evicted]).toEqual([[old], []]);
    expect(await told(rig)).toContain('cannot spare 2 pods that can only move together');
  });
});

describe('a successor that its old pod confines', () => {
  it.each([
    ['a lone pod with a spread', [web(1, spread())]],
    ['whose spread ignores a released pod', [web(1, spread({ matchLabelKeys: [Label.podTemplateHash] }))]],
    ['two replicas with a spread', [web(2, spread())]],
    ['and with none to spare', [web(2, spread()), budget('web', 'web', { minAvailable: 2 })]],
    ['two replicas that keep to one zone', [web(2, together(Label.zone))]],
  ])('is given a place where it can start: %s', async (_title, objects) => {
    const { rig, old } = await running(objects, FULL_ZONE);
    await afterBurst(rig);
    expect(rig.vms()).not.toContain(old);
    expect(rig.world.meter.figures().secondsDown).toBe(0);
  });

  const pinned = web(1, { ...spread({ nodeAffinityPolicy: 'Ignore' }), ...inZone(1) });

  it('keeps its node from a saving when it has no such place, and says why', async () => {
    const { rig, old } = await running([pinned], FULL_ZONE);
    await afterBurst(rig);
    expect([rig.vms().includes(old), rig.launched.length, rig.evicted]).toEqual([true, 2, []]);
    expect(await told(rig)).toContain('its topology spread allows a new one only outside');
  });

  it.each([
    ['its spread allows only a zone that it may not use', [pinned], FULL_ZONE, poolIn([1, 2], DRIFTED)],
    ['its pool has left the zone of its affinity', [web(2, together(Label.zone))], [], poolIn([2])],
  ])('restarts for drift when %s', async (_title, objects, later, drift) => {
    const { rig, old } = await running(objects, later);
    await afterBurst(rig, drift);
    expect(rig.vms()).not.toContain(old);
    expect(rig.world.meter.figures().secondsDown).toBeLessThan(later.length > 0 ? 90 : 45);
  });
});
