import type { Taint } from '../../api/core/meta.ts';
import type { NodeClaim } from '../../api/node-claim.ts';
import type { NodeOverlay } from '../../api/node-overlay.ts';
import type { NodePool } from '../../api/node-pool.ts';
import type { Labels, PodShape, Selector } from './pod-shape.ts';
import type { Resources, ShapeCounts } from './resources.ts';

export interface NodeView {
  name: string;
  providerId?: string;
  createdAt: number;
  labels: Labels;
  taints: Taint[];
  capacity: Resources;
  allocatable: Resources;
  /** `Ready`, and those that signal a spot notice or ill health. */
  conditions: { type: string; status: 'True' | 'False' | 'Unknown'; since: number }[];
  cordoned?: boolean;
  deleting?: boolean;
  /** Bound pods that are neither finished nor terminating, daemons included. */
  pods: ShapeCounts;
  /** Bound pods on their way out, which still hold their room. */
  terminatingPods?: ShapeCounts;
  /** When a workload pod last came or went; the forwarder's start when it has seen none. */
  lastPodEventAt: number;
  /** The node carries `karpenter.sh/do-not-disrupt`. */
  doNotDisrupt?: boolean;
  /** The pod whose `karpenter.sh/do-not-disrupt` lasts longest. `until` may be NEVER. */
  protectedBy?: { pod: string; until: number };
  /** From the node's CSINode. */
  diskLimit?: number;
}

export interface PendingPods {
  count: number;
  /** When the oldest of them was created. */
  since: number;
}

export interface DisruptionBudgetView {
  namespace: string;
  name: string;
  /** Absent matches no pod. */
  selector?: Selector;
  disruptionsAllowed: number;
}

/** The NodeClaim that Joiner keeps for one of its own claims. */
export interface MirroredClaim {
  name: string;
  labels: Labels;
  finalizers: string[];
  deletionTimestamp?: string;
}

/** An object that failed its schema. The view holds its last good version, if one was seen. */
export interface SkippedObject {
  kind: string;
  /** `namespace/name` for a namespaced kind. */
  name: string;
  problem: string;
}

/** A cut: pending pods and node usage as they stood at one moment. */
export interface ClusterView {
  /** Stands still while one of the forwarder's watches is broken. */
  takenAt: number;
  shapes: Readonly<Record<string, PodShape>>;
  /**
   * Unbound pods by shape id: those the scheduler refused, any that have queued behind those for a while,
   * and those Joiner nominated. Never pods that preemption nominated.
   */
  pending: Readonly<Record<string, PendingPods>>;
  nodes: NodeView[];
  /** The pod that each DaemonSet would put on a new node, with the tolerations its controller adds. */
  daemonSets: PodShape[];
  pools: NodePool[];
  overlays: NodeOverlay[];
  /** Those without Joiner's claim label, and without their status. */
  nodeClaims: NodeClaim[];
  mirroredClaims?: MirroredClaim[];
  disruptionBudgets: DisruptionBudgetView[];
  /** Labels by namespace name. */
  namespaces: Readonly<Record<string, Labels>>;
  /** Workloads, as `namespace/name`, that are part-way through a rollout. */
  rollouts: string[];
  /** An object that is named here and missing above has not been deleted. */
  skipped?: SkippedObject[];
}
