import { usesTrustedLaunch } from '../../api/aks-node-class.ts';
import { AzureLabel } from '../../api/azure-labels.ts';
import { Label, ZONELESS } from '../../api/labels.ts';
import { hasPublicIp, type NodeClass } from '../../api/node-class.ts';
import type { CapacityType } from '../model/capacity-types.ts';
import { CAPACITY_TYPES, capacityTypeSchema } from '../model/capacity-types.ts';
import { CLAIMED_GPU } from '../model/gpus.ts';
import type { Labels } from '../model/pod-shape.ts';
import { classAllows, classLabels, maxPodsOf, type NodeEnvironment } from './class-rules.ts';
import { diskTypeFor, extrasOf } from './extras.ts';
import { effectiveOsSkuOf } from './images/aks-images.ts';
import { chooseImage } from './images/choose-image.ts';
import { imageId, type ResolvedImage } from './images/image.ts';
import type { InstanceType, Offering } from './instance-type.ts';
import { type PriceTable, UNPRICED } from './prices.ts';
import { allocatableOf, reservationsFor } from './reservations.ts';
import { inReservedGroup, type ReservedPlace } from './reserved-capacity.ts';
import { gpuSupportOf, parseSizeName } from './size-rules.ts';
import type { Sku } from './skus.ts';

const MIB = 2 ** 20;
const GIB = 2 ** 30;
const GB = 1e9;
const MAX_EPHEMERAL_GIB = 2040;

export interface Catalogue {
  sizes: Sku[];
  prices: PriceTable;
}

/** A node class with all that a plan or a launch needs of it. */
export interface ClassSupply {
  nodeClass: NodeClass;
  hash: string;
  bootstrapHash?: string;
  /** Why no node may be launched from it now. */
  notReady?: string;
  kubernetesVersion: string;
  images: ResolvedImage[];
  /** Each has zoneless offerings too, which the planner buys only where they are needed. */
  instanceTypes: InstanceType[];
}

function sizeLabels(sku: Sku, image: ResolvedImage, shared: Labels): Labels {
  const name = parseSizeName(sku.name);
  const memory = String(Math.floor(sku.memory / MIB));
  const labels: Record<string, string> = {
    [Label.instanceType]: sku.name,
    [Label.arch]: sku.arch,
    [AzureLabel.name]: sku.name,
    [AzureLabel.family]: name?.family ?? '',
    [AzureLabel.series]: name?.series ?? '',
    [AzureLabel.version]: name?.version ?? '',
    [AzureLabel.cpu]: String(sku.vcpus),
    [AzureLabel.aksCpu]: String(sku.vcpus),
    [AzureLabel.memory]: memory,
    [AzureLabel.aksMemory]: memory,
    [AzureLabel.gpuCount]: String(Math.ceil(sku.gpus)),
    [AzureLabel.acceleratedNetworking]: String(sku.acceleratedNetworking),
    [AzureLabel.premiumStorage]: String(sku.premiumStorage),
    [AzureLabel.hyperVGeneration]: String(image.generation),
    ...shared,
  };
  const osSku = effectiveOsSkuOf(imageId(image.reference));
  if (osSku) labels[AzureLabel.osSkuEffective] = osSku;
  const gpu = gpuSupportOf(sku.name);
  if (gpu) labels[AzureLabel.gpuManufacturer] = gpu.manufacturer;
  if (gpu && name?.accelerator) labels[AzureLabel.gpuName] = name.accelerator;
  const largestOsDisk = Math.max(0, ...sku.osDiskPlacements.map(({ bytes }) => bytes));
  if (largestOsDisk > 0) labels[AzureLabel.ephemeralOsMaxSize] = String(Math.floor(largestOsDisk / GB));
  return labels;
}

const placementLabels = new Map<string, Labels>();

/** Thousands of offerings share a dozen sets of labels. */
function offeringLabels(zone: string, capacityType: CapacityType, ultraSsd: boolean): Labels {
  const key = `${zone} ${capacityType} ${ultraSsd}`;
  const { priority } = CAPACITY_TYPES[capacityType];
  const labels = placementLabels.get(key) ?? {
    [Label.zone]: zone,
    [Label.diskZone]: zone === ZONELESS ? '' : zone,
    [Label.capacityType]: capacityType,
    [AzureLabel.placementScope]: zone === ZONELESS ? 'regional' : 'zonal',
    [AzureLabel.scaleSetPriority]: priority,
    [AzureLabel.priority]: priority,
    [AzureLabel.ultraSsd]: String(ultraSsd),
  };
  placementLabels.set(key, labels);
  return labels;
}

function offeringsOf(sku: Sku, prices: PriceTable, location: string): Offering[] {
  const places = [
    ...sku.zones.map((zone) => ({ zone: `${location}-${zone}`, ultraSsd: sku.ultraSsd.zones.includes(zone) })),
    { zone: ZONELESS, ultraSsd: sku.ultraSsd.regional },
  ];
  const capacityTypes = capacityTypeSchema.options.filter(
    (type) => sku.spot || CAPACITY_TYPES[type].priority !== 'spot',
  );
  return capacityTypes.flatMap((capacityType) => {
    const price = prices[capacityType][sku.name.toLowerCase()];
    return places.map(({ zone, ultraSsd }): Offering => {
      const labels = offeringLabels(zone, capacityType, ultraSsd);
      return price === undefined
        ? { zone, capacityType, price: UNPRICED, labels, unpriced: true }
        : { zone, capacityType, price, labels };
    });
  });
}

function ephemeralPlacement({ spec }: NodeClass, sku: Sku, image: ResolvedImage): InstanceType['ephemeralOsDisk'] {
  if (spec.osDiskType === 'Managed' || spec.osDiskSizeGB > MAX_EPHEMERAL_GIB) return undefined;
  // Trusted launch keeps the VM's guest state there too.
  const needed = (spec.osDiskSizeGB + (usesTrustedLaunch(spec) || image.needsTrustedLaunch ? 1 : 0)) * GIB;
  return sku.osDiskPlacements.find(({ bytes }) => bytes >= needed)?.placement;
}

/** Every size of the catalogue that the class can run and has an image for. */
export function buildInstanceTypes(
  catalogue: Catalogue,
  {
    nodeClass,
    images,
    reservedPlaces,
  }: Pick<ClassSupply, 'nodeClass' | 'images'> & { reservedPlaces?: ReservedPlace[] },
  environment: NodeEnvironment,
): InstanceType[] {
  const { location, memoryOverhead, network } = environment;
  const { osDiskSizeGB, capacityReservationGroupID } = nodeClass.spec;
  const maxPods = maxPodsOf(nodeClass, network);
  const shared = { [Label.os]: 'linux', [Label.region]: location, ...classLabels(nodeClass, environment) };
  return catalogue.sizes.flatMap((sku) => {
    const { image, obstacle } = chooseImage(images, sku) ?? {};
    if (!image || !classAllows(nodeClass, sku)) return [];
    const gpuManufacturer = gpuSupportOf(sku.name)?.manufacturer;
    const reservations = reservationsFor(nodeClass.kind, sku, maxPods);
    const capacity: Record<string, number> = {
      cpu: sku.vcpus * 1000,
      memory: sku.memory - Math.ceil(sku.memory * memoryOverhead),
      // The disk is that many GiB, of which the file system and the boot partitions keep some.
      'ephemeral-storage': osDiskSizeGB * GB,
      pods: maxPods,
    };
    if (gpuManufacturer && sku.gpus > 0) capacity[`${gpuManufacturer}.com/gpu`] = Math.ceil(sku.gpus);
    // Whether a node offers these or the device plugin's depends on what the cluster runs there.
    const claimable = gpuManufacturer === 'nvidia' && sku.gpus >= 1 && { [CLAIMED_GPU]: Math.floor(sku.gpus) };
    const listed = offeringsOf(sku, catalogue.prices, location);
    const offerings = capacityReservationGroupID ? inReservedGroup(listed, sku.name, location, reservedPlaces) : listed;
    // Without a zone it would still land in one of those, and be refused.
    const isBarred = sku.zones.length === 0 && sku.restrictions.zones.length > 0;
    const unavailable = obstacle ?? (isBarred ? 'the subscription may use it in none of its zones' : undefined);
    const ephemeralOsDisk = ephemeralPlacement(nodeClass, sku, image);
    const osDiskType = diskTypeFor(sku);
    const managedDisk = ephemeralOsDisk ? undefined : { gib: osDiskSizeGB, type: osDiskType };
    return {
      name: sku.name,
      family: sku.family,
      vcpus: sku.vcpus,
      labels: sizeLabels(sku, image, shared),
      capacity,
      allocatable: { ...allocatableOf(capacity, reservations), ...claimable },
      reservations,
      maxDataDisks: sku.maxDataDisks,
      offerings: unavailable ? offerings.map((offering) => ({ ...offering, unavailable })) : offerings,
      image: image.reference,
      plan: image.plan,
      needsTrustedLaunch: image.needsTrustedLaunch,
      diskControllers: sku.diskControllers,
      acceleratedNetworking: sku.acceleratedNetworking,
      ephemeralOsDisk,
      osDiskType,
      extras: extrasOf({ managedDisk, publicIp: hasPublicIp(nodeClass) }, catalogue.prices),
      gpuManufacturer,
    };
  });
}
