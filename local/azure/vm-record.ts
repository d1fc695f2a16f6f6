import type { CapacityType } from '../../shared/domain/model/capacity-types.ts';
import type { ArmFailure } from '../../shared/ports/arm.ts';
import type { Placement } from './capacity.ts';
import type { NicRecord } from './network.ts';
import type { VmRequest } from './vm-request.ts';

export type PowerState = 'starting' | 'running' | 'stopped' | 'deallocated';

export interface VmRecord extends Placement {
  id: string;
  name: string;
  computerName: string;
  tags: Record<string, string>;
  createdAt: number;
  provisioningState: 'Creating' | 'Succeeded' | 'Failed' | 'Deleting';
  powerState?: PowerState;
  failure?: ArmFailure;
  isDeleteRequested?: boolean;
  identityIds: string[];
  hasSystemIdentity: boolean;
  extensions: string[];
  nic: NicRecord;
  disk?: DiskRecord;
  bootLog?: string;
  /** Absent for a VM that someone else made. */
  request?: VmRequest;
}

export interface DiskRecord {
  id: string;
  name: string;
  tags: Record<string, string>;
  createdAt: number;
  vmId?: string;
}

/** A VM as tests and stand-in nodes see it. */
export interface SimulatedVm {
  name: string;
  resourceId: string;
  size: string;
  /** ARM's zone, such as `1`. */
  zone?: string;
  capacityType: CapacityType;
  privateAddress: string;
  tags: Record<string, string>;
  createdAt: number;
  provisioningState: string;
  powerState?: PowerState;
  extensions: string[];
  /** Made by `addForeignVm`. */
  foreign: boolean;
  /** By a call to ARM, which an eviction is not. */
  isDeleteRequested: boolean;
}

export interface StartedVm extends SimulatedVm {
  /** Decoded. */
  customData: string;
  osDiskSizeGb: number;
}

export function describeVm(vm: VmRecord): SimulatedVm {
  const { name, zone, capacityType, createdAt, provisioningState, powerState } = vm;
  return {
    ...{ name, resourceId: vm.id, size: vm.size.name, zone, capacityType, createdAt, provisioningState, powerState },
    privateAddress: vm.nic.addresses[0] ?? '',
    tags: { ...vm.tags },
    extensions: [...vm.extensions],
    foreign: !vm.request,
    isDeleteRequested: vm.isDeleteRequested ?? false,
  };
}

function isInScaleSet(vm: VmRecord): boolean {
  return /\/virtualMachineScaleSets\//i.test(vm.id);
}

function renderInstanceView({ provisioningState, failure, powerState }: VmRecord): object {
  const provisioning =
    failure && provisioningState === 'Failed'
      ? { code: `ProvisioningState/failed/${failure.code}`, level: 'Error', message: failure.message }
      : { code: `ProvisioningState/${provisioningState.toLowerCase()}`, level: 'Info' };
  return {
    platformFaultDomain: 0,
    statuses: [provisioning, ...(powerState ? [{ code: `PowerState/${powerState}` }] : [])],
  };
}

function renderIdentity({ identityIds, hasSystemIdentity }: VmRecord): object | undefined {
  const types = [...(hasSystemIdentity ? ['SystemAssigned'] : []), ...(identityIds.length > 0 ? ['UserAssigned'] : [])];
  if (types.length === 0) return undefined;
  return { type: types.join(', '), userAssignedIdentities: Object.fromEntries(identityIds.map((id) => [id, {}])) };
}

/** As in Azure, custom data is never read back, and a scale set's instance has a `sku` and no priority. */
export function renderVm(vm: VmRecord, location: string, withInstanceView = false): object {
  const inScaleSet = isInScaleSet(vm);
  return {
    id: vm.id,
    name: vm.name,
    location,
    tags: vm.tags,
    zones: vm.zone ? [vm.zone] : undefined,
    identity: renderIdentity(vm),
    sku: inScaleSet ? { name: vm.size.name } : undefined,
    properties: {
      provisioningState: vm.provisioningState,
      timeCreated: new Date(vm.createdAt).toISOString(),
      hardwareProfile: inScaleSet ? {} : { vmSize: vm.size.name },
      priority: inScaleSet ? undefined : priorityOf(vm),
      storageProfile: vm.request?.properties.storageProfile,
      osProfile: { computerName: vm.computerName },
      networkProfile: { networkInterfaces: [{ id: vm.nic.id }] },
      instanceView: withInstanceView ? renderInstanceView(vm) : undefined,
    },
  };
}

export function priorityOf(vm: VmRecord): string {
  return vm.capacityType === 'spot' ? 'Spot' : 'Regular';
}

export function renderDisk({ id, name, tags, vmId, createdAt }: DiskRecord): object {
  const properties = { provisioningState: 'Succeeded', timeCreated: new Date(createdAt).toISOString() };
  return { id, name, tags, managedBy: vmId, properties };
}
