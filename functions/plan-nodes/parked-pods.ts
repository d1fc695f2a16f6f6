// A parked claim waits for a person to replay its dead letter. Its pods need not, if another pool will take them.
import { MINUTE } from '../../shared/base/time.ts';
import { withoutGangs } from '../../shared/domain/demand/batch/gang-demand.ts';
import { addAmounts, type ShapeCounts, totalCount } from '../../shared/domain/model/resources.ts';
import type { PlanInput } from '../../shared/domain/planner/types.ts';
import type { Situation } from '../../shared/lifecycle/situation.ts';

/** A later delivery of the message may yet succeed. */
const PATIENCE = MINUTE;

/** Their own pools are left out, where another launch would most likely end as one more dead letter. */
export function inputForParkedPods(
  { parked, ledger, demand, planInput, view }: Situation,
  now: number,
): PlanInput | undefined {
  const claims = ledger.active.filter(({ name }) => parked.has(name));
  const covered = claims
    .filter(({ updatedAt }) => now - updatedAt >= PATIENCE)
    .reduce<ShapeCounts>((sum, { name }) => addAmounts(sum, demand.covered.get(name) ?? {}), {});
  const pods = withoutGangs(covered, view);
  const pools = planInput.pools.filter(({ name }) => !claims.some(({ pool }) => pool === name));
  return totalCount(pods) > 0 && pools.length > 0 ? { ...planInput, demand: pods, pools } : undefined;
}
