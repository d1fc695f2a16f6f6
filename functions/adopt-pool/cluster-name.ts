import { LastingError, TransientError } from '../../shared/base/errors.ts';
import { isResourceOfType, isSameId } from '../../shared/base/resource-id.ts';
import { type Kubernetes, listAll } from '../../shared/ports/kubernetes.ts';
import { type AgentPool, type ForeignObject, foreignObjectSchema, ownerNames, parseForeign } from './agent-pool.ts';
import { type ForeignKind, ForeignKinds, servedKind } from './foreign-kinds.ts';

const CLUSTER_NAME_LABEL = 'cluster.x-k8s.io/cluster-name';

/** An owner that another controller may be about to make or finish. `code` names the failure if it never does. */
export class OwnerNotReady extends TransientError {
  override readonly name = 'OwnerNotReady';
  readonly code: string;

  constructor(code: string, message: string) {
    super(message);
    this.code = code;
  }
}

async function getOwner(
  kubernetes: Kubernetes,
  kind: ForeignKind,
  namespace: string,
  name: string,
): Promise<ForeignObject | undefined> {
  const object = await kubernetes.get(await servedKind(kubernetes, kind), { namespace, name });
  return object && parseForeign(foreignObjectSchema, kind, object);
}

async function clusterWithId(kubernetes: Kubernetes, namespace: string, armId: string): Promise<ForeignObject> {
  if (!isResourceOfType(armId, 'Microsoft.ContainerService/managedClusters')) {
    throw new LastingError('PoolOwnerInvalid', `spec.owner.armId is not the ID of an AKS cluster: ${armId}`);
  }
  const kind = await servedKind(kubernetes, ForeignKinds.managedCluster);
  const matches = (await listAll(kubernetes, kind, { namespace }))
    .map((object) => parseForeign(foreignObjectSchema, kind, object))
    .filter((cluster) => isSameId(cluster.status?.id, armId));
  const [cluster] = matches;
  if (!cluster) {
    throw new OwnerNotReady(
      'ManagedClusterNotFound',
      `No ManagedCluster in namespace ${namespace} has status.id ${armId}`,
    );
  }
  if (matches.length === 1) return cluster;
  const names = matches.map((match) => match.metadata.name).join(', ');
  throw new LastingError('PoolOwnerAmbiguous', `ManagedClusters ${names} all have status.id ${armId}. Keep only one`);
}

async function managedClusterOf(kubernetes: Kubernetes, pool: AgentPool): Promise<ForeignObject> {
  const { namespace } = pool.metadata;
  const { name, armId } = pool.spec.owner ?? {};
  if (name && armId)
    throw new LastingError('PoolOwnerInvalid', 'spec.owner has both a name and an armId. Keep only one');
  if (armId) return clusterWithId(kubernetes, namespace, armId);
  if (!name) throw new LastingError('PoolOwnerMissing', 'The pool has no spec.owner to name its ManagedCluster');
  const cluster = await getOwner(kubernetes, ForeignKinds.managedCluster, namespace, name);
  if (cluster) return cluster;
  throw new OwnerNotReady('ManagedClusterNotFound', `ManagedCluster ${namespace}/${name} does not exist`);
}

/** Follows a pool to its ManagedCluster, and that to its control plane, which knows the Cluster's name. */
export async function clusterNameOf(kubernetes: Kubernetes, pool: AgentPool): Promise<string> {
  const { namespace } = pool.metadata;
  const { metadata } = await managedClusterOf(kubernetes, pool);
  const { kind } = ForeignKinds.controlPlane;
  const fullName = `${namespace}/${metadata.name}`;
  const owners = ownerNames(metadata, ForeignKinds.controlPlane);
  if (owners.length === 0) {
    throw new OwnerNotReady(
      'ManagedClusterNotAdopted',
      `No ${kind} owns ManagedCluster ${fullName}. Adopt the cluster first`,
    );
  }
  if (!owners.includes(metadata.name)) {
    throw new LastingError(
      'ControlPlaneNameMismatch',
      `ManagedCluster ${fullName} is owned by ${kind} ${owners.join(', ')}, but the two must have the same name`,
    );
  }
  const controlPlane = await getOwner(kubernetes, ForeignKinds.controlPlane, namespace, metadata.name);
  if (!controlPlane) throw new OwnerNotReady('ControlPlaneNotFound', `${kind} ${fullName} does not exist`);
  const clusterName = controlPlane.metadata.labels?.[CLUSTER_NAME_LABEL];
  if (clusterName) return clusterName;
  // Cluster API adds the label a moment after the control plane is made, but never an empty one.
  if (clusterName === '')
    throw new LastingError('ClusterNameEmpty', `${kind} ${fullName} has an empty label ${CLUSTER_NAME_LABEL}`);
  throw new OwnerNotReady('ClusterNameMissing', `${kind} ${fullName} has no label ${CLUSTER_NAME_LABEL}`);
}
