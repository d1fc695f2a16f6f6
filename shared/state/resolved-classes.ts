import { z } from 'zod';
import { nodeClassSchema } from '../api/node-class.ts';
import { resolvedImageSchema } from '../domain/catalogue/images/image.ts';
import { reservedPlaceSchema } from '../domain/catalogue/reserved-capacity.ts';
import { Collection, type StateAccess } from './collection.ts';
import { revisionFields } from './revisions.ts';

export const CLASSES_KEY = 'all';

const resolvedClassSchema = z.object({
  /** Without its status, and without metadata that changes by itself. */
  nodeClass: nodeClassSchema,
  hash: z.string(),
  /** Of what its nodes boot with that is not in the class. */
  bootstrapHash: z.string().optional(),
  notReady: z.string().optional(),
  /** The kubelet's. */
  kubernetesVersion: z.string(),
  /** The highest that the control plane has reported since the class was created. */
  serverVersion: z.string(),
  images: z.array(resolvedImageSchema),
  /** What its capacity reservation group holds. */
  reservedPlaces: z.array(reservedPlaceSchema).optional(),
  /** The cache key of what was asked for when the images were resolved. */
  imageKey: z.string(),
});
export type ResolvedClass = z.infer<typeof resolvedClassSchema>;

/** One item, so that one etag orders every run of `resolve-images`, deletions included. */
const resolvedClassesSchema = z.object({ ...revisionFields, classes: z.array(resolvedClassSchema) });
export type ResolvedClasses = z.infer<typeof resolvedClassesSchema>;

export function resolvedClasses(access: StateAccess): Collection<ResolvedClasses> {
  return new Collection(access, {
    container: 'state',
    kind: 'classes',
    formatVersion: 1,
    schema: resolvedClassesSchema,
  });
}
