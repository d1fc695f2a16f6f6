import { parentOf } from '../../shared/base/resource-id.ts';
import { DAY, HOUR } from '../../shared/base/time.ts';
import type { ImageFeatures, ImageVersion } from '../../shared/ports/arm.ts';
import { ArmFault, type Cloud } from './protocol.ts';

const UBUNTU = ['2204', '2404'].flatMap((release) =>
  ['', 'gen2', 'gen2arm64', 'gen2TL'].map((kind) => `${release}${kind}containerd`),
);
const AZURE_LINUX = ['V3', 'V3gen2', 'V3gen2arm64', 'V3gen2TL'];

/** AKS's images. The FIPS ones are only in the shared galleries. */
const AKS_GALLERIES = [
  {
    os: 'AKSUbuntu',
    community: 'AKSUbuntu-38d80f77-467a-481f-a8d4-09b6d4220bd2',
    definitions: UBUNTU,
    fips: [
      '2004gen2fipscontainerd',
      '2004fipscontainerd',
      '2204gen2fipsTLcontainerd',
      '2204gen2fipscontainerd',
      '2204fipscontainerd',
    ],
  },
  {
    os: 'AKSAzureLinux',
    community: 'AKSAzureLinux-f7c7cda5-1c9a-4bdc-a222-9614c968580b',
    definitions: AZURE_LINUX,
    fips: ['V3gen2fips', 'V3fips', 'V3gen2arm64fips'],
  },
];
const AKS_SHARED =
  /^\/subscriptions\/[^/]+\/resourcegroups\/aks-\w+\/providers\/microsoft\.compute\/galleries\/(aks\w+)\/images\//;
const ALL_CONTROLLERS: ImageFeatures['diskControllers'] = ['SCSI', 'NVMe'];
const FIRST_AKS_VERSION = '202601.13.0';

export interface NewImageVersion {
  /**
   * `/CommunityGalleries/{gallery}/images/{name}`, the ARM ID of a gallery's definition or of a managed image,
   * or `publisher:offer:sku`. Absent means all of AKS's.
   */
  definition?: string;
  version: string;
  excludeFromLatest?: boolean;
  /** The definition's, from now on. As in Azure, an image that names no disk controller boots only on SCSI. */
  features?: ImageFeatures;
}

export interface ImageRequest {
  id?: string;
  communityGalleryImageId?: string;
  sharedGalleryImageId?: string;
  publisher?: string;
  offer?: string;
  sku?: string;
  version?: string;
}

/** AKS's shared galleries are the same whichever subscription is said to hold them. */
function keyOf(definition: string): string {
  return definition.toLowerCase().replace(AKS_SHARED, '$1/');
}

export class Galleries {
  readonly #features = new Map<string, ImageFeatures>();
  readonly #cloud: Cloud;
  readonly #versions = new Map<string, ImageVersion[]>();

  constructor(cloud: Cloud) {
    this.#cloud = cloud;
    const earlier = cloud.clock.now() - 10 * DAY;
    this.publish({ version: FIRST_AKS_VERSION }, earlier);
    for (const [sku, architecture] of [
      ['server', 'amd64'],
      ['server-arm64', 'arm64'],
    ] as const) {
      const features = { architecture, hyperVGeneration: 2, diskControllers: ALL_CONTROLLERS } as const;
      this.publish({ definition: `Canonical:ubuntu-24_04-lts:${sku}`, version: '24.04.202601130', features }, earlier);
    }
  }

  publish(
    { definition, version, excludeFromLatest = false, features }: NewImageVersion,
    publishedAt = this.#cloud.clock.now(),
  ): void {
    const ofAks = AKS_GALLERIES.flatMap(({ os, community, definitions, fips }) => [
      ...definitions.map((name) => `/CommunityGalleries/${community}/images/${name}`),
      ...[...definitions, ...fips].map((name) => `${os}/${name}`),
    ]);
    for (const key of (definition ? [definition] : ofAks).map(keyOf)) {
      if (features) this.#features.set(key, features);
      const others = (this.#versions.get(key) ?? []).filter(({ name }) => name !== version);
      this.#versions.set(key, [...others, { name: version, publishedAt, excludeFromLatest }]);
    }
  }

  versions(definition: string): ImageVersion[] {
    const found = this.#versions.get(keyOf(definition));
    if (found) return found;
    if (this.#cloud.assumeResources) return [{ name: '1.0.0', publishedAt: 0, excludeFromLatest: false }];
    throw new ArmFault(404, 'NotFound', `The image definition '${definition}' was not found.`);
  }

  features(definition: string): ImageFeatures {
    const key = keyOf(definition);
    if (/^(\/communitygalleries\/)?aks(ubuntu|azurelinux)/.test(key)) {
      const architecture = key.includes('arm64') ? 'arm64' : 'amd64';
      if (!key.includes('gen2')) return { architecture, hyperVGeneration: 1 };
      return { architecture, hyperVGeneration: 2, diskControllers: ALL_CONTROLLERS };
    }
    return this.#features.get(key) ?? {};
  }

  /** A definition's properties, or a marketplace version's, whose plan has another name. */
  render(definition: string, planField: 'purchasePlan' | 'plan'): object {
    this.versions(definition);
    const { diskControllers, securityType, architecture, hyperVGeneration, plan } = this.features(definition);
    const features = { DiskControllerTypes: diskControllers?.join(', '), SecurityType: securityType };
    return {
      features: Object.entries(features).flatMap(([name, value]) => (value ? [{ name, value }] : [])),
      architecture: architecture && { amd64: 'x64', arm64: 'Arm64' }[architecture],
      hyperVGeneration: hyperVGeneration && `V${hyperVGeneration}`,
      [planField]: plan,
    };
  }

  /** A token of the tenant that holds AKS's shared galleries, as Go writes one. It names the time of its end. */
  issueToken(): object {
    const end = this.#cloud.clock.now() + HOUR;
    return { Token: `galleries.${end}`, ExpiresOn: new Date(end).toISOString(), RefreshOn: '0001-01-01T00:00:00Z' };
  }

  checkToken({ id = '' }: ImageRequest, header = ''): void {
    const end = Number(/^Bearer galleries\.(\d+)$/.exec(header)?.[1]);
    if (!AKS_SHARED.test(id.toLowerCase()) || end > this.#cloud.clock.now()) return;
    const message = `The client has permission to perform action 'Microsoft.Compute/galleries/images/versions/read' on scope '${id}', however the current tenant is not authorized to access the linked subscription.`;
    throw new ArmFault(403, 'LinkedAuthorizationFailed', message);
  }

  nodeImageVersions(): object[] {
    return AKS_GALLERIES.flatMap(({ os, definitions, fips }) =>
      [...definitions, ...fips].flatMap((sku) =>
        this.versions(`${os}/${sku}`).map(({ name }) => ({ os, sku, version: name, fullName: `${os}-${sku}-${name}` })),
      ),
    );
  }

  /** Throws unless the image exists. Says what it boots on, unless it is only assumed to exist. */
  check(image: ImageRequest): ImageFeatures | undefined {
    const id = image.communityGalleryImageId ?? image.sharedGalleryImageId ?? image.id;
    const version = id ? /\/versions\/([^/]+)$/i.exec(id)?.[1] : image.version;
    const definition = id ? (version ? parentOf(id) : id) : `${image.publisher}:${image.offer}:${image.sku}`;
    const key = keyOf(definition);
    const versions = this.#versions.get(key);
    const isLatest = version === undefined || version === 'latest';
    const exists = versions?.some((entry) => (isLatest ? !entry.excludeFromLatest : entry.name === version));
    if (!(exists ?? this.#cloud.assumeResources)) {
      const code = id ? 'GalleryImageNotFound' : 'PlatformImageNotFound';
      throw new ArmFault(
        404,
        code,
        `The image ${id ?? `${definition}:${version}`} is not available in ${this.#cloud.location}.`,
      );
    }
    return versions && this.features(definition);
  }
}
