import { z } from 'zod';
import { labelSelectorSchema } from './affinity.ts';
import { identitySchema, labelsSchema, optional, optionalList } from './fields.ts';
import { podTemplateSchema } from './pod.ts';

export const daemonSetSchema = z.object({ metadata: identitySchema, spec: z.object({ template: podTemplateSchema }) });

export const deploymentProgressSchema = z.object({
  spec: z.object({ paused: optional(z.boolean()) }),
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
  spec: z.object({ selector: optional(labelSelectorSchema) }),
  status: optional(z.object({ disruptionsAllowed: optional(z.int()) })),
});

export const namespaceSchema = z.object({ metadata: identitySchema.extend({ labels: optional(labelsSchema) }) });

export const priorityClassSchema = z.object({ metadata: identitySchema, value: z.int() });
