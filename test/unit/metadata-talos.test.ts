import { describe, expect, it } from 'vitest';
import { TransientError } from '../../shared/base/errors.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { addressesOf, createMetadataRig, initialisedOnTalos, NCP, UNINITIALIZED } from '../support/metadata-rig.ts';

const vmId = (subscription: string, group: string, name: string) =>
  `/subscriptions/${subscription}/resourceGroups/${group}/providers/Microsoft.Compute/virtualMachines/${name}`;
const AZURE = { platform: 'azure', providerId: `azure://${vmId('s', 'rg', 'web-1')}` };
const on = (link: string, ...addresses: string[]) => addresses.map((address) => ({ address, link, permanent: false }));

describe("a Talos node's identity", () => {
  it('is left alone, without an error, when the kubelet gave no IP address', async () => {
    const rig = createMetadataRig({ METADATA_SOURCE: 'talos' });
    rig.addNode();
    const before = await rig.read();
    await rig.sync();
    expect(await rig.read()).toEqual(before);
  });

  it('has its labels and provider ID, and is then open', async () => {
    const platform = {
      ...AZURE,
      spot: true,
      region: 'westeurope',
      zone: 'westeurope-2',
      instanceType: 'Standard_D2s_v5',
    };
    const { node } = await initialisedOnTalos({ platform }, 'global: {clusterName: oak}');
    expect(node.metadata.labels).toEqual({
      [`${NCP}platform`]: 'azure',
      [`${NCP}lifecycle`]: 'spot',
      [`${NCP}clustername`]: 'oak',
      'node.kubernetes.io/instance-type': 'Standard_D2s_v5',
      'beta.kubernetes.io/instance-type': 'Standard_D2s_v5',
      'topology.kubernetes.io/region': 'westeurope',
      'topology.kubernetes.io/zone': 'westeurope-2',
      'failure-domain.beta.kubernetes.io/region': 'westeurope',
      'failure-domain.beta.kubernetes.io/zone': 'westeurope-2',
    });
    expect(node.spec).toEqual({ providerID: AZURE.providerId, taints: [] });
  });

  it.each([
    [vmId('s', 'Prod-RG', 'Web1'), vmId('s', 'prod-rg', 'Web1')],
    [vmId('AB12', 'AB', 'AB-1'), vmId('AB12', 'ab', 'AB-1')],
  ])('has only the resource group of %s in lower case', async (id, expected) => {
    const { node } = await initialisedOnTalos({ platform: { platform: 'azure', providerId: `azure://${id}` } });
    expect(node.spec.providerID).toBe(`azure://${expected}`);
  });

  it('is made from the IP that answered, on a platform with no ID of its own', async () => {
    const { node } = await initialisedOnTalos({}, 'global: {preferIPv6: true}', '10.8.0.5,fd7a::5');
    expect(node.spec.providerID).toBe('talos://metal/10.8.0.5');
    expect(node.metadata.labels).toEqual({ [`${NCP}platform`]: 'metal' });
  });

  it("comes from the instance's ID on Azure when Talos has no provider ID", async () => {
    const { node } = await initialisedOnTalos({
      platform: { platform: 'azure', instanceId: vmId('s', 'RG', 'web-1') },
    });
    expect(node.spec.providerID).toBe(AZURE.providerId);
  });

  it.each([
    ['Azure gives no ID', { platform: { platform: 'azure' } }, { name: 'TransientError' }],
    [
      'the ID is not an ARM ID',
      { platform: { platform: 'azure', providerId: 'azure:///x' } },
      { code: 'MetadataFailed' },
    ],
    [
      'no IP answers',
      undefined,
      { name: 'TransientError', message: 'No answer from 10.8.0.5; No answer from fd7a::5' },
    ],
  ])('is not made up, and the node stays closed, when %s', async (_, machine, error) => {
    const rig = createMetadataRig({ METADATA_SOURCE: 'talos' });
    if (machine) rig.talosMachines.set('10.8.0.5', machine);
    rig.addNode({ providedIp: '10.8.0.5,fd7a::5' });
    await expect(rig.sync()).rejects.toMatchObject(error);
    expect((await rig.read()).spec).toEqual({ taints: [UNINITIALIZED] });
  });

  it('needs system information only when there are rules', async () => {
    const rig = createMetadataRig({ METADATA_SOURCE: 'talos' });
    rig.talosMachines.set('10.8.0.5', {});
    rig.services.talos.systemInformation = () => Promise.reject(new TransientError('no SMBIOS'));
    rig.addNode({ providedIp: '10.8.0.5' });
    expect((await rig.sync()).node?.spec.taints).toEqual([]);
    rig.setRules({ transformations: [{ labels: { a: 'b' } }] });
    await expect(rig.sync()).rejects.toThrow('no SMBIOS');
  });

  it('comes from ARM once Talos has failed for two minutes, where ARM knows the machine', async () => {
    const rig = createMetadataRig({ METADATA_SOURCE: 'talos' });
    const { resourceId } = rig.azure.addForeignVm({ name: 'web-1', zone: '3' });
    const { privateAddresses } = await rig.services.machines.getInstanceAddresses(resourceId);
    rig.addNode({ providedIp: privateAddresses[0] });
    rig.addNode({ name: 'metal', providedIp: '10.8.0.9' });
    await expect(rig.sync({ resourceId })).rejects.toThrow('No answer');
    rig.skip(2 * MINUTE);
    const { node } = await rig.sync({ resourceId });
    expect([node?.spec.taints, node?.metadata.labels?.['topology.kubernetes.io/zone']]).toEqual([[], 'westeurope-3']);
    expect(rig.events).toMatchObject([{ reason: 'TalosUnavailable' }]);
    await expect(rig.sync(undefined, 'metal')).rejects.toThrow('No answer');
  });

  it('comes from ARM for a node of ours that does not run Talos', async () => {
    const rig = createMetadataRig({ METADATA_SOURCE: 'talos' });
    const vm = rig.azure.addForeignVm({ name: 'web-1', zone: '3' });
    rig.addNode();
    const { node } = await rig.sync({ resourceId: vm.resourceId });
    expect(node?.metadata.labels?.['topology.kubernetes.io/zone']).toBe('westeurope-3');
  });
});

describe("a Talos node's addresses", () => {
  it.each([
    ['10.8.0.5,fd7a:0:0::5,10.8.0.6', '', ['10.8.0.5', 'fd7a::5']],
    ['10.8.0.5,fd7a:0:0::5,10.8.0.6', 'global: {preferIPv6: true}', ['fd7a::5', '10.8.0.5']],
    [' 10.8.0.5 , FD7A::5', '', ['10.8.0.5', 'fd7a::5']],
    ['10.8,nonsense,10.8.0.5', '', ['10.8.0.5']],
  ])('are the first of each family in "%s" under "%s"', async (providedIp, file, expected) => {
    expect(addressesOf((await initialisedOnTalos({}, file, providedIp)).node, 'InternalIP')).toEqual(expected);
  });

  const discovery = { transformations: [{ features: { publicIPDiscovery: true } }] };
  const azureLinks = [...on('external', '203.0.113.9'), ...on('eth0', '2001:db8::c')];
  const permanent = ['2001:db8::9', '2001:db8::b'].map((address) => ({ address, link: 'eth0', permanent: true }));
  const internalLinks = ['kubespan', 'siderolink', 'lo', 'cilium_host', 'dummy0'].flatMap((link) =>
    on(link, '203.0.113.1'),
  );

  it.each([
    ['link-local and private ones', { platform: 'metal' }, on('eth0', 'fe80::9', 'fd7a::9', '192.168.1.1'), '', []],
    ['a carrier-grade NAT one', { platform: 'metal' }, on('eth0', '100.64.0.9'), '', []],
    ["the cluster's own links", { platform: 'metal' }, internalLinks, '', []],
    ['two public ones', { platform: 'nocloud' }, on('eth0', '203.0.113.7', '198.51.100.2'), '', ['203.0.113.7']],
    ['permanent IPv6', { platform: 'metal' }, [...on('eth0', '2001:db8::a'), ...permanent], '', ['2001:db8::b']],
    ["Azure's external link", AZURE, azureLinks, '', ['203.0.113.9']],
    ['Azure with discovery', AZURE, azureLinks, discovery, ['203.0.113.9', '2001:db8::c']],
  ])('include the right external ones given %s', async (_, platform, links, file, expected) => {
    expect(addressesOf((await initialisedOnTalos({ platform, links }, file)).node, 'ExternalIP')).toEqual(expected);
  });

  it('come in order, and never repeat a node IP as external', async () => {
    const links = on('eth0', '2001:db8::5', '203.0.113.7');
    const machine = { platform: { hostname: 'web-1.lan', externalDns: 'web.example' }, links };
    const { node } = await initialisedOnTalos(machine, '', '10.8.0.5,2001:db8::5');
    expect(node.status.addresses.map(({ type, address }) => `${type} ${address}`)).toEqual([
      'InternalIP 10.8.0.5',
      'InternalIP 2001:db8::5',
      'ExternalIP 203.0.113.7',
      'Hostname web-1',
      'InternalDNS web-1.lan',
      'ExternalDNS web.example',
    ]);
  });

  it.each(['web-1', '.lan', ''])('have no DNS name for the hostname "%s"', async (hostname) => {
    expect(addressesOf((await initialisedOnTalos({ platform: { hostname } })).node, 'InternalDNS')).toEqual([]);
  });
});
