import { hasTaint } from '../api/core/node.ts';
// The gate is a cordon, because that is the one NoSchedule taint that every DaemonSet tolerates without being asked:
// a CNI or a device plugin can never be locked out by it. A marker taint tells our cordon from a person's.

import type { Taint } from '../api/core/meta.ts';
import type { Node } from '../api/core/node.ts';
import { TaintKey } from '../api/labels.ts';
import type { NodeChange } from './patch-node.ts';

// The cordon's own taint is written and removed with it. Its controller works from a cache, and a taint that came or
// went late would give the scheduler a failed attempt, which erases a nomination.
const GATE: Taint[] = [
  { key: TaintKey.gate, effect: 'PreferNoSchedule' },
  { key: TaintKey.cordoned, effect: 'NoSchedule' },
];

export function isGated(node: Node): boolean {
  return hasTaint(node.spec, TaintKey.gate);
}

/** A node that a person has cordoned is left as it is, so that lifting the gate never undoes their cordon. */
export function closeGate(node: Node, taints: readonly Taint[] = node.spec.taints): NodeChange {
  return node.spec.unschedulable ? { taints } : { unschedulable: true, taints: [...taints, ...GATE] };
}

export function liftGate(node: Node): NodeChange {
  if (!isGated(node)) return {};
  const taints = node.spec.taints.filter((taint) => !GATE.some(({ key }) => key === taint.key));
  return { unschedulable: false, taints };
}
