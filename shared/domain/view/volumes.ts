import type { Volume } from '../../api/core/pod.ts';
import {
  type ClaimSpec,
  DEFAULT_CLASS_ANNOTATION,
  type PersistentVolume,
  type PersistentVolumeClaim,
  type StorageClass,
} from '../../api/core/storage.ts';
import { parseQuantity } from '../../api/quantity.ts';
import { stableHash } from '../../base/hash.ts';
import type { PodShape, Selector, SharedClaim } from '../model/pod-shape.ts';
import { type FreeVolume, suitableVolumes, type VolumeSeeker, type WantedVolume } from './free-volumes.ts';
import { toNodeTerms, toRequirements } from './selectors.ts';

export const AZURE_DISK_DRIVER = 'disk.csi.azure.com';
const DISK_PROVISIONERS = [AZURE_DISK_DRIVER, 'kubernetes.io/azure-disk'];
const FILE_SHARE_PROVISIONERS = ['file.csi.azure.com', 'blob.csi.azure.com', 'kubernetes.io/azure-file'];
const NO_PROVISIONER = 'kubernetes.io/no-provisioner';

/** A volume that can limit a pod's node. With neither field, it is a disk written into the pod. */
export interface VolumeUse {
  /** `namespace/name`. */
  claim?: string;
  /** What the claim will be, where a controller has yet to create it. */
  template?: ClaimSpec;
}

interface VolumeNeed {
  terms?: Selector[];
  disk?: boolean;
  /** It has yet to be made, and will be in the zone of its first pod. */
  followsPod?: boolean;
  blocked?: string;
}

export interface ClaimFacts extends ClaimSpec {
  unusable?: string;
}

export interface ClassFacts extends VolumeNeed {
  name: string;
  /** Its claims can only take volumes that someone has made. */
  isStatic: boolean;
  waitsForPod: boolean;
  /** When it was created, if it is a default class: the newest default wins. */
  defaultSince?: number;
}

interface VolumeFacts extends VolumeNeed {
  /** Present until it is bound. */
  free?: FreeVolume;
}

export interface Storage {
  claims: ReadonlyMap<string, ClaimFacts>;
  volumes: ReadonlyMap<string, VolumeFacts>;
  classes: ReadonlyMap<string, ClassFacts>;
  /** By claim, what `matchFreeVolumes` last gave it. */
  matches: ReadonlyMap<string, readonly FreeVolume[]>;
  /** Whether more than one pod mounts the claim. */
  isShared(claim: string): boolean;
}

export type VolumeFields = Pick<PodShape, 'volumeTerms' | 'disks' | 'sharedClaims' | 'blocked'>;

export function volumeUses(volumes: Volume[] | undefined, namespace: string, podName?: string): VolumeUse[] {
  return (volumes ?? []).flatMap(({ name, persistentVolumeClaim, ephemeral, azureDisk }): VolumeUse[] => {
    if (persistentVolumeClaim) return [{ claim: `${namespace}/${persistentVolumeClaim.claimName}` }];
    if (!ephemeral) return azureDisk ? [{}] : [];
    const template = ephemeral.volumeClaimTemplate?.spec ?? {};
    return [podName === undefined ? { template } : { claim: `${namespace}/${podName}-${name}`, template }];
  });
}

export function claimFacts({ metadata, spec, status }: PersistentVolumeClaim): ClaimFacts {
  if (metadata.deletionTimestamp) return { unusable: 'is being deleted' };
  return status?.phase === 'Lost' ? { unusable: 'has lost its volume' } : { ...spec };
}

export function volumeFacts({ metadata, spec }: PersistentVolume): VolumeFacts {
  const { storageClassName = '', accessModes = [], volumeMode, capacity, claimRef } = spec;
  const bytes = parseQuantity(capacity?.storage ?? Number.MAX_SAFE_INTEGER) ?? 0;
  const keptFor = claimRef && `${claimRef.namespace}/${claimRef.name}`;
  const terms = toNodeTerms(spec.nodeAffinity?.required);
  const disk = spec.csi?.driver === AZURE_DISK_DRIVER || spec.azureDisk !== undefined;
  if (claimRef?.uid || metadata.deletionTimestamp) return { terms, disk };
  const [labels, place] = [metadata.labels ?? {}, stableHash(terms)];
  return {
    terms,
    disk,
    free: { storageClassName, accessModes, volumeMode, bytes, labels, keptFor, place, terms, disk },
  };
}

export function classFacts({ metadata, provisioner, volumeBindingMode, allowedTopologies }: StorageClass): ClassFacts {
  const isDefault = metadata.annotations?.[DEFAULT_CLASS_ANNOTATION] === 'true';
  return {
    terms: (allowedTopologies ?? []).map((term) =>
      toRequirements(term.matchLabelExpressions?.map((expression) => ({ ...expression, operator: 'In' }))),
    ),
    disk: DISK_PROVISIONERS.includes(provisioner),
    followsPod: !FILE_SHARE_PROVISIONERS.includes(provisioner),
    name: metadata.name,
    isStatic: provisioner === NO_PROVISIONER,
    waitsForPod: volumeBindingMode === 'WaitForFirstConsumer',
    defaultSince: isDefault ? Date.parse(metadata.creationTimestamp ?? '') || 0 : undefined,
  };
}

function classOf({ storageClassName }: ClaimSpec, storage: Storage): ClassFacts | undefined {
  if (storageClassName !== undefined) return storage.classes.get(storageClassName);
  const defaults = [...storage.classes.values()].filter(({ defaultSince }) => defaultSince !== undefined);
  return defaults.sort((a, b) => (b.defaultSince ?? 0) - (a.defaultSince ?? 0))[0];
}

/** Manifests seldom include their storage class. On AKS, all but the shared kinds of storage are disks. */
export function assumedNeed({ storageClassName = '', accessModes = [] }: ClaimSpec): VolumeNeed {
  return { disk: !/^azure(file|blob)/.test(storageClassName) && !accessModes.some((mode) => mode.endsWith('Many')) };
}

/** Undefined when there is none. */
function needOfFreeVolumes(volumes: readonly FreeVolume[]): VolumeNeed | undefined {
  if (volumes.length === 0) return undefined;
  const disk = volumes.some((volume) => volume.disk);
  if (volumes.some(({ terms }) => terms.length === 0)) return { disk };
  const distinct = new Map(volumes.flatMap(({ terms }) => terms).map((term) => [JSON.stringify(term), term]));
  return { disk, followsPod: true, terms: [...distinct.keys()].sort().flatMap((key) => [distinct.get(key) ?? []]) };
}

export function freeVolumesIn({ volumes }: Storage): FreeVolume[] {
  return [...volumes.values()].flatMap(({ free }) => free ?? []);
}

/** Undefined unless the claim must take a free volume. No provisioner makes one for a claim that has a selector. */
export function wantedVolume(
  { claim, template }: VolumeUse,
  storage: Storage,
  proposed: boolean,
): WantedVolume | undefined {
  const spec: ClaimFacts | undefined = storage.claims.get(claim ?? '') ?? template;
  if (!spec || spec.volumeName || spec.unusable) return undefined;
  const storageClass = classOf(spec, storage);
  if (!storageClass || !(proposed || storageClass.waitsForPod)) return undefined;
  return storageClass.isStatic || spec.selector ? { claim, spec, className: storageClass.name } : undefined;
}

export function wantedVolumes(uses: readonly VolumeUse[], storage: Storage, proposed: boolean): VolumeSeeker['wanted'] {
  return uses.flatMap((use) => {
    const wanted = wantedVolume(use, storage, proposed);
    return wanted && use.claim ? { ...wanted, claim: use.claim } : [];
  });
}

function needOf(use: VolumeUse, storage: Storage, proposed: boolean): VolumeNeed {
  if (use.claim === undefined && !use.template) return { disk: true };
  const claim: ClaimFacts | undefined = storage.claims.get(use.claim ?? '') ?? use.template;
  const subject = use.template ? 'its volume claim' : `volume claim ${use.claim}`;
  const blocked = (problem: string): VolumeNeed => ({ blocked: `${subject} ${problem}` });
  if (!claim) return blocked('does not exist');
  if (claim.unusable) return blocked(claim.unusable);
  const volume = storage.volumes.get(claim.volumeName ?? '');
  if (volume) return volume;
  const wanted = wantedVolume(use, storage, proposed);
  if (wanted) {
    const volumes = storage.matches.get(use.claim ?? '') ?? suitableVolumes(wanted, freeVolumesIn(storage));
    const problem = `has no free volume to bind, and its storage class ${wanted.className} makes none for it`;
    return needOfFreeVolumes(volumes) ?? blocked(problem);
  }
  const storageClass = classOf(claim, storage);
  if (proposed) return storageClass ?? assumedNeed(claim);
  if (claim.volumeName) return blocked(`is bound to volume ${claim.volumeName}, which does not exist`);
  if (!storageClass) return blocked('is unbound, and has no storage class that exists');
  return storageClass.waitsForPod ? storageClass : blocked('is waiting for its volume, which no node can hasten');
}

/** What a claim asks of the several pods that mount it. Undefined when it asks nothing. */
function sharingOf(
  { claim: name, template }: VolumeUse,
  { disk = false, followsPod, terms }: VolumeNeed,
  storage: Storage,
  isOfDeployment: boolean,
): SharedClaim | undefined {
  if (name === undefined) return undefined;
  const modes = storage.claims.get(name)?.accessModes ?? [];
  const isForOnePod = modes.includes('ReadWriteOncePod');
  // A lone pod would share it with a successor that starts first, which a disk or a zone rules out already.
  const barsSuccessor = isForOnePod && isOfDeployment && !template && !disk && !terms?.length;
  if (!storage.isShared(name) && !barsSuccessor) return undefined;
  if (isForOnePod) return { name, within: 'pod', disk };
  // The scheduler would bind a pod to a second node, but the disk could not be attached there.
  if (disk && !modes.some((mode) => mode.endsWith('Many'))) return { name, within: 'node', disk };
  if (followsPod) return { name, within: 'zone', disk };
  return disk ? { name, within: 'cluster', disk } : undefined;
}

/** `proposed` is for pods that exist only in files, whose claims nothing has had a chance to bind. */
export function resolveVolumes(
  uses: readonly VolumeUse[],
  storage: Storage,
  proposed: boolean,
  isOfDeployment = false,
): VolumeFields {
  const distinct = new Map(uses.map((use, index) => [use.claim ?? index, use]));
  const needs = [...distinct.values()].map((use) => {
    const need = needOf(use, storage, proposed);
    return { ...need, shared: sharingOf(use, need, storage, isOfDeployment) };
  });
  const terms = [...new Set(needs.flatMap((need) => (need.terms?.length ? [need.terms] : [])))];
  const sharedClaims = needs.flatMap(({ shared }) => shared ?? []);
  return {
    volumeTerms: terms.length > 0 ? terms : undefined,
    disks: needs.filter(({ disk, shared }) => disk && !shared).length || undefined,
    sharedClaims: sharedClaims.length > 0 ? sharedClaims : undefined,
    blocked: needs.find(({ blocked }) => blocked)?.blocked,
  };
}

/** The claims that a pod names, and so may share. */
export function namedClaims(uses: readonly VolumeUse[] = []): Set<string> {
  return new Set(uses.flatMap(({ claim, template }) => (claim === undefined || template ? [] : claim)));
}
