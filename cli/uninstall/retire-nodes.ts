import { pino } from 'pino';
import { createEventRecorder } from '../../shared/adapters/kubernetes/event-recorder.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { nodePoolSchema } from '../../shared/api/node-pool.ts';
import type { Clock } from '../../shared/base/clock.ts';
import { LastingError } from '../../shared/base/errors.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { secureRandom as random } from '../../shared/base/random.ts';
import { type Claim, isEnding, isStarting } from '../../shared/domain/claims/claim.ts';
import type { Termination } from '../../shared/domain/claims/termination.ts';
import { isTooOld } from '../../shared/domain/disruption/blocks.ts';
import { nextToRetire } from '../../shared/domain/disruption/retirement.ts';
import { toMessage } from '../../shared/events/envelope.ts';
import { terminateClaim } from '../../shared/lifecycle/terminate.ts';
import type { Options } from '../../shared/options/types.ts';
import type { Publisher } from '../../shared/ports/bus.ts';
import type { Kubernetes } from '../../shared/ports/kubernetes.ts';
import type { ItemStore } from '../../shared/ports/store.ts';
import { Claims } from '../../shared/state/claims.ts';
import { Cuts } from '../../shared/state/cuts.ts';
import { readMoves } from '../../shared/state/moves.ts';
import { createMetrics } from '../../shared/telemetry/metrics.ts';
import { type Wait, waitUntilGone } from '../pause/wait-until-gone.ts';

export interface Access {
  options: Options;
  clock: Clock;
  store: ItemStore;
  publisher: Publisher;
  /** As the operator, since the functions' own rights are about to go. */
  kubernetes: Kubernetes;
}

export const PARALLEL_CALLS = 8;
const WHY: Termination = { reason: 'Uninstall', message: 'Joiner is being uninstalled' };

function terminator({ options, clock, store, publisher, kubernetes }: Access): Parameters<typeof terminateClaim>[0] {
  const log = pino({ level: 'silent' });
  return {
    clock,
    store,
    claims: new Claims({ store, clock }),
    log,
    metrics: createMetrics(),
    recordEvent: createEventRecorder({ kubernetes, clock, random, log }),
    publish: (...events) =>
      publisher.send(
        events.map((event) => toMessage(event, { cluster: options.cluster.name, now: clock.now(), random })),
      ),
  };
}

/** Of every pool, as many as its budgets allow. NodeClaims with no pool share the default budget. */
async function nextOf({ kubernetes, clock }: Access, claims: readonly Claim[]): Promise<Claim[]> {
  const pools = [...new Set(claims.map(({ pool }) => pool))];
  const next = await inParallel(pools, PARALLEL_CALLS, async (name) => {
    // Without its CRD, a pool cannot be read.
    const object = name && (await kubernetes.get(Kinds.nodePool, { name }).catch(unlessNotServed));
    const budgets = nodePoolSchema.safeParse(object).data?.spec.disruption.budgets;
    return nextToRetire(
      claims.filter(({ pool }) => pool === name),
      budgets,
      () => true,
      clock.now(),
    );
  });
  return next.flat();
}

function unlessNotServed(error: unknown): undefined {
  if (!(error instanceof LastingError && error.code === 'KubernetesKindNotServed')) throw error;
}

/** The sources of moves that the pause is yet to undo. Without a fresh view it cannot, and they are not waited for. */
async function sourcesOfMoves(access: Access): Promise<string[]> {
  const { moves } = await readMoves(access);
  const view = moves.length > 0 ? await new Cuts(access).latest() : undefined;
  if (!view || isTooOld(view, access.clock.now())) return [];
  return moves.flatMap(({ sources }) => sources.map(({ claim }) => claim));
}

/** Has the functions remove every node, or with `keep` only those that are half made or half gone. */
export async function retireNodes(access: Access, keep: boolean, wait: Wait): Promise<void> {
  const services = terminator(access);
  const mustGo = (claim: Claim): boolean => !keep || isStarting(claim);
  const advice =
    "Pools' budgets set the pace. joiner explain NODE says what holds a drain, and joiner dlq list what has failed.";
  await waitUntilGone(access.clock, wait, { noun: 'node', advice }, async () => {
    // Read first, since the last step of a move begins to remove its replacements.
    const moving = keep ? await sourcesOfMoves(access) : [];
    const going = (await services.claims.listLive()).filter((claim) => isEnding(claim) || mustGo(claim));
    const next = await nextOf(access, going);
    await inParallel(next, PARALLEL_CALLS, (claim) => terminateClaim(services, claim.name, WHY, mustGo));
    return [...new Set([...going.map(({ name }) => name), ...moving])];
  });
}
