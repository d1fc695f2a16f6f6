// The scheduler measures a hostname spread against the emptiest node that it sees. A draft takes that to be an empty
// one, which is always safe. But when every node has some of the pods, each may hold more than `maxSkew`.

import { at } from '../../base/at.ts';
import { placePending, sizeOfInput } from './first-fit.ts';
import { costOf } from './placing/bin.ts';
import { type Draft, type PendingShape, startDraft } from './placing/draft.ts';
import type { TopologyGroup } from './placing/topology.ts';

/** At most this many numbers of nodes are tried, and fewer when the plan is large. */
const MAX_TRIALS = 10;
const TRIAL_WORK = 16_000;
const GROWTH = 1.25;

function isHostnameSpread({ kind, isPerNode }: TopologyGroup): boolean {
  return kind === 'spread' && isPerNode;
}

function hostnameSpreadsOf({ strict }: PendingShape): TopologyGroup[] {
  return strict.rules.map(({ group }) => group).filter(isHostnameSpread);
}

/** The group's pods on each existing node that it sees. */
function existingCounts({ openNodes, closedNodes }: Draft, group: TopologyGroup): number[] {
  return [...openNodes, ...closedNodes]
    .filter(({ node }) => group.domainMap.ofNode(node) !== undefined)
    .map(({ hostnameCounts }) => hostnameCounts?.countOf(group) ?? 0);
}

/** The least count on any node that the group may see, as the draft stands. */
function floorOf(draft: Draft, group: TopologyGroup): number {
  const seen = group.domainMap.seenOffers();
  const existing = existingCounts(draft, group);
  const bins = draft.bins.filter(({ offers }) => offers.meets(seen));
  const certain = existing.length + bins.filter(({ offers }) => offers.without(seen).isEmpty).length;
  if (certain < group.minDomains) return 0;
  const counts = [...existing, ...bins.map(({ hostnameCounts }) => hostnameCounts?.countOf(group) ?? 0)];
  return counts.reduce((least, count) => Math.min(least, count));
}

/** Round by round, lets each node take more of the waiting pods once every node has caught up. */
function dealRounds(draft: Draft): void {
  for (let hasPlaced = true; hasPlaced; ) {
    hasPlaced = false;
    for (const pods of draft.pending) {
      const rising = pods.left > 0 ? hostnameSpreadsOf(pods) : [];
      if (rising.length === 0) continue;
      const before = { floors: rising.map(({ floor }) => floor), forbidden: draft.forbidden };
      for (const group of rising) {
        group.floor = floorOf(draft, group);
        if (group.floor > 0) draft.forbidden = draft.forbidden.or(group.domainMap.seenOffers());
      }
      if (rising.some(({ floor }) => floor > 0) && placePending(draft, [pods])) {
        hasPlaced = true;
        continue;
      }
      // A floor that placed nothing must not forbid nodes.
      for (const [i, group] of rising.entries()) group.floor = at(before.floors, i);
      draft.forbidden = before.forbidden;
    }
  }
}

/** Places what hostname spreads have kept out of a draft. True when its pods may no longer be repacked. */
export function fillAboveFloors(draft: Draft): boolean {
  dealRounds(draft);
  // A spread does not hold back a pod that it only counts, if that comes after the pods that have the rule.
  const waiting = draft.pending.filter(({ left, strict }) => left > 0 && strict.countedBy.some(isHostnameSpread));
  for (const { strict } of waiting)
    for (const group of strict.countedBy) group.guardsNodes &&= !isHostnameSpread(group);
  if (placePending(draft, waiting)) dealRounds(draft);
  return waiting.length > 0 || !draft.forbidden.isEmpty;
}

/** Deals the spread pods out over the existing nodes and this many new ones. The rest follow. */
function dealOver(nodes: number, { input, promoted }: Draft): Draft {
  const draft = startDraft(input, promoted);
  draft.mostBins = nodes;
  placePending(
    draft,
    draft.pending.filter((pods) => hostnameSpreadsOf(pods).length > 0),
  );
  dealRounds(draft);
  draft.mostBins = Infinity;
  placePending(draft, draft.pending);
  fillAboveFloors(draft);
  return draft;
}

/** No fewer nodes can hold what the draft has put on new ones. */
function fewestNodes({ bins, offerIndex }: Draft): number {
  const shares = offerIndex.dimensions.map((_, d) => {
    const load = bins.reduce((sum, bin) => sum + at(bin.load, d), 0);
    return load / offerIndex.sets.all.efficient.reduce((most, { room }) => Math.max(most, at(room, d)), 1);
  });
  return Math.ceil(Math.max(...shares));
}

function isBetter(trial: Draft, best: Draft): boolean {
  const gains = trial.pending.map(({ left }, i) => at(best.pending, i).left - left);
  if (gains.some((gain) => gain < 0)) return false;
  return gains.some((gain) => gain > 0) || costOf(trial.bins) < costOf(best.bins) - 1e-9;
}

/** The draft, or a cheaper or fuller one in which pods with a hostname spread share their nodes evenly. */
export function evenOutHostnames(draft: Draft): Draft {
  let trials = Math.min(MAX_TRIALS, Math.floor(TRIAL_WORK / sizeOfInput(draft.input)));
  if (trials === 0 || (draft.bins.length === 0 && draft.pending.every(({ left }) => left === 0))) return draft;
  // An existing node that got none of the pods holds the least count at zero.
  const mayRise = (group: TopologyGroup): boolean => !existingCounts(draft, group).includes(0);
  const candidates = draft.pending.filter((pods) => hostnameSpreadsOf(pods).some(mayRise));
  if (candidates.length === 0) return draft;
  const pods = candidates.reduce((sum, { id }) => sum + (draft.input.demand[id] ?? 0), 0);
  const fewest = fewestNodes(draft);
  let best = dealOver(0, draft);
  if (!isBetter(best, draft)) best = draft;
  for (let nodes = Math.max(1, fewest); nodes < pods && trials > 0; trials--, nodes = Math.ceil(nodes * GROWTH)) {
    const trial = dealOver(nodes, draft);
    if (isBetter(trial, best)) best = trial;
  }
  return best;
}
