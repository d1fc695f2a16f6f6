import { classKey } from '../../shared/api/node-class.ts';
import type { NodePool } from '../../shared/api/node-pool.ts';
import { toHeadroom } from '../../shared/domain/catalogue/quota.ts';
import { describeChoice } from '../../shared/domain/claims/claim.ts';
import { type PlanningFacts, planningInputsOf, whyClosed } from '../../shared/domain/demand/growable-pools.ts';
import { TRIAL_KEY, trialPoolOf } from '../../shared/domain/demand/trial-pool.ts';
import { plan } from '../../shared/domain/planner/plan.ts';
import { withId } from '../../shared/domain/view/shape-of.ts';
import type { Services } from '../../shared/services/services.ts';
import type { Quote } from '../../shared/telemetry/health.ts';

const POD = withId({
  namespace: 'default',
  workload: 'the trial pod',
  role: 'workload',
  labels: {},
  requests: { pods: 1 },
  priority: 0,
  tolerations: [{ key: TRIAL_KEY, operator: 'Exists' }],
});

function quoteFor(model: NodePool, facts: PlanningFacts, { options }: Services): Quote {
  const about = { pool: model.metadata.name, uid: model.metadata.uid };
  const view = {
    ...facts.view,
    // The pool's own name keeps the planner's reasons recognisable, and `facts` holds no usage for it.
    pools: [trialPoolOf(model, about.pool)],
    nodes: [],
    shapes: { [POD.id]: POD },
    pending: { [POD.id]: { count: 1, since: facts.now } },
  };
  const { planInput, growable } = planningInputsOf({ ...facts, view }, options.planning);
  const [closed] = whyClosed(growable);
  const isResolved = facts.classes.has(classKey(model.spec.template.spec.nodeClassRef));
  if (closed) return { ...about, refusal: { code: isResolved ? 'pool' : 'starting', message: closed } };
  const { nodes, unplaced, costPerHour } = plan(planInput);
  if (nodes[0]) return { ...about, node: { offering: describeChoice(nodes[0].choice), costPerHour } };

  const message = unplaced[0]?.reason ?? 'No size fits.';
  const fitsWith = (headroom: typeof planInput.headroom): boolean => plan({ ...planInput, headroom }).nodes.length > 0;
  if (!fitsWith({})) return { ...about, refusal: { code: 'pool', message } };
  return { ...about, refusal: { code: fitsWith({ quota: planInput.headroom.quota }) ? 'ceiling' : 'quota', message } };
}

/** What one node for `joiner verify` would be in each pool, under the quota as it is now. It buys nothing. */
export async function quoteTrial(services: Services): Promise<Quote[]> {
  const { clock, cuts, purchasing, region, options } = services;
  const view = await cuts.latest();
  if (!view) return [];
  const [supply, { usage }, usages] = await Promise.all([
    services.supply.load(view.overlays),
    purchasing.readLedger(),
    region.listUsages(),
  ]);
  if (!supply) {
    await services.publish({ type: 'catalogue.wanted', data: {} });
    const refusal = { code: 'starting' as const, message: 'No sizes and prices have been stored yet.' };
    return view.pools.map(({ metadata }) => ({ pool: metadata.name, refusal }));
  }
  const facts = {
    view,
    classes: supply.classes,
    quota: { ...toHeadroom(usages), readAt: clock.now() },
    active: [],
    usage: { ...usage, pools: {} },
    health: new Map(),
    suspects: new Map(),
    ceilings: options.limits,
    now: clock.now(),
  };
  return view.pools
    .filter(({ metadata }) => !metadata.labels?.[TRIAL_KEY])
    .map((pool) => quoteFor(pool, facts, services));
}
