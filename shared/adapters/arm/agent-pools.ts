import { z } from 'zod';
import { resourceGroupId } from '../../base/resource-id.ts';
import { type ArmAccess, ArmClient, checkedName } from './arm-client.ts';

export interface AgentPools {
  /** An AKS cluster's agent pools, as the REST API gives them, so that a setting which Joiner does not know is seen. */
  list(resourceGroup: string, cluster: string): Promise<unknown[]>;
}

export function connectAgentPools(connection: ArmAccess & { subscriptionId: string }): AgentPools {
  const arm = new ArmClient(connection, connection.subscriptionId);
  return {
    async list(resourceGroup, cluster) {
      const group = resourceGroupId(arm.subscriptionId, checkedName(resourceGroup));
      const path = `${group}/providers/Microsoft.ContainerService/managedClusters/${checkedName(cluster)}/agentPools`;
      return arm.listRest(path, { 'api-version': '2026-04-01' }, z.unknown());
    },
  };
}
