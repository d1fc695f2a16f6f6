import { z } from 'zod';

export const stringMapSchema = z.record(z.string(), z.string());

export const ownerReferenceSchema = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  name: z.string(),
  uid: z.string().optional(),
  controller: z.boolean().optional(),
});

export const objectMetaSchema = z.object({
  name: z.string().min(1),
  namespace: z.string().optional(),
  uid: z.string().optional(),
  resourceVersion: z.string().optional(),
  generation: z.number().optional(),
  creationTimestamp: z.string().nullish(),
  deletionTimestamp: z.string().nullish(),
  labels: stringMapSchema.optional(),
  annotations: stringMapSchema.optional(),
  finalizers: z.array(z.string()).optional(),
  ownerReferences: z.array(ownerReferenceSchema).optional(),
});
export type ObjectMeta = z.infer<typeof objectMetaSchema>;

export const conditionSchema = z.object({
  type: z.string().describe('What the condition is about, such as Ready.'),
  status: z.enum(['True', 'False', 'Unknown']).describe('Whether it holds.'),
  reason: z.string().optional().describe('The cause, as one word for programs.'),
  message: z.string().optional().describe('The cause, for people.'),
  lastTransitionTime: z.string().nullish().describe('When the status last changed.'),
  observedGeneration: z.number().optional().describe("The object's generation when the condition was set."),
});
export type Condition = z.infer<typeof conditionSchema>;

export const taintSchema = z.object({
  key: z.string().min(1),
  value: z.string().optional(),
  effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']),
  // Kept, because a patch replaces the whole list and must not reset the times of others' taints.
  timeAdded: z.string().nullish(),
});
export type Taint = z.infer<typeof taintSchema>;
