import { z } from 'zod';
import { amountsSchema } from './resources.ts';

const identity = { namespace: z.string(), name: z.string(), uid: z.string().optional() };
const problemSchema = z.object({ code: z.string(), message: z.string() });

/** A CapacityBuffer, resolved to a number of placeholder pods. */
export const bufferViewSchema = z.object({
  ...identity,
  generation: z.number().optional(),
  /** One shape, or none. */
  pods: amountsSchema,
  template: z.object({ name: z.string(), generation: z.number().optional() }).optional(),
  problem: problemSchema.optional(),
});
export type BufferView = z.infer<typeof bufferViewSchema>;

/** Pods that are of use only together: a PodGroup that has not started, or a ProvisioningRequest. */
export const gangViewSchema = z.object({
  ...identity,
  /** As its shapes and claims name it. */
  title: z.string(),
  source: z.enum(['podGroup', 'volcanoPodGroup', 'provisioningRequest']),
  since: z.number(),
  /** Those that wait. A request's are placeholders. */
  pods: amountsSchema,
  /** How many more pods must have a node. */
  needed: z.int(),
  problem: problemSchema.optional(),
  request: z
    .object({
      /** It asks only whether there is room. */
      onlyChecks: z.boolean(),
      noRetry: z.boolean(),
      validUntil: z.number(),
      provisionedAt: z.number().optional(),
    })
    .optional(),
});
export type GangView = z.infer<typeof gangViewSchema>;
