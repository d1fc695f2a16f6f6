import { z } from 'zod';
import { LastingError } from '../../base/errors.ts';
import { parentOf, parseResourceId } from '../../base/resource-id.ts';
import type { Machines } from '../../ports/arm.ts';
import { instanceSchema, nicProperties, optional, scaleSetIsSpotSchema, text } from './answers.ts';
import type { ArmClient } from './arm-client.ts';

const VM_CALLS = { vm: 'getInstanceVm', nic: 'getInstanceNic', publicIp: 'getInstancePublicIp' } as const;
const SCALE_SET_CALLS = { vm: 'getScaleSetVm', nic: 'getScaleSetNic', publicIp: 'getScaleSetPublicIp' } as const;

const nicSchema = z.object({ properties: nicProperties });
const publicIpSchema = z.object({
  properties: z.object({ ipAddress: text, dnsSettings: optional(z.object({ fqdn: text })) }),
});

function callsFor(id: string): typeof VM_CALLS | typeof SCALE_SET_CALLS {
  const type = parseResourceId(id)?.type;
  if (type === 'microsoft.compute/virtualmachines') return VM_CALLS;
  if (type === 'microsoft.compute/virtualmachinescalesets/virtualmachines') return SCALE_SET_CALLS;
  throw new LastingError('InvalidResourceId', `${id} is not the ID of a VM or of a scale set's instance`);
}

/** Reads of any VM or scale set instance, by its ID. */
export function createInstances(arm: ArmClient): Pick<Machines, 'getInstance' | 'getInstanceAddresses'> {
  return {
    async getInstance(path) {
      const calls = callsFor(path);
      const found = await arm.find({ call: calls.vm, path, query: { $expand: 'instanceView' } }, instanceSchema);
      if (!found || calls === VM_CALLS) return found?.instance;
      const spot = await arm.find({ call: 'getScaleSet', path: parentOf(path) }, scaleSetIsSpotSchema);
      return spot === undefined ? undefined : { ...found.instance, spot };
    },

    async getInstanceAddresses(path) {
      const calls = callsFor(path);
      const found = await arm.find({ call: calls.vm, path }, instanceSchema);
      if (!found) return undefined;
      const nic = found.primaryNicId
        ? await arm.find({ call: calls.nic, path: found.primaryNicId }, nicSchema)
        : undefined;
      const all = nic?.properties.ipConfigurations ?? [];
      // A NIC has at most one IPv6 address, which is never its primary. Its other IPv4 addresses are for pods.
      const own = all.filter(({ privateIPAddress }, index) => index === 0 || privateIPAddress?.includes(':'));
      const publicIds = own.flatMap(({ publicIPAddress }) => publicIPAddress?.id ?? []);
      const publicIps = await Promise.all(
        publicIds.map((id) => arm.find({ call: calls.publicIp, path: id }, publicIpSchema)),
      );
      return {
        privateAddresses: own.flatMap(({ privateIPAddress }) => privateIPAddress ?? []),
        publicAddresses: publicIps.flatMap((ip) => ip?.properties.ipAddress ?? []),
        internalDnsName: nic?.properties.dnsSettings?.internalFqdn,
        externalDnsName: publicIps[0]?.properties.dnsSettings?.fqdn,
      };
    },
  };
}
