import { DELETION_COST_ANNOTATION, type PodSpec } from '../../api/core/pod.ts';
import { Annotation } from '../../api/labels.ts';
import type { Labels } from '../model/pod-shape.ts';
import { PER_POD_LABELS } from './per-pod-labels.ts';

type Fields = Record<string, unknown>;

const SHARED_ANNOTATIONS = [
  DELETION_COST_ANNOTATION,
  Annotation.deletionCost,
  Annotation.safeToEvict,
  Annotation.releasedFrom,
  Annotation.groupName,
  Annotation.volcanoGroupName,
  Annotation.consumesRequest,
  Annotation.consumesRequestBeta,
];

/** Read from each pod itself. Any other field of the pod's schema must be copied below. */
type Unshared = 'nodeName' | 'volumes' | 'terminationGracePeriodSeconds';

function fieldsOf(value: unknown): Fields {
  return typeof value === 'object' && value !== null ? (value as Fields) : {};
}

/** Anything but a list passes unchanged, for the schema to refuse. */
function mapList(list: unknown, pick: (item: Fields) => unknown): unknown {
  return Array.isArray(list) ? list.map((item) => pick(fieldsOf(item))) : list;
}

function itemsOf(list: unknown): Fields[] {
  return Array.isArray(list) ? list.map(fieldsOf) : [];
}

function container({ name, resources, restartPolicy, ports }: Fields): Fields {
  return { name, resources, restartPolicy, ports };
}

function containerStatus({ name, resources, allocatedResources }: Fields): Fields {
  return { name, resources, allocatedResources };
}

/** The DaemonSet controller replaces each pod's required node affinity with the name of its node. */
function withoutNodePin(affinity: unknown): Fields {
  return { ...fieldsOf(affinity), nodeAffinity: undefined };
}

function sharedAnnotations(annotations: Fields): Fields {
  const shared: Fields = {};
  for (const key of SHARED_ANNOTATIONS) if (annotations[key] !== undefined) shared[key] = annotations[key];
  return shared;
}

function splitLabels(labels: unknown, spec: Fields): { shared: unknown; own?: Labels } {
  if (!Object.keys(fieldsOf(labels)).some((key) => PER_POD_LABELS.has(key))) return { shared: labels };
  const perPod = Object.entries(fieldsOf(labels)).filter(([key]) => PER_POD_LABELS.has(key));
  // A label that the pod's own rules mention may be one of their matchLabelKeys.
  const rules = JSON.stringify([spec.affinity, spec.topologySpreadConstraints]);
  const kept = Object.entries(fieldsOf(labels)).filter(([key]) => !PER_POD_LABELS.has(key) || rules.includes(key));
  return {
    shared: Object.fromEntries(kept),
    own: Object.fromEntries(perPod.map(([key, value]) => [key, String(value)])),
  };
}

/**
 * Splits an unvalidated pod into its per-pod labels and a pod that holds only what its replicas share. The shape is
 * built from that part alone, so replicas whose parts read the same are validated and hashed once.
 */
export function splitPod(object: unknown): { sharedPart: unknown; ownLabels?: Labels } {
  const pod = fieldsOf(object);
  const [metadata, spec, status] = [fieldsOf(pod.metadata), fieldsOf(pod.spec), fieldsOf(pod.status)];
  const owners = itemsOf(metadata.ownerReferences);
  const ownerKind = (owners.find(({ controller }) => controller) ?? owners[0])?.kind;
  const labels = splitLabels(metadata.labels, spec);
  const sharedPart = {
    metadata: {
      name: ownerKind === undefined || ownerKind === 'Node' ? metadata.name : 'replica',
      namespace: metadata.namespace,
      labels: labels.shared,
      annotations: sharedAnnotations(fieldsOf(metadata.annotations)),
      ownerReferences: metadata.ownerReferences,
    },
    spec: {
      containers: mapList(spec.containers, container),
      initContainers: mapList(spec.initContainers, container),
      resources: spec.resources,
      overhead: spec.overhead,
      hostNetwork: spec.hostNetwork,
      restartPolicy: spec.restartPolicy,
      nodeSelector: spec.nodeSelector,
      affinity: ownerKind === 'DaemonSet' ? withoutNodePin(spec.affinity) : spec.affinity,
      tolerations: spec.tolerations,
      topologySpreadConstraints: spec.topologySpreadConstraints,
      priority: spec.priority,
      priorityClassName: spec.priorityClassName,
      schedulerName: spec.schedulerName,
      schedulingGates: spec.schedulingGates,
      resourceClaims: spec.resourceClaims,
    } satisfies Record<Exclude<keyof PodSpec, Unshared>, unknown>,
    status: {
      conditions: itemsOf(status.conditions)
        .filter(({ type }) => type === 'PodResizePending')
        .map(({ type, reason }) => ({ type, reason })),
      containerStatuses: mapList(status.containerStatuses, containerStatus),
      initContainerStatuses: mapList(status.initContainerStatuses, containerStatus),
    },
  };
  return { sharedPart, ownLabels: labels.own };
}
