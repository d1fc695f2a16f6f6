import type { ResourceKind } from '../../shared/api/kinds.ts';
import { LastingError, retryOnConflict } from '../../shared/base/errors.ts';
import type { Kubernetes } from '../../shared/ports/kubernetes.ts';
import { type AgentPool, foreignObjectSchema, parseForeign } from './agent-pool.ts';
import { clusterNameOf } from './cluster-name.ts';
import { ForeignKinds, servedKind } from './foreign-kinds.ts';
import { ADOPTED_FROM, infraPoolFor, machinePoolFor } from './machine-pools.ts';

/** True when an earlier delivery made the object, and false when its name is free. */
async function isMade(kubernetes: Kubernetes, kind: ResourceKind, pool: AgentPool): Promise<boolean> {
  const { namespace, name, uid } = pool.metadata;
  const object = await kubernetes.get(kind, { namespace, name });
  if (!object) return false;
  const { metadata } = parseForeign(foreignObjectSchema, kind, object);
  if (metadata.annotations?.[ADOPTED_FROM] !== uid) {
    throw new LastingError(
      'AdoptionNameTaken',
      `${kind.kind} ${namespace}/${name} exists, and Joiner did not make it for this pool`,
    );
  }
  // Completing a pair that someone is deleting would hand the pool to a deletion that reaches Azure.
  if (metadata.deletionTimestamp)
    throw new LastingError('AdoptionBeingUndone', `${kind.kind} ${namespace}/${name} is being deleted`);
  return true;
}

/** Makes whichever of the two Cluster API objects is missing, and gives the name of their Cluster. */
export async function adopt(kubernetes: Kubernetes, agentPool: ResourceKind, pool: AgentPool): Promise<string> {
  const kinds = {
    agentPool,
    machinePool: await servedKind(kubernetes, ForeignKinds.machinePool),
    infraPool: await servedKind(kubernetes, ForeignKinds.infraPool),
  };
  const clusterName = await clusterNameOf(kubernetes, pool);
  await retryOnConflict(async () => {
    // Both names are checked first, so that our MachinePool never points at a stranger's infrastructure.
    const hasMachinePool = await isMade(kubernetes, kinds.machinePool, pool);
    const hasInfraPool = await isMade(kubernetes, kinds.infraPool, pool);
    if (!hasMachinePool) await kubernetes.create(kinds.machinePool, machinePoolFor(pool, clusterName, kinds));
    if (!hasInfraPool) await kubernetes.create(kinds.infraPool, infraPoolFor(pool, kinds));
  });
  return clusterName;
}
