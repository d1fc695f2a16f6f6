// Each wake repairs nodes, takes every move to its next step, and then begins as many as the pools' budgets allow.
import { ConflictError } from '../../shared/base/errors.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { randomText } from '../../shared/base/random.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import { consolidatableAt, isTooOld } from '../../shared/domain/disruption/blocks.ts';
import { decide } from '../../shared/domain/disruption/decide.ts';
import { Fleet } from '../../shared/domain/disruption/fleet.ts';
import { type Move, newMove, sourceNames, withSetback } from '../../shared/domain/disruption/move.ts';
import { whyTooLarge } from '../../shared/domain/disruption/move-size.ts';
import { nextStep, type Step } from '../../shared/domain/disruption/next-step.ts';
import { checkAgain } from '../../shared/lifecycle/check-again.ts';
import { readSituation } from '../../shared/lifecycle/situation.ts';
import type { Handler, Services } from '../../shared/services/services.ts';
import { readControls } from '../../shared/state/controls.ts';
import { MoveStore } from '../../shared/state/moves.ts';
import { ClaimCache } from './claim-cache.ts';
import { evictPods } from './evict-pods.ts';
import { closeHeldNodes, markOutdatedNodes, releaseStrays } from './holds.ts';
import { repairNodes } from './repair-nodes.ts';
import { BlockReporter } from './report-blocks.ts';
import { type DisruptionRun, PARALLEL_CALLS } from './run.ts';
import { takeStep } from './take-step.ts';
import { WindDownMarker } from './wind-down.ts';

/** The same as `plan-nodes` asks for, so that its wakes and ours merge. */
const PACE = 10 * SECOND;
/** Just after a step, when the next is often due within seconds. It divides `PACE`, so those wakes merge too. */
const BRISK_PACE = 2.5 * SECOND;
const BRISK_FOR = 10 * SECOND;
const MOST_MOVES_PER_WAKE = 8;
const MOVE_ID_LENGTH = 7;

/** Undefined without a fresh cut. */
async function readRun(services: Services, cache: ClaimCache): Promise<DisruptionRun | undefined> {
  const { clock, options, discovery } = services;
  const situation = await readSituation(services);
  if (!situation || isTooOld(situation.view, clock.now())) return undefined;
  const { ledger, view } = situation;
  const [store, claims, controls, settings] = await Promise.all([
    MoveStore.open(services),
    cache.claimsFor(view, ledger.active),
    readControls(services),
    discovery.settings(),
  ]);
  const fleet = new Fleet({
    ...situation,
    claims,
    state: store.state,
    planning: options.planning,
    kubeletIdentity: settings.nodes.kubeletIdentityClientId,
    launchesPaused: controls.launchesPaused,
    now: clock.now(),
  });
  const paused = controls.disruptionPaused ? 'disruption is paused' : undefined;
  return { services, ledger, store, fleet, withheld: options.mode === 'observe' ? 'Joiner only observes' : paused };
}

async function advance(run: DisruptionRun, move: Move): Promise<Step> {
  const { services, ledger, store, fleet, withheld } = run;
  const claims = await inParallel(
    move.phase === 'waiting' || move.phase === 'undoing' ? move.replacements : [],
    PARALLEL_CALLS,
    async (name) => ledger.active.find((claim) => claim.name === name) ?? services.claims.get(name),
  );
  // The steps of other moves in this wake count too, as when two would spend one budget.
  const current = store.state === fleet.facts.state ? fleet : new Fleet({ ...fleet.facts, state: store.state });
  const step = nextStep(move, { fleet: current, replacements: claims.flatMap((claim) => claim ?? []), withheld });
  await takeStep(run, move, step);
  return step;
}

async function advanceMoves(run: DisruptionRun): Promise<void> {
  const { moves } = run.store.state;
  const isAnotherEvicting = moves.some(({ leaseUntil = 0 }) => run.fleet.facts.now < leaseUntil);
  const evicting: Move[] = [];
  for (const move of moves) {
    const step = await advance(run, move);
    if (step.kind === 'evict') evicting.push(move);
    if (step.kind === 'confirm') evicting.push(step.move);
  }
  if (!isAnotherEvicting) await evictPods(run, evicting);
}

/** Returns whether it began one. */
async function beginMove(run: DisruptionRun): Promise<boolean> {
  const { services, store, fleet, withheld } = run;
  const { proposal, search = store.state.search } = decide(fleet);
  const hasSearched = search !== store.state.search;
  if (!proposal) {
    if (hasSearched) await store.write({ search });
    return false;
  }
  const at = services.clock.now();
  const { reason, saving } = proposal;
  const message = `${withheld ? 'Would' : 'Will'} ${proposal.message}`;
  const fields = { event: 'disruption', reason, nodes: sourceNames(proposal), saving, withheld };
  const lastDecision = { at, message, withheld };
  if (withheld) {
    // The search is marked as finished, so that it rests as it does when it finds nothing.
    const isNew = message !== store.state.lastDecision?.message;
    if (isNew || hasSearched) await store.write({ lastDecision, search: search && { ...search, left: 0 } });
    if (isNew) services.log.info(fields, `${message}, but ${withheld}`);
    return false;
  }
  const move = newMove(proposal, randomText(services.random, MOVE_ID_LENGTH), at);
  const tooLarge = whyTooLarge(move, store.state, fleet.facts.view);
  if (tooLarge) {
    await store.write({ setbacks: withSetback(store.state.setbacks, move, tooLarge, at), search });
    services.log.warn({ ...fields, event: 'move-too-large' }, `A pool waits, as ${tooLarge}`);
    return false;
  }
  await store.write({ moves: [...store.state.moves, move], search, lastDecision });
  services.log.info({ ...fields, move: move.id }, message);
  await advance(run, move);
  return true;
}

/** How soon to look again. Undefined when the next idle cut is soon enough. */
function paceAfter({ services, store, fleet }: DisruptionRun): number | undefined {
  const now = services.clock.now();
  const { moves, search } = store.state;
  if (moves.some(({ progressAt }) => now - progressAt < BRISK_FOR)) return BRISK_PACE;
  const isDueSoon = (at: number): boolean => at > fleet.facts.now && at < now + MINUTE;
  const hasWork =
    moves.some(({ phase, progressAt }) => phase !== 'draining' || now - progressAt < MINUTE) ||
    (search !== fleet.facts.state.search && Boolean(search?.left)) ||
    [...fleet.members.values()].some((member) => isDueSoon(consolidatableAt(member, fleet.facts.view)));
  return hasWork ? PACE : undefined;
}

export function createHandler(services: Services): Handler {
  const { clock, options, publish } = services;
  const cache = new ClaimCache(services);
  const reporter = new BlockReporter();
  const marker = new WindDownMarker();

  /** A step changes what the next decision rests on, so all is read again after one. */
  async function current(run: DisruptionRun): Promise<DisruptionRun | undefined> {
    return run.store.state === run.fleet.facts.state ? run : readRun(services, cache);
  }

  /** Returns how soon to look again. */
  async function disrupt(): Promise<number | undefined> {
    let run = await readRun(services, cache);
    if (!run) return undefined;
    await repairNodes(run);
    const isActive = options.mode === 'active';
    if (isActive) {
      await advanceMoves(run);
      await releaseStrays(run);
      await closeHeldNodes(run);
    }
    for (let begun = 0; begun < MOST_MOVES_PER_WAKE; begun++) {
      run = await current(run);
      if (!run) return undefined;
      if (!(await beginMove(run))) break;
    }
    if (!isActive) return paceAfter(run);
    await markOutdatedNodes(run);
    await reporter.report(run);
    const hasMoreToMark = await marker.update(run);
    return paceAfter(run) ?? (hasMoreToMark ? PACE : undefined);
  }

  return {
    async onEvent(event) {
      const pace = await disrupt().catch((error: unknown) => {
        // Another invocation has moved or bought first, so all that this one read is out of date.
        if (error instanceof ConflictError) return PACE;
        throw error;
      });
      if (pace !== undefined) await publish(checkAgain(event, clock.now(), pace));
    },
  };
}
