import type { OfferSet } from './offers/offer-set.ts';
import { Work } from './packing/work.ts';
import { addPods, type Bin, binOf, hasSpareRoom, hostnameRulesAllow } from './placing/bin.ts';
import { wideGroupsOf } from './placing/domains.ts';
import type { Draft, PendingShape } from './placing/draft.ts';
import type { PodVariant } from './placing/variant.ts';
import { fitsBoth } from './vector.ts';

/** A step is one look at one node. */
const STEPS = 10_000_000;

/** The offers to which a pod can go from a bin without any required rule noticing. Undefined if it must stay. */
function reachFrom({ offer }: Bin, strict: PodVariant): OfferSet | undefined {
  const groups = [...strict.rules.map(({ group }) => group), ...strict.countedBy];
  if (groups.some(({ isRequired, isPerNode, kind }) => isRequired && isPerNode && kind === 'affinity'))
    return undefined;
  let reach = strict.sharable;
  for (const { isRequired, domainMap } of wideGroupsOf(strict)) {
    if (!isRequired) continue;
    for (const within of domainMap.offers().values()) if (within.has(offer)) reach = reach.and(within);
  }
  return reach;
}

/** The other bins as they would be with this one's pods in their spare room, if all of the pods fit. */
function absorbing(
  bin: Bin,
  others: readonly Bin[],
  pendingOf: (variant: PodVariant) => PendingShape,
  soldOut: OfferSet,
  work: Work,
): Map<Bin, Bin> | undefined {
  const filled = new Map<Bin, Bin>();
  for (const { variant, count } of bin.parts) {
    const { strict } = pendingOf(variant);
    const allowed = reachFrom(bin, strict);
    if (!allowed) return undefined;
    const reach = soldOut.has(bin.offer) ? allowed : allowed.without(soldOut);
    let left = count;
    for (const other of others) {
      if (left === 0) break;
      work.spend(1);
      if (other === bin || !fitsBoth(other.load, strict.size, other.offer.room)) continue;
      let target = filled.get(other) ?? other;
      for (; left > 0 && hasSpareRoom(target, strict, reach) && hostnameRulesAllow(target, strict, true); left--) {
        if (target === other) {
          target = { ...binOf(other.offer, other.offers, other.parts), ignoresMinValues: other.ignoresMinValues };
          filled.set(other, target);
        }
        addPods(target, strict, reach, 1);
      }
    }
    if (left > 0) return undefined;
  }
  return filled;
}

/**
 * Nodes open one by one, and the scheduler binds a waiting pod to the first that has room, whatever the pod prefers.
 * So a node whose pods all fit in the others' spare room may stay empty, and is not bought.
 */
export function dropSpareNodes(draft: Draft): void {
  if (draft.pending.every(({ variants }) => variants.length === 1)) return;
  const byShape = new Map(draft.pending.map((pods) => [pods.shape, pods]));
  const pendingOf = ({ shape }: PodVariant): PendingShape => byShape.get(shape) as PendingShape;
  const work = new Work(STEPS);
  const bins = new Set(draft.bins);
  let others = draft.bins;
  for (const bin of draft.bins.toSorted((first, second) => first.podCount - second.podCount)) {
    if (work.isDone) break;
    if (bin.parts.every(({ variant }) => pendingOf(variant).variants.length === 1)) continue;
    const filled = absorbing(bin, others, pendingOf, draft.offerIndex.soldOut, work);
    if (!filled) continue;
    for (const [other, target] of filled) Object.assign(other, target);
    for (const { variant, count } of bin.parts) {
      if (!variant.isRelaxed && pendingOf(variant).strict.isRelaxed) pendingOf(variant).relaxed += count;
    }
    draft.headroom.exchange(bin.offer, undefined);
    bins.delete(bin);
    others = [...bins];
  }
  draft.bins = others;
}
