// Every step of a claim's life. Each returns undefined where it does not apply, which makes a repeat harmless.

import { shorten } from '../../base/size.ts';
import { MINUTE, SECOND } from '../../base/time.ts';
import {
  type Attempt,
  type Choice,
  type Claim,
  describeChoice,
  isEnding,
  isStarting,
  type Order,
  type Reservation,
} from './claim.ts';
import type { Termination } from './termination.ts';

export const LAUNCH_LEASE = 2 * MINUTE;
/** A PUT starts only with this much of the lease left, which is more than the call may take. */
export const LEASE_MARGIN = 45 * SECOND;
export const REGISTRATION_TIMEOUT = 15 * MINUTE;
export const INITIALIZATION_TIMEOUT = 30 * MINUTE;
/** Longer than any cut that a plan may use, so every such cut shows a settled claim's node. */
const SETTLE_AFTER = 10 * MINUTE;
/** Longer than a gang's node may wait for the others, and then for the scheduler. */
const SETTLE_GANG_AFTER = 30 * MINUTE;

const LONGEST_MESSAGE = 2000;

export function newClaim(order: Order, at: Pick<Claim, 'name' | 'createdAt' | 'notBefore' | 'traceparent'>): Claim {
  return { ...order, ...at, phase: 'planned', updatedAt: at.createdAt, refusals: [] };
}

export function isLeased(claim: Claim, now: number): boolean {
  return (claim.attempt?.leaseUntil ?? 0) > now;
}

export function pauseLaunch(claim: Claim): Claim | undefined {
  if (claim.phase !== 'planned' || claim.pausedQueue !== undefined || claim.notBefore <= claim.createdAt)
    return undefined;
  return { ...claim, pausedQueue: claim.notBefore - claim.createdAt };
}

/** Its slot passed during the pause, with all the others'. They queue again, or they would reach ARM together. */
export function resumeLaunch(claim: Claim, now: number): Claim | undefined {
  if (claim.pausedQueue === undefined) return undefined;
  return { ...claim, pausedQueue: undefined, notBefore: now + claim.pausedQueue };
}

/** Opens the next attempt, on the first of `usable`, and takes its lease. */
export function beginAttempt(
  claim: Claim,
  usable: readonly [Choice, ...Choice[]],
  node: Pick<Attempt, 'labels' | 'builtFrom'>,
  now: number,
): Claim | undefined {
  if (claim.phase !== 'planned') return undefined;
  const [choice, ...fallbacks] = usable;
  const attempt = { ...node, number: (claim.attempt?.number ?? 0) + 1, leaseUntil: now + LAUNCH_LEASE };
  return { ...claim, phase: 'launching', choice, fallbacks, attempt };
}

/** Takes over an attempt whose PUT may or may not have been sent. */
export function resumeAttempt(claim: Claim, now: number): Claim | undefined {
  if (claim.phase !== 'launching' || !claim.attempt || isLeased(claim, now)) return undefined;
  // A lease that ran out was held by an invocation that never told how its PUT ended.
  const unanswered = claim.attempt.leaseUntil === undefined ? claim.attempt.unanswered : true;
  return { ...claim, attempt: { ...claim.attempt, unanswered, leaseUntil: now + LAUNCH_LEASE } };
}

export function releaseLease(claim: Claim, held: Attempt, isUnanswered: boolean): Claim | undefined {
  if (claim.attempt?.number !== held.number || claim.attempt.leaseUntil !== held.leaseUntil) return undefined;
  return { ...claim, attempt: { ...claim.attempt, ...(isUnanswered && { unanswered: true }), leaseUntil: undefined } };
}

export function noteRefusedRepeat(claim: Claim, attempt: number, code: string): Claim | undefined {
  if (claim.phase !== 'launching' || claim.attempt?.number !== attempt) return undefined;
  return { ...claim, attempt: { ...claim.attempt, refusedAs: code } };
}

/** ARM holds the attempt's VM. */
export function markLaunched(claim: Claim, number: number, vm: { id: string; createdAt: number }): Claim | undefined {
  if (claim.attempt?.number !== number || claim.attempt.requestedAt !== undefined) return undefined;
  if (claim.phase === 'planned' || claim.phase === 'gone') return undefined;
  const attempt = { ...claim.attempt, leaseUntil: undefined, requestedAt: vm.createdAt, vmId: vm.id };
  return { ...claim, phase: claim.phase === 'launching' ? 'launched' : claim.phase, attempt };
}

export function markProvisioned(claim: Claim, attempt: number): Claim | undefined {
  if (claim.attempt?.number !== attempt || claim.attempt.provisioned || isEnding(claim)) return undefined;
  return { ...claim, fallbacks: [], attempt: { ...claim.attempt, provisioned: true } };
}

/** The attempt failed for good: back to `planned` on the next fallback, or to its end when there is none. */
export function refuseAttempt(claim: Claim, attempt: number, code: string, now: number): Claim | undefined {
  if (claim.attempt?.number !== attempt || (claim.phase !== 'launching' && claim.phase !== 'launched'))
    return undefined;
  const refusals = [...claim.refusals, { offering: describeChoice(claim.choice), code, at: now }];
  const refused = { ...claim, refusals, attempt: { number: attempt } };
  const [choice, ...fallbacks] = claim.fallbacks;
  if (choice) return { ...refused, phase: 'planned', choice, fallbacks };
  return terminate(refused, { reason: 'InsufficientCapacity', message: `Azure refused every offering (${code})` }, now);
}

/** A later plan put more pods on it. Its other offerings were chosen for the old ones, so only `stillFits` stay. */
export function replan(
  claim: Claim,
  target: Pick<Claim, 'pods' | 'requests' | 'choice'>,
  stillFits: (fallback: Choice) => boolean,
): Claim | undefined {
  if (!isStarting(claim) || describeChoice(claim.choice) !== describeChoice(target.choice)) return undefined;
  return { ...claim, pods: target.pods, requests: target.requests, fallbacks: claim.fallbacks.filter(stillFits) };
}

export function markRegistered(claim: Claim, now: number): Claim | undefined {
  if (claim.phase !== 'launched' || !claim.attempt) return undefined;
  const attempt = { ...claim.attempt, labels: undefined };
  return { ...claim, phase: 'registered', registeredAt: now, fallbacks: [], attempt };
}

export function markReady(claim: Claim, now: number): Claim | undefined {
  return claim.phase === 'registered' && claim.readyAt === undefined ? { ...claim, readyAt: now } : undefined;
}

export function noteDaemonsAdmitted(claim: Claim, daemons: readonly string[]): Claim | undefined {
  if (claim.phase !== 'registered') return undefined;
  return { ...claim, admittedDaemons: [...new Set([...(claim.admittedDaemons ?? []), ...daemons])] };
}

export function takeBindingLease(claim: Claim, now: number, until: number): Claim | undefined {
  const hasNode = claim.phase === 'registered' || claim.phase === 'open';
  return hasNode && (claim.bindingUntil ?? 0) <= now ? { ...claim, bindingUntil: until } : undefined;
}

export function releaseBindingLease(claim: Claim, until: number): Claim | undefined {
  return claim.bindingUntil === until ? { ...claim, bindingUntil: 0 } : undefined;
}

export function markBound(claim: Claim, boundAt: number, gatedUntil: number | undefined): Claim | undefined {
  return claim.phase === 'registered' && claim.boundAt === undefined ? { ...claim, boundAt, gatedUntil } : undefined;
}

export function markOpen(claim: Claim, now: number): Claim | undefined {
  if (claim.phase !== 'registered') return undefined;
  return { ...claim, phase: 'open', openedAt: now, gatedUntil: undefined, admittedDaemons: undefined };
}

export function reserveRoom(claim: Claim, reservation: Reservation): Claim | undefined {
  if (claim.phase !== 'open') return undefined;
  const replaces = claim.reservation?.moveId === reservation.moveId ? claim.replaces : undefined;
  return { ...claim, reservation, replaces, pods: {}, settled: undefined };
}

export function releaseRoom(claim: Claim, moveId: string): Claim | undefined {
  if (claim.reservation?.moveId !== moveId) return undefined;
  return { ...claim, reservation: undefined, replaces: undefined, pods: {} };
}

/** Stored before an open node is gated again, so that `sync-node` lifts the gate if its closer crashes. */
export function gateUntil(claim: Claim, gatedUntil: number): Claim | undefined {
  return claim.phase === 'open' ? { ...claim, gatedUntil } : undefined;
}

/** A claim that keeps room for a move waits, since plans do not read a settled one. */
export function settle(claim: Claim, now: number): Claim | undefined {
  if (claim.reservation) return undefined;
  const wait = claim.gang ? SETTLE_GANG_AFTER : SETTLE_AFTER;
  if (claim.phase !== 'open' || claim.settled || now < (claim.openedAt ?? now) + wait) return undefined;
  return { ...claim, settled: true, pods: {} };
}

/** A claim that is already terminating keeps its reason, and takes only an earlier deadline. */
export function terminate(claim: Claim, why: Termination, now: number): Claim | undefined {
  if (claim.phase === 'gone') return undefined;
  if (claim.termination) {
    const isSooner = why.deadline !== undefined && why.deadline < (claim.termination.deadline ?? Infinity);
    return isSooner ? { ...claim, termination: { ...claim.termination, deadline: why.deadline } } : undefined;
  }
  const grace = claim.template.terminationGracePeriod;
  const deadline = why.deadline ?? (grace === undefined ? undefined : now + grace);
  return {
    ...claim,
    phase: 'terminating',
    fallbacks: [],
    termination: { ...why, message: shorten(why.message, LONGEST_MESSAGE), deadline, at: now },
  };
}

export type DrainProgress = Pick<NonNullable<Claim['termination']>, 'drained' | 'volumes'>;

export function noteDrain(claim: Claim, { drained, volumes }: DrainProgress): Claim | undefined {
  const { termination } = claim;
  if (!termination || termination.drained || (!drained && termination.volumes === volumes)) return undefined;
  return { ...claim, termination: { ...termination, drained, volumes: volumes ?? termination.volumes } };
}

/** Nothing of it is left in Azure or the cluster. */
export function markGone(claim: Claim, now: number): Claim | undefined {
  if (claim.phase !== 'terminating' || isLeased(claim, now)) return undefined;
  return { ...claim, phase: 'gone', goneAt: now, pods: {} };
}
