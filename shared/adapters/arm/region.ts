import { z } from 'zod';
import { LastingError } from '../../base/errors.ts';
import { isResourceOfType } from '../../base/resource-id.ts';
import type { Discovery } from '../../options/types.ts';
import type { ImageFeatures, ImageVersion, Region, Subnet } from '../../ports/arm.ts';
import { listOrEmpty, optional, text, time } from './answers.ts';
import { type ArmClient, pathOf } from './arm-client.ts';

/** Compute has written these figures both as numbers and as text. */
const count = z.union([z.number(), z.string().regex(/^\d+$/).transform(Number)]);
const usageSchema = z
  .object({ name: z.object({ value: z.string() }), currentValue: count, limit: count })
  .transform(({ name, currentValue, limit }) => ({ name: name.value, used: currentValue, limit }));

const publishing = z.object({ publishedDate: optional(time), excludeFromLatest: optional(z.boolean()) });

function toVersion(name: string, published: z.infer<typeof publishing> | undefined): ImageVersion {
  return { name, publishedAt: published?.publishedDate, excludeFromLatest: published?.excludeFromLatest ?? false };
}

const communityVersionSchema = z
  .object({ name: z.string(), properties: optional(publishing) })
  .transform(({ name, properties }) => toVersion(name, properties));

/** A version that is still being copied, or that failed, cannot be booted yet. */
const galleryVersionSchema = z
  .object({
    name: z.string(),
    properties: z.object({ provisioningState: text, publishingProfile: optional(publishing) }),
  })
  .transform(({ name, properties }) =>
    /^(Creating|Failed|Deleting)$/.test(properties.provisioningState ?? '')
      ? []
      : [toVersion(name, properties.publishingProfile)],
  );

const planSchema = optional(z.object({ publisher: z.string(), product: z.string(), name: z.string() }));
const featuresSchema = z
  .object({
    properties: z.object({
      features: listOrEmpty(z.object({ name: z.string(), value: z.string() })),
      architecture: text,
      hyperVGeneration: text,
      purchasePlan: planSchema,
      plan: planSchema,
    }),
  })
  .transform(({ properties: image }): ImageFeatures => {
    const feature = (name: string) => image.features.find((each) => each.name.toLowerCase() === name)?.value;
    const controllers = feature('diskcontrollertypes')?.toLowerCase();
    return {
      diskControllers: controllers ? CONTROLLERS.filter((name) => controllers.includes(name.toLowerCase())) : undefined,
      securityType: feature('securitytype'),
      architecture: ARCHITECTURES[image.architecture?.toLowerCase() ?? ''],
      hyperVGeneration: GENERATIONS[image.hyperVGeneration ?? ''],
      plan: image.purchasePlan ?? image.plan,
    };
  });
const CONTROLLERS = ['SCSI', 'NVMe'] as const;
const ARCHITECTURES: Record<string, ImageFeatures['architecture']> = { x64: 'amd64', arm64: 'arm64' };
const GENERATIONS: Record<string, ImageFeatures['hyperVGeneration']> = { V1: 1, V2: 2 };

const marketplaceSchema = z.array(z.object({ name: z.string() }).transform(({ name }) => name));
const nodeImageSchema = z.object({ os: z.string(), sku: z.string(), version: z.string() });

const subnetSchema = z
  .object({
    id: z.string(),
    properties: z.object({
      addressPrefix: text,
      addressPrefixes: listOrEmpty(z.string()),
      ipConfigurations: listOrEmpty(z.unknown()),
    }),
  })
  .transform(
    ({ id, properties }): Subnet => ({
      id,
      addressPrefixes: properties.addressPrefix ? [properties.addressPrefix] : properties.addressPrefixes,
      usedAddresses: properties.ipConfigurations.length,
    }),
  );

function checked(id: string, type: string): string {
  if (isResourceOfType(id, type)) return id;
  throw new LastingError('InvalidResourceId', `${id} is not the ID of a ${type} resource`);
}

export function createRegion(arm: ArmClient, subscriptionId: string, discovery: Discovery): Region {
  const providers = `/subscriptions/${subscriptionId}/providers`;

  async function at(provider: string, ...names: string[]): Promise<string> {
    return pathOf(providers, provider, 'locations', (await discovery.settings()).location, ...names);
  }

  return {
    async listSkus() {
      const query = { $filter: `location eq '${(await discovery.settings()).location}'` };
      return arm.list({ call: 'listSkus', path: `${providers}/Microsoft.Compute/skus`, query }, z.unknown());
    },
    listUsages: async () =>
      arm.list({ call: 'listUsages', path: await at('Microsoft.Compute', 'usages') }, usageSchema),
    async listCommunityImageVersions(gallery, definition) {
      const path = await at('Microsoft.Compute', 'communityGalleries', gallery, 'images', definition, 'versions');
      return arm.findList({ call: 'listCommunityImageVersions', path }, communityVersionSchema);
    },
    async listGalleryImageVersions(definitionId) {
      const path = `${checked(definitionId, 'Microsoft.Compute/galleries/images')}/versions`;
      return (await arm.findList({ call: 'listGalleryImageVersions', path }, galleryVersionSchema))?.flat();
    },
    async listMarketplaceImageVersions({ publisher, offer, sku }) {
      const names = ['publishers', publisher, 'artifacttypes', 'vmimage', 'offers', offer, 'skus', sku, 'versions'];
      const path = await at('Microsoft.Compute', ...names);
      return arm.find({ call: 'listMarketplaceImageVersions', path }, marketplaceSchema);
    },
    async getImageFeatures(image) {
      if (image.kind === 'marketplace') {
        const names = [
          'publishers',
          image.publisher,
          'artifacttypes',
          'vmimage',
          'offers',
          image.offer,
          'skus',
          image.sku,
        ];
        const path = await at('Microsoft.Compute', ...names, 'versions', image.version);
        return arm.find({ call: 'getMarketplaceImage', path }, featuresSchema);
      }
      const definition = image.id.replace(/\/versions\/[^/]+$/i, '');
      if (image.kind === 'community') {
        const [, , gallery = '', , name = ''] = definition.split('/');
        const path = await at('Microsoft.Compute', 'communityGalleries', gallery, 'images', name);
        return arm.find({ call: 'getCommunityImage', path }, featuresSchema);
      }
      if (!isResourceOfType(definition, 'Microsoft.Compute/galleries/images')) return {};
      return arm.find({ call: 'getGalleryImage', path: definition }, featuresSchema);
    },
    async listNodeImageVersions() {
      const path = await at('Microsoft.ContainerService', 'nodeImageVersions');
      return arm.list(
        { call: 'listNodeImageVersions', path, query: { 'api-version': '2025-10-02-preview' } },
        nodeImageSchema,
      );
    },
    getSubnet: async (id) =>
      arm.find({ call: 'getSubnet', path: checked(id, 'Microsoft.Network/virtualNetworks/subnets') }, subnetSchema),
  };
}
