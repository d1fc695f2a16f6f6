import { Cron } from 'croner';
import { parseDuration } from '../../api/duration.ts';
import type { DisruptionBudget } from '../../api/node-pool.ts';
import type { Reason } from './move.ts';

/** For when none of a pool's budgets applies, and for NodeClaims that belong to no pool. */
const DEFAULT_BUDGETS: readonly DisruptionBudget[] = [{ nodes: '10%' }];

function isActive({ schedule, duration }: DisruptionBudget, now: number): boolean {
  if (schedule === undefined || duration === undefined) return true;
  const opening = new Cron(schedule, { utcOffset: 0 }).nextRun(new Date(Math.max(0, now - parseDuration(duration))));
  return opening !== null && opening.getTime() <= now;
}

/** How many of a pool's `nodes` may be out of service at once. Karpenter has no reason for expiry, so it goes as drift. */
export function budgetLimit(budgets: readonly DisruptionBudget[], reason: Reason, nodes: number, now: number): number {
  const named = reason === 'Expired' ? 'Drifted' : reason;
  const applying = budgets.filter(
    (budget) => (!budget.reasons?.length || budget.reasons.includes(named)) && isActive(budget, now),
  );
  const limits = (applying.length > 0 ? applying : DEFAULT_BUDGETS).map((budget) => {
    const amount = Number.parseInt(budget.nodes, 10);
    return budget.nodes.endsWith('%') ? Math.ceil((nodes * amount) / 100) : amount;
  });
  return Math.min(nodes, ...limits);
}
