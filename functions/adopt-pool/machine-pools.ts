import { apiVersionOf, type ResourceKind } from '../../shared/api/kinds.ts';
import type { KubeObject } from '../../shared/ports/kubernetes.ts';
import type { AgentPool } from './agent-pool.ts';

/** Holds the pool's UID, which tells an object that an earlier delivery made from a stranger's of the same name. */
export const ADOPTED_FROM = 'joiner.dev/adopted-from';
const CREDENTIAL = 'serviceoperator.azure.com/credential-from';
const REPLICAS_MANAGED_BY = 'cluster.x-k8s.io/replicas-managed-by';

export interface AdoptionKinds {
  agentPool: ResourceKind;
  machinePool: ResourceKind;
  infraPool: ResourceKind;
}

function metadataFor(pool: AgentPool, annotations: Record<string, string> = {}): KubeObject['metadata'] {
  const { name, namespace, uid } = pool.metadata;
  return { name, namespace, annotations: { ...annotations, [ADOPTED_FROM]: uid } };
}

export function machinePoolFor(pool: AgentPool, clusterName: string, kinds: AdoptionKinds): KubeObject {
  const { machinePool, infraPool } = kinds;
  // From v1beta2 on, Cluster API refers to a group and finds the version itself.
  const isVersioned = /^v1(alpha\d|beta1)$/.test(machinePool.version);
  const api = isVersioned ? { apiVersion: apiVersionOf(infraPool) } : { apiGroup: infraPool.group };
  return {
    metadata: metadataFor(pool, pool.spec.enableAutoScaling ? { [REPLICAS_MANAGED_BY]: 'aks' } : {}),
    spec: {
      clusterName,
      ...(pool.spec.count !== undefined && { replicas: pool.spec.count }),
      template: {
        spec: {
          clusterName,
          bootstrap: { dataSecretName: '' },
          infrastructureRef: { ...api, kind: infraPool.kind, name: pool.metadata.name },
        },
      },
    },
  };
}

/** Holds a copy of the pool without its count, which the MachinePool's replicas now decide. */
export function infraPoolFor(pool: AgentPool, { agentPool }: AdoptionKinds): KubeObject {
  const { count: _, ...spec } = pool.spec;
  const credential = pool.metadata.annotations?.[CREDENTIAL];
  const metadata = { name: pool.metadata.name, ...(credential && { annotations: { [CREDENTIAL]: credential } }) };
  return {
    metadata: metadataFor(pool),
    spec: { resources: [{ apiVersion: apiVersionOf(agentPool), kind: agentPool.kind, metadata, spec }] },
  };
}
