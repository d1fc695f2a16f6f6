import type { NodeClass } from '../../api/node-class.ts';
import { toAmount } from '../../api/quantity.ts';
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

const EVICTION_DISK_PERCENT = 10;

function marginal(amount: number, brackets: Brackets): number {
  let total = 0;
  let from = 0;
  for (const [upTo, rate] of brackets) {
    total += Math.max(0, Math.min(amount, upTo) - from) * rate;
    from = upTo;
  }
  return total;
}

/** In MiB. AKS's nodes hold back what those of its own agent pools do. Others keep the wider margin of its older rule. */
function memoryHeldBack(kind: NodeClass['kind'], memory: number, maxPods: number): { kube: number; eviction: number } {
  if (kind === 'AKSNodeClass') return { kube: Math.min(20 * maxPods + 50, memory / 4 / MIB), eviction: 100 };
  return { kube: marginal(memory, PERCENT_OF_MEMORY) / 100 / MIB, eviction: 750 };
}

/** `memory` is the VM's, in bytes. */
export function reservationsFor(
  kind: NodeClass['kind'],
  size: { vcpus: number; memory: number },
  maxPods: number,
): Reservations {
  const { kube, eviction } = memoryHeldBack(kind, size.memory, maxPods);
  return {
    kubeReserved: { cpu: marginal(size.vcpus, MILLICORES_PER_CORE), memory: Math.floor(kube) * MIB },
    systemReserved: {},
    // A kubelet that is given one signal drops its defaults for the others, so all are named.
    evictionHard: {
      'memory.available': `${eviction}Mi`,
      'nodefs.available': `${EVICTION_DISK_PERCENT}%`,
      'nodefs.inodesFree': '5%',
    },
    maxPods,
  };
}

/** What a kubelet with the reservations of `reservationsFor` reports. */
export function allocatableOf(capacity: Resources, { kubeReserved, evictionHard }: Reservations): Resources {
  const { cpu = 0, memory = 0, 'ephemeral-storage': disk = 0 } = capacity;
  const eviction = toAmount('memory', evictionHard['memory.available'] ?? 0);
  return {
    ...capacity,
    cpu: cpu - (kubeReserved.cpu ?? 0),
    memory: Math.max(0, memory - (kubeReserved.memory ?? 0) - eviction),
    'ephemeral-storage': Math.floor((disk * (100 - EVICTION_DISK_PERCENT)) / 100),
  };
}
