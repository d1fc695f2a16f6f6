import { remembered } from '../../../base/memo.ts';
import type { PodShape } from '../../model/pod-shape.ts';
import { daemonsFor } from '../../model/rules.ts';
import { hasDevicesFor } from '../offers/offer-index.ts';
import type { ExistingNode } from '../types.ts';
import { addTo, toVector, type Vector } from '../vector.ts';
import { countIn, HostnameCounts } from './domains.ts';
import type { TopologyGroup } from './topology.ts';
import type { VariantContext } from './variant.ts';

/** An existing node that may take more pods. */
export interface OpenNode {
  node: ExistingNode;
  room: Vector;
  hostnameCounts?: HostnameCounts;
  placed?: Map<string, number>;
}

/** What a running pod means to this plan. */
interface Resident {
  shape: PodShape;
  size: Vector;
  repelling: TopologyGroup[];
  countedBy: TopologyGroup[];
}

function residentsOf(
  { input, offerIndex, topology }: VariantContext,
  planned: readonly PodShape[],
): Map<string, Resident> {
  const residents = new Map<string, Resident>();
  const add = (shape: PodShape | undefined, id: string): void => {
    if (!shape) return;
    const size = toVector(offerIndex.dimensions, shape.requests, shape.disks);
    residents.set(id, { shape, size, repelling: topology.repellingGroups(shape, planned), countedBy: [] });
  };
  for (const { pods } of input.nodes) for (const id in pods) if (!residents.has(id)) add(input.shapes[id], id);
  for (const daemon of input.daemonSets) add(daemon, daemon.id);
  for (const resident of residents.values()) resident.countedBy = topology.groupsCounting(resident.shape);
  return residents;
}

function settle(open: OpenNode, { size, countedBy, repelling }: Resident, pods: number): void {
  addTo(open.room, size, -pods);
  for (const group of countedBy) {
    countIn(group, group.isPerNode ? undefined : group.domainMap.ofNode(open.node), pods);
    if (group.isPerNode) hostnameCountsOf(open).count(group, pods);
  }
  for (const group of repelling) {
    const domain = group.domainMap.ofNode(open.node);
    if (group.isPerNode) hostnameCountsOf(open).cap(group, 0);
    else if (domain !== undefined) group.guarded.add(domain);
  }
}

export function hostnameCountsOf(holder: { hostnameCounts?: HostnameCounts }): HostnameCounts {
  holder.hostnameCounts ??= new HostnameCounts();
  return holder.hostnameCounts;
}

export function placeOnNode(open: OpenNode, id: string): void {
  open.placed ??= new Map();
  open.placed.set(id, remembered(open.placed, id, () => 0) + 1);
}

/** Counts the running pods into their groups, and returns the open nodes with the room they have left. */
export function surveyNodes(context: VariantContext, planned: readonly PodShape[]): OpenNode[] {
  const { input, offerIndex } = context;
  const residents = residentsOf(context, planned);
  const openNodes: OpenNode[] = [];
  for (const node of input.nodes) {
    const allocatable = toVector(offerIndex.dimensions, node.allocatable, node.diskLimit ?? Number.POSITIVE_INFINITY);
    const open: OpenNode = { node, room: addTo(allocatable, toVector(offerIndex.dimensions, node.held), -1) };
    const arrived: string[] = [];
    for (const id in node.pods) {
      const resident = residents.get(id);
      const pods = node.pods[id] ?? 0;
      if (!resident || pods <= 0) continue;
      settle(open, resident, pods);
      if (resident.shape.role === 'daemon') arrived.push(resident.shape.workload);
    }
    if (node.closed) continue;
    const awaited = input.daemonSets.filter((daemon) => !arrived.includes(daemon.workload));
    for (const daemon of daemonsFor(awaited, node.labels, node.taints)) {
      if (hasDevicesFor(daemon, node.allocatable)) settle(open, residents.get(daemon.id) as Resident, 1);
    }
    // A node that is over its allocatable in one resource still takes pods that ask for none of it.
    open.room = open.room.map((amount) => Math.max(0, amount));
    openNodes.push(open);
  }
  return openNodes;
}
