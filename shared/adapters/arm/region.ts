import type { GalleryImageFeature, ImagePurchasePlan } from '@azure/arm-compute';
import { z } from 'zod';
import { LastingError } from '../../base/errors.ts';
import { normalizeLocation } from '../../base/location.ts';
import { isResourceOfType, parseResourceId } from '../../base/resource-id.ts';
import type { Discovery } from '../../options/types.ts';
import type { ImageFeatures, ImageVersion, Region } from '../../ports/arm.ts';
import { parse } from './answers.ts';
import { type ArmClient, checkedName, find, findAll, readAll } from './arm-client.ts';

const GALLERY_IMAGE = 'Microsoft.Compute/galleries/images';
/** AKS lists its images only in previews, each of which lasts about a year. */
const NODE_IMAGES_API = '2026-08-02-preview';

/** Compute has written these figures both as numbers and as text. */
const count = z.union([z.number(), z.string().regex(/^\d+$/).transform(Number)]);
const usageSchema = z
  .object({ name: z.object({ value: z.string() }), currentValue: count, limit: count })
  .transform(({ name, currentValue, limit }) => ({ name: name.value, used: currentValue, limit }));
const nameSchema = z.object({ name: z.string() }).transform(({ name }) => name);
const nodeImageSchema = z.object({ os: z.string(), sku: z.string(), version: z.string() });
const planSchema = z.object({ publisher: z.string(), product: z.string(), name: z.string() });

function toVersion(version: object, published?: { publishedDate?: Date; excludeFromLatest?: boolean }): ImageVersion {
  return {
    name: parse(nameSchema, version),
    publishedAt: published?.publishedDate?.getTime(),
    excludeFromLatest: published?.excludeFromLatest ?? false,
  };
}

const CONTROLLERS = ['SCSI', 'NVMe'] as const;
const ARCHITECTURES: Record<string, ImageFeatures['architecture']> = { x64: 'amd64', arm64: 'arm64' };
const GENERATIONS: Record<string, ImageFeatures['hyperVGeneration']> = { V1: 1, V2: 2 };

function toFeatures(
  image: { features?: GalleryImageFeature[]; architecture?: string; hyperVGeneration?: string },
  plan: ImagePurchasePlan | undefined,
): ImageFeatures {
  const feature = (name: string) => image.features?.find((each) => each.name?.toLowerCase() === name)?.value;
  const controllers = feature('diskcontrollertypes')?.toLowerCase();
  return {
    diskControllers: controllers ? CONTROLLERS.filter((name) => controllers.includes(name.toLowerCase())) : undefined,
    securityType: feature('securitytype') ?? undefined,
    architecture: ARCHITECTURES[image.architecture?.toLowerCase() ?? ''],
    hyperVGeneration: GENERATIONS[image.hyperVGeneration ?? ''],
    plan: planSchema.safeParse(plan).data,
  };
}

/** The subscription, then the resource group, the parent's name and the resource's own. */
function placeOf(id: string, type: string): [string, string, string, string] {
  const parsed = parseResourceId(id);
  if (parsed?.type !== type.toLowerCase()) {
    throw new LastingError('InvalidResourceId', `${id} is not the ID of a ${type} resource`);
  }
  return [parsed.subscriptionId, parsed.resourceGroup, parsed.names[0] ?? '', parsed.name];
}

function skuOf(image: { publisher: string; offer: string; sku: string }): [string, string, string] {
  return [checkedName(image.publisher), checkedName(image.offer), checkedName(image.sku)];
}

export function createRegion(arm: ArmClient, discovery: Discovery): Region {
  const providers = `/subscriptions/${arm.subscriptionId}/providers`;
  const location = async (): Promise<string> => (await discovery.settings()).location;

  return {
    async listSkus() {
      // The SDK's model drops the zones of Ultra SSD, which ARM sends as `Name` and documents as `name`.
      const query = { 'api-version': '2021-07-01', $filter: `location eq '${await location()}'` };
      return arm.listRest(`${providers}/Microsoft.Compute/skus`, query, z.unknown());
    },
    async listUsages() {
      const usages = await readAll((await arm.compute()).usage.list(await location()));
      return usages.map((usage) => parse(usageSchema, usage));
    },
    async listCommunityImageVersions(gallery, definition) {
      const client = (await arm.compute()).communityGalleryImageVersions;
      const versions = await findAll(client.list(await location(), checkedName(gallery), checkedName(definition)));
      return versions?.map((version) => toVersion(version, version));
    },
    async listGalleryImageVersions(definitionId) {
      const [subscription, ...place] = placeOf(definitionId, GALLERY_IMAGE);
      const versions = await findAll(
        (await arm.compute(subscription)).galleryImageVersions.listByGalleryImage(...place),
      );
      // A version that is still being copied, or that failed, cannot be booted yet.
      return versions
        ?.filter(({ provisioningState }) => !/^(Creating|Failed|Deleting)$/.test(provisioningState ?? ''))
        .map((version) => toVersion(version, version.publishingProfile));
    },
    async listMarketplaceImageVersions(image) {
      const versions = await find((await arm.compute()).virtualMachineImages.list(await location(), ...skuOf(image)));
      return versions?.map((version) => parse(nameSchema, version));
    },
    async getImageFeatures(image) {
      if (image.kind === 'marketplace') {
        const client = (await arm.compute()).virtualMachineImages;
        const found = await find(client.get(await location(), ...skuOf(image), checkedName(image.version)));
        return found && toFeatures(found, found.plan);
      }
      const definition = image.id.replace(/\/versions\/[^/]+$/i, '');
      if (image.kind === 'community') {
        const [, , gallery = '', , name = ''] = definition.split('/');
        const client = (await arm.compute()).communityGalleryImages;
        const found = await find(client.get(await location(), checkedName(gallery), checkedName(name)));
        return found && toFeatures(found, found.purchasePlan);
      }
      if (!isResourceOfType(definition, GALLERY_IMAGE)) return {};
      const [subscription, ...place] = placeOf(definition, GALLERY_IMAGE);
      const found = await find((await arm.compute(subscription)).galleryImages.get(...place));
      return found && toFeatures(found, found.purchasePlan);
    },
    async listNodeImageVersions() {
      const path = `${providers}/Microsoft.ContainerService/locations/${await location()}/nodeImageVersions`;
      return arm.listRest(path, { 'api-version': NODE_IMAGES_API }, nodeImageSchema);
    },
    async listCapacityReservations(groupId) {
      const [subscription, group, name] = placeOf(groupId, 'Microsoft.Compute/capacityReservationGroups');
      const client = (await arm.compute(subscription)).capacityReservations;
      const [found, here] = [await findAll(client.listByCapacityReservationGroup(group, name)), await location()];
      return found
        ?.filter((each) => normalizeLocation(each.location) === here && each.provisioningState !== 'Failed')
        .map(({ sku, zones }) => ({ size: parse(nameSchema, sku), zone: zones?.[0] }));
    },
    async getSubnet(id) {
      const [subscription, ...place] = placeOf(id, 'Microsoft.Network/virtualNetworks/subnets');
      const subnet = await find((await arm.network(subscription)).subnets.get(...place));
      if (!subnet) return undefined;
      return {
        id: subnet.id ?? id,
        addressPrefixes: subnet.addressPrefix ? [subnet.addressPrefix] : (subnet.addressPrefixes ?? []),
        usedAddresses: subnet.ipConfigurations?.length ?? 0,
      };
    },
  };
}
