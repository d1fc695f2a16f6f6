// The planner: which pending pods go on which nodes, and which nodes to buy. In order:
//   offers/            indexes every node that the pools could buy
//   first-fit.ts       decides which pods get a node, and in which zone or other domain, with placing/
//   packing/           puts those same pods on cheaper nodes
//   spare-nodes.ts     drops nodes that only a preference wants, and the scheduler would leave empty
//   hostname-spread.ts tries fewer nodes, shared evenly
//   use-prepaid.ts     moves pods to the sizes that commitments have paid for
//   recount.ts         places the pods again, where the new nodes themselves change a rule's counts
//   launch-choices.ts  settles each node's size, zone and fallbacks
//   explain.ts         says why a node was bought, or a pod left out

import { remembered } from '../../base/memo.ts';
import { CAPACITY_TYPES } from '../model/capacity-types.ts';
import type { ShapeCounts } from '../model/resources.ts';
import { whyBought, whyUnplaced } from './explain.ts';
import { firstFit, isWanting, placeDespiteEmptyDomains, placePending, placesMore } from './first-fit.ts';
import { evenOutHostnames, fillAboveFloors } from './hostname-spread.ts';
import { fallbacksOf, largestPod, spreadOverZones } from './launch-choices.ts';
import { asExistingNode } from './node-labels.ts';
import { billedAs, type NodeOffer } from './offers/offer.ts';
import { unmetMinValues } from './offers/sizing.ts';
import { repack, workFor } from './packing/repack.ts';
import type { Work } from './packing/work.ts';
import { type Bin, choiceKey, costOf } from './placing/bin.ts';
import { inForeignDomains } from './placing/domains.ts';
import { type Draft, requiredSpreads, startDraft } from './placing/draft.ts';
import { countsDaemons, recount } from './recount.ts';
import { dropSpareNodes } from './spare-nodes.ts';
import type { LaunchChoice, Plan, PlanInput, PlannedNode, UnplacedPods } from './types.ts';
import { usePrepaid } from './use-prepaid.ts';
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
    const { draft, mostCost } = bestDraft(assumed);
    if (countsDaemons(draft)) return describe(recount(input, draft));
    const strained = requiredSpreads(draft.pending).filter(({ peak, maxSkew }) => peak > maxSkew);
    const unsafe = inForeignDomains(strained, draft.offerIndex.sets.none);
    const spotCost = costOf(
      draft.bins.filter(({ offer }) => CAPACITY_TYPES[offer.offering.capacityType].isInterruptible),
    );
    spreadOverZones(draft, unsafe, Math.max(0, Math.min(spotCost * SPOT_VARIETY_SHARE, mostCost - costOf(draft.bins))));
    const upsetting = draft.bins.filter(({ offer }) => unsafe.has(offer));
    if (upsetting.length > 0 && replans === REPLANS) return describe(recount(input, draft));
    if (upsetting.length === 0) {
      // A node that an earlier draft wanted may be holding pods back, though this one does not buy it.
      const exact = replans > 0 && draft.pending.some(isWanting) ? recount(input, draft) : draft;
      return placesMore(exact, draft) ? describe(exact) : describe(draft, unsafe);
    }
    assumed = {
      ...input,
      nodes: [...assumed.nodes, ...upsetting.map(({ offer }) => ({ ...asExistingNode(offer, ''), closed: true }))],
    };
  }
}

interface Outcome {
  draft: Draft;
  /** USD per hour that the plan must keep under. */
  mostCost: number;
}

function bestDraft(given: PlanInput): Outcome {
  let best = draftPlan(given);
  if (!best.draft.offerIndex.soldOut.isEmpty && requiredSpreads(best.draft.pending.filter(isWanting)).length > 0) {
    // `minDomains` or a limit may leave a spread no way round what is sold out.
    const wider = draftPlan({ ...given, spreadsOverSoldOut: true });
    if (placesMore(wider.draft, best.draft)) best = wider;
  }
  const { pending, input } = best.draft;
  if (pending.some(isWanting) && pending.some(({ variants }) => variants.length > 1)) {
    // One pod's preference may have taken the domain or the limit that another needs.
    const plain = draftPlan({ ...input, settings: { ...input.settings, preferencePolicy: 'Ignore' } });
    if (placesMore(plain.draft, best.draft)) best = plain;
  }
  if (input.purpose === undefined) dropSpareNodes(best.draft);
  const isFinal = fillAboveFloors(best.draft);
  const evened = evenOutHostnames(best.draft);
  return { ...best, draft: usePrepaid(evened, evened === best.draft && !isFinal) };
}

/** First-fit settles which pods can be placed and in which domains. Repacking then lowers the bill. */
function draftPlan(input: PlanInput): Outcome {
  const fitted = firstFit(input);
  const work = workFor(fitted);
  const mostCost = costOf(fitted.bins) * FIRST_FIT_MARGIN;
  const hasRanks = new Set(fitted.pending.map(({ shape }) => shape.priority)).size > 1;
  const competesForNodes = hasRanks && fitted.openNodes.length > 0 && fitted.pending.some(({ left }) => left > 0);
  const draft = fitted.pending.some(isWanting) || competesForNodes ? placeByPriority(fitted, work) : fitted;
  repack(draft, work);
  const placesTheSame = draft.pending.every(({ left }, i) => left === fitted.pending[i]?.left);
  return { draft: placesTheSame && costOf(draft.bins) > mostCost ? fitted : draft, mostCost };
}

/** When not every pod can have a node, each priority gets all that it can before the next has its turn. */
function placeByPriority({ input, promoted }: Draft, work: Work): Draft {
  const draft = startDraft(input, promoted);
  const priorities = [...new Set(draft.pending.map(({ shape }) => shape.priority))].sort((a, b) => b - a);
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

function toChoice({ type, extras, offering: { zone, capacityType, price } }: NodeOffer): LaunchChoice {
  return { instanceType: type.name, zone, capacityType, price, extras };
}

function describeBin(draft: Draft, bin: Bin, fallbacks: LaunchChoice[], prepaidPerHour = 0): PlannedNode {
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
    ...(prepaidPerHour > 0 && { prepaidPerHour }),
  };
}

function describeUnplaced(draft: Draft): UnplacedPods[] {
  const screened = draft.refused.map(({ id, count, refusal = '' }) => ({ shape: id, count, reason: refusal }));
  const refused = draft.pending
    .filter(({ left }) => left > 0)
    .map(({ id, left, strict }) => ({ shape: id, count: left, reason: whyUnplaced(draft, strict) }));
  return [...refused, ...screened];
}

function describe(draft: Draft, unsafe = draft.offerIndex.sets.none): Plan {
  const priorityOf = ({ parts }: Bin): number =>
    parts.reduce((most, { variant }) => Math.max(most, variant.shape.priority), Number.NEGATIVE_INFINITY);
  // A caller that can commit only some of the nodes takes them from the front.
  const bins = draft.bins
    .map((bin) => ({ bin, priority: priorityOf(bin) }))
    .sort((first, second) => second.priority - first.priority || second.bin.offer.index - first.bin.offer.index);
  const known = new Map<string, LaunchChoice[]>();
  const fallbacksFor = (bin: Bin): LaunchChoice[] =>
    remembered(known, `${choiceKey(bin)} ${largestPod(bin)}`, () => fallbacksOf(draft, bin, unsafe).map(toChoice));
  const placements = draft.openNodes.flatMap(({ node, placed }): [string, ShapeCounts][] =>
    placed ? [[node.name, Object.fromEntries(placed)]] : [],
  );
  const relaxed = draft.pending.filter((pods) => pods.relaxed > 0).map((pods) => [pods.id, pods.relaxed]);
  const { largeDaemons } = draft.offerIndex;
  const covers = draft.input.prepaid?.coverOf(bins.map(({ bin }) => billedAs(bin.offer)));
  return {
    nodes: bins.map(({ bin }, i) => describeBin(draft, bin, fallbacksFor(bin), covers?.[i])),
    placements: Object.fromEntries(placements),
    unplaced: describeUnplaced(draft),
    ...(relaxed.length > 0 && { relaxed: Object.fromEntries(relaxed) }),
    ...(largeDaemons.length > 0 && { largeDaemons }),
    costPerHour: costOf(draft.bins),
    ...(covers && { prepaidPerHour: covers.reduce((sum, cover) => sum + cover, 0) }),
  };
}
