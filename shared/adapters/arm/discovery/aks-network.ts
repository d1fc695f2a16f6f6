import type { BackendAddressPool } from '@azure/arm-network';
import { z } from 'zod';
import { LastingError } from '../../../base/errors.ts';
import { parseResourceId, resourceGroupId } from '../../../base/resource-id.ts';
import type { AksNetwork, ClusterSettings } from '../../../options/types.ts';
import { namedSchema, parse } from '../answers.ts';
import { type ArmClient, read, readAll } from '../arm-client.ts';
import { clusterIdOf } from './cluster-id.ts';
import { MANAGED_SUBNET } from './managed-cluster.ts';

export const aksNetworkSchema: z.ZodType<AksNetwork> = z.object({
  clusterId: z.string(),
  vnetGuid: z.string(),
  securityGroupName: z.string(),
  securityGroupId: z.string().optional(),
  backendPoolIds: z.array(z.string()),
});

const vnetSchema = z.object({ resourceGuid: z.string() });

const SECURITY_GROUP = /^aks-agentpool-(\d{8})-nsg$/i;

/** A NIC can join neither an IPv6 pool with its IPv4 address, nor a pool that lists addresses. */
function takesNics({ name = '', loadBalancerBackendAddresses }: BackendAddressPool): boolean {
  return !/-ipv6$/i.test(name) && !loadBalancerBackendAddresses?.some(({ ipAddress }) => ipAddress);
}

export async function readAksNetwork(
  arm: ArmClient,
  cluster: { settings: ClusterSettings; dnsPrefix: string | undefined },
): Promise<AksNetwork> {
  const { nodes, network, apiServerName } = cluster.settings;
  const subnet = parseResourceId(network.subnetId ?? '');
  if (!network.subnetId || !subnet)
    throw new LastingError('SettingNotDiscovered', 'VNET_SUBNET_ID: is required for AKS nodes');
  const group = resourceGroupId(arm.subscriptionId, nodes.resourceGroup);
  const [own, ofSubnet] = [await arm.network(), await arm.network(subnet.subscriptionId)];
  const [vnet, securityGroups, balancers] = await Promise.all([
    read(ofSubnet.virtualNetworks.get(subnet.resourceGroup, subnet.names[0] ?? '')),
    readAll(own.networkSecurityGroups.list(nodes.resourceGroup)),
    readAll(own.loadBalancers.list(nodes.resourceGroup)),
  ]);

  const derivedId = clusterIdOf(cluster.dnsPrefix ?? apiServerName.split('.')[0] ?? '');
  const candidates = securityGroups
    .map((each) => parse(namedSchema, each))
    .filter(({ name }) => SECURITY_GROUP.test(name));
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
    vnetGuid: parse(vnetSchema, vnet).resourceGuid,
    securityGroupName: securityGroup?.name ?? `aks-agentpool-${clusterId}-nsg`,
    securityGroupId: isManaged ? undefined : securityGroup?.id,
    backendPoolIds: balancers
      .filter(({ name = '' }) => /^kubernetes(-internal)?$/i.test(name))
      .flatMap(({ backendAddressPools }) => backendAddressPools?.filter(takesNics) ?? [])
      .flatMap(({ id }) => id ?? []),
  };
}
