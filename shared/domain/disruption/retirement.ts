// The pace at which a whole pool goes, when it is deleted or Joiner is uninstalled.
import type { DisruptionBudget } from '../../api/node-pool.ts';
import { type Claim, isEnding, isStarting } from '../claims/claim.ts';
import { budgetLimit } from './budgets.ts';

/** A budget for some reasons does not speak of this. One that never allows a node cannot be edited now, and allows one. */
function retirementLimit(budgets: readonly DisruptionBudget[], nodes: number, now: number): number {
  const general = budgets
    .filter(({ reasons }) => !reasons?.length)
    .map((budget) =>
      budget.schedule === undefined && Number.parseInt(budget.nodes, 10) === 0 ? { nodes: '1' } : budget,
    );
  return budgetLimit(general, 'Drifted', nodes, now);
}

/**
 * Which of a pool's live claims are to end now. Those that hold no pods wait for no budget. The order is fixed, so two
 * invocations choose the same.
 */
export function nextToRetire(
  claims: readonly Claim[],
  budgets: readonly DisruptionBudget[] | undefined,
  holdsPods: (claim: Claim) => boolean,
  now: number,
): Claim[] {
  const isFree = (claim: Claim): boolean => isStarting(claim) || !holdsPods(claim);
  const standing = claims.filter((claim) => !isEnding(claim));
  const draining = claims.filter((claim) => isEnding(claim) && claim.openedAt !== undefined);
  const allowed = retirementLimit(budgets ?? [], claims.length, now) - draining.length;
  const queue = standing.filter((claim) => !isFree(claim)).sort((a, b) => (a.name < b.name ? -1 : 1));
  return [...standing.filter(isFree), ...queue.slice(0, Math.max(0, allowed))];
}
