import { z } from 'zod';
import { normalizeLocation } from '../../shared/base/location.ts';
import type { CapacityType } from '../../shared/domain/model/capacity-types.ts';
import type { ArmFailure } from '../../shared/ports/arm.ts';
import { ArmFault, type Cloud, invalid } from './protocol.ts';

const texts = z.array(z.string()).catch([]);
const skuSchema = z.object({
  resourceType: z.literal('virtualMachines'),
  name: z.string(),
  family: z.string().catch(''),
  capabilities: z.array(z.object({ name: z.string(), value: z.coerce.string() })).catch([]),
  locationInfo: z.array(z.object({ location: z.string(), zones: texts })).catch([]),
  restrictions: z
    .array(
      z.object({ type: z.string(), values: texts, restrictionInfo: z.object({ zones: texts }).catch({ zones: [] }) }),
    )
    .catch([]),
});

export interface Size {
  name: string;
  family: string;
  vcpus: number;
  capabilities: ReadonlyMap<string, string>;
  zones: readonly string[];
  restricted: { everywhere: boolean; zones: readonly string[] };
}

export interface Placement {
  size: Size;
  zone?: string;
  capacityType: CapacityType;
}

/** Launches that Azure turns down. An absent field matches all. */
export interface Refusal {
  /** `1`, or `westeurope-1`. */
  zone?: string;
  size?: string;
  capacityType?: CapacityType;
  /** Such as `ZonalAllocationFailed` or `SkuNotAvailable`. */
  code: string;
  message?: string;
  /** Accept the request, and fail its async operation, which leaves a Failed VM. */
  async?: boolean;
  /** The time at which it ends. */
  until?: number;
}

/** In vCPUs. An absent figure stays as it is. */
export interface Quota {
  regional?: number;
  spot?: number;
  families?: Readonly<Record<string, number>>;
}

const AMPLE_QUOTA = 10_000_000;
const REGIONAL = 'cores';
const SPOT = 'lowPriorityCores';

function readSize(sku: unknown, location: string): Size[] {
  const parsed = skuSchema.safeParse(sku).data;
  const isHere = (name: string): boolean => normalizeLocation(name) === location;
  const here = parsed?.locationInfo.find((info) => isHere(info.location));
  if (!parsed || (!here && parsed.locationInfo.length > 0)) return [];
  const capabilities = new Map(parsed.capabilities.map(({ name, value }) => [name, value]));
  const restrictions = parsed.restrictions.filter(({ values }) => values.some(isHere));
  const restricted = {
    everywhere: restrictions.some(({ type }) => type === 'Location'),
    zones: restrictions.flatMap(({ type, restrictionInfo }) => (type === 'Zone' ? restrictionInfo.zones : [])),
  };
  const vcpus = Number(capabilities.get('vCPUs') ?? 0);
  return [{ name: parsed.name, family: parsed.family, vcpus, capabilities, zones: here?.zones ?? [], restricted }];
}

/** The region's sizes, the subscription's quota, and where capacity has run out. */
export class Capacity {
  readonly #cloud: Cloud;
  readonly #sizes: Map<string, Size>;
  readonly #limits = new Map<string, number>();
  readonly #used = new Map<string, number>();
  readonly #refusals = new Set<Refusal>();

  constructor(cloud: Cloud, skus: readonly unknown[]) {
    this.#cloud = cloud;
    this.#sizes = new Map(
      skus.flatMap((sku) => readSize(sku, cloud.location)).map((size) => [size.name.toLowerCase(), size]),
    );
  }

  size(name?: string): Size {
    const size = name === undefined ? this.#sizes.values().next().value : this.#sizes.get(name.toLowerCase());
    if (!size) throw invalid(`The value ${name} provided for the VM size is not valid.`);
    return size;
  }

  refuse(refusal: Refusal): () => void {
    this.#refusals.add(refusal);
    return () => this.#refusals.delete(refusal);
  }

  setQuota({ regional, spot, families = {} }: Quota): void {
    for (const [name, limit] of [[REGIONAL, regional], [SPOT, spot], ...Object.entries(families)] as const) {
      if (limit !== undefined) this.#limits.set(name.toLowerCase(), limit);
    }
  }

  usages(): object[] {
    const families = new Map([...this.#sizes.values()].map(({ family }) => [family.toLowerCase(), family]));
    return [REGIONAL, SPOT, ...families.values()].map((value) => {
      const { used, limit } = this.#usage(value);
      return { name: { value, localizedValue: value }, unit: 'Count', currentValue: used, limit };
    });
  }

  /** Throws what ARM refuses at once. Returns the failure, if any, that the async operation will end in. */
  check(placement: Placement): ArmFailure | undefined {
    const { size, zone } = placement;
    if (zone !== undefined && !size.zones.includes(zone)) {
      throw invalid(
        `The size ${size.name} is not supported in zone '${zone}' of ${this.#cloud.location}.`,
        'BadRequest',
      );
    }
    const isRestricted = size.restricted.everywhere || (zone !== undefined && size.restricted.zones.includes(zone));
    const refusal: Refusal | undefined = isRestricted ? { code: 'SkuNotAvailable' } : this.#refusalOf(placement);
    const failure = refusal && {
      code: refusal.code,
      message: refusal.message ?? this.#describe(refusal.code, placement),
    };
    if (failure && !refusal.async) throw new ArmFault(409, failure.code, failure.message);
    for (const [name, label] of poolsOf(placement)) this.#checkQuota(name, label, size.vcpus);
    return failure;
  }

  /** A VM holds its quota until it is deleted, running or not. */
  count(placement: Placement, vms: 1 | -1): void {
    for (const [name] of poolsOf(placement)) {
      this.#used.set(name.toLowerCase(), this.#usage(name).used + vms * placement.size.vcpus);
    }
  }

  #usage(name: string): { used: number; limit: number } {
    const key = name.toLowerCase();
    return { used: this.#used.get(key) ?? 0, limit: this.#limits.get(key) ?? AMPLE_QUOTA };
  }

  #checkQuota(name: string, label: string, vcpus: number): void {
    const { used, limit } = this.#usage(name);
    if (used + vcpus <= limit) return;
    const message =
      `Operation could not be completed as it results in exceeding approved ${label} quota. Additional details - ` +
      `Deployment Model: Resource Manager, Location: ${this.#cloud.location}, Current Limit: ${limit}, ` +
      `Current Usage: ${used}, Additional Required: ${vcpus}, (Minimum) New Limit Required: ${used + vcpus}.`;
    throw new ArmFault(409, 'OperationNotAllowed', message);
  }

  #refusalOf({ size, zone, capacityType }: Placement): Refusal | undefined {
    return [...this.#refusals].find(
      (refusal) =>
        (refusal.until === undefined || this.#cloud.clock.now() < refusal.until) &&
        (refusal.zone === undefined || refusal.zone.split('-').at(-1) === (zone ?? '0')) &&
        (refusal.size === undefined || refusal.size.toLowerCase() === size.name.toLowerCase()) &&
        (refusal.capacityType === undefined || refusal.capacityType === capacityType),
    );
  }

  #describe(code: string, { size, zone }: Placement): string {
    const where = `location '${this.#cloud.location}'${zone ? ` zone '${zone}'` : ''}`;
    if (code === 'SkuNotAvailable') return `The requested VM size ${size.name} is currently not available in ${where}.`;
    return `Allocation failed. We do not have sufficient capacity for the requested VM size ${size.name} in ${where}.`;
  }
}

/** Each quota that a VM draws on: its name in the usages, and its name in a refusal. */
function poolsOf({ size, capacityType }: Placement): [string, string][] {
  if (capacityType === 'spot') return [[SPOT, 'LowPriorityCores']];
  return [
    [size.family, `${size.family} Cores`],
    [REGIONAL, 'Total Regional Cores'],
  ];
}
