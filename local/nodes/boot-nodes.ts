import { Label, ZONELESS } from '../../shared/api/labels.ts';
import { toAmount } from '../../shared/api/quantity.ts';
import { toProviderId } from '../../shared/base/resource-id.ts';
import { gpuSupportOf } from '../../shared/domain/catalogue/size-rules.ts';
import { describeSku, type Sku } from '../../shared/domain/catalogue/skus.ts';
import { addAmounts, amountsBeyond, type Resources } from '../../shared/domain/model/resources.ts';
import type { SimulatedAzure, StartedVm } from '../azure/simulated-azure.ts';
import { type KubeletStart, readCustomData } from './read-custom-data.ts';
import type { StandInNode, StandInNodes } from './stand-in-nodes.ts';

/** What the hypervisor and the kernel keep of a VM's memory. */
const UNSEEN_MEMORY = 0.075;
const EVICTION_SIGNALS = { memory: 'memory.available', 'ephemeral-storage': 'nodefs.available' };

export interface BootSettings {
  location: string;
  skus: readonly unknown[];
  /** As on AKS, another controller gives each node its provider ID and topology labels. */
  hasCloudNodeManager: boolean;
  /** Startup taints that some agent in the user's cluster would remove, and that no stand-in does. */
  assumedAgents?: readonly string[];
  /** False for a VM that runs and never joins. */
  joins?(vm: StartedVm): boolean;
}

function capacityOf(sku: Sku, osDiskSizeGb: number, { reservations }: KubeletStart): Resources {
  const gpu = sku.gpus > 0 ? gpuSupportOf(sku.name)?.manufacturer : undefined;
  return {
    cpu: sku.vcpus * 1000,
    memory: sku.memory - Math.ceil(sku.memory * UNSEEN_MEMORY),
    'ephemeral-storage': osDiskSizeGb * 1e9,
    pods: reservations.maxPods,
    ...(gpu && { [`${gpu}.com/gpu`]: Math.ceil(sku.gpus) }),
  };
}

/** As a kubelet works it out, from its flags and not from the planner's prediction. */
function allocatableOf(capacity: Resources, { reservations }: KubeletStart): Resources {
  const thresholds = Object.entries(EVICTION_SIGNALS).map(([resource, signal]) => {
    const threshold = reservations.evictionHard[signal] ?? '0';
    const share = threshold.endsWith('%') ? Number.parseFloat(threshold) / 100 : undefined;
    return [
      resource,
      share === undefined ? toAmount(resource, threshold) : Math.floor((capacity[resource] ?? 0) * share),
    ];
  });
  const reserved = addAmounts(reservations.kubeReserved, reservations.systemReserved);
  return amountsBeyond(capacity, addAmounts(reserved, Object.fromEntries(thresholds)));
}

function nodeOf(
  vm: StartedVm,
  sku: Sku,
  { location, hasCloudNodeManager, assumedAgents = [] }: BootSettings,
): StandInNode {
  const kubelet = readCustomData(vm.customData);
  const capacity = capacityOf(sku, vm.osDiskSizeGb, kubelet);
  const topology = {
    [Label.instanceType]: vm.size,
    [Label.region]: location,
    [Label.zone]: vm.zone ? `${location}-${vm.zone}` : ZONELESS,
  };
  return {
    name: vm.name,
    labels: { ...kubelet.labels, [Label.arch]: sku.arch },
    taints: kubelet.taints.filter(({ key }) => !assumedAgents.includes(key)),
    capacity,
    allocatable: allocatableOf(capacity, kubelet),
    address: vm.privateAddress,
    maxDataDisks: sku.maxDataDisks,
    gpus: sku.gpus >= 1 ? { size: vm.size, count: Math.floor(sku.gpus) } : undefined,
    cloudNodeManager: hasCloudNodeManager ? { providerId: toProviderId(vm.resourceId), labels: topology } : undefined,
  };
}

/** Gives each simulated VM a kubelet that knows only what a real one would: its hardware and its custom data. */
export function bootNodes(azure: SimulatedAzure, nodes: StandInNodes, settings: BootSettings): void {
  const raw = new Map(settings.skus.map((sku) => [(sku as { name?: string }).name, sku]));
  azure.onVmStarted((vm) => {
    const sku = describeSku(raw.get(vm.size), settings.location);
    if (sku && !vm.foreign && (settings.joins?.(vm) ?? true)) void nodes.start(nodeOf(vm, sku, settings));
  });
  azure.onVmStopped((vm) => nodes.stop(vm.name));
}
