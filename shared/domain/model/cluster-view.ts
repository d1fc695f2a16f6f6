import { z } from 'zod';
import { commitmentSchema } from '../../api/commitment.ts';
import { stringMapSchema, taintSchema } from '../../api/core/meta.ts';
import { nodeClaimSchema } from '../../api/node-claim.ts';
import { nodeOverlaySchema } from '../../api/node-overlay.ts';
import { nodePoolSchema } from '../../api/node-pool.ts';
import { bufferViewSchema, gangViewSchema } from './batch.ts';
import { podShapeSchema, selectorSchema } from './pod-shape.ts';
import { amountsSchema } from './resources.ts';

/** The part of a node that changes as pods come and go. */
export const nodeUsageSchema = z.object({
  name: z.string(),
  /** Bound pods that are neither finished nor terminating, daemons included. */
  pods: amountsSchema,
  /** Those of its workload pods that are not Ready. */
  unreadyPods: amountsSchema.optional(),
  /** Bound pods on their way out, which still hold their room: terminating, or released for a successor to start. */
  terminatingPods: amountsSchema.optional(),
  /** When a workload pod last came or went, but for short-lived ones; the forwarder's start when it has seen none. */
  lastPodEventAt: z.number(),
  /** Since when it has had most of the idle room that it has now. */
  idleSince: z.number().optional(),
  /** The pod whose `karpenter.sh/do-not-disrupt` lasts longest. `until` may be NEVER. */
  protectedBy: z.object({ pod: z.string(), until: z.number() }).optional(),
});

export const nodeViewSchema = nodeUsageSchema.extend({
  providerId: z.string().optional(),
  createdAt: z.number(),
  labels: stringMapSchema,
  taints: z.array(taintSchema),
  capacity: amountsSchema,
  allocatable: amountsSchema,
  /** `Ready`, and those that signal a spot notice or ill health. */
  conditions: z.array(z.object({ type: z.string(), status: z.enum(['True', 'False', 'Unknown']), since: z.number() })),
  cordoned: z.boolean().optional(),
  deleting: z.boolean().optional(),
  /** The node carries `karpenter.sh/do-not-disrupt`. */
  doNotDisrupt: z.boolean().optional(),
  /** The newest daemon pod that is meant for it, and that the scheduler has refused. `since` is when it was made. */
  waitingDaemon: z.object({ workload: z.string(), since: z.number() }).optional(),
  /** From the node's CSINode. */
  diskLimit: z.number().optional(),
});
export type NodeView = z.infer<typeof nodeViewSchema>;

/** `since` is when the oldest of them was created. */
const pendingPodsSchema = z.object({ count: z.int().positive(), since: z.number() });
export type PendingPods = z.infer<typeof pendingPodsSchema>;

export const disruptionBudgetViewSchema = z.object({
  namespace: z.string(),
  name: z.string(),
  /** Absent matches no pod. */
  selector: selectorSchema.optional(),
  disruptionsAllowed: z.number(),
  /** It allows no eviction now, and would allow one if there were one more ready pod. */
  needsOneMore: z.literal(true).optional(),
  /** `unhealthyPodEvictionPolicy: AlwaysAllow`. */
  allowsUnready: z.literal(true).optional(),
});
export type DisruptionBudgetView = z.infer<typeof disruptionBudgetViewSchema>;

/** The NodeClaim that Joiner keeps for one of its own claims. */
export const mirroredClaimSchema = z.object({
  name: z.string(),
  labels: stringMapSchema,
  finalizers: z.array(z.string()),
  deletionTimestamp: z.string().optional(),
});
export type MirroredClaim = z.infer<typeof mirroredClaimSchema>;

const serviceViewSchema = z.object({ namespace: z.string(), name: z.string().optional(), selector: stringMapSchema });
export type ServiceView = z.infer<typeof serviceViewSchema>;

/** An unreadable or oversized object, named `namespace/name` if it has both. The view holds its last good version. */
const skippedObjectSchema = z.object({
  kind: z.string(),
  name: z.string(),
  uid: z.string().optional(),
  problem: z.string(),
});
export type SkippedObject = z.infer<typeof skippedObjectSchema>;

/** Pending pods and node usage as they stood at one moment. A field added here travels to the functions by itself. */
export const clusterViewSchema = z.object({
  /** Stands still while one of the forwarder's watches is broken. */
  takenAt: z.number(),
  shapes: z.record(z.string(), podShapeSchema),
  nodes: z.array(nodeViewSchema),
  mirroredClaims: z.array(mirroredClaimSchema).optional(),
  disruptionBudgets: z.array(disruptionBudgetViewSchema),
  /**
   * Unbound pods by shape id: those the scheduler refused, and any that have queued behind those for a while.
   * Never pods that preemption nominated.
   */
  pending: z.record(z.string(), pendingPodsSchema),
  /** Unbound pods that name another scheduler, which has not refused them. It may not exist, so nothing is bought. */
  untried: z.record(z.string(), pendingPodsSchema).optional(),
  gangs: z.array(gangViewSchema).optional(),
  buffers: z.array(bufferViewSchema).optional(),
  /** The pod that each DaemonSet would put on a new node, with the tolerations its controller adds. */
  daemonSets: z.array(podShapeSchema),
  pools: z.array(nodePoolSchema),
  overlays: z.array(nodeOverlaySchema),
  commitments: z.array(commitmentSchema).optional(),
  /** Those without Joiner's claim label, and without their status. */
  nodeClaims: z.array(nodeClaimSchema),
  /** Those that select pods of a Job, of an operator or of no owner, for the scheduler's default spread. */
  services: z.array(serviceViewSchema).optional(),
  /** Labels by namespace name. */
  namespaces: z.record(z.string(), stringMapSchema),
  /** Workloads, as `namespace/name`, that are part-way through a rollout. */
  rollouts: z.array(z.string()),
  /** Deployments, as `namespace/name`, whose strategy allows no surge. */
  withoutSurge: z.array(z.string()).optional(),
  /** An object that is named here and missing above has not been deleted. */
  skipped: z.array(skippedObjectSchema).optional(),
});
export type ClusterView = z.infer<typeof clusterViewSchema>;

/** All the pods that wait for a node or for a scheduler. */
export function waitingPodCount({ pending, untried = {} }: ClusterView): number {
  return [...Object.values(pending), ...Object.values(untried)].reduce((sum, { count }) => sum + count, 0);
}
