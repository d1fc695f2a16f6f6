import type { ImageReference } from '../../domain/catalogue/instance-type.ts';
import type { NicSpec, Tags, VmSpec } from '../../ports/arm.ts';

// Request bodies, as ARM's REST API has them.

function reference(id: string | undefined): { id: string } | undefined {
  return id === undefined ? undefined : { id };
}

export function publicIpBody(spec: { tags: Tags; zone?: string }, location: string): object {
  return {
    location,
    tags: spec.tags,
    zones: spec.zone ? [spec.zone] : undefined,
    sku: { name: 'Standard' },
    properties: { publicIPAllocationMethod: 'Static', publicIPAddressVersion: 'IPv4' },
  };
}

export function nicBody(spec: NicSpec, location: string): object {
  const inSubnet = { privateIPAllocationMethod: 'Dynamic', subnet: { id: spec.subnetId } };
  const primary = {
    name: spec.name,
    properties: {
      ...inSubnet,
      primary: true,
      loadBalancerBackendAddressPools: spec.backendPoolIds.map(reference),
      publicIPAddress: spec.publicIpId && { id: spec.publicIpId, properties: { deleteOption: 'Delete' } },
    },
  };
  const forPods = Array.from({ length: spec.secondaryAddresses }, (_, index) => ({
    name: `ipconfig${index + 1}`,
    properties: { ...inSubnet, primary: false },
  }));
  return {
    location,
    tags: spec.tags,
    properties: {
      enableAcceleratedNetworking: spec.acceleratedNetworking,
      enableIPForwarding: spec.ipForwarding ?? false,
      networkSecurityGroup: reference(spec.securityGroupId),
      ipConfigurations: [primary, ...forPods],
    },
  };
}

export function identityBody(ids: readonly string[], keepSystemAssigned = false): object | undefined {
  if (ids.length === 0) return undefined;
  return {
    type: keepSystemAssigned ? 'SystemAssigned, UserAssigned' : 'UserAssigned',
    userAssignedIdentities: Object.fromEntries(ids.map((id) => [id, {}])),
  };
}

function imageBody(image: ImageReference): object {
  if (image.kind === 'marketplace') {
    return { publisher: image.publisher, offer: image.offer, sku: image.sku, version: image.version };
  }
  if (image.kind === 'community') return { communityGalleryImageId: image.id };
  // A gallery that is shared through RBAC, as AKS's are, is named by its ARM ID.
  return /^\/SharedGalleries\//i.test(image.id) ? { sharedGalleryImageId: image.id } : { id: image.id };
}

function osDiskBody({ name, osDisk }: VmSpec): object {
  const placement = osDisk.ephemeral;
  return {
    name,
    diskSizeGB: osDisk.sizeGb,
    createOption: 'FromImage',
    deleteOption: 'Delete',
    ...(placement && { caching: 'ReadOnly', diffDiskSettings: { option: 'Local', placement } }),
    managedDisk: osDisk.encryptionSetId && { diskEncryptionSet: { id: osDisk.encryptionSetId } },
  };
}

function osProfileBody({ name, adminUsername, sshPublicKey, customData }: VmSpec): object {
  return {
    computerName: name,
    adminUsername,
    customData: Buffer.from(customData).toString('base64'),
    linuxConfiguration: {
      disablePasswordAuthentication: true,
      ssh: { publicKeys: [{ keyData: sshPublicKey, path: `/home/${adminUsername}/.ssh/authorized_keys` }] },
    },
  };
}

function securityBody({ encryptionAtHost, trustedLaunch }: VmSpec): object | undefined {
  if (!encryptionAtHost && !trustedLaunch) return undefined;
  return {
    encryptionAtHost: encryptionAtHost || undefined,
    ...(trustedLaunch && {
      securityType: 'TrustedLaunch',
      uefiSettings: { secureBootEnabled: trustedLaunch.secureBoot, vTpmEnabled: trustedLaunch.vtpm },
    }),
  };
}

/** An evicted VM is deleted, not kept with its disk and quota; -1 pays up to the on-demand price. */
const SPOT = { priority: 'Spot', evictionPolicy: 'Delete', billingProfile: { maxPrice: -1 } };

export function vmBody(spec: VmSpec, location: string): object {
  return {
    location,
    tags: spec.tags,
    zones: spec.zone ? [spec.zone] : undefined,
    identity: identityBody(spec.identityIds),
    plan: spec.plan,
    properties: {
      hardwareProfile: { vmSize: spec.size },
      storageProfile: { imageReference: imageBody(spec.image), osDisk: osDiskBody(spec) },
      networkProfile: {
        networkInterfaces: [{ id: spec.nicId, properties: { primary: true, deleteOption: 'Delete' } }],
      },
      osProfile: osProfileBody(spec),
      diagnosticsProfile: { bootDiagnostics: { enabled: true } },
      securityProfile: securityBody(spec),
      additionalCapabilities: spec.ultraSsd ? { ultraSSDEnabled: true } : undefined,
      ...(spec.capacityType === 'spot' ? SPOT : { priority: 'Regular' }),
    },
  };
}

export const BILLING_EXTENSION = 'computeAksLinuxBilling';

export function billingExtensionBody(tags: Tags, location: string): object {
  return {
    location,
    tags,
    properties: {
      publisher: 'Microsoft.AKS',
      type: 'Compute.AKS.Linux.Billing',
      typeHandlerVersion: '1.0',
      autoUpgradeMinorVersion: true,
      settings: {},
    },
  };
}
