import type { Taint } from '../../../shared/api/core/meta.ts';
import type { Labels, PodShape } from '../../../shared/domain/model/pod-shape.ts';
import type { Resources } from '../../../shared/domain/model/resources.ts';
import { barringTaint, portsClash } from '../../../shared/domain/model/rules.ts';
import type { ObjectRef } from '../../../shared/ports/kubernetes.ts';
import { addCount } from '../objects.ts';

/** A pod that holds room on a node. Equal shapes are one object. */
export interface Resident {
  ref: ObjectRef;
  shape: PodShape;
  isTerminating: boolean;
}

/** The scheduler's picture of one node. Pods can name a node before it exists and after it has gone. */
export class NodeState {
  exists = false;
  labels: Labels = {};
  taints: readonly Taint[] = [];
  allocatable: Resources = {};
  diskLimit = Number.POSITIVE_INFINITY;
  readonly requested: Record<string, number> = {};
  readonly residents = new Map<string, Resident>();
  readonly shapes = new Map<PodShape, number>();
  readonly nominated = new Map<PodShape, number>();
  private readonly sharedDisks = new Map<string, number>();
  private disks = 0;
  private lastAsked?: { taints: readonly Taint[]; tolerations: number; isBarred: boolean };

  constructor(readonly name: string) {}

  count(shape: PodShape, change: number): void {
    for (const name in shape.requests) {
      this.requested[name] = (this.requested[name] ?? 0) + change * (shape.requests[name] ?? 0);
    }
    this.disks += change * (shape.disks ?? 0);
    for (const { name, disk } of shape.sharedClaims ?? []) if (disk) addCount(this.sharedDisks, name, change);
    addCount(this.shapes, shape, change);
  }

  /** `tolerations` numbers the shape's list. Every waiting group asks after each change, and most have the same one. */
  bars(shape: PodShape, tolerations: number): boolean {
    const { taints, lastAsked } = this;
    if (lastAsked?.taints === taints && lastAsked.tolerations === tolerations) return lastAsked.isBarred;
    this.lastAsked = { taints, tolerations, isBarred: barringTaint(shape, taints) !== undefined };
    return this.lastAsked.isBarred;
  }

  /** Room is held for nominated pods of equal or higher priority. `isNominee` says that the pod is one of them. */
  hasRoomFor(shape: PodShape, isNominee = false): boolean {
    for (const name in shape.requests) {
      const amount = shape.requests[name] ?? 0;
      const free = (this.allocatable[name] ?? 0) - (this.requested[name] ?? 0);
      if (amount === 0) continue;
      if (amount > free) return false;
      if (this.nominated.size === 0) continue;
      if (amount > free - this.held(shape, isNominee, (other) => other.requests[name] ?? 0)) return false;
    }
    const unattached = shape.sharedClaims?.filter(({ name, disk }) => disk && !this.sharedDisks.has(name));
    const disks = (shape.disks ?? 0) + (unattached?.length ?? 0);
    if (disks > 0) {
      const held = this.held(shape, isNominee, (other) => other.disks ?? 0);
      if (this.disks + this.sharedDisks.size + held + disks > this.diskLimit) return false;
    }
    return !shape.hostPorts?.length || this.hasPortsFor(shape, isNominee);
  }

  private hasPortsFor(shape: PodShape, isNominee: boolean): boolean {
    const clashes = (other: PodShape): boolean => portsClash(shape.hostPorts, other.hostPorts);
    return (
      ![...this.shapes.keys()].some(clashes) && this.held(shape, isNominee, (other) => Number(clashes(other))) === 0
    );
  }

  held(shape: PodShape, isNominee: boolean, amountOf: (other: PodShape) => number): number {
    let held = isNominee ? -amountOf(shape) : 0;
    for (const [other, count] of this.nominated) if (other.priority >= shape.priority) held += count * amountOf(other);
    return held;
  }
}
