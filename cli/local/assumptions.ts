import { type PodSpec, podSpecSchema } from '../../shared/api/core/pod.ts';
import {
  type ClaimSpec,
  claimTemplateSchema,
  DEFAULT_CLASS_ANNOTATION,
  persistentVolumeClaimSchema,
} from '../../shared/api/core/storage.ts';
import { apiVersionOf, Kinds, type ResourceKind } from '../../shared/api/kinds.ts';
import type { NodeOverlay } from '../../shared/api/node-overlay.ts';
import type { ResourceList } from '../../shared/api/quantity.ts';
import { heaviestFirst } from '../../shared/domain/catalogue/overlays.ts';
import type { Labels } from '../../shared/domain/model/pod-shape.ts';
import { nodeMeetsAll } from '../../shared/domain/model/rules.ts';
import { AZURE_DISK_DRIVER, assumedNeed } from '../../shared/domain/view/volumes.ts';
import type { KubeObject } from '../../shared/ports/kubernetes.ts';
import { Known } from '../input/known-kinds.ts';
import { valueAt } from '../input/source.ts';

// What `joiner plan` takes for granted, made real for the cluster in memory, so that the two agree.

const WAITS = { volumeBindingMode: 'WaitForFirstConsumer' };
const FILE_DRIVER = 'file.csi.azure.com';
const ASSUMED_DEFAULT_CLASS = 'assumed-default';

function objectOf(kind: ResourceKind, metadata: KubeObject['metadata'], fields: object): KubeObject {
  return { apiVersion: apiVersionOf(kind), kind: kind.kind, metadata, ...fields };
}

function rawPodSpecOf(object: KubeObject): unknown {
  if (object.kind === Kinds.nodePool.kind) return undefined;
  return object.kind === Kinds.pod.kind ? object.spec : valueAt(object, ['spec', 'template', 'spec']);
}

function podSpecOf(object: KubeObject): PodSpec | undefined {
  return podSpecSchema.optional().parse(rawPodSpecOf(object));
}

/** Admission refuses a pod that names a class which does not exist. */
function podClassesOf(object: KubeObject): KubeObject[] {
  const { priorityClassName, priority = 0 } = podSpecOf(object) ?? {};
  const runtime = valueAt(rawPodSpecOf(object), ['runtimeClassName']);
  const isOwn = priorityClassName && !priorityClassName.startsWith('system-');
  return [
    ...(isOwn ? [objectOf(Known.priorityClass, { name: priorityClassName }, { value: priority })] : []),
    ...(runtime ? [objectOf(Known.runtimeClass, { name: String(runtime) }, { handler: runtime })] : []),
  ];
}

function claimsOf(object: KubeObject): ClaimSpec[] {
  const templates = [
    ...(object.kind === Kinds.persistentVolumeClaim.kind ? [object] : []),
    ...[valueAt(object, ['spec', 'volumeClaimTemplates']) ?? []].flat(),
    ...(podSpecOf(object)?.volumes ?? []).flatMap(({ ephemeral }) => ephemeral?.volumeClaimTemplate ?? []),
  ];
  return templates.map((template) => claimTemplateSchema.parse(template).spec ?? {});
}

function storageClassFor(claim: ClaimSpec): KubeObject {
  const metadata = claim.storageClassName
    ? { name: claim.storageClassName }
    : { name: ASSUMED_DEFAULT_CLASS, annotations: { [DEFAULT_CLASS_ANNOTATION]: 'true' } };
  const provisioner = assumedNeed(claim).disk ? AZURE_DISK_DRIVER : FILE_DRIVER;
  return objectOf(Kinds.storageClass, metadata, { provisioner, ...WAITS });
}

/** Every volume that the input lacks is made when its pod is placed, since nothing here would make it sooner. */
function provisionable(object: KubeObject, has: (kind: string | undefined, name: string) => boolean): KubeObject {
  if (object.kind === Kinds.storageClass.kind) return { ...object, ...WAITS };
  if (object.kind !== Kinds.persistentVolumeClaim.kind) return object;
  const { volumeName = '', storageClassName } = persistentVolumeClaimSchema.parse(object).spec ?? {};
  if (has(Kinds.persistentVolume.kind, volumeName)) return object;
  const spec = { ...(object.spec as object), volumeName: undefined, storageClassName: storageClassName || undefined };
  return { ...object, spec, status: { phase: 'Pending' } };
}

/** Adds the priority, runtime and storage classes that the objects name, and that neither they nor `earlier` hold. */
export function withAssumedClasses(objects: readonly KubeObject[], earlier: readonly KubeObject[]): KubeObject[] {
  const all = [...earlier, ...objects];
  const names = new Set(all.map(({ kind, metadata }) => `${kind}/${metadata.name}`));
  const has = (kind: string | undefined, name: string): boolean => names.has(`${kind}/${name}`);
  const hasDefault = all.some(
    ({ metadata }) => valueAt(metadata, ['annotations', DEFAULT_CLASS_ANNOTATION]) === 'true',
  );
  const claims = objects.flatMap(claimsOf).filter(({ storageClassName }) => storageClassName || !hasDefault);
  // Of claims that share a class, one that needs a disk decides.
  claims.sort((first, second) => Number(assumedNeed(first).disk) - Number(assumedNeed(second).disk));
  const assumed = [...objects.flatMap(podClassesOf), ...claims.map(storageClassFor)]
    .filter(({ kind, metadata }) => !has(kind, metadata.name))
    .map((object) => [`${object.kind}/${object.metadata.name}`, object] as const);
  return [...new Map(assumed).values(), ...objects.map((object) => provisionable(object, has))];
}

/** The extended resources that overlays promise for a node, which a device plugin would advertise. */
export function devicesOn(labels: Labels, overlays: readonly NodeOverlay[]): ResourceList {
  const matching = overlays.filter(({ spec }) => spec.capacity && nodeMeetsAll(spec.requirements, labels));
  const lightestFirst = matching.sort(heaviestFirst).reverse();
  return Object.fromEntries(lightestFirst.flatMap(({ spec }) => Object.entries(spec.capacity ?? {})));
}
