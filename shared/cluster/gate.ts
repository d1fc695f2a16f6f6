// The gate closes a node to the scheduler while Joiner binds its pods. It is a taint and not a cordon, because
// `kubectl cordon` writes nothing to a node that is cordoned already, and so a person's cordon would be lifted with ours.

import type { Taint } from '../api/core/meta.ts';
import { hasTaint, type Node } from '../api/core/node.ts';
import { TaintKey } from '../api/labels.ts';
import { SECOND, toTimestamp } from '../base/time.ts';
import type { NodeChange } from './patch-node.ts';

/** For the scheduler to see the taint and finish what it had begun. One second of it is the taint's rounded time. */
const CLOSING_TIME = 2 * SECOND;

const GATE: Taint = { key: TaintKey.gate, effect: 'NoSchedule' };
/** Says that the node's cordon is Joiner's. */
const CORDON_MARK: Taint = { key: TaintKey.gate, effect: 'PreferNoSchedule' };

function find(node: Node, { key, effect }: Taint): Taint | undefined {
  return node.spec.taints.find((taint) => taint.key === key && taint.effect === effect);
}

export function isGated(node: Node): boolean {
  return hasTaint(node.spec, TaintKey.gate);
}

/** From when the scheduler can be trusted to put nothing on the node. Undefined for a node that is not closed. */
export function closedSince(node: Node): number | undefined {
  const gate = find(node, GATE);
  if (!gate) return undefined;
  return gate.timeAdded ? Date.parse(gate.timeAdded) + CLOSING_TIME : 0;
}

export function taintsBesideGate(node: Node): Taint[] {
  const ours: string[] = find(node, CORDON_MARK) ? [TaintKey.gate, TaintKey.cordoned] : [TaintKey.gate];
  return node.spec.taints.filter(({ key }) => !ours.includes(key));
}

export function liftGate(node: Node): NodeChange & { taints: Taint[] } {
  return { taints: taintsBesideGate(node), ...(find(node, CORDON_MARK) && { unschedulable: false }) };
}

export function closeGate(node: Node, now: number): NodeChange & { taints: Taint[] } {
  const wasOpen = !node.spec.unschedulable && !hasTaint(node.spec, TaintKey.unregistered);
  const gate = find(node, GATE) ?? { ...GATE, timeAdded: wasOpen ? toTimestamp(now) : undefined };
  const lifted = liftGate(node);
  return { ...lifted, taints: [...lifted.taints, gate] };
}

/**
 * A DaemonSet makes no pod for a node with a taint that it does not tolerate, but every DaemonSet tolerates a cordon.
 * So for the moment that it takes them, the gate is one. A pod that they have made outlives the taint's return.
 */
export function swapGateForCordon(node: Node): NodeChange {
  if (!find(node, GATE)) return {};
  const taints = taintsBesideGate(node);
  if (node.spec.unschedulable) return { taints };
  return { unschedulable: true, taints: [...taints, CORDON_MARK, { key: TaintKey.cordoned, effect: 'NoSchedule' }] };
}
