import { isDeepStrictEqual } from 'node:util';
import { taintSchema } from '../../../shared/api/core/meta.ts';
import { Kinds, type ResourceKind } from '../../../shared/api/kinds.ts';
import { resourceListSchema } from '../../../shared/api/quantity.ts';
import type { Metadata, Node, Pod, PodSpec, Stored, Workload } from '../objects.ts';

const SUBDOMAIN = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
const LABEL_NAME = /^[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$/;
const MICRO_TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}(Z|[+-]\d\d:\d\d)$/;
const WORKLOADS = new Set(['Deployment', 'ReplicaSet', 'ReplicationController', 'StatefulSet', 'DaemonSet', 'Job']);
const MUTABLE_POD_FIELDS = new Set(['containers', 'initContainers', 'tolerations', 'schedulingGates']);

function isSubdomain(text: unknown): boolean {
  return typeof text === 'string' && text.length <= 253 && SUBDOMAIN.test(text);
}

export function isLabelKey(key: string): boolean {
  const slash = key.indexOf('/');
  return LABEL_NAME.test(key.slice(slash + 1)) && (slash === -1 || isSubdomain(key.slice(0, slash)));
}

export function isLabelValue(value: unknown): boolean {
  return value === '' || (typeof value === 'string' && LABEL_NAME.test(value));
}

function* metadataProblems(metadata: Metadata, before?: Metadata): Iterable<string> {
  if (!isSubdomain(metadata.name)) yield 'metadata.name: must be a lowercase RFC 1123 subdomain';
  for (const [key, value] of Object.entries(metadata.labels ?? {})) {
    if (!isLabelKey(key) || !isLabelValue(value)) yield `metadata.labels: Invalid value: "${key}": "${value}"`;
  }
  for (const [key, value] of Object.entries(metadata.annotations ?? {})) {
    if (!isLabelKey(key.toLowerCase()) || typeof value !== 'string') yield `metadata.annotations: Invalid: "${key}"`;
  }
  if (before?.deletionTimestamp && metadata.finalizers?.some((name) => !before.finalizers?.includes(name))) {
    yield 'metadata.finalizers: Forbidden: no new finalizers can be added if the object is being deleted';
  }
}

function* nodeProblems({ spec }: Node, before?: Node): Iterable<string> {
  if (before?.spec.providerID && spec.providerID !== before.spec.providerID) {
    yield 'spec.providerID: Forbidden: node updates may not change providerID except from "" to valid';
  }
  const seen = new Set<string>();
  for (const taint of spec.taints ?? []) {
    const isValid = taintSchema.safeParse(taint).success && isLabelKey(taint.key) && isLabelValue(taint.value ?? '');
    if (!isValid) yield `spec.taints: Invalid value: ${JSON.stringify(taint)}`;
    const pair = `${taint.key}:${taint.effect}`;
    if (seen.has(pair)) yield 'spec.taints: Duplicate value: taints must be unique by key and effect pair';
    seen.add(pair);
  }
}

function* podSpecProblems(spec: PodSpec | undefined, path: string): Iterable<string> {
  if (!spec?.containers?.length) yield `${path}.containers: Required value`;
  for (const { resources } of [...(spec?.containers ?? []), ...(spec?.initContainers ?? [])]) {
    const lists = [resources?.requests ?? {}, resources?.limits ?? {}];
    if (lists.some((list) => !resourceListSchema.safeParse(list).success)) yield `${path}: a quantity is not valid`;
  }
}

function* podProblems({ spec }: Pod, before?: Pod): Iterable<string> {
  yield* podSpecProblems(spec, 'spec');
  if (!before) return;
  for (const field of Object.keys({ ...before.spec, ...spec }) as (keyof PodSpec)[]) {
    if (MUTABLE_POD_FIELDS.has(field) || isDeepStrictEqual(spec[field], before.spec[field])) continue;
    yield `spec.${field}: Forbidden: pod updates may not change this field`;
  }
}

function* leaseProblems({ spec }: Stored<Record<string, unknown> | undefined>): Iterable<string> {
  for (const field of ['acquireTime', 'renewTime']) {
    if (spec?.[field] && !MICRO_TIME.test(String(spec[field]))) yield `spec.${field}: must have six decimal places`;
  }
}

/** Why the API server would refuse to store `object`, in place of `before` if there is one. */
export function* problemsOf(kind: ResourceKind, object: Stored, before?: Stored): Iterable<string> {
  if (object.metadata !== before?.metadata) yield* metadataProblems(object.metadata, before?.metadata);
  if (before && object.spec === before.spec) return;
  if (kind === Kinds.node) yield* nodeProblems(object as Node, before as Node | undefined);
  if (kind === Kinds.pod) yield* podProblems(object as Pod, before as Pod | undefined);
  if (kind === Kinds.lease) yield* leaseProblems(object as Stored<undefined>);
  if (WORKLOADS.has(kind.kind)) {
    const { spec } = object as Partial<Workload>;
    const replicas = spec?.replicas ?? 1;
    if (!Number.isInteger(replicas) || replicas < 0) yield 'spec.replicas: must be a whole number of 0 or more';
    yield* podSpecProblems(spec?.template?.spec, 'spec.template.spec');
  }
}
