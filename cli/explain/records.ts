import type { Claim } from '../../shared/domain/claims/claim.ts';
import type { ClusterView } from '../../shared/domain/model/cluster-view.ts';
import { Claims } from '../../shared/state/claims.ts';
import { type Controls, readControls } from '../../shared/state/controls.ts';
import { Cuts } from '../../shared/state/cuts.ts';
import { type Failure, parkedClaims } from '../../shared/state/failures.ts';
import { type LastPlan, readLastPlan } from '../../shared/state/last-plan.ts';
import type { Deployment } from '../deployment.ts';
import { Sources } from '../status/sources.ts';

/** What Cosmos holds. A part that could not be read is absent or empty, and `sources` says why. */
export interface Records {
  deployment: Deployment;
  sources: Sources;
  view?: ClusterView;
  plan?: LastPlan;
  controls?: Controls;
  claims: Claim[];
  parked: Map<string, Failure>;
}

export async function readRecords(deployment: Deployment): Promise<Records> {
  const sources = new Sources();
  const [view, plan, controls, claims = []] = await Promise.all([
    sources.read('the view of the cluster', new Cuts(deployment).latest()),
    sources.read('the last plan', readLastPlan(deployment)),
    sources.read('the pause', readControls(deployment)),
    sources.read('the claims', new Claims(deployment).listLive()),
  ]);
  const parked = (await sources.read('the parked claims', parkedClaims(deployment, claims))) ?? new Map();
  return { deployment, sources, view, plan, controls, claims, parked };
}
