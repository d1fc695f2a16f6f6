import { Label } from '../../../api/labels.ts';
import type { Labels, PodShape } from '../../model/pod-shape.ts';
import { addAmounts, fitsWithin } from '../../model/resources.ts';
import { daemonsFor } from '../../model/rules.ts';
import { JOINING_LABELS, learnedLabelsOf } from '../node-labels.ts';
import { hasDevicesFor, mostEntitledFirst } from '../offers/daemons.ts';
import type { ExistingNode, PlanInput } from '../types.ts';
import { addTo, atLeastZero, toVector, type Vector } from '../vector.ts';
import { countIn, HostnameCounts } from './domains.ts';
import type { TopologyGroup } from './topology.ts';
import type { VariantContext } from './variant.ts';

/** An existing node, with the room that it has left. */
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

/** By id, with the DaemonSets. */
export function runningShapes({ nodes, shapes, daemonSets }: PlanInput): Map<string, PodShape> {
  const running = new Map<string, PodShape>();
  for (const { pods } of nodes) for (const id in pods) if (!running.has(id) && shapes[id]) running.set(id, shapes[id]);
  for (const daemon of daemonSets) running.set(daemon.id, daemon);
  return running;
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

/** One of Joiner's nodes that is still starting has more labels to come. */
function finalLabels({ labels }: ExistingNode, { pools }: PlanInput): Labels {
  if (!labels[Label.claim] || labels[Label.initialized]) return labels;
  const pool = pools.find(({ name }) => name === labels[Label.nodePool]);
  return { ...(pool && learnedLabelsOf(pool, labels[Label.instanceType])), ...JOINING_LABELS, ...labels };
}

/** The DaemonSets that have no pod on the node yet, and would fit on it if it held nothing but daemons. */
function awaitedDaemons(node: ExistingNode, arrived: PodShape[], daemons: PodShape[], input: PlanInput): PodShape[] {
  const missing = daemons.filter((daemon) => !arrived.some(({ workload }) => workload === daemon.workload));
  if (missing.length === 0) return [];
  const awaited: PodShape[] = [];
  let left = arrived.reduce((rest, { requests }) => addAmounts(rest, requests, -1), node.allocatable);
  for (const daemon of daemonsFor(missing, finalLabels(node, input), node.taints)) {
    if (!hasDevicesFor(daemon, node.allocatable) || !fitsWithin(daemon.requests, left)) continue;
    awaited.push(daemon);
    left = addAmounts(left, daemon.requests, -1);
  }
  return awaited;
}

/** Counts the running pods into their groups, and returns every node, open or closed. */
export function surveyNodes(context: VariantContext, running: ReadonlyMap<string, PodShape>): OpenNode[] {
  const { input, topology } = context;
  const { dimensions } = context.offerIndex;
  const residents = new Map<string, Resident>();
  for (const [id, shape] of running) {
    const size = toVector(dimensions, shape.requests, shape.disks);
    const [repelling, countedBy] = [topology.repellingGroups(shape), topology.groupsCounting(shape)];
    residents.set(id, { shape, size, repelling, countedBy });
  }
  const daemons = mostEntitledFirst(input.daemonSets);
  return input.nodes.map((node) => {
    const open: OpenNode = { node, room: toVector(dimensions, node.allocatable, node.diskLimit ?? Infinity) };
    const arrived: PodShape[] = [];
    const sharedDisks = new Set<string>();
    for (const id in node.pods) {
      const resident = residents.get(id);
      const pods = node.pods[id] ?? 0;
      if (!resident || pods <= 0) continue;
      const { shape } = resident;
      settle(open, resident, pods);
      if (shape.role === 'daemon') arrived.push(shape);
      if (shape.sharedClaims) for (const { name, disk } of shape.sharedClaims) if (disk) sharedDisks.add(name);
    }
    if (node.closed) return open;
    addTo(open.room, toVector(dimensions, node.held, sharedDisks.size), -1);
    for (const { id } of awaitedDaemons(node, arrived, daemons, input)) settle(open, residents.get(id) as Resident, 1);
    // A node that is over its allocatable in one resource still takes pods that ask for none of it.
    open.room = atLeastZero(open.room.slice());
    return open;
  });
}
