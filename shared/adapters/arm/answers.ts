import type {
  Disk as DiskModel,
  ImageReference as ImageModel,
  InstanceViewStatus,
  VirtualMachine,
} from '@azure/arm-compute';
import type { NetworkInterface, NetworkInterfaceIPConfiguration } from '@azure/arm-network';
import { z } from 'zod';
import { LastingError, TransientError } from '../../base/errors.ts';
import type { ImageReference } from '../../domain/catalogue/instance-type.ts';
import type { ArmFailure, AzureResource, Disk, Nic, Tags, Vm } from '../../ports/arm.ts';
import { withoutCustomData } from './translate-error.ts';

// From the SDKs' models to Joiner's. The SDKs check nothing, so what must be there passes through a schema.
// They also pass on the null with which ARM writes some absent fields.

export function parse<T>(schema: z.ZodType<T>, answer: unknown): T {
  const parsed = schema.safeParse(answer);
  if (parsed.success) return parsed.data;
  const message = `ARM's answer cannot be read: ${z.prettifyError(parsed.error)}`;
  // No JSON at all is an answer that was cut short or came from a gateway.
  throw answer === undefined ? new TransientError(message) : new LastingError('UnexpectedArmAnswer', message);
}

export const namedSchema = z.object({ id: z.string(), name: z.string() });
const resourceSchema = namedSchema.extend({ provisioningState: z.string() });
const createdSchema = z.object({ timeCreated: z.date() });
const sizedSchema = z.object({ hardwareProfile: z.object({ vmSize: z.string() }) });

export function toResource(model: { tags?: Tags }): AzureResource {
  return { ...parse(resourceSchema, model), tags: { ...model.tags } };
}

export function primaryFirst(nic: NetworkInterface | undefined): NetworkInterfaceIPConfiguration[] {
  return (nic?.ipConfigurations ?? []).toSorted((a, b) => Number(b.primary ?? false) - Number(a.primary ?? false));
}

export function toNic(nic: NetworkInterface): Nic {
  return {
    ...toResource(nic),
    vmId: nic.virtualMachine?.id,
    privateAddresses: primaryFirst(nic).flatMap(({ privateIPAddress }) => privateIPAddress ?? []),
  };
}

export function toDisk(disk: DiskModel): Disk {
  const createdAt = parse(createdSchema, disk).timeCreated.getTime();
  return { ...toResource(disk), vmId: disk.managedBy ?? undefined, createdAt };
}

function toImage(image: ImageModel): ImageReference | undefined {
  const { id, communityGalleryImageId, sharedGalleryImageId, publisher, offer, sku, version } = image;
  if (communityGalleryImageId) return { kind: 'community', id: communityGalleryImageId };
  if (sharedGalleryImageId) return { kind: 'shared', id: sharedGalleryImageId };
  if (id) return { kind: 'resource', id };
  return publisher && offer && sku && version ? { kind: 'marketplace', publisher, offer, sku, version } : undefined;
}

export function powerStateOf(view?: { statuses?: InstanceViewStatus[] }): string | undefined {
  return view?.statuses?.find(({ code }) => code?.startsWith('PowerState/'))?.code?.split('/')[1];
}

function failureOf({ instanceView }: VirtualMachine): ArmFailure | undefined {
  const failed = instanceView?.statuses?.find(({ code }) => /^ProvisioningState\/failed/i.test(code ?? ''));
  if (!failed) return undefined;
  return { code: failed.code?.split('/')[2] ?? 'ProvisioningFailed', message: withoutCustomData(failed.message ?? '') };
}

export function isSpot(priority: string | undefined): boolean {
  return priority === 'Spot' || priority === 'Low';
}

function managedDiskOf({ storageProfile }: VirtualMachine): Vm['managedDisk'] {
  const { diffDiskSettings, diskSizeGB, managedDisk } = storageProfile?.osDisk ?? {};
  if (diffDiskSettings || !diskSizeGB) return undefined;
  return { gib: diskSizeGB, isPremium: managedDisk?.storageAccountType?.startsWith('Premium') ?? false };
}

export function toVm(vm: VirtualMachine): Vm {
  return {
    ...toResource(vm),
    size: parse(sizedSchema, vm).hardwareProfile.vmSize,
    zone: vm.zones?.[0],
    capacityType: isSpot(vm.priority) ? 'spot' : 'on-demand',
    image: toImage(vm.storageProfile?.imageReference ?? {}),
    managedDisk: managedDiskOf(vm),
    identityIds: Object.keys(vm.identity?.userAssignedIdentities ?? {}),
    createdAt: parse(createdSchema, vm).timeCreated.getTime(),
    powerState: powerStateOf(vm.instanceView),
    failure: failureOf(vm),
  };
}
