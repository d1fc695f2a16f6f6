import { remembered } from '../../../base/memo.ts';
import type { PodShape } from '../../model/pod-shape.ts';
import { daemonsFor } from '../../model/rules.ts';
import { hasDevicesFor } from '../offers/market.ts';
import type { ExistingNode } from '../types.ts';
import { addTo, toVector, type Vector } from '../vector.ts';
import { countIn } from './domains.ts';
import { Tally } from './tally.ts';
import type { Group } from './topology.ts';
import type { VariantContext } from './variant.ts';

/** An existing node that may take more pods. */
export interface Host {
  node: ExistingNode;
  room: Vector;
  tally?: Tally;
  placed?: Map<string, number>;
}

/** What a running pod means to this plan. */
interface Resident {
  shape: PodShape;
  size: Vector;
  repelling: Group[];
  countedBy: Group[];
}

function residentsOf({ input, market, topology }: VariantContext, planned: readonly PodShape[]): Map<string, Resident> {
  const residents = new Map<string, Resident>();
  const add = (shape: PodShape | undefined, id: string): void => {
    if (!shape) return;
    const size = toVector(market.dimensions, shape.requests, shape.disks);
    residents.set(id, { shape, size, repelling: topology.repellingGroups(shape, planned), countedBy: [] });
  };
  for (const { pods } of input.nodes) for (const id in pods) if (!residents.has(id)) add(input.shapes[id], id);
  for (const daemon of input.daemonSets) add(daemon, daemon.id);
  for (const resident of residents.values()) resident.countedBy = topology.groupsCounting(resident.shape);
  return residents;
}

function settle(host: Host, { size, countedBy, repelling }: Resident, pods: number): void {
  addTo(host.room, size, -pods);
  for (const group of countedBy) {
    countIn(group, group.isPerNode ? undefined : group.division.ofNode(host.node), pods);
    if (group.isPerNode) tallyOf(host).count(group, pods);
  }
  for (const group of repelling) {
    const domain = group.division.ofNode(host.node);
    if (group.isPerNode) tallyOf(host).cap(group, 0);
    else if (domain !== undefined) group.guarded.add(domain);
  }
}

export function tallyOf(holder: { tally?: Tally }): Tally {
  holder.tally ??= new Tally();
  return holder.tally;
}

export function placeOnHost(host: Host, id: string): void {
  host.placed ??= new Map();
  host.placed.set(id, remembered(host.placed, id, () => 0) + 1);
}

/** Counts the running pods into their groups, and returns the open nodes with the room they have left. */
export function surveyNodes(context: VariantContext, planned: readonly PodShape[]): Host[] {
  const { input, market } = context;
  const residents = residentsOf(context, planned);
  const hosts: Host[] = [];
  for (const node of input.nodes) {
    const allocatable = toVector(market.dimensions, node.allocatable, node.diskLimit ?? Number.POSITIVE_INFINITY);
    const host: Host = { node, room: addTo(allocatable, toVector(market.dimensions, node.held), -1) };
    const arrived: string[] = [];
    for (const id in node.pods) {
      const resident = residents.get(id);
      const pods = node.pods[id] ?? 0;
      if (!resident || pods <= 0) continue;
      settle(host, resident, pods);
      if (resident.shape.role === 'daemon') arrived.push(resident.shape.workload);
    }
    if (node.closed) continue;
    const awaited = input.daemonSets.filter((daemon) => !arrived.includes(daemon.workload));
    for (const daemon of daemonsFor(awaited, node.labels, node.taints)) {
      if (hasDevicesFor(daemon, node.allocatable)) settle(host, residents.get(daemon.id) as Resident, 1);
    }
    // A node that is over its allocatable in one resource still takes pods that ask for none of it.
    host.room = host.room.map((amount) => Math.max(0, amount));
    hosts.push(host);
  }
  return hosts;
}
