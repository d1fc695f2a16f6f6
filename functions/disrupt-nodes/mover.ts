import { hasTaint, isReady } from '../../shared/api/core/node.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { TaintKey } from '../../shared/api/labels.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { type Claim, isEnding } from '../../shared/domain/claims/claim.ts';
import { vmNameOf } from '../../shared/domain/claims/names.ts';
import type { Termination } from '../../shared/domain/claims/termination.ts';
import { protectionBlock } from '../../shared/domain/disruption/blocks.ts';
import { type Fleet, isLeaving, type ManagedNode } from '../../shared/domain/disruption/fleet.ts';
import {
  type Move,
  type Moves,
  sourceNames,
  withoutSetback,
  withSetback,
} from '../../shared/domain/disruption/move.ts';
import { plannedPlacements, recheck } from '../../shared/domain/disruption/recheck.ts';
import { afterStoppingHalfWay, laterAfter, nextStage } from '../../shared/domain/disruption/stages.ts';
import { totalCount } from '../../shared/domain/model/resources.ts';
import { terminateClaim } from '../../shared/lifecycle/terminate.ts';
import type { Services } from '../../shared/services/services.ts';
import { belongsTo, reserveRoom, taintNodes, untaintNodes } from './holds.ts';
import { type DisruptionRun, PARALLEL_CALLS } from './run.ts';
import { nextTransfers, ROUND_TIME, steer } from './steer.ts';

/** A decision that has not been bought by then is too old to buy. */
const BUYING_TIMEOUT = 2 * MINUTE;
/** Longer than a VM may take to register, so that a broken class is charged to its pool. */
const WAITING_TIMEOUT = 20 * MINUTE;
/** A failed check often passes a moment later, which is worth waiting for once replacements are paid for. */
const DOUBT_PATIENCE = MINUTE;
/** With no eviction for this long, the pods that are left are for `delete-vm`. */
const EVICTION_PATIENCE = 3 * MINUTE;
/** A drain may be blocked for ever, and the room that is kept for its pods must not be paid for that long. */
const DRAIN_PATIENCE = 10 * MINUTE;

/** Takes moves to their next step. Each step is stored before the next begins, and each can be taken twice. */
export class Mover {
  readonly #run: DisruptionRun;
  readonly #services: Services;
  readonly #fleet: Fleet;

  constructor(run: DisruptionRun) {
    this.#run = run;
    this.#services = run.services;
    this.#fleet = run.fleet;
  }

  advance(move: Move): Promise<void> {
    const { withheld } = this.#run;
    if (move.phase === 'undoing') return this.#finishUndoing(move);
    if (move.phase === 'draining') return this.#finishDraining(move);
    if (withheld) return this.#undo(move, withheld, { isSetback: false });
    if (move.phase === 'buying') return this.#buy(move);
    return move.phase === 'waiting' ? this.#confirm(move) : this.#evict(move);
  }

  async #buy(move: Move): Promise<void> {
    const { purchasing, ledger } = this.#run;
    let bought = ledger.active.filter(
      (claim) =>
        claim.cause === 'replacement' &&
        belongsTo(claim, move) &&
        !isEnding(claim) &&
        !Object.hasOwn(move.placements, vmNameOf(claim) ?? ''),
    );
    if (bought.length === 0 && this.#age(move) > BUYING_TIMEOUT)
      return this.#undo(move, 'it was not begun in time', { isSetback: false });
    if (bought.length === 0 && move.orders.length > 0) {
      const { claims, refused } = await purchasing.buy(ledger, move.orders, this.#fleet.facts.growable.limits, {
        allOrNothing: true,
      });
      if (refused[0]) return this.#undo(move, `its replacements would break ${refused[0].limit}`);
      bought = claims;
    }
    await reserveRoom(this.#services, move, this.#fleet);
    const waiting = await this.#enter(move, 'waiting', { orders: [], replacements: bought.map(({ name }) => name) });
    await taintNodes(this.#services, sourceNames(move));
    if (bought.length > 0) await this.#tell(waiting, 'Normal', 'DisruptionLaunching', `Joiner will ${move.message}`);
  }

  async #confirm(move: Move): Promise<void> {
    const replacements = await this.#replacementsOf(move);
    const failed = replacements.find(isEnding);
    if (failed || replacements.length < move.replacements.length) {
      return this.#undo(move, `a replacement failed: ${failed?.termination?.message ?? 'its claim is missing'}`);
    }
    const untainted = this.#staying(move).filter(({ node }) => !hasTaint(node, TaintKey.disrupted));
    const isOpen = (claim: Claim): boolean => {
      const node = this.#fleet.members.get(vmNameOf(claim) ?? '')?.node;
      return node !== undefined && isReady(node) && !hasTaint(node, TaintKey.gate);
    };
    if (untainted.length > 0 || !replacements.every(isOpen)) {
      if (this.#age(move) > WAITING_TIMEOUT) return this.#undo(move, 'its replacements were not ready in time');
      return taintNodes(
        this.#services,
        untainted.map(({ node }) => node.name),
      );
    }
    const placements = recheck(move, replacements, this.#fleet);
    if (typeof placements === 'string') return this.#doubt(move, placements);
    if (move.shapes.length === 0) return this.#handOver(move);
    if (JSON.stringify(placements) !== JSON.stringify(move.placements))
      await reserveRoom(this.#services, { ...move, placements }, this.#fleet);
    const later = laterAfter(move, plannedPlacements(move, replacements), placements);
    return this.#evict(await this.#enter(move, 'evicting', { placements, later }));
  }

  async #doubt(move: Move, why: string): Promise<void> {
    const now = this.#services.clock.now();
    if (move.replacements.length === 0) return this.#undo(move, why, { isSetback: move.reason !== 'Empty' });
    if (move.doubtedAt === undefined) await this.#store({ ...move, doubtedAt: now });
    else if (now - move.doubtedAt >= DOUBT_PATIENCE) await this.#undo(move, why);
  }

  async #evict(move: Move): Promise<void> {
    const { clock } = this.#services;
    if (clock.now() < (move.leaseUntil ?? 0)) return;
    for (const member of this.#staying(move)) {
      const block = protectionBlock(member, move.reason, this.#fleet);
      if (block) return this.#undo(move, `${member.node.name} must stay: ${block}`);
    }
    const { transfers, left } = await nextTransfers(this.#services, move, this.#fleet);
    if (left === 0 || this.#age(move) > EVICTION_PATIENCE) return this.#handOver(move);
    if (transfers.length === 0) return;
    await this.#store({ ...move, leaseUntil: clock.now() + ROUND_TIME });
    const placements = await steer(this.#services, { move, moves: this.#run.book.state.moves, transfers }, this.#fleet);
    const countOf = (all: Move['placements']): number =>
      Object.values(all).reduce((sum, pods) => sum + totalCount(pods), 0);
    const evicted = countOf(move.placements) - countOf(placements);
    const next = {
      ...move,
      placements,
      leaseUntil: undefined,
      progressAt: evicted > 0 ? clock.now() : move.progressAt,
    };
    await (evicted === left ? this.#handOver(next) : this.#store(next));
  }

  /** From here there is no way back. */
  async #handOver(move: Move): Promise<void> {
    await this.#terminate(await this.#enter(move, 'draining'));
  }

  async #terminate(move: Move): Promise<void> {
    const why = { reason: move.reason, message: `${move.reason}: ${move.message}` };
    await inParallel(this.#staying(move), PARALLEL_CALLS, ({ claim }) =>
      terminateClaim(this.#services, claim.name, why),
    );
  }

  async #finishDraining(move: Move): Promise<void> {
    if (this.#staying(move).length > 0) return this.#terminate(move);
    if (sourceNames(move).some((name) => this.#fleet.members.has(name)) && this.#age(move) < DRAIN_PATIENCE) return;
    const { book, ledger } = this.#run;
    const { view, now } = this.#fleet.facts;
    const boughtSince = ledger.active.filter(
      ({ cause, createdAt }) => cause === 'pending-pods' && createdAt > move.startedAt,
    );
    // If the scheduler will not do what the planner expects, the same move would otherwise be made for ever.
    const isSpoilt =
      move.reason === 'Underutilized' &&
      move.shapes.some(
        (id) => Object.hasOwn(view.pending, id) || boughtSince.some(({ pods }) => Object.hasOwn(pods, id)),
      );
    const { setbacks, moves, stagingWait } = book.state;
    const others = moves.filter(({ id }) => id !== move.id);
    const next = isSpoilt ? undefined : nextStage(move, others, this.#fleet);
    if (next) return this.#store(next);
    const waitAfterLastStage = move.stage ? undefined : stagingWait;
    await this.#remove(move, {
      stagingWait: move.later ? afterStoppingHalfWay(book.state, now) : waitAfterLastStage,
      setbacks: isSpoilt
        ? withSetback(setbacks, move, 'pods of its last move needed another node', now)
        : withoutSetback(setbacks, move),
    });
  }

  async #undo(move: Move, why: string, { isSetback = true } = {}): Promise<void> {
    const { clock, log } = this.#services;
    const at = clock.now();
    const { state } = this.#run.book;
    const { setbacks } = state;
    const isHalfWay = move.stage || (move.later && move.phase === 'evicting');
    const message = `Will not ${move.message} after all: ${why}`;
    await this.#store(
      { ...move, phase: 'undoing', progressAt: at },
      {
        lastDecision: { at, message },
        stagingWait: isHalfWay ? afterStoppingHalfWay(state, at) : state.stagingWait,
        setbacks: isSetback ? withSetback(setbacks, move, `its last move was undone: ${why}`, at) : setbacks,
      },
    );
    log.info({ event: 'disruption', move: move.id, reason: move.reason, outcome: 'undone' }, message);
    await untaintNodes(this.#services, move.sources);
    await this.#tell(move, 'Warning', 'DisruptionBlocked', message);
  }

  /** The replacements stay until a cut shows the taints gone, or `plan-nodes` would buy them again. */
  async #finishUndoing(move: Move): Promise<void> {
    const isTainted = this.#staying(move).some(({ node }) => hasTaint(node, TaintKey.disrupted));
    if (isTainted || this.#fleet.facts.view.takenAt <= move.progressAt)
      return untaintNodes(this.#services, move.sources);
    const why: Termination = { reason: 'NoLongerNeeded', message: 'the move that it was bought for was undone' };
    // One whose source went anyway, or that has pods by now, is a node like any other.
    const unused = (await this.#replacementsOf(move)).filter(
      (claim) =>
        this.#staying(move).length > 0 && totalCount(this.#fleet.members.get(vmNameOf(claim) ?? '')?.pods ?? {}) === 0,
    );
    await inParallel(unused, PARALLEL_CALLS, ({ name }) => terminateClaim(this.#services, name, why));
    await this.#remove(move);
  }

  #staying(move: Move): ManagedNode[] {
    return move.sources
      .flatMap(({ node }) => this.#fleet.members.get(node) ?? [])
      .filter((member) => !isLeaving(member));
  }

  async #replacementsOf(move: Move): Promise<Claim[]> {
    const claims = await inParallel(
      move.replacements,
      PARALLEL_CALLS,
      async (name) => this.#run.ledger.active.find((claim) => claim.name === name) ?? this.#services.claims.get(name),
    );
    return claims.flatMap((claim) => claim ?? []);
  }

  #age(move: Move): number {
    return this.#services.clock.now() - move.progressAt;
  }

  async #enter(move: Move, phase: Move['phase'], change: Partial<Move> = {}): Promise<Move> {
    const next = { ...move, ...change, phase, progressAt: this.#services.clock.now() };
    await this.#store(next);
    return next;
  }

  #store(move: Move, also: Partial<Moves> = {}): Promise<void> {
    const { book } = this.#run;
    return book.write({ ...also, moves: book.state.moves.map((each) => (each.id === move.id ? move : each)) });
  }

  #remove(move: Move, also: Partial<Moves> = {}): Promise<void> {
    const { book } = this.#run;
    return book.write({ ...also, moves: book.state.moves.filter(({ id }) => id !== move.id) });
  }

  async #tell(move: Move, type: 'Normal' | 'Warning', reason: string, message: string): Promise<void> {
    await inParallel(sourceNames(move), PARALLEL_CALLS, (name) =>
      this.#services.recordEvent({ about: { kind: Kinds.node, name }, type, reason, message }),
    );
  }
}
