import type { Resources } from '../model/resources.ts';
import type { Reservations } from './instance-type.ts';

const MIB = 2 ** 20;
const GIB = 2 ** 30;

/** Marginal rates: each applies to the part of the amount that lies between the bound before it and its own. */
type Brackets = readonly (readonly [upTo: number, rate: number])[];

// biome-ignore format: a table
const MILLICORES_PER_CORE: Brackets = [[1, 60], [2, 40], [4, 20], [Infinity, 10]];
// biome-ignore format: a table
const PERCENT_OF_MEMORY: Brackets = [[4 * GIB, 25], [8 * GIB, 20], [16 * GIB, 10], [128 * GIB, 6], [Infinity, 2]];

const EVICTION_MEMORY_MIB = 750;
const EVICTION_DISK_PERCENT = 10;

/** A kubelet that is given one signal drops its defaults for the others, so all are named. */
const EVICTION_HARD = {
  'memory.available': `${EVICTION_MEMORY_MIB}Mi`,
  'nodefs.available': `${EVICTION_DISK_PERCENT}%`,
  'nodefs.inodesFree': '5%',
};

function marginal(amount: number, brackets: Brackets): number {
  let total = 0;
  let from = 0;
  for (const [upTo, rate] of brackets) {
    total += Math.max(0, Math.min(amount, upTo) - from) * rate;
    from = upTo;
  }
  return total;
}

/** `memory` is the VM's, in bytes. */
export function reservationsFor(size: { vcpus: number; memory: number }, maxPods: number): Reservations {
  return {
    kubeReserved: {
      cpu: marginal(size.vcpus, MILLICORES_PER_CORE),
      memory: Math.floor(marginal(size.memory, PERCENT_OF_MEMORY) / 100 / MIB) * MIB,
    },
    systemReserved: {},
    evictionHard: EVICTION_HARD,
    maxPods,
  };
}

/** What a kubelet with the reservations of `reservationsFor` reports. */
export function allocatableOf(capacity: Resources, { kubeReserved }: Reservations): Resources {
  const { cpu = 0, memory = 0, 'ephemeral-storage': disk = 0 } = capacity;
  return {
    ...capacity,
    cpu: cpu - (kubeReserved.cpu ?? 0),
    memory: Math.max(0, memory - (kubeReserved.memory ?? 0) - EVICTION_MEMORY_MIB * MIB),
    'ephemeral-storage': Math.floor((disk * (100 - EVICTION_DISK_PERCENT)) / 100),
  };
}
