// Disruption decides which nodes go, and how their pods are moved. `decide` proposes the next move from the nodes that
// `blocks.ts` leaves free, `next-step.ts` takes a move through its phases, and `evictions.ts` paces its pods.
import type { Taint } from '../../api/core/meta.ts';
import { stableHash } from '../../base/hash.ts';
import { remembered } from '../../base/memo.ts';
import { HOUR, MINUTE } from '../../base/time.ts';
import type { InstanceType } from '../catalogue/instance-type.ts';
import { whyClosed } from '../demand/growable-pools.ts';
import { totalCount } from '../model/resources.ts';
import { type Block, isBlock } from './block.ts';
import { consolidationReason } from './blocks.ts';
import { bestOf, type Candidate, type Consolidation, TRIALS_TO_COMPARE, takeWithin, trialsOf } from './consolidate.ts';
import { DisruptionPlanner, sourceOf } from './disruption-planner.ts';
import type { Fleet, ManagedNode } from './fleet.ts';
import type { Proposal, Search } from './move.ts';
import { awaitsSibling } from './pod-blocks.ts';
import { mayStage, stagedTrialsOf } from './stages.ts';

const MAX_EMPTY_NODES = 100;
/** One Cosmos item holds them all, and one invocation evicts for them all. */
const MAX_MOVES = 20;
/** In the simulator's units. It bounds one decision whatever the speed of the machine. */
const WORK_PER_DECISION = 40_000;
/** Each decision first looks at every node, so a large cluster gets longer ones, and not many more of them. */
const WORK_PER_NODE = 40;
/** After a search has found nothing, a cluster that keeps changing is searched no more often than this. */
const REST = MINUTE;
/** The fingerprint leaves out what seldom changes, such as labels, so it lapses. */
const FINGERPRINT_LIFETIME = 6 * HOUR;

export interface Decision {
  proposal?: Proposal;
  /** Present when a search ran. */
  search?: Search;
}

type Trial = { renew: [ManagedNode, ...ManagedNode[]] } | { consolidate: Candidate[] };

function emptyNodes(free: readonly ManagedNode[], fleet: Fleet): ManagedNode[] {
  const taken = new Map<string, number>();
  return free
    .toSorted((first, second) => (second.price ?? 0) - (first.price ?? 0))
    .filter(({ poolName }) => {
      taken.set(poolName, (taken.get(poolName) ?? 0) + 1);
      return (taken.get(poolName) ?? 0) <= fleet.allowance(poolName, 'Empty');
    })
    .slice(0, MAX_EMPTY_NODES);
}

/** Closed nodes first, then empty ones, then the oldest. As many as may go together, which packs better, and then each alone. */
function renewalsOf(outdated: readonly ManagedNode[], fleet: Fleet): Trial[] {
  // A move of one of these may stall and be undone. If it always came first, its pool would never rotate.
  const doubtful = new Set(outdated.filter(({ node, closedAt }) => !closedAt && awaitsSibling(node, fleet.facts.view)));
  const rankOf = (member: ManagedNode): number =>
    member.closedAt ? -1 : Math.sign(totalCount(member.pods)) + Number(doubtful.has(member));
  const ordered = outdated.toSorted((a, b) => rankOf(a) - rankOf(b) || a.claim.createdAt - b.claim.createdAt);
  const alone = ordered.map((member): Trial => ({ renew: [member] }));
  const [first] = ordered;
  const isOneForOne = ({ pool, claim }: ManagedNode): boolean =>
    pool?.spec.replicas !== undefined || claim.cause === 'direct';
  if (!first || isOneForOne(first)) return alone;
  const kindOf = ({ poolName, outdated, claim }: ManagedNode): string =>
    `${poolName} ${outdated?.why} ${claim.template.terminationGracePeriod}`;
  const alike = ordered.filter(
    (member) =>
      kindOf(member) === kindOf(first) && !isOneForOne(member) && doubtful.has(member) === doubtful.has(first),
  );
  const sources = alike.map((member) => ({ ...sourceOf(member), member }));
  const [, ...others] = takeWithin(sources, (pool) => fleet.allowance(pool, 'Drifted')).map(({ member }) => member);
  return others.length > 0 ? [{ renew: [first, ...others] }, ...alone] : alone;
}

function isBarring({ effect }: Taint): boolean {
  return effect !== 'PreferNoSchedule';
}

const offeringHashes = new WeakMap<readonly InstanceType[], string>();

function fingerprintOf(fleet: Fleet, outdated: readonly ManagedNode[], loose: readonly ManagedNode[]): string {
  const { view, classes, growable, planInput, state, planning, launchesPaused, now } = fleet.facts;
  const offerings = [...classes.values()].map(({ instanceTypes }) =>
    remembered(offeringHashes, instanceTypes, () =>
      stableHash(instanceTypes.map((type) => type.offerings.map((each) => each.unavailable ?? each.price).join())),
    ),
  );
  return stableHash([
    Math.floor(now / FINGERPRINT_LIFETIME),
    view.nodes
      .map(({ name, pods, taints }) => `${name} ${JSON.stringify(pods)} ${taints.filter(isBarring).length}`)
      .join(),
    [outdated, loose].map((members) => members.map(({ node }) => node.name).join()),
    [...fleet.pools.keys()].map((pool) => [fleet.allowance(pool, 'Underutilized'), fleet.allowance(pool, 'Drifted')]),
    [view.pools.map(({ spec }) => spec), view.overlays, view.daemonSets.map(({ id }) => id), view.rollouts],
    [whyClosed(growable), growable.headroom, growable.pools.map((pool) => [pool.remaining, pool.requirements])],
    [planInput.demand, planInput.settings, planning, Boolean(launchesPaused), state.moves.map(({ id }) => id)],
    [view.buffers, view.commitments, fleet.prepaid?.balances.map(({ left }) => left.toFixed(6))],
    [offerings, mayStage(state, now), [...fleet.facts.demand.covered.keys()]],
  ]);
}

interface Findings {
  proposal?: Proposal;
  tried: number;
  /** When the first move that was not yet worth making will be. */
  worthAt: number;
}

/** Tries `order` until the work is spent. */
function runTrials(order: readonly Trial[], planner: DisruptionPlanner): Findings {
  const outcomes: (Consolidation | Block)[] = [];
  const mostWork = Math.max(WORK_PER_DECISION, WORK_PER_NODE * planner.fleet.members.size);
  let tried = 0;
  for (const trial of order) {
    if (planner.work >= mostWork || (tried >= TRIALS_TO_COMPARE && !outcomes.every(isBlock))) break;
    tried++;
    if ('consolidate' in trial) {
      outcomes.push(planner.screenAndConsolidate(trial.consolidate));
      continue;
    }
    const renewal = planner.renew(trial.renew);
    if (!isBlock(renewal)) return { proposal: renewal, tried, worthAt: Infinity };
  }
  const best = bestOf(outcomes, planner.fleet.facts.planning);
  const worthAt = Math.min(...outcomes.filter(isBlock).map(({ until = Infinity }) => until));
  return { proposal: best && planner.proposeConsolidation(best), tried, worthAt };
}

/** A search that one decision cannot finish goes on in the next, from its stored cursor. */
function search(
  trials: readonly Trial[],
  last: Search | undefined,
  fingerprint: string,
  planner: DisruptionPlanner,
): Decision {
  const { now } = planner.fleet.facts;
  const unfinished = last?.left ? last : undefined;
  const sameSearch = unfinished?.fingerprint === fingerprint ? unfinished : undefined;
  const cursor = (unfinished?.cursor ?? 0) % trials.length;
  // While the cluster keeps changing, the likeliest trials and the rest of the list take turns, a minute each.
  const goesOn = sameSearch || Math.floor(now / REST) % 2 === 1;
  const start = goesOn ? cursor : 0;
  const untried = Math.min(sameSearch?.left ?? Infinity, trials.length);
  const order = [...trials.slice(start), ...trials.slice(0, start)].slice(0, untried);

  const { proposal, tried, worthAt } = runTrials(order, planner);
  if (proposal) return { proposal, search: { fingerprint: '', at: now, cursor: 0, left: trials.length } };
  const soonest = Math.min(worthAt, sameSearch?.worthAt ?? Infinity);
  const common = { fingerprint, at: now, worthAt: Number.isFinite(soonest) ? soonest : undefined };
  if (!goesOn && cursor > tried) return { search: { ...common, cursor, left: trials.length } };
  return { search: { ...common, cursor: start + tried, left: untried - tried } };
}

/** The next move, if any: empty nodes first, then outdated ones, then savings. */
export function decide(fleet: Fleet): Decision {
  const { state, now } = fleet.facts;
  const planner = new DisruptionPlanner(fleet);
  const members = [...fleet.members.values()];
  const free = members.filter((member) => planner.blocks(member, consolidationReason(member)).length === 0);
  const empty = emptyNodes(
    free.filter((member) => consolidationReason(member) === 'Empty'),
    fleet,
  );
  if (empty.length > 0) return { proposal: planner.removeEmpty(empty) };
  if (state.moves.filter(({ phase, reason }) => phase !== 'draining' && reason !== 'Empty').length >= MAX_MOVES)
    return {};

  const outdated = members.filter((each) => each.outdated && planner.blocks(each, each.outdated.reason).length === 0);
  const loose = free.filter((member) => consolidationReason(member) === 'Underutilized');
  if (outdated.length + loose.length === 0) return {};
  const last = state.search;
  if (last?.left === 0 && now < last.at + REST) return {};
  const fingerprint = fingerprintOf(fleet, outdated, loose);
  if (last?.left === 0 && last.fingerprint === fingerprint && now < (last.worthAt ?? Infinity)) return {};

  const candidates = loose.map((member) => planner.candidate(member));
  const atOnce = trialsOf(candidates, (pool) => fleet.allowance(pool, 'Underutilized'));
  const sets = [...atOnce, ...stagedTrialsOf(candidates, fleet)];
  const trials = [...renewalsOf(outdated, fleet), ...sets.map((consolidate) => ({ consolidate }))];
  return search(trials, last, fingerprint, planner);
}
