import { z } from 'zod';
import { normalizeLocation } from '../../base/location.ts';
import type { ImageReference } from '../../domain/catalogue/instance-type.ts';
import type { ArmFailure, AzureResource, Disk, Instance, Nic, Tags, Vm } from '../../ports/arm.ts';
import { withoutCustomData } from './translate-error.ts';

// What Joiner reads of ARM's resources. ARM writes some absent fields as null.

export function optional<T extends z.ZodType>(schema: T): z.ZodType<z.output<T> | undefined> {
  return schema.nullish().transform((value) => value ?? undefined);
}

export function listOrEmpty<T extends z.ZodType>(item: T): z.ZodType<z.output<T>[]> {
  return z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);
}

export const text = optional(z.string());
export const time = z.iso.datetime({ offset: true }).transform(Date.parse);
export const reference = z.object({ id: z.string() });

/** Not z.record, which drops a key named `__proto__`. */
const tags = z
  .custom<Tags>((value) => typeof value === 'object' && Object.values(value ?? {}).every((v) => typeof v === 'string'))
  .optional()
  .transform((value): Tags => ({ ...value }));

const resource = z.object({ id: z.string(), name: z.string(), tags });
const provisioned = z.object({ provisioningState: z.string() });

function toResource(value: z.infer<typeof resource> & { properties: z.infer<typeof provisioned> }): AzureResource {
  return { id: value.id, name: value.name, tags: value.tags, provisioningState: value.properties.provisioningState };
}

export const publicIpSchema = resource
  .extend({ properties: provisioned.extend({ ipConfiguration: optional(reference) }) })
  .transform((ip) => ({ ...toResource(ip), attached: ip.properties.ipConfiguration !== undefined }));

const ipConfiguration = z.object({
  properties: z.object({
    primary: optional(z.boolean()),
    privateIPAddress: text,
    publicIPAddress: optional(reference),
  }),
});

export const nicProperties = z.object({
  virtualMachine: optional(reference),
  dnsSettings: optional(z.object({ internalFqdn: text })),
  /** Primary first. */
  ipConfigurations: listOrEmpty(ipConfiguration).transform((all) =>
    all.map(({ properties }) => properties).sort((a, b) => Number(b.primary ?? false) - Number(a.primary ?? false)),
  ),
});

export const nicSchema = resource.extend({ properties: nicProperties.extend(provisioned.shape) }).transform(
  (nic): Nic => ({
    ...toResource(nic),
    vmId: nic.properties.virtualMachine?.id,
    privateAddresses: nic.properties.ipConfigurations.flatMap(({ privateIPAddress }) => privateIPAddress ?? []),
  }),
);

export const diskSchema = resource
  .extend({ managedBy: text, properties: provisioned.extend({ timeCreated: time }) })
  .transform((disk): Disk => ({ ...toResource(disk), vmId: disk.managedBy, createdAt: disk.properties.timeCreated }));

const image = z
  .object({
    id: text,
    communityGalleryImageId: text,
    sharedGalleryImageId: text,
    publisher: text,
    offer: text,
    sku: text,
    version: text,
  })
  .transform(({ id, communityGalleryImageId, sharedGalleryImageId, ...market }): ImageReference | undefined => {
    if (communityGalleryImageId) return { kind: 'community', id: communityGalleryImageId };
    if (sharedGalleryImageId) return { kind: 'shared', id: sharedGalleryImageId };
    if (id) return { kind: 'resource', id };
    const { publisher, offer, sku, version } = market;
    return publisher && offer && sku && version ? { kind: 'marketplace', publisher, offer, sku, version } : undefined;
  });

const instanceView = z
  .object({ platformFaultDomain: optional(z.number()), statuses: listOrEmpty(z.object({ code: text, message: text })) })
  .transform(({ platformFaultDomain, statuses }) => {
    const failed = statuses.find(({ code }) => /^ProvisioningState\/failed/i.test(code ?? ''));
    const failure: ArmFailure | undefined = failed && {
      code: failed.code?.split('/')[2] ?? 'ProvisioningFailed',
      message: withoutCustomData(failed.message ?? ''),
    };
    const powerState = statuses.find(({ code }) => code?.startsWith('PowerState/'))?.code?.split('/')[1];
    return { faultDomain: platformFaultDomain, failure, powerState };
  });

const machineProperties = provisioned.extend({
  priority: text,
  instanceView: optional(instanceView),
  hardwareProfile: optional(z.object({ vmSize: text })),
});

function isSpot(priority: string | undefined): boolean {
  return priority === 'Spot' || priority === 'Low';
}

export const identitySchema = optional(
  z.object({ type: text, userAssignedIdentities: optional(z.record(z.string(), z.unknown())) }),
);

export const vmSchema = resource
  .extend({
    zones: listOrEmpty(z.string()),
    identity: identitySchema,
    properties: machineProperties.extend({
      timeCreated: time,
      hardwareProfile: z.object({ vmSize: z.string() }),
      storageProfile: optional(z.object({ imageReference: optional(image) })),
    }),
  })
  .transform(
    (vm): Vm => ({
      ...toResource(vm),
      size: vm.properties.hardwareProfile.vmSize,
      zone: vm.zones[0],
      capacityType: isSpot(vm.properties.priority) ? 'spot' : 'on-demand',
      image: vm.properties.storageProfile?.imageReference,
      identityIds: Object.keys(vm.identity?.userAssignedIdentities ?? {}),
      createdAt: vm.properties.timeCreated,
      powerState: vm.properties.instanceView?.powerState,
      failure: vm.properties.instanceView?.failure,
    }),
  );

const nicReference = reference.extend({ properties: optional(z.object({ primary: optional(z.boolean()) })) });

/** A VM, or a scale set's instance, whose size is its `sku` and whose priority only the scale set knows. */
export const instanceSchema = z
  .object({
    id: z.string(),
    location: z.string(),
    zones: listOrEmpty(z.string()),
    sku: optional(z.object({ name: text })),
    properties: machineProperties.extend({
      osProfile: optional(z.object({ computerName: text })),
      networkProfile: optional(z.object({ networkInterfaces: listOrEmpty(nicReference) })),
    }),
  })
  .transform(({ id, location, zones, sku, properties }) => {
    const nics = properties.networkProfile?.networkInterfaces ?? [];
    const instance: Instance = {
      id,
      computerName: properties.osProfile?.computerName,
      size: properties.hardwareProfile?.vmSize ?? sku?.name ?? '',
      location: normalizeLocation(location),
      zone: zones[0],
      faultDomain: properties.instanceView?.faultDomain,
      spot: isSpot(properties.priority),
      provisioningState: properties.provisioningState,
      powerState: properties.instanceView?.powerState,
    };
    return { instance, primaryNicId: (nics.find((nic) => nic.properties?.primary) ?? nics[0])?.id };
  });

export const scaleSetIsSpotSchema = z
  .object({ properties: z.object({ virtualMachineProfile: optional(z.object({ priority: text })) }) })
  .transform(({ properties }) => isSpot(properties.virtualMachineProfile?.priority));
