import { z } from 'zod';
import { labelSelectorSchema } from './affinity.ts';
import { identitySchema, labelsSchema, optional, optionalList } from './fields.ts';
import { podTemplateSchema } from './pod.ts';

export const daemonSetSchema = z.object({ metadata: identitySchema, spec: z.object({ template: podTemplateSchema }) });

/** A number of pods, or a percentage of them. */
const podAmountSchema = z.union([z.int(), z.string()]);

/** What a Deployment or a StatefulSet says of how many pods it wants, and how many it can spare. */
export const replicaSpecSchema = z.object({
  replicas: optional(z.int()),
  minReadySeconds: optional(z.int()),
  selector: optional(labelSelectorSchema),
  strategy: optional(
    z.object({
      type: optional(z.string()),
      rollingUpdate: optional(
        z.object({ maxSurge: optional(podAmountSchema), maxUnavailable: optional(podAmountSchema) }),
      ),
    }),
  ),
  updateStrategy: optional(
    z.object({ rollingUpdate: optional(z.object({ maxUnavailable: optional(podAmountSchema) })) }),
  ),
});
export type ReplicaSpec = z.infer<typeof replicaSpecSchema>;

export const deploymentProgressSchema = z.object({
  spec: z.object({ paused: optional(z.boolean()), strategy: replicaSpecSchema.shape.strategy }),
  status: optional(
    z.object({
      replicas: optional(z.int()),
      updatedReplicas: optional(z.int()),
      conditions: optionalList(z.object({ type: z.string(), status: z.string() })),
    }),
  ),
});

export const statefulSetProgressSchema = z.object({
  spec: z.object({
    replicas: optional(z.int()),
    updateStrategy: optional(
      z.object({ type: optional(z.string()), rollingUpdate: optional(z.object({ partition: optional(z.int()) })) }),
    ),
  }),
  status: optional(
    z.object({
      currentRevision: optional(z.string()),
      updateRevision: optional(z.string()),
      updatedReplicas: optional(z.int()),
    }),
  ),
});

export const podDisruptionBudgetSchema = z.object({
  metadata: identitySchema,
  spec: z.object({
    selector: optional(labelSelectorSchema),
    minAvailable: optional(podAmountSchema),
    maxUnavailable: optional(podAmountSchema),
    unhealthyPodEvictionPolicy: optional(z.string()),
  }),
  status: optional(
    z.object({
      disruptionsAllowed: optional(z.int()),
      currentHealthy: optional(z.int()),
      desiredHealthy: optional(z.int()),
    }),
  ),
});

export const namespaceSchema = z.object({ metadata: identitySchema.extend({ labels: optional(labelsSchema) }) });

export const priorityClassSchema = z.object({ metadata: identitySchema, value: z.int() });
