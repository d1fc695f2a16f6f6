import { stableHash } from '../../shared/base/hash.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { SECOND } from '../../shared/base/time.ts';
import type { Claim } from '../../shared/domain/claims/claim.ts';
import { launchableWithin, withoutIdleSlots } from '../../shared/domain/claims/ledger.ts';
import type { Termination } from '../../shared/domain/claims/termination.ts';
import { replan } from '../../shared/domain/claims/transitions.ts';
import { withoutGangs } from '../../shared/domain/demand/batch/gang-demand.ts';
import { planAll, type WholePlan } from '../../shared/domain/demand/batch/plan-all.ts';
import { joined, NO_PLAN } from '../../shared/domain/demand/batch/stages.ts';
import { withLabelTurns } from '../../shared/domain/demand/label-turns.ts';
import { awaitsCapacity, claimsToLeaveSoldOut } from '../../shared/domain/demand/leave-sold-out.ts';
import { ordersFor } from '../../shared/domain/demand/orders.ts';
import { claimsToRegroup, isBooting } from '../../shared/domain/demand/regroup-jobs.ts';
import { reviewStalls, type Stalls, withStalls } from '../../shared/domain/demand/stalled-pods.ts';
import { placementTraits } from '../../shared/domain/model/placement-traits.ts';
import { addAmounts, maxAmounts, requestsOf, totalCount } from '../../shared/domain/model/resources.ts';
import { plan } from '../../shared/domain/planner/plan.ts';
import type { Plan, PlanInput, PlanPool } from '../../shared/domain/planner/types.ts';
import { readSituation, type Situation } from '../../shared/lifecycle/situation.ts';
import { terminateClaim } from '../../shared/lifecycle/terminate.ts';
import type { Services } from '../../shared/services/services.ts';
import { readControls } from '../../shared/state/controls.ts';
import { readGangRecords } from '../../shared/state/gang-records.ts';
import type { Purchase } from '../../shared/state/purchasing.ts';
import { readStalls, writeStalls } from '../../shared/state/stalled-pods.ts';
import { inputForParkedPods } from './parked-pods.ts';
import { reviewGangs } from './review-gangs.ts';
import { removeUnusedNodes, reviewLaunches } from './review-launches.ts';

const PARALLEL_WRITES = 16;
/** Launches queue, and the next pod must not wait behind a buffer. The rest of its nodes are left to later plans. */
const BUFFER_QUEUE = 10 * SECOND;
const OBSERVING = 'Joiner only observes';
const PAUSED = 'launches are paused';
const NO_PURCHASE: Purchase = { claims: [], refused: [] };

export interface Round {
  situation: Situation;
  /** For pods and gangs. */
  plan: Plan;
  whole: WholePlan;
  purchase: Purchase;
  /** Why the plan was not bought. */
  withheld?: string;
}

/** Pods put in a starting claim's spare room become part of it, or the next plan might pack them differently. */
async function fillClaims(
  services: Pick<Services, 'claims'>,
  { ledger, demand, view }: Situation,
  { placements }: Plan,
): Promise<void> {
  const { claims } = services;
  const held = new Map(demand.nodes.map((node) => [node.name, node.pods]));
  const filled = ledger.active.filter((claim) => Object.hasOwn(placements, claim.name));
  await inParallel(filled, PARALLEL_WRITES, ({ name, choice, requests }) => {
    const added = placements[name] ?? {};
    const all = Object.entries(addAmounts(held.get(name) ?? {}, added));
    const pods = Object.fromEntries(all.filter(([shape]) => view.shapes[shape]?.role === 'workload'));
    const isTied = Object.keys(added).some(
      (id) => !view.shapes[id] || view.shapes[id].gang || placementTraits(view.shapes[id]).dependsOnPlace,
    );
    const target = { pods, choice, requests: maxAmounts(requests, requestsOf(pods, view.shapes)) };
    return claims.change(name, (claim) =>
      replan(claim, target, (fallback) => !isTied && fallback.instanceType === choice.instanceType),
    );
  });
}

/** A claim that is still waiting for its launch slot, or for a replay, costs nothing to drop when its pods have gone. */
async function cancelUnneeded(
  services: Services,
  { ledger, demand, parked, view }: Situation,
  { placements }: Plan,
): Promise<void> {
  // While its pods wait, a parked claim is what keeps them out of its pool.
  const isStillParked = ({ name, pods }: Claim): boolean =>
    parked.has(name) && Object.keys(pods).some((id) => view.pending[id] || view.shapes[id]?.placeholder);
  const isUnlaunched = (claim: Claim): boolean =>
    (claim.phase === 'planned' || (claim.phase === 'launching' && parked.has(claim.name))) &&
    (claim.cause === 'pending-pods' || claim.cause === 'buffer');
  const unneeded = ledger.active.filter(
    (claim) =>
      isUnlaunched(claim) &&
      !isStillParked(claim) &&
      totalCount(demand.covered.get(claim.name) ?? {}) === 0 &&
      !Object.hasOwn(placements, claim.name),
  );
  const why: Termination = { reason: 'NoLongerNeeded', message: 'its pods no longer wait for a node' };
  await inParallel(unneeded, PARALLEL_WRITES, ({ name }) => terminateClaim(services, name, why, isUnlaunched));
}

/** A suspect is tried only once everyone who can do without it has been served. */
function planWithProbes(input: PlanInput, probes: readonly PlanPool[]): Plan {
  const planned = plan(input);
  if (planned.nodes.length > 0 || planned.unplaced.length === 0 || probes.length === 0) return planned;
  const pools = input.pools.map((pool) => probes.find(({ name }) => name === pool.name) ?? pool);
  const probing = plan({ ...input, pools });
  return probing.nodes.length > 0 ? probing : planned;
}

/** True when claims were given up, which asks for another plan. */
async function regroupJobs(services: Services, situation: Situation, planned: Plan): Promise<boolean> {
  const claims = claimsToRegroup(planned, { ...situation, active: situation.ledger.active, now: services.clock.now() });
  const why: Termination = { reason: 'Superseded', message: 'its jobs share a cheaper node with those that followed' };
  const ended = await inParallel(claims, PARALLEL_WRITES, ({ name }) => terminateClaim(services, name, why, isBooting));
  return ended.some(Boolean);
}

/** True when claims were given up, which asks for another plan. */
async function leaveSoldOut(services: Services, situation: Situation, planned: Plan): Promise<boolean> {
  const claims = claimsToLeaveSoldOut(planned, { ...situation, active: situation.ledger.active });
  const why: Termination = {
    reason: 'Superseded',
    message: 'its offerings are sold out, and its pods can go elsewhere',
  };
  const ended = await inParallel(claims, PARALLEL_WRITES, ({ name }) =>
    terminateClaim(services, name, why, awaitsCapacity),
  );
  return ended.some(Boolean);
}

function planFor(situation: Situation, planInput: PlanInput, stalls: Stalls, now: number): Plan {
  const input = withLabelTurns(withStalls(planInput, stalls, now), now);
  const planned = totalCount(input.demand) > 0 ? planWithProbes(input, situation.growable.probes) : NO_PLAN;
  const forParked = planned.nodes.length === 0 ? inputForParkedPods(situation, now) : undefined;
  if (!forParked) return planned;
  const { nodes, costPerHour } = plan(forParked);
  return { ...planned, nodes, costPerHour };
}

/** True when the scheduler has just been given up on for some pods, which then need another plan. */
async function noteStalls(services: Services, situation: Situation, planned: Plan, before: Stalls): Promise<boolean> {
  const { planInput: input, demand, view } = situation;
  const counts = Object.fromEntries(Object.entries(view.pending).map(([id, { count }]) => [id, count]));
  // A gang's members rightly wait beside room until all of them have it.
  const single = withoutGangs(counts, view);
  const pending = Object.fromEntries(Object.entries(view.pending).filter(([id]) => single[id]));
  const { stalls, unusedNodes } = reviewStalls(before, { input, demand, plan: planned, pending }, services.clock.now());
  if (stableHash(stalls) !== stableHash(before)) await writeStalls(services, stalls);
  await removeUnusedNodes(services, situation, unusedNodes);
  return unusedNodes.length > 0;
}

/** Plans on the newest cut and buys the result. ConflictError means that the round must be run again. */
export async function planRound(services: Services): Promise<Round | undefined> {
  const situation = await readSituation(services);
  if (!situation) return undefined;
  const { ledger, view, classes, growable, demand } = situation;
  const stalls = await readStalls(services);
  const records = view.gangs?.length ? await readGangRecords(services) : {};
  const facts = { ...situation, active: ledger.active, now: services.clock.now() };
  const whole = planAll(facts, records, (input) => planFor(situation, input, stalls, facts.now));
  const { plan: planned, forPods, buffers } = whole;
  const withBuffers = joined(planned, buffers.plan, view.shapes);
  const round = { situation, plan: planned, whole, purchase: NO_PURCHASE };
  const isObserving = services.options.mode === 'observe';
  if (!isObserving) {
    // The plan would buy the same useless nodes again. Ending their claims asks for another, with their pools held back.
    if (await reviewLaunches(services, situation, withBuffers)) return undefined;
    if (await reviewGangs(services, whole.gangs, records, facts.now)) return planRound(services);
    if (await noteStalls(services, situation, forPods, stalls)) return planRound(services);
    await fillClaims(services, situation, planned);
    await cancelUnneeded(services, situation, withBuffers);
  }
  if (withBuffers.nodes.length === 0) return isObserving ? { ...round, withheld: OBSERVING } : round;

  const withheld = isObserving ? OBSERVING : (await readControls(services)).launchesPaused ? PAUSED : undefined;
  if (!withheld && (await leaveSoldOut(services, situation, forPods))) return planRound(services);
  if (!withheld && (await regroupJobs(services, situation, forPods))) return planRound(services);
  const [pods, nodes] = [totalCount(demand.unmet), withBuffers.nodes.length];
  const fields = { event: 'plan', pendingPods: pods, nodes, costPerHour: withBuffers.costPerHour, withheld };
  services.log.info(fields, `Planned ${nodes} nodes for ${pods} pods`);
  if (withheld) return { ...round, withheld };
  const urgent = ordersFor(planned.nodes, 'pending-pods', view, classes);
  const spare = ordersFor(buffers.plan.nodes, 'buffer', view, classes).map((order) => ({
    ...order,
    reason: `Spare room for a CapacityBuffer. ${order.reason}`,
  }));
  const slots = withoutIdleSlots(ledger.stored.value, ledger.active);
  const orders = [...urgent, ...launchableWithin(BUFFER_QUEUE, spare, urgent, slots, services.clock.now())];
  return { ...round, purchase: await services.purchasing.buy(ledger, orders, growable.limits) };
}
