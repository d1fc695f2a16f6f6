import { z } from 'zod';
import { priceTableSchema } from '../domain/catalogue/prices.ts';
import { skuSchema } from '../domain/catalogue/skus.ts';
import { Collection, type StateAccess } from './collection.ts';
import { revisionFields } from './revisions.ts';

export const REGION_KEY = 'region';

/** Each part has the time at which its read began, so that a slow refresh cannot replace a later one. */
const storedCatalogueSchema = z.object({
  sizes: z.array(skuSchema),
  sizesReadAt: z.number(),
  prices: priceTableSchema,
  pricesReadAt: z.number(),
  digest: z.string(),
});
export type StoredCatalogue = z.infer<typeof storedCatalogueSchema>;

export function catalogues(access: StateAccess): Collection<StoredCatalogue> {
  return new Collection(access, {
    container: 'state',
    kind: 'catalogue',
    formatVersion: 1,
    schema: storedCatalogueSchema,
  });
}

const quotaSchema = z.object({
  regional: z.number().optional(),
  spot: z.number().optional(),
  families: z.record(z.string(), z.number()),
  /** When the read began: VMs requested after it may not be counted. */
  readAt: z.number(),
});
export type StoredQuota = z.infer<typeof quotaSchema>;

/** Small, and read for every plan and launch. The catalogue itself is read only when its digest here changes. */
const offeringsHeadSchema = z.object({
  ...revisionFields,
  catalogue: storedCatalogueSchema.pick({ digest: true, sizesReadAt: true, pricesReadAt: true }).optional(),
  quota: quotaSchema.optional(),
  /** When someone last set out to read the quota. */
  quotaAskedAt: z.number().optional(),
});
export type OfferingsHead = z.infer<typeof offeringsHeadSchema>;

export function offeringsHeads(access: StateAccess): Collection<OfferingsHead> {
  return new Collection(access, {
    container: 'state',
    kind: 'offerings',
    formatVersion: 1,
    schema: offeringsHeadSchema,
  });
}
