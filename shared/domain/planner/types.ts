import type { Taint } from '../../api/core/meta.ts';
import type { InstanceType, QuotaHeadroom } from '../catalogue/instance-type.ts';
import type { Prepaid } from '../catalogue/prepaid.ts';
import type { CapacityType } from '../model/capacity-types.ts';
import type { Labels, PodShape, Requirement } from '../model/pod-shape.ts';
import type { Resources, ShapeCounts } from '../model/resources.ts';

/** A pool that may grow. */
export interface PlanPool {
  name: string;
  weight: number;
  /** The template's labels, with the pool's and the class's own. */
  labels: Labels;
  /** By size, or `*`: labels that its nodes get from others after they join. Only DaemonSets are matched to them. */
  learnedLabels?: Readonly<Record<string, Labels>>;
  requirements: Requirement[];
  taints: Taint[];
  startupTaints: Taint[];
  /** What is left of the pool's limits, in capacity; may hold `nodes`. An absent resource has no limit. */
  remaining: Resources;
  /** Everything that the pool's class can run. The planner applies the requirements. */
  instanceTypes: readonly InstanceType[];
}

/** A node that exists or is on its way. */
export interface ExistingNode {
  name: string;
  labels: Labels;
  /** Only those that will last: the caller leaves out the startup taints of a node that is still starting. */
  taints: Taint[];
  allocatable: Resources;
  /** Pods bound to it or already planned for it. DaemonSets that have no pod here yet keep their room. */
  pods: ShapeCounts;
  /** Room held by pods that count for no topology rule, such as terminating ones. */
  held?: Resources;
  diskLimit?: number;
  /** Its pods count for topology rules, but it takes no more. */
  closed?: boolean;
}

export interface PlanSettings {
  /** USD per hour that each node costs beyond its VM, disk and address. */
  nodeFixedPrice: number;
  preferencePolicy: 'Respect' | 'Ignore';
  minValuesPolicy: 'Strict' | 'BestEffort';
  /** Scales the search for a cheaper packing; 1 when absent. At 0 the plan is first-fit's. */
  effort?: number;
}

export interface PlanInput {
  shapes: Readonly<Record<string, PodShape>>;
  demand: ShapeCounts;
  nodes: readonly ExistingNode[];
  daemonSets: readonly PodShape[];
  pools: readonly PlanPool[];
  namespaces: Readonly<Record<string, Labels>>;
  /** What is left under the deployment's ceilings and the subscription's quota. An absent figure is no limit. */
  headroom: { vcpus?: number; hourlyCost?: number; quota?: QuotaHeadroom };
  /** What commitments have left for new nodes. Absent when there is none. */
  prepaid?: Prepaid;
  settings: PlanSettings;
  /**
   * Absent for pods that wait: the scheduler binds them wherever there is room first, whatever they prefer, and they are
   * planned again if a launch fails. Neither holds for pods that are moved once all their nodes are open.
   */
  purpose?: 'move' | 'empty-nodes';
  /** The planner's own, for a second try: a spread counts a sold-out domain though it has no node. */
  spreadsOverSoldOut?: boolean;
}

export interface LaunchChoice {
  instanceType: string;
  zone: string;
  capacityType: CapacityType;
  /** USD per hour for the VM alone. */
  price: number;
  /** USD per hour for its disk, its address and the fixed price. */
  extras: number;
}

export interface PlannedNode {
  pool: string;
  choice: LaunchChoice;
  /** Other offerings on which the same pods fit and every rule still holds, best first. */
  fallbacks: LaunchChoice[];
  /** Values chosen for custom keys that the pool's requirements leave open. */
  labels: Labels;
  pods: ShapeCounts;
  /** The pods' requests and the DaemonSets'. */
  requests: Resources;
  /** One sentence on why this size was bought. */
  reason: string;
  minValuesRelaxed?: boolean;
  /** The gang that it is bought for, with others. */
  gang?: string;
  /** The part of its VM's price that commitments cover. */
  prepaidPerHour?: number;
}

export interface UnplacedPods {
  shape: string;
  count: number;
  /** The rule that removed the last candidates, and the nearest miss. */
  reason: string;
}

/** A DaemonSet that asks more of a resource than many of a pool's sizes have. */
export interface LargeDaemon {
  workload: string;
  pool: string;
  resource: string;
  /** Under the first two it is set aside: nodes are bought that have no room for it. */
  effect: 'runs-nowhere' | 'runs-on-some' | 'rules-out-sizes';
}

export interface Plan {
  nodes: PlannedNode[];
  /** Demand that fits on existing nodes, by node name. */
  placements: Readonly<Record<string, ShapeCounts>>;
  unplaced: UnplacedPods[];
  /** Pods that were placed only by giving up one of their preferences. */
  relaxed?: ShapeCounts;
  largeDaemons?: LargeDaemon[];
  /** New nodes only, with their extras, before commitments. */
  costPerHour: number;
  /** The part of that which commitments cover. */
  prepaidPerHour?: number;
}
