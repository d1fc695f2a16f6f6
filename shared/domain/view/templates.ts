import { z } from 'zod';
import { namespaceOf, optional, optionalList, qualifiedName, textSchema } from '../../api/core/fields.ts';
import { type PodSpec, podTemplateSchema } from '../../api/core/pod.ts';
import { claimTemplateSchema } from '../../api/core/storage.ts';
import { TaintKey } from '../../api/labels.ts';
import type { PodShape, Toleration } from '../model/pod-shape.ts';
import type { Surroundings } from './pod-index.ts';
import { shapeFieldsOf, withId } from './shape-of.ts';
import { resolveVolumes, volumeUses } from './volumes.ts';

/** A workload that has no pods yet. The templates are as Kubernetes spells them. */
export interface WorkloadTemplate {
  kind: string;
  namespace?: string;
  name: string;
  template: unknown;
  replicas: number;
  volumeClaimTemplates?: unknown;
}

export const workloadSchema = z.object({
  namespace: optional(textSchema),
  name: textSchema.min(1),
  template: podTemplateSchema,
  replicas: z.int().nonnegative().default(0),
  volumeClaimTemplates: optionalList(claimTemplateSchema),
});
export type Workload = z.infer<typeof workloadSchema>;

export function workloadShape(workload: Workload, around: Surroundings, role: PodShape['role'] = 'workload'): PodShape {
  const { name, namespace, template, volumeClaimTemplates = [] } = workload;
  const pod = { metadata: Object.assign({}, template.metadata, { name, namespace }), spec: template.spec };
  const fields = shapeFieldsOf(pod, { workload: qualifiedName(workload), role });
  // A StatefulSet's claim template replaces the pod's volume of the same name.
  const own = template.spec.volumes?.filter(
    (volume) => !volumeClaimTemplates.some(({ metadata }) => metadata?.name === volume.name),
  );
  const uses = [
    ...volumeUses(own, namespaceOf(workload)),
    ...volumeClaimTemplates.map(({ spec }) => ({ template: spec ?? {} })),
  ];
  const volumes = resolveVolumes(uses, around.storage, true);
  const priority = around.priorityOf(template.spec);
  const shape = withId(Object.assign(fields, volumes, { priority, blocked: fields.blocked ?? volumes.blocked }));
  return around.devices.withClaims(shape, template.spec.resourceClaims);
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
  const shape = workloadShape(daemonSet, around, 'daemon');
  return withId({
    ...shape,
    requests: newestPod?.requests ?? shape.requests,
    priority: newestPod?.priority ?? shape.priority,
    tolerations: [...(shape.tolerations ?? []), ...controllerTolerations(daemonSet.template.spec)],
  });
}
