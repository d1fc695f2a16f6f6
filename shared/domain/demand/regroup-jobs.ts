// A job is never moved, so its node must be right from the start. Jobs that are submitted seconds apart would each get
// a node of their own for as long as they run. Waiting for more would delay every job, so the first is bought at once,
// and given up while it is still booting if the jobs that follow share a cheaper node with it.
import { SECOND } from '../../base/time.ts';
import type { Claim } from '../claims/claim.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import { addAmounts, type ShapeCounts } from '../model/resources.ts';
import { plan } from '../planner/plan.ts';
import type { Plan, PlanInput } from '../planner/types.ts';
import type { Demand } from './demand.ts';

/** No job's start is put off by more than this. */
const LONGEST_DELAY = 30 * SECOND;
/** A shared node is billed until its last job ends, so a small saving an hour is a loss in the end. */
const LEAST_SAVING = 0.25;
/** A larger burst was planned together, and packs well as it is. */
const MOST_CLAIMS = 8;

/** Its VM has not joined, so no pod is on it. */
export function isBooting({ phase }: Claim): boolean {
  return phase === 'planned' || phase === 'launching' || phase === 'launched';
}

/** The claims to give up, so that the next plan packs their jobs with those that `planned` would buy for. */
export function claimsToRegroup(
  planned: Plan,
  facts: { view: ClusterView; demand: Demand; planInput: PlanInput; active: readonly Claim[]; now: number },
): Claim[] {
  const { view, demand, planInput, active, now } = facts;
  const areNewJobs = (pods: ShapeCounts = {}): boolean =>
    Object.keys(pods).length > 0 &&
    Object.keys(pods).every((id) => view.shapes[id]?.finishes && now - (view.pending[id]?.since ?? 0) < LONGEST_DELAY);
  if (!planned.nodes.some(({ pods }) => areNewJobs(pods))) return [];
  const booting = active.filter(
    (claim) =>
      claim.cause === 'pending-pods' && !claim.gang && isBooting(claim) && areNewJobs(demand.covered.get(claim.name)),
  );
  if (booting.length === 0 || booting.length > MOST_CLAIMS) return [];

  const together = plan({
    ...planInput,
    demand: booting.reduce((sum, { name }) => addAmounts(sum, demand.covered.get(name) ?? {}), planInput.demand),
    nodes: planInput.nodes.filter((node) => !booting.some(({ name }) => name === node.name)),
  });
  const { nodeFixedPrice } = planInput.settings;
  const apart = booting.reduce(
    (sum, { choice }) => sum + choice.price + (choice.extras ?? nodeFixedPrice),
    planned.costPerHour,
  );
  return together.unplaced.length === 0 && together.costPerHour <= (1 - LEAST_SAVING) * apart ? booting : [];
}
