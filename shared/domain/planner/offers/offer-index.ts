// An offer is one node that could be bought: a pool, a size, a zone, a capacity type and custom labels. The index
// holds them all, and turns each rule about nodes into a set of them. `Headroom` says which the limits still allow.

import { AzureLabel } from '../../../api/azure-labels.ts';
import type { Taint } from '../../../api/core/meta.ts';
import { Label, ZONELESS } from '../../../api/labels.ts';
import { compareText, remembered } from '../../../base/memo.ts';
import { extrasPerHour } from '../../catalogue/extras.ts';
import type { Labels, PodShape, Requirement, Selector } from '../../model/pod-shape.ts';
import { asRequirements, barringTaint, canonicalKey, isZoneKey, labelOf, nodeValueMeets } from '../../model/rules.ts';
import { JOINING_LABELS, learnedLabelsOf } from '../node-labels.ts';
import type { LargeDaemon, PlanInput } from '../types.ts';
import { amountOf, dimensionsOf, type Vector } from '../vector.ts';
import { customLabellings } from './custom-labels.ts';
import { mostEntitledFirst, reserveForDaemons } from './daemons.ts';
import { type NodeOffer, offerLabel, type PoolTemplate } from './offer.ts';
import { type OfferSet, OfferSets } from './offer-set.ts';

/** Past this many label keys, listing all that exist is quicker than looking through the offers for each. */
const USUAL_KEYS = 32;

interface IndexTerms {
  pools: readonly { pool: PoolTemplate; labellings: Labels[] }[];
  daemonSets: readonly PodShape[];
  dimensions: readonly string[];
  nodeFixedPrice: number;
}

export function asksForZoneless(requirements: readonly Requirement[]): boolean {
  return requirements.some(({ key, operator, values = [] }) => {
    if (key === AzureLabel.placementScope) return values.includes(operator === 'In' ? 'regional' : 'zonal');
    return operator === 'In' && isZoneKey(key) && (values.includes(ZONELESS) || values.includes(''));
  });
}

function offersOf(pool: PoolTemplate, custom: Labels, nodeFixedPrice: number): NodeOffer[] {
  const requirements = [...pool.requirements, ...asRequirements(pool.labels)];
  const offers: NodeOffer[] = [];
  for (const type of pool.instanceTypes) {
    const extras = extrasPerHour(type, nodeFixedPrice);
    for (const offering of type.offerings) {
      const cost = offering.price + extras;
      const offer: NodeOffer = { index: 0, bit: 0, pool, type, offering, custom, extras, cost, daemons: [], room: [] };
      if (requirements.every((rule) => nodeValueMeets(rule, offerLabel(offer, rule.key)))) offers.push(offer);
    }
  }
  return offers;
}

function byCost(first: NodeOffer, second: NodeOffer): number {
  return (
    first.cost - second.cost ||
    compareText(second.offering.capacityType, first.offering.capacityType) ||
    compareText(second.pool.name, first.pool.name) ||
    amountOf(second.type.allocatable, 'cpu') - amountOf(first.type.allocatable, 'cpu') ||
    amountOf(second.type.allocatable, 'memory') - amountOf(first.type.allocatable, 'memory') ||
    compareText(first.type.name, second.type.name) ||
    compareText(first.offering.zone, second.offering.zone)
  );
}

/** Every node that the pools could buy, and the sets of them that rules select. */
export class OfferIndex {
  readonly sets: OfferSets;
  readonly pools: readonly PoolTemplate[];
  readonly dimensions: readonly string[];
  readonly available: OfferSet;
  /** Likely to be refused. */
  readonly soldOut: OfferSet;
  readonly zoneless: OfferSet;
  /** Zoneless offers of sizes that have zones, in pools that did not ask for them. */
  readonly onRequest: OfferSet;
  /** Offers that have room for their own daemons. */
  readonly viable: OfferSet;
  /** In the order in which they are tried: by pool weight, again with what is sold out, and sizes with no price last. */
  readonly tiers: readonly OfferSet[];
  readonly hasMinValues: boolean;
  readonly largeDaemons: LargeDaemon[];
  private readonly byPool = new Map<PoolTemplate, OfferSet>();
  private readonly byKey = new Map<string, Map<string | undefined, OfferSet>>();
  private readonly byRequirement = new Map<string, OfferSet>();
  private keys?: Set<string>;
  private readonly byDaemon: ReadonlyMap<string, OfferSet>;

  constructor({ pools, daemonSets, dimensions, nodeFixedPrice }: IndexTerms) {
    const offers = pools.flatMap(({ pool, labellings }) =>
      labellings.flatMap((custom) => offersOf(pool, custom, nodeFixedPrice).sort(byCost)),
    );
    offers.forEach((offer, bit) => {
      offer.bit = bit;
    });
    offers.toSorted(byCost).forEach((offer, index) => {
      offer.index = index;
    });
    this.sets = new OfferSets(offers);
    this.pools = pools.map(({ pool }) => pool);
    this.dimensions = dimensions;
    this.hasMinValues = this.pools.some((pool) => pool.requirements.some(({ minValues = 1 }) => minValues > 1));
    const { all } = this.sets;
    this.available = all.where(({ offering }) => offering.unavailable === undefined);
    this.soldOut = all.where(({ offering }) => offering.soldOut === true);
    this.zoneless = all.where(({ offering }) => offering.zone === ZONELESS);
    this.onRequest = this.zoneless.where(
      ({ type, pool }) =>
        type.offerings.some(({ zone }) => zone !== ZONELESS) &&
        !asksForZoneless([...pool.requirements, ...asRequirements(pool.labels)]),
    );
    const daemons = mostEntitledFirst(daemonSets).map((daemon) => ({ daemon, selected: this.admitting(daemon, true) }));
    const room = reserveForDaemons(
      all,
      this.pools.map((pool) => this.ofPool(pool)),
      daemons,
      dimensions,
    );
    this.viable = room.viable;
    this.byDaemon = room.running;
    this.largeDaemons = room.largeDaemons;
    const weights = [...new Set(this.pools.map(({ weight }) => weight))].sort((a, b) => b - a);
    const byWeight = weights.map((weight) => all.where(({ pool }) => pool.weight === weight));
    const unpriced = all.where(({ offering }) => offering.unpriced === true);
    const priced = byWeight.map((set) => set.without(unpriced));
    const likely = priced.map((set) => set.without(this.soldOut));
    this.tiers = [...new Set([...likely, ...priced]), ...byWeight.map((set) => set.and(unpriced))];
  }

  /** Leaves out the offers that are sold out, unless no other holds the load. */
  likeliest(offers: OfferSet, load: Vector): OfferSet {
    if (this.soldOut.isEmpty) return offers;
    const others = offers.without(this.soldOut);
    return others.holds(load) ? others : offers;
  }

  ofPool(pool: PoolTemplate): OfferSet {
    return remembered(this.byPool, pool, () => this.sets.all.where((offer) => offer.pool === pool));
  }

  /** The offers by their value of a label. Those that lack it are under undefined. */
  byLabel(key: string): ReadonlyMap<string | undefined, OfferSet> {
    return remembered(this.byKey, canonicalKey(key), () => {
      if (this.byKey.size > USUAL_KEYS && !this.hasKey(key)) return new Map([[undefined, this.sets.all]]);
      const lists = new Map<string | undefined, NodeOffer[]>();
      for (const offer of this.sets.offers) remembered(lists, offerLabel(offer, key), () => []).push(offer);
      return new Map([...lists].map(([value, list]) => [value, this.sets.of(list)]));
    });
  }

  meeting(selector: Selector, withLearned = false): OfferSet {
    return selector.reduce((set, requirement) => {
      const known = this.meetingOne(requirement);
      return set.and(withLearned ? known.or(this.meetingByLearning(requirement)) : known);
    }, this.sets.all);
  }

  meetingAny(terms: readonly Selector[] | undefined, withLearned = false): OfferSet {
    if (!terms?.length) return this.sets.all;
    return terms.reduce(
      (set, term) => (term.length > 0 ? set.or(this.meeting(term, withLearned)) : set),
      this.sets.none,
    );
  }

  selectedBy({ nodeSelector, nodeTerms }: PodShape, withLearned = false): OfferSet {
    return this.meeting(asRequirements(nodeSelector), withLearned).and(this.meetingAny(nodeTerms, withLearned));
  }

  reaching(shape: PodShape): OfferSet {
    return (shape.volumeTerms ?? []).reduce((set, terms) => set.and(this.meetingAny(terms)), this.withGpusOf(shape));
  }

  withGpusOf({ gpus }: PodShape): OfferSet {
    return gpus ? this.meeting([{ key: Label.instanceType, operator: 'In', values: gpus.sizes }]) : this.sets.all;
  }

  toleratedBy(shape: PodShape): OfferSet {
    return this.withTaints((taints) => barringTaint(shape, taints) === undefined);
  }

  withTaints(accepts: (taints: Taint[]) => boolean): OfferSet {
    return this.pools.reduce(
      (set, pool) => (accepts(pool.taints) ? set : set.without(this.ofPool(pool))),
      this.sets.all,
    );
  }

  admitting(shape: PodShape, withLearned = false): OfferSet {
    return this.toleratedBy(shape).and(this.selectedBy(shape, withLearned)).and(this.reaching(shape));
  }

  running(daemon: PodShape): OfferSet {
    return this.byDaemon.get(daemon.id) ?? this.sets.none;
  }

  private hasKey(key: string): boolean {
    this.keys ??= new Set(
      [
        ...new Set(
          this.sets.offers.flatMap(({ pool, type, offering, custom }) => [
            JOINING_LABELS,
            pool.labels,
            type.labels,
            offering.labels,
            custom,
          ]),
        ),
      ].flatMap(Object.keys),
    );
    return this.keys.has(canonicalKey(key));
  }

  private meetingOne(requirement: Requirement): OfferSet {
    const { key, operator, values } = requirement;
    return remembered(this.byRequirement, JSON.stringify([key, operator, values]), () => {
      const passing = [...this.byLabel(key)].filter(([value]) => nodeValueMeets(requirement, value));
      return passing.reduce((union, [, set]) => union.or(set), this.sets.none);
    });
  }

  private meetingByLearning(requirement: Requirement): OfferSet {
    if (!this.pools.some(({ learnedLabels }) => learnedLabels)) return this.sets.none;
    return this.sets.all.where(({ pool, type }) => {
      const value = labelOf(learnedLabelsOf(pool, type.name), requirement.key);
      return value !== undefined && nodeValueMeets(requirement, value);
    });
  }
}

const INDEXES_PER_CATALOGUE = 16;
/** An index that has met this many different rules is dropped, so that a long-lived process stays small. */
const MAX_SETS = 4000;
/** Open labels make indexes large, and each plan's a different one. */
const MAX_KEPT_OFFERS = 400_000;

const indexes = new WeakMap<object, Map<string, OfferIndex>>();
const catalogueIds = new WeakMap<object, number>();
let catalogues = 0;

/** Consolidation plans many times over the same pools, so the index is kept for as long as their sizes are. */
export function offerIndexFor(input: PlanInput, shapes: readonly PodShape[]): OfferIndex {
  const { daemonSets, settings } = input;
  const pools = input.pools.map((pool) => ({
    pool,
    labellings: customLabellings(pool, [...shapes, ...daemonSets], input),
  }));
  const terms = { pools, daemonSets, dimensions: dimensionsOf(shapes), nodeFixedPrice: settings.nodeFixedPrice };
  const catalogue = input.pools[0]?.instanceTypes;
  if (!catalogue) return new OfferIndex({ ...terms, daemonSets: [] });
  const key = JSON.stringify({
    ...terms,
    pools: pools.map(({ pool: { instanceTypes, remaining: _, ...template }, labellings }) => [
      remembered(catalogueIds, instanceTypes, () => catalogues++),
      template,
      labellings,
    ]),
  });
  const kept = remembered(indexes, catalogue, () => new Map<string, OfferIndex>());
  if ((kept.get(key)?.sets.count ?? 0) > MAX_SETS) kept.delete(key);
  const keptOffers = [...kept.values()].reduce((sum, { sets }) => sum + sets.offers.length, 0);
  if (!kept.has(key) && (kept.size >= INDEXES_PER_CATALOGUE || keptOffers > MAX_KEPT_OFFERS)) kept.clear();
  return remembered(kept, key, () => new OfferIndex(terms));
}
