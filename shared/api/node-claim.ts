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
    key: labelKeySchema.describe("The taint's key."),
    value: unquoted(labelValueSchema).optional().describe("The taint's value."),
    effect: z
      .enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute'])
      .describe('What becomes of pods that do not tolerate it.'),
    timeAdded: z.string().optional().describe('Accepted, as on a Node, and not used.'),
  }),
);

const fixedName = z
  .string()
  .min(1)
  .max(253)
  .meta(celRules({ rule: 'self == oldSelf', message: 'cannot be changed' }));

/** What a NodeClaim shares with its pool's template. */
export const claimTemplateFields = {
  nodeClassRef: z
    .strictObject({
      group: fixedName.describe('karpenter.azure.com or joiner.dev.'),
      kind: fixedName.describe('AKSNodeClass or VMNodeClass.'),
      name: z.string().min(1).max(253).describe("The class's name."),
    })
    .describe('The AKSNodeClass or VMNodeClass that says how the node is built.'),
  taints: taintsSchema.optional().describe('Taints for the node. It is bought only for pods that tolerate them.'),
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
          requirements: requirementsSchema.describe(
            'The sizes, zones and capacity types that the node may have, by label.',
          ),
          resources: z
            .strictObject({
              requests: resourceListSchema
                .optional()
                .describe("With its DaemonSets' requests. `storage` asks for an OS disk of that size."),
            })
            .optional()
            .describe('What the node must have room for.'),
        })
        .meta(celRules({ rule: 'self == oldSelf', message: 'spec cannot be changed' })),
    ).describe('What the node must be. It cannot be changed.'),
    status: ignoringNulls(
      z.object({
        nodeName: z.string().optional().describe('The name of its Node and its VM.'),
        providerID: z.string().optional().describe("Its VM's ID, as on its Node."),
        imageID: z.string().optional().describe('The image that its VM booted.'),
        capacity: resourceListSchema.optional().describe('All that the node has.'),
        allocatable: resourceListSchema.optional().describe('What the node has for pods, once it has joined.'),
        lastPodEventTime: z
          .string()
          .optional()
          .describe('When a pod last came or went, as of the last change to Consolidatable.'),
        pricePerHour: z.string().optional().describe('USD per hour, as a decimal in text.'),
        conditions: z
          .array(conditionSchema)
          .optional()
          .describe('How far its launch or its removal has come, and what keeps it.'),
      }),
    )
      .optional()
      .describe('The node as it is.'),
  })
  .describe('One node that Joiner has decided to buy.');
export type NodeClaim = z.infer<typeof nodeClaimSchema>;
