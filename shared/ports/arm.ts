import type { PurchasePlan } from '../api/vm-node-class.ts';
import type { DiskType } from '../domain/catalogue/extras.ts';
import type { ImageReference } from '../domain/catalogue/instance-type.ts';
import type { ReservedPlace } from '../domain/catalogue/reserved-capacity.ts';
import type { CapacityType } from '../domain/model/capacity-types.ts';
import type { Grant } from './arm-permissions.ts';

export type Tags = Readonly<Record<string, string>>;

export interface NicSpec {
  name: string;
  tags: Tags;
  subnetId: string;
  securityGroupId?: string;
  backendPoolIds: readonly string[];
  acceleratedNetworking: boolean;
  /** Extra addresses for pods, where they come from the node's subnet. */
  secondaryAddresses: number;
  publicIpId?: string;
  /** For a CNI that routes pods' packets without a tunnel. */
  ipForwarding?: boolean;
}

export interface VmSpec {
  /** Also the computer's and the OS disk's name. */
  name: string;
  tags: Tags;
  size: string;
  /** ARM's zone, such as `1`. Absent for a zoneless VM. */
  zone?: string;
  capacityType: CapacityType;
  image: ImageReference;
  plan?: PurchasePlan;
  nicId: string;
  identityIds: readonly string[];
  osDisk: {
    sizeGb: number;
    /** For a managed disk. */
    type?: DiskType;
    ephemeral?: 'NvmeDisk' | 'CacheDisk' | 'ResourceDisk';
    encryptionSetId?: string;
  };
  adminUsername: string;
  sshPublicKey: string;
  /** Plain text, which holds a token: it must reach no log, item or message. */
  customData: string;
  encryptionAtHost?: boolean;
  trustedLaunch?: { secureBoot: boolean; vtpm: boolean };
  ultraSsd?: boolean;
  capacityReservationGroupId?: string;
}

/** ARM's own error, at once or from an async operation. */
export interface ArmFailure {
  code: string;
  message: string;
}

/** A create that ARM answered with a definite no, such as `SkuNotAvailable` or `SubnetIsFull`: nothing was made. */
export class RequestRefused extends Error implements ArmFailure {
  override readonly name = 'RequestRefused';
  readonly code: string;

  constructor(failure: ArmFailure) {
    super(failure.message);
    this.code = failure.code;
  }
}

export interface AzureResource {
  id: string;
  name: string;
  tags: Tags;
  /** `Creating`, `Updating`, `Succeeded`, `Failed` or `Deleting`. */
  provisioningState: string;
}

export interface Nic extends AzureResource {
  /** The VM that it is attached to. */
  vmId?: string;
  privateAddresses: string[];
}

export interface Disk extends AzureResource {
  vmId?: string;
  createdAt: number;
}

export interface Vm extends AzureResource {
  size: string;
  zone?: string;
  capacityType: CapacityType;
  image?: ImageReference;
  /** Absent for an ephemeral OS disk, and while the VM is deallocated. */
  managedDisk?: { gib: number; isPremium: boolean };
  identityIds: string[];
  createdAt: number;
  /** From the instance view, which `getVm` reads and `listVms` does not. Such as `running` or `deallocated`. */
  powerState?: string;
  /** From the instance view: why provisioning failed. */
  failure?: ArmFailure;
}

/** Takes what `getVm` gave. Nothing runs on such a VM, whatever the cluster still shows. */
export function isStoppedOrGone(vm: Vm | undefined): boolean {
  return !vm || vm.powerState === 'stopped' || vm.powerState === 'deallocated';
}

/** A VM or scale set instance anywhere, as a cloud node controller needs it. */
export interface Instance {
  id: string;
  computerName?: string;
  size: string;
  location: string;
  zone?: string;
  faultDomain?: number;
  spot: boolean;
  provisioningState: string;
  powerState?: string;
}

export interface InstanceAddresses {
  /** The primary NIC's, primary first; without those that are held for pods. */
  privateAddresses: string[];
  publicAddresses: string[];
  internalDnsName?: string;
  externalDnsName?: string;
}

export interface ImageVersion {
  name: string;
  publishedAt?: number;
  excludeFromLatest: boolean;
}

/** What an image says of itself. It says nothing of a field that is absent. */
export interface ImageFeatures {
  diskControllers?: ('SCSI' | 'NVMe')[];
  /** Such as `TrustedLaunchSupported`, or `TrustedLaunch`, which boots in no other way. */
  securityType?: string;
  architecture?: 'amd64' | 'arm64';
  hyperVGeneration?: 1 | 2;
  plan?: PurchasePlan;
}

export interface Subnet {
  id: string;
  addressPrefixes: string[];
  usedAddresses: number;
}

/**
 * Calls that take a name act in the node resource group. Only the creates of a NIC and a public IP wait for their
 * async operation, which is brief.
 * A get returns undefined, and an update or delete succeeds, when the resource is not there. Every call throws TransientError
 * (with `retryAfterMs` on a 429) or LastingError (naming the missing permission on a 403); creates also throw RequestRefused.
 */
export interface Machines {
  createPublicIp(spec: { name: string; tags: Tags; zone?: string }): Promise<AzureResource>;
  listPublicIps(): Promise<(AzureResource & { attached: boolean })[]>;
  deletePublicIp(name: string): Promise<void>;

  createNic(spec: NicSpec): Promise<Nic>;
  getNic(name: string): Promise<Nic | undefined>;
  listNics(): Promise<Nic[]>;
  updateNicTags(name: string, tags: Tags): Promise<void>;
  /** TransientError while a VM holds or reserves it. */
  deleteNic(name: string): Promise<void>;

  /** Create-only: a VM that already has the name is returned as it is. */
  createVm(spec: VmSpec): Promise<Vm>;
  getVm(name: string): Promise<Vm | undefined>;
  /** May lag: confirm an absence with `getVm`. */
  listVms(): Promise<Vm[]>;
  /** `tags` replaces all tags; `identityIds` are added, and `droppedIdentityIds` taken off. */
  updateVm(
    name: string,
    change: { tags?: Tags; identityIds?: readonly string[]; droppedIdentityIds?: readonly string[] },
  ): Promise<void>;
  /** AKS's billing extension. Repeating it is harmless. */
  addBillingExtension(vmName: string, tags: Tags): Promise<void>;
  deleteVm(name: string): Promise<void>;
  /** The serial console's text, which may hold secrets. Undefined when there is no VM, or no log yet. */
  getBootLog(vmName: string): Promise<string | undefined>;

  listDisks(): Promise<Disk[]>;
  deleteDisk(name: string): Promise<void>;

  getInstance(resourceId: string): Promise<Instance | undefined>;
  getInstanceAddresses(resourceId: string): Promise<InstanceAddresses | undefined>;
}

/** What the region offers. Errors are as for Machines. */
export interface Region {
  /** Resource SKUs of all pages, in the shape of the REST response's `value`. */
  listSkus(): Promise<unknown[]>;
  listUsages(): Promise<{ name: string; used: number; limit: number }[]>;
  /** Undefined when the gallery has no such definition. */
  listCommunityImageVersions(gallery: string, definition: string): Promise<ImageVersion[] | undefined>;
  /** Versions of an image definition in an Azure Compute Gallery, by its ARM ID. */
  listGalleryImageVersions(definitionId: string): Promise<ImageVersion[] | undefined>;
  listMarketplaceImageVersions(image: { publisher: string; offer: string; sku: string }): Promise<string[] | undefined>;
  /**
   * Of a gallery's definition or version, or of an exact marketplace version. Undefined when it is not there.
   * A managed image, or one under `/SharedGalleries`, says nothing.
   */
  getImageFeatures(image: ImageReference): Promise<ImageFeatures | undefined>;
  listNodeImageVersions(): Promise<{ os: string; sku: string; version: string }[]>;
  /** What a capacity reservation group holds in this region. Undefined when there is no such group. */
  listCapacityReservations(groupId: string): Promise<ReservedPlace[] | undefined>;
  getSubnet(id: string): Promise<Subnet | undefined>;
}

/** What `joiner doctor` asks. Errors are as for Machines. */
export interface Inspection {
  /** The caller's rights on a resource group or a resource, by its ARM ID. Deny assignments are not reflected. */
  listPermissions(scope: string): Promise<Grant[]>;
  /** Whether AKS denies writes in the node resource group to all but itself. Always read afresh. */
  isNodeGroupLockedDown(): Promise<boolean>;
}
