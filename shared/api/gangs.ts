// What Joiner reads of the objects by which other projects ask for several pods at once.
import { z } from 'zod';
import {
  identitySchema,
  labelsSchema,
  namespaceOf,
  optional,
  optionalList,
  textSchema,
  timeSchema,
} from './core/fields.ts';
import type { Pod } from './core/pod.ts';
import { Annotation } from './labels.ts';

export const CHECK_CAPACITY = 'check-capacity.autoscaling.x-k8s.io';
export const ATOMIC_SCALE_UP = 'best-effort-atomic-scale-up.autoscaling.x-k8s.io';
/** On a Job that Kueue admits. */
export const QUEUE_LABEL = 'kueue.x-k8s.io/queue-name';
const POD_GROUP_LABEL = 'scheduling.x-k8s.io/pod-group';

/** Of scheduler-plugins or of Volcano. */
export const podGroupSchema = z.object({
  metadata: identitySchema,
  spec: optional(z.object({ minMember: optional(z.int().nonnegative()) })),
  status: optional(z.object({ phase: optional(z.string()), succeeded: optional(z.int()) })),
});

export const provisioningRequestSchema = z.object({
  metadata: identitySchema,
  spec: z.object({
    provisioningClassName: textSchema,
    podSets: z
      .array(z.object({ podTemplateRef: z.object({ name: textSchema }), count: z.int().min(1).max(1_000_000) }))
      .min(1)
      .max(32),
    parameters: optional(labelsSchema),
  }),
  status: optional(
    z.object({
      conditions: optionalList(
        z.object({ type: z.string(), status: z.string(), lastTransitionTime: optional(timeSchema) }),
      ),
    }),
  ),
});
export type ProvisioningRequest = z.infer<typeof provisioningRequestSchema>;

/** Such as `PodGroup ml/train`. */
export function gangName(
  kind: 'PodGroup' | 'ProvisioningRequest',
  metadata: { name: string; namespace?: string },
): string {
  return `${kind} ${namespaceOf(metadata)}/${metadata.name}`;
}

/** A pod that was admitted on a request belongs to that, whichever scheduler then places it. */
export function gangOf({ namespace, labels, annotations }: Pod['metadata']): string | undefined {
  const request = annotations?.[Annotation.consumesRequest] ?? annotations?.[Annotation.consumesRequestBeta];
  if (request) return gangName('ProvisioningRequest', { namespace, name: request });
  const group =
    labels?.[POD_GROUP_LABEL] ?? annotations?.[Annotation.groupName] ?? annotations?.[Annotation.volcanoGroupName];
  return group ? gangName('PodGroup', { namespace, name: group }) : undefined;
}
