import { describe, expect, it, vi } from 'vitest';
import type { StartedVm } from '../../local/azure/simulated-azure.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import type { VmSpec } from '../../shared/ports/arm.ts';
import {
  CONNECTIONS,
  CUSTOM_DATA,
  IMAGE_ID,
  identityId,
  NODE_GROUP,
  startAzure,
  vmSpec,
} from '../support/azure-rig.ts';

const OWN_IMAGE = `${NODE_GROUP}/providers/Microsoft.Compute/galleries/own/images/talos`;
const EMPTY = { vms: [], nics: [], disks: [], publicIps: [] };
const refused = (code: string, text = '') => ({ name: 'RequestRefused', code, message: expect.stringContaining(text) });
const passing = (text: string) => ({ name: 'TransientError', message: expect.stringContaining(text) });

describe.each(CONNECTIONS)('machines %s', (connection) => {
  it('accepts a VM at once, and runs it later with its custom data', async () => {
    const { azure, machines, clock, launch } = await startAzure(connection);
    const started: StartedVm[] = [];
    azure.onVmStarted((vm) => started.push(vm));

    expect(await launch('a')).toMatchObject({ provisioningState: 'Creating', zone: '1', createdAt: clock.now() });
    await clock.advance(30 * SECOND);
    expect(started).toEqual([]);
    await clock.advance(15 * SECOND);

    const vm = await machines.getVm('a');
    expect(vm).toMatchObject({ provisioningState: 'Succeeded', powerState: 'running', image: { id: IMAGE_ID } });
    expect(started).toMatchObject([{ resourceId: vm?.id, privateAddress: '10.224.0.4', customData: CUSTOM_DATA }]);
    expect(await machines.getNic('a')).toMatchObject({ vmId: vm?.id, privateAddresses: ['10.224.0.4'] });
    expect(await machines.listDisks()).toMatchObject([{ name: 'a', vmId: vm?.id, tags: { owner: 'test' } }]);
  });

  it('returns the VM that has the name, whatever the repeat asks for', async () => {
    const { azure, machines, launch } = await startAzure(connection);
    await launch('a');
    const again = await machines.createVm(vmSpec('a', { zone: '2', customData: 'other', tags: {} }));
    expect(again).toMatchObject({ zone: '1', tags: { owner: 'test' } });
    expect(azure.vmPuts.map(({ status }) => status)).toEqual([201, 412]);
  });

  it('returns it too where ARM ignores the create-only header', async () => {
    const { azure, machines, launch } = await startAzure(connection);
    await launch('a');
    azure.intercept((request) => void Object.assign(request, { ifNoneMatch: undefined }));
    expect(await machines.createVm(vmSpec('a', { customData: 'other' }))).toMatchObject({ name: 'a' });
    expect(azure.vmPuts.map(({ status }) => status)).toEqual([201, 409]);
  });

  it('deletes the NIC, disk and public IP with their VM, and not before', async () => {
    const { azure, machines, clock, launch } = await startAzure(connection);
    const ip = await machines.createPublicIp({ name: 'a', tags: {}, zone: '1' });
    await launch('a', {}, { publicIpId: ip.id });
    expect(await machines.listPublicIps()).toMatchObject([{ name: 'a', attached: true }]);
    await expect(machines.deleteNic('a')).rejects.toMatchObject(passing('NicInUse'));
    await expect(machines.deleteDisk('a')).rejects.toMatchObject(passing('attached'));
    await expect(machines.deletePublicIp('a')).rejects.toMatchObject(passing('still allocated'));

    await machines.deleteVm('a');
    expect(await machines.getVm('a')).toMatchObject({ provisioningState: 'Deleting' });
    await clock.advance(MINUTE);
    expect(azure.inventory()).toEqual(EMPTY);
  });

  it('takes a resource that is not there as read, updated and deleted', async () => {
    const { machines } = await startAzure(connection);
    const results = await Promise.all([
      ...[
        machines.getVm('a'),
        machines.getNic('a'),
        machines.updateVm('a', { tags: {} }),
        machines.updateNicTags('a', {}),
      ],
      ...[machines.deleteVm('a'), machines.deleteNic('a'), machines.deleteDisk('a'), machines.deletePublicIp('a')],
    ]);
    expect(results).toEqual(Array(8).fill(undefined));
  });

  it('refuses a zone at once, and keeps the NIC reserved for 180 s', async () => {
    const { azure, machines, clock, launch } = await startAzure(connection);
    azure.refuse({ zone: 'westeurope-1', code: 'SkuNotAvailable', until: clock.now() + MINUTE });
    await expect(launch('a')).rejects.toMatchObject(refused('SkuNotAvailable'));
    await launch('b', { zone: '2' });

    await clock.advance(179 * SECOND);
    await expect(machines.deleteNic('a')).rejects.toMatchObject(passing('NicReservedForAnotherVm'));
    await clock.advance(SECOND);
    await machines.deleteNic('a');
    await launch('c');
    expect(azure.inventory().nics.map(({ name }) => name)).toEqual(['b', 'c']);
  });

  it('leaves a Failed VM when the async operation fails', async () => {
    const { azure, machines, clock, launch } = await startAzure(connection);
    azure.refuse({ capacityType: 'spot', code: 'ZonalAllocationFailed', async: true });
    await launch('a', { capacityType: 'spot' });
    await clock.advance(MINUTE);
    expect(await machines.getVm('a')).toMatchObject({
      provisioningState: 'Failed',
      capacityType: 'spot',
      powerState: undefined,
      failure: { code: 'ZonalAllocationFailed', message: expect.stringContaining('capacity') },
    });
  });

  it.each([
    [{ families: { standardddsv5family: 6 } }, 'on-demand', 'standardDDSv5Family Cores quota'],
    [{ regional: 6 }, 'on-demand', 'exceeding approved Total Regional Cores quota'],
    [{ spot: 6, regional: 0 }, 'spot', 'LowPriorityCores'],
  ] as const)('enforces the quota %j until a VM is gone', async (quota, capacityType, text) => {
    const { azure, region, launch } = await startAzure(connection);
    azure.setQuota(quota);
    await launch('a', { capacityType });
    await expect(launch('b', { capacityType })).rejects.toMatchObject(refused('OperationNotAllowed', text));
    expect(await region.listUsages()).toContainEqual({ name: expect.any(String), used: 4, limit: 6 });
    azure.removeVm('a');
    await expect(launch('b', { capacityType })).resolves.toMatchObject({ name: 'b' });
  });

  it('refuses a NIC when the subnet is full, counting the addresses for pods', async () => {
    const { azure, machines, region, nicSpec } = await startAzure(connection);
    azure.setSubnetCapacity(10);
    await machines.createNic(nicSpec('a', { secondaryAddresses: 7 }));
    await expect(machines.createNic(nicSpec('b', { secondaryAddresses: 2 }))).rejects.toMatchObject(
      refused('SubnetIsFull'),
    );
    expect(await region.getSubnet(azure.subnetId)).toMatchObject({
      addressPrefixes: ['10.224.0.0/28'],
      usedAddresses: 9,
    });
  });

  it('refuses what Azure would', async () => {
    const { azure, launch } = await startAzure(connection);
    const cases: [Partial<VmSpec>, string][] = [
      [{ size: 'Standard_Nothing' }, 'InvalidParameter'],
      [{ zone: '4' }, 'BadRequest'],
      [{ size: 'Standard_B2s', zone: '3' }, 'SkuNotAvailable'],
      [{ size: 'Standard_B2s', capacityType: 'spot' }, 'BadRequest'],
      [{ size: 'Standard_D2ps_v5' }, 'BadRequest'],
      [{ image: { kind: 'community', id: `${IMAGE_ID}1` } }, 'GalleryImageNotFound'],
      [{ osDisk: { sizeGb: 151, ephemeral: 'ResourceDisk' } }, 'NotSupported'],
      [{ customData: 'x'.repeat(65_536) }, 'InvalidParameter'],
      [{ tags: { 'a/b': '' } }, 'InvalidTagNameCharacters'],
      [{ tags: { a: 'x'.repeat(257) } }, 'InvalidTagValueLength'],
      [{ tags: Object.fromEntries(Array.from({ length: 51 }, (_, i) => [`t${i}`, ''])) }, 'TooManyTags'],
    ];
    for (const [index, [change, code]] of cases.entries()) {
      await expect(launch(`vm${index}`, change), code).rejects.toMatchObject(refused(code));
    }
    expect(azure.inventory().vms).toEqual([]);
    await launch('fits', { customData: 'x'.repeat(65_535), osDisk: { sizeGb: 150, ephemeral: 'ResourceDisk' } });
    expect(azure.inventory()).toMatchObject({ vms: [{ name: 'fits' }], disks: [] });
  });

  it.each([
    ['own gallery', { kind: 'resource', id: `${OWN_IMAGE}/versions/1.0.0` }, OWN_IMAGE],
    [
      'community',
      { kind: 'community', id: '/CommunityGalleries/g/images/i/versions/1.0.0' },
      '/CommunityGalleries/g/images/i',
    ],
    ['marketplace', { kind: 'marketplace', publisher: 'p', offer: 'o', sku: 's', version: '1.0.0' }, 'p:o:s'],
  ] as const)(
    'reads what an image of the %s kind needs, and is refused a VM without it',
    async (_, image, definition) => {
      const { azure, region, launch } = await startAzure(connection);
      expect(await region.getImageFeatures(image)).toBeUndefined();
      azure.publishImageVersion({ definition, version: '1.0.0' });
      expect(await region.getImageFeatures(image)).toEqual({});
      const size = 'Standard_D2s_v6';
      await expect(launch('a', { image, size })).rejects.toMatchObject(refused('InvalidParameter', 'disk controller'));

      const plan = { publisher: 'p', product: 'o', name: 's' };
      const features = {
        diskControllers: ['SCSI', 'NVMe'],
        securityType: 'TrustedLaunch',
        architecture: 'amd64',
        hyperVGeneration: 2,
        plan,
      };
      azure.publishImageVersion({ definition, version: '1.0.0', features });
      expect(await region.getImageFeatures(image)).toEqual(features);
      await expect(launch('a', { image, size })).rejects.toMatchObject(refused('VMMarketplaceInvalidInput'));
      await expect(launch('a', { image, size, plan })).rejects.toMatchObject(refused('BadRequest', 'TrustedLaunch'));
      await launch('a', { image, size, plan, trustedLaunch: { secureBoot: false, vtpm: true } });
    },
  );

  it("reads a VM's boot log once it has one", async () => {
    const { azure, machines, launch } = await startAzure(connection);
    expect(await machines.getBootLog('a')).toBeUndefined();
    await launch('a');
    expect(await machines.getBootLog('a')).toBeUndefined();
    azure.setBootLog('a', 'cloud-init: failed\n');
    expect(await machines.getBootLog('a')).toBe('cloud-init: failed\n');
  });

  it('names the standard security type, until the subscription refuses that', async () => {
    const { azure, launch } = await startAzure(connection);
    const sent: unknown[] = [];
    azure.intercept(({ method, path, body }) => {
      if (method === 'PUT' && path.includes('/virtualMachines/'))
        sent.push(body.properties.securityProfile?.securityType);
    });
    await launch('a');
    azure.refuseStandardSecurityType();
    await launch('b');
    await launch('c');
    expect(sent).toEqual(['Standard', 'Standard', undefined, undefined]);
    expect(azure.inventory().vms).toHaveLength(3);
  });

  it("boots from AKS's shared galleries only with an auxiliary token, which it keeps and renews", async () => {
    const subscription = '99999999-0000-4000-8000-000000000009';
    const gallery = `/subscriptions/${subscription}/resourceGroups/AKS-Ubuntu/providers/Microsoft.Compute/galleries/AKSUbuntu`;
    const image = { kind: 'shared', id: `${gallery}/images/2404gen2containerd/versions/202601.13.0` } as const;
    const env = { USE_SIG: 'true', SIG_SUBSCRIPTION_ID: subscription };
    const { azure, options, server, clock, launch, connect } = await startAzure(connection, { env });
    await expect(launch('a', { image })).rejects.toMatchObject({
      name: 'LastingError',
      message: expect.stringContaining('SIG_ACCESS_TOKEN_SERVER_URL'),
    });

    options.nodes.sharedGalleryTokenUrl = `${server?.vaultUrl ?? 'http://tokens.invalid'}/token`;
    const { machines } = connect();
    const tokens = vi.spyOn(azure, 'handleToken');
    const boot = async (name: string, change: Partial<VmSpec> = { image }) => {
      await machines.createNic({ name, tags: {}, subnetId: azure.subnetId, backendPoolIds: [], secondaryAddresses: 0 });
      await machines.createVm(vmSpec(name, change));
      return tokens.mock.calls.length;
    };
    expect([await boot('community', {}), await boot('a'), await boot('b')]).toEqual([0, 1, 1]);
    await clock.advance(56 * MINUTE);
    tokens.mockReturnValueOnce({ status: 503, body: undefined });
    await expect(boot('c')).rejects.toMatchObject(passing('SIG_ACCESS_TOKEN_SERVER_URL answered 503'));
    expect(await boot('c')).toBe(3);
  });

  it('lists every page, and lags when told to', async () => {
    const { machines, clock, launch } = await startAzure(connection, { listLagMs: MINUTE });
    const names = ['a', 'b', 'c', 'd', 'e'];
    for (const name of names) await launch(name);
    expect(await machines.listVms()).toEqual([]);
    expect(await machines.getVm('e')).toBeDefined();
    await clock.advance(MINUTE);
    expect((await machines.listVms()).map(({ name }) => name)).toEqual(names);
    expect((await machines.listNics()).map(({ name }) => name)).toEqual(names);
  });

  it('replaces tags and adds identities', async () => {
    const { azure, machines, launch } = await startAzure(connection);
    await launch('a', { identityIds: [identityId('one')] });
    const tags = { properties: 'kept', constructor: 'too', 'joiner.dev_claim': 'c' };
    await machines.updateVm('a', { tags, identityIds: [identityId('two')] });
    await machines.updateNicTags('a', tags);
    await machines.addBillingExtension('a', tags);
    await machines.addBillingExtension('a', tags);
    const vm = await machines.getVm('a');
    expect([vm?.tags, (await machines.getNic('a'))?.tags]).toEqual([tags, tags]);
    expect(vm?.identityIds).toEqual([identityId('one'), identityId('two')]);
    expect(azure.inventory().vms[0]?.extensions).toEqual(['computeAksLinuxBilling']);
  });

  // The Network SDK drops that one name from a NIC's tags.
  it("keeps a VM's tag named __proto__", async () => {
    const { machines, launch } = await startAzure(connection);
    const tags = Object.fromEntries([['__proto__', 'text']]);
    await launch('a', { tags }, { tags });
    expect(Object.entries((await machines.getVm('a'))?.tags ?? {})).toEqual([['__proto__', 'text']]);
  });

  it("keeps a VM's own identity when it adds another", async () => {
    const { azure, machines } = await startAzure(connection);
    azure.addForeignVm({ name: 'a', systemIdentity: true });
    const bodies: unknown[] = [];
    azure.intercept(({ method, body }) => void (method === 'PATCH' && bodies.push(body)));
    await machines.updateVm('a', { identityIds: [identityId('one')] });
    expect(bodies).toMatchObject([{ identity: { type: 'SystemAssigned, UserAssigned' } }]);
  });

  it('deletes an evicted spot VM, and keeps one that is powered off', async () => {
    const { azure, machines, clock, launch } = await startAzure(connection);
    const stopped: string[] = [];
    azure.onVmStopped(({ name }) => stopped.push(name));
    await launch('a', { capacityType: 'spot' });
    await launch('b');
    await clock.advance(MINUTE);
    azure.evictSpot('a');
    azure.setPowerState('b', 'deallocated');
    expect(stopped).toEqual(['a', 'b']);
    expect(await machines.getVm('a')).toBeUndefined();
    expect(await machines.getVm('b')).toMatchObject({ powerState: 'deallocated' });
    expect(azure.inventory()).toMatchObject({ nics: [{ name: 'b' }], disks: [{ name: 'b' }] });
  });

  it.each([undefined, { name: 'aks-system-vmss', instanceId: '10' }])(
    'reads an instance in scale set %j',
    async (scaleSet) => {
      const { azure, machines } = await startAzure(connection);
      const spec = {
        name: 'node',
        zone: '2',
        capacityType: 'spot',
        resourceGroup: 'Other(1)',
        publicIp: true,
        scaleSet,
      } as const;
      const id = azure.addForeignVm(spec).resourceId.toLowerCase();
      expect(await machines.getInstance(id)).toMatchObject({
        ...{ computerName: 'node', size: 'Standard_D4ds_v5', location: 'westeurope', zone: '2' },
        ...{ faultDomain: 0, spot: true, powerState: 'running' },
      });
      expect(await machines.getInstanceAddresses(id)).toEqual({
        privateAddresses: ['10.224.0.4'],
        publicAddresses: ['198.18.0.1'],
      });
      expect([await machines.getInstance(`${id}0`), await machines.getInstanceAddresses(`${id}0`)]).toEqual([
        undefined,
        undefined,
      ]);
      expect(await machines.listVms()).toEqual([]);
    },
  );

  it("leaves pods' addresses out of an instance's", async () => {
    const { machines, launch } = await startAzure(connection);
    const { id } = await launch('a', {}, { secondaryAddresses: 3 });
    expect(await machines.getInstanceAddresses(id)).toEqual({ privateAddresses: ['10.224.0.4'], publicAddresses: [] });
  });

  it('sends nothing for a name or an ID that would lead elsewhere', async () => {
    const { azure, machines, discovery } = await startAzure(connection);
    await discovery.settings();
    azure.calls.clear();
    for (const name of ['', '..', 'a/extensions/b', 'a?b']) {
      await expect(machines.deleteVm(name)).rejects.toMatchObject({ code: 'InvalidResourceName' });
    }
    await expect(machines.getInstance(NODE_GROUP)).rejects.toMatchObject({ code: 'InvalidResourceId' });
    expect(azure.calls.size).toBe(0);
  });
});
