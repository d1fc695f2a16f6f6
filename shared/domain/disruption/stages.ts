import { DAY, MINUTE } from '../../base/time.ts';
import { placementTraits } from '../model/placement-traits.ts';
import { amountsBeyond, totalCount } from '../model/resources.ts';
import { type Candidate, trialsOf } from './consolidate.ts';
import { type Fleet, isLeaving } from './fleet.ts';
import { type Move, type Moves, newMove, type Proposal } from './move.ts';

const MOST_STAGED_NODES = 4;
const FIRST_WAIT = 10 * MINUTE;
const LONGEST_WAIT = 30 * DAY;

type Allowance = (pool: string) => number;

export function mayStage({ moves, stagingWait }: Moves, now: number): boolean {
  return moves.length === 0 && now >= (stagingWait?.until ?? 0);
}

/** The sets that only stages can take. */
export function stagedTrialsOf(candidates: readonly Candidate[], fleet: Fleet): Candidate[][] {
  const { state, view, now } = fleet.facts;
  if (!mayStage(state, now)) return [];
  const allowance: Allowance = (pool) => fleet.allowance(pool, 'Underutilized');
  // A plan sees only the end, and between stages a rule about other nodes could hold a pod back.
  const isSafe = (id: string): boolean =>
    view.shapes[id] !== undefined && !placementTraits(view.shapes[id]).looksBeyondItsNode;
  const eligible = candidates.filter(
    ({ pool, pods }) => allowance(pool) < MOST_STAGED_NODES && Object.keys(pods).every(isSafe),
  );
  return trialsOf(eligible, () => MOST_STAGED_NODES).filter(
    (set) => set.length <= MOST_STAGED_NODES && firstStageOf(set, allowance).length < set.length,
  );
}

function firstStageOf<T extends { pool: string }>(sources: readonly T[], allowance: Allowance): T[] {
  return sources.filter(
    ({ pool }, at) => sources.slice(0, at).filter((earlier) => earlier.pool === pool).length < allowance(pool),
  );
}

/** Leaves for later the sources that the budgets do not allow now. */
export function inStages(proposal: Proposal, allowance: Allowance): Proposal {
  const sources = firstStageOf(proposal.sources, allowance);
  const waiting = proposal.sources.filter((source) => !sources.includes(source));
  if (waiting.length === 0) return proposal;
  return { ...proposal, sources, later: { sources: waiting, placements: {} } };
}

/** What is `planned` and not `taken` by this stage is for the next. */
export function laterAfter(move: Move, planned: Move['placements'], taken: Move['placements']): Move['later'] {
  const left = Object.entries(planned).map(([node, pods]) => [node, amountsBeyond(pods, taken[node] ?? {})] as const);
  return (
    move.later && { ...move.later, placements: Object.fromEntries(left.filter(([, pods]) => totalCount(pods) > 0)) }
  );
}

/** The move that follows a finished one. Undefined when nothing is left, or the budgets allow none of it. */
export function nextStage(move: Move, fleet: Fleet): Move | undefined {
  const { id, reason, message, shapes, saving, later, stage = 1 } = move;
  const others = fleet.facts.state.moves.filter((other) => other.id !== id);
  const sources = (later?.sources ?? []).filter(({ node }) => {
    const member = fleet.members.get(node);
    return member && !isLeaving(member);
  });
  const rest = { reason, message, shapes, saving, sources, orders: [], placements: later?.placements ?? {} };
  const next = inStages(rest, (pool) => fleet.allowanceBeside(others, pool, reason));
  return next.sources.length > 0 ? { ...newMove(next, id, fleet.facts.now), stage: stage + 1 } : undefined;
}

/** Stages that stop half-way may have raised the bill, so each time in a row the next attempt waits twice as long. */
export function afterStoppingHalfWay({ stagingWait }: Moves, now: number): Moves['stagingWait'] {
  const count = stagingWait?.count ?? 0;
  return { count: count + 1, until: now + Math.min(LONGEST_WAIT, FIRST_WAIT * 2 ** count) };
}
