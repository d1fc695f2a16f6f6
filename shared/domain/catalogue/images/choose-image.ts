import type { Sku } from '../skus.ts';
import type { ResolvedImage } from './image.ts';

/** A managed image has no way to declare NVMe. */
function controllersOf({ reference, diskControllers }: ResolvedImage): ResolvedImage['diskControllers'] {
  const isManaged = reference.kind === 'resource' && /\/Microsoft\.Compute\/images\//i.test(reference.id);
  return isManaged ? ['SCSI'] : diskControllers;
}

/** Where either side does not say, the size is worth a try. */
function sharesController(sku: Sku, image: ResolvedImage): boolean {
  const controllers = controllersOf(image);
  return !controllers || !sku.diskControllers || controllers.some((name) => sku.diskControllers?.includes(name));
}

function obstacleTo(sku: Sku, image: ResolvedImage): string | undefined {
  if (image.needsTrustedLaunch && !sku.trustedLaunch) return "it lacks trusted launch, which the class's image needs";
  if (sharesController(sku, image)) return undefined;
  return `it boots only from ${sku.diskControllers?.join(' or ')} disks, which the class's image does not declare`;
}

/**
 * The first image that the size can boot. When only a feature is in the way, the size stays known with
 * the `obstacle`, so that a pod that asks for it is told why it waits.
 */
export function chooseImage(
  images: readonly ResolvedImage[],
  sku: Sku,
): { image: ResolvedImage; obstacle?: string } | undefined {
  const suited = images.filter(({ arch, generation }) => arch === sku.arch && sku.generations.includes(generation));
  const image = suited.find((candidate) => !obstacleTo(sku, candidate)) ?? suited[0];
  return image && { image, obstacle: obstacleTo(sku, image) };
}
