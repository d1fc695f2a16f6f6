import type { PodShape } from '../model/pod-shape.ts';
import type { Resources } from '../model/resources.ts';

/** Amounts in the order of a plan's dimensions. */
export type Vector = number[];

/** Data disks are packed like any resource. No real resource name holds a space. */
export const DISKS = 'data disks';

/** The resources that the pods ask for: no other can decide a fit. */
export function dimensionsOf(shapes: readonly PodShape[]): string[] {
  const names = new Set(['cpu', 'memory', 'pods']);
  for (const { requests, disks, sharedClaims } of shapes) {
    for (const name in requests) if (amountOf(requests, name) > 0) names.add(name);
    if (disks || sharedClaims) names.add(DISKS);
  }
  return [...names].sort();
}

export function amountOf(resources: Resources | undefined, name: string): number {
  const amount = resources?.[name];
  return typeof amount === 'number' ? amount : 0;
}

/** V8 stores it as doubles from the start. Loops that meet arrays of several kinds are compiled again for each. */
export function zeroVector(length: number): Vector {
  const vector: Vector = new Array(length);
  if (length > 0) vector[0] = 0.5;
  for (let d = 0; d < length; d++) vector[d] = 0;
  return vector;
}

export function toVector(dimensions: readonly string[], resources: Resources | undefined, disks = 0): Vector {
  const vector = zeroVector(dimensions.length);
  dimensions.forEach((name, d) => {
    vector[d] = name === DISKS ? disks : amountOf(resources, name);
  });
  return vector;
}

/** Changes `room`. */
export function atLeastZero(room: Vector): Vector {
  for (let d = 0; d < room.length; d++) room[d] = Math.max(0, room[d] as number);
  return room;
}

export function fits(load: Vector, room: Vector): boolean {
  for (let d = 0; d < load.length; d++) if ((load[d] as number) > (room[d] as number)) return false;
  return true;
}

export function fitsBoth(load: Vector, extra: Vector, room: Vector): boolean {
  for (let d = 0; d < load.length; d++) {
    if ((load[d] as number) + (extra[d] as number) > (room[d] as number)) return false;
  }
  return true;
}

/** Changes `load`. */
export function addTo(load: Vector, extra: Vector, times = 1): Vector {
  for (let d = 0; d < load.length; d++) load[d] = (load[d] as number) + (extra[d] as number) * times;
  return load;
}

/** How many of `size` go into `room`. */
export function timesInto(size: Vector, room: Vector): number {
  let times = Number.POSITIVE_INFINITY;
  for (let d = 0; d < size.length; d++) {
    if ((size[d] as number) > 0) times = Math.min(times, Math.floor((room[d] as number) / (size[d] as number)));
  }
  return times;
}

export function dot(first: ArrayLike<number>, second: ArrayLike<number>): number {
  let sum = 0;
  for (let d = 0; d < first.length; d++) sum += (first[d] as number) * (second[d] as number);
  return sum;
}
