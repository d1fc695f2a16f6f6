import { ImageAnnotation } from '../../../api/aks-node-class.ts';
import { parseDuration } from '../../../api/duration.ts';
import type { NodeClass } from '../../../api/node-class.ts';
import type { VmImage } from '../../../api/vm-node-class.ts';
import { aksImageCandidates } from './aks-images.ts';
import type { ImageCandidate, ImageRequest } from './image.ts';

function gallerySource(fullId: string): ImageCandidate['source'] {
  const id = fullId.replace(/\/versions\/latest$/i, '');
  const [, root = '', gallery = '', , definition = ''] = id.split('/');
  const kind = /^communityGalleries$/i.test(root)
    ? 'community'
    : /^sharedGalleries$/i.test(root)
      ? 'shared'
      : 'resource';
  const isFixed = /\/versions\/[^/]+$|\/Microsoft\.Compute\/images\/[^/]+$/i.test(id);
  if (isFixed) return { kind: 'fixed', reference: { kind, id } };
  if (kind === 'community') return { kind, id, gallery, definition };
  return { kind: kind === 'shared' ? 'shared' : 'gallery', id };
}

function vmImageSource({ id = '', marketplace }: VmImage): ImageCandidate['source'] {
  if (!marketplace) return gallerySource(id);
  const { version = 'latest', ...image } = marketplace;
  return version.toLowerCase() === 'latest'
    ? { kind: 'marketplace', ...image }
    : { kind: 'fixed', reference: { kind: 'marketplace', ...image, version } };
}

export function imageRequestOf(
  nodeClass: NodeClass,
  kubernetesVersion: string,
  sharedGallerySubscriptionId?: string,
): ImageRequest {
  const ageOf = (text: string | undefined): number | undefined => (text ? parseDuration(text) : undefined);
  if (nodeClass.kind === 'AKSNodeClass') {
    const { annotations } = nodeClass.metadata;
    return {
      candidates: aksImageCandidates(nodeClass.spec, kubernetesVersion, sharedGallerySubscriptionId),
      pin: annotations?.[ImageAnnotation.version],
      minAge: ageOf(annotations?.[ImageAnnotation.minAge]),
    };
  }
  const { images, imageVersion, minImageAge } = nodeClass.spec;
  const candidates = images.map((image) => ({
    source: vmImageSource(image),
    arch: image.architecture,
    generation: image.hyperVGeneration,
    plan: image.plan,
  }));
  return { candidates, pin: imageVersion, minAge: ageOf(minImageAge) };
}

/** The version that a class's kubelets run: its pin, or else the control plane's. */
export function kubeletVersionOf(nodeClass: NodeClass, serverVersion: string): string {
  return (nodeClass.kind === 'VMNodeClass' && nodeClass.spec.kubernetesVersion) || serverVersion;
}

/** A VMNodeClass's version settings that choose nothing: a pin outranks an age, and an image's own version both. */
export function unappliedImagePolicy(nodeClass: NodeClass): string[] {
  if (nodeClass.kind !== 'VMNodeClass') return [];
  const { images, imageVersion, minImageAge } = nodeClass.spec;
  const areAllFixed = images.every((image) => vmImageSource(image).kind === 'fixed');
  return [
    ...(imageVersion && areAllFixed ? ['imageVersion'] : []),
    ...(minImageAge && (imageVersion || areAllFixed) ? ['minImageAge'] : []),
  ];
}
