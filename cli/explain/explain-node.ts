import { ArmClient } from '../../shared/adapters/arm/arm-client.ts';
import { createDiscovery } from '../../shared/adapters/arm/discovery/discovery.ts';
import { TransientError } from '../../shared/base/errors.ts';
import { type Claim, isStarting } from '../../shared/domain/claims/claim.ts';
import { parseVmName, vmNameOf } from '../../shared/domain/claims/names.ts';
import { usageOf } from '../../shared/domain/claims/usage.ts';
import { planningInputsOf } from '../../shared/domain/demand/growable-pools.ts';
import { prepaidLeft } from '../../shared/domain/demand/prepaid-left.ts';
import type { DisruptionFacts } from '../../shared/domain/disruption/fleet.ts';
import { whatKeeps } from '../../shared/domain/disruption/what-keeps.ts';
import type { ClusterView } from '../../shared/domain/model/cluster-view.ts';
import { addAmounts } from '../../shared/domain/model/resources.ts';
import { Claims } from '../../shared/state/claims.ts';
import { readMoves } from '../../shared/state/moves.ts';
import { readPoolTroubles } from '../../shared/state/pool-health.ts';
import { Supply } from '../../shared/state/supply.ts';
import { type ClaimStory, storyOf } from './claim-story.ts';
import type { Records } from './records.ts';

export interface NodeExplanation {
  kind: 'node';
  name: string;
  /** Absent for a node that Joiner did not make. */
  claim?: ClaimStory;
  /** Those that run on it or, until it opens, those planned for it. */
  pods: { workload: string; count: number }[];
  keptBy: string[];
}

/** An operator has no rights on the cluster in ARM, so discovery gives the answer that the functions stored. */
const NO_ACCESS = {
  credential: {
    getToken: () => Promise.reject(new TransientError('No function has stored the cluster under these settings')),
  },
};

/** What `disrupt-nodes` would see, gathered without its writes. */
async function disruptionFacts({ deployment, claims, controls }: Records, view: ClusterView): Promise<DisruptionFacts> {
  const { options, clock } = deployment;
  const discovery = createDiscovery(new ArmClient(NO_ACCESS, options.azure.subscriptionId), deployment);
  const [supply, troubles, state, settings] = await Promise.all([
    new Supply({ ...deployment, discovery }).load(view.overlays),
    readPoolTroubles(deployment),
    readMoves(deployment),
    discovery.settings(),
  ]);
  if (!supply) throw new TransientError('No sizes and prices are stored yet');
  const { classes, quota } = supply;
  const [now, active] = [clock.now(), claims.filter(({ phase, settled }) => phase !== 'open' || !settled)];
  const { planning, limits: ceilings } = options;
  const prepaid = prepaidLeft(view, active, supply.prices, now);
  const prospects = planningInputsOf(
    { view, classes, quota, active, usage: usageOf(claims), ...troubles, ceilings, prepaid, now },
    planning,
  );
  const kubeletIdentity = settings.nodes.kubeletIdentityClientId;
  return {
    view,
    classes,
    ...prospects,
    claims,
    state,
    planning,
    kubeletIdentity,
    launchesPaused: controls?.launchesPaused,
    now,
  };
}

async function keptBy(node: string, claim: Claim | undefined, records: Records): Promise<string[]> {
  const { view, controls, sources, deployment } = records;
  if (!view || (claim && (isStarting(claim) || claim.phase === 'gone'))) return [];
  const facts = await sources.read('what keeps the node', disruptionFacts(records, view));
  const isOpen = claim?.phase === 'open';
  return [
    ...(isOpen && deployment.options.mode === 'observe' ? ['Joiner only observes.'] : []),
    ...(isOpen && controls?.disruptionPaused ? ['Disruption is paused. Otherwise:'] : []),
    ...(facts ? whatKeeps(node, facts) : []),
  ];
}

function podsOf(node: string, claim: Claim | undefined, view: ClusterView | undefined): NodeExplanation['pods'] {
  const counts = claim && isStarting(claim) ? claim.pods : view?.nodes.find(({ name }) => name === node)?.pods;
  const byWorkload = Object.entries(counts ?? {}).reduce((sum, [id, count]) => {
    const shape = view?.shapes[id];
    return shape?.role === 'workload' ? addAmounts(sum, { [shape.workload]: count }) : sum;
  }, {});
  return Object.entries<number>(byWorkload).map(([workload, count]) => ({ workload, count }));
}

/** A claim that has gone is still found, for as long as its record lasts. */
async function findClaim(name: string, { claims, sources, deployment }: Records): Promise<Claim | undefined> {
  for (const wanted of [parseVmName(name)?.claim ?? [], name].flat()) {
    const live = claims.find((claim) => claim.name === wanted);
    const claim = live ?? (await sources.read(`claim ${wanted}`, new Claims(deployment).get(wanted)));
    if (claim) return claim;
  }
  return claims.find(({ nodeClaim }) => nodeClaim?.name === name);
}

/** Undefined when no node, claim or NodeClaim has the name. */
export async function explainNode(name: string, records: Records): Promise<NodeExplanation | undefined> {
  const claim = await findClaim(name, records);
  if (!claim && !records.view?.nodes.some((node) => node.name === name)) return undefined;
  const node = (claim && vmNameOf(claim)) ?? name;
  // Without the claims, one of our nodes would be taken for another's.
  const canJudge = records.sources.unread.every(({ sources }) => !sources.includes('the claims'));
  return {
    kind: 'node',
    name: node,
    claim: claim && storyOf(claim, records),
    pods: podsOf(node, claim, records.view),
    keptBy: canJudge ? await keptBy(node, claim, records) : [],
  };
}
