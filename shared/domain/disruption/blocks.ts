// The rules that keep a node, for each reason that it might go. Those that its pods bring are in `pod-blocks.ts`.
import { isReady } from '../../api/core/node.ts';
import { parseDuration } from '../../api/duration.ts';
import { Kinds } from '../../api/kinds.ts';
import { Annotation } from '../../api/labels.ts';
import type { NodePool } from '../../api/node-pool.ts';
import { MINUTE, NEVER, SECOND, toTimestamp } from '../../base/time.ts';
import type { ClusterView, NodeView } from '../model/cluster-view.ts';
import { totalCount } from '../model/resources.ts';
import { type Block, block } from './block.ts';
import { type Fleet, isLeaving, type ManagedNode } from './fleet.ts';
import { isConsolidation, type Reason } from './move.ts';
import {
  downtimeBlock,
  firstPodBlock,
  hasReleasedPod,
  jobBlock,
  lastOfSeveralBlock,
  lostWorkBlock,
  podBudgetBlock,
  protectedPodBlock,
  rolloutBlock,
} from './pod-blocks.ts';
import { scaleUpBlock } from './scale-up.ts';
import { unwellBlock } from './unwell.ts';

/** The forwarder speaks once a minute at least. */
const MAX_CUT_AGE = 2 * MINUTE;
/** Even with `consolidateAfter: 0s`, a scale-down gets this long to finish. */
const LEAST_QUIET = 15 * SECOND;
/** An empty node has nothing to finish, and waits only for a pod that is being made again. */
const LEAST_QUIET_WHEN_EMPTY = 3 * SECOND;
/** A rollout often wants the node that it has just emptied. */
const QUIET_IN_ROLLOUT = 5 * MINUTE;
/** A closed node's move begins this long before its grace period ends, so that its replacement is ready by then. */
const REPLACEMENT_LEAD = 5 * MINUTE;

export function isTooOld({ takenAt }: ClusterView, now: number): boolean {
  return now - takenAt > MAX_CUT_AGE;
}

function present(...blocks: (Block | false | undefined)[]): Block[] {
  return blocks.flatMap((each) => each || []);
}

export function consolidationReason({ pods, holdsBuffer }: ManagedNode): Reason {
  return totalCount(pods) === 0 && !holdsBuffer ? 'Empty' : 'Underutilized';
}

function disabled(message: string): Block {
  return block('ConsolidationDisabled', message);
}

export function poolPolicyBlock({ spec }: NodePool, reason: Reason): Block | undefined {
  if (spec.replicas !== undefined) return disabled('its pool has a fixed number of replicas');
  if (spec.disruption.consolidateAfter === 'Never') return disabled('its pool has consolidateAfter: Never');
  if (reason !== 'Empty' && spec.disruption.consolidationPolicy === 'WhenEmpty')
    return disabled('it has pods, and its pool consolidates only empty nodes');
  return undefined;
}

/** Why the node is never consolidated as things are set. */
export function policyBlock({ claim, pool, price }: ManagedNode, reason: Reason): Block | undefined {
  if (claim.cause === 'direct') return disabled('its NodeClaim was created directly, so it is never consolidated');
  if (!pool) return block('PoolUnavailable', 'its pool no longer exists');
  const isUnpriced = reason !== 'Empty' && price === undefined;
  return poolPolicyBlock(pool, reason) ?? (isUnpriced ? disabled('its size has no known price to compare') : undefined);
}

export function annotationBlock({ doNotDisrupt }: NodeView): Block | undefined {
  return doNotDisrupt ? block('DoNotDisrupt', `it has ${Annotation.doNotDisrupt}`) : undefined;
}

/** What a node and its pods have against a saving. */
function savingBlocks(node: NodeView, view: ClusterView, now: number, { ownEvictions = false } = {}): Block[] {
  return present(
    annotationBlock(node),
    protectedPodBlock(node, now),
    firstPodBlock(node, view, lostWorkBlock),
    !ownEvictions && (podBudgetBlock(node, view) ?? downtimeBlock(node, view)),
  );
}

/** What a drifted or expired node waits for, closed to new pods. */
export function renewalHolds(node: NodeView, view: ClusterView, now: number, { ownEvictions = false } = {}): Block[] {
  return present(
    protectedPodBlock(node, now),
    firstPodBlock(node, view, jobBlock),
    !ownEvictions && (podBudgetBlock(node, view) ?? lastOfSeveralBlock(node, view)),
  );
}

/** What keeps the pods of a draining node from being evicted. */
export function drainBlocks(node: NodeView, view: ClusterView, now: number): Block[] {
  return present(protectedPodBlock(node, now), podBudgetBlock(node, view, { surges: false }));
}

/** Budgets that cannot be read allow nothing. The cut may hold an older version of a pool that is not valid. */
export function unreadPoolBlock(
  { claim, pool, poolName }: ManagedNode,
  { skipped = [] }: ClusterView,
): Block | undefined {
  if (claim.cause === 'direct') return undefined;
  const invalid = skipped.find(({ kind, name }) => kind === Kinds.nodePool.kind && name === poolName);
  if (invalid) return block('PoolUnavailable', `its pool is not valid: ${invalid.problem}`);
  return pool ? undefined : block('PoolUnavailable', 'its pool no longer exists');
}

/** When an outdated node's `terminationGracePeriod` ends, counted from its closing. Undefined when it has none. */
export function deadlineOf({ claim, closedAt }: ManagedNode, now: number): number | undefined {
  const grace = claim.template.terminationGracePeriod;
  return grace === undefined ? undefined : (closedAt ?? now) + grace;
}

/** Its grace period is nearly over, so its pods hold it back no longer. */
export function isForced(member: ManagedNode, now: number): boolean {
  return now >= (deadlineOf(member, now) ?? Infinity) - REPLACEMENT_LEAD;
}

/** When its pods will have stood still for `consolidateAfter`, and for `least`. */
export function quietAt({ node, claim, pool }: ManagedNode, least = 0): number {
  const wait = Math.max(least, parseDuration(pool?.spec.disruption.consolidateAfter ?? '0s'));
  return Math.min(NEVER, Math.max(node.lastPodEventAt, claim.openedAt ?? 0) + wait);
}

export function consolidatableAt(member: ManagedNode, { rollouts }: ClusterView): number {
  if (totalCount(member.pods) > 0) return quietAt(member, LEAST_QUIET);
  const isStopping = totalCount(member.node.terminatingPods ?? {}) > 0;
  if (rollouts.length > 0) return quietAt(member, QUIET_IN_ROLLOUT);
  // A StatefulSet makes a pod again only once the old one has stopped.
  return quietAt(member, isStopping ? LEAST_QUIET : LEAST_QUIET_WHEN_EMPTY);
}

/** What must hold both when a move is decided and just before it acts. `ownEvictions` may have used up what pods can spare. */
export function standingBlocks(
  member: ManagedNode,
  reason: Reason,
  fleet: Fleet,
  options = { ownEvictions: false },
): Block[] {
  const { view, now } = fleet.facts;
  const { node, pods } = member;
  const unread = unreadPoolBlock(member, view);
  if (isConsolidation(reason)) {
    const policy = unread ?? policyBlock(member, reason) ?? rolloutBlock(pods, view);
    return present(...savingBlocks(node, view, now, options), policy);
  }
  const holds = isForced(member, now) ? [] : renewalHolds(node, view, now, options);
  return present(annotationBlock(node), ...holds, unread);
}

function timingBlock(member: ManagedNode, reason: Reason, { facts: { view, state, now } }: Fleet): Block | undefined {
  const setback = state.setbacks.find((each) => each.pool === member.poolName && each.reason === reason);
  if (setback && now < setback.until)
    return block('PoolBackingOff', `its pool waits until ${toTimestamp(setback.until)}, as ${setback.cause}`);
  const due = isConsolidation(reason) ? consolidatableAt(member, view) : 0;
  if (now >= due || due === NEVER) return undefined;
  return block('RecentlyChanged', `its pods changed lately, so it is left until ${toTimestamp(due)}`);
}

function budgetBlock({ poolName }: ManagedNode, reason: Reason, fleet: Fleet): Block | undefined {
  if (fleet.allowance(poolName, reason) > 0) return undefined;
  const isBusy = fleet.facts.state.moves.some(({ sources }) => sources.some(({ pool }) => pool === poolName));
  return block(
    isBusy ? 'WaitingItsTurn' : 'PoolBudget',
    `its pool's budgets allow no more disruption for ${reason} now`,
  );
}

/** Everything that keeps the node from being taken for this reason now. */
export function blocksOf(member: ManagedNode, reason: Reason, fleet: Fleet): Block[] {
  const { node, claim, pool } = member;
  const { view, demand } = fleet.facts;
  if (isLeaving(member))
    return [block('Disrupting', `it is being removed already: ${claim.termination?.message ?? 'it was deleted'}`)];
  const inMove = fleet.nodesInMoves.get(node.name);
  if (inMove) return [block('Disrupting', inMove)];
  return present(
    ...standingBlocks(member, reason, fleet),
    hasReleasedPod(node, view) && block('Disrupting', 'one of its pods is being handed back to its ReplicaSet'),
    Boolean(pool?.metadata.deletionTimestamp) && block('PoolUnavailable', 'its pool is being deleted'),
    reason === 'Underutilized' && !isReady(node) && block('NotReady', 'it is not Ready'),
    demand.covered.has(claim.name) && block('PodsExpected', 'its room is still held for the pods planned onto it'),
    reason === 'Underutilized' && scaleUpBlock(member, fleet),
    unwellBlock(member, reason, fleet),
    timingBlock(member, reason, fleet),
    budgetBlock(member, reason, fleet),
  );
}
