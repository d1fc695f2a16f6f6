import { namespaceOf } from '../../api/core/fields.ts';
import { DELETION_COST_ANNOTATION, hasOwnersDeletionCost, type Pod, type PodSpec } from '../../api/core/pod.ts';
import { gangOf } from '../../api/gangs.ts';
import { Annotation, Label } from '../../api/labels.ts';
import type { EveryField } from '../../base/fields.ts';
import { stableHash } from '../../base/hash.ts';
import { shorten } from '../../base/size.ts';
import { CLAIMED_GPU } from '../model/gpus.ts';
import type { HostPort, PodShape, Toleration } from '../model/pod-shape.ts';
import { sharedLabels } from './per-pod-labels.ts';
import { effectiveRequests, isSidecar } from './requests.ts';
import { toAffinityTerms, toNodeTerms, toRequirements, toSpread, withoutAbsent } from './selectors.ts';

export type ShapeFields = Omit<PodShape, 'id'>;
export type Owner = Pick<PodShape, 'workload' | 'role' | 'uncontrolled' | 'customOwner' | 'finishes'>;

export function withId(fields: ShapeFields): PodShape {
  const present = withoutAbsent<ShapeFields & { id?: string }>(fields);
  present.id = undefined;
  // A spread with an added field would give every shape a hidden class of its own, and slow all that reads them.
  return Object.assign(present, { id: stableHash(present) });
}

function withoutSuffix(name: string, suffix: string | undefined): string {
  return suffix && name.endsWith(`-${suffix}`) ? name.slice(0, -suffix.length - 1) : name;
}

export function ownerOf({ name, namespace, labels, annotations, ownerReferences }: Pod['metadata']): Owner {
  const owner = ownerReferences?.find(({ controller }) => controller) ?? ownerReferences?.[0];
  const named = (role: Owner['role'], workload: string): Owner => ({
    role,
    workload: `${namespaceOf({ namespace })}/${workload}`,
  });
  const releasedFrom = annotations?.[Annotation.releasedFrom];
  if (releasedFrom && labels?.[Label.releasedHash] !== undefined) return named('workload', releasedFrom);
  switch (owner?.kind) {
    case 'DaemonSet':
      return named('daemon', owner.name);
    case 'Node':
      return named('static', withoutSuffix(name, owner.name));
    case 'ReplicaSet':
      return named('workload', withoutSuffix(owner.name, labels?.[Label.podTemplateHash]));
    case 'Job':
      return { ...named('workload', owner.name), finishes: true };
    case 'StatefulSet':
    case 'ReplicationController':
      return named('workload', owner.name);
    default:
      return {
        ...named('workload', owner?.name ?? name),
        ...(owner?.controller ? { customOwner: true } : { uncontrolled: true }),
      };
  }
}

function hostPortsOf(spec: PodSpec): HostPort[] {
  return [...(spec.initContainers ?? []).filter(isSidecar), ...spec.containers]
    .flatMap((container) => container.ports ?? [])
    .map(({ hostIP, protocol, hostPort, containerPort }) => ({
      ip: hostIP || '0.0.0.0',
      protocol: protocol || 'TCP',
      port: hostPort || (spec.hostNetwork && containerPort) || 0,
    }))
    .filter(({ port }) => port > 0);
}

/** Numeric comparisons are left out, which can only make a plan more careful. */
function tolerationsOf(spec: PodSpec): Toleration[] {
  return (spec.tolerations ?? []).flatMap(({ key, operator, value, effect }) =>
    operator === 'Gt' || operator === 'Lt'
      ? []
      : withoutAbsent({
          key: key || undefined,
          operator: operator || 'Equal',
          value: value || undefined,
          effect: effect || undefined,
        }),
  );
}

function blockedBy(spec: PodSpec): string | undefined {
  if (spec.schedulingGates?.length) {
    return `it waits for scheduling gate ${shorten(spec.schedulingGates.map(({ name }) => name).join(', '), 400)}`;
  }
  const required = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  if (!required || toNodeTerms(required).length > 0) return undefined;
  return required.nodeSelectorTerms?.some((term) => term.matchFields?.length)
    ? 'its node affinity names nodes with matchFields'
    : 'its node affinity has only empty terms, which match no node';
}

function unlessEmpty<T extends object>(value: T | undefined): T | undefined {
  return value && Object.keys(value).length > 0 ? value : undefined;
}

/** A pod's shape, but for its volumes and per-pod labels. */
export function shapeFieldsOf(
  { metadata, spec, status }: Pod,
  owner: Owner = ownerOf(metadata),
): EveryField<ShapeFields> {
  const namespace = namespaceOf(metadata);
  const labels = metadata.labels ?? {};
  const nodeAffinity = spec.affinity?.nodeAffinity;
  const preferred = (nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? [])
    .filter(({ preference }) => preference.matchExpressions?.length)
    .map(({ weight, preference }) => ({ weight, requirements: toRequirements(preference.matchExpressions) }));
  const deletionCost = hasOwnersDeletionCost(metadata.annotations)
    ? Number(metadata.annotations?.[DELETION_COST_ANNOTATION])
    : 0;
  const safeToEvict = metadata.annotations?.[Annotation.safeToEvict]?.toLowerCase();
  const restarts = (spec.restartPolicy || 'Always') === 'Always';
  return {
    namespace,
    workload: owner.workload,
    role: owner.role,
    uncontrolled: owner.uncontrolled,
    customOwner: owner.customOwner,
    finishes: owner.finishes ?? (restarts ? undefined : true),
    safeToEvict: safeToEvict === 'true' || safeToEvict === 'false' ? safeToEvict === 'true' : undefined,
    successor: undefined,
    scheduler: spec.schedulerName && spec.schedulerName !== 'default-scheduler' ? spec.schedulerName : undefined,
    gang: gangOf(metadata),
    placeholder: undefined,
    labels: sharedLabels(labels),
    requests: effectiveRequests(spec, status),
    priority: spec.priority ?? 0,
    deletionCost: Number.isSafeInteger(deletionCost) && deletionCost !== 0 ? deletionCost : undefined,
    nodeSelector: unlessEmpty(spec.nodeSelector),
    nodeTerms: unlessEmpty(toNodeTerms(nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution)),
    preferredNodeTerms: unlessEmpty(preferred),
    tolerations: unlessEmpty(tolerationsOf(spec)),
    hostPorts: unlessEmpty(hostPortsOf(spec)),
    spread: unlessEmpty(spec.topologySpreadConstraints?.map((constraint) => toSpread(constraint, labels))),
    affinity: unlessEmpty(toAffinityTerms(spec.affinity?.podAffinity, namespace, labels)),
    antiAffinity: unlessEmpty(toAffinityTerms(spec.affinity?.podAntiAffinity, namespace, labels)),
    volumeTerms: undefined,
    disks: undefined,
    sharedClaims: undefined,
    gpus: undefined,
    hasDefaultSpread: undefined,
    blocked: blockedBy(spec),
  };
}

/** One pod's own shape, with all its labels and none of its volumes. */
export function liveShapeOf(pod: Pod): PodShape {
  return { ...shapeFieldsOf(pod), id: pod.metadata.name, labels: pod.metadata.labels ?? {} };
}

/** Equal for a pod and the shape built from it, whatever has become of its volumes and claims. */
export function schedulingKey(subject: Pod | PodShape): string {
  const fields = 'spec' in subject ? shapeFieldsOf(subject) : subject;
  return stableHash({
    ...fields,
    labels: sharedLabels(fields.labels),
    id: undefined,
    successor: undefined,
    deletionCost: undefined,
    volumeTerms: undefined,
    disks: undefined,
    sharedClaims: undefined,
    requests: { ...fields.requests, [CLAIMED_GPU]: 0 },
    gpus: undefined,
    spread: fields.hasDefaultSpread ? undefined : fields.spread,
    hasDefaultSpread: undefined,
    blocked: undefined,
  });
}
