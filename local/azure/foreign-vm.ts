import { resourceGroupId } from '../../shared/base/resource-id.ts';
import type { CapacityType } from '../../shared/domain/model/capacity-types.ts';
import { LOCAL } from './identities.ts';
import type { Model } from './routes.ts';
import type { VmRecord } from './vm-record.ts';

/** A running VM that Joiner did not make, with its NIC and disk. */
export interface ForeignVm {
  name: string;
  /** By default, the catalogue's first. */
  size?: string;
  zone?: string;
  capacityType?: CapacityType;
  tags?: Record<string, string>;
  /** By default, the node resource group. */
  resourceGroup?: string;
  /** Makes it an instance of a scale set, with `name` as its computer name. */
  scaleSet?: { name: string; instanceId: string };
  publicIp?: boolean;
  systemIdentity?: boolean;
}

function idsOf({ name, scaleSet }: ForeignVm, group: string): { vm: string; nic: string; publicIp: string } {
  if (scaleSet) {
    const vm = `${group}/providers/Microsoft.Compute/virtualMachineScaleSets/${scaleSet.name}/virtualMachines/${scaleSet.instanceId}`;
    const nic = `${vm}/networkInterfaces/${scaleSet.name}`;
    return { vm, nic, publicIp: `${nic}/ipConfigurations/ipconfig1/publicIPAddresses/${scaleSet.name}` };
  }
  return {
    vm: `${group}/providers/Microsoft.Compute/virtualMachines/${name}`,
    nic: `${group}/providers/Microsoft.Network/networkInterfaces/${name}`,
    publicIp: `${group}/providers/Microsoft.Network/publicIPAddresses/${name}`,
  };
}

export function addForeignVm({ cloud, cluster, capacity, compute, network }: Model, spec: ForeignVm): VmRecord {
  const { name, zone, capacityType = 'on-demand', tags = {} } = spec;
  const ids = idsOf(
    spec,
    spec.resourceGroup ? resourceGroupId(LOCAL.subscriptionId, spec.resourceGroup) : cloud.nodeGroup,
  );
  const publicIp = spec.publicIp ? { record: network.addPublicIp(ids.publicIp, tags), deleteWithVm: false } : undefined;
  const subnet = network.getSubnet(cluster.subnetId);
  const vm = compute.add({
    ...{ id: ids.vm, name, computerName: name, tags, zone, capacityType, size: capacity.size(spec.size) },
    nic: network.addNic({ id: ids.nic, name, tags, subnet, publicIp, accelerated: false, backendPoolIds: [] }, 1),
    hasSystemIdentity: spec.systemIdentity ?? false,
    provisioningState: 'Succeeded',
    powerState: 'running',
  });
  if (!spec.scaleSet) compute.addDisk(vm, name);
  return vm;
}
