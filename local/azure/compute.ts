import { z } from 'zod';
import { isSameId, nameOf, parentOf } from '../../shared/base/resource-id.ts';
import type { ArmFailure } from '../../shared/ports/arm.ts';
import type { Capacity, Placement } from './capacity.ts';
import type { Galleries } from './galleries.ts';
import { checkProvisioned, type Network, type NicRecord } from './network.ts';
import { ArmFault, type Cloud, checkLocation, checkTags, type HttpRequest, parseBody, Resources } from './protocol.ts';
import type { ReservationGroups } from './reservation-groups.ts';
import {
  type DiskRecord,
  describeVm,
  type PowerState,
  type SimulatedVm,
  type StartedVm,
  type VmRecord,
} from './vm-record.ts';
import { checkVmFits, extensionRequest, identityPatchRequest, type VmRequest, vmRequest } from './vm-request.ts';

const patchRequest = z.strictObject({ tags: z.unknown().optional(), identity: identityPatchRequest.optional() });

export interface ComputeParts {
  cloud: Cloud;
  capacity: Capacity;
  galleries: Galleries;
  reservationGroups: ReservationGroups;
  network: Network;
  /** How long each async operation takes. */
  durations: { start(): number; fail: number; delete: number };
}

function fixedPartsOf({ zones, properties }: VmRequest): Record<string, unknown> {
  const { osProfile, storageProfile, priority } = properties;
  return {
    zones,
    priority,
    'osProfile.customData': osProfile.customData,
    imageReference: storageProfile.imageReference,
  };
}

/** VMs and their disks. */
export class Compute {
  readonly vms = new Resources<VmRecord>();
  readonly disks = new Resources<DiskRecord>();
  readonly startListeners: ((vm: StartedVm) => void)[] = [];
  readonly stopListeners: ((vm: SimulatedVm) => void)[] = [];
  readonly removalListeners: ((vm: SimulatedVm) => void)[] = [];
  refusesStandard = false;
  readonly #parts: ComputeParts;

  constructor(parts: ComputeParts) {
    this.#parts = parts;
  }

  put({ path: id, body, ifNoneMatch, auxiliaryToken }: HttpRequest): VmRecord {
    const { cloud, capacity, galleries, network } = this.#parts;
    const request = parseBody(vmRequest, body);
    checkLocation(cloud, request.location);
    const tags = checkTags(request.tags);
    const existing = this.vms.find(id);
    if (existing && ifNoneMatch === '*') throw new ArmFault(412, 'PreconditionFailed', `The VM ${id} already exists.`);
    if (existing) return this.#putAgain(existing, request, tags);

    const { hardwareProfile, storageProfile, networkProfile, priority, osProfile } = request.properties;
    if (this.refusesStandard && request.properties.securityProfile?.securityType === 'Standard') {
      throw new ArmFault(
        400,
        'BadRequest',
        "The value 'Standard' needs the feature Microsoft.Compute/UseStandardSecurityType.",
      );
    }
    const size = capacity.size(hardwareProfile.vmSize);
    galleries.checkToken(storageProfile.imageReference, auxiliaryToken);
    const image = galleries.check(storageProfile.imageReference);
    const nicId = networkProfile.networkInterfaces[0].id;
    const nic = network.nics.find(nicId);
    if (!nic) throw new ArmFault(404, 'NotFound', `Resource ${nicId} not found.`);
    checkProvisioned(nic);
    network.checkFree(nic, id);
    this.#parts.reservationGroups.check(request);
    checkVmFits(request, size, { image, acceleratedNic: nic.accelerated });

    const placement: Placement = {
      size,
      zone: request.zones[0],
      capacityType: priority === 'Spot' ? 'spot' : 'on-demand',
    };
    // Compute reserves the NIC before it looks for capacity, so a refusal leaves it reserved.
    network.reserve(nic, id);
    const failure = capacity.check(placement);
    const identityIds = Object.keys(request.identity?.userAssignedIdentities ?? {});
    const vm = this.add({ ...placement, id, tags, nic, request, identityIds, computerName: osProfile.computerName });
    if (!storageProfile.osDisk.diffDiskSettings) this.addDisk(vm, storageProfile.osDisk.name);
    this.#provision(vm, failure);
    return vm;
  }

  add(
    fields: Placement & Pick<VmRecord, 'id' | 'tags' | 'computerName'> & Partial<VmRecord> & { nic: NicRecord },
  ): VmRecord {
    fields.nic.vmId = fields.id;
    this.#parts.capacity.count(fields, 1);
    return this.vms.add({
      name: nameOf(fields.id),
      createdAt: this.#parts.cloud.clock.now(),
      provisioningState: 'Creating',
      identityIds: [],
      hasSystemIdentity: false,
      extensions: [],
      ...fields,
    });
  }

  /** An OS disk takes the tags that its VM was created with. */
  addDisk(vm: VmRecord, name: string): void {
    const id = `${parentOf(vm.id)}/disks/${name}`;
    vm.disk = this.disks.add({ id, name, tags: { ...vm.tags }, createdAt: vm.createdAt, vmId: vm.id });
  }

  patch(id: string, body: unknown): VmRecord {
    const { tags, identity } = parseBody(patchRequest, body);
    const vm = this.#changeable(id);
    if (tags !== undefined) vm.tags = checkTags(tags);
    if (!identity) return vm;
    vm.hasSystemIdentity = identity.type.includes('SystemAssigned');
    const changes = Object.entries(identity.userAssignedIdentities ?? {});
    const untouched = vm.identityIds.filter((held) => !changes.some(([id]) => isSameId(held, id)));
    const added = changes.filter(([, value]) => value !== null).map(([id]) => id);
    vm.identityIds = identity.userAssignedIdentities ? [...untouched, ...added] : [];
    return vm;
  }

  putExtension(id: string, body: unknown): object {
    const request = parseBody(extensionRequest, body);
    checkTags(request.tags);
    const vm = this.#changeable(parentOf(id));
    if (vm.powerState !== 'running' && vm.powerState !== 'starting') {
      throw new ArmFault(409, 'OperationNotAllowed', 'Cannot modify extensions in the VM when the VM is not running.');
    }
    if (!vm.extensions.includes(nameOf(id))) vm.extensions.push(nameOf(id));
    return { id, name: nameOf(id), properties: { ...request.properties, provisioningState: 'Creating' } };
  }

  delete(vm: VmRecord): void {
    if (vm.provisioningState === 'Deleting') return;
    vm.provisioningState = 'Deleting';
    vm.isDeleteRequested = true;
    this.setPowerState(vm, 'stopped');
    this.#parts.cloud.after(this.#parts.durations.delete, () => this.remove(vm));
  }

  /** The end of a deletion or an eviction, which takes along what was marked for it. */
  remove(vm: VmRecord): void {
    if (this.vms.find(vm.id) !== vm) return;
    vm.provisioningState = 'Deleting';
    this.vms.delete(vm.id);
    for (const listener of this.removalListeners) listener(describeVm(vm));
    this.#parts.capacity.count(vm, -1);
    const properties = vm.request?.properties;
    this.#parts.network.detach(
      vm.nic,
      properties?.networkProfile.networkInterfaces[0].properties.deleteOption === 'Delete',
    );
    if (vm.disk) vm.disk.vmId = undefined;
    if (vm.disk && properties?.storageProfile.osDisk.deleteOption === 'Delete') this.disks.delete(vm.disk.id);
    this.setPowerState(vm, 'stopped');
  }

  deleteDisk(disk: DiskRecord): void {
    if (disk.vmId) throw new ArmFault(409, 'OperationNotAllowed', `Disk ${disk.name} is attached to VM ${disk.vmId}.`);
    this.disks.delete(disk.id);
  }

  /** Listeners hear only of VMs that were requested, since the others have no custom data to boot from. */
  setPowerState(vm: VmRecord, state: PowerState): void {
    const wasRunning = vm.powerState === 'running';
    vm.powerState = state;
    if (!vm.request || wasRunning === (state === 'running')) return;
    if (wasRunning) {
      for (const listener of this.stopListeners) listener(describeVm(vm));
      return;
    }
    const customData = Buffer.from(vm.request.properties.osProfile.customData, 'base64').toString();
    const osDiskSizeGb = vm.request.properties.storageProfile.osDisk.diskSizeGB;
    for (const listener of this.startListeners) listener({ ...describeVm(vm), customData, osDiskSizeGb });
  }

  #provision(vm: VmRecord, failure: ArmFailure | undefined): void {
    const { cloud, durations, network } = this.#parts;
    vm.powerState = failure ? undefined : 'starting';
    cloud.after(failure ? durations.fail : durations.start(), () => {
      if (vm.provisioningState !== 'Creating') return;
      vm.provisioningState = failure ? 'Failed' : 'Succeeded';
      vm.failure = failure;
      if (failure) network.reserve(vm.nic, vm.id);
      else if (vm.powerState === 'starting') this.setPowerState(vm, 'running');
    });
  }

  #putAgain(vm: VmRecord, request: VmRequest, tags: Record<string, string>): VmRecord {
    const before = vm.request ? fixedPartsOf(vm.request) : {};
    for (const [name, value] of Object.entries(fixedPartsOf(request))) {
      if (JSON.stringify(value) === JSON.stringify(before[name])) continue;
      throw new ArmFault(409, 'PropertyChangeNotAllowed', `Changing property '${name}' is not allowed.`);
    }
    return Object.assign(this.#changeable(vm.id), { tags });
  }

  #changeable(id: string): VmRecord {
    const vm = this.vms.get(id);
    if (vm.provisioningState !== 'Deleting') return vm;
    throw new ArmFault(
      409,
      'OperationNotAllowed',
      `The operation is not allowed on VM '${vm.name}', which is marked for deletion.`,
    );
  }
}
