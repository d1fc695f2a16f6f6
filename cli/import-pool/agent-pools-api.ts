import type { TokenCredential } from '@azure/core-auth';
import { AzureCliCredential } from '@azure/identity';
import { connectAgentPools } from '../../shared/adapters/arm/agent-pools.ts';
import type { AzureClientOptions } from '../../shared/adapters/azure-http.ts';
import { InputError } from '../../shared/base/errors.ts';
import { parseDocuments } from '../input/read-documents.ts';
import { type AgentPools, findAgentPools } from './read-pools.ts';

/** How to reach Azure. By default it is the public cloud, as the user whom `az` has signed in. */
export interface AzureAccess {
  credential: TokenCredential;
  clientOptions?: AzureClientOptions;
}

export interface ClusterAddress {
  subscription: string;
  resourceGroup: string;
  cluster: string;
}

export async function fetchAgentPools(
  { subscription, resourceGroup, cluster }: ClusterAddress,
  access?: AzureAccess,
): Promise<AgentPools> {
  const problems = [
    !/^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i.test(subscription) &&
      '--subscription: must be an ID, as `az account show --query id` prints',
    !/^[\p{L}\p{N}_.()-]*[\p{L}\p{N}_()-]$/u.test(resourceGroup) &&
      '--resource-group: must be the name of a resource group',
    !/^[\w-]+$/.test(cluster) && '--cluster: must be the name of an AKS cluster',
  ].filter((problem) => problem !== false);
  if (problems.length > 0) throw new InputError(problems);
  const { credential, clientOptions } = access ?? { credential: new AzureCliCredential({ subscription }) };
  const pools = await connectAgentPools({ credential, clientOptions, subscriptionId: subscription }).list(
    resourceGroup,
    cluster,
  );
  // The answer takes the same way in as a saved copy of it would.
  return findAgentPools(await parseDocuments(`the pools of ${cluster}`, JSON.stringify(pools, undefined, 2)));
}
