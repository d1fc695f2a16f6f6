import { isReady } from '../../api/core/node.ts';
// The rules that keep a node. Each gives a clause for people, or undefined when it does not apply.
import { parseDuration } from '../../api/duration.ts';
import { Kinds } from '../../api/kinds.ts';
import { Annotation, TaintKey } from '../../api/labels.ts';
import type { NodePool } from '../../api/node-pool.ts';
import { remembered } from '../../base/memo.ts';
import { MINUTE, NEVER, SECOND, toTimestamp } from '../../base/time.ts';
import type { ClusterView, DisruptionBudgetView, NodeView } from '../model/cluster-view.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { type ShapeCounts, totalCount } from '../model/resources.ts';
import { matchesSelector } from '../model/rules.ts';
import { staysToTheEnd } from './drain-step.ts';
import { type Fleet, isLeaving, type ManagedNode } from './fleet.ts';
import { laterNodes, type Reason, sourceNames } from './move.ts';

/** The forwarder speaks once a minute at least. */
const MAX_CUT_AGE = 2 * MINUTE;
/** Even with `consolidateAfter: 0s`, a scale-down gets this long to finish. */
const LEAST_QUIET = 15 * SECOND;
/** A rollout often wants the node that it has just emptied. */
const QUIET_IN_ROLLOUT = 5 * MINUTE;

const matchingBudgets = new WeakMap<ClusterView, Map<string, DisruptionBudgetView[]>>();

export function isTooOld({ takenAt }: ClusterView, now: number): boolean {
  return now - takenAt > MAX_CUT_AGE;
}

export function budgetsOver(shape: PodShape, view: ClusterView): DisruptionBudgetView[] {
  const known = remembered(matchingBudgets, view, () => new Map<string, DisruptionBudgetView[]>());
  return remembered(known, shape.id, () =>
    view.disruptionBudgets.filter(
      ({ namespace, selector }) => namespace === shape.namespace && matchesSelector(selector, shape.labels),
    ),
  );
}

function podBudgetBlock(pods: ShapeCounts, view: ClusterView): string | undefined {
  if (view.disruptionBudgets.length === 0) return undefined;
  for (const shape of Object.keys(pods).flatMap((id) => view.shapes[id] ?? [])) {
    const [budget, second] = budgetsOver(shape, view);
    // A drain evicts daemons too, and would wait for ever on one that a budget keeps.
    if (!budget || (shape.role !== 'workload' && staysToTheEnd(shape))) continue;
    if (second) return `the pods of ${shape.workload} match several PodDisruptionBudgets, so none can be evicted`;
    if (budget.disruptionsAllowed <= 0) {
      return `PodDisruptionBudget ${budget.namespace}/${budget.name} allows no eviction`;
    }
  }
  return undefined;
}

function suddenLosses(pods: ShapeCounts, view: ClusterView): Map<DisruptionBudgetView, number> {
  const losses = new Map<DisruptionBudgetView, number>();
  for (const [id, count] of Object.entries(pods)) {
    const shape = view.shapes[id];
    const budget = shape && staysToTheEnd(shape) && budgetsOver(shape, view)[0];
    if (budget) losses.set(budget, (losses.get(budget) ?? 0) + count);
  }
  return losses;
}

/** No eviction guards pods that go down with their nodes, so they are counted here, with those that are `going` already. */
export function suddenLossBlock(pods: ShapeCounts, going: ShapeCounts, view: ClusterView): string | undefined {
  for (const [budget, count] of suddenLosses(pods, view)) {
    const lost = count + (suddenLosses(going, view).get(budget) ?? 0);
    if (lost > budget.disruptionsAllowed)
      return `PodDisruptionBudget ${budget.namespace}/${budget.name} would lose ${lost} pods at once, as they tolerate ${TaintKey.disrupted} and cannot be drained`;
  }
  return undefined;
}

function protectedPodBlock({ protectedBy }: NodeView, now: number): string | undefined {
  if (!protectedBy || protectedBy.until <= now) return undefined;
  const end = protectedBy.until < NEVER ? ` until ${toTimestamp(protectedBy.until)}` : '';
  return `pod ${protectedBy.pod} has ${Annotation.doNotDisrupt}${end}`;
}

export function rolloutBlock(pods: ShapeCounts, { rollouts, shapes }: ClusterView): string | undefined {
  const rolling = rollouts.find((workload) => Object.keys(pods).some((id) => shapes[id]?.workload === workload));
  return rolling && `${rolling} is being rolled out`;
}

function isConsolidation(reason: Reason): boolean {
  return reason === 'Empty' || reason === 'Underutilized';
}

export function consolidationReason({ pods }: ManagedNode): Reason {
  return totalCount(pods) === 0 ? 'Empty' : 'Underutilized';
}

export function poolPolicyBlock({ spec }: NodePool, reason: Reason): string | undefined {
  if (spec.replicas !== undefined) return 'its pool has a fixed number of replicas';
  if (spec.disruption.consolidateAfter === 'Never') return 'its pool has consolidateAfter: Never';
  const isLeftAlone = reason !== 'Empty' && spec.disruption.consolidationPolicy === 'WhenEmpty';
  return isLeftAlone ? 'it has pods, and its pool consolidates only empty nodes' : undefined;
}

/** Why the node is never consolidated as things are set. */
export function policyBlock({ claim, pool, price }: ManagedNode, reason: Reason): string | undefined {
  if (claim.cause === 'direct') return 'its NodeClaim was created directly, so it is never consolidated';
  if (!pool) return 'its pool no longer exists';
  const isUnpriced = reason !== 'Empty' && price === undefined;
  return poolPolicyBlock(pool, reason) ?? (isUnpriced ? 'its size has no known price to compare' : undefined);
}

/** What the node's and its pods' owners have forbidden. `heeds` turns off the rules that the pods bring. */
export function nodeBlocks(
  node: NodeView,
  view: ClusterView,
  now: number,
  heeds = { protectedPods: true, podBudgets: true },
): string[] {
  return [
    node.doNotDisrupt && `it has ${Annotation.doNotDisrupt}`,
    heeds.protectedPods && protectedPodBlock(node, now),
    heeds.podBudgets && podBudgetBlock(node.pods, view),
  ].filter((block) => typeof block === 'string');
}

/** What keeps the pods of a draining node from being evicted. */
export function drainBlocks(node: NodeView, view: ClusterView, now: number): string[] {
  return nodeBlocks({ ...node, doNotDisrupt: false }, view, now);
}

/** Budgets that cannot be read allow nothing. The cut may hold an older version of a pool that is not valid. */
function unreadPoolBlock({ claim, pool, poolName }: ManagedNode, { skipped = [] }: ClusterView): string | undefined {
  if (claim.cause === 'direct') return undefined;
  const invalid = skipped.find(({ kind, name }) => kind === Kinds.nodePool.kind && name === poolName);
  if (invalid) return `its pool is not valid: ${invalid.problem}`;
  return pool ? undefined : 'its pool no longer exists';
}

/** With a `terminationGracePeriod`, pods cannot hold back drift or expiry. */
export function isForced({ claim }: ManagedNode, reason: Reason): boolean {
  return !isConsolidation(reason) && claim.template.terminationGracePeriod !== undefined;
}

/** When its pods will have stood still for `consolidateAfter`, and for `least`. */
export function quietAt({ node, claim, pool }: ManagedNode, least = 0): number {
  const wait = Math.max(least, parseDuration(pool?.spec.disruption.consolidateAfter ?? '0s'));
  return Math.min(NEVER, Math.max(node.lastPodEventAt, claim.openedAt ?? 0) + wait);
}

export function consolidatableAt(member: ManagedNode, { rollouts }: ClusterView): number {
  const mayBeWanted = rollouts.length > 0 && totalCount(member.pods) === 0;
  return quietAt(member, mayBeWanted ? QUIET_IN_ROLLOUT : LEAST_QUIET);
}

/** What must hold both when a move is decided and just before it acts. `ownEvictions` may have used up a PDB. */
export function standingBlocks(
  member: ManagedNode,
  reason: Reason,
  { facts: { view, now } }: Fleet,
  { ownEvictions = false } = {},
): string[] {
  const policy =
    unreadPoolBlock(member, view) ??
    (isConsolidation(reason) && (policyBlock(member, reason) ?? rolloutBlock(member.pods, view)));
  const heedsPods = !isForced(member, reason);
  const heeds = { protectedPods: heedsPods, podBudgets: heedsPods && !ownEvictions };
  return [...nodeBlocks(member.node, view, now, heeds), ...(policy ? [policy] : [])];
}

/** What stops a move even once it has begun to evict. */
export function protectionBlock(
  member: ManagedNode,
  reason: Reason,
  { facts: { view, now } }: Fleet,
): string | undefined {
  return nodeBlocks(member.node, view, now, { protectedPods: !isForced(member, reason), podBudgets: false })[0];
}

const involved = new WeakMap<Fleet, Map<string, string>>();

/** The nodes that moves in flight take pods from or bring pods to, with a clause for each. */
export function nodesInMoves(fleet: Fleet): ReadonlyMap<string, string> {
  return remembered(involved, fleet, () => {
    const parts = fleet.facts.state.moves.flatMap((move): [string, string][] => [
      ...Object.keys(move.placements).map((node): [string, string] => [node, 'pods are being moved to it']),
      ...[...laterNodes(move), ...sourceNames(move)].map((node): [string, string] => [
        node,
        `it is part of a move: ${move.message}`,
      ]),
    ]);
    return new Map(parts);
  });
}

function timingBlock(member: ManagedNode, reason: Reason, { facts: { view, state, now } }: Fleet): string | undefined {
  const setback = state.setbacks.find((each) => each.pool === member.poolName && each.reason === reason);
  if (setback && now < setback.until) return `its pool waits until ${toTimestamp(setback.until)}, as ${setback.cause}`;
  const due = isConsolidation(reason) ? consolidatableAt(member, view) : 0;
  return now < due && due < NEVER ? `its pods changed lately, so it is left until ${toTimestamp(due)}` : undefined;
}

/** Everything that keeps the node from being taken for this reason now. */
export function blocksOf(member: ManagedNode, reason: Reason, fleet: Fleet): string[] {
  const { node, claim, poolName, pool } = member;
  if (isLeaving(member)) return [`it is being removed already: ${claim.termination?.message ?? 'it was deleted'}`];
  const inMove = nodesInMoves(fleet).get(node.name);
  if (inMove) return [inMove];
  return [
    ...standingBlocks(member, reason, fleet),
    pool?.metadata.deletionTimestamp && 'its pool is being deleted',
    reason === 'Underutilized' && !isReady(node) && 'it is not Ready',
    fleet.facts.demand.covered.has(claim.name) && 'it still expects the pods that it was bought for',
    timingBlock(member, reason, fleet),
    fleet.allowance(poolName, reason) === 0 && `its pool's budgets allow no more disruption for ${reason} now`,
  ].filter((block) => typeof block === 'string');
}
