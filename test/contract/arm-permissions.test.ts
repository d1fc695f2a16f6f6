import { describe, expect, it } from 'vitest';
import { LOCAL, LOCAL_SSH_PUBLIC_KEY } from '../../local/azure/identities.ts';
import { connectAgentPools } from '../../shared/adapters/arm/agent-pools.ts';
import { isAllowed, requiredPermissions } from '../../shared/ports/arm-permissions.ts';
import {
  CONNECTIONS,
  IMAGE_ID,
  identityId,
  NODE_GROUP,
  OTHER_GROUP,
  startAzure,
  UBUNTU_GALLERY,
} from '../support/azure-rig.ts';

const COMPUTE = `${OTHER_GROUP}/providers/Microsoft.Compute`;

/** The Network SDK adds a subnet's default properties to a reference to one. */
const withoutSubnetDefaults = (key: string, value: { id: string }) => (key === 'subnet' ? { id: value.id } : value);

/** Calls every method of every port, with every kind of link, and returns what ARM received. */
async function useEverything(connection: (typeof CONNECTIONS)[number]) {
  const rig = await startAzure(connection, { assumeResources: true, pageSize: 100 });
  const { azure, launch, nicSpec } = rig;
  const requests: { method: string; path: string; body?: unknown }[] = [];
  azure.intercept(
    ({ method, path, body }) =>
      void requests.push(JSON.parse(JSON.stringify({ method, path: path.toLowerCase(), body }, withoutSubnetDefaults))),
  );
  const { backendPoolIds } = await rig.discovery.aksNetwork();
  const tags = { owner: 'test' };
  const ip = await rig.machines.createPublicIp({ name: 'a', tags, zone: '1' });
  const securityGroupId = `${NODE_GROUP}/providers/Microsoft.Network/networkSecurityGroups/nodes`;
  await launch(
    'a',
    {
      ...{ capacityType: 'spot', identityIds: [identityId('one')], encryptionAtHost: true, ultraSsd: true },
      image: { kind: 'shared', id: `${COMPUTE}/galleries/own/images/talos/versions/1.0.0` },
      osDisk: { sizeGb: 64, ephemeral: 'ResourceDisk', encryptionSetId: `${COMPUTE}/diskEncryptionSets/keys` },
      trustedLaunch: { secureBoot: true, vtpm: false },
    },
    { backendPoolIds, securityGroupId, publicIpId: ip.id, acceleratedNetworking: true, secondaryAddresses: 1 },
  );
  await launch('b', { image: { kind: 'resource', id: `${COMPUTE}/images/own` }, zone: undefined });
  const capacityReservationGroupId = `${COMPUTE}/capacityReservationGroups/held`;
  await launch('reserved', { capacityReservationGroupId });
  const instances = [undefined, { name: 'set', instanceId: '0' }].map(
    (scaleSet) => azure.addForeignVm({ name: 'foreign', publicIp: true, scaleSet }).resourceId,
  );
  const argumentsOf: Record<string, unknown[][]> = {
    createPublicIp: [[{ name: 'c', tags }]],
    createNic: [[nicSpec('c')]],
    createVm: [],
    updateNicTags: [['a', tags]],
    updateVm: [['a', { tags, identityIds: [identityId('two')] }]],
    addBillingExtension: [['a', tags]],
    getInstance: instances.map((id) => [id]),
    getInstanceAddresses: instances.map((id) => [id]),
    listCommunityImageVersions: [[UBUNTU_GALLERY, '2204containerd']],
    listGalleryImageVersions: [[`${COMPUTE}/galleries/own/images/talos`]],
    listMarketplaceImageVersions: [[{ publisher: 'p', offer: 'o', sku: 's' }]],
    getImageFeatures: [
      [{ kind: 'community', id: IMAGE_ID }],
      [{ kind: 'resource', id: `${COMPUTE}/galleries/own/images/talos` }],
      [{ kind: 'marketplace', publisher: 'p', offer: 'o', sku: 's', version: '1.0.0' }],
    ],
    listCapacityReservations: [[capacityReservationGroupId]],
    getSubnet: [[azure.subnetId]],
    listPermissions: [[NODE_GROUP]],
  };
  // A method that is added to a port is called here too, so its action cannot go undeclared.
  for (const [name, method] of Object.entries({ ...rig.machines, ...rig.region, ...rig.inspection })) {
    for (const args of argumentsOf[name] ?? [['absent']]) await method(...args);
  }
  return { ...rig, requests };
}

describe('the declared permissions', () => {
  it('are exactly the actions that ARM checks when the real SDKs make every call', async () => {
    const { azure, server } = await useEverything('through the SDKs');
    await connectAgentPools({ ...server, subscriptionId: LOCAL.subscriptionId }).list(
      LOCAL.resourceGroup,
      LOCAL.clusterName,
    );
    expect(azure.checkedActions).toEqual(new Set(requiredPermissions().map(({ action }) => action.toLowerCase())));
  });

  it.each([
    [['*'], [], true],
    [['microsoft.compute/*/READ'], [], true],
    [['Microsoft.Compute/disks'], [], false],
    [['MicrosoftxCompute/*', 'Microsoft.Compute/disks/rea.'], [], false],
    [['*'], ['*/read'], false],
  ])('match actions %j less %j as Azure does', (actions, notActions, expected) => {
    expect(isAllowed([{ actions, notActions }], 'Microsoft.Compute/disks/read')).toBe(expected);
  });
});

describe('requests', () => {
  it('are the same through the SDKs as in memory, so no field is lost and nothing polls', async () => {
    const [memory, wire] = await Promise.all(CONNECTIONS.map(useEverything));
    const sorted = ({ requests }) =>
      requests.toSorted((a, b) => `${a.path} ${a.method}`.localeCompare(`${b.path} ${b.method}`));
    expect(sorted(wire)).toEqual(sorted(memory));
  });

  it('ask for a spot VM with all its options as ARM defines them', async () => {
    const { requests } = await useEverything('through the SDKs');
    expect(requests.find(({ method, path }) => method === 'PUT' && path.endsWith('virtualmachines/a'))?.body).toEqual({
      location: 'westeurope',
      tags: { owner: 'test' },
      zones: ['1'],
      identity: { type: 'UserAssigned', userAssignedIdentities: { [identityId('one')]: {} } },
      properties: {
        hardwareProfile: { vmSize: 'Standard_D4ds_v5' },
        storageProfile: {
          imageReference: { id: `${COMPUTE}/galleries/own/images/talos/versions/1.0.0` },
          osDisk: {
            ...{ name: 'a', diskSizeGB: 64, createOption: 'FromImage', deleteOption: 'Delete', caching: 'ReadOnly' },
            diffDiskSettings: { option: 'Local', placement: 'ResourceDisk' },
            managedDisk: { diskEncryptionSet: { id: `${COMPUTE}/diskEncryptionSets/keys` } },
          },
        },
        networkProfile: {
          networkInterfaces: [
            { id: expect.stringMatching(/Interfaces\/a$/), properties: { primary: true, deleteOption: 'Delete' } },
          ],
        },
        osProfile: {
          ...{
            computerName: 'a',
            adminUsername: 'azureuser',
            customData: expect.stringMatching(/^I2Nsb3VkLWNvbmZpZw/),
          },
          linuxConfiguration: {
            disablePasswordAuthentication: true,
            ssh: { publicKeys: [{ keyData: LOCAL_SSH_PUBLIC_KEY, path: '/home/azureuser/.ssh/authorized_keys' }] },
          },
        },
        ...{ priority: 'Spot', evictionPolicy: 'Delete', billingProfile: { maxPrice: -1 } },
        securityProfile: {
          ...{ encryptionAtHost: true, securityType: 'TrustedLaunch' },
          uefiSettings: { secureBootEnabled: true, vTpmEnabled: false },
        },
        diagnosticsProfile: { bootDiagnostics: { enabled: true } },
        additionalCapabilities: { ultraSSDEnabled: true },
      },
    });
  });
});
