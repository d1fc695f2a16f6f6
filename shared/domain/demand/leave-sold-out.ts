// A claim that is still trying a sold-out zone counts as a node there, so it draws its pods' group or spread back to
// that zone. Two such claims fail in turn, and each one's successor follows the other. They must be given up together.
import { classKey } from '../../api/node-class.ts';
import type { Claim } from '../claims/claim.ts';
import { addAmounts } from '../model/resources.ts';
import { plan } from '../planner/plan.ts';
import type { LaunchChoice, Plan, PlanInput, PlannedNode, PlanPool } from '../planner/types.ts';
import type { Demand } from './demand.ts';
import { type Classes, resolveOffering } from './orders.ts';
import { isBooting } from './regroup-jobs.ts';

/** Each trial is a whole plan. */
const MOST_TRIALS = 3;

interface Facts {
  classes: Classes;
  demand: Demand;
  planInput: PlanInput;
  active: readonly Claim[];
}

/** Azure has not yet found room for its VM. */
export function awaitsCapacity(claim: Claim): boolean {
  return isBooting(claim) && !claim.attempt?.provisioned;
}

function isOnSoldOut({ pool, choice }: PlannedNode, { pools }: PlanInput): boolean {
  const type = pools.find(({ name }) => name === pool)?.instanceTypes.find(({ name }) => name === choice.instanceType);
  return (type?.offerings ?? []).some(
    ({ zone, capacityType, soldOut }) => soldOut && zone === choice.zone && capacityType === choice.capacityType,
  );
}

function hasOnlySoldOut(claim: Claim, classes: Classes): boolean {
  const isSoldOut = (choice: Omit<LaunchChoice, 'price' | 'extras'>): boolean =>
    resolveOffering(classes.get(classKey(claim.classRef)), choice)?.offering.soldOut === true;
  return isSoldOut(claim.choice) && claim.fallbacks.every(isSoldOut);
}

function withRefund(pool: PlanPool, claims: readonly Claim[]): PlanPool {
  const own = claims.filter((claim) => claim.pool === pool.name);
  const remaining = Object.entries(pool.remaining).map(([resource, left]): [string, number] => [
    resource,
    own.reduce((sum, { choice }) => sum + (choice.charge.capacity[resource] ?? 0), left),
  ]);
  return { ...pool, remaining: Object.fromEntries(remaining) };
}

/** The shapes that would be on sold-out offerings, or worse off than in `planned`, if these claims were given up. */
function stuckWithout(claims: readonly Claim[], planned: Plan, { planInput, demand }: Facts): Set<string> {
  const names = new Set(claims.map(({ name }) => name));
  const trial = plan({
    ...planInput,
    demand: claims.reduce((sum, { name }) => addAmounts(sum, demand.covered.get(name) ?? {}), planInput.demand),
    nodes: planInput.nodes.filter(({ name }) => !names.has(name)),
    pools: planInput.pools.map((pool) => withRefund(pool, claims)),
  });
  const leftBefore = new Map(planned.unplaced.map(({ shape, count }) => [shape, count]));
  return new Set([
    ...trial.nodes.filter((node) => isOnSoldOut(node, planInput)).flatMap(({ pods }) => Object.keys(pods)),
    ...trial.unplaced.filter(({ shape, count }) => count > (leftBefore.get(shape) ?? 0)).map(({ shape }) => shape),
  ]);
}

/** When `planned` would buy what is sold out: the claims on such offerings whose pods could all go elsewhere. */
export function claimsToLeaveSoldOut(planned: Plan, facts: Facts): Claim[] {
  const { classes, demand, planInput, active } = facts;
  let claims = active.filter(
    (claim) => claim.cause === 'pending-pods' && !claim.gang && awaitsCapacity(claim) && hasOnlySoldOut(claim, classes),
  );
  if (claims.length === 0 || !planned.nodes.some((node) => isOnSoldOut(node, planInput))) return [];
  for (let trials = 0; trials < MOST_TRIALS && claims.length > 0; trials++) {
    const stuck = stuckWithout(claims, planned, facts);
    const free = claims.filter(({ name }) => !Object.keys(demand.covered.get(name) ?? {}).some((id) => stuck.has(id)));
    if (free.length === claims.length) return claims;
    // Those that stay may hold the others back.
    claims = free;
  }
  return [];
}
