import { toError } from '../../../shared/adapters/kubernetes/errors.ts';
import { Kinds, type ResourceKind } from '../../../shared/api/kinds.ts';
import { TaintKey } from '../../../shared/api/labels.ts';
import { tolerates } from '../../../shared/domain/model/rules.ts';
import { ClusterKinds, type Container, type Node, type Pod, type PodSpec, type Stored } from '../objects.ts';
import type { Store } from './store.ts';

type PriorityClass = Stored & { value: number; globalDefault?: boolean; preemptionPolicy?: string };
type RuntimeClass = Stored & {
  overhead?: { podFixed?: PodSpec['overhead'] };
  scheduling?: Pick<PodSpec, 'nodeSelector' | 'tolerations'>;
};

function withDefaults(container: Container, hostNetwork = false): Container {
  const { resources, ports } = container;
  return {
    ...container,
    ...(resources?.limits && { resources: { ...resources, requests: { ...resources.limits, ...resources.requests } } }),
    ...(hostNetwork && ports && { ports: ports.map((port) => ({ hostPort: port.containerPort, ...port })) }),
  };
}

function named<T extends Stored>(store: Store, kind: ResourceKind, name: string): T {
  const found = store.get<T>(kind, { name });
  if (found) return found;
  throw toError('create pods', 403, `no ${kind.kind} with name ${name} was found`);
}

function priorityOf(
  store: Store,
  { priorityClassName, priority }: PodSpec,
): Pick<PodSpec, 'priority' | 'preemptionPolicy'> {
  if (!priorityClassName && priority !== undefined) return { priority };
  const found = priorityClassName
    ? named<PriorityClass>(store, ClusterKinds.priorityClass, priorityClassName)
    : store.list<PriorityClass>(ClusterKinds.priorityClass).find(({ globalDefault }) => globalDefault);
  const { value = 0, preemptionPolicy } = found ?? {};
  return { priority: value, ...(preemptionPolicy && { preemptionPolicy }) };
}

/** What defaulting and the admission plugins make of a pod's spec. Templates get none of it. */
export function admitPodSpec(store: Store, spec: PodSpec): PodSpec {
  const { runtimeClassName, hostNetwork, initContainers } = spec;
  const runtime = runtimeClassName
    ? named<RuntimeClass>(store, ClusterKinds.runtimeClass, runtimeClassName)
    : undefined;
  const tolerations = [...(spec.tolerations ?? []), ...(runtime?.scheduling?.tolerations ?? [])];
  for (const key of [TaintKey.notReady, TaintKey.unreachable]) {
    if (tolerates(tolerations, { key, effect: 'NoExecute' })) continue;
    tolerations.push({ key, operator: 'Exists', effect: 'NoExecute', tolerationSeconds: 300 });
  }
  return {
    schedulerName: 'default-scheduler',
    terminationGracePeriodSeconds: 30,
    ...spec,
    ...(runtime?.overhead?.podFixed && { overhead: runtime.overhead.podFixed }),
    ...(runtime?.scheduling && { nodeSelector: { ...spec.nodeSelector, ...runtime.scheduling.nodeSelector } }),
    ...(initContainers && { initContainers: initContainers.map((container) => withDefaults(container, hostNetwork)) }),
    containers: spec.containers.map((container) => withDefaults(container, hostNetwork)),
    ...priorityOf(store, spec),
    tolerations,
  };
}

export function withSecretData(secret: Stored): Stored {
  const { stringData, ...rest } = secret as Stored & { stringData?: Record<string, string>; data?: object };
  if (!stringData) return secret;
  const encoded = Object.entries(stringData).map(([key, text]) => [key, Buffer.from(text).toString('base64')]);
  return { ...rest, data: { ...rest.data, ...Object.fromEntries(encoded) } };
}

export function withNotReadyTaint(node: Node): Node {
  const taints = node.spec.taints ?? [];
  if (taints.some(({ key, effect }) => key === TaintKey.notReady && effect === 'NoSchedule')) return node;
  return { ...node, spec: { ...node.spec, taints: [...taints, { key: TaintKey.notReady, effect: 'NoSchedule' }] } };
}

/** A new object, with the server's defaults. */
export function admit(store: Store, kind: ResourceKind, object: Stored): Stored {
  if (kind === Kinds.secret) return withSecretData({ type: 'Opaque', ...object });
  if (kind === Kinds.pod) {
    const pod = object as Pod;
    return { ...pod, spec: admitPodSpec(store, pod.spec), status: { phase: 'Pending', ...pod.status } };
  }
  if (kind === Kinds.namespace) {
    const labels = { ...object.metadata.labels, 'kubernetes.io/metadata.name': object.metadata.name };
    return { ...object, metadata: { ...object.metadata, labels }, status: { phase: 'Active' } };
  }
  const hasReplicas = kind === Kinds.deployment || kind === Kinds.statefulSet || kind === ClusterKinds.replicaSet;
  return hasReplicas ? { ...object, spec: { replicas: 1, ...(object.spec as object) } } : object;
}
