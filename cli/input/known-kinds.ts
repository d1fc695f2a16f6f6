import type { z } from 'zod';
import { aksNodeClassSchema } from '../../shared/api/aks-node-class.ts';
import { capacityBufferSchema } from '../../shared/api/capacity-buffer.ts';
import { commitmentSchema } from '../../shared/api/commitment.ts';
import * as devices from '../../shared/api/core/devices.ts';
import { nodeSchema } from '../../shared/api/core/node.ts';
import { podSchema } from '../../shared/api/core/pod.ts';
import * as storage from '../../shared/api/core/storage.ts';
import { daemonSetSchema, namespaceSchema, podDisruptionBudgetSchema } from '../../shared/api/core/workloads.ts';
import { ForeignKinds } from '../../shared/api/foreign-kinds.ts';
import { podGroupSchema, provisioningRequestSchema } from '../../shared/api/gangs.ts';
import { apiVersionOf, Kinds, type ResourceKind } from '../../shared/api/kinds.ts';
import { nodeClaimSchema } from '../../shared/api/node-claim.ts';
import { nodeOverlaySchema } from '../../shared/api/node-overlay.ts';
import { nodePoolSchema } from '../../shared/api/node-pool.ts';
import { vmNodeClassSchema } from '../../shared/api/vm-node-class.ts';
import { serviceSchema } from '../../shared/domain/view/default-spread.ts';
import * as own from './workload-schemas.ts';

export interface KnownKind<T = unknown> extends ResourceKind {
  apiVersions: readonly string[];
  schema: z.ZodType<T>;
}

function known<T>(kind: ResourceKind, schema: z.ZodType<T>, ...olderVersions: string[]): KnownKind<T> {
  return {
    ...kind,
    schema,
    apiVersions: [kind.version, ...olderVersions].map((version) => apiVersionOf({ ...kind, version })),
  };
}

function builtIn(group: string, kind: string, namespaced = true): ResourceKind {
  return { group, version: 'v1', kind, plural: `${kind.toLowerCase()}${kind.endsWith('s') ? 'es' : 's'}`, namespaced };
}

/** What pods refer to, in an order in which it can be applied. */
const Settings = {
  namespace: known(Kinds.namespace, namespaceSchema),
  aksNodeClass: known(Kinds.aksNodeClass, aksNodeClassSchema, 'v1alpha2'),
  vmNodeClass: known(Kinds.vmNodeClass, vmNodeClassSchema),
  nodePool: known(Kinds.nodePool, nodePoolSchema),
  nodeClaim: known(Kinds.nodeClaim, nodeClaimSchema),
  nodeOverlay: known(Kinds.nodeOverlay, nodeOverlaySchema),
  commitment: known(Kinds.commitment, commitmentSchema),
  priorityClass: known(builtIn('scheduling.k8s.io', 'PriorityClass', false), own.priorityClassSchema),
  runtimeClass: known(builtIn('node.k8s.io', 'RuntimeClass', false), own.runtimeClassSchema),
  limitRange: known(builtIn('', 'LimitRange'), own.limitRangeSchema),
  storageClass: known(Kinds.storageClass, storage.storageClassSchema),
  persistentVolume: known(Kinds.persistentVolume, storage.persistentVolumeSchema),
  persistentVolumeClaim: known(Kinds.persistentVolumeClaim, storage.persistentVolumeClaimSchema),
  podDisruptionBudget: known(Kinds.podDisruptionBudget, podDisruptionBudgetSchema, 'v1beta1'),
  deviceClass: known(ForeignKinds.deviceClass, devices.deviceClassSchema, 'v1beta2', 'v1beta1'),
  resourceClaimTemplate: known(
    ForeignKinds.resourceClaimTemplate,
    devices.resourceClaimTemplateSchema,
    'v1beta2',
    'v1beta1',
  ),
  resourceSlice: known(ForeignKinds.resourceSlice, devices.resourceSliceSchema, 'v1beta2', 'v1beta1'),
  podTemplate: known(ForeignKinds.podTemplate, own.podTemplateObjectSchema),
  capacityBuffer: known(ForeignKinds.capacityBuffer, capacityBufferSchema, 'v1alpha1'),
  provisioningRequest: known(ForeignKinds.provisioningRequest, provisioningRequestSchema, 'v1beta1'),
  podGroup: {
    ...known(ForeignKinds.podGroup, podGroupSchema),
    apiVersions: [ForeignKinds.podGroup, ForeignKinds.volcanoPodGroup].map(apiVersionOf),
  },
  node: known(Kinds.node, nodeSchema),
  csiNode: known(Kinds.csiNode, storage.csiNodeSchema),
};

const PodMakers = {
  daemonSet: known(Kinds.daemonSet, daemonSetSchema),
  pod: known(Kinds.pod, podSchema),
  deployment: known(Kinds.deployment, own.replicatedSchema),
  statefulSet: known(Kinds.statefulSet, own.replicatedSchema),
  replicaSet: known(builtIn('apps', 'ReplicaSet'), own.replicatedSchema),
  replicationController: known(builtIn('', 'ReplicationController'), own.replicatedSchema),
  job: known(builtIn('batch', 'Job'), own.jobSchema),
  // Charts fall back to these older versions when `helm template` has no cluster to ask.
  cronJob: known(builtIn('batch', 'CronJob'), own.cronJobSchema, 'v1beta1'),
};

export const Known = {
  ...Settings,
  ...PodMakers,
  service: known(ForeignKinds.service, serviceSchema),
  autoscaler: known(
    builtIn('autoscaling', 'HorizontalPodAutoscaler'),
    own.autoscalerSchema,
    'v2',
    'v2beta2',
    'v2beta1',
  ),
};

export const SETTING_KINDS: readonly KnownKind[] = Object.values(Settings);
export const WORKLOAD_KINDS: readonly KnownKind[] = Object.values(PodMakers);
export const KNOWN_KINDS: readonly KnownKind[] = Object.values(Known);

/** Pools, classes and overlays, in which an unknown field is an error. */
export function isOurs(kind: ResourceKind): boolean {
  return [Known.nodePool, Known.aksNodeClass, Known.vmNodeClass].some(({ group }) => group === kind.group);
}

/** Where an object of `Manifests.objects` lives in the API. */
export function kindOf(object: { kind?: string }): ResourceKind {
  const kind = KNOWN_KINDS.find((candidate) => candidate.kind === object.kind);
  if (!kind) throw new RangeError(`${object.kind} is not a kind that manifests are read for`);
  return kind;
}
