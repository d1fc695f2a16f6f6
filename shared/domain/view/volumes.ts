import type { Volume } from '../../api/core/pod.ts';
import {
  type ClaimSpec,
  DEFAULT_CLASS_ANNOTATION,
  type PersistentVolume,
  type PersistentVolumeClaim,
  type StorageClass,
} from '../../api/core/storage.ts';
import type { PodShape, Selector } from '../model/pod-shape.ts';
import { toNodeTerms, toRequirements } from './selectors.ts';

export const AZURE_DISK_DRIVER = 'disk.csi.azure.com';
const DISK_PROVISIONERS = [AZURE_DISK_DRIVER, 'kubernetes.io/azure-disk'];

/** A volume that can limit a pod's node. With neither field, it is a disk written into the pod. */
export interface VolumeUse {
  /** `namespace/name`. */
  claim?: string;
  /** What the claim will be, where a controller has yet to create it. */
  template?: ClaimSpec;
}

export interface VolumeNeed {
  terms?: Selector[];
  disk?: boolean;
  blocked?: string;
}

export interface ClaimFacts extends ClaimSpec {
  unusable?: string;
}

export interface ClassFacts extends VolumeNeed {
  waitsForPod: boolean;
  /** When it was created, if it is a default class: the newest default wins. */
  defaultSince?: number;
}

export interface Storage {
  claims: ReadonlyMap<string, ClaimFacts>;
  volumes: ReadonlyMap<string, VolumeNeed>;
  classes: ReadonlyMap<string, ClassFacts>;
}

export type VolumeFields = Pick<PodShape, 'volumeTerms' | 'disks' | 'blocked'>;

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

export function volumeFacts({ spec }: PersistentVolume): VolumeNeed {
  return {
    terms: toNodeTerms(spec.nodeAffinity?.required),
    disk: spec.csi?.driver === AZURE_DISK_DRIVER || spec.azureDisk !== undefined,
  };
}

export function classFacts({ metadata, provisioner, volumeBindingMode, allowedTopologies }: StorageClass): ClassFacts {
  const isDefault = metadata.annotations?.[DEFAULT_CLASS_ANNOTATION] === 'true';
  return {
    terms: (allowedTopologies ?? []).map((term) =>
      toRequirements(term.matchLabelExpressions?.map((expression) => ({ ...expression, operator: 'In' }))),
    ),
    disk: DISK_PROVISIONERS.includes(provisioner),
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

function needOf(use: VolumeUse, storage: Storage, proposed: boolean): VolumeNeed {
  if (use.claim === undefined && !use.template) return { disk: true };
  const claim: ClaimFacts | undefined = storage.claims.get(use.claim ?? '') ?? use.template;
  const blocked = (problem: string): VolumeNeed => ({ blocked: `volume claim ${use.claim} ${problem}` });
  if (!claim) return blocked('does not exist');
  if (claim.unusable) return blocked(claim.unusable);
  const volume = storage.volumes.get(claim.volumeName ?? '');
  if (volume) return volume;
  const storageClass = classOf(claim, storage);
  if (proposed) return storageClass ?? assumedNeed(claim);
  if (claim.volumeName) return blocked(`is bound to volume ${claim.volumeName}, which does not exist`);
  if (!storageClass) return blocked('is unbound, and has no storage class that exists');
  return storageClass.waitsForPod ? storageClass : blocked('is waiting for its volume, which no node can hasten');
}

/** `proposed` is for pods that exist only in files, whose claims nothing has had a chance to bind. */
export function resolveVolumes(uses: readonly VolumeUse[], storage: Storage, proposed: boolean): VolumeFields {
  const distinct = uses.filter(
    ({ claim }, index) => claim === undefined || uses.findIndex((use) => use.claim === claim) === index,
  );
  const needs = distinct.map((use) => needOf(use, storage, proposed));
  const terms = needs.flatMap((need) => (need.terms?.length ? [need.terms] : []));
  return {
    volumeTerms: terms.length > 0 ? terms : undefined,
    disks: needs.filter(({ disk }) => disk).length || undefined,
    blocked: needs.find(({ blocked }) => blocked)?.blocked,
  };
}
