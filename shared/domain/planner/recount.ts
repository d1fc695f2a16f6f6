// A new node can change the counts of a rule: it is a new domain, or it runs a DaemonSet that the rule counts. Which
// pods fit is then known only once the nodes are.

import { at } from '../../base/at.ts';
import { isWanting, placeDespiteEmptyDomains, placePending, placesMore, sizeOfInput } from './first-fit.ts';
import { fillAboveFloors } from './hostname-spread.ts';
import { asExistingNode } from './node-labels.ts';
import type { NodeOffer } from './offers/offer.ts';
import { cheapestOffer } from './offers/sizing.ts';
import { binOf } from './placing/bin.ts';
import { placesAmong, wideGroupsOf } from './placing/domains.ts';
import { type Draft, startDraft, type Turn } from './placing/draft.ts';
import { Placer } from './placing/placer.ts';
import type { TopologyGroup } from './placing/topology.ts';
import type { PodVariant } from './placing/variant.ts';
import type { PlanInput } from './types.ts';

/** At most this many additions of nodes are tried, and fewer when the plan is large. */
const MAX_TRIALS = 80;
const TRIAL_WORK = 30_000;

/** Whether a pod's rule counts the daemons of other nodes than its own. */
export function countsDaemons({ pending, input }: Draft): boolean {
  const looksFurther = ({ countedBy, metByDaemons }: PodVariant, group: TopologyGroup): boolean => {
    if (group.kind === 'affinity') return countedBy.includes(group) && !metByDaemons.includes(group);
    return group.kind === 'spread' || !group.isPerNode;
  };
  return pending.some(({ strict }) =>
    strict.rules.some(
      ({ group }) => input.daemonSets.some((daemon) => group.members.has(daemon)) && looksFurther(strict, group),
    ),
  );
}

/** Puts each pod back on the node that it had in an earlier draft, in the same order, where the rules still allow. */
function replay(draft: Draft, turns: readonly Turn[]): void {
  const byId = new Map(draft.pending.map((pods) => [pods.id, pods]));
  const byName = new Map(draft.openNodes.map((open) => [open.node.name, open]));
  for (const { id, node } of turns) {
    const [pods, open] = [byId.get(id), byName.get(node)];
    if (pods && open && new Placer({ ...draft, openNodes: [open] }, pods.strict).placeOnExisting(id)) pods.left--;
  }
}

function nameOf(index: number): string {
  return `(new node ${index})`;
}

/** Places the pods as if these nodes were there already, and buys no others. Those left empty are dropped. */
function placeOn(
  offers: readonly NodeOffer[],
  input: PlanInput,
  promoted: readonly string[],
  earlier: Turn[] = [],
): Draft {
  const added = offers.map((offer, i) => asExistingNode(offer, nameOf(i)));
  const draft = startDraft({ ...input, nodes: [...input.nodes, ...added] }, promoted);
  for (const offer of offers) draft.headroom.exchange(undefined, offer);
  draft.mostBins = 0;
  const turns: Turn[] = [];
  draft.turns = turns;
  replay(draft, earlier);
  placePending(draft, draft.pending);
  placeDespiteEmptyDomains(draft, draft.pending);
  fillAboveFloors(draft);
  const open = draft.openNodes.splice(draft.openNodes.length - added.length);
  // Any other size or zone would change the counts again, so these nodes have no fallbacks.
  const { none } = draft.offerIndex.sets;
  const bins = offers.map((offer, i) => {
    const counts = draft.pending.map(({ id, strict }) => ({
      variant: strict,
      offers: none,
      count: open[i]?.placed?.get(id) ?? 0,
    }));
    return binOf(
      offer,
      none,
      counts.filter(({ count }) => count > 0),
    );
  });
  const used = [...bins.keys()].filter((i) => at(bins, i).podCount > 0);
  if (used.length === offers.length) return { ...draft, bins };
  const renamed = new Map(used.map((before, i) => [nameOf(before), nameOf(i)]));
  const kept = turns.map(({ id, node }) => ({ id, node: renamed.get(node) ?? node }));
  return placeOn(
    used.map((i) => at(offers, i)),
    input,
    promoted,
    kept,
  );
}

/** Nodes that might take the pods left over: in each domain that they can use, enough for all of them, or else one. */
function* additionsFor({ pending, headroom, offerIndex }: Draft): Generator<{ id: string; offers: NodeOffer[] }> {
  for (const { id, strict, left } of pending.filter(isWanting)) {
    const cheapest = placesAmong(strict.offers, wideGroupsOf(strict)).flatMap(
      ({ offers }) =>
        cheapestOffer(offerIndex.likeliest(offers, strict.size), strict.size, { headroom }) ??
        cheapestOffer(offers, strict.size, { headroom }) ??
        [],
    );
    if (left > 1 && cheapest.length > 0) {
      yield { id, offers: Array.from({ length: left }, (_, i) => at(cheapest, i % cheapest.length)) };
    }
    for (const offer of cheapest) yield { id, offers: [offer] };
  }
}

function affordable(offers: readonly NodeOffer[], { headroom, bins }: Draft): NodeOffer[] {
  const left = headroom.afresh(bins);
  return offers.filter((offer) => {
    if (!left.affords(offer)) return false;
    left.exchange(undefined, offer);
    return true;
  });
}

/** Each way to add nodes for one shape's pods: the others stay where they are, or are all placed again, or make way. */
function* trialsAfter(draft: Draft, input: PlanInput): Generator<{ id: string; trial: Draft }> {
  const held = offersOf(draft);
  for (const { id, offers } of additionsFor(draft)) {
    const added = affordable(offers, draft);
    yield { id, trial: placeOn([...held, ...added], input, draft.promoted, draft.turns) };
    yield { id, trial: placeOn([...held, ...added], input, draft.promoted) };
    yield { id, trial: placeOn([...added, ...held], input, [...new Set([id, ...draft.promoted])]) };
  }
}

function offersOf({ bins }: Draft): NodeOffer[] {
  return bins.map(({ offer }) => offer);
}

function leftOf({ pending }: Draft, id: string): number {
  return pending.find((pods) => pods.id === id)?.left ?? 0;
}

/** Places the pods again on a draft's nodes, and adds nodes for as long as that places more. */
export function recount(input: PlanInput, first: Draft): Draft {
  let trials = Math.min(MAX_TRIALS, TRIAL_WORK / sizeOfInput(input));
  const improve = (draft: Draft): Draft | undefined => {
    // A node for one pod may put another out, which then wants a node of its own.
    const starts = [draft];
    for (const start of starts) {
      for (const { id, trial } of trialsAfter(start, input)) {
        if (placesMore(trial, draft)) return trial;
        if (--trials <= 0) return undefined;
        if (start === draft && leftOf(trial, id) < leftOf(draft, id)) starts.push(trial);
      }
    }
    return undefined;
  };
  let best = placeOn(offersOf(first), input, first.promoted);
  while (trials-- > 0) {
    const better = improve(best);
    if (!better) break;
    best = better;
  }
  return best;
}
