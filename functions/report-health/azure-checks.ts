import ipaddr from 'ipaddr.js';
import type { NodeClass } from '../../shared/api/node-class.ts';
import { nameOf } from '../../shared/base/resource-id.ts';
import { maxPodsOf } from '../../shared/domain/catalogue/class-rules.ts';
import type { ClusterSettings } from '../../shared/options/types.ts';
import type { Subnet } from '../../shared/ports/arm.ts';
import type { Services } from '../../shared/services/services.ts';
import { type Finding, failed, ok, skipped, warning } from '../../shared/telemetry/health.ts';
import type { Stored } from './stored.ts';

/** Azure keeps a subnet's first four addresses and its last. */
const RESERVED_ADDRESSES = 5;
const FEW_NODES = 10;
const NEARLY_FULL = 0.9;
/** The smallest size that makes a node. */
const SMALLEST_VCPUS = 2;

export async function checkDiscovery({
  discovery,
  options,
}: Pick<Services, 'discovery' | 'options'>): Promise<Finding> {
  const { location, nodes } = await discovery.settings();
  const where = options.mode === 'adoption-only' ? '' : `, with nodes in ${nodes.resourceGroup}`;
  return ok(`${options.cluster.name} is in ${location}${where}.`);
}

export async function checkLockdown({
  inspection,
  options,
}: Pick<Services, 'inspection' | 'options'>): Promise<Finding> {
  if (options.cluster.kind !== 'aks') return skipped('Only AKS locks a node resource group down.');
  if (!(await inspection.isNodeGroupLockedDown())) return ok('The node resource group takes writes.');
  const { name, resourceGroup } = options.cluster;
  return (options.mode === 'active' ? failed : warning)(
    'AKS denies writes in the node resource group, so no VM can be created.',
    `Run az aks update --name ${name} --resource-group ${resourceGroup} --nrg-lockdown-restriction-level Unrestricted.`,
  );
}

export async function checkQuota({ region }: Pick<Services, 'region'>): Promise<Finding> {
  const usages = (await region.listUsages()).filter(({ name }) => /^(lowPriority)?cores$|family/i.test(name));
  const regional = usages.find(({ name }) => name.toLowerCase() === 'cores');
  const describe = ({ name, used, limit }: (typeof usages)[number]): string => `${name} ${used} of ${limit}`;
  const fix = 'Ask for more under Quotas in the Azure portal, or let the pools use other families or spot.';
  if (regional && regional.limit - regional.used < SMALLEST_VCPUS) {
    return failed(`The region's vCPU quota is used up: ${describe(regional)}.`, fix);
  }
  // Most subscriptions have families with no quota at all, which plans simply pass over.
  const tight = usages.filter(({ used, limit }) => limit > 0 && used >= limit * NEARLY_FULL);
  if (tight.length > 0) return warning(`Little vCPU quota is left: ${tight.map(describe).join(', ')}.`, fix);
  return ok(regional ? `${regional.used} of the region's ${regional.limit} vCPUs are in use.` : 'No quota is near.');
}

/** Each subnet in use, with the most addresses that one node takes from it. */
export function subnetsInUse(classes: readonly NodeClass[], { network }: ClusterSettings): Map<string, number> {
  const podsShareSubnet = network.plugin === 'azure' && !network.overlay;
  const uses = classes.map((each): [string | undefined, number] =>
    each.kind === 'VMNodeClass'
      ? [each.spec.subnetID, 1]
      : [each.spec.vnetSubnetID ?? network.subnetId, podsShareSubnet ? maxPodsOf(each, network) : 1],
  );
  const subnets = new Map<string, number>();
  for (const [id, addresses] of uses.length > 0 ? uses : [[network.subnetId, 1] as const]) {
    if (id) subnets.set(id, Math.max(subnets.get(id) ?? 0, addresses));
  }
  return subnets;
}

function freeAddresses({ addressPrefixes, usedAddresses }: Subnet): number {
  const sizes = addressPrefixes
    .filter((prefix) => ipaddr.IPv4.isValidCIDR(prefix))
    .map((prefix) => 2 ** (32 - ipaddr.IPv4.parseCIDR(prefix)[1]) - RESERVED_ADDRESSES);
  return Math.max(0, sizes.reduce((sum, size) => sum + size, 0) - usedAddresses);
}

export async function checkSubnets(
  { region, discovery }: Pick<Services, 'discovery' | 'region'>,
  { classes }: Stored,
): Promise<Finding> {
  const rooms: { nodes: number; text: string }[] = [];
  for (const [id, addressesPerNode] of subnetsInUse(classes, await discovery.settings())) {
    const subnet = await region.getSubnet(id);
    if (!subnet) return failed(`There is no subnet ${id}.`, 'Correct the subnet in the node class.');
    const nodes = Math.floor(freeAddresses(subnet) / addressesPerNode);
    rooms.push({ nodes, text: `${nameOf(id)} has addresses for ${nodes} more ${nodes === 1 ? 'node' : 'nodes'}.` });
  }
  if (rooms.length === 0) return skipped('No class names a subnet.');
  const [least, detail] = [Math.min(...rooms.map(({ nodes }) => nodes)), rooms.map(({ text }) => text).join('\n')];
  if (least >= FEW_NODES) return ok(detail);
  return (least === 0 ? failed : warning)(detail, 'Free some addresses, or give a node class a larger subnet.');
}
