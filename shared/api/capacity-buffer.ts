import { z } from 'zod';
import { conditionSchema } from './core/meta.ts';
import { celRules, ignoringNulls, manifestMetaSchema } from './manifest-fields.ts';
import { quantitySchema } from './quantity.ts';

export const ACTIVE_CAPACITY = 'buffer.x-k8s.io/active-capacity';

const ONE_SOURCE = 'needs exactly one of podTemplateRef and scalableRef';
const NO_COUNT = 'needs replicas or limits with a podTemplateRef';
const INT32 = 2 ** 31 - 1;

const templateRefSchema = z.strictObject({ name: z.string().min(1).describe("The PodTemplate's name.") });

const specSchema = z
  .strictObject({
    provisioningStrategy: z.string().optional().describe(`Joiner serves ${ACTIVE_CAPACITY}, the default.`),
    podTemplateRef: templateRefSchema.optional().describe('A PodTemplate in this namespace: the pod to keep room for.'),
    scalableRef: z
      .strictObject({
        apiGroup: z.string().optional().describe('apps.'),
        kind: z.string().min(1).describe('Deployment or StatefulSet.'),
        name: z.string().min(1).describe("The workload's name."),
      })
      .optional()
      .describe('A workload in this namespace, for whose pods room is kept.'),
    replicas: z.int().min(0).max(INT32).optional().describe('Keep room for this many pods.'),
    percentage: z
      .int()
      .min(0)
      .max(INT32)
      .optional()
      .describe("Or for this share of the workload's replicas, if that is more."),
    limits: z
      .record(z.string(), quantitySchema)
      .optional()
      .describe('The most that those pods may request in all. Given alone, room is kept for as many as fit in it.'),
  })
  .refine((spec) => (spec.podTemplateRef === undefined) !== (spec.scalableRef === undefined), { error: ONE_SOURCE })
  .refine((spec) => !spec.podTemplateRef || spec.replicas !== undefined || spec.limits !== undefined, {
    error: NO_COUNT,
  })
  .meta(
    celRules(
      { rule: 'has(self.podTemplateRef) != has(self.scalableRef)', message: ONE_SOURCE },
      { rule: '!has(self.podTemplateRef) || has(self.replicas) || has(self.limits)', message: NO_COUNT },
    ),
  );

const statusSchema = z.object({
  replicas: z.int().optional().describe('How many pods room is wanted for.'),
  podTemplateRef: templateRefSchema.optional().describe('The PodTemplate that was read.'),
  podTemplateGeneration: z.int().optional().describe('Its generation.'),
  provisioningStrategy: z.string().optional().describe('The strategy in use.'),
  conditions: z.array(conditionSchema).optional().describe('Provisioning says whether the room is there.'),
});

export const capacityBufferSchema = z
  .object({
    apiVersion: z.enum(['autoscaling.x-k8s.io/v1beta1', 'autoscaling.x-k8s.io/v1alpha1']),
    kind: z.literal('CapacityBuffer'),
    metadata: manifestMetaSchema,
    spec: ignoringNulls(specSchema.describe('The room to keep.')),
    status: ignoringNulls(statusSchema.describe('How much of it there is.')).optional(),
  })
  .describe('Spare room on running nodes, so that new pods need not wait for a VM.');
export type CapacityBuffer = z.infer<typeof capacityBufferSchema>;
