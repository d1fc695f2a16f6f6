// All of a gang's nodes or none, in one zone where one has them all.
import { Label, ZONELESS } from '../../../api/labels.ts';
import { type OrRefusal, refuse } from '../../../base/refusal.ts';
import { MINUTE, toTimestamp } from '../../../base/time.ts';
import { type ShapeCounts, totalCount } from '../../model/resources.ts';
import { nodeLabelOf } from '../../model/rules.ts';
import { plan } from '../../planner/plan.ts';
import type { Plan, PlanInput } from '../../planner/types.ts';
import { type GangDemand, isBooked } from './gang-demand.ts';
import type { GangRecord } from './gang-records.ts';
import { charged, NO_PLAN, placedCount } from './stages.ts';

/** From its first VM. Deleting takes a few minutes more, and no part is to be billed for over 20 without the rest. */
const ASSEMBLY_TIME = 15 * MINUTE;
/** Twice the longest that kube-scheduler leaves a pod untried. */
const SCHEDULER_PATIENCE = 10 * MINUTE;

export interface GangOutcome extends GangDemand {
  /**
   * `ready`: open nodes have room for it. `starting`: they will have. `waiting`: it gets nothing now. `released`: what
   * was bought for it is to go. `queued`: it was not looked at.
   */
  state: 'ready' | 'starting' | 'waiting' | 'released' | 'queued';
  plan: Plan;
  /** Why it is waiting, or released. */
  why?: string;
  /** Where all of its room is, if that is one zone. */
  zone?: string;
}

interface GangFacts {
  /** The nodes and claims that take pods now, by name. */
  open: ReadonlySet<string>;
  /** The zone of each node and claim. */
  zones: ReadonlyMap<string, string | undefined>;
  record?: GangRecord;
  now: number;
}

export function without(demand: GangDemand, state: 'waiting' | 'released' | 'queued', why: string): GangOutcome {
  const { gang, unmet } = demand;
  const reason = `${gang.title} gets all its nodes or none, and ${why}`;
  const unplaced = Object.entries(unmet).map(([shape, count]) => ({ shape, count, reason }));
  return { ...demand, state, why, plan: { ...NO_PLAN, unplaced } };
}

function giveUp(demand: GangDemand, why: string): GangOutcome {
  return without(demand, demand.own.length > 0 ? 'released' : 'waiting', why);
}

function planIn(zone: string, input: PlanInput, demand: ShapeCounts): Plan {
  const requirement = { key: Label.zone, operator: 'In' as const, values: [zone] };
  return plan({
    ...input,
    demand,
    pools: input.pools.map((pool) => ({ ...pool, requirements: [...pool.requirements, requirement] })),
    nodes: input.nodes.map((node) =>
      nodeLabelOf(node.labels, Label.zone) === zone ? node : { ...node, closed: true },
    ),
  });
}

function zonesOf({ pools }: PlanInput): string[] {
  const zones = new Set<string>();
  for (const { instanceTypes } of pools)
    for (const { offerings } of instanceTypes) for (const { zone } of offerings) zones.add(zone);
  // Azure may put such VMs anywhere in the region.
  zones.delete(ZONELESS);
  return [...zones].sort();
}

/** The cheapest plan within one zone that places at least so many. */
function inBestZone(input: PlanInput, demand: ShapeCounts, least: number, zones = zonesOf(input)): Plan | undefined {
  const weightOf = ({ nodes }: Plan): number =>
    Math.min(
      ...nodes.map(({ pool }) => input.pools.find(({ name }) => name === pool)?.weight ?? 0),
      Number.MAX_SAFE_INTEGER,
    );
  return zones
    .map((zone) => planIn(zone, input, demand))
    .filter((each) => placedCount(each) >= least)
    .sort((a, b) => weightOf(b) - weightOf(a) || a.costPerHour - b.costPerHour)[0];
}

/** Whether another zone could hold the whole gang, once what was bought for it has gone. */
function fitsElsewhere({ gang, own }: GangDemand, zone: string, input: PlanInput): boolean {
  const others = zonesOf(input).filter((each) => each !== zone);
  return inBestZone(charged(input, own, -1), gang.pods, gang.needed, others) !== undefined;
}

function asksForZones(pods: ShapeCounts, { shapes }: PlanInput): boolean {
  const rules = Object.keys(pods).flatMap((id) => [...(shapes[id]?.spread ?? []), ...(shapes[id]?.antiAffinity ?? [])]);
  return rules.some(({ topologyKey }) => topologyKey === Label.zone);
}

function ifEnough({ gang, missing }: GangDemand, attempt: Plan): OrRefusal<Plan> {
  if (placedCount(attempt) >= missing) return { value: attempt };
  const placed = gang.needed - missing + placedCount(attempt);
  const message = `there is room for only ${placed} of the ${gang.needed} pods that it needs: ${attempt.unplaced[0]?.reason}`;
  return refuse('TooLittleRoom', message);
}

/** The plan for the pods that it lacks. */
function complete(demand: GangDemand, input: PlanInput): OrRefusal<Plan> {
  const { unmet, missing, own } = demand;
  if (totalCount(unmet) === 0) return { value: NO_PLAN };
  const anywhere = plan({ ...input, demand: unmet });
  if (asksForZones(unmet, input)) return ifEnough(demand, anywhere);
  const most = Math.max(missing, placedCount(anywhere));
  const [zone, ...otherZones] = new Set(own.map(({ choice }) => choice.zone));
  if (zone !== undefined && otherZones.length === 0) {
    const beside = planIn(zone, input, unmet);
    if (placedCount(beside) >= most) return { value: beside };
    if (placedCount(beside) < missing && fitsElsewhere(demand, zone, input))
      return refuse('ZoneExhausted', `zone ${zone} cannot supply the rest, so it moves to another as a whole`);
  }
  const choosesZone = own.length === 0 && anywhere.nodes.length > 0 && placedCount(anywhere) >= missing;
  return ifEnough(demand, (choosesZone && inBestZone(input, unmet, most)) || anywhere);
}

function assess(demand: GangDemand, planned: Plan, { open, zones }: GangFacts): GangOutcome {
  const places = [...demand.coveredBy, ...Object.keys(planned.placements)];
  const isReady = planned.nodes.length === 0 && places.every((name) => open.has(name));
  const [zone, ...otherZones] = new Set(places.map((name) => zones.get(name)));
  const nodes = planned.nodes.map((node) => ({ ...node, gang: demand.gang.title }));
  return {
    ...demand,
    state: isReady ? 'ready' : 'starting',
    plan: { ...planned, nodes },
    zone: otherZones.length === 0 ? zone : undefined,
  };
}

/** A request that is provisioned, or that only checks, gets the room that there is and nothing more. */
function withinExistingRoom(demand: GangDemand, input: PlanInput, facts: GangFacts): GangOutcome {
  const nodes = input.nodes.map((node) => (facts.open.has(node.name) ? node : { ...node, closed: true }));
  const found = totalCount(demand.unmet) > 0 ? plan({ ...input, nodes, pools: [], demand: demand.unmet }) : NO_PLAN;
  if (isBooked(demand.gang) || found.unplaced.length === 0) return assess(demand, { ...found, unplaced: [] }, facts);
  return without(
    demand,
    'waiting',
    `the nodes that are ready have room for only ${placedCount(found)} of its ${demand.gang.needed} pods`,
  );
}

export function planGang(demand: GangDemand, input: PlanInput, facts: GangFacts): GangOutcome {
  const { gang, own } = demand;
  const { record, now } = facts;
  if (isBooked(gang)) return withinExistingRoom(demand, input, facts);
  const isOverdue = now - Math.min(now, ...own.map(({ attempt }) => attempt?.requestedAt ?? now)) >= ASSEMBLY_TIME;
  // A member may be missing only for the moment that it takes to make it again.
  if (gang.problem) return without(demand, isOverdue ? 'released' : 'waiting', gang.problem.message);
  if (gang.request && now >= gang.request.validUntil) return giveUp(demand, 'its time has run out');
  if (gang.request?.onlyChecks) return withinExistingRoom(demand, input, facts);

  const { pausedUntil = 0, readySince = now } = record ?? {};
  const isPaused = now < pausedUntil;
  const { value: planned, refusal } = complete(demand, isPaused ? { ...input, pools: [] } : input);
  if (refusal && isPaused)
    return giveUp(demand, `it is tried again at ${toTimestamp(pausedUntil)}. Last time, ${record?.why}`);
  if (refusal) return giveUp(demand, refusal.message);
  const outcome = assess(demand, planned, facts);
  if (own.length === 0) return outcome;
  if (outcome.state === 'ready') {
    const isIgnored = now - readySince >= SCHEDULER_PATIENCE;
    return isIgnored
      ? giveUp(demand, `its scheduler did not start it in ${SCHEDULER_PATIENCE / MINUTE} minutes, though it had room`)
      : outcome;
  }
  return !isOverdue ? outcome : giveUp(demand, `its nodes were not all ready in ${ASSEMBLY_TIME / MINUTE} minutes`);
}
