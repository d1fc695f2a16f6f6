// Carries out what `nextStep` names. The move is stored before anything that depends on it is done.

import { Kinds } from '../../shared/api/kinds.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { block } from '../../shared/domain/disruption/block.ts';
import { leavingNodes } from '../../shared/domain/disruption/fleet.ts';
import { type Move, sourceNames } from '../../shared/domain/disruption/move.ts';
import { enter, type Step, stayingSources, undo } from '../../shared/domain/disruption/next-step.ts';
import { terminateClaim } from '../../shared/lifecycle/terminate.ts';
import { reopenNodes, reserveDestinations, taintNodes, UNUSED_REPLACEMENT } from './holds.ts';
import { type DisruptionRun, PARALLEL_CALLS } from './run.ts';
import { handBackPods } from './surge.ts';

type StepOf<Kind> = Extract<Step, { kind: Kind }>;

async function tell(
  { services }: DisruptionRun,
  move: Move,
  event: { type: 'Normal' | 'Warning'; reason: string; message: string },
): Promise<void> {
  await inParallel(sourceNames(move), PARALLEL_CALLS, (name) =>
    services.recordEvent({ about: { kind: Kinds.node, name }, ...event }),
  );
}

async function buy(run: DisruptionRun, move: Move, { orders, bought }: StepOf<'buy'>): Promise<void> {
  const { services, ledger, store, fleet } = run;
  const replacements = [...bought];
  if (orders.length > 0) {
    const limits = { ...fleet.facts.growable.limits, prepaid: fleet.prepaid?.without(leavingNodes(move)) };
    const { claims, refused } = await services.purchasing.buy(ledger, orders, limits, { allOrNothing: true });
    if (refused[0]) {
      const why = block('NoReplacement', `its replacements would break ${refused[0].limit}`);
      return takeStep(run, move, undo(move, why, fleet));
    }
    replacements.push(...claims.map(({ name }) => name));
  }
  await reserveDestinations(run, move);
  await store.put([{ ...enter(move, 'waiting', services.clock.now()), orders: [], replacements }]);
  const mayClose = (name: string): boolean => replacements.length === 0 || !fleet.members.get(name)?.holdsBuffer;
  await taintNodes(services, sourceNames(move).filter(mayClose));
  if (replacements.length > 0)
    await tell(run, move, { type: 'Normal', reason: 'DisruptionLaunching', message: `Joiner will ${move.message}` });
}

async function terminate({ services }: DisruptionRun, move: Move, claims: readonly string[]): Promise<void> {
  const why = { reason: move.reason, message: `${move.reason}: ${move.message}`, deadline: move.deadline };
  await inParallel(claims, PARALLEL_CALLS, (name) => terminateClaim(services, name, why));
}

async function reopen({ services, fleet }: DisruptionRun, move: Move): Promise<void> {
  const staying = stayingSources(move, fleet);
  await handBackPods(
    services,
    staying.map(({ node }) => node.name),
  );
  await reopenNodes(
    services,
    staying.filter(({ closedAt }) => closedAt === undefined),
  );
}

async function beginUndoing(run: DisruptionRun, { move, why, consequences }: StepOf<'undo'>): Promise<void> {
  const message = `Will not ${move.message} after all: ${why.message}`;
  await run.store.put([move], { ...consequences, lastDecision: { at: move.progressAt, message } });
  const fields = { event: 'disruption', move: move.id, reason: move.reason, outcome: 'undone', code: why.code };
  run.services.log.info(fields, message);
  await reopen(run, move);
  await tell(run, move, { type: 'Warning', reason: 'DisruptionBlocked', message });
}

export async function takeStep(run: DisruptionRun, move: Move, step: Step): Promise<void> {
  const { services, store, fleet } = run;
  switch (step.kind) {
    case 'wait':
    case 'evict':
      return;
    case 'buy':
      return buy(run, move, step);
    case 'close':
      return taintNodes(services, step.nodes);
    case 'store':
      return store.put([step.move]);
    case 'confirm':
      await reserveDestinations(run, step.move);
      return store.put([step.move]);
    case 'hand-over':
      await store.put([step.move]);
      return terminate(
        run,
        step.move,
        stayingSources(move, fleet).map(({ claim }) => claim.name),
      );
    case 'terminate':
      return terminate(run, move, step.claims);
    case 'undo':
      return beginUndoing(run, step);
    case 'reopen':
      return reopen(run, move);
    case 'finish':
      await inParallel(step.unusedClaims, PARALLEL_CALLS, (name) => terminateClaim(services, name, UNUSED_REPLACEMENT));
      return store.remove(move, step.consequences);
  }
}
