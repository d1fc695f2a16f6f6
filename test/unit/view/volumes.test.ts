import { describe, expect, it } from 'vitest';
import { Kinds } from '../../../shared/api/kinds.ts';
import { Label } from '../../../shared/api/labels.ts';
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
});
