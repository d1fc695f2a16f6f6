import { z } from 'zod';
import { LastingError } from '../../../base/errors.ts';
import { parentOf, resourceGroupId } from '../../../base/resource-id.ts';
import type { AksNetwork, ClusterSettings } from '../../../options/types.ts';
import { listOrEmpty, optional, reference, text } from '../answers.ts';
import type { ArmClient } from '../arm-client.ts';
import { clusterIdOf } from './cluster-id.ts';
import { MANAGED_SUBNET } from './managed-cluster.ts';

export const aksNetworkSchema: z.ZodType<AksNetwork> = z.object({
  clusterId: z.string(),
  vnetGuid: z.string(),
  securityGroupName: z.string(),
  securityGroupId: z.string().optional(),
  backendPoolIds: z.array(z.string()),
});

const named = reference.extend({ name: z.string() });
const vnetSchema = z.object({ properties: z.object({ resourceGuid: z.string() }) });
const backendAddress = z.object({ properties: optional(z.object({ ipAddress: text })) });
const backendPool = named.extend({
  properties: optional(z.object({ loadBalancerBackendAddresses: listOrEmpty(backendAddress) })),
});
const loadBalancerSchema = named.extend({ properties: z.object({ backendAddressPools: listOrEmpty(backendPool) }) });

const SECURITY_GROUP = /^aks-agentpool-(\d{8})-nsg$/i;

/** A NIC can join neither an IPv6 pool with its IPv4 address, nor a pool that lists addresses. */
function takesNics({ name, properties }: z.infer<typeof backendPool>): boolean {
  return (
    !/-ipv6$/i.test(name) && !properties?.loadBalancerBackendAddresses.some((entry) => entry.properties?.ipAddress)
  );
}

export async function readAksNetwork(
  arm: ArmClient,
  cluster: { subscriptionId: string; settings: ClusterSettings; dnsPrefix: string | undefined },
): Promise<AksNetwork> {
  const { nodes, network, apiServerName } = cluster.settings;
  if (!network.subnetId) throw new LastingError('SettingNotDiscovered', 'VNET_SUBNET_ID: is required for AKS nodes');
  const group = resourceGroupId(cluster.subscriptionId, nodes.resourceGroup);
  const provider = `${group}/providers/Microsoft.Network`;
  const [vnet, securityGroups, balancers] = await Promise.all([
    arm.fetch({ call: 'getVnet', path: parentOf(network.subnetId) }, vnetSchema),
    arm.list({ call: 'listSecurityGroups', path: `${provider}/networkSecurityGroups` }, named),
    arm.list({ call: 'listLoadBalancers', path: `${provider}/loadBalancers` }, loadBalancerSchema),
  ]);

  const derivedId = clusterIdOf(cluster.dnsPrefix ?? apiServerName.split('.')[0] ?? '');
  const candidates = securityGroups.filter(({ name }) => SECURITY_GROUP.test(name));
  const securityGroup = candidates.length > 1 ? candidates.find(({ name }) => name.includes(derivedId)) : candidates[0];
  if (candidates.length > 1 && !securityGroup) {
    const names = candidates.map(({ name }) => name).join(', ');
    throw new LastingError('SecurityGroupAmbiguous', `${nodes.resourceGroup} should hold only one of ${names}`);
  }
  const clusterId = SECURITY_GROUP.exec(securityGroup?.name ?? '')?.[1] ?? derivedId;
  const isManaged =
    MANAGED_SUBNET.test(network.subnetId) && network.subnetId.toLowerCase().startsWith(`${group}/`.toLowerCase());
  return {
    clusterId,
    vnetGuid: vnet.properties.resourceGuid,
    securityGroupName: securityGroup?.name ?? `aks-agentpool-${clusterId}-nsg`,
    securityGroupId: isManaged ? undefined : securityGroup?.id,
    backendPoolIds: balancers
      .filter(({ name }) => /^kubernetes(-internal)?$/i.test(name))
      .flatMap(({ properties }) => properties.backendAddressPools.filter(takesNics).map(({ id }) => id)),
  };
}
