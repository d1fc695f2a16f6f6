import { z } from 'zod';
import { conditionSchema } from './core/meta.ts';
import { durationOrNeverSchema, durationSchema } from './duration.ts';
import {
  celRules,
  ignoringNulls,
  labelKeySchema,
  labelValueSchema,
  manifestMetaSchema,
  unquoted,
} from './manifest-fields.ts';
import { resourceListSchema } from './quantity.ts';
import { requirementsSchema } from './requirements.ts';

const taintsSchema = z.array(
  z.strictObject({
    key: labelKeySchema,
    value: unquoted(labelValueSchema).optional(),
    effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']),
    timeAdded: z.string().optional(),
  }),
);

const fixedName = z
  .string()
  .min(1)
  .max(253)
  .meta(celRules({ rule: 'self == oldSelf', message: 'cannot be changed' }));

/** What a NodeClaim shares with its pool's template. */
export const claimTemplateFields = {
  nodeClassRef: z.strictObject({ group: fixedName, kind: fixedName, name: z.string().min(1).max(253) }),
  taints: taintsSchema.optional(),
  startupTaints: taintsSchema.optional().describe('Taints that something else removes once the node is ready.'),
  expireAfter: durationOrNeverSchema.default('720h').describe('How long a node lives, or Never.'),
  terminationGracePeriod: durationSchema.optional().describe('How long a drain may take before pods are deleted.'),
};

export const nodeClaimSchema = z
  .object({
    apiVersion: z.literal('karpenter.sh/v1'),
    kind: z.literal('NodeClaim'),
    metadata: manifestMetaSchema,
    spec: ignoringNulls(
      z
        .strictObject({
          ...claimTemplateFields,
          // Nothing replaces the node of a NodeClaim that a user wrote.
          expireAfter: durationOrNeverSchema.default('Never').describe('How long the node lives, or Never.'),
          requirements: requirementsSchema,
          resources: z.strictObject({ requests: resourceListSchema.optional() }).optional(),
        })
        .meta(celRules({ rule: 'self == oldSelf', message: 'spec cannot be changed' })),
    ),
    status: ignoringNulls(
      z.object({
        nodeName: z.string().optional(),
        providerID: z.string().optional(),
        imageID: z.string().optional(),
        capacity: resourceListSchema.optional(),
        allocatable: resourceListSchema.optional(),
        lastPodEventTime: z.string().optional(),
        pricePerHour: z.string().optional().describe('USD per hour, as a decimal in text.'),
        conditions: z.array(conditionSchema).optional(),
      }),
    ).optional(),
  })
  .describe('One node that Joiner has decided to buy.');
export type NodeClaim = z.infer<typeof nodeClaimSchema>;
