import { z } from 'zod';
import { Annotation } from '../labels.ts';
import { affinitySchema, topologySpreadSchema } from './affinity.ts';
import {
  identitySchema,
  labelsSchema,
  optional,
  optionalList,
  requestListSchema,
  textSchema,
  timeSchema,
} from './fields.ts';
import { ownerReferenceSchema } from './meta.ts';
import { claimTemplateSchema } from './storage.ts';

// These schemas are an allow-list: parsing drops environments, commands, images and all other annotations.

export const DELETION_COST_ANNOTATION = 'controller.kubernetes.io/pod-deletion-cost';

const switchSchema = z.union([z.string(), z.boolean(), z.number()]).transform(String);

const annotationsSchema = z.object({
  [Annotation.doNotDisrupt]: optional(switchSchema),
  [Annotation.safeToEvict]: optional(switchSchema),
  [Annotation.releasedFrom]: optional(z.string()),
  [Annotation.groupName]: optional(switchSchema),
  [Annotation.volcanoGroupName]: optional(switchSchema),
  [Annotation.consumesRequest]: optional(switchSchema),
  [Annotation.consumesRequestBeta]: optional(switchSchema),
  [DELETION_COST_ANNOTATION]: optional(switchSchema),
  [Annotation.deletionCost]: optional(switchSchema),
});

/** It has a `pod-deletion-cost`, and not the one that Joiner gave it. */
export function hasOwnersDeletionCost(annotations: z.infer<typeof annotationsSchema> = {}): boolean {
  const cost = annotations[DELETION_COST_ANNOTATION];
  return cost !== undefined && cost !== annotations[Annotation.deletionCost];
}

const resourcesSchema = z.object({ requests: optional(requestListSchema), limits: optional(requestListSchema) });

const containerSchema = z.object({
  name: optional(textSchema),
  resources: optional(resourcesSchema),
  restartPolicy: optional(z.string()),
  ports: optionalList(
    z.object({
      containerPort: optional(z.int()),
      hostPort: optional(z.int()),
      hostIP: optional(z.string()),
      protocol: optional(z.string()),
    }),
  ),
});
export type Container = z.infer<typeof containerSchema>;

const tolerationSchema = z.object({
  key: optional(textSchema),
  operator: optional(z.enum(['', 'Equal', 'Exists', 'Gt', 'Lt'])),
  value: optional(textSchema),
  effect: optional(z.enum(['', 'NoSchedule', 'PreferNoSchedule', 'NoExecute'])),
  tolerationSeconds: optional(z.number()),
});

const volumeSchema = z.object({
  name: textSchema,
  persistentVolumeClaim: optional(z.object({ claimName: textSchema })),
  ephemeral: optional(z.object({ volumeClaimTemplate: optional(claimTemplateSchema) })),
  azureDisk: optional(z.object({})),
});
export type Volume = z.infer<typeof volumeSchema>;

/** The PersistentVolumeClaim that the pod's volume uses. An ephemeral volume's is named after both. */
export function claimNameOf({ name, persistentVolumeClaim, ephemeral }: Volume, podName: string): string | undefined {
  return ephemeral ? `${podName}-${name}` : persistentVolumeClaim?.claimName;
}

export const podSpecSchema = z.object({
  nodeName: optional(textSchema),
  schedulerName: optional(textSchema),
  containers: z.array(containerSchema),
  initContainers: optionalList(containerSchema),
  resources: optional(resourcesSchema),
  overhead: optional(requestListSchema),
  hostNetwork: optional(z.boolean()),
  restartPolicy: optional(z.string()),
  nodeSelector: optional(labelsSchema),
  affinity: optional(affinitySchema),
  tolerations: optionalList(tolerationSchema),
  topologySpreadConstraints: optionalList(topologySpreadSchema),
  priority: optional(z.int()),
  priorityClassName: optional(textSchema),
  schedulingGates: optionalList(z.object({ name: z.string() })),
  resourceClaims: optionalList(
    z.object({
      name: z.string(),
      resourceClaimName: optional(textSchema),
      resourceClaimTemplateName: optional(textSchema),
    }),
  ),
  volumes: optionalList(volumeSchema),
  terminationGracePeriodSeconds: optional(z.number()),
});
export type PodSpec = z.infer<typeof podSpecSchema>;

const containerStatusSchema = z.object({
  name: z.string(),
  resources: optional(z.object({ requests: optional(requestListSchema) })),
  allocatedResources: optional(requestListSchema),
});

const podStatusSchema = z.object({
  phase: optional(z.string()),
  nominatedNodeName: optional(z.string()),
  startTime: optional(timeSchema),
  conditions: optionalList(
    z.object({
      type: z.string(),
      status: optional(z.string()),
      reason: optional(z.string()),
      lastTransitionTime: optional(timeSchema),
    }),
  ),
  containerStatuses: optionalList(containerStatusSchema),
  initContainerStatuses: optionalList(containerStatusSchema),
});
export type PodStatus = z.infer<typeof podStatusSchema>;

export const podTemplateSchema = z.object({
  metadata: optional(z.object({ labels: optional(labelsSchema), annotations: optional(annotationsSchema) })),
  spec: podSpecSchema,
});

export const podSchema = z.object({
  metadata: identitySchema.extend({
    resourceVersion: optional(z.string()),
    labels: optional(labelsSchema),
    annotations: optional(annotationsSchema),
    ownerReferences: optionalList(ownerReferenceSchema),
  }),
  spec: podSpecSchema,
  status: optional(podStatusSchema),
});
export type Pod = z.infer<typeof podSchema>;

/** The little that differs between the replicas of one workload. */
export const podStateSchema = z.object({
  metadata: identitySchema.extend({ annotations: optional(annotationsSchema) }),
  spec: podSpecSchema.pick({ nodeName: true, volumes: true }),
  status: optional(podStatusSchema.omit({ containerStatuses: true, initContainerStatuses: true })),
});
export type PodState = z.infer<typeof podStateSchema>;
