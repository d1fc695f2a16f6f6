// A move's state machine. Each function looks at a stored move and at what is true now, and names one step, which
// `disrupt-nodes` carries out. Any step can be taken twice.
//
//   buying -> waiting -> evicting -> draining -> finished, or buying again for its next stage
//      '---------'----------'-> undoing -> finished
import { hasTaint, isReady } from '../../api/core/node.ts';
import { TaintKey } from '../../api/labels.ts';
import { MINUTE } from '../../base/time.ts';
import { type Claim, isEnding } from '../claims/claim.ts';
import { vmNameOf } from '../claims/names.ts';
import { totalCount } from '../model/resources.ts';
import { type Block, block, isBlock } from './block.ts';
import { annotationBlock } from './blocks.ts';
import type { SourcePods } from './evictions.ts';
import { type Fleet, isDrained, isLeaving, type ManagedNode } from './fleet.ts';
import {
  isConsolidation,
  type Move,
  type Moves,
  reservationFor,
  sourceNames,
  withoutSetback,
  withSetback,
} from './move.ts';
import { podCountOf } from './pod-blocks.ts';
import { plannedPlacements, recheck } from './recheck.ts';
import { afterStoppingHalfWay, laterAfter, nextStage } from './stages.ts';
import { patienceOf, withoutUnwell, withUnwell } from './unwell.ts';

/** A decision that has not been bought by then is too old to buy. */
const BUYING_TIMEOUT = 2 * MINUTE;
/** Longer than a VM may take to register, so that a broken class is charged to its pool. */
const WAITING_TIMEOUT = 20 * MINUTE;
/** A failed check often passes a moment later, which is worth waiting for once replacements are paid for. */
const DOUBT_PATIENCE = MINUTE;
/** A node that must go stops waiting for its pods once none has been able to go for this long. */
const FORCED_PATIENCE = 2 * MINUTE;
/** Or for this long, while a successor has its node and is starting. */
const STARTING_PATIENCE = 10 * MINUTE;
/** A drain may be blocked for ever, and the room that is kept for its pods must not be paid for that long. */
const DRAIN_PATIENCE = 10 * MINUTE;
/** Time for the census to count a removed node out, and for its pods' new node to be bought. */
const REFILL_WAIT = 5 * MINUTE;

type Consequences = Pick<Moves, 'setbacks' | 'stagingWait' | 'unwell'>;

export type Step =
  | { kind: 'wait' }
  /** Buy `orders`, reserve room, and close the sources. `bought` are replacements that an earlier try paid for. */
  | { kind: 'buy'; orders: Move['orders']; bought: string[] }
  | { kind: 'close'; nodes: string[] }
  | { kind: 'store'; move: Move }
  /** Reserve room for the move's placements, then store it. */
  | { kind: 'confirm'; move: Move }
  /** Read the sources' pods, evict those that may go, and ask `stepAfterEvicting`. */
  | { kind: 'evict' }
  /** Store the move, then give its sources to `delete-vm`. There is no way back. */
  | { kind: 'hand-over'; move: Move }
  | { kind: 'terminate'; claims: string[] }
  | { kind: 'undo'; move: Move; why: Block; consequences: Consequences }
  | { kind: 'reopen' }
  | { kind: 'finish'; unusedClaims: string[]; consequences?: Consequences };

type Undo = Extract<Step, { kind: 'undo' }>;

export interface MoveFacts {
  fleet: Fleet;
  /** The claims that were bought for it and can still be read. */
  replacements: readonly Claim[];
  /** Why nothing may be disrupted now. */
  withheld?: string;
}

const WAIT: Step = { kind: 'wait' };

export function enter(move: Move, phase: Move['phase'], now: number): Move {
  return { ...move, phase, progressAt: now };
}

/** The sources that have not begun to terminate. */
export function stayingSources(move: Move, fleet: Fleet): ManagedNode[] {
  return move.sources.flatMap(({ node }) => fleet.members.get(node) ?? []).filter((member) => !isLeaving(member));
}

/** With `isSetback`, the move has wasted a VM or an eviction, and its pools wait before the next. */
export function undo(move: Move, why: Block, { facts: { state, now } }: Fleet, { isSetback = true } = {}): Undo {
  const isHalfWay = move.stage || (move.later && move.phase === 'evicting');
  const cause = `its last move was undone: ${why.message}`;
  const consequences = {
    stagingWait: isHalfWay ? afterStoppingHalfWay(state, now) : state.stagingWait,
    setbacks: isSetback ? withSetback(state.setbacks, move, cause, now) : state.setbacks,
  };
  return { kind: 'undo', move: enter(move, 'undoing', now), why, consequences };
}

function whileBuying(move: Move, fleet: Fleet): Step {
  const { claims, now } = fleet.facts;
  const isDestination = (claim: Claim): boolean => Object.hasOwn(move.placements, vmNameOf(claim) ?? '');
  const bought = claims.filter(
    (claim) => claim.reservation?.moveId === move.id && claim.replaces && !isDestination(claim) && !isEnding(claim),
  );
  if (bought.length > 0) return { kind: 'buy', orders: [], bought: bought.map(({ name }) => name) };
  if (now - move.progressAt > BUYING_TIMEOUT)
    return undo(move, block('MoveFailed', 'it was not begun in time'), fleet, { isSetback: false });
  const replaces = sourceNames(move);
  const orders = move.orders.map((order) => ({
    ...order,
    replaces,
    reservation: reservationFor(move, order.pods),
  }));
  return { kind: 'buy', orders, bought: [] };
}

function whenInDoubt(move: Move, why: Block, fleet: Fleet): Step {
  const { now } = fleet.facts;
  if (move.replacements.length === 0) return undo(move, why, fleet, { isSetback: false });
  if (move.doubtedAt === undefined) return { kind: 'store', move: { ...move, doubtedAt: now } };
  return now - move.doubtedAt < DOUBT_PATIENCE ? WAIT : undo(move, why, fleet);
}

/** How many pods each of its workloads has before any is evicted. */
function replicasOf(move: Move, { facts: { view } }: Fleet): Move['replicas'] {
  const workloads = move.shapes.flatMap((id) => view.shapes[id]?.workload ?? []);
  return Object.fromEntries(
    workloads.map((workload) => {
      const { ready, unready } = podCountOf(workload, view);
      return [workload, ready + unready];
    }),
  );
}

function whileWaiting(move: Move, { fleet, replacements }: MoveFacts): Step {
  const { now } = fleet.facts;
  const failed = replacements.find(isEnding);
  if (failed || replacements.length < move.replacements.length) {
    const cause = failed?.termination?.message ?? 'its claim is missing';
    return undo(move, block('NoReplacement', `a replacement failed: ${cause}`), fleet);
  }
  const isOpen = (claim: Claim): boolean => {
    const node = fleet.members.get(vmNameOf(claim) ?? '')?.node;
    return node !== undefined && isReady(node) && !hasTaint(node, TaintKey.gate);
  };
  // A buffer keeps the room that it has until its new room is ready.
  const mayClose = ({ holdsBuffer }: ManagedNode): boolean => !holdsBuffer || replacements.every(isOpen);
  const stillOpen = stayingSources(move, fleet).filter(
    (member) => mayClose(member) && !hasTaint(member.node, TaintKey.disrupted),
  );
  if (stillOpen.length > 0 || !replacements.every(isOpen)) {
    if (now - move.progressAt > WAITING_TIMEOUT)
      return undo(move, block('NoReplacement', 'its replacements were not ready in time'), fleet);
    return stillOpen.length > 0 ? { kind: 'close', nodes: stillOpen.map(({ node }) => node.name) } : WAIT;
  }
  const checked = recheck(move, replacements, fleet);
  if (isBlock(checked)) return whenInDoubt(move, checked, fleet);
  const later = laterAfter(move, plannedPlacements(move, replacements), checked.placements);
  const replicas = replicasOf(move, fleet);
  return { kind: 'confirm', move: { ...enter(move, 'evicting', now), ...checked, later, replicas } };
}

function whileEvicting(move: Move, fleet: Fleet): Step {
  if (fleet.facts.now < (move.leaseUntil ?? 0)) return WAIT;
  for (const { node } of stayingSources(move, fleet)) {
    const why = annotationBlock(node);
    if (why) return undo(move, { ...why, message: `${node.name} must stay: ${why.message}` }, fleet);
  }
  return { kind: 'evict' };
}

function isSuccessorStarting(movable: SourcePods['movable'], { facts: { view } }: Fleet): boolean {
  const workloads = new Set<string | undefined>(movable.map(({ shape }) => shape.workload));
  return view.nodes.some(({ unreadyPods = {} }) =>
    Object.keys(unreadyPods).some((id) => workloads.has(view.shapes[id]?.workload)),
  );
}

/** What follows a look at the pods that are still on the sources. Undefined when the move goes on evicting. */
export function stepAfterEvicting(move: Move, left: SourcePods, fleet: Fleet): Step | undefined {
  const { now } = fleet.facts;
  const handOver = (deadline?: number): Step => ({
    kind: 'hand-over',
    move: { ...enter(move, 'draining', now), deadline },
  });
  const { movable, held } = left;
  if (movable.length === 0 && !held && !move.atLimit) return handOver();
  if (held && (isConsolidation(move.reason) || move.deadline === undefined))
    return undo(move, held, fleet, { isSetback: move.reason !== 'Empty' });

  const stalledFor = now - move.progressAt;
  if (move.atLimit && !held) {
    // The other pods have no room until the node has gone. A StatefulSet's takes its own only once the old one has ended.
    const isSeated = movable.length === 0 && !left.isStopping;
    return isSeated || stalledFor >= FORCED_PATIENCE ? handOver(move.deadline) : undefined;
  }
  if (move.deadline !== undefined) {
    // The node's grace period is the most that any of its pods gets.
    const allowed = stayingSources(move, fleet).map(({ claim }) => claim.template.terminationGracePeriod ?? Infinity);
    const longestGrace = Math.min(left.longestGrace, ...allowed);
    const patience = isSuccessorStarting(movable, fleet) ? STARTING_PATIENCE : FORCED_PATIENCE;
    const isStalled = movable.length === 0 || stalledFor >= patience;
    const isOverdue = isStalled && now + longestGrace >= move.deadline;
    return isOverdue ? handOver(Math.max(move.deadline, now + longestGrace)) : undefined;
  }
  return stalledFor < patienceOf(move, fleet.facts.state) ? undefined : giveUpOn(move, movable, fleet);
}

/** The workloads are held back and not the pool, whose other nodes may well go. */
function giveUpOn(move: Move, stuck: SourcePods['movable'], fleet: Fleet): Step {
  const { view, state, now } = fleet.facts;
  const workloads = new Set<string | undefined>(stuck.map(({ shape }) => shape.workload));
  const shapes = move.shapes.filter((id) => workloads.has(view.shapes[id]?.workload));
  const why = block('WorkloadDegraded', `${stuck[0]?.shape.workload} could spare no more pods`);
  const step = undo(move, why, fleet, { isSetback: shapes.length === 0 });
  return { ...step, consequences: { ...step.consequences, unwell: withUnwell(state, shapes, now) } };
}

/** If the scheduler will not do what the planner expects, the same move would otherwise be made for ever. */
function neededAnotherNode(move: Move, { facts: { claims } }: Fleet): boolean {
  const boughtSince = claims.filter(({ cause, createdAt }) => cause === 'pending-pods' && createdAt > move.startedAt);
  return move.shapes.some((id) => boughtSince.some(({ pods }) => Object.hasOwn(pods, id)));
}

function whileDraining(move: Move, fleet: Fleet): Step {
  const { view, state, now } = fleet.facts;
  const staying = stayingSources(move, fleet);
  if (staying.length > 0) return { kind: 'terminate', claims: staying.map(({ claim }) => claim.name) };
  // Its reservations stand in for its pods until a cut shows them on their new nodes.
  if (view.takenAt <= move.progressAt) return WAIT;
  const isDraining = move.sources.some(({ node }) => {
    const member = fleet.members.get(node);
    // A next stage needs the place that it holds in the budget.
    return member && (move.later || !isDrained(member));
  });
  if (isDraining && now - move.progressAt < DRAIN_PATIENCE) return WAIT;

  const isSpoilt = move.reason === 'Underutilized' && neededAnotherNode(move, fleet);
  const next = isSpoilt ? undefined : nextStage(move, fleet);
  if (next) return { kind: 'store', move: next };
  let setbacks = withoutSetback(state.setbacks, move);
  if (isSpoilt) setbacks = withSetback(state.setbacks, move, 'pods of its last move needed another node', now);
  if (move.atLimit) setbacks = withSetback(setbacks, move, 'it is at its limit, and is refilling', now, REFILL_WAIT);
  let { stagingWait } = state;
  if (move.later) stagingWait = afterStoppingHalfWay(state, now);
  else if (move.stage) stagingWait = undefined;
  return {
    kind: 'finish',
    unusedClaims: [],
    consequences: { setbacks, stagingWait, unwell: withoutUnwell(state, move.shapes) },
  };
}

/** The move lasts until a cut shows its sources open, or its nodes could be taken for another on a stale view. */
function whileUndoing(move: Move, { fleet, replacements }: MoveFacts): Step {
  const staying = stayingSources(move, fleet);
  const isClosed = staying.some(({ node, closedAt }) => closedAt === undefined && hasTaint(node, TaintKey.disrupted));
  if (isClosed || fleet.facts.view.takenAt <= move.progressAt) return { kind: 'reopen' };
  // One whose source went anyway, or that has pods by now, is a node like any other.
  const isEmpty = (claim: Claim): boolean => totalCount(fleet.members.get(vmNameOf(claim) ?? '')?.pods ?? {}) === 0;
  const unused = staying.length > 0 ? replacements.filter(isEmpty) : [];
  return { kind: 'finish', unusedClaims: unused.map(({ name }) => name) };
}

export function nextStep(move: Move, facts: MoveFacts): Step {
  const { fleet, withheld } = facts;
  if (move.phase === 'undoing') return whileUndoing(move, facts);
  // A pause may have come between its last step and the termination of its sources.
  const isHandedOver = move.phase === 'draining' && stayingSources(move, fleet).length === 0;
  if (withheld && !isHandedOver) return undo(move, block('Paused', withheld), fleet, { isSetback: false });
  if (move.phase === 'draining') return whileDraining(move, fleet);
  if (move.phase === 'buying') return whileBuying(move, fleet);
  return move.phase === 'waiting' ? whileWaiting(move, facts) : whileEvicting(move, fleet);
}
