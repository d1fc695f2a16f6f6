/** Where a kind lives in the Kubernetes API. */
export interface ResourceKind {
  /** Empty for the core group. */
  group: string;
  version: string;
  kind: string;
  plural: string;
  namespaced: boolean;
}

export function define(
  apiVersion: string,
  kind: string,
  plural: string,
  scope: 'namespaced' | 'cluster',
): ResourceKind {
  const [version = '', group = ''] = apiVersion.split('/').reverse();
  return { group, version, kind, plural, namespaced: scope === 'namespaced' };
}

export const Kinds = {
  pod: define('v1', 'Pod', 'pods', 'namespaced'),
  node: define('v1', 'Node', 'nodes', 'cluster'),
  namespace: define('v1', 'Namespace', 'namespaces', 'cluster'),
  secret: define('v1', 'Secret', 'secrets', 'namespaced'),
  configMap: define('v1', 'ConfigMap', 'configmaps', 'namespaced'),
  event: define('v1', 'Event', 'events', 'namespaced'),
  persistentVolume: define('v1', 'PersistentVolume', 'persistentvolumes', 'cluster'),
  persistentVolumeClaim: define('v1', 'PersistentVolumeClaim', 'persistentvolumeclaims', 'namespaced'),
  daemonSet: define('apps/v1', 'DaemonSet', 'daemonsets', 'namespaced'),
  deployment: define('apps/v1', 'Deployment', 'deployments', 'namespaced'),
  statefulSet: define('apps/v1', 'StatefulSet', 'statefulsets', 'namespaced'),
  podDisruptionBudget: define('policy/v1', 'PodDisruptionBudget', 'poddisruptionbudgets', 'namespaced'),
  lease: define('coordination.k8s.io/v1', 'Lease', 'leases', 'namespaced'),
  storageClass: define('storage.k8s.io/v1', 'StorageClass', 'storageclasses', 'cluster'),
  csiNode: define('storage.k8s.io/v1', 'CSINode', 'csinodes', 'cluster'),
  volumeAttachment: define('storage.k8s.io/v1', 'VolumeAttachment', 'volumeattachments', 'cluster'),
  certificateSigningRequest: define(
    'certificates.k8s.io/v1',
    'CertificateSigningRequest',
    'certificatesigningrequests',
    'cluster',
  ),
  customResourceDefinition: define(
    'apiextensions.k8s.io/v1',
    'CustomResourceDefinition',
    'customresourcedefinitions',
    'cluster',
  ),
  nodePool: define('karpenter.sh/v1', 'NodePool', 'nodepools', 'cluster'),
  nodeClaim: define('karpenter.sh/v1', 'NodeClaim', 'nodeclaims', 'cluster'),
  nodeOverlay: define('karpenter.sh/v1alpha1', 'NodeOverlay', 'nodeoverlays', 'cluster'),
  aksNodeClass: define('karpenter.azure.com/v1beta1', 'AKSNodeClass', 'aksnodeclasses', 'cluster'),
  commitment: define('joiner.dev/v1alpha1', 'Commitment', 'commitments', 'cluster'),
  vmNodeClass: define('joiner.dev/v1alpha1', 'VMNodeClass', 'vmnodeclasses', 'cluster'),
} as const;

export function apiVersionOf(kind: ResourceKind): string {
  return kind.group === '' ? kind.version : `${kind.group}/${kind.version}`;
}
