import { z } from 'zod';
import { identitySchema, labelsSchema, namespaceOf, optional, optionalList } from '../../api/core/fields.ts';
import type { Taint } from '../../api/core/meta.ts';
import { nodeSchema } from '../../api/core/node.ts';
import { csiNodeSchema } from '../../api/core/storage.ts';
import {
  daemonSetSchema,
  deploymentProgressSchema,
  namespaceSchema,
  podDisruptionBudgetSchema,
  statefulSetProgressSchema,
} from '../../api/core/workloads.ts';
import { apiVersionOf, Kinds, type ResourceKind } from '../../api/kinds.ts';
import { Annotation, Label } from '../../api/labels.ts';
import { type NodePool, nodePoolSchema } from '../../api/node-pool.ts';
import { toResources } from '../../api/quantity.ts';
import { compiledWhenBusy } from '../../base/compiled.ts';
import { bulkOf, bytesOf, KIB } from '../../base/size.ts';
import type { DisruptionBudgetView, MirroredClaim, NodeView } from '../model/cluster-view.ts';
import type { Labels } from '../model/pod-shape.ts';
import { toSelector, withoutAbsent } from './selectors.ts';
import type { NodeUsage } from './tallies.ts';
import type { Workload } from './templates.ts';
import { AZURE_DISK_DRIVER } from './volumes.ts';

// Each reader gives what the view keeps of one object, or undefined for nothing, and throws ZodError on a bad one.

export const WATCHED_CONDITIONS: readonly string[] = [
  'Ready',
  'PreemptionScheduled',
  'kubernetes.azure.com/NodeHealthy',
];

export type NodeFacts = Omit<NodeView, keyof NodeUsage | 'diskLimit'>;

export function readNode(object: unknown): NodeFacts {
  const { metadata, spec, status } = compiledWhenBusy(nodeSchema).parse(object);
  const createdAt = Date.parse(metadata.creationTimestamp ?? '') || 0;
  return withoutAbsent({
    name: metadata.name,
    providerId: spec.providerID || undefined,
    createdAt,
    labels: metadata.labels ?? {},
    taints: spec.taints,
    capacity: toResources(status.capacity),
    allocatable: toResources(status.allocatable),
    conditions: status.conditions
      .filter(({ type }) => WATCHED_CONDITIONS.includes(type))
      .map(({ type, status, lastTransitionTime }) => ({
        type,
        status,
        since: Date.parse(lastTransitionTime ?? '') || createdAt,
      })),
    cordoned: spec.unschedulable || undefined,
    deleting: metadata.deletionTimestamp ? true : undefined,
    doNotDisrupt: metadata.annotations?.[Annotation.doNotDisrupt] === 'true' || undefined,
  });
}

export function readDiskLimit(object: unknown): number | undefined {
  return csiNodeSchema.parse(object).spec.drivers?.find(({ name }) => name === AZURE_DISK_DRIVER)?.allocatable?.count;
}

export function readNamespace(object: unknown): Labels {
  const { name, labels } = namespaceSchema.parse(object).metadata;
  return { ...labels, 'kubernetes.io/metadata.name': name };
}

export function readDaemonSet(object: unknown): Workload | undefined {
  const { metadata, spec } = daemonSetSchema.parse(object);
  if (metadata.deletionTimestamp) return undefined;
  return { name: metadata.name, namespace: metadata.namespace, template: spec.template, replicas: 0 };
}

export function readBudget(object: unknown): DisruptionBudgetView {
  const { metadata, spec, status } = podDisruptionBudgetSchema.parse(object);
  const { disruptionsAllowed = 0, currentHealthy = 0, desiredHealthy } = status ?? {};
  // Such a budget is how an owner forbids every eviction, however many pods there are.
  const isBan = isZero(spec.maxUnavailable) || spec.minAvailable === '100%';
  return withoutAbsent({
    namespace: namespaceOf(metadata),
    name: metadata.name,
    selector: toSelector(spec.selector),
    disruptionsAllowed,
    needsOneMore: (!isBan && currentHealthy > 0 && currentHealthy === desiredHealthy) || undefined,
    allowsUnready: spec.unhealthyPodEvictionPolicy === 'AlwaysAllow' || undefined,
  });
}

function isZero(amount: number | string | undefined): boolean {
  return amount === 0 || amount === '0%';
}

/** True for a Deployment whose strategy never runs more pods than it wants. */
export function readLackOfSurge(object: unknown): true | undefined {
  const { strategy } = compiledWhenBusy(deploymentProgressSchema).parse(object).spec;
  return strategy?.type === 'Recreate' || isZero(strategy?.rollingUpdate?.maxSurge) || undefined;
}

/** A paused or stalled rollout may last for ever, so it does not count. */
export function readDeploymentRollout(object: unknown): true | undefined {
  const { spec, status } = compiledWhenBusy(deploymentProgressSchema).parse(object);
  const stalled = status?.conditions?.some(({ type, status }) => type === 'Progressing' && status === 'False');
  return (!spec.paused && !stalled && (status?.replicas ?? 0) > (status?.updatedReplicas ?? 0)) || undefined;
}

export function readStatefulSetRollout(object: unknown): true | undefined {
  const { spec, status } = statefulSetProgressSchema.parse(object);
  if (spec.updateStrategy?.type === 'OnDelete' || status?.currentRevision === status?.updateRevision) return undefined;
  const toUpdate = (spec.replicas ?? 1) - (spec.updateStrategy?.rollingUpdate?.partition ?? 0);
  return (status?.updatedReplicas ?? 0) < toUpdate || undefined;
}

const customObjectSchema = z.object({
  metadata: identitySchema.extend({
    generation: optional(z.int()),
    labels: optional(labelsSchema),
    annotations: optional(z.record(z.string(), z.unknown())),
    finalizers: optionalList(z.string()),
  }),
  spec: z.unknown().optional(),
});

const OUR_ANNOTATION = /^(karpenter\.sh|karpenter\.azure\.com|joiner\.dev)\//;

/** A custom resource without its status, its resourceVersion, or other tools' annotations. */
export function trimmed(kind: ResourceKind, object: unknown): unknown {
  const { metadata, spec } = compiledWhenBusy(customObjectSchema).parse(object);
  const ours = Object.entries(metadata.annotations ?? {}).filter(([key]) => OUR_ANNOTATION.test(key));
  return {
    apiVersion: apiVersionOf(kind),
    kind: kind.kind,
    metadata: withoutAbsent({ ...metadata, annotations: ours.length > 0 ? Object.fromEntries(ours) : undefined }),
    spec,
  };
}

/** A VM's custom data holds this much, and the labels and taints are only a part of it. */
const MAX_KUBELET_TEXT = 64 * KIB;

export function readPool(object: unknown): NodePool {
  const pool = nodePoolSchema.parse(trimmed(Kinds.nodePool, object));
  const { metadata, spec } = pool.spec.template;
  const taintsOf = (taints: Taint[] = []): string[] => taints.map(({ key, value = '' }) => key + value);
  const template = {
    metadata: { labels: Object.entries(metadata?.labels ?? {}).map(([key, value]) => key + value) },
    spec: { taints: taintsOf(spec.taints), startupTaints: taintsOf(spec.startupTaints) },
  };
  if (bytesOf(template) <= MAX_KUBELET_TEXT) return pool;
  const field = z.core.toDotPath(['spec', 'template', ...bulkOf(template)]);
  throw new Error(
    `${field}: labels and taints take over ${MAX_KUBELET_TEXT / KIB} KiB, which no VM's custom data holds`,
  );
}

export function readMirroredClaim(object: unknown): MirroredClaim | undefined {
  const {
    name,
    labels,
    finalizers = [],
    deletionTimestamp,
  } = compiledWhenBusy(customObjectSchema).parse(object).metadata;
  return labels?.[Label.claim] === undefined
    ? undefined
    : withoutAbsent({ name, labels, finalizers, deletionTimestamp });
}
