import { z } from 'zod';
import { namespaceOf, optional, optionalList, qualifiedName, textSchema } from '../../api/core/fields.ts';
import { type PodSpec, podTemplateSchema } from '../../api/core/pod.ts';
import { claimTemplateSchema } from '../../api/core/storage.ts';
import { TaintKey } from '../../api/labels.ts';
import { compiledWhenBusy } from '../../base/compiled.ts';
import type { PodShape, Toleration } from '../model/pod-shape.ts';
import type { VolumeSeeker } from './free-volumes.ts';
import type { Surroundings } from './pod-index.ts';
import { shapeFieldsOf, withId } from './shape-of.ts';
import {
  freeVolumesIn,
  resolveVolumes,
  type Storage,
  type VolumeUse,
  volumeUses,
  wantedVolume,
  wantedVolumes,
} from './volumes.ts';

/** A workload that has no pods yet. The templates are as Kubernetes spells them. */
export interface WorkloadTemplate {
  kind: string;
  namespace?: string;
  name: string;
  template: unknown;
  /** Saves parsing `template` again. */
  parsedTemplate?: ParsedTemplate;
  replicas: number;
  volumeClaimTemplates?: unknown;
}

const workloadSchema = z.object({
  namespace: optional(textSchema),
  name: textSchema.min(1),
  template: podTemplateSchema,
  replicas: z.int().nonnegative().default(0),
  volumeClaimTemplates: optionalList(claimTemplateSchema),
});
export type Workload = z.infer<typeof workloadSchema>;
export type ParsedTemplate = Workload['template'];

const besideTemplateSchema = workloadSchema.omit({ template: true });

export function readWorkload(given: WorkloadTemplate): Workload {
  const { parsedTemplate: template } = given;
  if (!template) return compiledWhenBusy(workloadSchema).parse(given);
  return Object.assign(compiledWhenBusy(besideTemplateSchema).parse(given), { template });
}

/** With an ordinal, claims that are made for each pod have their names. */
function volumeUsesOf(workload: Workload, ordinal?: number): VolumeUse[] {
  const { name, template, volumeClaimTemplates = [] } = workload;
  const [namespace, pod] = [namespaceOf(workload), ordinal === undefined ? undefined : `${name}-${ordinal}`];
  // A StatefulSet's claim template replaces the pod's volume of the same name.
  const own = template.spec.volumes?.filter(
    (volume) => !volumeClaimTemplates.some(({ metadata }) => metadata?.name === volume.name),
  );
  return [
    ...volumeUses(own, namespace, pod),
    ...volumeClaimTemplates.map(({ metadata, spec = {} }) => ({
      claim: pod && `${namespace}/${metadata?.name}-${pod}`,
      template: spec,
    })),
  ];
}

export function workloadShape(
  workload: Workload,
  around: Surroundings,
  { role = 'workload', ordinal }: { role?: PodShape['role']; ordinal?: number } = {},
): PodShape {
  const { name, namespace, template } = workload;
  const pod = { metadata: Object.assign({}, template.metadata, { name, namespace }), spec: template.spec };
  const fields = shapeFieldsOf(pod, { workload: qualifiedName(workload), role });
  const volumes = resolveVolumes(volumeUsesOf(workload, ordinal), around.storage, true);
  const priority = around.priorityOf(template.spec);
  const shape = withId(Object.assign(fields, volumes, { priority, blocked: fields.blocked ?? volumes.blocked }));
  return around.devices.withClaims(shape, template.spec.resourceClaims);
}

/** Replicas that are alike. They have an ordinal where each needs a free volume of its own. */
export interface Replicas {
  workload: Workload;
  ordinal?: number;
  count: number;
}

export function replicasOf(workload: Workload, storage: Storage): Replicas[] {
  const { replicas } = workload;
  if (!volumeUsesOf(workload).some((use) => use.template && wantedVolume(use, storage, true)))
    return replicas > 0 ? [{ workload, count: replicas }] : [];
  // The first that is sure to find none stands for the rest.
  const length = Math.min(replicas, freeVolumesIn(storage).length + 1);
  return Array.from({ length }, (_, ordinal) => ({
    workload,
    ordinal,
    count: ordinal === length - 1 ? replicas - ordinal : 1,
  }));
}

export function seekerOf({ workload, ordinal }: Replicas, storage: Storage): VolumeSeeker | undefined {
  const wanted = wantedVolumes(volumeUsesOf(workload, ordinal), storage, true);
  if (wanted.length === 0) return undefined;
  return { wanted, rules: shapeFieldsOf({ metadata: workload, spec: workload.template.spec }) };
}

function controllerTolerations(spec: PodSpec): Toleration[] {
  const conditions = ['disk-pressure', 'memory-pressure', 'pid-pressure', 'unschedulable'];
  if (spec.hostNetwork) conditions.push('network-unavailable');
  return [
    { key: TaintKey.notReady, operator: 'Exists', effect: 'NoExecute' },
    { key: TaintKey.unreachable, operator: 'Exists', effect: 'NoExecute' },
    ...conditions.map(
      (name): Toleration => ({ key: `node.kubernetes.io/${name}`, operator: 'Exists', effect: 'NoSchedule' }),
    ),
  ];
}

/** A live pod's requests show what admission has added to the template, such as a LimitRange's defaults. */
export function daemonShape(daemonSet: Workload, around: Surroundings, newestPod: PodShape | undefined): PodShape {
  const shape = workloadShape(daemonSet, around, { role: 'daemon' });
  return withId({
    ...shape,
    requests: newestPod?.requests ?? shape.requests,
    priority: newestPod?.priority ?? shape.priority,
    tolerations: [...(shape.tolerations ?? []), ...controllerTolerations(daemonSet.template.spec)],
  });
}
