import type { Node } from '../../../shared/api/core/node.ts';
import { InputError } from '../../../shared/base/errors.ts';
import { normalizeLocation } from '../../../shared/base/location.ts';
import { fromProviderId, resourceGroupId, toProviderId } from '../../../shared/base/resource-id.ts';
import type { Instance } from '../../../shared/ports/arm.ts';
import type { Services } from '../../../shared/services/services.ts';
import { canonicalIps, providedIps } from './addresses.ts';
import { type Facts, NO_SYSTEM } from './facts.ts';

type ArmServices = Pick<Services, 'machines' | 'discovery' | 'options'>;

/** Azure's cloud provider leaves alone a node with this label, and so does Joiner. */
export function isUnmanaged(node: Node): boolean {
  return node.metadata.labels?.['kubernetes.azure.com/managed'] === 'false';
}

/** In the node resource group: a VM of the node's name, or a scale set instance, whose name ends in its base 36 number. */
async function findByName({ machines, discovery, options }: ArmServices, name: string): Promise<Instance | undefined> {
  const { nodes } = await discovery.settings();
  const compute = `${resourceGroupId(options.azure.subscriptionId, nodes.resourceGroup)}/providers/Microsoft.Compute`;
  const vm = await machines.getInstance(`${compute}/virtualMachines/${name}`);
  const [, scaleSet, number = ''] = /^(.+)([0-9a-z]{6})$/.exec(name) ?? [];
  if (vm || !scaleSet) return vm;
  const id = `${compute}/virtualMachineScaleSets/${scaleSet}/virtualMachines/${Number.parseInt(number, 36)}`;
  const instance = await machines.getInstance(id);
  return instance?.computerName?.toLowerCase() === name ? instance : undefined;
}

async function findInstance(services: ArmServices, node: Node, ownId?: string): Promise<Instance | undefined> {
  if (ownId) return services.machines.getInstance(ownId);
  if (isUnmanaged(node)) return undefined;
  if (!node.spec.providerID) return findByName(services, node.metadata.name);
  const id = fromProviderId(node.spec.providerID);
  return id === undefined ? undefined : services.machines.getInstance(id);
}

/** The kubelet's choice stands if it is true, and only Joiner's own addresses are written. */
function internalIps(node: Node, privateAddresses: string[], writesAddresses: boolean): string[] {
  const provided = providedIps(node, false);
  const stranger = provided.find((ip) => !canonicalIps(privateAddresses).includes(ip));
  if (stranger && writesAddresses)
    throw new InputError(`the kubelet's --node-ip ${stranger} is not an address of its VM`);
  return provided.length > 0 ? provided : privateAddresses;
}

/** Undefined when ARM does not know the node's machine. */
export async function readArmFacts(services: ArmServices, node: Node, ownId?: string): Promise<Facts | undefined> {
  const instance = await findInstance(services, node, ownId);
  const addresses = instance && (await services.machines.getInstanceAddresses(instance.id));
  if (!instance || !addresses) return undefined;
  const region = normalizeLocation(instance.location);
  return {
    platform: {
      platform: 'azure',
      hostname: instance.computerName ?? node.metadata.name,
      region,
      zone: instance.zone ? `${region}-${instance.zone}` : String(instance.faultDomain ?? 0),
      instanceType: instance.size,
      instanceId: instance.id,
      providerId: toProviderId(ownId ?? instance.id),
      spot: instance.spot,
      internalDns: addresses.internalDnsName ?? '',
      externalDns: addresses.externalDnsName ?? '',
    },
    system: NO_SYSTEM,
    internalIps: internalIps(node, addresses.privateAddresses, services.options.metadata.actAsCloudController),
    links: [
      ...addresses.privateAddresses.map((address) => ({ address, link: 'eth0', permanent: false })),
      ...addresses.publicAddresses.map((address) => ({ address, link: 'external', permanent: false })),
    ],
    clusterName: services.options.cluster.name,
  };
}
