import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { samplePrices, sampleSkus } from '../../../local/sample-catalogue.ts';
import { AzureLabel } from '../../../shared/api/azure-labels.ts';
import { Label } from '../../../shared/api/labels.ts';
import { nodePoolSchema } from '../../../shared/api/node-pool.ts';
import { clusterLabelOf } from '../../../shared/domain/catalogue/class-rules.ts';
import type { InstanceType } from '../../../shared/domain/catalogue/instance-type.ts';
import { readPrices } from '../../../shared/domain/catalogue/prices.ts';
import { reservationsFor } from '../../../shared/domain/catalogue/reservations.ts';
import { parseSizeName } from '../../../shared/domain/catalogue/size-rules.ts';
import { readSizes } from '../../../shared/domain/catalogue/skus.ts';
import { toPlanPool } from '../../../shared/domain/demand/plan-pool.ts';
import { plan } from '../../../shared/domain/planner/plan.ts';
import { aksClass, oneOf, overlay, pool, vmClass } from '../api/records.ts';
import { inputOf, pods } from '../scheduling/records.ts';
import { LOCATION, price, sku, typesOf } from './records.ts';

const MIB = 2 ** 20;
const GIB = 2 ** 30;
const D4 = sku('D4s_v5');
const names = (types: InstanceType[]) => types.map(({ name }) => name.replace('Standard_', ''));
const zonesOf = (type?: InstanceType) => [...new Set(type?.offerings.map(({ zone }) => zone))];

describe('size names', () => {
  it.each([
    ['NC24ads_A100_v4', 'NCads_v4', '4', 'A100'],
    ['M416s_8_v2', 'Ms_v2', '2', undefined],
    ['ND96isr_MI300X_v5', 'NDisr_v5', '5', 'MI300X'],
    ['NC36ds_xl_RTXPRO6000BSE_v6', 'NCds_v6', '6', 'RTXPRO6000BSE'],
    ['NC6_Promo', 'NC', '1', undefined],
  ])('reads %s', (size, series, version, accelerator) => {
    expect(parseSizeName(`Standard_${size}`)).toMatchObject({ family: size[0], series, version, accelerator });
  });

  it('reads back the parts of any regular name', () => {
    const parts = [
      fc.stringMatching(/^[A-Z]{1,3}$/),
      fc.nat(999),
      fc.stringMatching(/^[a-z]{0,5}$/),
      fc.nat(9),
    ] as const;
    const readsBack = (family: string, vcpus: number, features: string, version: number) =>
      parseSizeName(`Standard_${family}${vcpus}${features}_v${version}`)?.series === `${family}${features}_v${version}`;
    fc.assert(fc.property(...parts, readsBack), { seed: 1 });
  });
});

describe('SKUs', () => {
  it('leaves out sizes that cannot be nodes here', () => {
    const unusable = [
      sku('D1_v2', { vCPUs: '1' }),
      sku('B2ts_v2', { MemoryGB: '1' }),
      ...['M8-2ms', 'DC4as_v5', 'E64is_v3', 'NV4as_v4', 'odd'].map((size) => sku(size)),
      sku('D8s_v5', {}, { restrictions: [{ type: 'Location', values: ['WestEurope'] }] }),
      sku('D16s_v5', {}, { locationInfo: [{ location: 'eastus' }] }),
      { resourceType: 'disks', name: 'Premium_LRS' },
    ];
    expect(names(typesOf([...unusable, D4, D4]))).toEqual(['D4s_v5']);
  });

  it("subtracts this region's restricted zones only", () => {
    const restrictions = [
      { type: 'Zone', restrictionInfo: { locations: [LOCATION], zones: ['2'] } },
      { type: 'Location', values: ['eastus'] },
    ];
    expect(zonesOf(typesOf([{ ...D4, restrictions }])[0])).toEqual(['westeurope-1', 'westeurope-3', '0']);
  });

  it('reads an untidy record as a clean one', () => {
    const locationInfo = [{ location: 'West Europe', zones: [1, 2, 3], zoneDetails: null }];
    const fields = { locationInfo, restrictions: null, family: 'StandardDsv5Family' };
    expect(typesOf([sku('D4s_v5', { vCPUs: 4, LowPriorityCapable: true }, fields)])).toEqual(typesOf([D4]));
  });

  it('names the cause when lists are of no use', () => {
    expect(() => typesOf([D4, { name: 5 }])).toThrow('SKU 2: name:');
    expect(() => typesOf([])).toThrow('no VM size');
    expect(() => typesOf([D4], { prices: [price('D4s_v5', 1, { currencyCode: 'EUR' })] })).toThrow('must be in USD');
    expect(() => typesOf([D4], { prices: [price('D4s_v5', 1, { armRegionName: 'eastus' })] })).toThrow('no price');
  });

  it('reports any JSON without throwing', () => {
    const reports = (records: unknown[]) => {
      expect(readSizes([...records, D4], LOCATION).value).toHaveLength(1);
      expect(readPrices(records, LOCATION, 0).problems).toHaveLength(records.length);
    };
    fc.assert(fc.property(fc.array(fc.jsonValue()), reports), { seed: 1 });
  });
});

describe('prices', () => {
  const at = (year: number) => `${year}-01-01T00:00:00Z`;

  it('takes the Linux price in effect, whatever the order of the pages', () => {
    const items = [
      price('D4s_v5', 0.3, { effectiveStartDate: at(2020) }),
      price('D4s_v5', 0.2, { effectiveStartDate: at(2024) }),
      price('D4s_v5', 0.19, { effectiveStartDate: at(2024) }),
      price('D4s_v5', 0.4, { effectiveStartDate: at(2025), effectiveEndDate: '2025-06-01T00:00:00Z' }),
      price('D4s_v5', 0.5, { effectiveStartDate: at(2030) }),
      price('D4s_v5', 0.04, { skuName: 'D4s v5 Spot' }),
      ...[
        { productName: 'Virtual Machines Dsv5 Series Windows' },
        { productName: 'Dsv5 Series Cloud Services' },
        { meterName: 'D4s v5 Low Priority' },
        { type: 'Reservation' },
        { serviceName: 'Virtual Machines Licenses' },
        { retailPrice: 0 },
      ].map((fields) => price('D4s_v5', 9, { effectiveStartDate: at(2025), ...fields })),
    ];
    const table = {
      'on-demand': { standard_d4s_v5: 0.2 },
      spot: { standard_d4s_v5: 0.04 },
      savingsPlans: { P1Y: {}, P3Y: {} },
      extras: {},
    };
    const orders = fc.shuffledSubarray(items, { minLength: items.length });
    fc.assert(
      fc.property(
        orders,
        (order) => void expect(readPrices(order, LOCATION, Date.parse(at(2026))).value).toEqual(table),
      ),
      { seed: 1 },
    );
  });

  it('makes an unpriced offering a last resort', () => {
    const spot = typesOf([D4])[0]?.offerings.find(({ capacityType }) => capacityType === 'spot');
    expect(spot).toMatchObject({ price: 999, unpriced: true });
  });
});

describe('instance types', () => {
  it.each([
    [2, 3.5, 100, 896],
    [2, 8, 100, 1843],
    [4, 16, 140, 2662],
    [64, 256, 740, 12_165],
  ])('reserves for %i vCPUs and %d GiB', (vcpus, gib, cpu, mib) => {
    expect(reservationsFor('VMNodeClass', { vcpus, memory: gib * GIB }, 30)).toMatchObject({
      kubeReserved: { cpu, memory: mib * MIB },
      evictionHard: { 'memory.available': '750Mi' },
    });
  });

  it.each([
    [8, 30, 650],
    [4, 70, 1024],
    [16, 250, 4096],
    [256, 250, 5050],
  ])('reserves on AKS for %i GiB and %i pods what an agent pool does', (gib, maxPods, mib) => {
    expect(reservationsFor('AKSNodeClass', { vcpus: 2, memory: gib * GIB }, maxPods).kubeReserved.memory).toBe(
      mib * MIB,
    );
  });

  it.each([
    ['Ubuntu', 'Ubuntu2404'],
    ['Ubuntu2204', 'Ubuntu2204'],
    ['AzureLinux', 'AzureLinux3'],
  ])('labels the image family %s as %s, which DaemonSets select on', (imageFamily, effective) => {
    expect(typesOf([D4], { nodeClass: aksClass({ imageFamily }) })[0]?.labels).toMatchObject({
      [AzureLabel.osSkuRequested]: imageFamily,
      [AzureLabel.osSkuEffective]: effective,
    });
  });

  it('predicts allocatable from the reservations that the kubelet gets', () => {
    const [type] = typesOf([D4], { nodeClass: aksClass({ maxPods: 50, osDiskSizeGB: 100 }) });
    const memory = 16 * GIB - Math.ceil(16 * GIB * 0.075) - (1050 + 100) * MIB;
    expect(type?.allocatable).toEqual({ cpu: 3860, memory, 'ephemeral-storage': 90e9, pods: 50 });
    expect(type?.reservations.evictionHard).toEqual({
      'memory.available': '100Mi',
      'nodefs.available': '10%',
      'nodefs.inodesFree': '5%',
    });
  });

  it('takes the first image that a size can boot', () => {
    const skus = [D4, sku('D4_v2', { HyperVGenerations: 'V1' }), sku('D4ps_v5', { CpuArchitectureType: 'Arm64' })];
    const definitions = typesOf(skus).map(({ image }) => 'id' in image && image.id.split('/')[4]);
    expect(definitions).toEqual(['2404containerd', '2404gen2arm64containerd', '2404gen2containerd']);
    expect(names(typesOf(skus, { nodeClass: vmClass() }))).toEqual(['D4s_v5']);
  });

  it('tries every placement for an ephemeral disk, in GiB', () => {
    const disks = sku('D4s_v5', {
      EphemeralOSDiskSupported: 'True',
      CachedDiskBytes: 100 * GIB,
      MaxResourceVolumeMB: 150 * 1024,
    });
    const placed = (osDiskSizeGB: number) =>
      typesOf([disks], { nodeClass: aksClass({ osDiskSizeGB }) })[0]?.ephemeralOsDisk;
    expect([100, 101, 150, 151].map(placed)).toEqual(['CacheDisk', 'ResourceDisk', 'ResourceDisk', undefined]);
    for (const nodeClass of [aksClass({ osDiskType: 'Managed' }), vmClass({ osDiskType: 'Managed' })])
      expect(typesOf([disks], { nodeClass })).toMatchObject([{ ephemeralOsDisk: undefined }]);
    expect(typesOf([disks])[0]?.labels[AzureLabel.ephemeralOsMaxSize]).toBe('161');
  });

  it.each([
    [99, true, 100, 'CacheDisk'],
    [100, true, 100, undefined],
    [2040, false, 3000, 'CacheDisk'],
    [2041, false, 3000, undefined],
  ])('places a disk of %i GB, with trusted launch %s and %i GiB of room, on %s', (osDiskSizeGB, vtpm, room, place) => {
    const size = sku('D4s_v5', { EphemeralOSDiskSupported: 'True', CachedDiskBytes: room * GIB });
    const nodeClass = aksClass({ osDiskSizeGB, security: { trustedLaunch: { vtpm } } });
    expect(typesOf([size], { nodeClass })).toMatchObject([{ ephemeralOsDisk: place }]);
  });

  it('offers no GB300 size, which needs an image of its own', () => {
    expect(names(typesOf([D4, sku('ND128isr_GB300_v6', { GPUs: 4 })]))).toEqual(['D4s_v5']);
  });

  it('labels ultra disks by zone', () => {
    const zoneDetails = [{ Name: ['2'], capabilities: [{ name: 'UltraSSDAvailable', value: 'True' }] }];
    const [type] = typesOf([
      sku(
        'D4s_v5',
        { LowPriorityCapable: 'False' },
        { locationInfo: [{ location: LOCATION, zones: ['1', '2'], zoneDetails }] },
      ),
    ]);
    expect(type?.offerings.map(({ labels }) => labels[AzureLabel.ultraSsd])).toEqual(['false', 'true', 'false']);
  });

  it.each([
    [{}, ['D2s_v5', 'D4ps_v5', 'NC4as_T4_v3', 'NV12s_v3']],
    [{ gpu: { mode: 'None' } }, ['D2s_v5', 'D4ps_v5', 'NC4as_T4_v3', 'NV12s_v3', 'NV4ads_V710_v5']],
    [{ imageFamily: 'AzureLinux' }, ['D2s_v5', 'D4ps_v5', 'NC4as_T4_v3']],
    [{ security: { encryptionAtHost: true } }, ['D2s_v5']],
    [{ security: { trustedLaunch: { vtpm: true } } }, ['D2s_v5', 'NC4as_T4_v3']],
    [{ artifactStreaming: { enabled: true } }, ['D2s_v5', 'NC4as_T4_v3', 'NV12s_v3']],
    [{ localDNS: { mode: 'Required' } }, ['D4ps_v5', 'NC4as_T4_v3', 'NV12s_v3']],
  ])('offers a class of %j only what it can run', (spec, expected) => {
    const skus = [
      sku('D2s_v5', { vCPUs: '2', EncryptionAtHostSupported: 'True' }),
      sku('D4ps_v5', { CpuArchitectureType: 'Arm64' }),
      sku('NC4as_T4_v3', { GPUs: '1' }),
      sku('NV12s_v3', { GPUs: '1', TrustedLaunchDisabled: 'True' }),
      sku('NV4ads_V710_v5', { GPUs: '1' }),
    ];
    expect(names(typesOf(skus, { nodeClass: aksClass(spec) }))).toEqual(expected);
  });

  it('describes a GPU', () => {
    expect(typesOf([sku('NC64as_T4_v3', { GPUs: '4' })])[0]).toMatchObject({
      allocatable: { 'nvidia.com/gpu': 4 },
      labels: { [AzureLabel.gpuName]: 'T4', [AzureLabel.gpuCount]: '4', [AzureLabel.gpuManufacturer]: 'nvidia' },
    });
  });

  it("carries offline the labels that AKS's DaemonSets select on", () => {
    expect(typesOf([D4])[0]?.labels).toHaveProperty([AzureLabel.cluster]);
    expect(typesOf([D4], { nodeClass: vmClass() })[0]?.labels).not.toHaveProperty([AzureLabel.cluster]);
  });

  it('makes a label of any resource group', () => {
    expect(clusterLabelOf('MC_a(b)')).toBe('MC_a-b-z');
    expect(clusterLabelOf(`${'a'.repeat(62)}_b`)).toBe(`${'a'.repeat(62)}z`);
  });

  it('can use and price every sample size', () => {
    const types = typesOf(sampleSkus(LOCATION), { prices: samplePrices(LOCATION) });
    expect(types).toHaveLength(sampleSkus(LOCATION).length);
    expect(types.flatMap(({ offerings }) => offerings.filter(({ unpriced }) => unpriced))).toEqual([]);
  });
});

describe('overlays', () => {
  const pricesWith = (...overlays: object[]) =>
    typesOf([D4], { overlays })[0]?.offerings.map((offering) => offering.price);

  it('lets the heaviest match set each price, and never discounts an unknown one', () => {
    const zone = overlay('a', { requirements: [oneOf(Label.zone, 'westeurope-1')], price: '0.05', weight: 2 });
    expect(pricesWith(overlay('b', { priceAdjustment: '-25%' }), zone)).toEqual([
      0.05, 0.15, 0.15, 0.15, 0.05, 999, 999, 999,
    ]);
    expect(pricesWith(overlay('b', { priceAdjustment: '+1' }), overlay('a', { priceAdjustment: '-1' }))?.[0]).toBe(0);
  });

  it("adds capacity, and keeps Azure's price for the ceiling", () => {
    const overlays = [overlay('a', { capacity: { 'example.com/fuse': 2 }, weight: 9 }), overlay('b', { price: '0' })];
    const [type] = typesOf([D4], { overlays });
    expect(type?.allocatable['example.com/fuse']).toBe(2);
    expect(type?.offerings[0]).toMatchObject({ price: 0, listPrice: 0.2 });
  });

  it("takes huge pages out of memory, once, also when a pool's overlay replaces them", () => {
    const own = overlay('own', { requirements: [oneOf('team', 'a')], capacity: { 'hugepages-2Mi': '1Gi' }, weight: 2 });
    const types = typesOf([D4], {
      overlays: [own, overlay('all', { capacity: { 'hugepages-2Mi': '4Gi', 'hugepages-1Gi': '2Gi' } })],
    });
    const lostBy = (team: string) =>
      (typesOf([D4])[0].allocatable.memory -
        toPlanPool(nodePoolSchema.parse(pool({}, {}, { labels: { team } })), types, {}).instanceTypes[0].allocatable
          .memory) /
      GIB;
    expect([lostBy('a'), lostBy('b')]).toEqual([3, 6]);
  });

  it('applies an overlay that selects a pool to that pool alone', () => {
    const own = overlay('own', { requirements: [oneOf('team', 'a')], priceAdjustment: '-50%', weight: 2 });
    const types = typesOf([D4], { overlays: [own, overlay('all', { priceAdjustment: '-10%' })] });
    const priceFor = (team: string) =>
      toPlanPool(nodePoolSchema.parse(pool({}, {}, { labels: { team } })), types, {}).instanceTypes[0]?.offerings[0]
        ?.price;
    expect([priceFor('a'), priceFor('b')]).toEqual([0.1, 0.18]);
  });
});

describe('toPlanPool', () => {
  const types = typesOf([D4, sku('M8ms', {}, { locationInfo: [{ location: LOCATION }] })]);
  const planned = (object: object, used = {}) => toPlanPool(nodePoolSchema.parse(object), types, used);

  it('offers no zone only where a size has none or the pool asks', () => {
    const zoneBought = (object: object, size: string) => {
      const workload = pods('web', 1, 1, { nodeSelector: { [Label.instanceType]: `Standard_${size}` } });
      const [node] = plan(inputOf([workload], { pools: [planned(object)] })).nodes;
      return node && [...new Set([node.choice, ...node.fallbacks].map(({ zone }) => zone))].sort();
    };
    expect(zoneBought(pool(), 'D4s_v5')).toEqual([1, 2, 3].map((zone) => `${LOCATION}-${zone}`));
    expect(zoneBought(pool(), 'M8ms')).toEqual(['0']);
    for (const requirement of [
      oneOf(Label.zone, '0'),
      oneOf(Label.diskZone, ''),
      oneOf(AzureLabel.placementScope, 'regional'),
    ]) {
      expect(zoneBought(pool({}, { requirements: [requirement] }), 'D4s_v5')).toEqual(['0']);
    }
  });

  it('gives what is left of the limits', () => {
    const limits = { cpu: 10, memory: '1Gi', nodes: 3 };
    expect(planned(pool({ limits }), { cpu: 4000, memory: 2 * GIB, nodes: 1, pods: 9 }).remaining).toEqual({
      cpu: 6000,
      memory: 0,
      nodes: 2,
    });
  });

  it('labels nodes with their pool, class and mode', () => {
    expect(planned(pool()).labels).toEqual({
      [Label.nodePool]: 'default',
      [AzureLabel.nodeClass]: 'default',
      [AzureLabel.mode]: 'user',
    });
    expect(planned(pool({}, { requirements: [oneOf(AzureLabel.mode, 'system')] })).labels[AzureLabel.mode]).toBe(
      'system',
    );
  });

  it('turns a template label that an offering decides into a requirement', () => {
    const labels = { [Label.capacityType]: 'spot', team: 'a' };
    expect(planned(pool({}, {}, { labels })).requirements).toEqual([oneOf(Label.capacityType, 'spot')]);
  });
});
