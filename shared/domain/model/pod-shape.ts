import { z } from 'zod';
import { stringMapSchema, taintSchema } from '../../api/core/meta.ts';
import { amountsSchema } from './resources.ts';

export type Labels = Readonly<z.infer<typeof stringMapSchema>>;

const requirementSchema = z.object({
  key: z.string(),
  operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist', 'Gt', 'Lt', 'Gte', 'Lte']),
  values: z.array(z.string()).optional(),
});
/** Only a pool's requirements have `minValues`. */
export type Requirement = z.infer<typeof requirementSchema> & { minValues?: number };

/** All must hold, so an empty selector matches everything. `matchLabels` is written as `In`. */
export const selectorSchema = z.array(requirementSchema);
export type Selector = z.infer<typeof selectorSchema>;

const tolerationSchema = z.object({
  key: z.string().optional(),
  operator: z.enum(['Equal', 'Exists']).optional(),
  value: z.string().optional(),
  effect: taintSchema.shape.effect.optional(),
});
export type Toleration = z.infer<typeof tolerationSchema>;

const hostPortSchema = z.object({ ip: z.string(), protocol: z.string(), port: z.number() });
export type HostPort = z.infer<typeof hostPortSchema>;

const spreadConstraintSchema = z.object({
  topologyKey: z.string(),
  maxSkew: z.number(),
  minDomains: z.number().optional(),
  whenUnsatisfiable: z.enum(['DoNotSchedule', 'ScheduleAnyway']),
  /** With `matchLabelKeys` folded in. Absent matches no pod. */
  selector: selectorSchema.optional(),
  nodeAffinityPolicy: z.enum(['Honor', 'Ignore']),
  nodeTaintsPolicy: z.enum(['Honor', 'Ignore']),
});
export type SpreadConstraint = z.infer<typeof spreadConstraintSchema>;

const podAffinityTermSchema = z.object({
  topologyKey: z.string(),
  /** With `matchLabelKeys` and `mismatchLabelKeys` folded in. Absent matches no pod. */
  selector: selectorSchema.optional(),
  /** Holds the pod's own namespace when the term named none and has no namespace selector. */
  namespaces: z.array(z.string()),
  namespaceSelector: selectorSchema.optional(),
  /** Present on a preferred term, absent on a required one. */
  weight: z.number().optional(),
});
export type PodAffinityTerm = z.infer<typeof podAffinityTermSchema>;

const sharedClaimSchema = z.object({
  /** `namespace/name`. */
  name: z.string(),
  /** All the pods that mount it must be in one of these. */
  within: z.enum(['pod', 'node', 'zone', 'cluster']),
  /** It is an Azure data disk, which a node attaches once for all of them. */
  disk: z.boolean(),
});
export type SharedClaim = z.infer<typeof sharedClaimSchema>;

/** Everything about a pod that scheduling and disruption depend on. Pods with equal shapes are interchangeable. */
export const podShapeSchema = z.object({
  /** A hash of the other fields. */
  id: z.string(),
  namespace: z.string(),
  /** `namespace/name` of the Deployment, StatefulSet, Job or bare pod, for people to read. */
  workload: z.string(),
  /** Daemon and static pods belong to their node: they are never planned or moved. */
  role: z.enum(['workload', 'daemon', 'static']),
  /** No controller would make it again. */
  uncontrolled: z.literal(true).optional(),
  /** Its controller is an operator. */
  customOwner: z.literal(true).optional(),
  /** It runs to completion, as a Job's pod does, so an eviction loses its work. */
  finishes: z.literal(true).optional(),
  /** Its `cluster-autoscaler.kubernetes.io/safe-to-evict`. */
  safeToEvict: z.boolean().optional(),
  /** For a pod that was made smaller in place: the id of the shape that the next one starts with. */
  successor: z.string().optional(),
  /** Its `schedulerName`, unless that is the default. */
  scheduler: z.string().optional(),
  /** The PodGroup or ProvisioningRequest that it names, as `Kind namespace/name`. */
  gang: z.string().optional(),
  /** No such pod exists. It keeps room for a CapacityBuffer or a ProvisioningRequest. */
  placeholder: z.literal(true).optional(),
  /** Without the labels that differ for each pod, such as a StatefulSet's pod name. */
  labels: stringMapSchema,
  /** Effective requests, with overhead and `pods: 1`. */
  requests: amountsSchema,
  priority: z.number(),
  deletionCost: z.number().optional(),
  nodeSelector: stringMapSchema.optional(),
  /** Required node affinity: any one term will do. */
  nodeTerms: z.array(selectorSchema).optional(),
  preferredNodeTerms: z.array(z.object({ weight: z.number(), requirements: selectorSchema })).optional(),
  tolerations: z.array(tolerationSchema).optional(),
  hostPorts: z.array(hostPortSchema).optional(),
  spread: z.array(spreadConstraintSchema).optional(),
  /** Its `spread` is the scheduler's default, which the pod itself does not show. */
  hasDefaultSpread: z.literal(true).optional(),
  affinity: z.array(podAffinityTermSchema).optional(),
  antiAffinity: z.array(podAffinityTermSchema).optional(),
  /** One entry for each volume that limits the node; within an entry, any one term will do. */
  volumeTerms: z.array(z.array(selectorSchema)).optional(),
  /** Azure data disks that each pod attaches. */
  disks: z.number().optional(),
  /** Volume claims that other pods mount too, or that a successor would have to wait for. They are not among its `disks`. */
  sharedClaims: z.array(sharedClaimSchema).optional(),
  /** Its resource claims, and the sizes whose GPUs they select: none, if they cannot be planned. */
  gpus: z.object({ claims: z.string(), sizes: z.array(z.string()) }).optional(),
  /** Why no new node can help, such as a scheduling gate or a missing volume claim. */
  blocked: z.string().optional(),
});
export type PodShape = z.infer<typeof podShapeSchema>;
