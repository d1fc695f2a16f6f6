import { toTimestamp } from '../../shared/base/time.ts';
import type { Mark } from '../../shared/domain/catalogue/marks.ts';
import { type Claim, PHASES } from '../../shared/domain/claims/claim.ts';
import { usageOf } from '../../shared/domain/claims/usage.ts';
import { type Moves, sourceNames } from '../../shared/domain/disruption/move.ts';
import type { Options } from '../../shared/options/types.ts';
import type { QueueDepth } from '../../shared/ports/dead-letters.ts';
import { Claims } from '../../shared/state/claims.ts';
import { type Controls, readControls } from '../../shared/state/controls.ts';
import { type CutHead, Cuts } from '../../shared/state/cuts.ts';
import { type Failure, parkedClaims } from '../../shared/state/failures.ts';
import { type LastPlan, readLastPlan } from '../../shared/state/last-plan.ts';
import { readMoves } from '../../shared/state/moves.ts';
import { poolHealth } from '../../shared/state/pool-health.ts';
import { CLASSES_KEY, resolvedClasses } from '../../shared/state/resolved-classes.ts';
import { listUnavailable } from '../../shared/state/unavailable.ts';
import { FORWARDER_SILENCE } from '../../shared/telemetry/health.ts';
import type { Deployment } from '../deployment.ts';
import { roundMoney } from '../output.ts';
import { listCost, type PoolStatus, poolStatuses } from './pools.ts';
import { Sources, type Unread } from './sources.ts';

type Dated<T, Key extends keyof T> = Omit<T, Key> & Record<Key, string>;

/** A part is absent when it could not be read, and null when there is none yet. */
export interface Status {
  at: string;
  cluster: string;
  mode: Options['mode'];
  brake?: Controls;
  forwarder?: { lastHeardAt: string; silent: boolean } | null;
  /** `committed` is what the ceilings count: a starting claim is charged for its dearest fallback. */
  cost?: { perHour: number; committed: { perHour: number; vcpus: number } };
  ceilings: Options['limits'];
  pools: PoolStatus[];
  claims?: {
    byPhase: Record<string, number>;
    parked?: { name: string; phase: string; code: string; message: string }[];
  };
  unavailable?: Dated<Mark, 'until'>[];
  queues?: QueueDepth[];
  lastPlan?: Dated<LastPlan, 'at'> | null;
  disruption?: {
    lastDecision: Dated<NonNullable<Moves['lastDecision']>, 'at'> | null;
    moves: { reason: string; phase: string; nodes: string[]; message: string; startedAt: string }[];
    setbacks: Dated<Moves['setbacks'][number], 'until'>[];
  };
  unread: Unread[];
}

function orNull<T>(reading: Promise<T | undefined>): Promise<T | null> {
  return reading.then((value) => value ?? null);
}

function forwarderOf({ takenAt }: CutHead, now: number): Status['forwarder'] {
  return { lastHeardAt: toTimestamp(takenAt), silent: now - takenAt > FORWARDER_SILENCE };
}

function costOf(claims: readonly Claim[]): Status['cost'] {
  const { hourlyCost, vcpus } = usageOf(claims);
  return { perHour: listCost(claims), committed: { perHour: roundMoney(hourlyCost), vcpus } };
}

function claimsOf(claims: readonly Claim[], failures: Map<string, Failure> | undefined): Status['claims'] {
  const phases = PHASES.filter((phase) => phase !== 'gone');
  const parked = claims.flatMap(({ name, phase }) => {
    const failure = failures?.get(name);
    return failure ? { name, phase, code: failure.code, message: failure.message } : [];
  });
  return {
    byPhase: Object.fromEntries(phases.map((phase) => [phase, claims.filter((claim) => claim.phase === phase).length])),
    parked: failures && parked,
  };
}

function disruptionOf({ lastDecision, moves, setbacks }: Moves, now: number): Status['disruption'] {
  return {
    lastDecision: lastDecision ? { ...lastDecision, at: toTimestamp(lastDecision.at) } : null,
    moves: moves.map((move) => {
      const { reason, phase, message, startedAt } = move;
      return { reason, phase, nodes: sourceNames(move), message, startedAt: toTimestamp(startedAt) };
    }),
    setbacks: setbacks.filter(({ until }) => until > now).map((each) => ({ ...each, until: toTimestamp(each.until) })),
  };
}

/** Reads Cosmos and Service Bus, and changes nothing. */
export async function readStatus(deployment: Deployment): Promise<Status> {
  const { options, clock, deadLetters } = deployment;
  const [sources, cuts] = [new Sources(), new Cuts(deployment)];
  const classList = resolvedClasses(deployment).get(CLASSES_KEY);
  const [brake, head, view, claims, classes, health, marks, queues, plan, moves] = await Promise.all([
    sources.read('the pause', readControls(deployment)),
    sources.read("the forwarder's last report", orNull(cuts.head())),
    sources.read('the pools', cuts.latest()),
    sources.read('the claims', new Claims(deployment).listLive()),
    sources.read(
      'the classes',
      classList.then((item) => item?.value.classes ?? []),
    ),
    sources.read("the pools' failures", poolHealth(deployment).list()),
    sources.read('the unavailable offerings', listUnavailable(deployment)),
    sources.read('the queues', deadLetters.depths()),
    sources.read('the last plan', orNull(readLastPlan(deployment))),
    sources.read('the disruption decisions', readMoves(deployment)),
  ]);
  const parked = claims && (await sources.read('the parked claims', parkedClaims(deployment, claims)));
  const now = clock.now();
  return {
    at: toTimestamp(now),
    cluster: options.cluster.name,
    mode: options.mode,
    brake,
    forwarder: head && forwarderOf(head, now),
    cost: claims && costOf(claims),
    ceilings: options.limits,
    pools: poolStatuses({ pools: view?.pools, claims, classes, health }),
    claims: claims && claimsOf(claims, parked),
    unavailable: marks?.map((mark) => ({ ...mark, until: toTimestamp(mark.until) })),
    queues,
    lastPlan: plan && { ...plan, at: toTimestamp(plan.at) },
    disruption: moves && disruptionOf(moves, now),
    unread: sources.unread,
  };
}
