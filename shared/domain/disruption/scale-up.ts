// A scale-up's plan is as tight as a consolidation's, and its pods are still landing, so it is left to stand.
import { remembered } from '../../base/memo.ts';
import { MINUTE } from '../../base/time.ts';
import { type Claim, isEnding } from '../claims/claim.ts';
import { vmNameOf } from '../claims/names.ts';
import { addAmounts, requestsOf } from '../model/resources.ts';
import { type Block, block } from './block.ts';
import type { Fleet, ManagedNode } from './fleet.ts';

/** Five minutes from when a node has filled, which is within a minute of its opening. */
export const FRESH_FOR = 6 * MINUTE;
/** A node that holds less of its plan than this has seen a scale-down since. */
const STILL_AS_PLANNED = 0.8;
/** A large pool is always buying something, so only this share of its cost holds all of it back. */
const LARGE_SCALE_UP = 0.1;

const growingPools = new WeakMap<Fleet, Map<string, boolean>>();

function isRecent(claim: Claim, now: number): boolean {
  if (claim.cause !== 'pending-pods' || isEnding(claim) || claim.settled) return false;
  return claim.openedAt === undefined || now < claim.openedAt + FRESH_FOR;
}

function hasLostPods(claim: Claim, fleet: Fleet): boolean {
  if (claim.openedAt === undefined) return false;
  const { demand, view } = fleet.facts;
  const held = fleet.members.get(vmNameOf(claim) ?? '')?.pods ?? {};
  // By size, since the scheduler may have given it other pods than the planned ones.
  const has = requestsOf(addAmounts(held, demand.covered.get(claim.name) ?? {}), view.shapes);
  const planned = requestsOf(claim.pods, view.shapes);
  return (
    Object.keys(claim.pods).some((id) => !view.shapes[id]) ||
    ['cpu', 'memory'].every((name) => (has[name] ?? 0) < STILL_AS_PLANNED * (planned[name] ?? Infinity))
  );
}

/** Jobs come all day, and nothing is moved because of them. */
function isForJobs({ pods, openedAt }: Claim, { facts: { view } }: Fleet): boolean {
  return openedAt !== undefined && Object.keys(pods).every((id) => view.shapes[id]?.finishes);
}

function isFresh(claim: Claim, fleet: Fleet): boolean {
  return isRecent(claim, fleet.facts.now) && !isForJobs(claim, fleet) && !hasLostPods(claim, fleet);
}

/** A scale-down leaves some nodes full by chance, so a scale-up is over once most of what it bought has lost pods. */
function isGrowing(pool: string, fleet: Fleet): boolean {
  const known = remembered(growingPools, fleet, () => new Map<string, boolean>());
  return remembered(known, pool, () => {
    const costOf = (claims: Claim[]): number => claims.reduce((sum, { choice }) => sum + choice.price, 0);
    const claims = fleet.facts.claims.filter((claim) => claim.pool === pool && !isEnding(claim));
    const recent = claims.filter((claim) => isRecent(claim, fleet.facts.now) && !isForJobs(claim, fleet));
    const fresh = costOf(recent.filter((claim) => !hasLostPods(claim, fleet)));
    return fresh > Math.max(LARGE_SCALE_UP * costOf(claims), costOf(recent) / 2);
  });
}

export function scaleUpBlock({ claim, poolName }: ManagedNode, fleet: Fleet): Block | undefined {
  if (isFresh(claim, fleet)) return block('ScalingUp', 'it was bought for its pods only minutes ago');
  return isGrowing(poolName, fleet) ? block('ScalingUp', 'its pool is scaling up, or has just done so') : undefined;
}
