import type { VirtualMachine, VirtualMachineScaleSetVM } from '@azure/arm-compute';
import type { NetworkInterface, PublicIPAddress } from '@azure/arm-network';
import { z } from 'zod';
import { LastingError } from '../../base/errors.ts';
import { normalizeLocation } from '../../base/location.ts';
import { parseResourceId } from '../../base/resource-id.ts';
import type { Machines } from '../../ports/arm.ts';
import { isSpot, parse, powerStateOf, primaryFirst } from './answers.ts';
import { type ArmClient, find } from './arm-client.ts';

const VM_TYPES = ['microsoft.compute/virtualmachines', 'microsoft.compute/virtualmachinescalesets/virtualmachines'];
const instanceSchema = z.object({ id: z.string(), location: z.string(), provisioningState: z.string() });

/** Reads of any VM or scale set instance, by its ID. In a scale set, each ID starts with the set's name and an index. */
export function createInstances(arm: ArmClient): Pick<Machines, 'getInstance' | 'getInstanceAddresses'> {
  function partsOf(id: string): { subscription: string; group: string; names: string[] } {
    const parsed = parseResourceId(id);
    if (!parsed) throw new LastingError('InvalidResourceId', `${id} is not the ID of a resource`);
    return { subscription: parsed.subscriptionId, group: parsed.resourceGroup, names: parsed.names };
  }

  async function findVm(
    id: string,
    expand?: 'instanceView',
  ): Promise<VirtualMachine | VirtualMachineScaleSetVM | undefined> {
    if (!VM_TYPES.includes(parseResourceId(id)?.type ?? '')) {
      throw new LastingError('InvalidResourceId', `${id} is not the ID of a VM or of a scale set's instance`);
    }
    const {
      subscription,
      group,
      names: [name = '', index],
    } = partsOf(id);
    const compute = await arm.compute(subscription);
    if (index === undefined) return find(compute.virtualMachines.get(group, name, { expand }));
    return find(compute.virtualMachineScaleSetVMs.get(group, name, index, { expand }));
  }

  /** Only the scale set knows its instances' priority. Undefined when the set has gone. */
  async function findIsSpot(id: string, vm: { priority?: string; id?: string }): Promise<boolean | undefined> {
    const {
      subscription,
      group,
      names: [name = '', index],
    } = partsOf(id);
    if (index === undefined) return isSpot(vm.priority);
    const scaleSet = await find((await arm.compute(subscription)).virtualMachineScaleSets.get(group, name));
    return scaleSet && isSpot(scaleSet.virtualMachineProfile?.priority);
  }

  async function findNic(id: string): Promise<NetworkInterface | undefined> {
    const {
      subscription,
      group,
      names: [name = '', index, nic = ''],
    } = partsOf(id);
    const nics = (await arm.network(subscription)).networkInterfaces;
    if (index === undefined) return find(nics.get(group, name));
    return find(nics.getVirtualMachineScaleSetNetworkInterface(group, name, index, nic));
  }

  async function findPublicIp(id: string): Promise<PublicIPAddress | undefined> {
    const {
      subscription,
      group,
      names: [name = '', index, nic = '', configuration = '', ip = ''],
    } = partsOf(id);
    const ips = (await arm.network(subscription)).publicIPAddresses;
    if (index === undefined) return find(ips.get(group, name));
    return find(ips.getVirtualMachineScaleSetPublicIPAddress(group, name, index, nic, configuration, ip));
  }

  return {
    async getInstance(resourceId) {
      const vm = await findVm(resourceId, 'instanceView');
      const spot = vm && (await findIsSpot(resourceId, vm));
      if (!vm || spot === undefined) return undefined;
      const { id, location, provisioningState } = parse(instanceSchema, vm);
      const skuName = 'sku' in vm ? vm.sku?.name : undefined;
      return {
        id,
        computerName: vm.osProfile?.computerName ?? undefined,
        size: vm.hardwareProfile?.vmSize ?? skuName ?? '',
        location: normalizeLocation(location),
        zone: vm.zones?.[0],
        faultDomain: vm.instanceView?.platformFaultDomain ?? undefined,
        spot,
        provisioningState,
        powerState: powerStateOf(vm.instanceView),
      };
    },

    async getInstanceAddresses(resourceId) {
      const vm = await findVm(resourceId);
      if (!vm) return undefined;
      const nics = vm.networkProfile?.networkInterfaces ?? [];
      const nicId = (nics.find(({ primary }) => primary) ?? nics[0])?.id;
      const nic = nicId ? await findNic(nicId) : undefined;
      // A NIC has at most one IPv6 address, which is never its primary. Its other IPv4 addresses are for pods.
      const own = primaryFirst(nic).filter(
        ({ privateIPAddress }, index) => index === 0 || privateIPAddress?.includes(':'),
      );
      const publicIps = await Promise.all(
        own.flatMap(({ publicIPAddress }) => publicIPAddress?.id ?? []).map(findPublicIp),
      );
      return {
        privateAddresses: own.flatMap(({ privateIPAddress }) => privateIPAddress ?? []),
        publicAddresses: publicIps.flatMap((ip) => ip?.ipAddress ?? []),
        internalDnsName: nic?.dnsSettings?.internalFqdn ?? undefined,
        externalDnsName: publicIps[0]?.dnsSettings?.fqdn ?? undefined,
      };
    },
  };
}
