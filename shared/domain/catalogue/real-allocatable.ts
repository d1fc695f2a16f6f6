// What nodes really offer. How much of a VM's memory the kernel sees can only be estimated until a size has run.
import { z } from 'zod';
import { DAY } from '../../base/time.ts';
import { amountsSchema, type Resources } from '../model/resources.ts';
import type { InstanceType } from './instance-type.ts';

/** Devices are left out, since they appear only once their plugin runs. */
const LEARNT = ['cpu', 'memory', 'ephemeral-storage', 'pods'];
/** Hosts differ by a few pages, which must not strand the last pod of a tight plan. */
const MEMORY_MARGIN = 16 * 2 ** 20;
/** For this long a reading gives way only to a lower one. After it, a new image may have changed things. */
const STANDS_FOR = DAY;
const KEPT_FOR = 90 * DAY;
const MOST_READINGS = 2000;

export const readingSchema = z.object({
  /** Of the class that the node was built from, since an edit can change what its kubelet reserves. */
  classHash: z.string(),
  size: z.string(),
  allocatable: amountsSchema,
  at: z.number(),
});
export type SizeReading = z.infer<typeof readingSchema>;

/** Undefined for a node that says nothing of its size: huge pages come out of its memory, and the plan counts them apart. */
export function learnable(allocatable: Resources): Resources | undefined {
  const entries = Object.entries(allocatable).filter(([, amount]) => amount > 0);
  if (!allocatable.memory || entries.some(([name]) => name.startsWith('hugepages-'))) return undefined;
  return Object.fromEntries(entries.filter(([name]) => LEARNT.includes(name)));
}

/** Undefined when the readings already say as much. */
export function addReading(readings: readonly SizeReading[], reading: SizeReading): SizeReading[] | undefined {
  const earlier = readings.find(({ classHash, size }) => classHash === reading.classHash && size === reading.size);
  if (earlier && reading.at - earlier.at < STANDS_FOR) {
    const isLower = Object.entries(reading.allocatable).some(
      ([name, amount]) => amount < (earlier.allocatable[name] ?? 0),
    );
    if (!isLower) return undefined;
  }
  const others = readings.filter((other) => other !== earlier && reading.at - other.at < KEPT_FOR);
  return [...others, reading].slice(-MOST_READINGS);
}

function memoryOf({ allocatable }: Pick<InstanceType, 'allocatable'>): number {
  return allocatable.memory ?? 0;
}

/** The share of their predicted memory that the sizes which have run typically lack. */
function usualShortfall(types: readonly InstanceType[], bySize: ReadonlyMap<string, SizeReading>): number {
  const shortfalls = types.flatMap((type) => {
    const reading = bySize.get(type.name);
    return reading && memoryOf(type) > 0 ? Math.max(0, 1 - memoryOf(reading) / memoryOf(type)) : [];
  });
  return shortfalls.sort((a, b) => a - b)[Math.floor(shortfalls.length / 2)] ?? 0;
}

/** A size that has not run is expected to fall as short as the others, or a pod would try each of its like in turn. */
export function withReadings(
  types: InstanceType[],
  readings: readonly SizeReading[],
  classHash: string,
): InstanceType[] {
  const own = readings.filter((reading) => reading.classHash === classHash);
  const bySize = new Map(own.map((reading) => [reading.size, reading]));
  const shortfall = usualShortfall(types, bySize);
  const corrected = types.map((type) => {
    const predicted = memoryOf(type);
    const reading = bySize.get(type.name);
    const memory = reading
      ? Math.min(memoryOf(reading), Math.max(predicted, memoryOf(reading) - MEMORY_MARGIN))
      : predicted - Math.ceil(predicted * shortfall);
    const allocatable: Resources = { ...type.allocatable, ...reading?.allocatable, memory };
    return LEARNT.every((name) => allocatable[name] === type.allocatable[name]) ? type : { ...type, allocatable };
  });
  // The planner keeps its indexes for as long as it is given the same list.
  return corrected.every((type, index) => type === types[index]) ? types : corrected;
}
