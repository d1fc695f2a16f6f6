import type { NodeOverlay } from '../../api/node-overlay.ts';
import type { PurchasePlan } from '../../api/vm-node-class.ts';
import type { CapacityType } from '../model/capacity-types.ts';
import type { Labels } from '../model/pod-shape.ts';
import type { Resources } from '../model/resources.ts';
import type { DiskType, Extra } from './extras.ts';

/** One way to buy a size. */
export interface Offering {
  /** The zone label: `westeurope-1`, or ZONELESS. */
  zone: string;
  capacityType: CapacityType;
  /** USD per hour, with overlays applied. A size with no known price has a prohibitive one. */
  price: number;
  /** Azure's price, where an overlay changed it. Overlays live in the cluster, so the cost ceiling counts this one. */
  listPrice?: number;
  unpriced?: boolean;
  /** Why it cannot be bought now. */
  unavailable?: string;
  /** Azure has refused so many families in its zone or capacity type that it is a last resort. */
  soldOut?: boolean;
  /** The node labels that depend on zone and capacity type. */
  labels: Labels;
}

/** What the kubelet holds back. The planner's prediction and the kubelet's flags both come from here. */
export interface Reservations {
  kubeReserved: Resources;
  systemReserved: Resources;
  /** Kubelet eviction signals, such as `memory.available` to `750Mi`. */
  evictionHard: Readonly<Record<string, string>>;
  maxPods: number;
}

export type ImageReference =
  | { kind: 'community' | 'shared' | 'resource'; id: string }
  | { kind: 'marketplace'; publisher: string; offer: string; sku: string; version: string };

/** A VM size as one node class would run it. */
export interface InstanceType {
  name: string;
  /** The quota family, in lower case. */
  family: string;
  vcpus: number;
  /** Every well-known label that does not depend on the offering. */
  labels: Labels;
  capacity: Resources;
  allocatable: Resources;
  reservations: Reservations;
  maxDataDisks: number;
  offerings: Offering[];
  /** The first of the class's images that this size can boot. */
  image: ImageReference;
  plan?: PurchasePlan;
  /** That image's. */
  needsTrustedLaunch?: boolean;
  /** The size's, where Azure lists them. */
  diskControllers?: readonly string[];
  acceleratedNetworking: boolean;
  /** Where the class's OS disk fits on the host. Absent means a managed disk. */
  ephemeralOsDisk?: 'NvmeDisk' | 'CacheDisk' | 'ResourceDisk';
  /** The type of a managed OS disk on this size. */
  osDiskType: DiskType;
  /** What Azure bills for each such node beside its VM. */
  extras: readonly Extra[];
  gpuManufacturer?: 'nvidia' | 'amd';
  /** Every overlay, heaviest first, when some select on a pool's labels. `toPlanPool` applies them. */
  poolOverlays?: readonly NodeOverlay[];
}

/** vCPUs that may still be bought. An absent figure is no limit. */
export interface QuotaHeadroom {
  /** On-demand, across all families. */
  regional?: number;
  spot?: number;
  /** On-demand, by quota family in lower case. */
  families: Readonly<Record<string, number>>;
}
