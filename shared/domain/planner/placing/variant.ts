import type { Taint } from '../../../api/core/meta.ts';
import { ZONELESS } from '../../../api/labels.ts';
import type { PodShape, Selector } from '../../model/pod-shape.ts';
import { admitsNode, asRequirements, isZoneKey, nodeMeetsAll, tolerates } from '../../model/rules.ts';
import { heaviest, MAX_NODE_PREFERENCES, MAX_POD_PREFERENCES } from '../limits.ts';
import { asksForZoneless, type OfferIndex } from '../offers/offer-index.ts';
import type { OfferSet } from '../offers/offer-set.ts';
import type { ExistingNode, PlanInput } from '../types.ts';
import { toVector, type Vector } from '../vector.ts';
import type { PodRules, Rule, Topology, TopologyGroup } from './topology.ts';

/** A shape at one step of relaxation, with its rules worked out against the index. */
export interface PodVariant {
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
  metByDaemons: TopologyGroup[];
  countedBy: TopologyGroup[];
  /** Whether any rule or count is about single nodes. */
  hasHostnameRules: boolean;
  /** The same pod on a node that has its shared disks attached already. */
  besideDisks?: PodVariant;
  /** The same pod on a node without those daemons, where other pods must meet its affinity. */
  withoutDaemons?: PodVariant;
}

export interface VariantContext {
  input: PlanInput;
  offerIndex: OfferIndex;
  topology: Topology;
  /** Whether any pool or node has a PreferNoSchedule taint. */
  hasSoftTaints: boolean;
}

/** The offers that a shape's own required rules leave it. */
function usableOffers(offerIndex: OfferIndex, shape: PodShape): OfferSet {
  const admitted = offerIndex.admitting(shape).and(offerIndex.available).and(offerIndex.viable);
  return wantsZoneless(shape) ? admitted : admitted.without(offerIndex.onRequest);
}

export function wantsZoneless({ nodeSelector, nodeTerms = [], volumeTerms = [] }: PodShape): boolean {
  return asksForZoneless([...asRequirements(nodeSelector), ...nodeTerms.flat(), ...volumeTerms.flat(2)]);
}

export function acceptsNode({ shape, preferences }: PodVariant, { labels, taints }: ExistingNode): boolean {
  return (
    admitsNode(shape, labels, taints) &&
    nodeMeetsAll(preferences.nodeTerms[0] ?? [], labels) &&
    (!preferences.avoidsTaints || toleratesAll(shape, taints))
  );
}

/** Leaves out preferences that no node can meet, which would otherwise take the others down with them. */
export function stepsOfRelaxation(
  { input, offerIndex, hasSoftTaints }: VariantContext,
  shape: PodShape,
): Preferences[] {
  if (input.settings.preferencePolicy === 'Ignore') return [NO_PREFERENCES];
  const wished = preferencesOf(shape);
  if (!hasSoftTaints && wished.nodeTerms.length === 0) return relaxations({ ...wished, avoidsTaints: false });
  const size = toVector(offerIndex.dimensions, shape.requests, shape.disks);
  const usable = offerIndex.likeliest(usableOffers(offerIndex, shape), size);
  const someNode = (test: (node: ExistingNode) => boolean): boolean =>
    input.nodes.some((node) => !node.closed && test(node) && admitsNode(shape, node.labels, node.taints));
  const nodeTerms = wished.nodeTerms.filter(
    (term) => !usable.and(offerIndex.meeting(term)).isEmpty || someNode(({ labels }) => nodeMeetsAll(term, labels)),
  );
  const untainted = usable.and(offerIndex.withTaints((taints) => toleratesAll(shape, taints)));
  const avoidsTaints = hasSoftTaints && (!untainted.isEmpty || someNode(({ taints }) => toleratesAll(shape, taints)));
  return relaxations({ ...wished, nodeTerms, avoidsTaints });
}

export function variantOf(
  context: VariantContext,
  shape: PodShape,
  preferences: Preferences,
  step: number,
  followsDaemons = true,
): PodVariant {
  const { input, offerIndex, topology } = context;
  const disks = topology.diskGroups(shape);
  const size = toVector(offerIndex.dimensions, shape.requests, (shape.disks ?? 0) + disks.length);
  const rules = [...topology.requiredRules(shape), ...topology.preferredRules(shape, preferences)];
  const countedBy = topology.groupsCounting(shape);
  const metByDaemons: TopologyGroup[] = [];
  let sharable = offerIndex.admitting(shape).and(offerIndex.meeting(preferences.nodeTerms[0] ?? []));
  // A preference is not worth waiting for what is sold out. The last variant has none, and may still try that.
  if (!offerIndex.soldOut.isEmpty && narrowsOffers(preferences, rules)) {
    if (usableOffers(offerIndex, shape).without(offerIndex.soldOut).holds(size))
      sharable = sharable.without(offerIndex.soldOut);
  }
  if (preferences.avoidsTaints) sharable = sharable.and(offerIndex.withTaints((taints) => toleratesAll(shape, taints)));
  const having = (key: string): OfferSet => offerIndex.meeting([{ key, operator: 'Exists' }]);
  for (const daemon of input.daemonSets) {
    for (const key of topology.repellingKeys(daemon, shape)) {
      sharable = sharable.without(offerIndex.running(daemon).and(having(key)));
    }
  }
  for (const { group } of rules) {
    const daemons = group.kind === 'spread' ? [] : input.daemonSets.filter((daemon) => group.members.has(daemon));
    if (daemons.length === 0) continue;
    const running = daemons
      .reduce((set, daemon) => set.or(offerIndex.running(daemon)), offerIndex.sets.none)
      .and(having(group.key));
    if (group.kind === 'anti-affinity') sharable = sharable.without(running);
    if (group.kind === 'affinity' && followsDaemons && sharable.and(running).holds(size)) {
      sharable = sharable.and(running);
      metByDaemons.push(group);
    }
  }
  const offers = keepToZones(offerIndex, sharable.and(usableOffers(offerIndex, shape)), rules, size);
  const hasHostnameRules = countedBy.some(({ isPerNode }) => isPerNode) || rules.some(({ group }) => group.isPerNode);
  const variant: PodVariant = {
    shape,
    size,
    preferences,
    isRelaxed: step > 0,
    offers,
    sharable,
    rules,
    metByDaemons,
    countedBy,
    hasHostnameRules,
  };
  if (metByDaemons.length > 0) variant.withoutDaemons = variantOf(context, shape, preferences, step, false);
  if (disks.length === 0) return variant;
  const besideDisks = {
    ...variant,
    size: toVector(offerIndex.dimensions, shape.requests, shape.disks),
    rules: [...rules, ...disks.map((group) => ({ group, required: true }))],
  };
  return { ...variant, besideDisks };
}

function narrowsOffers({ nodeTerms, avoidsTaints }: Preferences, rules: Rule[]): boolean {
  return nodeTerms.length > 0 || avoidsTaints || rules.some(({ group, required }) => !required && !group.isPerNode);
}

/** A zoneless VM may stand in any zone, so a rule about zones takes it for a domain only when it must. */
function keepToZones(offerIndex: OfferIndex, offers: OfferSet, rules: Rule[], size: Vector): OfferSet {
  const zonal = rules.filter(({ group }) => isZoneKey(group.key));
  const isNeeded = ({ group }: Rule): boolean =>
    group.kind !== 'anti-affinity' && (group.domainMap.existing().has(ZONELESS) || group.domainMap.existing().has(''));
  if (zonal.length === 0 || zonal.some(isNeeded)) return offers;
  const zoned = offers.without(offerIndex.zoneless);
  return zoned.holds(size) ? zoned : offers;
}

/** The preferences that one attempt to place a pod treats as rules. */
export interface Preferences extends PodRules {
  /** Only the first is in force: two preferred terms often name different zones or sizes. */
  nodeTerms: Selector[];
  /** Keep off nodes with a PreferNoSchedule taint that the pod does not tolerate. */
  avoidsTaints: boolean;
}

const NO_PREFERENCES: Preferences = {
  affinity: [],
  antiAffinity: [],
  nodeTerms: [],
  spread: [],
  avoidsTaints: false,
};

function preferencesOf(shape: PodShape): Preferences {
  return {
    affinity: heaviest(shape.affinity, MAX_POD_PREFERENCES),
    antiAffinity: heaviest(shape.antiAffinity, MAX_POD_PREFERENCES),
    nodeTerms: heaviest(shape.preferredNodeTerms, MAX_NODE_PREFERENCES).map(({ requirements }) => requirements),
    spread: (shape.spread ?? [])
      .filter(({ whenUnsatisfiable }) => whenUnsatisfiable === 'ScheduleAnyway')
      .slice(0, MAX_POD_PREFERENCES),
    avoidsTaints: true,
  };
}

function relax(preferences: Preferences): Preferences | undefined {
  const { affinity, antiAffinity, nodeTerms, spread, avoidsTaints } = preferences;
  if (affinity.length > 0) return { ...preferences, affinity: affinity.slice(0, -1) };
  if (antiAffinity.length > 0) return { ...preferences, antiAffinity: antiAffinity.slice(0, -1) };
  if (nodeTerms.length > 0) return { ...preferences, nodeTerms: nodeTerms.slice(1) };
  if (spread.length > 0) return { ...preferences, spread: spread.slice(0, -1) };
  return avoidsTaints ? NO_PREFERENCES : undefined;
}

/** From all of the preferences to none, giving up one at each step. */
function relaxations(preferences: Preferences): Preferences[] {
  const next = relax(preferences);
  return next ? [preferences, ...relaxations(next)] : [preferences];
}

function toleratesAll(shape: PodShape, taints: readonly Taint[]): boolean {
  return taints.every((taint) => tolerates(shape.tolerations, taint));
}
