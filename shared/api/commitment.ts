import { z } from 'zod';
import { conditionSchema } from './core/meta.ts';
import { celRules, ignoringNulls, manifestMetaSchema } from './manifest-fields.ts';

const ONE_KIND = 'needs exactly one of reservation and savingsPlan';
const MOST = 1_000_000;

export const TERMS = ['P1Y', 'P3Y'] as const;
export type Term = (typeof TERMS)[number];

const reservationSchema = z.strictObject({
  size: z
    .string()
    .max(100, { abort: true })
    .regex(/^[Ss]tandard_[A-Za-z]+[0-9][A-Za-z0-9_-]*$/, 'must be a VM size, such as Standard_D8s_v5')
    .describe('The reserved VM size.'),
  quantity: z.int().min(1).max(MOST).describe('How many of the reserved instances are for this cluster.'),
  flexible: z.boolean().optional().describe('Instance size flexibility: other sizes of the series use it too.'),
  perHour: z.number().min(0).max(MOST).optional().describe('What you pay an hour for that quantity. For reports only.'),
});

const savingsPlanSchema = z.strictObject({
  perHour: z.number().min(0.001).max(MOST).describe('How much of the hourly commitment is for this cluster, in USD.'),
  term: z.enum(TERMS).describe('One year or three, which decides the rates.'),
});

const specSchema = z
  .strictObject({
    reservation: reservationSchema.optional().describe('Reserved VM instances.'),
    savingsPlan: savingsPlanSchema.optional().describe('A savings plan for compute.'),
    expires: z.iso
      .datetime({ offset: true, error: 'must be a time such as 2028-06-30T00:00:00Z' })
      .optional()
      .describe('From this time it counts for nothing.'),
  })
  .refine((spec) => (spec.reservation === undefined) !== (spec.savingsPlan === undefined), { error: ONE_KIND })
  .meta(celRules({ rule: 'has(self.reservation) != has(self.savingsPlan)', message: ONE_KIND }));

const statusSchema = z.object({
  used: z.string().optional().describe('Reserved instances, or USD an hour, that the nodes use now.'),
  utilization: z.string().optional().describe('The same, as a percentage.'),
  conditions: z.array(conditionSchema).optional().describe('Ready says whether nodes can use it.'),
});

export const commitmentSchema = z
  .object({
    apiVersion: z.literal('joiner.dev/v1alpha1'),
    kind: z.literal('Commitment'),
    metadata: manifestMetaSchema,
    spec: ignoringNulls(specSchema.describe('What is prepaid.')),
    status: ignoringNulls(statusSchema.describe('How much of it is used.')).optional(),
  })
  .describe("This cluster's share of a reservation or a savings plan. What is prepaid is used first.");
export type Commitment = z.infer<typeof commitmentSchema>;
