import { ContainerServiceClient, type ContainerServiceClientOptionalParams } from '@azure/arm-containerservice';
import type { TokenCredential } from '@azure/core-auth';
import { AzureCliCredential } from '@azure/identity';
import { type AgentPools, findAgentPools } from './read-pools.ts';

export interface AzureAccess {
  credential: TokenCredential;
  clientOptions?: ContainerServiceClientOptionalParams;
}

export function connectAgentPools(
  subscription: string,
  access?: AzureAccess,
): { list(resourceGroup: string, cluster: string): Promise<AgentPools> } {
  const client = new ContainerServiceClient(
    access?.credential ?? new AzureCliCredential({ subscription }),
    subscription,
    access?.clientOptions,
  );
  return {
    async list(resourceGroup, cluster) {
      const value = JSON.parse(JSON.stringify(await client.managedClusters.get(resourceGroup, cluster)));
      return findAgentPools([{ file: cluster, value, locate: () => ({ line: 1 }) }]);
    },
  };
}
