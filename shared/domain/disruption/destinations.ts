import { remembered } from '../../base/memo.ts';
import { existingNodeOf, ungated } from '../demand/existing-nodes.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { amountsBeyond, fitsWithin, idleShare, requestsOf } from '../model/resources.ts';
import { admitsNode, nodeLabelOf } from '../model/rules.ts';
import { isReleased } from '../view/pod-state.ts';
import { schedulingKey, withId } from '../view/shape-of.ts';
import type { LeavingPod } from './evictions.ts';
import { type Fleet, isLeaving, type ManagedNode } from './fleet.ts';
import type { Move } from './move.ts';
import { selfAffinityKeys } from './overlap.ts';
import { roomOn } from './simulate.ts';

/** Each costs a few calls a round. Beyond this many, the fullest stay open, where a stray pod does least harm. */
const MOST_BYSTANDERS = 100;

export interface Transfer {
  leaving: LeavingPod;
  /** Of the successor. */
  shape: PodShape;
  to: string;
  /** A StatefulSet makes the successor only once the old pod has ended, which is too long to keep nodes closed. */
  isPrompt: boolean;
}

/** Room that a move has planned for pods of one shape on one node. */
interface Seat {
  to: string;
  shape: PodShape;
  key: string;
  left: number;
}

function isOfStatefulSet({ pod }: LeavingPod): boolean {
  return pod.metadata.ownerReferences?.some(({ kind }) => kind === 'StatefulSet') ?? false;
}

/** A pod that came after the plan has no transfer, and is left to the scheduler. */
export function transfersOf(pods: readonly LeavingPod[], fleet: Fleet): Transfer[] {
  const { shapes } = fleet.facts.view;
  const seatsByMove = new Map<Move, Seat[]>();
  const seatsOf = (move: Move): Seat[] =>
    remembered(seatsByMove, move, () =>
      Object.entries(move.placements)
        // Another's node cannot be gated, so the first pods will reach it.
        .sort(([a], [b]) => Number(fleet.members.has(a)) - Number(fleet.members.has(b)))
        .flatMap(([to, planned]) =>
          Object.entries(planned).flatMap(([id, left]) => {
            const shape = shapes[id];
            return shape ? { to, shape, key: schedulingKey(shape), left } : [];
          }),
        ),
    );
  return pods.flatMap((leaving) => {
    const key = schedulingKey(leaving.pod);
    const free = seatsOf(leaving.move).filter(
      ({ shape, left }) => left > 0 && shape.workload === leaving.shape.workload,
    );
    // A pod that was resized comes back in another shape.
    const seat = free.find((each) => each.key === key) ?? free[0];
    if (!seat) return [];
    seat.left--;
    return { leaving, shape: seat.shape, to: seat.to, isPrompt: !isOfStatefulSet(leaving) };
  });
}

/** The pods whose successors have been started, or have room planned. */
export function seated(pods: readonly LeavingPod[], fleet: Fleet): LeavingPod[] {
  const owned = pods.filter(({ pod }) => !isReleased(pod));
  return [...pods.filter(({ pod }) => isReleased(pod)), ...transfersOf(owned, fleet).map(({ leaving }) => leaving)];
}

/** Whether its pod affinity keeps every successor from its planned node until all the old pods have gone. */
export function leavesItsDomain({ pod, shape, move }: LeavingPod, { facts: { view } }: Fleet): boolean {
  const isPlanned = (name: string): boolean =>
    Object.keys(move.placements[name] ?? {}).some((id) => view.shapes[id]?.workload === shape.workload);
  const from = view.nodes.find(({ name }) => name === pod.spec.nodeName)?.labels ?? {};
  return selfAffinityKeys(withId(shape), view).some((key) =>
    view.nodes.some(({ name, labels }) => isPlanned(name) && nodeLabelOf(labels, key) !== nodeLabelOf(from, key)),
  );
}

/** What is left of the move's placements once `begun` are under way. */
export function placementsAfter(move: Move, begun: readonly Transfer[]): Move['placements'] {
  const placements = { ...move.placements };
  for (const { leaving, to, shape } of begun) {
    if (leaving.move === move) placements[to] = amountsBeyond(placements[to] ?? {}, { [shape.id]: 1 });
  }
  return placements;
}

/** Our nodes that the successors are planned for, and those that they could stray to. None when there is no choice. */
export function nodesToGate(
  transfers: readonly Transfer[],
  fleet: Fleet,
): { destinations: ManagedNode[]; others: ManagedNode[] } {
  const { shapes } = fleet.facts.view;
  const prompt = transfers.filter(({ isPrompt }) => isPrompt);
  const names = new Set(prompt.map(({ to }) => to));
  const moving = [...new Set(prompt.map(({ shape }) => shape))];
  const hasRoom = (member: ManagedNode): boolean => {
    const node = existingNodeOf(ungated(member.node), shapes);
    if (node.closed || isLeaving(member)) return false;
    const room = roomOn(node, shapes);
    return moving.some((shape) => fitsWithin(shape.requests, room) && admitsNode(shape, node.labels, node.taints));
  };
  const harmOf = ({ node, outdated }: ManagedNode): number =>
    Number(Boolean(outdated)) + idleShare(requestsOf(node.pods, shapes), node.allocatable);
  const others = [...fleet.members.values()]
    .filter((member) => !names.has(member.node.name) && hasRoom(member))
    .map((member) => ({ member, harm: harmOf(member) }))
    .sort((first, second) => second.harm - first.harm)
    .slice(0, MOST_BYSTANDERS)
    .map(({ member }) => member);
  const hasChoice = names.size + others.length > 1;
  const destinations = hasChoice ? [...names].flatMap((name) => fleet.members.get(name) ?? []) : [];
  return { destinations, others: hasChoice ? others : [] };
}
