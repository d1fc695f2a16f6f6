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

/**
 * The first image that the size can boot. When only its disk controller is in the way, the size stays known with
 * the `obstacle`, so that a pod that asks for it is told why it waits.
 */
export function chooseImage(
  images: readonly ResolvedImage[],
  sku: Sku,
): { image: ResolvedImage; obstacle?: string } | undefined {
  const suited = images.filter(({ arch, generation }) => arch === sku.arch && sku.generations.includes(generation));
  const image = suited.find((candidate) => sharesController(sku, candidate));
  if (image) return { image };
  if (!suited[0]) return undefined;
  const needed = sku.diskControllers?.join(' or ');
  return { image: suited[0], obstacle: `it boots only from ${needed} disks, which the class's image does not declare` };
}
