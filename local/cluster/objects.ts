import type { Condition, Taint } from '../../shared/api/core/meta.ts';
import type { ResourceKind } from '../../shared/api/kinds.ts';
import type { ResourceList } from '../../shared/api/quantity.ts';
import type { Labels, Requirement, SpreadConstraint, Toleration } from '../../shared/domain/model/pod-shape.ts';

// The server's side of the API: the fields that the stand-in's own controllers read. Stored objects keep all the rest.

function builtIn(group: string, kind: string, plural: string, namespaced = true): ResourceKind {
  return { group, version: 'v1', kind, plural, namespaced };
}

/** Kinds that the cluster acts on and Joiner itself never calls. */
export const ClusterKinds = {
  replicaSet: builtIn('apps', 'ReplicaSet', 'replicasets'),
  replicationController: builtIn('', 'ReplicationController', 'replicationcontrollers'),
  job: builtIn('batch', 'Job', 'jobs'),
  priorityClass: builtIn('scheduling.k8s.io', 'PriorityClass', 'priorityclasses', false),
  runtimeClass: builtIn('node.k8s.io', 'RuntimeClass', 'runtimeclasses', false),
} as const;

export type OwnerReference = { apiVersion: string; kind: string; name: string; uid?: string; controller?: boolean };

export type Metadata = {
  name: string;
  generateName?: string;
  namespace?: string;
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  deletionGracePeriodSeconds?: number;
  labels?: Labels;
  annotations?: Labels;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
};

export type Stored<Spec = unknown, Status = unknown> = {
  apiVersion?: string;
  kind?: string;
  metadata: Metadata;
  spec: Spec;
  status?: Status;
  [field: string]: unknown;
};

export type LabelSelector = { matchLabels?: Labels; matchExpressions?: Requirement[] };
export type NodeTerm = { matchExpressions?: Requirement[]; matchFields?: Requirement[] };
type Requirements = { requests?: ResourceList; limits?: ResourceList };

export type Container = {
  name?: string;
  restartPolicy?: string;
  resources?: Requirements;
  ports?: { containerPort?: number; hostPort?: number; hostIP?: string; protocol?: string }[];
};

export type AffinityTerm = {
  topologyKey: string;
  labelSelector?: LabelSelector;
  namespaces?: string[];
  namespaceSelector?: LabelSelector;
  matchLabelKeys?: string[];
  mismatchLabelKeys?: string[];
};

type Affinity<Required, Preferred> = {
  requiredDuringSchedulingIgnoredDuringExecution?: Required;
  preferredDuringSchedulingIgnoredDuringExecution?: (Preferred & { weight: number })[];
};
export type PodAffinity = Affinity<AffinityTerm[], { podAffinityTerm: AffinityTerm }>;

export type ClaimSpec = { volumeName?: string; storageClassName?: string; accessModes?: string[] };
export type ClaimTemplate = { metadata?: Partial<Metadata>; spec?: ClaimSpec };

export type PodSpec = {
  containers: Container[];
  initContainers?: Container[];
  resources?: Requirements;
  overhead?: ResourceList;
  nodeName?: string;
  nodeSelector?: Labels;
  hostNetwork?: boolean;
  priority?: number;
  priorityClassName?: string;
  preemptionPolicy?: string;
  runtimeClassName?: string;
  schedulerName?: string;
  schedulingGates?: unknown[];
  terminationGracePeriodSeconds?: number;
  tolerations?: (Toleration & { tolerationSeconds?: number })[];
  affinity?: {
    nodeAffinity?: Affinity<{ nodeSelectorTerms: NodeTerm[] }, { preference: NodeTerm }>;
    podAffinity?: PodAffinity;
    podAntiAffinity?: PodAffinity;
  };
  topologySpreadConstraints?: (Pick<SpreadConstraint, 'topologyKey' | 'maxSkew' | 'whenUnsatisfiable'> &
    Partial<SpreadConstraint> & { labelSelector?: LabelSelector; matchLabelKeys?: string[] })[];
  volumes?: {
    name: string;
    persistentVolumeClaim?: { claimName: string };
    ephemeral?: { volumeClaimTemplate?: ClaimTemplate };
  }[];
};

export type Pod = Stored<PodSpec, { phase?: string; conditions?: Condition[]; nominatedNodeName?: string }>;
type PodTemplate = { metadata?: Partial<Metadata>; spec: PodSpec };

export type Node = Stored<
  { providerID?: string; unschedulable?: boolean; taints?: Taint[] },
  { allocatable?: ResourceList; conditions?: Condition[] }
>;

/** Any of the kinds that keep pods running. */
export type Workload = Stored<{
  replicas?: number;
  selector?: LabelSelector;
  template: PodTemplate;
  paused?: boolean;
  strategy?: { type?: string; rollingUpdate?: { maxSurge?: number | string; maxUnavailable?: number | string } };
  ordinals?: { start?: number };
  podManagementPolicy?: string;
  volumeClaimTemplates?: ClaimTemplate[];
  parallelism?: number;
  completions?: number;
  suspend?: boolean;
}>;

export function conditionOf(object: Pod | Node, type: string): Condition | undefined {
  return object.status?.conditions?.find((condition) => condition.type === type);
}

export function withCondition(object: Pod | Node, condition: Condition): Condition[] {
  return [...(object.status?.conditions ?? []).filter(({ type }) => type !== condition.type), condition];
}

export function isFinished(pod: Pod): boolean {
  return pod.status?.phase === 'Succeeded' || pod.status?.phase === 'Failed';
}

export function isActive(pod: Pod): boolean {
  return !pod.metadata.deletionTimestamp && !isFinished(pod);
}

export function isHealthy(pod: Pod): boolean {
  return isActive(pod) && conditionOf(pod, 'Ready')?.status === 'True';
}

export function controllerOf(object: Stored): OwnerReference | undefined {
  return object.metadata.ownerReferences?.find((owner) => owner.controller);
}

export function referenceTo({ apiVersion = '', kind = '', metadata }: Stored): OwnerReference {
  return { apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true };
}

/** A count, or a percentage of `total`. */
export function scaled(value: number | string, total: number, round: (exact: number) => number): number {
  return typeof value === 'number' ? value : round((Number.parseInt(value, 10) * total) / 100);
}

export function entryOf<Key, Value>(map: Map<Key, Value>, key: Key, create: () => NoInfer<Value>): Value {
  let value = map.get(key);
  if (value === undefined) {
    value = create();
    map.set(key, value);
  }
  return value;
}

/** Keeps only the keys whose count is not zero, and gives the new count. */
export function addCount<Key>(counts: Map<Key, number>, key: Key, change: number): number {
  const count = (counts.get(key) ?? 0) + change;
  if (count === 0) counts.delete(key);
  else counts.set(key, count);
  return count;
}
