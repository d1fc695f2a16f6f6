import { stableHash } from '../../base/hash.ts';
import { remembered } from '../../base/memo.ts';
import { HOUR, MINUTE } from '../../base/time.ts';
import type { InstanceType } from '../catalogue/instance-type.ts';
import { whyClosed } from '../demand/growable-pools.ts';
import { totalCount } from '../model/resources.ts';
import { consolidationReason } from './blocks.ts';
import { bestOf, type Candidate, type Consolidation, TRIALS_TO_COMPARE, takeWithin, trialsOf } from './consolidate.ts';
import { DisruptionPlanner, sourceOf } from './disruption-planner.ts';
import type { Fleet, ManagedNode } from './fleet.ts';
import type { Proposal, Search } from './move.ts';
import { mayStage, stagedTrialsOf } from './stages.ts';

const MAX_EMPTY_NODES = 100;
/** Every destination of every move is gated while any of them evicts, so they are kept few. */
const MAX_MOVES = 6;
/** In the simulator's units. It bounds one decision whatever the size of the cluster or the speed of the machine. */
const WORK_PER_DECISION = 40_000;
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

/** Empty nodes first, then the oldest. As many as may go together, which packs better, and then each alone. */
function renewalsOf(outdated: readonly ManagedNode[], fleet: Fleet): Trial[] {
  const hasPods = ({ pods }: ManagedNode): number => Math.sign(totalCount(pods));
  const ordered = outdated.toSorted((a, b) => hasPods(a) - hasPods(b) || a.claim.createdAt - b.claim.createdAt);
  const alone = ordered.map((member): Trial => ({ renew: [member] }));
  const [first] = ordered;
  const isOneForOne = ({ pool, claim }: ManagedNode): boolean =>
    pool?.spec.replicas !== undefined || claim.cause === 'direct';
  if (!first || isOneForOne(first)) return alone;
  const alike = ordered.filter(
    (member) => member.poolName === first.poolName && member.outdated?.why === first.outdated?.why,
  );
  const sources = alike.filter((member) => !isOneForOne(member)).map((member) => ({ ...sourceOf(member), member }));
  const [, ...others] = takeWithin(sources, (pool) => fleet.allowance(pool, 'Drifted')).map(({ member }) => member);
  return others.length > 0 ? [{ renew: [first, ...others] }, ...alone] : alone;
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
    view.nodes.map(({ name, lastPodEventAt, taints }) => `${name} ${lastPodEventAt} ${taints.length}`).join(),
    [outdated, loose].map((members) => members.map(({ node }) => node.name).join()),
    [...fleet.pools.keys()].map((pool) => [fleet.allowance(pool, 'Underutilized'), fleet.allowance(pool, 'Drifted')]),
    [view.pools.map(({ spec }) => spec), view.overlays, view.daemonSets.map(({ id }) => id), view.rollouts],
    [
      whyClosed(growable),
      growable.headroom,
      growable.pools.map((pool) => [pool.remaining, pool.requirements]),
      offerings,
    ],
    [planInput.demand, planInput.settings, planning, Boolean(launchesPaused), state.moves.map(({ id }) => id)],
    mayStage(state, now),
  ]);
}

/** Tries `order` until the work is spent. Returns what it found, and how many it tried. */
function runTrials(order: readonly Trial[], planner: DisruptionPlanner): { proposal?: Proposal; tried: number } {
  const found: Consolidation[] = [];
  let tried = 0;
  for (const trial of order) {
    if (planner.work >= WORK_PER_DECISION || (found.length > 0 && tried >= TRIALS_TO_COMPARE)) break;
    tried++;
    const outcome = 'renew' in trial ? planner.renew(trial.renew) : planner.consolidate(trial.consolidate);
    if (typeof outcome === 'string') continue;
    if ('reason' in outcome) return { proposal: outcome, tried };
    found.push(outcome);
  }
  const best = bestOf(found);
  return { proposal: best && planner.proposeConsolidation(best), tried };
}

/** The next move, if any. A search that one decision cannot finish goes on in the next, from its stored cursor. */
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
  const fingerprint = fingerprintOf(fleet, outdated, loose);
  const last = state.search;
  const isSame = last?.fingerprint === fingerprint;
  if (last?.left === 0 && (isSame || now < last.at + REST)) return {};

  const candidates = loose.map((member) => planner.candidate(member));
  const atOnce = trialsOf(candidates, (pool) => fleet.allowance(pool, 'Underutilized'));
  const sets = [...atOnce, ...stagedTrialsOf(candidates, fleet)];
  const trials = [...renewalsOf(outdated, fleet), ...sets.map((consolidate) => ({ consolidate }))];
  // While the cluster changes, every other search starts again at the likeliest, and the rest go on down the list.
  const restarts = !isSame && (!last?.left || Math.floor(now / REST) % 2 === 0);
  const cursor = (last?.left ? last.cursor : 0) % trials.length;
  const start = restarts ? 0 : cursor;
  const untried = isSame ? last.left : trials.length;
  const { proposal, tried } = runTrials([...trials.slice(start), ...trials.slice(0, start)].slice(0, untried), planner);
  if (proposal) return { proposal, search: { fingerprint: '', at: now, cursor: 0, left: trials.length } };
  const resumes = restarts && cursor > tried;
  const left = resumes ? trials.length : Math.max(0, Math.min(untried, trials.length) - tried);
  return { search: { fingerprint, at: now, cursor: resumes ? cursor : start + tried, left } };
}
