import { ZONELESS } from '../../../api/labels.ts';
import type { PodShape } from '../../model/pod-shape.ts';
import { admitsNode, asRequirements, isZoneKey, nodeMeetsAll } from '../../model/rules.ts';
import { asksForZoneless, type Market } from '../offers/market.ts';
import type { OfferSet } from '../offers/offer-set.ts';
import type { ExistingNode, PlanInput } from '../types.ts';
import { toVector, type Vector } from '../vector.ts';
import { NO_PREFERENCES, type Preferences, preferencesOf, relaxations, toleratesAll } from './preferences.ts';
import type { Group, Rule, Topology } from './topology.ts';

/** A shape at one step of relaxation, with its rules worked out against the market. */
export interface Variant {
  shape: PodShape;
  size: Vector;
  preferences: Preferences;
  isRelaxed: boolean;
  /** The offers that may be bought for it. */
  offers: OfferSet;
  /** Those too that it may share, when they are bought for another pod. */
  sharable: OfferSet;
  rules: Rule[];
  /** Its affinity is met by a DaemonSet on every one of its offers. */
  metByDaemons: Group[];
  countedBy: Group[];
  /** Whether any rule or count is about single nodes. */
  usesTally: boolean;
}

export interface VariantContext {
  input: PlanInput;
  market: Market;
  topology: Topology;
  /** Whether any pool or node has a PreferNoSchedule taint. */
  hasSoftTaints: boolean;
}

/** The offers that a shape's own required rules leave it. */
export function usableOffers(market: Market, shape: PodShape): OfferSet {
  const admitted = market.admitting(shape).and(market.available).and(market.viable);
  return wantsZoneless(shape) ? admitted : admitted.without(market.onRequest);
}

export function wantsZoneless({ nodeSelector, nodeTerms = [], volumeTerms = [] }: PodShape): boolean {
  return asksForZoneless([...asRequirements(nodeSelector), ...nodeTerms.flat(), ...volumeTerms.flat(2)]);
}

export function acceptsNode({ shape, preferences }: Variant, { labels, taints }: ExistingNode): boolean {
  return (
    admitsNode(shape, labels, taints) &&
    nodeMeetsAll(preferences.nodeTerms[0] ?? [], labels) &&
    (!preferences.avoidsTaints || toleratesAll(shape, taints))
  );
}

/** Leaves out preferences that no node can meet, which would otherwise take the others down with them. */
export function stepsOfRelaxation({ input, market, hasSoftTaints }: VariantContext, shape: PodShape): Preferences[] {
  if (input.settings.preferencePolicy === 'Ignore') return [NO_PREFERENCES];
  const wished = preferencesOf(shape);
  if (!hasSoftTaints && wished.nodeTerms.length === 0) return relaxations({ ...wished, avoidsTaints: false });
  const usable = usableOffers(market, shape);
  const someNode = (test: (node: ExistingNode) => boolean): boolean =>
    input.nodes.some((node) => !node.closed && test(node) && admitsNode(shape, node.labels, node.taints));
  const nodeTerms = wished.nodeTerms.filter(
    (term) => !usable.and(market.meeting(term)).isEmpty || someNode(({ labels }) => nodeMeetsAll(term, labels)),
  );
  const untainted = usable.and(market.withTaints((taints) => toleratesAll(shape, taints)));
  const avoidsTaints = hasSoftTaints && (!untainted.isEmpty || someNode(({ taints }) => toleratesAll(shape, taints)));
  return relaxations({ ...wished, nodeTerms, avoidsTaints });
}

export function variantOf(context: VariantContext, shape: PodShape, preferences: Preferences, step: number): Variant {
  const { input, market, topology } = context;
  const size = toVector(market.dimensions, shape.requests, shape.disks);
  const rules = [...topology.requiredRules(shape), ...topology.preferredRules(shape, preferences)];
  const countedBy = topology.groupsCounting(shape);
  const metByDaemons: Group[] = [];
  let sharable = market.admitting(shape).and(market.meeting(preferences.nodeTerms[0] ?? []));
  if (preferences.avoidsTaints) sharable = sharable.and(market.withTaints((taints) => toleratesAll(shape, taints)));
  for (const daemon of input.daemonSets) {
    const repels = daemon.antiAffinity && topology.repellingGroups(daemon, [shape]).length > 0;
    if (repels) sharable = sharable.without(market.running(daemon));
  }
  for (const { group } of rules) {
    const daemons = group.kind === 'spread' ? [] : input.daemonSets.filter(group.selects);
    const running = daemons.reduce((set, daemon) => set.or(market.running(daemon)), market.sets.none);
    if (group.kind === 'anti-affinity') sharable = sharable.without(running);
    if (group.kind === 'affinity' && !sharable.and(running).isEmpty) {
      sharable = sharable.and(running);
      metByDaemons.push(group);
    }
  }
  const offers = keepToZones(market, sharable.and(usableOffers(market, shape)), rules, size);
  const usesTally = countedBy.some(({ isPerNode }) => isPerNode) || rules.some(({ group }) => group.isPerNode);
  return { shape, size, preferences, isRelaxed: step > 0, offers, sharable, rules, metByDaemons, countedBy, usesTally };
}

/** A zoneless VM may stand in any zone, so a rule about zones takes it for a domain only when it must. */
function keepToZones(market: Market, offers: OfferSet, rules: Rule[], size: Vector): OfferSet {
  const zonal = rules.filter(({ group }) => isZoneKey(group.key));
  const isNeeded = ({ group }: Rule): boolean =>
    group.kind !== 'anti-affinity' && (group.division.existing().has(ZONELESS) || group.division.existing().has(''));
  if (zonal.length === 0 || zonal.some(isNeeded)) return offers;
  const zoned = offers.without(market.zoneless);
  return zoned.holds(size) ? zoned : offers;
}
