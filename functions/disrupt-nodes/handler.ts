import { ConflictError } from '../../shared/base/errors.ts';
import { randomText } from '../../shared/base/random.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import { consolidatableAt, isTooOld } from '../../shared/domain/disruption/blocks.ts';
import { decide } from '../../shared/domain/disruption/decide.ts';
import { Fleet } from '../../shared/domain/disruption/fleet.ts';
import { newMove, sourceNames } from '../../shared/domain/disruption/move.ts';
import { checkAgain } from '../../shared/lifecycle/check-again.ts';
import { readSituation } from '../../shared/lifecycle/situation.ts';
import type { Handler, Services } from '../../shared/services/services.ts';
import { readControls } from '../../shared/state/controls.ts';
import { MoveStore } from '../../shared/state/moves.ts';
import { ClaimCache } from './claim-cache.ts';
import { releaseStrays } from './holds.ts';
import { Mover } from './mover.ts';
import { repairNodes } from './repair-nodes.ts';
import type { DisruptionRun } from './run.ts';

/** The same as `plan-nodes` asks for, so that its wakes and ours merge. */
const PACE = 10 * SECOND;
const MOVE_ID_LENGTH = 7;

async function beginMove(run: DisruptionRun): Promise<void> {
  const { services, book, fleet, withheld } = run;
  const { proposal, search = book.state.search } = decide(fleet);
  if (!proposal) return search === book.state.search ? undefined : book.write({ search });
  const at = services.clock.now();
  const { reason, saving } = proposal;
  const message = `${withheld ? 'Would' : 'Will'} ${proposal.message}`;
  const fields = { event: 'disruption', reason, nodes: sourceNames(proposal), saving, withheld };
  const lastDecision = { at, message, withheld };
  if (withheld) {
    // The search is marked as finished, so that it rests as it does when it finds nothing.
    const isNew = message !== book.state.lastDecision?.message;
    if (isNew || search !== book.state.search)
      await book.write({ lastDecision, search: search && { ...search, left: 0 } });
    if (isNew) services.log.info(fields, `${message}, but ${withheld}`);
    return;
  }
  const move = newMove(proposal, randomText(services.random, MOVE_ID_LENGTH), at);
  await book.write({ moves: [...book.state.moves, move], search, lastDecision });
  services.log.info({ ...fields, move: move.id }, message);
  await new Mover(run).advance(move);
}

/** Whether something is due before the next idle cut would wake the function. */
function hasWorkSoon({ book, fleet }: DisruptionRun, hasSearched: boolean): boolean {
  const { view, now } = fleet.facts;
  const isDueSoon = (at: number): boolean => at > now && at < now + MINUTE;
  return (
    book.state.moves.some(({ phase, progressAt }) => phase !== 'draining' || now - progressAt < MINUTE) ||
    (hasSearched && Boolean(book.state.search?.left)) ||
    [...fleet.members.values()].some((member) => isDueSoon(consolidatableAt(member, view)))
  );
}

export function createHandler(services: Services): Handler {
  const { clock, options, discovery, publish } = services;
  const cache = new ClaimCache(services);

  /** Returns whether to look again soon. */
  async function disrupt(): Promise<boolean> {
    const situation = await readSituation(services);
    if (!situation || isTooOld(situation.view, clock.now())) return false;
    const { ledger, view } = situation;
    const [book, claims, controls, settings] = await Promise.all([
      MoveStore.open(services),
      cache.claimsFor(view, ledger.active),
      readControls(services),
      discovery.settings(),
    ]);
    const { state } = book;
    const kubeletIdentity = settings.nodes.kubeletIdentityClientId;
    const fleet = new Fleet({
      ...situation,
      claims,
      state,
      planning: options.planning,
      kubeletIdentity,
      launchesPaused: controls.launchesPaused,
      now: clock.now(),
    });
    const paused = controls.disruptionPaused ? 'disruption is paused' : undefined;
    const withheld = options.mode === 'observe' ? 'Joiner only observes' : paused;
    const run = { services, purchasing: services.purchasing, ledger, book, fleet, withheld };

    await repairNodes(run);
    if (options.mode === 'active') {
      for (const move of state.moves) await new Mover(run).advance(move);
      await releaseStrays(services, ledger.active, book.state.moves, fleet);
    }
    // A step that was just taken has made the cut out of date.
    if (book.state !== state) return true;
    await beginMove(run);
    return hasWorkSoon(run, book.state.search !== state.search);
  }

  return {
    async onEvent(event) {
      const looksAgain = await disrupt().catch((error: unknown) => {
        // Another invocation has moved or bought first, so all that this one read is out of date.
        if (error instanceof ConflictError) return true;
        throw error;
      });
      if (looksAgain) await publish(checkAgain(event, clock.now(), PACE));
    },
  };
}
