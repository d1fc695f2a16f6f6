import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { ImageFeatures } from '../../shared/ports/arm.ts';
import type { Size } from './capacity.ts';
import { invalid, reference } from './protocol.ts';

const deleteOption = z.enum(['Delete', 'Detach']).default('Detach');

const identityId = z.string().regex(/\/userAssignedIdentities\/[^/]+$/i);
const identityRequest = z.strictObject({
  type: z.enum(['UserAssigned', 'SystemAssigned, UserAssigned']),
  userAssignedIdentities: z.record(identityId, z.strictObject({})),
});

export const identityPatchRequest = z.union([
  identityRequest.extend({ userAssignedIdentities: z.record(identityId, z.strictObject({}).nullable()) }),
  z.strictObject({ type: z.enum(['None', 'SystemAssigned']), userAssignedIdentities: z.undefined().optional() }),
]);

const imageReference = z.union([
  reference,
  z.strictObject({ communityGalleryImageId: z.string().regex(/^\/CommunityGalleries\//i) }),
  z.strictObject({ sharedGalleryImageId: z.string().regex(/^\/SharedGalleries\//i) }),
  z.strictObject({ publisher: z.string(), offer: z.string(), sku: z.string(), version: z.string() }),
]);

const osDisk = z.strictObject({
  name: z.string(),
  diskSizeGB: z.int().min(1).max(4095),
  createOption: z.literal('FromImage'),
  deleteOption,
  caching: z.enum(['None', 'ReadOnly', 'ReadWrite']).optional(),
  diffDiskSettings: z
    .strictObject({ option: z.literal('Local'), placement: z.enum(['NvmeDisk', 'CacheDisk', 'ResourceDisk']) })
    .optional(),
  managedDisk: z
    .strictObject({
      storageAccountType: z.enum(['Standard_LRS', 'StandardSSD_LRS', 'Premium_LRS']),
      diskEncryptionSet: reference,
    })
    .partial()
    .optional(),
});

const sshKey = z.strictObject({ keyData: z.string().regex(/^ssh-(rsa|ed25519) \S+/), path: z.string() });
const osProfile = z.strictObject({
  computerName: z.string().regex(/^[a-z0-9]([a-z0-9.-]{0,62}[a-z0-9])?$/i),
  adminUsername: z
    .string()
    .refine((name) => !/^(|root|admin|administrator|user|test|guest)$/.test(name), 'Reserved name'),
  customData: z.string(),
  linuxConfiguration: z.strictObject({
    disablePasswordAuthentication: z.literal(true),
    ssh: z.strictObject({ publicKeys: z.array(sshKey).min(1) }),
  }),
});

const nic = reference.extend({ properties: z.strictObject({ primary: z.boolean(), deleteOption }) });

/** Strict, as Compute is: a field that it does not know is refused. */
export const vmRequest = z.strictObject({
  location: z.string(),
  tags: z.unknown().optional(),
  zones: z.array(z.string()).max(1).default([]),
  identity: identityRequest.optional(),
  plan: z.strictObject({ publisher: z.string(), product: z.string(), name: z.string() }).optional(),
  properties: z.strictObject({
    hardwareProfile: z.strictObject({ vmSize: z.string() }),
    storageProfile: z.strictObject({ imageReference, osDisk }),
    networkProfile: z.strictObject({ networkInterfaces: z.tuple([nic]) }),
    osProfile,
    diagnosticsProfile: z.strictObject({ bootDiagnostics: z.strictObject({ enabled: z.boolean() }) }).optional(),
    priority: z.enum(['Regular', 'Spot']).default('Regular'),
    evictionPolicy: z.enum(['Delete', 'Deallocate']).optional(),
    billingProfile: z.strictObject({ maxPrice: z.number() }).optional(),
    capacityReservation: z.strictObject({ capacityReservationGroup: reference }).optional(),
    additionalCapabilities: z.strictObject({ ultraSSDEnabled: z.boolean() }).optional(),
    securityProfile: z
      .strictObject({
        encryptionAtHost: z.boolean().optional(),
        securityType: z.enum(['TrustedLaunch', 'Standard']).optional(),
        uefiSettings: z.strictObject({ secureBootEnabled: z.boolean(), vTpmEnabled: z.boolean() }).optional(),
      })
      .optional(),
  }),
});
export type VmRequest = z.infer<typeof vmRequest>;

export const extensionRequest = z.strictObject({
  location: z.string(),
  tags: z.unknown().optional(),
  properties: z.object({ publisher: z.string(), type: z.string(), typeHandlerVersion: z.string() }),
});

const MAX_CUSTOM_DATA_BYTES = 65_535;
const MAX_EPHEMERAL_GIB = 2040;
const MIB = 2 ** 20;
const GIB = 2 ** 30;
const LOCAL_DISKS = {
  NvmeDisk: ['NvmeDiskSizeInMiB', MIB],
  CacheDisk: ['CachedDiskBytes', 1],
  ResourceDisk: ['MaxResourceVolumeMB', MIB],
} as const;

function has(size: Size, capability: string): boolean {
  return size.capabilities.get(capability)?.toLowerCase() === 'true';
}

function checkOsDisk(disk: z.infer<typeof osDisk>, size: Size, isTrusted: boolean): void {
  const { storageAccountType = 'Standard_LRS' } = disk.managedDisk ?? {};
  if (storageAccountType === 'Premium_LRS' && !has(size, 'PremiumIO'))
    throw invalid(`The storage account type Premium_LRS is not supported for VM size ${size.name}.`);
  if (!disk.diffDiskSettings) return;
  if (storageAccountType !== 'Standard_LRS') throw invalid('An ephemeral OS disk needs Standard_LRS.', 'NotSupported');
  const { placement } = disk.diffDiskSettings;
  const [capability, unit] = LOCAL_DISKS[placement];
  const room = has(size, 'EphemeralOSDiskSupported') ? Number(size.capabilities.get(capability) ?? 0) * unit : 0;
  if (disk.diskSizeGB > MAX_EPHEMERAL_GIB || (disk.diskSizeGB + Number(isTrusted)) * GIB > room) {
    throw invalid(
      `An ephemeral OS disk of ${disk.diskSizeGB} GB does not fit the ${placement} of ${size.name}.`,
      'NotSupported',
    );
  }
  if (disk.caching !== 'ReadOnly') throw invalid('An ephemeral OS disk needs ReadOnly caching.');
}

function checkImage({ plan, properties }: VmRequest, size: Size, image: ImageFeatures): void {
  const controllers = (size.capabilities.get('DiskControllerTypes') ?? 'SCSI').toLowerCase();
  if (!(image.diskControllers ?? ['SCSI']).some((name) => controllers.includes(name.toLowerCase()))) {
    throw invalid(
      `The VM size '${size.name}' cannot boot with OS image or disk. Please check that disk controller types supported by the OS image or disk is one of the supported disk controller types for the VM size '${size.name}'.`,
    );
  }
  if (!isDeepStrictEqual(plan, image.plan)) {
    const message = image.plan
      ? 'Creating a virtual machine from this image requires its Plan information in the request.'
      : 'This image does not need Plan information in the request.';
    throw invalid(message, 'VMMarketplaceInvalidInput');
  }
  if (image.securityType === 'TrustedLaunch' && properties.securityProfile?.securityType !== 'TrustedLaunch') {
    throw invalid("The image supports only the security type 'TrustedLaunch'.", 'BadRequest');
  }
}

/** Throws unless the size can do all that the request asks. */
export function checkVmFits(
  request: VmRequest,
  size: Size,
  { acceleratedNic, image }: { acceleratedNic: boolean; image?: ImageFeatures },
): void {
  const { properties } = request;
  if (image) checkImage(request, size, image);
  if (Buffer.byteLength(properties.osProfile.customData, 'base64') > MAX_CUSTOM_DATA_BYTES) {
    throw invalid('Custom data in OSProfile must be in Base64 encoding and with a maximum length of 87380 characters.');
  }
  checkOsDisk(properties.storageProfile.osDisk, size, properties.securityProfile?.securityType === 'TrustedLaunch');
  const { securityProfile: security } = properties;
  const generations = size.capabilities.get('HyperVGenerations') ?? 'V1';
  const architecture = size.capabilities.get('CpuArchitectureType') ?? 'x64';
  const lacks = {
    spot: properties.priority === 'Spot' && !has(size, 'LowPriorityCapable'),
    'accelerated networking': acceleratedNic && !has(size, 'AcceleratedNetworkingEnabled'),
    'encryption at host': security?.encryptionAtHost && !has(size, 'EncryptionAtHostSupported'),
    'trusted launch':
      security?.securityType === 'TrustedLaunch' && (has(size, 'TrustedLaunchDisabled') || !generations.includes('V2')),
    "the image's hypervisor generation": image?.hyperVGeneration && !generations.includes(`V${image.hyperVGeneration}`),
    "the image's CPU architecture":
      image?.architecture && /arm/i.test(architecture) !== (image.architecture === 'arm64'),
  };
  const lacking = Object.entries(lacks).find(([, isLacking]) => isLacking);
  if (lacking) throw invalid(`The VM size ${size.name} does not support ${lacking[0]}.`, 'BadRequest');
}
