import { normalizeLocation } from '../shared/base/location.ts';
import { HOURS_PER_MONTH } from '../shared/base/time.ts';
import { extrasOf, totalOf } from '../shared/domain/catalogue/extras.ts';

/** Sizes that differ only in scale. `#` in the name stands for the number of vCPUs. */
interface Series {
  name: string;
  family: string;
  vcpus: number[];
  gibPerVcpu: number;
  /** USD per hour. The prices are plausible, and are not Azure's. */
  perVcpu: number;
  arm?: boolean;
  gen2Only?: boolean;
  gpus?: number[];
  zones?: string[];
  tempGibPerVcpu?: number;
}

// biome-ignore format: a table
const SERIES: readonly Series[] = [
  { name: 'D#as_v5', family: 'DASv5', vcpus: [2, 4, 8, 16, 32, 48, 64], gibPerVcpu: 4, perVcpu: 0.052 },
  { name: 'D#s_v5', family: 'DSv5', vcpus: [2, 4, 8, 16, 32, 64], gibPerVcpu: 4, perVcpu: 0.058 },
  { name: 'D#ds_v5', family: 'DDSv5', vcpus: [4, 8], gibPerVcpu: 4, perVcpu: 0.068, tempGibPerVcpu: 37.5 },
  { name: 'D#ps_v5', family: 'DPSv5', vcpus: [2, 4, 8, 16, 32], gibPerVcpu: 4, perVcpu: 0.046, arm: true, gen2Only: true },
  { name: 'E#as_v5', family: 'EASv5', vcpus: [2, 4, 8, 16, 32, 64], gibPerVcpu: 8, perVcpu: 0.069 },
  { name: 'E#s_v5', family: 'ESv5', vcpus: [4, 8, 16], gibPerVcpu: 8, perVcpu: 0.076 },
  { name: 'F#s_v2', family: 'FSv2', vcpus: [2, 4, 8, 16, 32, 64], gibPerVcpu: 2, perVcpu: 0.048 },
  { name: 'NC#as_T4_v3', family: 'NCASv3_T4', vcpus: [4, 8, 64], gibPerVcpu: 7, perVcpu: 0.15, gpus: [1, 1, 4] },
  { name: 'NC#ads_A100_v4', family: 'NCADSA100v4', vcpus: [24, 48], gibPerVcpu: 9, perVcpu: 0.2, gpus: [1, 2], gen2Only: true, zones: ['2', '3'] },
  { name: 'M#ms', family: 'MS', vcpus: [8], gibPerVcpu: 27, perVcpu: 0.27, zones: [] },
];

const SPOT_SHARE = 0.2;

function sizesOf(series: Series): { size: string; vcpus: number; gpus?: number }[] {
  return series.vcpus.map((vcpus, index) => ({
    size: series.name.replace('#', String(vcpus)),
    vcpus,
    gpus: series.gpus?.[index],
  }));
}

function capabilitiesOf(series: Series, vcpus: number, gpus: number | undefined): { name: string; value: string }[] {
  const values = {
    vCPUs: vcpus,
    MemoryGB: vcpus * series.gibPerVcpu,
    GPUs: gpus,
    CpuArchitectureType: series.arm ? 'Arm64' : 'x64',
    HyperVGenerations: series.gen2Only ? 'V2' : 'V1,V2',
    DiskControllerTypes: 'SCSI',
    MaxDataDiskCount: Math.min(32, vcpus * 2),
    MaxResourceVolumeMB: vcpus * (series.tempGibPerVcpu ?? 0) * 1024,
    EphemeralOSDiskSupported: series.tempGibPerVcpu ? 'True' : 'False',
    TrustedLaunchDisabled: series.arm ? 'True' : undefined,
    LowPriorityCapable: 'True',
    PremiumIO: 'True',
    AcceleratedNetworkingEnabled: 'True',
    EncryptionAtHostSupported: 'True',
  };
  return Object.entries(values).flatMap(([name, value]) => (value === undefined ? [] : { name, value: String(value) }));
}

/** A small made-up region, as the Resource SKUs API would list it. */
export function sampleSkus(location: string): unknown[] {
  const region = normalizeLocation(location);
  return SERIES.flatMap((series) =>
    sizesOf(series).map(({ size, vcpus, gpus }) => ({
      resourceType: 'virtualMachines',
      name: `Standard_${size}`,
      tier: 'Standard',
      size,
      family: `standard${series.family}Family`,
      locations: [region],
      locationInfo: [{ location: region, zones: series.zones ?? ['1', '2', '3'], zoneDetails: [] }],
      capabilities: capabilitiesOf(series, vcpus, gpus),
      restrictions: [],
    })),
  );
}

function extraPrices(location: string): unknown[] {
  const shared = {
    currencyCode: 'USD',
    armRegionName: normalizeLocation(location),
    type: 'Consumption',
    armSkuName: '',
  };
  const disks = [32, 64, 128, 256, 512, 1024, 2048]
    .flatMap((gib) => extrasOf({ managedDisk: { gib, type: 'Premium_LRS' } }, {}))
    .map(({ name, perHour }) => ({
      ...shared,
      retailPrice: Number((perHour * HOURS_PER_MONTH).toFixed(2)),
      meterName: `${name} LRS Disk`,
      productName: 'Premium SSD Managed Disks',
      serviceName: 'Storage',
      unitOfMeasure: '1/Month',
    }));
  const address = {
    ...shared,
    retailPrice: totalOf(extrasOf({ publicIp: true }, {})),
    meterName: 'Standard IPv4 Static Public IP',
    productName: 'IP Addresses',
    serviceName: 'Virtual Network',
    unitOfMeasure: '1 Hour',
  };
  return [...disks, address];
}

/** On-demand and spot prices for the sample sizes, and those of their disks, as items of the Retail Prices API. */
export function samplePrices(location: string): unknown[] {
  const vms = SERIES.flatMap((series) =>
    sizesOf(series).flatMap(({ size, vcpus }) =>
      ['', ' Spot'].map((suffix) => ({
        currencyCode: 'USD',
        retailPrice: Number((vcpus * series.perVcpu * (suffix ? SPOT_SHARE : 1)).toFixed(6)),
        armRegionName: normalizeLocation(location),
        effectiveStartDate: '2024-01-01T00:00:00Z',
        meterName: `${size.replaceAll('_', ' ')}${suffix}`,
        productName: `Virtual Machines ${series.family} Series`,
        skuName: `Standard_${size}${suffix}`,
        serviceName: 'Virtual Machines',
        serviceFamily: 'Compute',
        unitOfMeasure: '1 Hour',
        type: 'Consumption',
        armSkuName: `Standard_${size}`,
      })),
    ),
  );
  return [...vms, ...extraPrices(location)];
}
