import { LastingError } from '../../shared/base/errors.ts';
import { imageId, type ResolvedImage } from '../../shared/domain/catalogue/images/image.ts';
import type { Services } from '../../shared/services/services.ts';

/** Lays what an image says of itself over what its class says. Where Azure will not tell, a refused launch does. */
export async function withFeatures(
  { region, log }: Pick<Services, 'region' | 'log'>,
  image: ResolvedImage,
): Promise<ResolvedImage> {
  const { reference } = image;
  const features = await region.getImageFeatures(reference).catch((error: unknown) => {
    if (!(error instanceof LastingError)) throw error;
    log.warn({ image: imageId(reference), cause: error.message }, 'Could not read what an image boots on');
    return undefined;
  });
  if (!features || reference.kind === 'shared') return image;
  return {
    reference,
    arch: features.architecture ?? image.arch,
    generation: features.hyperVGeneration ?? image.generation,
    // Azure takes an image that declares no controller for SCSI alone.
    diskControllers: features.diskControllers ?? ['SCSI'],
    plan: image.plan ?? features.plan,
    needsTrustedLaunch: features.securityType?.toLowerCase() === 'trustedlaunch' || undefined,
  };
}
