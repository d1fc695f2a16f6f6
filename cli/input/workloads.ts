import type { ObjectMeta } from '../../shared/api/core/meta.ts';
import { QUEUE_LABEL } from '../../shared/api/gangs.ts';
import type { ParsedTemplate } from '../../shared/domain/view/templates.ts';
import type { KubeObject } from '../../shared/ports/kubernetes.ts';
import { countOf } from '../output.ts';
import type { Admission, RawPodSpec } from './admission.ts';
import { Known } from './known-kinds.ts';
import { type Entry, type ObjectSet, titleOf } from './object-set.ts';
import { valueAt } from './source.ts';
import type { JobSpec } from './workload-schemas.ts';

interface RawPodTemplate {
  metadata?: { labels?: Record<string, string> };
  spec: RawPodSpec;
}

/** A controller, as the pods that it would have to make. */
export interface Workload {
  kind: string;
  namespace: string;
  name: string;
  /** Without the pods that the input shows running on its Nodes. */
  count: number;
  /** Those pods, as they are among the objects. */
  runningPods: KubeObject[];
  /** After admission. */
  template: RawPodTemplate;
  /** The same as its schema gave it, if admission has changed nothing. */
  parsedTemplate?: ParsedTemplate;
  /** A Job that waits for Kueue to admit it. */
  isQueued?: true;
  /** A StatefulSet's, with the ordinal of its first pod. */
  claimTemplates?: { templates: KubeObject[]; firstOrdinal: number };
}

export interface Settled {
  workloads: Workload[];
  /** The workloads' objects, DaemonSets, and the Pods that no workload here stands for. */
  objects: KubeObject[];
  notices: string[];
}

interface Controller {
  entry: Entry<{ metadata: ObjectMeta }>;
  /** Where the object holds `template`, and the field there that holds its count. */
  specPath: string[];
  countField: string;
  wanted: number;
  runningPods?: KubeObject[];
}

function podsOfJob({ suspend, parallelism, completions }: JobSpec, succeeded = 0): number {
  return suspend ? 0 : Math.max(0, Math.min(parallelism, (completions ?? Number.POSITIVE_INFINITY) - succeeded));
}

/** A manifest for Kueue is suspended only until it is admitted. One from a cluster, which has a status, still waits. */
function isSubmittedToQueue({
  metadata,
  status,
}: {
  metadata: ObjectMeta;
  status?: { conditions?: unknown };
}): boolean {
  return metadata.labels?.[QUEUE_LABEL] !== undefined && !status?.conditions;
}

function controllersIn(objects: ObjectSet): Map<string, Controller> {
  const autoscalers = new Map(
    objects.all(Known.autoscaler).map((entry) => {
      const { kind, name } = entry.data.spec.scaleTargetRef;
      return [titleOf(kind, { namespace: entry.data.metadata.namespace, name }), entry];
    }),
  );
  const replicated = [Known.deployment, Known.statefulSet, Known.replicaSet, Known.replicationController]
    .flatMap((kind) => objects.all(kind))
    .map((entry) => {
      const { replicas = 1 } = entry.data.spec;
      const autoscaler = autoscalers.get(entry.standsFor ?? titleOf(entry.kind.kind, entry.data.metadata));
      // KEDA starts a workload that has been scaled to zero, which a HorizontalPodAutoscaler leaves alone.
      const isScaled = replicas > 0 || autoscaler?.standsFor !== undefined;
      const wanted = isScaled ? Math.max(replicas, autoscaler?.data.spec.minReplicas ?? 0) : 0;
      return { entry, specPath: ['spec'], countField: 'replicas', wanted };
    });
  const jobs = objects.all(Known.job).map((entry) => {
    const { spec, status } = entry.data;
    const isOver = status?.conditions?.some(
      ({ type, status }) => /^(Complete|Failed)$/.test(type) && status === 'True',
    );
    return {
      entry,
      specPath: ['spec'],
      countField: 'parallelism',
      wanted: isOver
        ? 0
        : podsOfJob({ ...spec, suspend: spec.suspend && !isSubmittedToQueue(entry.data) }, status?.succeeded),
    };
  });
  const cronJobs = objects.all(Known.cronJob).map((entry) => {
    const wanted = entry.data.spec.suspend ? 0 : podsOfJob(entry.data.spec.jobTemplate.spec);
    return { entry, specPath: ['spec', 'jobTemplate', 'spec'], countField: 'parallelism', wanted };
  });
  const all: Controller[] = [...replicated, ...jobs, ...cronJobs];
  return new Map(
    all.map((controller) => [titleOf(controller.entry.kind.kind, controller.entry.data.metadata), controller]),
  );
}

function ownerOf(
  { namespace, labels, ownerReferences = [] }: ObjectMeta,
  controllers: Map<string, Controller>,
): Controller | undefined {
  const owner = ownerReferences.find((reference) => reference.controller) ?? ownerReferences[0];
  if (!owner) return undefined;
  const direct = controllers.get(titleOf(owner.kind, { namespace, name: owner.name }));
  if (direct) return direct;
  // `kubectl get deploy,pods` leaves out the ReplicaSet or Job between the two, whose name adds one word.
  const kind =
    owner.kind === 'ReplicaSet' && labels?.['pod-template-hash'] ? 'Deployment' : owner.kind === 'Job' && 'CronJob';
  return kind ? controllers.get(titleOf(kind, { namespace, name: owner.name.replace(/-[a-z0-9]+$/, '') })) : undefined;
}

/** Only a ReplicaSet or a Job can be another workload's, so a chain of owners has no loop. */
function parentOf({ entry }: Controller, controllers: Map<string, Controller>): Controller | undefined {
  const parent = ownerOf(entry.data.metadata, controllers);
  return /^(ReplicaSet<Deployment|Job<CronJob)$/.test(`${entry.kind.kind}<${parent?.entry.kind.kind}`)
    ? parent
    : undefined;
}

/** A copy, since an anchor may share any part of the original with other objects. */
function withFieldsAt(value: unknown, [key, ...rest]: string[], fields: object): object {
  const changes = key === undefined ? fields : { [key]: withFieldsAt(valueAt(value, [key]), rest, fields) };
  return { ...(value as object), ...changes };
}

function admittedTemplate(object: KubeObject, specPath: string[], admission: Admission): RawPodTemplate {
  const template = valueAt(object, [...specPath, 'template']) as RawPodTemplate;
  return { ...template, spec: admission.admit(template.spec, object.metadata.namespace) };
}

function unchangedTemplate({ entry, specPath }: Controller, admitted: RawPodTemplate): ParsedTemplate | undefined {
  const path = [...specPath, 'template'];
  const written = valueAt(entry.object, [...path, 'spec']) as Record<string, unknown>;
  const isUnchanged = Object.entries(admitted.spec).every(([field, value]) => value === written[field]);
  return isUnchanged ? (valueAt(entry.data, path) as ParsedTemplate) : undefined;
}

/** Keeps the Pods that count by themselves, and takes those that run on the input's Nodes off their workloads. */
function settlePods(
  objects: ObjectSet,
  controllers: Map<string, Controller>,
  admission: Admission,
  settled: Settled,
): void {
  let unbound = 0;
  const absentDaemonSets = new Set<string>();
  for (const { object, data } of objects.all(Known.pod)) {
    const { metadata } = data;
    if (/^(Succeeded|Failed)$/.test(String(valueAt(object, ['status', 'phase'])))) continue;
    const { nodeName, ...spec } = object.spec as RawPodSpec;
    const owner = ownerOf(metadata, controllers);
    const root = owner && (parentOf(owner, controllers) ?? owner);
    // A pod with a UID came from a cluster, which has admitted it.
    const admitted = metadata.uid ? spec : admission.admit(spec, metadata.namespace);
    if (nodeName && objects.get(Known.node, nodeName)) {
      const running = metadata.uid ? object : { ...object, spec: { ...admitted, nodeName } };
      if (root && !metadata.deletionTimestamp) {
        root.runningPods ??= [];
        root.runningPods.push(running);
      }
      settled.objects.push(running);
      continue;
    }
    const resident = metadata.ownerReferences?.find(({ kind }) => kind === 'DaemonSet' || kind === 'Node');
    if (resident?.kind === 'DaemonSet' && !objects.get(Known.daemonSet, resident.name, metadata.namespace))
      absentDaemonSets.add(`${metadata.namespace}/${resident.name}`);
    if (nodeName && !resident && !metadata.deletionTimestamp) unbound++;
    if (root || resident || metadata.deletionTimestamp) continue;
    const { status: _, ...pending } = object;
    settled.objects.push({ ...pending, spec: admitted });
  }
  if (unbound > 0)
    settled.notices.push(`The input lacks the Nodes of ${countOf(unbound, 'pod')}, so they are planned anew.`);
  if (absentDaemonSets.size > 0) {
    settled.notices.push(
      `The input has pods of ${countOf(absentDaemonSets.size, 'DaemonSet')} that it lacks. Add the DaemonSets, so that new nodes keep room for them.`,
    );
  }
}

/** Makes every pod count once, however many of a Deployment, its ReplicaSets and its Pods the input holds. */
export function settleWorkloads(objects: ObjectSet, admission: Admission): Settled {
  const settled: Settled = { workloads: [], objects: [], notices: [] };
  const controllers = controllersIn(objects);
  for (const { object } of objects.all(Known.daemonSet)) {
    settled.objects.push(
      withFieldsAt(object, ['spec'], { template: admittedTemplate(object, ['spec'], admission) }) as KubeObject,
    );
  }
  for (const controller of controllers.values()) {
    const parent = parentOf(controller, controllers);
    // A suspended CronJob starts no new run, but the one that it has started goes on.
    if (parent?.entry.kind.kind === Known.cronJob.kind) parent.wanted = Math.max(parent.wanted, controller.wanted);
  }
  settlePods(objects, controllers, admission, settled);
  const suspended = objects.all(Known.job).filter(({ data }) => data.spec.suspend && !isSubmittedToQueue(data));
  const queued = new Set<unknown>(
    objects.all(Known.job).filter(({ data }) => data.spec.suspend && isSubmittedToQueue(data)),
  );
  if (suspended.length > 0) {
    const names = suspended.map(({ data }) => titleOf(Known.job.kind, data.metadata)).join(', ');
    settled.notices.push(`What is suspended counts for no pods: ${names}. To price one, remove its suspend.`);
  }
  for (const controller of controllers.values()) {
    if (parentOf(controller, controllers)) continue;
    const { entry, specPath, countField, runningPods = [] } = controller;
    const { object } = entry;
    const { name, namespace = 'default' } = object.metadata;
    const count = Math.max(0, controller.wanted - runningPods.length);
    const template = admittedTemplate(object, specPath, admission);
    const templates = valueAt(object, ['spec', 'volumeClaimTemplates']) as KubeObject[] | undefined;
    const firstOrdinal = Number(valueAt(object, ['spec', 'ordinals', 'start']) ?? 0);
    settled.workloads.push({
      kind: entry.kind.kind,
      namespace,
      name,
      count,
      runningPods,
      template,
      parsedTemplate: unchangedTemplate(controller, template),
      ...(queued.has(entry) && { isQueued: true }),
      ...(templates && { claimTemplates: { templates, firstOrdinal } }),
    });
    settled.objects.push(withFieldsAt(object, specPath, { template, [countField]: count }) as KubeObject);
  }
  return settled;
}
