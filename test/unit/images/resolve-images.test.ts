import { describe, expect, it } from 'vitest';
import { createHandler } from '../../../functions/resolve-images/handler.ts';
import type { Condition } from '../../../shared/api/core/meta.ts';
import { Kinds, type ResourceKind } from '../../../shared/api/kinds.ts';
import { nodePoolSchema } from '../../../shared/api/node-pool.ts';
import { DAY, HOUR, MINUTE, toTimestamp } from '../../../shared/base/time.ts';
import { writePoolStatus } from '../../../shared/cluster/pool-status.ts';
import { imageId } from '../../../shared/domain/catalogue/images/image.ts';
import { unsupportedCluster } from '../../../shared/domain/catalogue/unsupported-cluster.ts';
import { CLASSES_KEY, resolvedClasses } from '../../../shared/state/resolved-classes.ts';
import { aksClass, oneOf, overlay, pool, SUBNET, VNET, vmClass } from '../api/records.ts';
import { createRig } from '../offerings/rig.ts';

const version = (name: string, fields = {}) => ({ name, excludeFromLatest: false, ...fields });

function setUp(objects: object[] = [aksClass(), pool()], mode?: string) {
  const rig = createRig(mode);
  rig.cluster.apply(objects);
  const stored = async () => (await resolvedClasses(rig.services).get(CLASSES_KEY))?.value.classes ?? [];
  const read = (kind: ResourceKind, name = 'default') => rig.cluster.api.get(kind, { name });
  return {
    ...rig,
    stored,
    read,
    async run(after = 0) {
      await rig.clock.advance(after);
      await createHandler(rig.services).timer?.run();
    },
    images: async () => (await stored())[0]?.images.map(({ reference }) => imageId(reference)) ?? [],
    async condition(kind: ResourceKind, type: string, name?: string) {
      const status = (await read(kind, name))?.status as { conditions?: Condition[] } | undefined;
      return status?.conditions?.find((condition) => condition.type === type);
    },
    serveVersion(serverVersion: string) {
      rig.services.kubernetes.serverVersion = async () => serverVersion;
    },
  };
}

describe('resolve-images', () => {
  it('stores images and reports them, then neither asks, writes nor publishes while nothing changes', async () => {
    const rig = setUp();
    await rig.run();
    const objects = [await rig.read(Kinds.aksNodeClass), await rig.read(Kinds.nodePool)];
    expect(objects[0]?.status).toMatchObject({
      kubernetesVersion: '1.34.3',
      localDNSState: 'Disabled',
      images: (await rig.images()).map((id) => ({ id })),
    });
    expect((await rig.images())[0]).toMatch(
      /^\/CommunityGalleries\/AKSUbuntu-.*\/2404gen2containerd\/versions\/202512.18.0$/,
    );
    expect(await rig.condition(Kinds.nodePool, 'Ready')).toMatchObject({ status: 'True' });
    await rig.run(5 * MINUTE);
    expect([await rig.read(Kinds.aksNodeClass), await rig.read(Kinds.nodePool)]).toEqual(objects);
    expect([rig.count('images'), rig.sent('images.changed')]).toEqual([3, 1]);
  });

  it('reports a missing definition, and serves the rest', async () => {
    const rig = setUp();
    rig.azure.missingDefinitions = ['2404containerd'];
    await rig.run();
    expect(await rig.images()).toHaveLength(2);
    expect(await rig.condition(Kinds.aksNodeClass, 'ImagesReady')).toMatchObject({
      status: 'True',
      message: '2404containerd was not found',
    });
  });

  it('makes no class ready in a cluster whose nodes could not work, and names each cause', async () => {
    const rig = setUp();
    const networkProfile = { networkPlugin: 'kubenet', ipFamilies: ['IPv6'] };
    const unsupported = unsupportedCluster({ networkProfile }, rig.services.options);
    const settings = await rig.services.discovery.settings();
    rig.services.discovery.settings = async () => ({ ...settings, unsupported });
    await rig.run();
    expect(await rig.condition(Kinds.aksNodeClass, 'Ready')).toMatchObject({ status: 'False', reason: 'Kubenet' });
    expect((await rig.stored())[0].notReady).toMatch(/kubenet.*dual-stack/);
  });

  it("notices a change of the cluster's custom CAs, and not of their order", async () => {
    const rig = setUp();
    const settings = await rig.services.discovery.settings();
    const hashes = [];
    for (const customCas of [undefined, [], ['a', 'b'], ['b', 'a']]) {
      rig.services.discovery.settings = async () => ({ ...settings, customCas });
      await rig.run();
      hashes.push((await rig.stored())[0].bootstrapHash);
    }
    expect(hashes.map((hash) => hashes.indexOf(hash))).toEqual([0, 0, 2, 2]);
  });

  it('never caches an empty result', async () => {
    const rig = setUp();
    rig.azure.versions = [version('1.0.0', { excludeFromLatest: true })];
    await rig.run();
    expect(await rig.condition(Kinds.aksNodeClass, 'Ready')).toMatchObject({
      status: 'False',
      reason: 'ImagesNotFound',
    });
    expect(await rig.condition(Kinds.nodePool, 'Ready')).toMatchObject({
      status: 'False',
      reason: 'NodeClassNotReady',
    });
    rig.azure.versions = [version('1.0.0')];
    await rig.run();
    expect(await rig.images()).toHaveLength(3);
  });

  it('keeps the last good images through an outage, even one that meets an upgrade', async () => {
    const rig = setUp();
    rig.serveVersion('1.33.4');
    await rig.run();
    const images = await rig.images();
    rig.down.add('images').add('subnet');
    await rig.run(DAY);
    rig.serveVersion('1.34.3');
    await rig.run();
    expect([await rig.images(), (await rig.stored())[0]?.notReady]).toEqual([images, undefined]);
    rig.down.clear();
    rig.serveVersion('1.33.4');
    await rig.run();
    expect((await rig.images())[0]).toContain('2404gen2');
    expect((await rig.stored())[0]?.kubernetesVersion).toBe('1.34.3');
  });

  it('asks for a retry when an outage leaves a class with nothing', async () => {
    const rig = setUp();
    rig.down.add('images');
    await expect(rig.run()).rejects.toThrow('images is down');
    expect(await rig.condition(Kinds.aksNodeClass, 'Ready')).toMatchObject({ status: 'Unknown' });
  });

  it('adopts a newer version only in the maintenance window', async () => {
    const rig = setUp();
    await rig.run();
    const data = {
      'aksManagedNodeOSUpgradeSchedule-start': toTimestamp(rig.clock.now() + DAY),
      'aksManagedNodeOSUpgradeSchedule-end': toTimestamp(rig.clock.now() + 2 * DAY),
    };
    const metadata = { namespace: 'kube-system', name: 'upcoming-maintenance-window' };
    rig.cluster.apply([{ apiVersion: 'v1', kind: 'ConfigMap', metadata, data }]);
    rig.azure.versions = [...rig.azure.versions, version('202601.09.0')];
    await rig.run(2 * HOUR);
    expect((await rig.images())[0]).toContain('202512.18.0');
    await rig.run(DAY);
    expect([(await rig.images())[0], rig.sent('images.changed')]).toEqual([expect.stringContaining('202601.09.0'), 2]);
  });

  it.each([
    [{ 'joiner.dev/image-version': '202511.01.0' }, '202511.01.0'],
    [{ 'joiner.dev/image-min-age': '168h' }, '202512.18.0'],
  ])('follows %j at once', async (annotations, expected) => {
    const rig = setUp();
    rig.azure.versions = ['202511.01.0', '202512.18.0', '202601.09.0'].map((name) => version(name));
    await rig.run();
    rig.cluster.apply([aksClass({}, { annotations })]);
    await rig.run();
    expect((await rig.images())[0]).toContain(expected);
  });

  it("takes FIPS images from AKS's shared galleries only", async () => {
    const rig = setUp([aksClass({ fipsMode: 'FIPS' })]);
    await rig.run();
    expect(await rig.condition(Kinds.aksNodeClass, 'Ready')).toMatchObject({ reason: 'SIGRequiredForFIPS' });
    rig.services.options.nodes.sharedGallerySubscriptionId = 'sig';
    const sku = '2004gen2fipscontainerd';
    rig.azure.aksVersions = [
      { os: 'AKSUbuntu', sku, version: '202512.9.0' },
      { os: 'AKSUbuntu', sku, version: '202512.18.0' },
      { os: 'AKSUbuntuEdgeZone', sku, version: '202601.01.0' },
    ];
    await rig.run();
    const gallery = '/subscriptions/sig/resourceGroups/AKS-Ubuntu/providers/Microsoft.Compute/galleries/AKSUbuntu';
    expect([await rig.images(), rig.count('images')]).toEqual([[`${gallery}/images/${sku}/versions/202512.18.0`], 1]);
  });

  it('resolves every kind of image of a VMNodeClass, in order', async () => {
    const compute = '/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute';
    const ids = [
      `${compute}/galleries/g/images/a`,
      `${compute}/images/b`,
      '/communityGalleries/g/images/c/versions/latest',
      '/SharedGalleries/g/images/d',
    ];
    const rig = setUp([
      vmClass({ kubernetesVersion: '1.33.1', images: [...vmClass().spec.images, ...ids.map((id) => ({ id }))] }),
    ]);
    await rig.run();
    expect(await rig.images()).toEqual([
      'Canonical:ubuntu-24_04-lts:server:202512.18.0',
      `${ids[0]}/versions/202512.18.0`,
      ids[1],
      '/communityGalleries/g/images/c/versions/202512.18.0',
      `${ids[3]}/versions/latest`,
    ]);
    expect((await rig.stored())[0]?.kubernetesVersion).toBe('1.33.1');
  });

  it.each([
    ['SubnetNotFound', Kinds.aksNodeClass, aksClass({ vnetSubnetID: `${VNET}/subnets/other` })],
    ['SubnetIDInvalid', Kinds.aksNodeClass, aksClass({ vnetSubnetID: SUBNET.replace('/vnet/', '/other/') })],
    ['ValidationFailed', Kinds.aksNodeClass, aksClass({ tags: { 'a?': 'b' } })],
    ['VersionSkew', Kinds.vmNodeClass, vmClass({ kubernetesVersion: '1.35.0' })],
    ['NodeClassNotFound', Kinds.nodePool, pool()],
    ['ValidationFailed', Kinds.nodePool, pool({}, { requirements: [oneOf('kubernetes.io/hostname', 'a')] })],
    ['ValidationFailed', Kinds.nodeOverlay, overlay('a', { price: 'free' })],
  ])('gives %s as the reason', async (reason, kind, object) => {
    const rig = setUp([object]);
    await rig.run();
    expect(await rig.condition(kind, 'Ready', object.metadata.name)).toMatchObject({ status: 'False', reason });
  });

  it.each([
    ['localDNS', Kinds.aksNodeClass, aksClass({ localDNS: {} })],
    ['minImageAge', Kinds.vmNodeClass, vmClass({ imageVersion: '202512.18.0', minImageAge: '1h' })],
    ['reserved', Kinds.nodePool, pool({}, { requirements: [oneOf('karpenter.sh/capacity-type', 'reserved', 'spot')] })],
  ])('names %s as not applied', async (field, kind, object) => {
    const rig = setUp([object]);
    await rig.run();
    expect((await rig.condition(kind, 'FieldsApplied', object.metadata.name))?.message).toContain(field);
  });

  it('stops a class that turns invalid, and forgets one that is deleted', async () => {
    const rig = setUp();
    await rig.run();
    rig.cluster.apply([aksClass({ tags: { 'a?': 'b' } })]);
    await rig.run();
    expect((await rig.stored())[0]?.notReady).toContain('spec.tags');
    await rig.cluster.api.delete(Kinds.aksNodeClass, { name: 'default' });
    await rig.run();
    expect([await rig.stored(), rig.sent('images.changed')]).toEqual([[], 3]);
  });

  it('publishes a change that an earlier run stored and could not publish', async () => {
    const rig = setUp();
    rig.down.add('publish');
    await expect(rig.run()).rejects.toThrow('publish is down');
    rig.down.clear();
    await rig.run();
    expect(rig.sent('images.changed')).toBe(1);
  });

  it('does not let a slow run store what a later one has seen undone', async () => {
    const rig = setUp([aksClass({ maxPods: 30 })], 'observe');
    await rig.run();
    rig.cluster.apply([aksClass({ maxPods: 40 })]);
    const release = rig.hold('subnet');
    const slow = createHandler(rig.services).timer?.run();
    await rig.clock.advance(MINUTE);
    expect(rig.count('subnet')).toBe(2);
    rig.cluster.apply([aksClass({ maxPods: 30 })]);
    await rig.run();
    release();
    await slow;
    expect((await rig.stored())[0]?.nodeClass.spec.maxPods).toBe(30);
  });

  it('writes nothing to Kubernetes in observe mode', async () => {
    const rig = setUp(undefined, 'observe');
    await rig.run();
    await writePoolStatus(rig.services, nodePoolSchema.parse(pool()), { used: { nodes: 1 } });
    expect(await rig.images()).toHaveLength(3);
    expect([(await rig.read(Kinds.aksNodeClass))?.status, (await rig.read(Kinds.nodePool))?.status]).toEqual([
      undefined,
      undefined,
    ]);
  });
});

describe('writePoolStatus', () => {
  it('replaces the resources, and keeps the conditions that it was told nothing of', async () => {
    const rig = setUp();
    const parsed = nodePoolSchema.parse(pool());
    await rig.run();
    await writePoolStatus(rig.services, parsed, {
      used: { cpu: 8000, 'nvidia.com/gpu': 1, nodes: 2 },
      registrationHealthy: false,
    });
    await writePoolStatus(rig.services, parsed, { used: { cpu: 4000, nodes: 1 } });
    const { status } = nodePoolSchema.parse(await rig.read(Kinds.nodePool));
    expect([status?.nodes, status?.resources]).toEqual([1, { cpu: '4', memory: '0', nodes: '1' }]);
    expect(await rig.condition(Kinds.nodePool, 'Ready')).toMatchObject({ status: 'True' });
    expect(await rig.condition(Kinds.nodePool, 'NodeRegistrationHealthy')).toMatchObject({ status: 'False' });
  });
});
