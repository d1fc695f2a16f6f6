import type { TokenCredential } from '@azure/core-auth';
import { z } from 'zod';
import type { AzureClientOptions } from '../azure-http.ts';
import { ArmClient } from './arm-client.ts';
import { clusterPath } from './discovery/managed-cluster.ts';
import { createSdkTransport } from './sdk-transport.ts';

export interface AgentPools {
  /** An AKS cluster's agent pools, as the REST API gives them: each with its `name` and `properties`. */
  list(resourceGroup: string, cluster: string): Promise<unknown[]>;
}

export function connectAgentPools(connection: {
  credential: TokenCredential;
  subscriptionId: string;
  clientOptions?: AzureClientOptions;
}): AgentPools {
  const arm = new ArmClient(createSdkTransport(connection.credential, connection.clientOptions));
  return {
    async list(resourceGroup, cluster) {
      const path = `${clusterPath(connection.subscriptionId, resourceGroup, cluster)}/agentPools`;
      return arm.list({ call: 'listAgentPools', path }, z.unknown());
    },
  };
}
