import { describe, expect, it } from 'vitest';
import { Kinds } from '../../../shared/api/kinds.ts';
import { Label } from '../../../shared/api/labels.ts';
import { meetsClaims } from '../../../shared/domain/model/rules.ts';
import { builderOf, object, pendingShapes, pod, T0, viewOf } from './objects.ts';

const inZone = (zone) => [{ key: Label.diskZone, operator: 'In', values: [zone] }];
const user = pod('a', { spec: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] } });
const claim = (spec, more = {}) => object('PersistentVolumeClaim', 'data', { spec, ...more });
const storageClass = (more = {}) =>
  object('StorageClass', 'disks', {
    provisioner: 'disk.csi.azure.com',
    volumeBindingMode: 'WaitForFirstConsumer',
    allowedTopologies: [{ matchLabelExpressions: [{ key: Label.diskZone, values: ['westeurope-1'] }] }],
    ...more,
  });
const volume = object('PersistentVolume', 'pv', {
  spec: {
    csi: { driver: 'disk.csi.azure.com' },
    nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: inZone('westeurope-2') }] } },
  },
});

describe('volumes', () => {
  it('reshapes a pod as its claim, class and volume arrive', () => {
    const builder = builderOf(user);
    const shapes = () => pendingShapes(builder.build(T0));
    expect(shapes()).toMatchObject([{ blocked: 'volume claim default/data does not exist' }]);
    expect(builder.set(Kinds.persistentVolumeClaim, claim({ storageClassName: 'disks' }), T0)).toBe('urgent');
    builder.set(Kinds.storageClass, storageClass(), T0);
    expect(shapes()).toMatchObject([{ disks: 1, volumeTerms: [[inZone('westeurope-1')]] }]);
    expect(shapes()[0].blocked).toBeUndefined();
    builder.set(Kinds.persistentVolumeClaim, claim({ volumeName: 'pv' }), T0);
    expect(builder.set(Kinds.persistentVolume, volume, T0)).toBe('urgent');
    expect(shapes()).toMatchObject([{ disks: 1, volumeTerms: [[inZone('westeurope-2')]] }]);
    expect(Object.keys(builder.build(T0).shapes)).toHaveLength(1);
  });

  it.each([
    ['is being deleted', claim({ volumeName: 'pv' }, { metadata: { deletionTimestamp: '2026-01-01T00:00:00Z' } })],
    ['has lost its volume', claim({ volumeName: 'pv' }, { status: { phase: 'Lost' } })],
    ['has no storage class', claim({ storageClassName: '' })],
    ['is waiting for its volume', claim({ storageClassName: 'disks' })],
  ])('blocks a pod whose claim %s', (cause, unusable) => {
    const view = viewOf(volume, storageClass({ volumeBindingMode: 'Immediate' }), unusable, user);
    expect(pendingShapes(view)[0].blocked).toContain(cause);
  });

  it('counts no disk for a file share', () => {
    const files = storageClass({ provisioner: 'file.csi.azure.com' });
    expect(pendingShapes(viewOf(files, claim({ storageClassName: 'disks' }), user))[0].disks).toBeUndefined();
  });

  it('gives replicas with ephemeral volumes one shape, before and after their claims exist', () => {
    const spec = { volumes: [{ name: 'tmp', ephemeral: { volumeClaimTemplate: { spec: {} } } }] };
    const metadata = { annotations: { 'storageclass.kubernetes.io/is-default-class': 'true' } };
    const created = object('PersistentVolumeClaim', 'a-tmp', { spec: { storageClassName: 'disks' } });
    const view = viewOf(storageClass({ metadata }), created, pod('a', { spec }), pod('b', { spec }));
    expect(pendingShapes(view)).toMatchObject([{ disks: 1 }]);
  });

  it('takes the claim templates of a manifest for disks, unless they are shared storage', () => {
    const builder = builderOf();
    const volumeClaimTemplates = [{ spec: {} }, { spec: { storageClassName: 'azurefile-csi' } }];
    builder.addTemplate({ kind: 'StatefulSet', name: 'db', template: pod('a'), replicas: 100, volumeClaimTemplates });
    const [shape] = pendingShapes(builder.build(T0));
    expect([shape.disks, shape.blocked]).toEqual([1, undefined]);
  });

  const other = { ...user, metadata: { ...user.metadata, name: 'b' } };

  it.each([
    ['ReadWriteOncePod', { volumeName: 'pv' }, 'pod'],
    ['ReadWriteOnce', { volumeName: 'pv' }, 'node'],
    ['ReadWriteMany', { storageClassName: 'disks' }, 'zone'],
    ['ReadWriteMany', { volumeName: 'pv' }, 'cluster'],
  ])('ties the pods of a %s claim with %j to one %s, for as long as there are two', (mode, spec, within) => {
    const builder = builderOf(volume, storageClass(), claim({ ...spec, accessModes: [mode] }), user, other);
    const claims = () => pendingShapes(builder.build(T0)).map(({ disks, sharedClaims }) => disks ?? sharedClaims);
    expect(new Set(claims().map((each) => JSON.stringify(each)))).toEqual(
      new Set([JSON.stringify([{ name: 'default/data', within, disk: true }])]),
    );
    builder.remove(Kinds.pod, other, T0);
    expect(claims()).toEqual([1]);
  });

  it.each([
    [
      'a Deployment',
      'file',
      { [Label.podTemplateHash]: 'abc' },
      [{ name: 'default/data', within: 'pod', disk: false }],
    ],
    ['a Deployment', 'disk', { [Label.podTemplateHash]: 'abc' }, undefined],
    ['a StatefulSet', 'file', {}, undefined],
  ])(
    'names the ReadWriteOncePod claim of a lone pod of %s on a %s only if nothing else bars a surge',
    (_, kind, labels, named) => {
      const bound = object('PersistentVolume', 'pv', { spec: { csi: { driver: `${kind}.csi.azure.com` } } });
      const lone = { ...user, metadata: { ...user.metadata, labels } };
      const view = viewOf(bound, claim({ volumeName: 'pv', accessModes: ['ReadWriteOncePod'] }), lone);
      expect(pendingShapes(view)[0].sharedClaims).toEqual(named);
    },
  );

  it("counts a manifest's replicas among the pods that mount a claim", () => {
    const builder = builderOf(volume, claim({ volumeName: 'pv' }));
    const sharing = (replicas) => {
      builder.addTemplate({ kind: 'Deployment', name: 'web', template: user, replicas });
      return pendingShapes(builder.build(T0))[0].sharedClaims?.[0].within;
    };
    expect([sharing(2), sharing(1)]).toEqual(['node', undefined]);
  });

  it('blocks a claim whose class makes no volumes, until a free one suits it', () => {
    const wants = {
      storageClassName: 'disks',
      accessModes: ['ReadWriteOnce'],
      resources: { requests: { storage: '8Gi' } },
    };
    const builder = builderOf(storageClass({ provisioner: 'kubernetes.io/no-provisioner' }), claim(wants), user);
    const withVolume = (spec) => {
      const free = {
        ...volume.spec,
        storageClassName: 'disks',
        accessModes: ['ReadWriteOnce'],
        capacity: { storage: '8Gi' },
      };
      builder.set(Kinds.persistentVolume, { ...volume, spec: { ...free, ...spec } }, T0);
      const [{ blocked, volumeTerms }] = pendingShapes(builder.build(T0));
      return blocked ?? volumeTerms;
    };
    const unsuitable = [
      { capacity: { storage: '1Gi' } },
      { accessModes: ['ReadOnlyMany'] },
      { storageClassName: 'other' },
      { claimRef: { namespace: 'default', name: 'other' } },
    ];
    for (const spec of unsuitable) expect(withVolume(spec)).toContain('its storage class disks makes none');
    expect(withVolume({})).toEqual([[inZone('westeurope-2')]]);
  });
});

describe('volumes that someone has made', () => {
  const made = storageClass({ provisioner: 'kubernetes.io/no-provisioner' });
  const wants = { storageClassName: 'disks' };
  const free = (name, zone, { metadata = {}, ...spec } = {}) =>
    object('PersistentVolume', name, {
      metadata,
      spec: {
        ...wants,
        nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: inZone(zone) }] } },
        ...spec,
      },
    });
  const mounting = (name, claims = { [name]: {} }, spec = {}) => [
    ...Object.entries(claims).map(([key, more]) =>
      object('PersistentVolumeClaim', key, { spec: { ...wants, ...more } }),
    ),
    pod(name, {
      spec: {
        volumes: Object.keys(claims).map((claimName) => ({ name: claimName, persistentVolumeClaim: { claimName } })),
        ...spec,
      },
    }),
  ];
  /** For each pod, the zones that every one of its volumes allows. */
  const zonesIn = ({ pending, shapes }) =>
    Object.entries(pending)
      .flatMap(([id, { count }]) => {
        const allowed = ['z1', 'z2'].filter((zone) => meetsClaims(shapes[id], { [Label.diskZone]: zone }));
        return Array(count).fill(shapes[id].blocked ? 'none' : allowed.join('|'));
      })
      .sort();
  const oneEach = [made, free('one', 'z1'), free('two', 'z2')];

  it('go to one claim each, and to the next when a pod leaves', () => {
    const builder = builderOf(...oneEach, ...mounting('a'), ...mounting('b'), ...mounting('c'));
    expect(zonesIn(builder.build(T0))).toEqual(['none', 'z1', 'z2']);
    builder.remove(Kinds.pod, pod('a'), T0);
    expect(zonesIn(builder.build(T0))).toEqual(['z1', 'z2']);
  });

  it('leave the zone open where each has enough for all', () => {
    const view = viewOf(...oneEach, free('three', 'z1'), free('four', 'z2'), ...mounting('a'), ...mounting('b'));
    expect(zonesIn(view)).toEqual(['z1|z2', 'z1|z2']);
  });

  it("are counted against a manifest's replicas", () => {
    const builder = builderOf(...oneEach);
    const volumeClaimTemplates = [{ metadata: { name: 'data' }, spec: wants }];
    builder.addTemplate({ kind: 'StatefulSet', name: 'db', template: pod('a'), replicas: 5, volumeClaimTemplates });
    expect(zonesIn(builder.build(T0))).toEqual(['none', 'none', 'none', 'z1', 'z2']);
  });

  it.each([
    ['labels', made, { selector: { matchLabels: { tier: 'fast' } } }, { metadata: { labels: { tier: 'fast' } } }],
    [
      'labels, whatever its class could make',
      storageClass(),
      { selector: { matchLabels: { tier: 'fast' } } },
      { metadata: { labels: { tier: 'fast' } } },
    ],
    ['volume mode', made, { volumeMode: 'Block' }, { volumeMode: 'Block' }],
  ])("must have a claim's %s", (_, itsClass, asked, had) => {
    const builder = builderOf(itsClass, free('one', 'z1'), ...mounting('a', { a: asked }));
    expect(zonesIn(builder.build(T0))).toEqual(['none']);
    expect(builder.set(Kinds.persistentVolume, free('two', 'z2', had), T0)).toBe('urgent');
    expect(zonesIn(builder.build(T0))).toEqual(['z2']);
  });

  it('go first to the pod that can use no other', () => {
    const pinned = mounting('b', { b: {} }, { nodeSelector: { [Label.zone]: 'z1' } });
    const { shapes } = viewOf(...oneEach, ...mounting('a'), ...pinned);
    expect(Object.values(shapes).find(({ nodeSelector }) => nodeSelector).volumeTerms).toEqual([[inZone('z1')]]);
  });

  it('are found in one zone for a pod that has two claims', () => {
    const view = viewOf(...oneEach, free('three', 'z2'), ...mounting('a', { data: {}, logs: {} }));
    expect(zonesIn(view)).toEqual(['z2']);
  });
});
