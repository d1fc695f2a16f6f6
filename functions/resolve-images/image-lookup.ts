import { z } from 'zod';
import { messageOf } from '../../shared/base/errors.ts';
import { stableHash } from '../../shared/base/hash.ts';
import { DAY, HOUR } from '../../shared/base/time.ts';
import {
  type ImageRequest,
  type ImageSource,
  type ResolvedImage,
  referenceTo,
  resolvedImageSchema,
  sourceName,
} from '../../shared/domain/catalogue/images/image.ts';
import { chooseVersion, type ListedVersion } from '../../shared/domain/catalogue/images/versions.ts';
import type { Services } from '../../shared/services/services.ts';
import { Collection } from '../../shared/state/collection.ts';
import { withFeatures } from './image-features.ts';

const FRESH_FOR = HOUR;
/** How long an outage can be bridged, and when the entry of a class that has gone is removed. */
const KEPT_FOR = 30 * DAY;

const foundSchema = z.object({
  images: z.array(resolvedImageSchema),
  /** One phrase for each candidate that gave no image. */
  missing: z.array(z.string()),
  readAt: z.number(),
});
export type FoundImages = z.infer<typeof foundSchema>;

type LookupServices = Pick<Services, 'store' | 'clock' | 'region' | 'log'>;

/** The request holds the candidates in order, each with its gallery. */
export function imageKeyOf(request: ImageRequest, kubernetesVersion: string, location: string): string {
  return stableHash({ request, kubernetesVersion, location }, 32);
}

function whyNoVersion({ pin, minAge }: ImageRequest): string {
  if (pin !== undefined) return `has no version ${pin}`;
  return minAge ? 'has no version that is known to be old enough' : 'has no version that is not excluded from latest';
}

/** Finds images through the cache in Cosmos. Make one for each run. */
export class ImageLookup {
  readonly #services: LookupServices;
  readonly #cache: Collection<FoundImages>;
  #aksVersions: ReturnType<Services['region']['listNodeImageVersions']> | undefined;

  constructor(services: LookupServices) {
    this.#services = services;
    this.#cache = new Collection(services, {
      container: 'state',
      kind: 'images',
      formatVersion: 1,
      schema: foundSchema,
      expiresAt: (found) => found.readAt + KEPT_FOR,
    });
  }

  /** Throws only when Azure cannot answer and nothing is cached. What AKS's images boot on is known without asking. */
  async find(key: string, request: ImageRequest, { areAks }: { areAks: boolean }): Promise<FoundImages> {
    const { clock, log } = this.#services;
    const cached = (await this.#cache.get(key))?.value;
    if (cached && clock.now() - cached.readAt < FRESH_FOR) return cached;
    const found = await this.#ask(request, areAks).catch((error: unknown) => {
      if (!cached) throw error;
      log.warn({ cause: messageOf(error) }, 'Could not refresh images, so the last good ones stay');
      return cached;
    });
    if (found === cached) return cached;
    if (found.images.length === 0) {
      // Azure's definite answer: a later outage must not bring withdrawn images back.
      if (cached) await this.#cache.delete(key);
      return found;
    }
    const stored = await this.#cache.update(key, (current) =>
      current && current.readAt >= found.readAt ? undefined : found,
    );
    return stored?.value ?? found;
  }

  async #ask(request: ImageRequest, areAks: boolean): Promise<FoundImages> {
    const readAt = this.#services.clock.now();
    const images: ResolvedImage[] = [];
    const missing: string[] = [];
    for (const { source, ...needs } of request.candidates) {
      if (source.kind === 'fixed') {
        images.push({ reference: source.reference, ...needs });
        continue;
      }
      const versions = await this.#versionsOf(source, request.pin);
      const version =
        versions && chooseVersion(versions, request, readAt, source.kind === 'community' ? 'date' : 'number');
      if (version) images.push({ reference: referenceTo(source, version), ...needs });
      else missing.push(`${sourceName(source)} ${versions ? whyNoVersion(request) : 'was not found'}`);
    }
    if (areAks) return { images, missing, readAt };
    return { images: await Promise.all(images.map((image) => withFeatures(this.#services, image))), missing, readAt };
  }

  /** Undefined when there is no such definition. */
  async #versionsOf(source: ImageSource, pin: string | undefined): Promise<ListedVersion[] | undefined> {
    const { region } = this.#services;
    switch (source.kind) {
      case 'community':
        return region.listCommunityImageVersions(source.gallery, source.definition);
      case 'gallery':
        return region.listGalleryImageVersions(source.id);
      case 'shared':
        return [{ name: pin ?? 'latest' }];
      case 'marketplace': {
        const { publisher, offer, sku } = source;
        return (await region.listMarketplaceImageVersions({ publisher, offer, sku }))?.map((name) => ({ name }));
      }
      case 'aks-shared': {
        this.#aksVersions ??= region.listNodeImageVersions();
        const own = (await this.#aksVersions).filter(({ os, sku }) => os === source.os && sku === source.sku);
        if (own.length === 0) return undefined;
        // AKS lists only recent versions, so a pin is taken on trust.
        return pin ? [{ name: pin }] : own.map(({ version }) => ({ name: version }));
      }
    }
  }
}
