import { z } from 'zod';
import { stringMapSchema, taintSchema } from '../api/core/meta.ts';
import { nodeClaimSchema } from '../api/node-claim.ts';
import { nodeOverlaySchema } from '../api/node-overlay.ts';
import { nodePoolSchema } from '../api/node-pool.ts';

export const CUT_FORMAT_VERSION = 1;

const amountsSchema = z.record(z.string(), z.number());

const selectorSchema = z.array(
  z.object({
    key: z.string(),
    operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist', 'Gt', 'Lt', 'Gte', 'Lte']),
    values: z.array(z.string()).optional(),
  }),
);

const policySchema = z.enum(['Honor', 'Ignore']);

const affinityTermsSchema = z.array(
  z.object({
    topologyKey: z.string(),
    selector: selectorSchema.optional(),
    namespaces: z.array(z.string()),
    namespaceSelector: selectorSchema.optional(),
    weight: z.number().optional(),
  }),
);

export const podShapeSchema = z.object({
  id: z.string(),
  namespace: z.string(),
  workload: z.string(),
  role: z.enum(['workload', 'daemon', 'static']),
  labels: stringMapSchema,
  requests: amountsSchema,
  priority: z.number(),
  deletionCost: z.number().optional(),
  nodeSelector: stringMapSchema.optional(),
  nodeTerms: z.array(selectorSchema).optional(),
  preferredNodeTerms: z.array(z.object({ weight: z.number(), requirements: selectorSchema })).optional(),
  tolerations: z
    .array(
      z.object({
        key: z.string().optional(),
        operator: z.enum(['Equal', 'Exists']).optional(),
        value: z.string().optional(),
        effect: taintSchema.shape.effect.optional(),
      }),
    )
    .optional(),
  hostPorts: z.array(z.object({ ip: z.string(), protocol: z.string(), port: z.number() })).optional(),
  spread: z
    .array(
      z.object({
        topologyKey: z.string(),
        maxSkew: z.number(),
        minDomains: z.number().optional(),
        whenUnsatisfiable: z.enum(['DoNotSchedule', 'ScheduleAnyway']),
        selector: selectorSchema.optional(),
        nodeAffinityPolicy: policySchema,
        nodeTaintsPolicy: policySchema,
      }),
    )
    .optional(),
  affinity: affinityTermsSchema.optional(),
  antiAffinity: affinityTermsSchema.optional(),
  volumeTerms: z.array(z.array(selectorSchema)).optional(),
  disks: z.number().optional(),
  blocked: z.string().optional(),
});

/** The part of a node that changes as pods come and go. */
const usageSchema = z.object({
  name: z.string(),
  pods: amountsSchema,
  terminatingPods: amountsSchema.optional(),
  lastPodEventAt: z.number(),
  protectedBy: z.object({ pod: z.string(), until: z.number() }).optional(),
});

const nodeViewSchema = usageSchema.extend({
  providerId: z.string().optional(),
  createdAt: z.number(),
  labels: stringMapSchema,
  taints: z.array(taintSchema),
  capacity: amountsSchema,
  allocatable: amountsSchema,
  conditions: z.array(z.object({ type: z.string(), status: z.enum(['True', 'False', 'Unknown']), since: z.number() })),
  cordoned: z.boolean().optional(),
  deleting: z.boolean().optional(),
  doNotDisrupt: z.boolean().optional(),
  diskLimit: z.number().optional(),
});

const mirroredClaimSchema = z.object({
  name: z.string(),
  labels: stringMapSchema,
  finalizers: z.array(z.string()),
  deletionTimestamp: z.string().optional(),
});

const budgetSchema = z.object({
  namespace: z.string(),
  name: z.string(),
  selector: selectorSchema.optional(),
  disruptionsAllowed: z.number(),
});

export interface Changes<T> {
  set: T[];
  removed: string[];
}

function changesOf<T>(item: z.ZodType<T>): z.ZodType<Changes<T>> {
  return z.object({ set: z.array(item), removed: z.array(z.string()) });
}

/**
 * A cut as it travels: what differs from its base. A snapshot's base is the empty cluster. A field that is absent
 * is the same as in the base.
 */
export const cutPayloadSchema = z.object({
  formatVersion: z.literal(CUT_FORMAT_VERSION),
  takenAt: z.number(),
  shapes: changesOf(podShapeSchema).optional(),
  nodes: changesOf(nodeViewSchema).optional(),
  /** Nodes on which nothing else differs. */
  usage: z.array(usageSchema).optional(),
  mirroredClaims: changesOf(mirroredClaimSchema).optional(),
  disruptionBudgets: changesOf(budgetSchema).optional(),
  pending: z.record(z.string(), z.object({ count: z.int().positive(), since: z.number() })).optional(),
  daemonSets: z.array(podShapeSchema).optional(),
  pools: z.array(nodePoolSchema).optional(),
  overlays: z.array(nodeOverlaySchema).optional(),
  nodeClaims: z.array(nodeClaimSchema).optional(),
  namespaces: z.record(z.string(), stringMapSchema).optional(),
  rollouts: z.array(z.string()).optional(),
  skipped: z.array(z.object({ kind: z.string(), name: z.string(), problem: z.string() })).optional(),
});
export type CutPayload = z.infer<typeof cutPayloadSchema>;
