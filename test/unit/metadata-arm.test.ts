import { describe, expect, it } from 'vitest';
import { MetadataSync } from '../../functions/sync-node/metadata/sync-metadata.ts';
import { LOCAL } from '../../local/azure/identities.ts';
import type { Taint } from '../../shared/api/core/meta.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { TransientError } from '../../shared/base/errors.ts';
import { toProviderId } from '../../shared/base/resource-id.ts';
import { HOUR, MINUTE, SECOND } from '../../shared/base/time.ts';
import {
  addressesOf,
  createMetadataRig,
  NCP,
  type NodeFields,
  taintsOf,
  UNINITIALIZED,
} from '../support/metadata-rig.ts';
import { intercepting } from '../support/node-rig.ts';

const ZONE = 'topology.kubernetes.io/zone';
const SHUTDOWN = `${NCP}shutdown=:NoSchedule`;
const BESIDE_ANOTHER = { ACT_AS_CLOUD_CONTROLLER: 'false' };
const RULES = { transformations: [{ labels: { size: '{{ .InstanceType }}' }, taints: { own: 'NoSchedule' } }] };

function setUp(settings = {}, node: NodeFields = {}, machine = {}) {
  const rig = createMetadataRig(settings);
  const vm = rig.azure.addForeignVm({ name: 'web-1', size: 'Standard_D4s_v5', zone: '2', ...machine });
  rig.addNode(node);
  return { ...rig, vm, ours: { resourceId: vm.resourceId } };
}

/** A node that was initialised and has since gone quiet. */
async function quiet(settings = {}, age = MINUTE, node: NodeFields = {}) {
  const rig = setUp(settings, { taints: [], ...node });
  await rig.edit({ spec: { providerID: toProviderId(rig.vm.resourceId) } });
  await rig.sync(rig.ours);
  await rig.setReady(false);
  rig.skip(age);
  const exists = async () => (await rig.services.kubernetes.get(Kinds.node, { name: 'web-1' })) !== undefined;
  return { ...rig, exists };
}

describe('metadata from ARM', () => {
  it('initialises a VM that is found by the name of its node', async () => {
    const { sync, read } = setUp({}, {}, { capacityType: 'spot', publicIp: true });
    const result = await sync();
    const node = await read();
    expect(result).toEqual({ node });
    expect(node.spec).toEqual({
      taints: [],
      providerID: `azure:///subscriptions/${LOCAL.subscriptionId}/resourceGroups/mc_joiner-local_local/providers/Microsoft.Compute/virtualMachines/web-1`,
    });
    expect(node.metadata.labels).toMatchObject({
      [ZONE]: 'westeurope-2',
      'topology.kubernetes.io/region': 'westeurope',
      'node.kubernetes.io/instance-type': 'Standard_D4s_v5',
      [`${NCP}platform`]: 'azure',
      [`${NCP}lifecycle`]: 'spot',
      [`${NCP}clustername`]: 'local',
    });
    expect(node.status.addresses.map(({ type }) => type).slice(0, 3)).toEqual(['InternalIP', 'ExternalIP', 'Hostname']);
  });

  it('initialises a scale set instance', async () => {
    const name = 'pool00000z';
    const { sync } = setUp({}, { name }, { name, scaleSet: { name: 'pool', instanceId: '35' } });
    expect((await sync(undefined, name)).node?.spec.providerID).toMatch(/ScaleSets\/pool\/virtualMachines\/35$/);
  });

  it('gives a zoneless VM its fault domain, but ours the zone that was planned', async () => {
    const zoneOf = async (isOurs: boolean) => {
      const { sync, ours, services } = setUp({}, {}, { zone: undefined });
      const { getInstance } = services.machines;
      services.machines.getInstance = async (id) => ({ ...(await getInstance(id)), faultDomain: 2 });
      return (await sync(isOurs ? ours : undefined)).node?.metadata.labels?.[ZONE];
    };
    expect([await zoneOf(false), await zoneOf(true)]).toEqual(['2', '0']);
  });

  it("refuses a --node-ip that is not the VM's", async () => {
    const { sync, read } = setUp({}, { providedIp: '192.0.2.1' });
    await expect(sync()).rejects.toThrow('192.0.2.1 is not an address of its VM');
    expect((await read()).spec.taints).toEqual([UNINITIALIZED]);
  });

  it('looks again for a while when ARM does not know a new node', async () => {
    const { sync, azure, services, skip } = setUp();
    azure.removeVm('web-1');
    const checkAgainAt = services.clock.now() + 15 * SECOND;
    expect(await sync()).toMatchObject({ node: { spec: { taints: [UNINITIALIZED] } }, checkAgainAt });
    skip(HOUR);
    expect((await sync()).checkAgainAt).toBeUndefined();
  });

  it.each([{}, BESIDE_ANOTHER])('costs a node that is right no write and no call, under %j', async (settings) => {
    const { sync, read, setRules, armCalls, services, ours, skip } = setUp(settings);
    setRules(RULES);
    await sync(ours);
    const [node, calls] = [await read(), armCalls()];
    skip(HOUR);
    const kubernetes = intercepting(services.kubernetes, 'patch', () => expect.unreachable('a write'));
    expect(await new MetadataSync({ ...services, kubernetes }).sync(node, ours)).toEqual({ node });
    expect(armCalls()).toBe(calls);
  });

  it('repairs a label or an address that someone changed', async () => {
    const { sync, read, edit } = setUp();
    const { node } = await sync();
    await edit({ metadata: { labels: { [ZONE]: 'elsewhere' } } });
    expect((await sync()).node?.metadata.labels).toEqual(node?.metadata.labels);
    await edit({ status: { addresses: [] } }, 'status');
    await sync();
    expect(addressesOf(await read(), 'InternalIP')).toHaveLength(1);
  });

  it.each([1, 2])('keeps the node closed when write %i fails, and opens it whole on the retry', async (failing) => {
    const { services, read, setRules } = setUp();
    setRules(RULES);
    let writes = 0;
    const kubernetes = intercepting(services.kubernetes, 'patch', () => {
      if (++writes === failing) throw new TransientError('etcd is busy');
    });
    const metadata = new MetadataSync({ ...services, kubernetes });
    await expect(metadata.sync(await read())).rejects.toThrow('etcd is busy');
    expect((await read()).spec.taints).toEqual([UNINITIALIZED]);
    await metadata.sync(await read());
    expect(taintsOf(await read())).toEqual(['own=:NoSchedule']);
    expect(addressesOf(await read(), 'InternalIP')).toHaveLength(1);
  });

  it('keeps a taint that was added after the Node was read', async () => {
    const { services, read, edit } = setUp();
    const stale = await read();
    await edit({ spec: { taints: [UNINITIALIZED, { key: 'late', effect: 'NoSchedule' }] } });
    await new MetadataSync(services).sync(stale);
    expect(taintsOf(await read())).toEqual(['late=:NoSchedule']);
  });

  it.each([
    ["others' nodes unless asked to", { SYNC_FOREIGN_NODES: 'false' }, {}],
    ['an unmanaged node', {}, { labels: { 'kubernetes.azure.com/managed': 'false' } }],
    ["another cloud's node", {}, { providerID: 'aws:///eu-west-1a/i-1' }],
  ])('leaves alone %s', async (_, settings, fields) => {
    const { sync, read, armCalls } = setUp(settings, fields);
    const before = await read();
    await sync();
    expect([await read(), armCalls()]).toEqual([before, 0]);
  });
});

describe('beside another cloud controller', () => {
  it('adds only the platform labels that are missing, without asking ARM', async () => {
    const labels = { 'karpenter.sh/capacity-type': 'spot', [`${NCP}clustername`]: 'theirs' };
    const { sync, read, ours, armCalls } = setUp(BESIDE_ANOTHER, { labels });
    await sync(ours);
    const node = await read();
    expect(node.metadata.labels).toEqual({ ...labels, [`${NCP}platform`]: 'azure', [`${NCP}lifecycle`]: 'spot' });
    expect([node.spec, node.status.addresses, armCalls()]).toEqual([{ taints: [UNINITIALIZED] }, [], 0]);
  });

  it('still applies transformations', async () => {
    const { sync, ours, setRules } = setUp(BESIDE_ANOTHER, { taints: [] });
    setRules(RULES);
    const { node } = await sync(ours);
    expect(node?.metadata.labels?.size).toBe('Standard_D4s_v5');
    expect([node?.metadata.labels?.[ZONE], taintsOf(node)]).toEqual([undefined, ['own=:NoSchedule']]);
  });

  it('keeps the topology labels that it set before the other took over', async () => {
    const { sync, read, services } = setUp();
    await sync();
    const { options } = createMetadataRig(BESIDE_ANOTHER).services;
    const { node } = await new MetadataSync({ ...services, options }).sync(await read());
    expect(node?.metadata.labels?.[ZONE]).toBe('westeurope-2');
  });

  it('reports on the VM of our own quiet node, and neither taints nor deletes it', async () => {
    const { sync, read, ours, azure, exists } = await quiet(BESIDE_ANOTHER);
    azure.setPowerState('web-1', 'deallocated');
    expect([(await sync(ours)).vm, taintsOf(await read())]).toEqual([
      'stopped',
      expect.not.arrayContaining([SHUTDOWN]),
    ]);
    azure.removeVm('web-1');
    expect([(await sync(ours)).vm, (await sync()).vm, await exists()]).toEqual(['gone', undefined, true]);
  });
});

describe('a node that is not Ready', () => {
  it.each([
    ['stopped', 'stopped'],
    ['deallocating', 'stopped'],
    ['deallocated', 'stopped'],
    ['stopping', 'running'],
    ['running', 'running'],
  ])('on a %s VM counts as %s, and has no shutdown taint once it is back', async (power, state) => {
    const { sync, read, azure, setReady, services } = await quiet();
    azure.setPowerState('web-1', power);
    expect(await sync()).toMatchObject({ vm: state, checkAgainAt: services.clock.now() + MINUTE });
    expect(taintsOf(await read()).includes(SHUTDOWN)).toBe(state === 'stopped');
    azure.setPowerState('web-1', 'running');
    await setReady(true);
    await sync();
    expect(taintsOf(await read())).not.toContain(SHUTDOWN);
  });

  it('is deleted when its VM has vanished, but not in its first 30 s', async () => {
    const { sync, azure, exists, skip, services } = await quiet({}, 29 * SECOND);
    azure.removeVm('web-1');
    expect([(await sync()).checkAgainAt, await exists()]).toEqual([services.clock.now() + SECOND, true]);
    skip(SECOND);
    expect([await sync(), await exists()]).toEqual([{ node: undefined, vm: 'gone' }, false]);
  });

  it('is not deleted while it is uninitialized', async () => {
    const { sync, azure, exists, edit, ours } = await quiet();
    await edit({ spec: { taints: [UNINITIALIZED] } });
    azure.removeVm('web-1');
    expect([(await sync(ours)).vm, await exists()]).toEqual([undefined, true]);
  });

  it.each([403, 500])('is not changed when ARM answers %i', async (status) => {
    const { sync, azure, read } = await quiet();
    const before = await read();
    azure.removeVm('web-1');
    azure.intercept(() => ({ status, headers: {}, body: { error: { code: 'Trouble', message: 'Trouble' } } }));
    await expect(sync()).rejects.toThrow();
    expect(await read()).toEqual(before);
  });

  it('is not deleted when it has come back since it was read', async () => {
    const { services, azure, exists, read, setReady } = await quiet();
    const stale = await read();
    azure.removeVm('web-1');
    await setReady(true);
    expect([(await new MetadataSync(services).sync(stale)).vm, await exists()]).toEqual([undefined, true]);
  });

  it.each([
    ['gcp', 'spot', 'not-ready', 10, true],
    ['gcp', 'spot', 'not-ready', 90, false],
    ['gcp', 'spot', 'unreachable', 90, false],
    ['gcp', 'regular', 'not-ready', 90, true],
    ['azure', 'spot', 'not-ready', 90, true],
  ])('on %s %s, tainted %s and aged %i s, exists: %s', async (platform, lifecycle, taint, seconds, exists) => {
    const rig = createMetadataRig({ METADATA_SOURCE: 'talos' });
    const vm = rig.azure.addForeignVm({ name: 'web-1', capacityType: 'spot' });
    const taints: Taint[] = [{ key: `node.kubernetes.io/${taint}`, effect: 'NoExecute' }];
    const providerID = platform === 'gcp' ? 'gce://project/zone/web-1' : toProviderId(vm.resourceId);
    const labels = { [`${NCP}platform`]: platform, [`${NCP}lifecycle`]: lifecycle };
    rig.addNode({ ready: false, taints, providerID, labels });
    rig.skip(seconds * SECOND);
    await rig.sync();
    expect((await rig.services.kubernetes.get(Kinds.node, { name: 'web-1' })) !== undefined).toBe(exists);
  });
});
