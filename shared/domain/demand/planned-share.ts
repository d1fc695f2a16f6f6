// Which of a claim's planned pods its node can still take. The rest are planned again at once.
import { NodeRoom } from '../binding/node-room.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import { addAmounts, fitsWithin, type Resources, requestsOf, type ShapeCounts } from '../model/resources.ts';
import { daemonsFor } from '../model/rules.ts';
import { hasDevicesFor, mostEntitledFirst } from '../planner/offers/daemons.ts';
import type { ExistingNode } from '../planner/types.ts';

function largestFirst(pods: ShapeCounts, { shapes }: ClusterView): [string, number][] {
  const size = (id: string, name: string): number => shapes[id]?.requests[name] ?? 0;
  return Object.entries(pods).sort(
    ([a], [b]) => size(b, 'cpu') - size(a, 'cpu') || size(b, 'memory') - size(a, 'memory'),
  );
}

/** A node that has not opened lacks its devices and some labels, so only its CPU, memory and pods are known. */
export function shareOfStartingNode(wanted: ShapeCounts, node: ExistingNode, view: ClusterView): ShapeCounts {
  const known = ({ cpu = 0, memory = 0, pods = 0 }: Resources): Resources => ({ cpu, memory, pods });
  const present = new Set(Object.keys(node.pods).map((id) => view.shapes[id]?.workload));
  let used = requestsOf(node.pods, view.shapes);
  for (const daemon of mostEntitledFirst(daemonsFor(view.daemonSets, node.labels, node.taints))) {
    if (!hasDevicesFor(daemon, node.allocatable)) continue;
    // One that cannot fit beside the planned pods, however few, was left out of the plan too.
    const withDaemon = addAmounts(used, daemon.requests);
    if (!present.has(daemon.workload) && fitsWithin(known(withDaemon), node.allocatable)) used = withDaemon;
  }
  if (fitsWithin(known(addAmounts(used, requestsOf(wanted, view.shapes))), node.allocatable)) return wanted;
  const share: Record<string, number> = {};
  for (const [id, count] of largestFirst(wanted, view)) {
    const requests = view.shapes[id]?.requests ?? {};
    for (let taken = 0; taken < count && fitsWithin(known(addAmounts(used, requests)), node.allocatable); taken++) {
      used = addAmounts(used, requests);
      share[id] = taken + 1;
    }
  }
  return share;
}

export function shareOfOpenNode(wanted: ShapeCounts, node: ExistingNode, view: ClusterView): ShapeCounts {
  if (node.closed || Object.keys(wanted).length === 0) return {};
  const allocatable = addAmounts(node.allocatable, node.held ?? {}, -1);
  const room = new NodeRoom({ labels: node.labels, taints: node.taints, allocatable }, view.namespaces);
  for (const [id, count] of Object.entries(node.pods)) {
    const shape = view.shapes[id];
    for (let added = 0; shape && added < count; added++) room.add(shape);
  }
  const share: Record<string, number> = {};
  for (const [id, count] of largestFirst(wanted, view)) {
    const shape = view.shapes[id];
    for (let taken = 0; shape && taken < count && room.takes(shape); taken++) {
      room.add(shape);
      share[id] = taken + 1;
    }
  }
  return share;
}
