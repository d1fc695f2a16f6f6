// Who gets a closed node's room, and in what order.

import { TaintKey } from '../../api/labels.ts';
import { remembered } from '../../base/memo.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import type { PodShape } from '../model/pod-shape.ts';
import type { ShapeCounts } from '../model/resources.ts';
import { meetsClaims, tolerates } from '../model/rules.ts';
import type { LiveNode, NodeRoom } from './node-room.ts';

/** So many waiting pods of one shape. */
export interface Want {
  shape: PodShape;
  count: number;
}

const GATE = { key: TaintKey.gate, effect: 'NoSchedule' } as const;
const CORDON = { key: TaintKey.cordoned, effect: 'NoSchedule' } as const;

/** The node is not closed to such a pod, so the scheduler may put it there at any moment. */
export function passesGate({ tolerations }: PodShape): boolean {
  return tolerates(tolerations, GATE) || tolerates(tolerations, CORDON);
}

export function wantsOf(counts: ShapeCounts, { shapes }: ClusterView): Want[] {
  return Object.entries(counts).flatMap(([id, count]) => (shapes[id] && count > 0 ? { shape: shapes[id], count } : []));
}

const waitingInViews = new WeakMap<ClusterView, Want[]>();

/** The waiting pods that the node could take as it stands, wherever they are planned. */
export function contendersFor(room: NodeRoom, node: LiveNode, view: ClusterView): Want[] {
  const waiting = remembered(waitingInViews, view, () =>
    wantsOf(Object.fromEntries(Object.entries(view.pending).map(([id, { count }]) => [id, count])), view),
  );
  return waiting.filter(({ shape }) => !shape.blocked && room.takes(shape) && meetsClaims(shape, node.labels));
}

export function outranks(shape: PodShape, planned: readonly Want[]): boolean {
  return planned.some((want) => want.shape.priority < shape.priority);
}

/** Within a priority the large go first: if the node is smaller than predicted, a small pod is the easier to place. */
function byRank({ shape: a }: Want, { shape: b }: Want): number {
  return (
    Number(passesGate(b)) - Number(passesGate(a)) ||
    b.priority - a.priority ||
    (b.requests.cpu ?? 0) - (a.requests.cpu ?? 0) ||
    (b.requests.memory ?? 0) - (a.requests.memory ?? 0)
  );
}

/**
 * The planned pods, behind all who come before them: pods that pass the gate, and pods of higher priority, but for
 * those that another node which has joined is about to take.
 */
export function queueOf(
  planned: readonly Want[],
  contenders: readonly Want[],
  takenElsewhere: ShapeCounts,
  mostPods: number,
): Want[] {
  const queue = new Map(planned.map((want) => [want.shape.id, want]));
  for (const { shape, count: waiting } of contenders) {
    const own = queue.get(shape.id)?.count ?? 0;
    let count = own;
    if (passesGate(shape)) count = waiting;
    else if (outranks(shape, planned)) count = waiting - (takenElsewhere[shape.id] ?? 0);
    if (count > own) queue.set(shape.id, { shape, count: Math.min(count, mostPods) });
  }
  return [...queue.values()].sort(byRank);
}
