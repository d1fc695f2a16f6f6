import type { NodeClass } from '../../shared/api/node-class.ts';
import { isSameId, parentOf, parseResourceId } from '../../shared/base/resource-id.ts';
import { fails, holds, type Verdict } from '../../shared/domain/model/conditions.ts';
import type { ClusterSettings } from '../../shared/options/types.ts';
import type { Region } from '../../shared/ports/arm.ts';

export const SUBNETS_READY = 'SubnetsReady';

function isManagedByAks(subnetId: string, nodeResourceGroup: string): boolean {
  const subnet = parseResourceId(subnetId);
  return (
    isSameId(subnet?.resourceGroup, nodeResourceGroup) &&
    /^aks-vnet-\d{8}\/aks-subnet$/i.test(subnet?.names.join('/') ?? '')
  );
}

function aksSubnetProblem(subnetId: string, { network, nodes }: ClusterSettings): string | undefined {
  if (network.subnetId === undefined || isSameId(subnetId, network.subnetId)) return undefined;
  if (!isSameId(parentOf(subnetId), parentOf(network.subnetId)))
    return `${subnetId} is not in the cluster's virtual network, ${parentOf(network.subnetId)}`;
  return isManagedByAks(network.subnetId, nodes.resourceGroup)
    ? 'A class cannot have its own subnet in a virtual network that AKS manages'
    : undefined;
}

/** Throws when Azure cannot say. */
export async function checkSubnet(region: Region, nodeClass: NodeClass, settings: ClusterSettings): Promise<Verdict> {
  const isAks = nodeClass.kind === 'AKSNodeClass';
  const id = isAks ? (nodeClass.spec.vnetSubnetID ?? settings.network.subnetId) : nodeClass.spec.subnetID;
  if (id === undefined)
    return fails(SUBNETS_READY, 'SubnetIDInvalid', 'Neither the class nor the cluster names a subnet');
  if (!parseResourceId(id)) return fails(SUBNETS_READY, 'SubnetIDInvalid', `${id} is not an ARM ID`);
  const problem = isAks ? aksSubnetProblem(id, settings) : undefined;
  if (problem) return fails(SUBNETS_READY, 'SubnetIDInvalid', problem);
  return (await region.getSubnet(id))
    ? holds(SUBNETS_READY)
    : fails(SUBNETS_READY, 'SubnetNotFound', `There is no subnet ${id}`);
}
