import { z } from 'zod';
import { purchasePlanSchema } from '../../../api/vm-node-class.ts';
import type { ImageReference } from '../instance-type.ts';
import { DISK_CONTROLLERS } from '../skus.ts';

const referenceSchema: z.ZodType<ImageReference> = z.union([
  z.object({ kind: z.enum(['community', 'shared', 'resource']), id: z.string() }),
  z.object({
    kind: z.literal('marketplace'),
    publisher: z.string(),
    offer: z.string(),
    sku: z.string(),
    version: z.string(),
  }),
]);

/** One version of an image, with what a size needs to boot it. */
export const resolvedImageSchema = z.object({
  reference: referenceSchema,
  arch: z.enum(['amd64', 'arm64']),
  generation: z.number(),
  /** Absent when it is not known. */
  diskControllers: z.array(z.enum(DISK_CONTROLLERS)).optional(),
  plan: purchasePlanSchema.optional(),
  /** It boots in no other way, as one captured from such a VM does. */
  needsTrustedLaunch: z.literal(true).optional(),
});
export type ResolvedImage = z.infer<typeof resolvedImageSchema>;

/** Where an image's versions are listed. `id` is the definition's, without a version. */
export type ImageSource =
  | { kind: 'community'; id: string; gallery: string; definition: string }
  | { kind: 'aks-shared'; id: string; os: string; sku: string }
  | { kind: 'gallery'; id: string }
  /** A directly shared gallery, whose versions Joiner does not list. */
  | { kind: 'shared'; id: string }
  | { kind: 'marketplace'; publisher: string; offer: string; sku: string };

export interface ImageCandidate extends Pick<ResolvedImage, 'arch' | 'generation' | 'plan'> {
  source: ImageSource | { kind: 'fixed'; reference: ImageReference };
}

export interface VersionPolicy {
  pin?: string;
  minAge?: number;
}

/** All that decides a class's images, so that its hash is their cache key. */
export interface ImageRequest extends VersionPolicy {
  /** In priority order. */
  candidates: ImageCandidate[];
}

export function referenceTo(source: ImageSource, version: string): ImageReference {
  if (source.kind === 'marketplace') return { ...source, version };
  const kind = source.kind === 'community' || source.kind === 'shared' ? source.kind : 'resource';
  return { kind, id: `${source.id}/versions/${version}` };
}

/** The image as one line of text: its ID, or a marketplace URN. */
export function imageId(reference: ImageReference): string {
  if (reference.kind !== 'marketplace') return reference.id;
  return [reference.publisher, reference.offer, reference.sku, reference.version].join(':');
}

export function sourceName(source: ImageSource): string {
  if (source.kind === 'marketplace') return [source.publisher, source.offer, source.sku].join(':');
  return source.id.slice(source.id.lastIndexOf('/') + 1);
}
