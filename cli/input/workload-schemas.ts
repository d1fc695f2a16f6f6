import { z } from 'zod';
import { objectMetaSchema } from '../../shared/api/core/meta.ts';
import { podTemplateSchema } from '../../shared/api/core/pod.ts';
import { claimTemplateSchema } from '../../shared/api/core/storage.ts';
import { resourceListSchema } from '../../shared/api/quantity.ts';
import { Limits } from './limits.ts';

const count = z.int().nonnegative().max(Limits.pods, `is more than the limit of ${Limits.pods} pods`);

/** Deployments, ReplicaSets, ReplicationControllers and StatefulSets. */
export const replicatedSchema = z.object({
  metadata: objectMetaSchema,
  spec: z.object({
    replicas: count.optional(),
    template: podTemplateSchema,
    volumeClaimTemplates: z.array(claimTemplateSchema).optional(),
    ordinals: z.object({ start: z.int().nonnegative().optional() }).optional(),
  }),
});

export const podTemplateObjectSchema = z.object({ metadata: objectMetaSchema, template: podTemplateSchema });

const jobSpecSchema = z.object({
  parallelism: count.default(1),
  completions: z.int().nonnegative().optional(),
  suspend: z.boolean().optional(),
  template: podTemplateSchema,
});
export type JobSpec = z.infer<typeof jobSpecSchema>;

export const jobSchema = z.object({
  metadata: objectMetaSchema,
  spec: jobSpecSchema,
  status: z
    .object({
      succeeded: z.int().optional(),
      conditions: z.array(z.object({ type: z.string(), status: z.string() })).optional(),
    })
    .optional(),
});

export const cronJobSchema = z.object({
  metadata: objectMetaSchema,
  spec: z.object({ suspend: z.boolean().optional(), jobTemplate: z.object({ spec: jobSpecSchema }) }),
});

export const autoscalerSchema = z.object({
  metadata: objectMetaSchema,
  spec: z.object({
    scaleTargetRef: z.object({ kind: z.string(), name: z.string() }),
    minReplicas: count.default(1),
    maxReplicas: z.int().nonnegative().optional(),
  }),
});
export type Autoscaler = z.infer<typeof autoscalerSchema>;

export const priorityClassSchema = z.object({
  metadata: objectMetaSchema,
  value: z.int(),
  globalDefault: z.boolean().optional(),
});

export const runtimeClassSchema = z.object({
  metadata: objectMetaSchema,
  overhead: z.object({ podFixed: resourceListSchema.optional() }).optional(),
  scheduling: z
    .object({
      nodeSelector: z.record(z.string(), z.string()).optional(),
      tolerations: z.array(z.record(z.string(), z.unknown())).optional(),
    })
    .optional(),
});

const amounts = resourceListSchema.optional();

export const limitRangeSchema = z.object({
  metadata: objectMetaSchema,
  spec: z.object({
    limits: z.array(
      z.object({ type: z.string(), min: amounts, max: amounts, default: amounts, defaultRequest: amounts }),
    ),
  }),
});
