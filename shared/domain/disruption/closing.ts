// A drifted or expired node that its pods hold back is closed to new ones, or overlapping jobs would keep it for ever.
import { HOUR } from '../../base/time.ts';
import { annotationBlock, isForced, renewalHolds, unreadPoolBlock } from './blocks.ts';
import { type Fleet, isLeaving, type ManagedNode } from './fleet.ts';
import type { Closure } from './move.ts';

/** After this a closed node gives up its turn, so that one which waits for ever holds up no other. */
const TURN = HOUR;

function isDue(member: ManagedNode | undefined): member is ManagedNode {
  return member?.outdated !== undefined && !isLeaving(member) && !annotationBlock(member.node);
}

function isHeld(member: ManagedNode, fleet: Fleet): boolean {
  const { view, state, now } = fleet.facts;
  if (fleet.nodesInMoves.has(member.node.name) || unreadPoolBlock(member, view) || isForced(member, now)) return false;
  return renewalHolds(member.node, view, now, { ownEvictions: state.moves.length > 0 }).length > 0;
}

/** The nodes that are to be closed now: those that still wait, and the oldest of the rest as their pools' budgets allow. */
export function closuresOf(fleet: Fleet): Closure[] {
  const { state, now } = fleet.facts;
  const closures = state.closed.filter(({ node }) => isDue(fleet.members.get(node)));
  const waiting = [...fleet.members.values()]
    .filter((member) => member.closedAt === undefined && isDue(member) && isHeld(member, fleet))
    .sort((first, second) => first.claim.createdAt - second.claim.createdAt);
  for (const { node, poolName } of waiting) {
    const inTheirTurn = closures.filter(({ pool, at }) => pool === poolName && now < at + TURN);
    if (inTheirTurn.length < fleet.allowance(poolName, 'Drifted'))
      closures.push({ node: node.name, pool: poolName, at: now });
  }
  return closures;
}
