import { hasTaint, isReady } from '../../api/core/node.ts';
import { TaintKey } from '../../api/labels.ts';
import type { NodeView } from '../model/cluster-view.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { requestsOf, type ShapeCounts } from '../model/resources.ts';
import type { ExistingNode } from '../planner/types.ts';

type Shapes = Readonly<Record<string, PodShape>>;

/** The pods that would need another node if this one went. */
export function movablePods(node: NodeView, shapes: Shapes): ShapeCounts {
  return Object.fromEntries(Object.entries(node.pods).filter(([id]) => shapes[id]?.role === 'workload'));
}

/** A node as the planner sees it when nothing is known of it but the cut. */
export function existingNodeOf(node: NodeView, shapes: Shapes): ExistingNode {
  return {
    name: node.name,
    labels: node.labels,
    taints: node.taints,
    allocatable: node.allocatable,
    pods: node.pods,
    held: node.terminatingPods && requestsOf(node.terminatingPods, shapes),
    diskLimit: node.diskLimit,
    closed: !isReady(node) || node.cordoned || node.deleting || hasTaint(node, TaintKey.disrupted),
  };
}
