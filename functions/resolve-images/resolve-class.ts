import { ImageAnnotation } from '../../shared/api/aks-node-class.ts';
import { CLASS_TRAITS, classHash, type NodeClass, nodeClassSchema } from '../../shared/api/node-class.ts';
import { messageOf } from '../../shared/base/errors.ts';
import { stableHash } from '../../shared/base/hash.ts';
import { unappliedFields } from '../../shared/domain/catalogue/bootstrap-support.ts';
import type { ImageRequest } from '../../shared/domain/catalogue/images/image.ts';
import {
  imageRequestOf,
  kubeletVersionOf,
  unappliedImagePolicy,
} from '../../shared/domain/catalogue/images/image-request.ts';
import { compareVersions } from '../../shared/domain/catalogue/images/versions.ts';
import { fails, fieldsApplied, holds, invalid, readyFrom, type Verdict } from '../../shared/domain/model/conditions.ts';
import type { ClusterSettings } from '../../shared/options/types.ts';
import type { KubeObject } from '../../shared/ports/kubernetes.ts';
import type { Services } from '../../shared/services/services.ts';
import type { ResolvedClass } from '../../shared/state/resolved-classes.ts';
import { bootstrapHashOf } from './bootstrap-hash.ts';
import { checkSubnet, SUBNETS_READY } from './check-subnet.ts';
import { ImageLookup, imageKeyOf } from './image-lookup.ts';
import { whyImagesWait } from './maintenance-window.ts';
import { GROUP_READY, type ReservedCapacity, readReservedCapacity } from './reserved-capacity.ts';

const IMAGES_READY = 'ImagesReady';

export interface Resolution {
  /** Absent for a class that has never been valid. */
  resolved?: ResolvedClass;
  verdicts: Verdict[];
}

type ImageChoice = Pick<ResolvedClass, 'images' | 'imageKey' | 'kubernetesVersion'> & { verdict: Verdict };

/** What a change of status or of another's annotation must not turn into a change of the class. */
function withoutNoise({ apiVersion, kind, metadata, spec }: NodeClass): NodeClass {
  const { name, uid, generation, annotations = {} } = metadata;
  const ours = Object.entries(annotations).filter(([key]) => Object.values<string>(ImageAnnotation).includes(key));
  return {
    apiVersion,
    kind,
    spec,
    metadata: { name, uid, generation, annotations: Object.fromEntries(ours) },
  } as NodeClass;
}

function checkVersion(kubeletVersion: string, serverVersion: string): Verdict {
  const minorOf = (version: string): number => Number(version.split('.')[1]);
  const behind = minorOf(serverVersion) - minorOf(kubeletVersion);
  const message = `A kubelet of ${kubeletVersion} cannot join a control plane of ${serverVersion}: it may be up to three minor versions older`;
  return behind < 0 || behind > 3
    ? fails('KubernetesVersionReady', 'VersionSkew', message)
    : holds('KubernetesVersionReady');
}

/** Resolves the classes of one run. */
export class ClassResolver {
  /** Failures that left a class unusable, and that are worth another try or a person's attention. */
  readonly failures: unknown[] = [];
  readonly #services: Services;
  readonly #settings: ClusterSettings;
  readonly #serverVersion: string;
  readonly #lookup: ImageLookup;

  constructor(services: Services, settings: ClusterSettings, serverVersion: string) {
    this.#services = services;
    this.#settings = settings;
    this.#serverVersion = serverVersion;
    this.#lookup = new ImageLookup(services);
  }

  async resolve(object: KubeObject, stored: ResolvedClass | undefined): Promise<Resolution> {
    const last = stored?.nodeClass.metadata.uid === object.metadata.uid ? stored : undefined;
    const { data: nodeClass, error } = nodeClassSchema.safeParse(object);
    if (error) {
      const verdict = invalid(error);
      return { resolved: last && { ...last, notReady: verdict.message }, verdicts: [verdict, readyFrom([verdict])] };
    }
    // While a control plane is upgraded, its old and new servers answer by turns.
    const serverVersion =
      last && compareVersions(last.serverVersion, this.#serverVersion) > 0 ? last.serverVersion : this.#serverVersion;
    const hash = classHash(nodeClass);
    const { verdict, ...choice } = await this.#chooseImages(
      nodeClass,
      kubeletVersionOf(nodeClass, serverVersion),
      last,
    );
    const subnet = await this.#checkSubnet(nodeClass, last?.hash === hash && last.notReady === undefined);
    const parts = [this.#checkUse(nodeClass), checkVersion(choice.kubernetesVersion, serverVersion), verdict, subnet];
    const reserved = await this.#readGroup(nodeClass, last?.hash === hash ? last : undefined);
    if (reserved) parts.push(reserved.verdict);
    const ready = readyFrom(parts);
    const notReady = ready.status === 'True' ? undefined : ready.message;
    const bootstrapHash = await bootstrapHashOf(this.#services, nodeClass, this.#settings, last?.bootstrapHash);
    const unapplied = [...unappliedFields(nodeClass, choice.kubernetesVersion), ...unappliedImagePolicy(nodeClass)];
    return {
      resolved: {
        nodeClass: withoutNoise(nodeClass),
        hash,
        bootstrapHash,
        notReady,
        serverVersion,
        reservedPlaces: reserved?.places,
        ...choice,
      },
      verdicts: [...parts, ready, fieldsApplied(unapplied)],
    };
  }

  #checkUse({ kind, metadata }: NodeClass): Verdict {
    if (metadata.deletionTimestamp) return fails('ValidationSucceeded', 'Terminating', 'The class is being deleted');
    const { unsupported = [] } = this.#settings;
    if (unsupported[0])
      return fails('ValidationSucceeded', unsupported[0].code, unsupported.map(({ message }) => message).join('. '));
    return CLASS_TRAITS[kind].joinsAks && this.#services.options.cluster.kind !== 'aks'
      ? fails('ValidationSucceeded', 'NotAnAksCluster', 'An AKSNodeClass needs an AKS cluster: use a VMNodeClass')
      : holds('ValidationSucceeded');
  }

  async #checkSubnet(nodeClass: NodeClass, wasReady: boolean): Promise<Verdict> {
    try {
      return await checkSubnet(this.#services.region, nodeClass, this.#settings);
    } catch (error) {
      this.#services.log.warn(
        { nodeClass: nodeClass.metadata.name, cause: messageOf(error) },
        'Could not check a subnet',
      );
      return wasReady ? holds(SUBNETS_READY) : this.#unknown(SUBNETS_READY, 'SubnetUnknownError', error);
    }
  }

  /** `last` is the class as it was last resolved, if its spec is the same. */
  async #readGroup({ spec }: NodeClass, last?: ResolvedClass): Promise<ReservedCapacity | undefined> {
    if (!spec.capacityReservationGroupID) return undefined;
    try {
      return await readReservedCapacity(this.#services, spec.capacityReservationGroupID);
    } catch (error) {
      if (!last?.reservedPlaces) return { verdict: this.#unknown(GROUP_READY, 'GroupUnknownError', error) };
      return {
        places: last.reservedPlaces,
        verdict: holds(GROUP_READY, `Its last reading stays: ${messageOf(error)}`),
      };
    }
  }

  async #chooseImages(nodeClass: NodeClass, kubernetesVersion: string, last?: ResolvedClass): Promise<ImageChoice> {
    const { sharedGallerySubscriptionId } = this.#services.options.nodes;
    const requestFor = (version: string): ImageRequest =>
      imageRequestOf(nodeClass, version, sharedGallerySubscriptionId);
    const keyFor = (version: string): string => imageKeyOf(requestFor(version), version, this.#settings.location);
    const imageKey = keyFor(kubernetesVersion);
    const none = (verdict: Verdict): ImageChoice => ({ images: [], imageKey, kubernetesVersion, verdict });
    if (nodeClass.kind === 'AKSNodeClass' && nodeClass.spec.fipsMode === 'FIPS' && !sharedGallerySubscriptionId)
      return none(fails(IMAGES_READY, 'SIGRequiredForFIPS', "FIPS images are only in AKS's shared galleries"));
    try {
      const areAks = CLASS_TRAITS[nodeClass.kind].joinsAks;
      const { images, missing } = await this.#lookup.find(imageKey, requestFor(kubernetesVersion), { areAks });
      if (images.length === 0) return none(fails(IMAGES_READY, 'ImagesNotFound', `No image: ${missing.join('; ')}`));
      const isNewer =
        last?.imageKey === imageKey && last.images.length > 0 && stableHash(last.images) !== stableHash(images);
      const wait = isNewer && areAks ? await whyImagesWait(this.#services) : undefined;
      const verdict = holds(IMAGES_READY, [...(wait ? [wait] : []), ...missing].join('; '));
      return { images: last && wait ? last.images : images, imageKey, kubernetesVersion, verdict };
    } catch (error) {
      // Images and the version that they were chosen for stay together, so an outage also holds an upgrade back.
      if (!last?.images.length || last.imageKey !== keyFor(last.kubernetesVersion))
        return none(this.#unknown(IMAGES_READY, 'ImagesUnknownError', error));
      const verdict = holds(IMAGES_READY, `The last good images stay: ${messageOf(error)}`);
      return { images: last.images, imageKey: last.imageKey, kubernetesVersion: last.kubernetesVersion, verdict };
    }
  }

  #unknown(type: string, reason: string, error: unknown): Verdict {
    this.failures.push(error);
    return { type, status: 'Unknown', reason, message: messageOf(error) };
  }
}
