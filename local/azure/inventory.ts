import type { Model } from './routes.ts';
import { describeVm, type SimulatedVm } from './vm-record.ts';

interface Held {
  name: string;
  resourceId: string;
  tags: Record<string, string>;
  attached: boolean;
}

/** All that the simulated Azure would charge for, or that could be left behind. */
export interface Inventory {
  vms: SimulatedVm[];
  nics: (Held & { subnetId: string; securityGroupId?: string; backendPoolIds: string[]; addresses: string[] })[];
  disks: Held[];
  publicIps: Held[];
}

function held({ id, name, tags }: { id: string } & Pick<Held, 'name' | 'tags'>, holder: string | undefined): Held {
  return { name, resourceId: id, tags: { ...tags }, attached: holder !== undefined };
}

export function takeInventory({ compute, network }: Model): Inventory {
  return {
    vms: compute.vms.list().map(describeVm),
    nics: network.nics.list().map((nic) => ({
      ...held(nic, nic.vmId),
      subnetId: nic.subnet.id,
      securityGroupId: nic.securityGroupId,
      backendPoolIds: [...nic.backendPoolIds],
      addresses: [...nic.addresses],
    })),
    disks: compute.disks.list().map((disk) => held(disk, disk.vmId)),
    publicIps: network.publicIps.list().map((ip) => held(ip, ip.nicId)),
  };
}
