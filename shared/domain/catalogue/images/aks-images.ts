import { type AksNodeClassSpec, usesTrustedLaunch } from '../../../api/aks-node-class.ts';
import type { ImageCandidate, ImageSource } from './image.ts';
import { compareVersions } from './versions.ts';

const GALLERIES = {
  Ubuntu: { community: 'AKSUbuntu-38d80f77-467a-481f-a8d4-09b6d4220bd2', group: 'AKS-Ubuntu', shared: 'AKSUbuntu' },
  AzureLinux: {
    community: 'AKSAzureLinux-f7c7cda5-1c9a-4bdc-a222-9614c968580b',
    group: 'AKS-AzureLinux',
    shared: 'AKSAzureLinux',
  },
};

export function osSkuOf(spec: AksNodeClassSpec): keyof typeof GALLERIES {
  return spec.imageFamily === 'AzureLinux' ? 'AzureLinux' : 'Ubuntu';
}

/** It has cgroup v1, which the kubelet refuses from 1.35, and no local DNS or image streaming. */
export function runsUbuntu2004(spec: AksNodeClassSpec, kubernetesVersion: string): boolean {
  const isPlainFips = spec.fipsMode === 'FIPS' && osSkuOf(spec) === 'Ubuntu' && !usesTrustedLaunch(spec);
  return isPlainFips && compareVersions(kubernetesVersion, '1.35') < 0;
}

/** Azure Linux 2 is withdrawn, so new nodes get 3. That alone replaces no node, or an upgrade of Joiner would. */
export function isAzureLinux2(imageId: string): boolean {
  return effectiveOsSkuOf(imageId) === 'AzureLinux2';
}

/** The release in one of AKS's images, such as `Ubuntu2404` or `AzureLinux3`. */
export function effectiveOsSkuOf(imageId: string): string | undefined {
  const [, os, release] = /\/AKS(Ubuntu|AzureLinux)[^/]*\/images\/V?(\d+)/.exec(imageId) ?? [];
  return os && `${os}${release}`;
}

/** For amd64 generation 2, amd64 generation 1 and arm64, in that order of priority. */
type Definitions = [gen2: string, gen1?: string, arm64?: string];

function ubuntuDefinitions(spec: AksNodeClassSpec, kubernetesVersion: string): Definitions {
  const trusted = usesTrustedLaunch(spec);
  if (runsUbuntu2004(spec, kubernetesVersion)) return ['2004gen2fipscontainerd', '2004fipscontainerd'];
  if (spec.fipsMode === 'FIPS')
    return trusted ? ['2204gen2fipsTLcontainerd'] : ['2204gen2fipscontainerd', '2204fipscontainerd'];
  const followsKubernetes =
    spec.imageFamily === 'Ubuntu' && !trusted && compareVersions(kubernetesVersion, '1.34') >= 0;
  const release = spec.imageFamily === 'Ubuntu2404' || followsKubernetes ? '2404' : '2204';
  if (trusted) return [`${release}gen2TLcontainerd`];
  return [`${release}gen2containerd`, `${release}containerd`, `${release}gen2arm64containerd`];
}

function azureLinuxDefinitions(spec: AksNodeClassSpec): Definitions {
  if (usesTrustedLaunch(spec)) return ['V3gen2TL'];
  return spec.fipsMode === 'FIPS' ? ['V3gen2fips', 'V3fips', 'V3gen2arm64fips'] : ['V3gen2', 'V3', 'V3gen2arm64'];
}

function sourceOf(spec: AksNodeClassSpec, definition: string, subscriptionId: string | undefined): ImageSource {
  const { community, group, shared } = GALLERIES[osSkuOf(spec)];
  if (subscriptionId === undefined) {
    const id = `/CommunityGalleries/${community}/images/${definition}`;
    return { kind: 'community', id, gallery: community, definition };
  }
  const gallery = `/subscriptions/${subscriptionId}/resourceGroups/${group}/providers/Microsoft.Compute/galleries/${shared}`;
  return { kind: 'aks-shared', id: `${gallery}/images/${definition}`, os: shared, sku: definition };
}

/** AKS's images for a class: from its shared galleries when their subscription is given, else from the community's. */
export function aksImageCandidates(
  spec: AksNodeClassSpec,
  kubernetesVersion: string,
  sharedGallerySubscriptionId?: string,
): ImageCandidate[] {
  const definitionsOf = osSkuOf(spec) === 'Ubuntu' ? ubuntuDefinitions : azureLinuxDefinitions;
  const [gen2, gen1, arm64] = definitionsOf(spec, kubernetesVersion);
  const candidate = (name: string | undefined, arch: ImageCandidate['arch'], generation: number): ImageCandidate[] =>
    name ? [{ source: sourceOf(spec, name, sharedGallerySubscriptionId), arch, generation }] : [];
  return [...candidate(gen2, 'amd64', 2), ...candidate(gen1, 'amd64', 1), ...candidate(arm64, 'arm64', 2)];
}
