import { totalCount } from '../model/resources.ts';
import { dueFor } from './placing/bin.ts';
import { type Draft, type PendingShape, requiredSpreads, startDraft } from './placing/draft.ts';
import { leads, onceLed, withinReach } from './placing/followers.ts';
import { Placer } from './placing/placer.ts';
import type { PodVariant } from './placing/variant.ts';
import type { PlanInput } from './types.ts';

/** First-fit starts again with the pods that it left out, at most this often, and less when the plan is large. */
const MAX_RETRIES = 6;
const RETRY_WORK = 40_000;
/** How long a chain of pods, each with an affinity for the next, is followed. */
const MAX_CHAIN = 4;

/** `plan` begins with first-fit, so asking for its cost afterwards is free. Inputs are never changed. */
const costs = new WeakMap<PlanInput, number>();

/** It has pods left, though some node that may be bought would hold one. */
export function isWanting({ left, strict }: PendingShape): boolean {
  return left > 0 && strict.offers.holds(strict.size);
}

/** Compares the pods left out, the highest priority first. */
export function placesMore(draft: Draft, other: Draft): boolean {
  const gains = new Map<number, number>();
  for (const { shape, left } of other.pending) gains.set(shape.priority, (gains.get(shape.priority) ?? 0) + left);
  for (const { shape, left } of draft.pending) gains.set(shape.priority, (gains.get(shape.priority) ?? 0) - left);
  const [, gain = 0] = [...gains].sort(([a], [b]) => b - a).find(([, pods]) => pods !== 0) ?? [];
  return gain > 0;
}

/** About what one pass of first-fit takes. */
export function sizeOfInput({ demand, nodes }: PlanInput): number {
  return totalCount(demand) + nodes.length;
}

/** Karpenter's method: the largest pod first, each node grown until no size holds it, and price looked at last. */
export function firstFit(input: PlanInput): Draft {
  let best = fitOnce(input, []);
  let last = best;
  for (let retries = Math.min(MAX_RETRIES, RETRY_WORK / sizeOfInput(input)); retries > 0; retries--) {
    const stuck = crowdedOut(last);
    const promoted = [...new Set([...stuck, ...last.promoted])];
    if (promoted.join() === last.promoted.join()) break;
    last = fitOnce(input, promoted);
    if (placesMore(last, best)) best = last;
  }
  costs.set(input, dueFor(best.bins, input.prepaid));
  return best;
}

/** USD per hour that first-fit's new nodes would add to the bill. */
export function firstFitCost(input: PlanInput): number {
  return costs.get(input) ?? dueFor(firstFit(input).bins, input.prepaid);
}

function fitOnce(input: PlanInput, promoted: readonly string[]): Draft {
  const draft = startDraft(input, promoted);
  placePending(draft, draft.pending);
  placeDespiteEmptyDomains(draft, draft.pending);
  return draft;
}

/** The shapes with pods left that might have fared better earlier: they have rules, or fewer offers than another. */
function crowdedOut({ pending, input }: Draft): string[] {
  const stuck = pending.filter(isWanting);
  if (stuck.length === 0 || pending.length < 2) return [];
  const served = pending.filter(({ id, left }) => left < (input.demand[id] ?? 0));
  const rivals = [...new Set(served.map(({ strict }) => strict.offers))];
  const hasFewerChoices = ({ rules, countedBy, offers }: PodVariant): boolean =>
    rules.length + countedBy.length > 0 || rivals.some((others) => !others.without(offers).isEmpty);
  return stuck.filter(({ strict }) => hasFewerChoices(strict)).map(({ id }) => id);
}

/** Places one pod. If it waits for a pod that it has an affinity for, that one goes first, where it can be followed. */
function placeWithLeaders(
  draft: Draft,
  pods: PendingShape,
  variant: PodVariant,
  chain: PendingShape[],
  sameNode: PodVariant[] = [],
): boolean {
  if (pods.left === 0) return false;
  const isPlaced = (): boolean => new Placer(draft, variant, sameNode).placeOne(pods.id);
  let placed = isPlaced();
  for (const { group } of variant.rules) {
    if (placed || group.kind !== 'affinity' || chain.length === MAX_CHAIN) continue;
    const follower = onceLed(variant);
    const reach = withinReach(follower, group);
    const leader = draft.pending.find(
      (other) =>
        group.members.has(other.shape) &&
        other.left > 0 &&
        ![pods, ...chain].includes(other) &&
        other.strict.offers.and(reach).holds(other.strict.size),
    );
    if (!leader) continue;
    const { offers, sharable } = leader.strict;
    const narrowed = { ...leader.strict, offers: offers.and(reach), sharable: sharable.and(reach) };
    const isPerNode = variant.rules.some(({ group: each }) => each.isPerNode && leads(leader.shape, each));
    const beside = isPerNode ? [...sameNode, follower] : [];
    placed = placeWithLeaders(draft, leader, narrowed, [...chain, pods], beside) && isPlaced();
  }
  if (placed) notePlaced(pods, variant);
  return placed;
}

function notePlaced(pods: PendingShape, variant: PodVariant): void {
  pods.left--;
  if (variant.isRelaxed) pods.relaxed++;
}

/** Pods that share a disk fill the nodes that have it attached, before one of them attaches it to another. */
function placeSharingDisks(draft: Draft, pods: PendingShape, variant: PodVariant, beside: PodVariant): void {
  const disks = draft.topology.diskGroups(pods.shape);
  while (pods.left > 0) {
    if (disks.every(({ total }) => total > 0)) {
      const placer = new Placer(draft, beside);
      while (pods.left > 0 && placer.placeOne(pods.id)) notePlaced(pods, variant);
    }
    if (pods.left === 0 || !new Placer(draft, variant).placeOne(pods.id)) return;
    notePlaced(pods, variant);
  }
}

/** The scheduler binds a pod to a node that has room, whatever the pod prefers. A node bought for it would stay empty. */
function fillExistingNodes(draft: Draft, pods: PendingShape): void {
  for (const variant of pods.variants) {
    const placer = new Placer(draft, variant);
    while (pods.left > 0 && placer.placeOnExisting(pods.id)) notePlaced(pods, variant);
  }
}

/** Only once the pods that it follows are somewhere: with daemons on the way, it cannot be the first of its group. */
function placeWithoutDaemons(draft: Draft, pods: PendingShape, { withoutDaemons, metByDaemons }: PodVariant): void {
  if (!withoutDaemons || metByDaemons.some(({ total }) => total === 0)) return;
  const placer = new Placer(draft, withoutDaemons);
  while (pods.left > 0 && placer.placeOne(pods.id)) notePlaced(pods, withoutDaemons);
}

function placeLap(draft: Draft, pending: readonly PendingShape[]): boolean {
  const prefersInVain = draft.input.purpose === undefined && draft.openNodes.length > 0;
  let placer: Placer | undefined;
  let progressed = false;
  for (const pods of pending) {
    const before = pods.left;
    if (prefersInVain && pods.variants.length > 1) fillExistingNodes(draft, pods);
    for (const variant of pods.variants) {
      if (pods.left === 0) break;
      if (variant.besideDisks) {
        placeSharingDisks(draft, pods, variant, variant.besideDisks);
        placer = undefined;
        continue;
      }
      if (!placer?.continueWith(variant)) placer = new Placer(draft, variant);
      while (pods.left > 0 && placer.placeOne(pods.id)) notePlaced(pods, variant);
    }
    if (pods.left > 0) placeWithoutDaemons(draft, pods, pods.strict);
    progressed ||= pods.left < before;
  }
  return progressed;
}

function placePromoted(draft: Draft, pending: readonly PendingShape[]): boolean {
  const byId = new Map(draft.promoted.length > 0 ? pending.map((pods) => [pods.id, pods]) : []);
  let progressed = false;
  for (const pods of draft.promoted.flatMap((id) => byId.get(id) ?? [])) {
    const follows = pods.strict.rules.some(({ group }) => group.kind === 'affinity' && !group.claim);
    do progressed = placeLap(draft, [pods]) || progressed;
    while (follows && placeWithLeaders(draft, pods, pods.strict, []));
  }
  return progressed;
}

/** Places what it can, first-fit. A pod whose rule waits for other pods is tried again once they are placed. */
export function placePending(draft: Draft, pending: readonly PendingShape[]): boolean {
  const progressed = [placePromoted(draft, pending), placeLap(draft, pending)].includes(true);
  const waits = ({ left, strict }: PendingShape): boolean =>
    left > 0 && strict.rules.some(({ group }) => group.kind !== 'anti-affinity');
  for (let again = progressed; again; ) again = placeLap(draft, pending.filter(waits));
  return progressed;
}

/** The scheduler does not see a domain in which no node could be had, so such a one must hold no pod back. */
export function placeDespiteEmptyDomains(draft: Draft, pending: readonly PendingShape[]): void {
  const stuck = pending.filter(({ left }) => left > 0);
  let forgotten = false;
  for (const { domains, counts, domainMap } of requiredSpreads(stuck)) {
    for (const domain of domains) {
      if (!counts.has(domain) && !domainMap.existing().has(domain)) forgotten = domains.delete(domain);
    }
  }
  if (forgotten) placePending(draft, stuck);
}
