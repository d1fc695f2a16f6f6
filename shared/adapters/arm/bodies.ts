import type {
  ImageReference as ImageModel,
  OSDisk,
  OSProfile,
  SecurityProfile,
  VirtualMachine,
  VirtualMachineExtension,
  VirtualMachineIdentity,
} from '@azure/arm-compute';
import type { NetworkInterface, NetworkInterfaceIPConfiguration, PublicIPAddress } from '@azure/arm-network';
import { isSameId } from '../../base/resource-id.ts';
import type { ImageReference } from '../../domain/catalogue/instance-type.ts';
import { CAPACITY_TYPES } from '../../domain/model/capacity-types.ts';
import type { NicSpec, Tags, VmSpec } from '../../ports/arm.ts';

// From Joiner's specs to the SDKs' models.

export function publicIpBody(spec: { tags: Tags; zone?: string }, location: string): PublicIPAddress {
  return {
    location,
    tags: spec.tags,
    zones: spec.zone ? [spec.zone] : undefined,
    sku: { name: 'Standard' },
    publicIPAllocationMethod: 'Static',
    publicIPAddressVersion: 'IPv4',
  };
}

export function nicBody(spec: NicSpec, location: string): NetworkInterface {
  const inSubnet = { privateIPAllocationMethod: 'Dynamic', subnet: { id: spec.subnetId } };
  const primary: NetworkInterfaceIPConfiguration = {
    ...inSubnet,
    name: spec.name,
    primary: true,
    loadBalancerBackendAddressPools: spec.backendPoolIds.map((id) => ({ id })),
    publicIPAddress: spec.publicIpId ? { id: spec.publicIpId, deleteOption: 'Delete' } : undefined,
  };
  const forPods = Array.from({ length: spec.secondaryAddresses }, (_, index) => ({
    ...inSubnet,
    name: `ipconfig${index + 1}`,
    primary: false,
  }));
  return {
    location,
    tags: spec.tags,
    enableAcceleratedNetworking: spec.acceleratedNetworking,
    enableIPForwarding: spec.ipForwarding ?? false,
    networkSecurityGroup: spec.securityGroupId ? { id: spec.securityGroupId } : undefined,
    ipConfigurations: [primary, ...forPods],
  };
}

function identityBody(ids: readonly string[]): VirtualMachineIdentity | undefined {
  if (ids.length === 0) return undefined;
  return { type: 'UserAssigned', userAssignedIdentities: Object.fromEntries(ids.map((id) => [id, {}])) };
}

/** Null takes an identity off, though the SDK's types do not say so. The last one goes by a change of type. */
export function identityPatch(
  current: VirtualMachineIdentity | undefined,
  added: readonly string[],
  dropped: readonly string[],
): VirtualMachineIdentity {
  const hasOwn = current?.type?.includes('SystemAssigned');
  const kept = Object.keys(current?.userAssignedIdentities ?? {}).filter(
    (id) => !dropped.some((other) => isSameId(id, other)),
  );
  if (kept.length + added.length === 0) return { type: hasOwn ? 'SystemAssigned' : 'None' };
  const changes = [...added.map((id) => [id, {}]), ...dropped.map((id) => [id, null])];
  return {
    type: hasOwn ? 'SystemAssigned, UserAssigned' : 'UserAssigned',
    userAssignedIdentities: Object.fromEntries(changes),
  };
}

function imageBody(image: ImageReference): ImageModel {
  if (image.kind === 'marketplace') {
    return { publisher: image.publisher, offer: image.offer, sku: image.sku, version: image.version };
  }
  if (image.kind === 'community') return { communityGalleryImageId: image.id };
  // A gallery that is shared through RBAC, as AKS's are, is named by its ARM ID.
  return /^\/SharedGalleries\//i.test(image.id) ? { sharedGalleryImageId: image.id } : { id: image.id };
}

function osDiskBody({ name, osDisk }: VmSpec): OSDisk {
  const placement = osDisk.ephemeral;
  const storageAccountType = placement ? undefined : osDisk.type;
  const diskEncryptionSet = osDisk.encryptionSetId ? { id: osDisk.encryptionSetId } : undefined;
  return {
    name,
    diskSizeGB: osDisk.sizeGb,
    createOption: 'FromImage',
    deleteOption: 'Delete',
    ...(placement && { caching: 'ReadOnly', diffDiskSettings: { option: 'Local', placement } }),
    managedDisk: storageAccountType || diskEncryptionSet ? { storageAccountType, diskEncryptionSet } : undefined,
  };
}

function osProfileBody({ name, adminUsername, sshPublicKey, customData }: VmSpec): OSProfile {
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

/** With no security type, a subscription may default to Secure Boot, which stops unsigned drivers. */
function securityBody(
  { encryptionAtHost, trustedLaunch }: VmSpec,
  mayNameStandard: boolean,
): SecurityProfile | undefined {
  const profile: SecurityProfile = { encryptionAtHost: encryptionAtHost || undefined };
  if (trustedLaunch) {
    const uefiSettings = { secureBootEnabled: trustedLaunch.secureBoot, vTpmEnabled: trustedLaunch.vtpm };
    return { ...profile, securityType: 'TrustedLaunch', uefiSettings };
  }
  if (mayNameStandard) return { ...profile, securityType: 'Standard' };
  return encryptionAtHost ? profile : undefined;
}

/** An evicted VM is deleted, not kept with its disk and quota; -1 pays up to the on-demand price. */
const SPOT = { priority: 'Spot', evictionPolicy: 'Delete', billingProfile: { maxPrice: -1 } };

export function vmBody(spec: VmSpec, location: string, mayNameStandard: boolean): VirtualMachine {
  return {
    location,
    tags: spec.tags,
    zones: spec.zone ? [spec.zone] : undefined,
    identity: identityBody(spec.identityIds),
    plan: spec.plan,
    hardwareProfile: { vmSize: spec.size },
    storageProfile: { imageReference: imageBody(spec.image), osDisk: osDiskBody(spec) },
    networkProfile: { networkInterfaces: [{ id: spec.nicId, primary: true, deleteOption: 'Delete' }] },
    osProfile: osProfileBody(spec),
    diagnosticsProfile: { bootDiagnostics: { enabled: true } },
    securityProfile: securityBody(spec, mayNameStandard),
    capacityReservation: spec.capacityReservationGroupId
      ? { capacityReservationGroup: { id: spec.capacityReservationGroupId } }
      : undefined,
    additionalCapabilities: spec.ultraSsd ? { ultraSSDEnabled: true } : undefined,
    ...(CAPACITY_TYPES[spec.capacityType].priority === 'spot' ? SPOT : { priority: 'Regular' }),
  };
}

export const BILLING_EXTENSION = 'computeAksLinuxBilling';

export function billingExtensionBody(tags: Tags, location: string): VirtualMachineExtension {
  return {
    location,
    tags,
    publisher: 'Microsoft.AKS',
    typePropertiesType: 'Compute.AKS.Linux.Billing',
    typeHandlerVersion: '1.0',
    autoUpgradeMinorVersion: true,
    settings: {},
  };
}
