import { z } from 'zod';
import { stringMapSchema, taintSchema } from '../../api/core/meta.ts';
import { capacityTypeSchema } from '../model/capacity-types.ts';

const amountsSchema = z.record(z.string(), z.number());

/** What a claim takes from its pool's limits and the deployment's ceilings. */
const chargeSchema = z.object({
  /** With `nodes: 1`. */
  capacity: amountsSchema,
  /** USD per hour at list price, with extras. Overlays and commitments come from the cluster, and raise no ceiling. */
  listPrice: z.number(),
});
export type Charge = z.infer<typeof chargeSchema>;

const choiceSchema = z.object({
  instanceType: z.string(),
  zone: z.string(),
  capacityType: capacityTypeSchema,
  /** USD per hour for the VM, with overlays applied. */
  price: z.number(),
  /** USD per hour for its disk, its address and the fixed price. Absent where they were never priced. */
  extras: z.number().optional(),
  family: z.string(),
  vcpus: z.number(),
  charge: chargeSchema,
});
export type Choice = z.infer<typeof choiceSchema>;

/** Room that a move keeps on a node for the pods of its `sources`. Only `disrupt-nodes` writes it. */
const reservationSchema = z.object({
  moveId: z.string(),
  sources: z.array(z.string()),
  /** By shape, how many the node is to hold in the end, with those that it has. */
  pods: amountsSchema,
});
export type Reservation = z.infer<typeof reservationSchema>;

/** A decision to buy a node. The ledger holds it with a count, and each of its claims starts as a copy. */
export const orderSchema = z.object({
  /** Absent for a NodeClaim that a user wrote without a pool. */
  pool: z.string().optional(),
  classRef: z.object({ kind: z.string(), name: z.string() }),
  cause: z.enum(['pending-pods', 'replacement', 'replicas', 'direct', 'adopted', 'buffer']),
  /** The PodGroup or ProvisioningRequest that it was bought for, with others. */
  gang: z.string().optional(),
  /** Why this size was bought, for people. */
  reason: z.string(),
  /** The NodeClaim that a user wrote, for the cause `direct`. */
  nodeClaim: z
    .object({
      name: z.string(),
      uid: z.string(),
      /** The claim that last failed to launch it, and how many have. */
      retryOf: z.object({ claim: z.string(), failures: z.int() }).optional(),
    })
    .optional(),
  /** An OS disk larger than the class's, for a NodeClaim that asks for storage. It is always a managed disk. */
  osDiskSizeGb: z.int().positive().optional(),
  /** The pool's template as it stood, since a later edit is drift and not a change to this node. */
  template: z.object({
    labels: stringMapSchema,
    annotations: stringMapSchema,
    taints: z.array(taintSchema),
    startupTaints: z.array(taintSchema),
    expireAfter: z.number(),
    terminationGracePeriod: z.number().optional(),
    poolHash: z.string().optional(),
  }),
  /** The offering being launched or run. */
  choice: choiceSchema,
  /** Not yet tried, best first. Empty once the VM runs. */
  fallbacks: z.array(choiceSchema),
  /** The pods that the node is meant to hold, by shape. Empty once the claim has settled. */
  pods: amountsSchema,
  /** The node is initialised only when it offers each of these. */
  requests: amountsSchema,
  /** The nodes that it was bought to replace, until their move has ended. */
  replaces: z.array(z.string()).optional(),
  reservation: reservationSchema.optional(),
  ultraSsd: z.boolean().optional(),
  /** Its class gave nodes a public IP when it was bought, so its launch takes two slots. */
  publicIp: z.boolean().optional(),
  /** USD per hour of its first choice that the plan took commitments to cover. */
  prepaidPerHour: z.number().optional(),
  minValuesRelaxed: z.boolean().optional(),
});
export type Order = z.infer<typeof orderSchema>;

const attemptSchema = z.object({
  /** From 1. It is part of the VM's name, because a VM's zone and custom data cannot change. */
  number: z.int().positive(),
  /** Until then one invocation may be sending this attempt's PUT, and no other may send it or call the VM gone. */
  leaseUntil: z.number().optional(),
  /** A PUT of it may have gone out with no answer, and Azure may yet carry that out. */
  unanswered: z.literal(true).optional(),
  /** The code with which Azure refused a repeat of that PUT. The attempt ends once its NIC has gone. */
  refusedAs: z.string().optional(),
  /** When ARM accepted the PUT. Launch time-outs start here. */
  requestedAt: z.number().optional(),
  vmId: z.string().optional(),
  /** Provisioning succeeded, and the VM has its extensions. */
  provisioned: z.boolean().optional(),
  /** All that its node is to carry, kept until it has registered. */
  labels: stringMapSchema.optional(),
  /** What the VM was built from, for drift. */
  builtFrom: z
    .object({
      image: z.string(),
      classHash: z.string(),
      bootstrapHash: z.string().optional(),
      kubernetesVersion: z.string(),
      kubeletIdentity: z.string().optional(),
    })
    .optional(),
});
export type Attempt = z.infer<typeof attemptSchema>;

export const PHASES = ['planned', 'launching', 'launched', 'registered', 'open', 'terminating', 'gone'] as const;

export const claimSchema = orderSchema.extend({
  name: z.string(),
  phase: z.enum(PHASES),
  createdAt: z.number(),
  updatedAt: z.number(),
  /** Its launch slot. */
  notBefore: z.number(),
  /** While launches are paused: how long it was to queue, which it does again on resuming. */
  pausedQueue: z.number().optional(),
  /** The trace of the pod event that caused it. */
  traceparent: z.string().optional(),
  attempt: attemptSchema.optional(),
  /** Offerings that Azure refused, oldest first. */
  refusals: z.array(z.object({ offering: z.string(), code: z.string(), at: z.number() })),
  registeredAt: z.number().optional(),
  /** When the node was first seen ready for pods but for the gate. */
  readyAt: z.number().optional(),
  /** DaemonSets, as `namespace/name`, that have had their chance to make a pod for the gated node. */
  admittedDaemons: z.array(z.string()).optional(),
  /** Until then one invocation may be binding pods to the node, and no other may bind any or lift its gate. 0 once given back. */
  bindingUntil: z.number().optional(),
  /** Its planned pods have been bound, and from this time the scheduler knows of them. */
  boundAt: z.number().optional(),
  openedAt: z.number().optional(),
  /** The gate may stay until then, to keep room or to steer evicted pods. After it, `sync-node` lifts any gate. */
  gatedUntil: z.number().optional(),
  /** Open for long enough that plans need only its node, and counted in the ledger's census. */
  settled: z.boolean().optional(),
  termination: z
    .object({
      reason: z.string(),
      message: z.string(),
      at: z.number(),
      /** After this, neither budgets nor `do-not-disrupt` hold the drain. */
      deadline: z.number().optional(),
      /** Its pods have left and its volumes are detached, or it is past waiting for them. */
      drained: z.boolean().optional(),
      /** As they were last seen, once its pods had left. */
      volumes: z.enum(['attached', 'detached']).optional(),
    })
    .optional(),
  goneAt: z.number().optional(),
});
export type Claim = z.infer<typeof claimSchema>;

/** Bought, and its node is not open yet. */
export function isStarting(claim: Claim): boolean {
  return PHASES.indexOf(claim.phase) < PHASES.indexOf('open');
}

export function isEnding(claim: Claim): boolean {
  return claim.phase === 'terminating' || claim.phase === 'gone';
}

export function describeChoice(choice: Pick<Choice, 'instanceType' | 'zone' | 'capacityType'>): string {
  return `${choice.instanceType} ${choice.capacityType} in zone ${choice.zone}`;
}
