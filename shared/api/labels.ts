/** Label, annotation and taint keys. Karpenter's keep their spelling, so that users' manifests work unchanged. */
export const Label = {
  nodePool: 'karpenter.sh/nodepool',
  capacityType: 'karpenter.sh/capacity-type',
  registered: 'karpenter.sh/registered',
  initialized: 'karpenter.sh/initialized',
  /** On a Node as it registers: `true` says that its kubelet has set its taints, and none is to be added. */
  doNotSyncTaints: 'karpenter.sh/do-not-sync-taints',
  instanceType: 'node.kubernetes.io/instance-type',
  zone: 'topology.kubernetes.io/zone',
  region: 'topology.kubernetes.io/region',
  diskZone: 'topology.disk.csi.azure.com/zone',
  hostname: 'kubernetes.io/hostname',
  arch: 'kubernetes.io/arch',
  os: 'kubernetes.io/os',
  excludeFromLoadBalancers: 'node.kubernetes.io/exclude-from-external-load-balancers',
  /** On Nodes, NodeClaims and bootstrap tokens that Joiner made. The value is the claim's name. */
  claim: 'joiner.dev/claim',
  podTemplateHash: 'pod-template-hash',
  /** On a pod that Joiner released from its ReplicaSet: the `pod-template-hash` that it had. */
  releasedHash: 'joiner.dev/released-hash',
  /** On a node whose pods should be the first that a ReplicaSet removes. The higher the value, the sooner. */
  windingDown: 'joiner.dev/winding-down',
} as const;

export const Annotation = {
  doNotDisrupt: 'karpenter.sh/do-not-disrupt',
  safeToEvict: 'cluster-autoscaler.kubernetes.io/safe-to-evict',
  /** On a pod that Joiner released from its ReplicaSet: the name of its Deployment. */
  releasedFrom: 'joiner.dev/released-from',
  /** On a pod: the `pod-deletion-cost` that Joiner gave it. */
  deletionCost: 'joiner.dev/deletion-cost',
  /** On a pod: its PodGroup, or the ProvisioningRequest that it was admitted on. */
  groupName: 'scheduling.k8s.io/group-name',
  volcanoGroupName: 'scheduling.volcano.sh/group-name',
  consumesRequest: 'autoscaling.x-k8s.io/consume-provisioning-request',
  consumesRequestBeta: 'cluster-autoscaler.kubernetes.io/consume-provisioning-request',
  /** On a NodeClaim that was bought under `BestEffort` without meeting its pool's `minValues`. */
  minValuesRelaxed: 'karpenter.sh/nodeclaim-min-values-relaxed',
  /** On a Node: when its drain began, and when the last pod that could be drained had left. */
  drainingSince: 'joiner.dev/draining-since',
  /** When its drain came to the critical pods. */
  drainingCriticalSince: 'joiner.dev/draining-critical-since',
  emptySince: 'joiner.dev/empty-since',
  /** On an Azure Service Operator agent pool: `true` asks for its adoption into Cluster API. */
  adoptPool: 'sigs.k8s.io/cluster-api-provider-azure-adopt',
} as const;

export const TaintKey = {
  unregistered: 'karpenter.sh/unregistered',
  disrupted: 'karpenter.sh/disrupted',
  /** PreferNoSchedule. On a drifted or expired node that waits its turn, so that evicted pods do not land on it. */
  outdated: 'joiner.dev/outdated',
  /** PreferNoSchedule. On a node that is being wound down, so that new pods fill the others first. */
  windingDown: 'joiner.dev/winding-down',
  /** On a node whose pool was deleted, while it waits its turn. */
  poolDeleted: 'joiner.dev/pool-deleted',
  /** Holds a node closed to the scheduler while Joiner binds its planned pods. */
  gate: 'joiner.dev/gate',
  uninitialized: 'node.cloudprovider.kubernetes.io/uninitialized',
  shutdown: 'node.cloudprovider.kubernetes.io/shutdown',
  cordoned: 'node.kubernetes.io/unschedulable',
  notReady: 'node.kubernetes.io/not-ready',
  unreachable: 'node.kubernetes.io/unreachable',
} as const;

/** Not Karpenter's finalizer: a Karpenter on the same cluster must never take our objects for its own. */
export const TERMINATION_FINALIZER = 'joiner.dev/termination';

/** The zone label of a VM that is in no availability zone. */
export const ZONELESS = '0';
