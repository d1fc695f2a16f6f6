// What a node's and its pool's past say of how long its idle room will last. `worth.ts` turns that into money.
import { remembered } from '../../base/memo.ts';
import { idleShare, requestsOf } from '../model/resources.ts';
import type { Fleet, ManagedNode } from './fleet.ts';
import type { WasteAge } from './worth.ts';

const poolAges = new WeakMap<Fleet, Map<string, WasteAge>>();

function idleForOf({ node }: ManagedNode, now: number): number {
  return Math.max(0, now - (node.idleSince ?? node.lastPodEventAt));
}

/** `idleFor` is the mean over the pool's nodes, each weighed by what its idle room costs. */
function wasteAgeOfPool(pool: string, fleet: Fleet): WasteAge {
  const { view, now } = fleet.facts;
  const sums = { waste: 0, age: 0 };
  let grewAt = 0;
  for (const member of fleet.pools.get(pool) ?? []) {
    const { node, claim, price = 0 } = member;
    const waste = price * idleShare(requestsOf(node.pods, view.shapes), node.allocatable);
    sums.waste += waste;
    sums.age += waste * idleForOf(member, now);
    if (claim.cause === 'pending-pods') grewAt = Math.max(grewAt, claim.createdAt);
  }
  return { idleFor: sums.waste > 0 ? sums.age / sums.waste : Infinity, calmFor: Math.max(0, now - grewAt) };
}

/** A full node goes into the room of others, so its waste is no older than its pool's. */
export function wasteAgeOf(member: ManagedNode, fleet: Fleet): WasteAge {
  const known = remembered(poolAges, fleet, () => new Map<string, WasteAge>());
  const ofPool = remembered(known, member.poolName, () => wasteAgeOfPool(member.poolName, fleet));
  return { ...ofPool, idleFor: Math.min(ofPool.idleFor, idleForOf(member, fleet.facts.now)) };
}
