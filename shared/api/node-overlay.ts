import { z } from 'zod';
import { conditionSchema } from './core/meta.ts';
import { celRules, ignoringNulls, manifestMetaSchema, userMap } from './manifest-fields.ts';
import { resourceListSchema } from './quantity.ts';
import { requirementsSchema } from './requirements.ts';

const BUILT_IN_RESOURCES = ['cpu', 'memory', 'ephemeral-storage', 'pods'];
const ONE_PRICE = 'price and priceAdjustment cannot both be set';
const EXTENDED_ONLY = 'capacity adds extended resources only';

const priceSchema = z.preprocess(
  (value) => (typeof value === 'number' ? String(value) : value),
  z.string().regex(/^[0-9]+(\.[0-9]+)?$/, 'must be USD per hour, such as "0.25"'),
);

// YAML reads +0.1 as 0.1, so a number stands for its signed text.
const adjustmentSchema = z.preprocess(
  (value) => (typeof value === 'number' ? `${value < 0 ? '' : '+'}${value}` : value),
  z
    .string()
    .max(32, { abort: true })
    .regex(
      /^([+-][0-9]*\.?[0-9]+|\+[0-9]*\.?[0-9]+%|-[0-9]{1,2}(\.[0-9]+)?%|-100%)$/,
      'must be a signed amount or percentage, such as "+0.05" or "-30%", and no less than -100%',
    ),
);

const specSchema = z
  .strictObject({
    requirements: requirementsSchema.describe(
      "The offerings that it applies to, by well-known labels or a pool's own.",
    ),
    price: priceSchema.optional().describe('Replaces the price of matching offerings, in USD per hour.'),
    priceAdjustment: adjustmentSchema.optional().describe('Changes the price by a signed amount or percentage.'),
    capacity: userMap(resourceListSchema).optional().describe('Extended resources that matching sizes will have.'),
    weight: z.int().min(1).max(10_000).optional().describe('Of overlays that set the same thing, the heaviest wins.'),
  })
  .refine((spec) => spec.price === undefined || spec.priceAdjustment === undefined, {
    path: ['priceAdjustment'],
    error: ONE_PRICE,
  })
  .refine((spec) => BUILT_IN_RESOURCES.every((name) => spec.capacity?.[name] === undefined), {
    path: ['capacity'],
    error: EXTENDED_ONLY,
  })
  .refine((spec) => spec.requirements.every((requirement) => requirement.minValues === undefined), {
    path: ['requirements'],
    error: 'minValues has no meaning in an overlay',
  })
  .meta(
    celRules(
      { rule: '!has(self.price) || !has(self.priceAdjustment)', message: ONE_PRICE },
      {
        rule: `!has(self.capacity) || ${JSON.stringify(BUILT_IN_RESOURCES)}.all(name, !(name in self.capacity))`,
        message: EXTENDED_ONLY,
      },
    ),
  );

export const nodeOverlaySchema = z
  .object({
    apiVersion: z.literal('karpenter.sh/v1alpha1'),
    kind: z.literal('NodeOverlay'),
    metadata: manifestMetaSchema,
    spec: ignoringNulls(specSchema).describe('What to change, and for which offerings.'),
    status: ignoringNulls(
      z.object({ conditions: z.array(conditionSchema).optional().describe('Whether it is Ready, and if not, why.') }),
    )
      .optional()
      .describe('Whether it is in effect.'),
  })
  .describe('Your own prices and extended resources for some offerings.');
export type NodeOverlay = z.infer<typeof nodeOverlaySchema>;
