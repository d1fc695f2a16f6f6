import type { ResourceKind } from '../../shared/api/kinds.ts';
import { LastingError } from '../../shared/base/errors.ts';
import type { Kubernetes } from '../../shared/ports/kubernetes.ts';

/** Another project's kind, whose version depends on the release that the cluster runs. */
export interface ForeignKind extends Omit<ResourceKind, 'version'> {
  project: string;
}

function define(project: string, group: string, kind: string): ForeignKind {
  return { project, group, kind, plural: `${kind.toLowerCase()}s`, namespaced: true };
}

const ASO = ['Azure Service Operator', 'containerservice.azure.com'] as const;
const CAPZ = ['Cluster API Provider Azure', 'infrastructure.cluster.x-k8s.io'] as const;

export const ForeignKinds = {
  agentPool: define(...ASO, 'ManagedClustersAgentPool'),
  managedCluster: define(...ASO, 'ManagedCluster'),
  controlPlane: define(...CAPZ, 'AzureASOManagedControlPlane'),
  infraPool: define(...CAPZ, 'AzureASOManagedMachinePool'),
  machinePool: define('Cluster API', 'cluster.x-k8s.io', 'MachinePool'),
} as const;

/**
 * Kubernetes cannot rank ASO's dated versions, such as `v1api20231001`, and prefers the oldest, in which newer
 * settings would be lost from the copy. Its `storage` versions are not for clients.
 */
function bestVersion(served: readonly string[]): string | undefined {
  const dateOf = (version: string): number => Number(/^v(?:1api)?(\d{8})$/.exec(version)?.[1] ?? 0);
  return served.filter((version) => !version.endsWith('storage')).sort((a, b) => dateOf(b) - dateOf(a))[0];
}

export async function servedKind(kubernetes: Kubernetes, { project, ...kind }: ForeignKind): Promise<ResourceKind> {
  const version = bestVersion(await kubernetes.servedVersions(kind.group, kind.plural));
  if (version !== undefined) return { ...kind, version };
  throw new LastingError(
    'AdoptionKindNotServed',
    `The cluster does not serve ${kind.plural}.${kind.group}. Install ${project}, with that kind enabled`,
  );
}
