// The gate is a cordon, because that is the one NoSchedule taint that every DaemonSet tolerates without being asked:
// a CNI or a device plugin can never be locked out by it. A marker taint tells our cordon from a person's.

import type { Taint } from '../api/core/meta.ts';
import type { Node } from '../api/core/node.ts';
import { TaintKey } from '../api/labels.ts';
import { hasTaint } from '../domain/claims/existing-nodes.ts';
import type { NodeChange } from './patch-node.ts';

export { type NodeChange, patchNode } from './patch-node.ts';

const MARKER: Taint = { key: TaintKey.gate, effect: 'PreferNoSchedule' };

export function isGated(node: Node): boolean {
  return hasTaint(node.spec, TaintKey.gate);
}

/** A node that a person has cordoned is left as it is, so that lifting the gate never undoes their cordon. */
export function closeGate(node: Node, taints: readonly Taint[] = node.spec.taints): NodeChange {
  return node.spec.unschedulable ? { taints } : { unschedulable: true, taints: [...taints, MARKER] };
}

/** The cordon's own taint goes in the same write: waiting for its controller would give the scheduler a failed attempt. */
export function liftGate(node: Node): NodeChange {
  if (!isGated(node)) return {};
  const taints = node.spec.taints.filter(({ key }) => key !== TaintKey.gate && key !== TaintKey.cordoned);
  return { unschedulable: false, taints };
}
