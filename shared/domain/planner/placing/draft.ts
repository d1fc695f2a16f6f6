import type { PodShape } from '../../model/pod-shape.ts';
import { screenFor } from '../limits.ts';
import { Headroom } from '../offers/headroom.ts';
import { offerIndexFor } from '../offers/offer-index.ts';
import type { OfferSet } from '../offers/offer-set.ts';
import type { PlanInput } from '../types.ts';
import { amountOf } from '../vector.ts';
import type { Bin } from './bin.ts';
import { inForeignDomains, placesAmong, wideGroupsOf } from './domains.ts';
import { type OpenNode, runningShapes, surveyNodes } from './open-nodes.ts';
import { Topology, type TopologyGroup } from './topology.ts';
import { type PodVariant, stepsOfRelaxation, type VariantContext, variantOf } from './variant.ts';

/** The pods of one shape that want a node. */
export interface PendingShape {
  id: string;
  shape: PodShape;
  left: number;
  relaxed: number;
  /** From all preferences to none. */
  variants: PodVariant[];
  /** The last of them. */
  strict: PodVariant;
}

/** One pod of a shape, placed on an existing node. */
export interface Turn {
  id: string;
  node: string;
}

/** A plan in the making. */
export interface Draft extends VariantContext {
  pending: PendingShape[];
  refused: WantedShape[];
  promoted: readonly string[];
  openNodes: OpenNode[];
  closedNodes: OpenNode[];
  bins: Bin[];
  headroom: Headroom;
  /** The index's, with offers that would upset a spread constraint put last. */
  tiers: OfferSet[];
  /** Pods pinned to each domain so far, to settle ties evenly. */
  pinned: Map<string, number>;
  /** What may not be bought because of a hostname spread, to which a new node is an empty domain. */
  mostBins: number;
  forbidden: OfferSet;
  /** Kept, in order, only where someone has asked for it. */
  turns?: Turn[];
}

interface WantedShape {
  id: string;
  shape: PodShape;
  count: number;
  /** Why it is not planned at all. */
  refusal?: string;
}

export function wantedShapes(input: PlanInput): WantedShape[] {
  const { demand, shapes } = input;
  const screen = screenFor(input);
  const wanted: WantedShape[] = [];
  for (const id of Object.keys(demand).sort()) {
    const [shape, count = 0] = [shapes[id], demand[id]];
    if (shape && count > 0) wanted.push({ id, shape, count, refusal: screen(shape) });
  }
  return wanted;
}

/** `promoted` names shapes to place before all others. */
export function startDraft(input: PlanInput, promoted: readonly string[] = []): Draft {
  const all = wantedShapes(input);
  const wanted = all.filter(({ refusal }) => refusal === undefined);
  const shapes = wanted.map(({ shape }) => shape);
  const offerIndex = offerIndexFor(input, shapes);
  const running = runningShapes(input);
  const topology = new Topology(input, offerIndex, shapes, running.values());
  const hasSoftTaints = [...input.pools, ...input.nodes].some(({ taints }) =>
    taints.some(({ effect }) => effect === 'PreferNoSchedule'),
  );
  const context = { input, offerIndex, topology, hasSoftTaints };
  const steps = shapes.map((shape) => stepsOfRelaxation(context, shape));
  // Every group must exist before any pod is counted.
  shapes.forEach((shape, at) => {
    topology.requiredRules(shape);
    for (const preferences of steps[at]?.slice(0, 1) ?? []) topology.preferredRules(shape, preferences);
  });
  const nodes = surveyNodes(context, running);
  const pending = wanted.map(({ id, shape, count }, at): PendingShape => {
    const variants = (steps[at] ?? []).map((preferences, step) => variantOf(context, shape, preferences, step));
    return { id, shape, left: count, relaxed: 0, variants, strict: variants.at(-1) as PodVariant };
  });
  for (const pods of pending) addSpreadDomains(context, pods);
  const foreign = inForeignDomains(requiredSpreads(pending), offerIndex.sets.none);
  const tiers = [
    ...offerIndex.tiers.map((tier) => tier.without(foreign)),
    ...offerIndex.tiers.map((tier) => tier.and(foreign)),
  ];
  return {
    ...context,
    pending: inPlacingOrder(pending),
    refused: all.filter(({ refusal }) => refusal !== undefined),
    promoted,
    openNodes: nodes.filter(({ node }) => !node.closed),
    closedNodes: nodes.filter(({ node }) => node.closed),
    bins: [],
    headroom: new Headroom(input),
    tiers: tiers.filter((tier) => !tier.isEmpty),
    pinned: new Map(),
    mostBins: Infinity,
    forbidden: offerIndex.sets.none,
  };
}

/** The required spread constraints that are wider than a node. */
export function requiredSpreads(pending: readonly PendingShape[]): TopologyGroup[] {
  const groups = pending.flatMap(({ strict }) => strict.rules.map(({ group }) => group));
  return [...new Set(groups)].filter(({ kind, isPerNode }) => kind === 'spread' && !isPerNode);
}

/** The scheduler counts every domain that has a node. To those a plan adds the ones that the pod can really use. */
function addSpreadDomains({ input, offerIndex }: VariantContext, { variants, strict }: PendingShape): void {
  const [fussiest = strict] = variants;
  for (const { group, required } of fussiest.rules) {
    if (group.kind !== 'spread' || group.isPerNode) continue;
    const { offers, size } = required ? strict : fussiest;
    const priced = offers.efficient.some(({ offering }) => offering.unpriced)
      ? offers.where(({ offering }) => !offering.unpriced)
      : offers;
    const buyable = priced.holds(size) ? priced : offers;
    const usable = input.spreadsOverSoldOut ? buyable : offerIndex.likeliest(buyable, size);
    for (const domain of group.domainMap.existing()) group.domains.add(domain);
    for (const [domain, within] of group.domainMap.offers()) {
      if (domain !== undefined && usable.and(within).holds(size)) group.domains.add(domain);
    }
  }
}

function dependsOnOrder({ kind, isPerNode }: TopologyGroup): boolean {
  return kind === 'affinity' || (kind === 'spread' && !isPerNode);
}

/** In how many domains the pod could get a node, where another shape's pods may take them from it. */
function choicesOf({ shape, strict }: PendingShape): number {
  if (!strict.offers.holds(strict.size)) return 0;
  const isItsAlone = (group: TopologyGroup): boolean =>
    group.members.size === 1 && group.members.has(shape) && ownGroups(strict).includes(group);
  const contested = wideGroupsOf(strict).filter((group) => group.isRequired && !isItsAlone(group));
  if (contested.length === 0) return Number.MAX_SAFE_INTEGER;
  return placesAmong(strict.offers, contested).filter(({ offers }) => offers.holds(strict.size)).length;
}

function ownGroups({ rules }: PodVariant): TopologyGroup[] {
  return rules.map(({ group }) => group);
}

/**
 * Pods that others' rules look for go first, then those that must share a node, then the rest. Within each, those
 * with the fewest choices go first, and then the largest.
 */
function inPlacingOrder(pending: PendingShape[]): PendingShape[] {
  const rankOf = ({ variants, strict }: PendingShape): number => {
    const own = ownGroups(variants[0] ?? strict);
    if (strict.countedBy.some((group) => dependsOnOrder(group) && !own.includes(group))) return 0;
    return own.some(({ kind, isPerNode }) => kind === 'affinity' && isPerNode) ? 1 : 2;
  };
  return pending
    .map((pods) => ({
      pods,
      rank: rankOf(pods),
      choices: choicesOf(pods),
      cpu: amountOf(pods.shape.requests, 'cpu'),
      memory: amountOf(pods.shape.requests, 'memory'),
    }))
    .sort(
      (first, second) =>
        first.rank - second.rank ||
        first.choices - second.choices ||
        second.cpu - first.cpu ||
        second.memory - first.memory,
    )
    .map(({ pods }) => pods);
}
