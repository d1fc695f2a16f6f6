import { hasTaint, isReady } from '../../api/core/node.ts';
import { TaintKey } from '../../api/labels.ts';
import type { NodeView } from '../model/cluster-view.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { addAmounts, requestsOf, type ShapeCounts } from '../model/resources.ts';
import type { ExistingNode, Plan } from '../planner/types.ts';

type Shapes = Readonly<Record<string, PodShape>>;

/** The pods that would need another node if this one went. */
export function movablePods(node: NodeView, shapes: Shapes): ShapeCounts {
  return Object.fromEntries(Object.entries(node.pods).filter(([id]) => shapes[id]?.role === 'workload'));
}

/** The pods that come back when these are evicted. */
export function successorsOf(pods: ShapeCounts, shapes: Shapes): ShapeCounts {
  const successors: Record<string, number> = {};
  for (const [id, count] of Object.entries(pods)) {
    const { uncontrolled, successor = id } = shapes[id] ?? {};
    if (!uncontrolled) successors[successor] = (successors[successor] ?? 0) + count;
  }
  return successors;
}

/** An open node that is only gated for a moment, while evicted pods are steered. */
export function ungated(node: NodeView): NodeView {
  if (!hasTaint(node, TaintKey.gate)) return node;
  return { ...node, taints: node.taints.filter(({ key }) => key !== TaintKey.gate) };
}

/** A node as the planner sees it when nothing is known of it but the cut. */
export function existingNodeOf(node: NodeView, shapes: Shapes): ExistingNode {
  return {
    name: node.name,
    labels: node.labels,
    // No node is bought so that a pod can keep off one that is only being wound down.
    taints: hasTaint(node, TaintKey.windingDown)
      ? node.taints.filter(({ key }) => key !== TaintKey.windingDown)
      : node.taints,
    allocatable: node.allocatable,
    pods: node.pods,
    held: node.terminatingPods && requestsOf(node.terminatingPods, shapes),
    diskLimit: node.diskLimit,
    closed: !isReady(node) || node.cordoned || node.deleting || hasTaint(node, TaintKey.disrupted),
  };
}

export function withPlacements(nodes: readonly ExistingNode[], placements: Plan['placements']): ExistingNode[] {
  return nodes.map((node) =>
    Object.hasOwn(placements, node.name) ? { ...node, pods: addAmounts(node.pods, placements[node.name] ?? {}) } : node,
  );
}
