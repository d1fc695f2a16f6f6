import type { Resources } from './resources.ts';

export type Labels = Readonly<Record<string, string>>;

export interface Requirement {
  key: string;
  operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist' | 'Gt' | 'Lt' | 'Gte' | 'Lte';
  values?: string[];
  minValues?: number;
}

/** All must hold, so an empty selector matches everything. `matchLabels` is written as `In`. */
export type Selector = Requirement[];

export interface Toleration {
  key?: string;
  operator?: 'Equal' | 'Exists';
  value?: string;
  effect?: 'NoSchedule' | 'PreferNoSchedule' | 'NoExecute';
}

export interface HostPort {
  ip: string;
  protocol: string;
  port: number;
}

export interface SpreadConstraint {
  topologyKey: string;
  maxSkew: number;
  minDomains?: number;
  whenUnsatisfiable: 'DoNotSchedule' | 'ScheduleAnyway';
  /** With `matchLabelKeys` folded in. Absent matches no pod. */
  selector?: Selector;
  nodeAffinityPolicy: 'Honor' | 'Ignore';
  nodeTaintsPolicy: 'Honor' | 'Ignore';
}

export interface PodAffinityTerm {
  topologyKey: string;
  /** With `matchLabelKeys` and `mismatchLabelKeys` folded in. Absent matches no pod. */
  selector?: Selector;
  /** Holds the pod's own namespace when the term named none and has no namespace selector. */
  namespaces: string[];
  namespaceSelector?: Selector;
  /** Present on a preferred term, absent on a required one. */
  weight?: number;
}

/** Everything about a pod that scheduling and disruption depend on. Pods with equal shapes are interchangeable. */
export interface PodShape {
  /** A hash of the other fields. */
  id: string;
  namespace: string;
  /** `namespace/name` of the Deployment, StatefulSet, Job or bare pod, for people to read. */
  workload: string;
  /** Daemon and static pods belong to their node: they are never planned or moved. */
  role: 'workload' | 'daemon' | 'static';
  /** Without the labels that differ for each pod, such as a StatefulSet's pod name. */
  labels: Labels;
  /** Effective requests, with overhead and `pods: 1`. */
  requests: Resources;
  priority: number;
  deletionCost?: number;
  nodeSelector?: Labels;
  /** Required node affinity: any one term will do. */
  nodeTerms?: Selector[];
  preferredNodeTerms?: { weight: number; requirements: Selector }[];
  tolerations?: Toleration[];
  hostPorts?: HostPort[];
  spread?: SpreadConstraint[];
  affinity?: PodAffinityTerm[];
  antiAffinity?: PodAffinityTerm[];
  /** One entry for each volume that limits the node; within an entry, any one term will do. */
  volumeTerms?: Selector[][];
  /** Azure data disks that each pod attaches. */
  disks?: number;
  /** Why no new node can help, such as a scheduling gate or a missing volume claim. */
  blocked?: string;
}
