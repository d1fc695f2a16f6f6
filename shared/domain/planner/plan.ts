// The planner: which pending pods go on which nodes, and which nodes to buy. In order:
//   offers/            indexes every node that the pools could buy
//   first-fit.ts       decides which pods get a node, and in which zone or other domain, with placing/
//   packing/           puts those same pods on cheaper nodes
//   launch-choices.ts  settles each node's size, zone and fallbacks
//   explain.ts         says why a node was bought, or a pod left out

import { remembered } from '../../base/memo.ts';
import { CAPACITY_TYPES } from '../model/capacity-types.ts';
import type { ShapeCounts } from '../model/resources.ts';
import { whyBought, whyUnplaced } from './explain.ts';
import { firstFit, placeDespiteEmptyDomains, placePending } from './first-fit.ts';
import { fallbacksOf, spreadOverZones } from './launch-choices.ts';
import { labelsOfNewNode } from './node-labels.ts';
import type { NodeOffer } from './offers/offer.ts';
import type { OfferSet } from './offers/offer-set.ts';
import { unmetMinValues } from './offers/sizing.ts';
import { repack, workFor } from './packing/repack.ts';
import type { Work } from './packing/work.ts';
import { type Bin, choiceKey, costOf } from './placing/bin.ts';
import { inForeignDomains } from './placing/domains.ts';
import { type Draft, demandedShapes, type PendingShape, requiredSpreads, startDraft } from './placing/draft.ts';
import type { ExistingNode, LaunchChoice, Plan, PlanInput, PlannedNode, UnplacedPods } from './types.ts';
import { amountOf, DISKS } from './vector.ts';

/** No plan costs more than this times first-fit. */
const FIRST_FIT_MARGIN = 1.005;
/** The share of the spot bill that may go on buying several sizes. */
const SPOT_VARIETY_SHARE = 0.015;
/** How often the room that repacking frees under a limit is filled again. */
const REFILLS = 3;
/** How often a plan is made again because its own nodes gave a spread constraint a new domain. */
const REPLANS = 4;

/** Decides where pending pods go and which nodes to buy. Pure and deterministic; see docs/planning.md. */
export function plan(input: PlanInput): Plan {
  let assumed = input;
  for (let replans = 0; ; replans++) {
    const { draft, mostCost } = draftPlan(assumed);
    const strained = requiredSpreads(draft.pending).filter(({ peak, maxSkew }) => peak > maxSkew);
    const unsafe = inForeignDomains(strained, draft.offerIndex.sets.none);
    const spotCost = costOf(
      draft.bins.filter(({ offer }) => CAPACITY_TYPES[offer.offering.capacityType].isInterruptible),
    );
    spreadOverZones(draft, unsafe, Math.max(0, Math.min(spotCost * SPOT_VARIETY_SHARE, mostCost - costOf(draft.bins))));
    const upsetting = draft.bins.filter(({ offer }) => unsafe.has(offer));
    if (upsetting.length === 0 || replans === REPLANS) return describe(draft, unsafe);
    assumed = { ...input, nodes: [...assumed.nodes, ...upsetting.map(asClosedNode)] };
  }
}

/** First-fit settles which pods can be placed and in which domains. Repacking then lowers the bill. */
function draftPlan(input: PlanInput): { draft: Draft; mostCost: number } {
  const fitted = firstFit(input);
  const work = workFor(fitted);
  const firstFitCost = costOf(fitted.bins);
  const isContested = fitted.pending.some(({ left, strict }) => left > 0 && strict.offers.holds(strict.size));
  const hasRanks = new Set(fitted.pending.map(({ shape }) => shape.priority)).size > 1;
  const isShort =
    isContested || (hasRanks && fitted.pending.some(({ left }) => left > 0) && fitted.openNodes.length > 0);
  const draft = isShort ? placeByPriority(input, work) : fitted;
  repack(draft, work);
  const placesTheSame = draft.pending.every(({ left }, at) => left === fitted.pending[at]?.left);
  const mostCost = firstFitCost * FIRST_FIT_MARGIN;
  return { draft: placesTheSame && costOf(draft.bins) > mostCost ? fitted : draft, mostCost };
}

/** When not every pod can have a node, each priority gets all that it can before the next has its turn. */
function placeByPriority(input: PlanInput, work: Work): Draft {
  const draft = startDraft(input);
  const priorities = [...new Set(draft.pending.map(({ shape }) => shape.priority))].sort((a, b) => b - a);
  const isWanting = ({ left, strict }: PendingShape): boolean => left > 0 && strict.offers.holds(strict.size);
  for (const priority of priorities) {
    const pending = draft.pending.filter(({ shape }) => shape.priority === priority);
    let progressed = placePending(draft, pending);
    for (let refills = 0; progressed && refills < REFILLS && pending.some(isWanting); refills++) {
      progressed = repack(draft, work) && placePending(draft, pending);
    }
    placeDespiteEmptyDomains(draft, pending);
  }
  // A pod may have been waiting for one of lower priority to keep it company.
  placePending(
    draft,
    draft.pending.toSorted((first, second) => second.shape.priority - first.shape.priority),
  );
  return draft;
}

function asClosedNode({ offer: { pool, type, offering, custom } }: Bin): ExistingNode {
  const labels = labelsOfNewNode(pool, type, offering, custom);
  return { name: '', labels, taints: pool.taints, allocatable: {}, pods: {}, closed: true };
}

function toChoice({ type, offering: { zone, capacityType, price } }: NodeOffer): LaunchChoice {
  return { instanceType: type.name, zone, capacityType, price };
}

function describeBin(draft: Draft, bin: Bin, fallbacks: LaunchChoice[]): PlannedNode {
  const { offer } = bin;
  const pods = new Map<string, number>();
  for (const { variant, count } of bin.parts) pods.set(variant.shape.id, (pods.get(variant.shape.id) ?? 0) + count);
  const requests = new Map(draft.offerIndex.dimensions.map((name, at) => [name, bin.load[at] ?? 0]));
  for (const daemon of offer.daemons) {
    for (const name in daemon.requests) requests.set(name, (requests.get(name) ?? 0) + amountOf(daemon.requests, name));
  }
  const isRelaxed = bin.ignoresMinValues && unmetMinValues(offer, bin.offers, bin.load) !== undefined;
  return {
    pool: offer.pool.name,
    choice: toChoice(offer),
    fallbacks,
    labels: offer.custom,
    pods: Object.fromEntries(pods),
    requests: Object.fromEntries([...requests].filter(([name, amount]) => amount > 0 && name !== DISKS)),
    reason: whyBought(draft, bin),
    ...(isRelaxed && { minValuesRelaxed: true }),
  };
}

function describeUnplaced(draft: Draft): UnplacedPods[] {
  const blocked = demandedShapes(draft.input).flatMap(({ id, shape, count }) =>
    shape.blocked === undefined ? [] : [{ shape: id, count, reason: shape.blocked }],
  );
  const refused = draft.pending
    .filter(({ left }) => left > 0)
    .map(({ id, left, strict }) => ({ shape: id, count: left, reason: whyUnplaced(draft, strict) }));
  return [...refused, ...blocked];
}

function describe(draft: Draft, unsafe: OfferSet): Plan {
  const priorityOf = ({ parts }: Bin): number =>
    parts.reduce((most, { variant }) => Math.max(most, variant.shape.priority), Number.NEGATIVE_INFINITY);
  // A caller that can commit only some of the nodes takes them from the front.
  const bins = draft.bins
    .map((bin) => ({ bin, priority: priorityOf(bin) }))
    .sort((first, second) => second.priority - first.priority || second.bin.offer.index - first.bin.offer.index);
  const known = new Map<string, LaunchChoice[]>();
  const fallbacksFor = (bin: Bin): LaunchChoice[] =>
    remembered(known, choiceKey(bin), () => fallbacksOf(draft, bin, unsafe).map(toChoice));
  const placements = draft.openNodes.flatMap(({ node, placed }): [string, ShapeCounts][] =>
    placed ? [[node.name, Object.fromEntries(placed)]] : [],
  );
  const relaxed = draft.pending.filter((pods) => pods.relaxed > 0).map((pods) => [pods.id, pods.relaxed]);
  return {
    nodes: bins.map(({ bin }) => describeBin(draft, bin, fallbacksFor(bin))),
    placements: Object.fromEntries(placements),
    unplaced: describeUnplaced(draft),
    ...(relaxed.length > 0 && { relaxed: Object.fromEntries(relaxed) }),
    costPerHour: costOf(draft.bins),
  };
}
