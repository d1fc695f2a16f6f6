import { z } from 'zod';
import { isResourceOfType, isSameId, nameOf } from '../../shared/base/resource-id.ts';
import { SECOND } from '../../shared/base/time.ts';
import {
  ArmFault,
  type Cloud,
  checkLocation,
  checkTags,
  invalid,
  notFound,
  parseBody,
  Resources,
  reference,
} from './protocol.ts';
import { Subnet } from './subnet.ts';

const ipConfiguration = z.strictObject({
  name: z.string().max(80),
  properties: z.strictObject({
    primary: z.boolean(),
    privateIPAllocationMethod: z.literal('Dynamic'),
    // The SDK fills in a subnet's default properties, which Network ignores in a reference.
    subnet: reference.strip(),
    loadBalancerBackendAddressPools: z.array(reference).default([]),
    publicIPAddress: reference.extend({ properties: z.object({ deleteOption: z.string() }).optional() }).optional(),
  }),
});
const nicRequest = z.strictObject({
  location: z.string(),
  tags: z.unknown().optional(),
  properties: z.strictObject({
    enableAcceleratedNetworking: z.boolean().default(false),
    enableIPForwarding: z.boolean().optional(),
    networkSecurityGroup: reference.optional(),
    ipConfigurations: z.tuple([ipConfiguration], ipConfiguration).refine((all) => all.length <= 256, 'At most 256'),
  }),
});
const publicIpRequest = z.strictObject({
  location: z.string(),
  tags: z.unknown().optional(),
  zones: z.array(z.string()).optional(),
  sku: z.strictObject({ name: z.literal('Standard') }),
  properties: z.strictObject({
    publicIPAllocationMethod: z.literal('Static'),
    publicIPAddressVersion: z.literal('IPv4'),
  }),
});

interface Provisioned {
  id: string;
  /** Set while the operation of its last PUT runs. */
  updatingUntil?: number;
}

export interface NicRecord extends Provisioned {
  name: string;
  tags: Record<string, string>;
  subnet: Subnet;
  /** Primary first. */
  addresses: string[];
  accelerated: boolean;
  securityGroupId?: string;
  backendPoolIds: string[];
  publicIp?: { record: PublicIpRecord; deleteWithVm: boolean };
  vmId?: string;
  reserved?: { vmId: string; until: number };
}

export interface PublicIpRecord extends Provisioned {
  name: string;
  tags: Record<string, string>;
  address: string;
  nicId?: string;
}

const RESERVATION = 180 * SECOND;

function stateOf({ updatingUntil }: Provisioned): string {
  return updatingUntil === undefined ? 'Succeeded' : 'Updating';
}

/** Throws unless another resource may refer to this one. */
export function checkProvisioned(resource: Provisioned): void {
  if (resource.updatingUntil === undefined) return;
  const message = `Cannot proceed with operation because resource ${resource.id} is not in Succeeded state.`;
  throw new ArmFault(429, 'RetryableError', message);
}

/** Subnets, NICs and public IPs. */
export class Network {
  readonly subnets = new Resources<Subnet>();
  readonly nics = new Resources<NicRecord>();
  readonly publicIps = new Resources<PublicIpRecord>();
  /** The security groups and backend pools that a NIC may name. */
  readonly joinable = new Resources<{ id: string }>();
  readonly #cloud: Cloud;
  readonly #updateMs: number;
  #publicIpsMade = 0;

  constructor(cloud: Cloud, updateMs: number) {
    this.#cloud = cloud;
    this.#updateMs = updateMs;
  }

  addSubnet(id: string): Subnet {
    return this.subnets.find(id) ?? this.subnets.add(new Subnet(id, this.subnets.list().length));
  }

  findSubnet(id: string): Subnet | undefined {
    const isAssumed = this.#cloud.assumeResources && isResourceOfType(id, 'Microsoft.Network/virtualNetworks/subnets');
    return isAssumed ? this.addSubnet(id) : this.subnets.find(id);
  }

  putPublicIp(id: string, body: unknown): PublicIpRecord {
    const request = parseBody(publicIpRequest, body);
    checkLocation(this.#cloud, request.location);
    const tags = checkTags(request.tags);
    const existing = this.publicIps.find(id);
    return this.#update(existing ? Object.assign(existing, { tags }) : this.addPublicIp(id, tags));
  }

  addPublicIp(id: string, tags: Record<string, string>): PublicIpRecord {
    const number = ++this.#publicIpsMade;
    return this.publicIps.add({ id, name: nameOf(id), tags, address: `198.18.${number >> 8}.${number & 255}` });
  }

  deletePublicIp(ip: PublicIpRecord): void {
    if (ip.nicId)
      throw invalid(`Public IP address ${ip.id} is still allocated to ${ip.nicId}.`, 'PublicIPAddressCannotBeDeleted');
    this.publicIps.delete(ip.id);
  }

  putNic(id: string, body: unknown): NicRecord {
    const { location, tags, properties } = parseBody(nicRequest, body);
    checkLocation(this.#cloud, location);
    if (!/^[a-z0-9]([\w.-]{0,78}\w)?$/i.test(nameOf(id)))
      throw invalid(`${nameOf(id)} is invalid.`, 'InvalidResourceName');
    const primary = properties.ipConfigurations[0].properties;
    const backendPoolIds = primary.loadBalancerBackendAddressPools.map((pool) => pool.id);
    const securityGroupId = properties.networkSecurityGroup?.id;
    const missing = (link: string): never => {
      throw invalid(`Resource ${link} referenced by resource ${id} was not found.`, 'InvalidResourceReference');
    };
    for (const link of [...backendPoolIds, securityGroupId ?? []].flat()) {
      if (!this.joinable.find(link) && !this.#cloud.assumeResources) missing(link);
    }
    const subnet = this.findSubnet(primary.subnet.id) ?? missing(primary.subnet.id);
    const wanted = primary.publicIPAddress;
    const publicIp = wanted && {
      record: this.publicIps.find(wanted.id) ?? missing(wanted.id),
      deleteWithVm: wanted.properties?.deleteOption === 'Delete',
    };
    if (publicIp) checkProvisioned(publicIp.record);
    if (publicIp?.record.nicId && !isSameId(publicIp.record.nicId, id)) {
      throw invalid(
        `Public IP address ${publicIp.record.id} is allocated to another resource.`,
        'PublicIPAddressInUse',
      );
    }
    const accelerated = properties.enableAcceleratedNetworking;
    const fields = {
      id,
      name: nameOf(id),
      tags: checkTags(tags),
      subnet,
      accelerated,
      securityGroupId,
      backendPoolIds,
      publicIp,
    };
    return this.#update(this.addNic(fields, properties.ipConfigurations.length));
  }

  /** A NIC that is put again keeps its addresses and its VM. */
  addNic(fields: Omit<NicRecord, 'addresses'>, count: number): NicRecord {
    const existing = this.nics.find(fields.id);
    const isSame = existing?.subnet === fields.subnet && existing.addresses.length === count;
    const addresses = isSame ? existing.addresses : fields.subnet.take(count);
    if (!isSame) existing?.subnet.release(existing.addresses);
    if (existing?.publicIp) existing.publicIp.record.nicId = undefined;
    if (fields.publicIp) fields.publicIp.record.nicId = fields.id;
    return this.nics.add(Object.assign(existing ?? {}, fields, { addresses }));
  }

  /** Throws unless the NIC is free, or is held for this very VM. */
  checkFree(nic: NicRecord, forVmId?: string): void {
    if (nic.vmId) throw invalid(`Network Interface ${nic.id} is used by existing resource ${nic.vmId}.`, 'NicInUse');
    const { reserved } = nic;
    if (!reserved || reserved.until <= this.#cloud.clock.now() || isSameId(reserved.vmId, forVmId)) return;
    const message = `Nic(s) in request is reserved for another Virtual Machine for 180 seconds. Reserved VM: ${reserved.vmId}`;
    throw invalid(message, 'NicReservedForAnotherVm');
  }

  reserve(nic: NicRecord, vmId: string): void {
    nic.reserved = { vmId, until: this.#cloud.clock.now() + RESERVATION };
  }

  deleteNic(nic: NicRecord): void {
    this.checkFree(nic);
    this.#removeNic(nic);
  }

  /** What the deletion of its VM does to a NIC. */
  detach(nic: NicRecord, deleteWithVm: boolean): void {
    nic.vmId = undefined;
    if (!deleteWithVm) return;
    this.#removeNic(nic);
    if (nic.publicIp?.deleteWithVm) this.publicIps.delete(nic.publicIp.record.id);
  }

  getSubnet(id: string): Subnet {
    const subnet = this.findSubnet(id);
    if (!subnet) throw notFound(id);
    return subnet;
  }

  /** Each PUT starts an operation, which supersedes any that is running. */
  #update<T extends Provisioned>(resource: T): T {
    if (this.#updateMs === 0) return resource;
    const until = this.#cloud.clock.now() + this.#updateMs;
    resource.updatingUntil = until;
    this.#cloud.after(this.#updateMs, () => {
      if (resource.updatingUntil === until) resource.updatingUntil = undefined;
    });
    return resource;
  }

  #removeNic(nic: NicRecord): void {
    nic.subnet.release(nic.addresses);
    if (nic.publicIp) nic.publicIp.record.nicId = undefined;
    this.nics.delete(nic.id);
  }
}

export function renderNic(nic: NicRecord): object {
  const { id, name, tags, vmId, addresses, publicIp } = nic;
  const ipConfigurations = addresses.map((privateIPAddress, index) => ({
    properties: {
      primary: index === 0,
      privateIPAddress,
      publicIPAddress: index === 0 && publicIp ? { id: publicIp.record.id } : undefined,
    },
  }));
  return {
    id,
    name,
    tags,
    properties: { provisioningState: stateOf(nic), virtualMachine: vmId && { id: vmId }, ipConfigurations },
  };
}

export function renderPublicIp(ip: PublicIpRecord): object {
  const { id, name, tags, address, nicId } = ip;
  const ipConfiguration = nicId && { id: `${nicId}/ipConfigurations/${nameOf(nicId)}` };
  return { id, name, tags, properties: { provisioningState: stateOf(ip), ipAddress: address, ipConfiguration } };
}
