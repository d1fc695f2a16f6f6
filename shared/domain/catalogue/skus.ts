import { z } from 'zod';
import { compiled } from '../../base/compiled.ts';
import { normalizeLocation } from '../../base/location.ts';
import { describeBadRecord, type Reading } from './records.ts';
import { isUsableSize } from './size-rules.ts';

const MIB = 2 ** 20;
const GIB = 2 ** 30;

// The REST API leaves out what `az vm list-skus` writes as null.
const scalarSchema = z.union([z.string(), z.number(), z.boolean()]);
const namesSchema = z.array(z.string()).nullish();
const zonesSchema = z.array(z.union([z.string(), z.number()])).nullish();
const capabilitiesSchema = z.array(z.object({ name: z.string(), value: scalarSchema.nullish() })).nullish();

const resourceSchema = z.object({ resourceType: z.string().optional() });

const rawSkuSchema = z.object({
  name: z.string().min(1),
  family: z.string().nullish(),
  locations: namesSchema,
  capabilities: capabilitiesSchema,
  locationInfo: z
    .array(
      z.object({
        location: z.string(),
        zones: zonesSchema,
        // Documented as `name`, and sent as `Name`.
        zoneDetails: z
          .array(z.object({ name: zonesSchema, Name: zonesSchema, capabilities: capabilitiesSchema }))
          .nullish(),
      }),
    )
    .nullish(),
  restrictions: z
    .array(
      z.object({
        type: z.string(),
        values: namesSchema,
        restrictionInfo: z.object({ locations: namesSchema, zones: zonesSchema }).nullish(),
      }),
    )
    .nullish(),
});
type RawSku = z.infer<typeof rawSkuSchema>;

export const DISK_CONTROLLERS = ['SCSI', 'NVMe'] as const;

/** What Joiner keeps of a Resource SKU in one region. */
export const skuSchema = z.object({
  name: z.string(),
  /** The quota family, in lower case. */
  family: z.string(),
  vcpus: z.number(),
  /** Bytes. */
  memory: z.number(),
  gpus: z.number(),
  arch: z.enum(['amd64', 'arm64']),
  generations: z.array(z.number()),
  /** Absent when the list does not say. */
  diskControllers: z.array(z.enum(DISK_CONTROLLERS)).optional(),
  /** ARM's zones, such as `1`, in order and without the restricted ones. */
  zones: z.array(z.string()),
  /** What this subscription may not use: the whole region, or some zones. */
  restrictions: z.object({ location: z.boolean(), zones: z.array(z.string()) }),
  maxDataDisks: z.number(),
  spot: z.boolean(),
  premiumStorage: z.boolean(),
  acceleratedNetworking: z.boolean(),
  encryptionAtHost: z.boolean(),
  trustedLaunch: z.boolean(),
  /** Without a zone, and in which zones. */
  ultraSsd: z.object({ regional: z.boolean(), zones: z.array(z.string()) }),
  /** Where an ephemeral OS disk can go, best first. */
  osDiskPlacements: z.array(
    z.object({ placement: z.enum(['NvmeDisk', 'CacheDisk', 'ResourceDisk']), bytes: z.number() }),
  ),
});
export type Sku = z.infer<typeof skuSchema>;

class Capabilities {
  readonly #values = new Map<string, unknown>();

  constructor(list: RawSku['capabilities']) {
    for (const { name, value } of list ?? []) this.#values.set(name.toLowerCase(), value);
  }

  /** In lower case, and empty when absent. */
  text(name: string): string {
    return String(this.#values.get(name.toLowerCase()) ?? '').toLowerCase();
  }

  has(name: string): boolean {
    return this.text(name) === 'true';
  }

  amount(name: string): number {
    const amount = Number(this.text(name));
    return Number.isFinite(amount) && amount > 0 ? amount : 0;
  }
}

const OS_DISK_PLACEMENTS = [
  { placement: 'NvmeDisk', capability: 'NvmeDiskSizeInMiB', unit: MIB },
  { placement: 'CacheDisk', capability: 'CachedDiskBytes', unit: 1 },
  { placement: 'ResourceDisk', capability: 'MaxResourceVolumeMB', unit: MIB },
] as const;

function osDiskPlacements(capabilities: Capabilities): Sku['osDiskPlacements'] {
  if (!capabilities.has('EphemeralOSDiskSupported')) return [];
  // Sizes from before NVMe placement list none.
  const supported = capabilities.text('SupportedEphemeralOSDiskPlacements') || 'cachedisk,resourcedisk';
  return OS_DISK_PLACEMENTS.filter(({ placement }) => supported.includes(placement.toLowerCase()))
    .map(({ placement, capability, unit }) => ({ placement, bytes: capabilities.amount(capability) * unit }))
    .filter(({ bytes }) => bytes > 0);
}

function sortedZones(zones: readonly (string | number)[]): string[] {
  return [...new Set(zones.map(String))].sort();
}

function includesLocation(names: readonly string[] | null | undefined, location: string): boolean {
  return names?.some((name) => name === location || normalizeLocation(name) === location) ?? false;
}

function restrictionsIn(raw: RawSku, location: string): Sku['restrictions'] {
  const here = (raw.restrictions ?? []).filter(({ values, restrictionInfo }) => {
    const locations = [...(values ?? []), ...(restrictionInfo?.locations ?? [])];
    return locations.length === 0 || includesLocation(locations, location);
  });
  return {
    location: here.some(({ type }) => type.toLowerCase() === 'location'),
    zones: sortedZones(
      here.flatMap(({ type, restrictionInfo }) =>
        type.toLowerCase() === 'zone' ? (restrictionInfo?.zones ?? []) : [],
      ),
    ),
  };
}

function locationsOf(raw: RawSku): string[] {
  return [...(raw.locationInfo ?? []).map((info) => info.location), ...(raw.locations ?? [])];
}

function toSku(raw: RawSku, location: string): Sku {
  const capabilities = new Capabilities(raw.capabilities);
  const here = raw.locationInfo?.find((info) => normalizeLocation(info.location) === location);
  const restrictions = restrictionsIn(raw, location);
  const generations = [1, 2].filter((number) =>
    (capabilities.text('HyperVGenerations') || 'v1').includes(`v${number}`),
  );
  const controllers = DISK_CONTROLLERS.filter((name) =>
    capabilities.text('DiskControllerTypes').includes(name.toLowerCase()),
  );
  const ultraZones = (here?.zoneDetails ?? []).flatMap((detail) =>
    new Capabilities(detail.capabilities).has('UltraSSDAvailable') ? (detail.Name ?? detail.name ?? []) : [],
  );
  return {
    name: raw.name,
    family: (raw.family ?? raw.name).toLowerCase(),
    vcpus: capabilities.amount('vCPUs'),
    memory: Math.round(capabilities.amount('MemoryGB') * GIB),
    gpus: capabilities.amount('GPUs'),
    arch: capabilities.text('CpuArchitectureType') === 'arm64' ? 'arm64' : 'amd64',
    generations,
    diskControllers: controllers.length > 0 ? controllers : undefined,
    zones: sortedZones(here?.zones ?? []).filter((zone) => !restrictions.zones.includes(zone)),
    restrictions,
    maxDataDisks: capabilities.amount('MaxDataDiskCount'),
    spot: capabilities.has('LowPriorityCapable'),
    premiumStorage: capabilities.has('PremiumIO'),
    acceleratedNetworking: capabilities.has('AcceleratedNetworkingEnabled'),
    encryptionAtHost: capabilities.has('EncryptionAtHostSupported'),
    trustedLaunch: generations.includes(2) && !capabilities.has('TrustedLaunchDisabled'),
    ultraSsd: { regional: capabilities.has('UltraSSDAvailable'), zones: sortedZones(ultraZones) },
    osDiskPlacements: osDiskPlacements(capabilities),
  };
}

function isOtherResource(record: unknown): boolean {
  const type = compiled(resourceSchema).safeParse(record).data?.resourceType;
  return type !== undefined && type.toLowerCase() !== 'virtualmachines';
}

/** A Resource SKU in `location`, or in its own first one. Undefined for a record that is not a VM size there. */
export function describeSku(rawSku: unknown, location?: string): Sku | undefined {
  const raw = isOtherResource(rawSku) ? undefined : compiled(rawSkuSchema).safeParse(rawSku).data;
  if (!raw) return undefined;
  const region = normalizeLocation(location ?? locationsOf(raw)[0] ?? '');
  return includesLocation(locationsOf(raw), region) ? toSku(raw, region) : undefined;
}

/** The sizes that can be nodes in `location`, in order of name. */
export function readSizes(records: readonly unknown[], location: string): Reading<Sku[]> {
  const region = normalizeLocation(location);
  const sizes = new Map<string, Sku>();
  const problems: string[] = [];
  for (const [index, record] of records.entries()) {
    if (isOtherResource(record)) continue;
    const { data: raw, error } = compiled(rawSkuSchema).safeParse(record);
    if (error) problems.push(describeBadRecord('SKU', index, error));
    if (!raw || !includesLocation(locationsOf(raw), region)) continue;
    const sku = toSku(raw, region);
    if (!sku.restrictions.location && isUsableSize(sku)) sizes.set(sku.name.toLowerCase(), sku);
  }
  return { value: [...sizes.values()].sort((a, b) => (a.name < b.name ? -1 : 1)), problems };
}
