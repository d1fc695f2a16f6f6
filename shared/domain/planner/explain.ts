import { at } from '../../base/at.ts';
import { compareText } from '../../base/memo.ts';
import type { PodShape, Requirement } from '../model/pod-shape.ts';
import { asRequirements, barringTaint, nodeValueMeets } from '../model/rules.ts';
import { customLabellings } from './offers/custom-labels.ts';
import { type NodeOffer, offerLabel, type PoolTemplate } from './offers/offer.ts';
import type { OfferSet } from './offers/offer-set.ts';
import { unmetMinValues } from './offers/sizing.ts';
import type { Bin } from './placing/bin.ts';
import { NO_PODS, obstacleIn, placesAmong, wideGroupsOf } from './placing/domains.ts';
import type { Draft } from './placing/draft.ts';
import type { TopologyGroup } from './placing/topology.ts';
import { type PodVariant, wantsZoneless } from './placing/variant.ts';
import type { LargeDaemon } from './types.ts';
import { amountOf, DISKS, fits, toVector, type Vector } from './vector.ts';

const VALUES_SHOWN = 5;

function amountText(name: string, amount: number): string {
  const rounded = (value: number): number => Number(value.toFixed(2));
  if (name === 'cpu') return `${Number((amount / 1000).toFixed(3))} cpu`;
  if (name !== 'memory' && name !== 'ephemeral-storage' && !name.startsWith('hugepages-')) return `${amount} ${name}`;
  return amount < 2 ** 30 ? `${rounded(amount / 2 ** 20)} MiB ${name}` : `${rounded(amount / 2 ** 30)} GiB ${name}`;
}

function listText(values: readonly string[]): string {
  const more = values.length - VALUES_SHOWN;
  return values.slice(0, VALUES_SHOWN).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

function requirementText({ key, operator, values = [] }: Requirement): string {
  return values.length > 0 ? `${key} ${operator} [${listText(values)}]` : `${key} ${operator}`;
}

function offerText({ type, offering, pool }: NodeOffer): string {
  return `${type.name} (${offering.capacityType}, zone ${offering.zone}, NodePool ${pool.name})`;
}

/** The dimension in which a load takes the greatest share of the room. */
function tightest(load: Vector, room: Vector): { i: number; share: number } {
  return load
    .map((amount, i) => ({ i, share: amount > 0 ? amount / (room[i] ?? 0) : 0 }))
    .reduce((most, next) => (next.share > most.share ? next : most));
}

/** One sentence on why a bin has its size. */
export function whyBought({ offerIndex }: Draft, { load, offer, podCount, isPrepaid }: Bin): string {
  const { i, share } = tightest(load, offer.room);
  const pods = podCount === 1 ? '1 pod, which takes' : `${podCount} pods, which take`;
  const choice = isPrepaid ? 'Prepaid by a commitment, and chosen' : 'Chosen on price';
  const basis = offer.offering.unpriced ? 'A size with no known price, as a last resort' : choice;
  return `${basis} for ${pods} ${Math.round(share * 100)}% of its room for ${offerIndex.dimensions[i]}.`;
}

export function describeLargeDaemon({ workload, pool, resource, effect }: LargeDaemon): string {
  const subject = `DaemonSet ${workload} has a resources.requests.${resource} that`;
  switch (effect) {
    case 'runs-nowhere':
      return `${subject} fits on no size of NodePool ${pool}, so no room is kept for it there.`;
    case 'runs-on-some':
      return `${subject} fits only the larger sizes of NodePool ${pool}, so its pod stays pending on the smaller ones. If the request is meant, keep the pool to sizes that hold it.`;
    case 'rules-out-sizes':
      return `${subject} rules out the smaller sizes of NodePool ${pool}, and every node there pays for it.`;
  }
}

/** The requirement that leaves a pool nothing to buy, whatever the pods. Undefined when it has something. */
export function whyPoolIsEmpty(pool: PoolTemplate): string | undefined {
  const [custom = {}] = customLabellings(pool, []);
  const requirements = [...pool.requirements, ...asRequirements(pool.labels)];
  let left = pool.instanceTypes.flatMap((type) => type.offerings.map((offering) => ({ pool, type, offering, custom })));
  const meets = (offer: (typeof left)[number], rule: Requirement): boolean =>
    nodeValueMeets(rule, offerLabel(offer, rule.key));
  if (left.length === 0) return 'its class can run none of the sizes in this region';
  if (left.some((offer) => requirements.every((rule) => meets(offer, rule)))) return undefined;
  for (const rule of requirements) {
    const passing = left.filter((offer) => meets(offer, rule));
    if (passing.length === 0)
      return whyUnmet(rule, new Set(left.flatMap((offer) => offerLabel(offer, rule.key) ?? [])));
    left = passing;
  }
  return undefined;
}

function whyUnmet(rule: Requirement, values: ReadonlySet<string>): string {
  const asked = new Set(rule.values?.map((value) => value.toLowerCase()));
  const respelt = rule.operator === 'In' && [...values].find((value) => asked.has(value.toLowerCase()));
  const unmet = `no size meets its requirement ${requirementText(rule)}`;
  if (respelt) return `${unmet}; the label is spelt ${respelt}`;
  if (values.size === 0) return `${unmet}; none of those left has that label`;
  return `${unmet}; those left have ${listText(sortedValues(values))}`;
}

function sortedValues(values: Iterable<string>): string[] {
  return [...values].sort((first, second) => Number(first) - Number(second) || compareText(first, second));
}

/** A rule, the offers that pass it, and what to say when it removes the last of them. */
type Sieve = [passing: OfferSet, explain: (before: OfferSet) => string];

function labelSieves({ offerIndex }: Draft, source: string, requirements: Requirement[]): Sieve[] {
  return requirements.map((requirement) => [
    offerIndex.meeting([requirement]),
    (before) => {
      const offered = [...offerIndex.byLabel(requirement.key)]
        .flatMap(([value, offers]) => (value === undefined || before.and(offers).isEmpty ? [] : [value]))
        .sort();
      const nearest = offered.length > 0 ? `the pools offer ${listText(offered)}` : 'no NodePool sets that label';
      return `no node can meet its ${source} ${requirementText(requirement)}; ${nearest}`;
    },
  ]);
}

/** Of alternatives that all fail, the first is the one explained. */
function termSieves(draft: Draft, source: string, terms: Requirement[][] | undefined): Sieve[] {
  const explain = (before: OfferSet): string =>
    sift(before, labelSieves(draft, source, terms?.[0] ?? [])) ??
    `its ${source} has an empty term, which matches no node`;
  return [[draft.offerIndex.meetingAny(terms), explain]];
}

function sift(offers: OfferSet, sieves: Sieve[]): string | undefined {
  let left = offers;
  for (const [passing, explain] of sieves) {
    if (left.and(passing).isEmpty) return explain(left);
    left = left.and(passing);
  }
  return undefined;
}

function whyTooLarge({ offerIndex }: Draft, { shape, size }: PodVariant, offers: OfferSet): string {
  const shortfall = ({ room }: NodeOffer): number =>
    size.reduce((sum, amount, i) => sum + (amount > 0 ? Math.max(0, 1 - (room[i] ?? 0) / amount) : 0), 0);
  const nearest = offers.members.reduce((best, offer) => (shortfall(offer) < shortfall(best) ? offer : best));
  const { type, room } = nearest;
  const { i } = tightest(size, room);
  const name = offerIndex.dimensions[i] ?? '';
  const bare = name === DISKS ? type.maxDataDisks : amountOf(type.allocatable, name);
  const fitsBare = fits(size, toVector(offerIndex.dimensions, type.allocatable, type.maxDataDisks));
  const daemons = bare > (room[i] ?? 0) ? ' after its DaemonSets' : '';
  const lack = `no size has room for ${amountText(name, size[i] ?? 0)}${fitsBare ? ' beside the DaemonSets' : ''}`;
  const miss = offers.members.some((offer) => name === DISKS || amountOf(offer.type.allocatable, name) > 0)
    ? `${lack}; the nearest is ${type.name}, with ${amountText(name, room[i] ?? 0)}${daemons}`
    : `${lack}; none that it may use has any`;
  const barred = offerIndex.selectedBy(shape).and(offerIndex.reaching(shape)).without(offerIndex.toleratedBy(shape));
  const roomy = barred.where((offer) => fits(size, offer.room));
  if (!roomy.isEmpty) return `${whyTainted(shape, roomy)}, and elsewhere ${miss}`;
  return name === 'ephemeral-storage' ? `${miss}. The class's osDiskSizeGB decides that` : miss;
}

function whyTainted(shape: PodShape, offers: OfferSet): string {
  const { pool } = at(offers.members, 0);
  const { key, value, effect } = barringTaint(shape, pool.taints) ?? {};
  return `it does not tolerate the taint ${key}${value ? `=${value}` : ''}:${effect} of NodePool ${pool.name}`;
}

/** Of several tainted pools, the one to name is one that has room for the pod. */
function whyBarred({ offerIndex }: Draft, { shape, size }: PodVariant, offers: OfferSet): string {
  const roomy = offers.where(({ room }) => fits(size, room));
  const others = offerIndex.toleratedBy(shape).isEmpty
    ? ''
    : ', and no NodePool that it tolerates meets its node rules';
  return whyTainted(shape, roomy.isEmpty ? offers : roomy) + others;
}

function whyTopology({ title, kind, claim, isPerNode, counts, domains, maxSkew, minDomains }: TopologyGroup): string {
  if (claim?.within === 'pod') return `${title} is ReadWriteOncePod, and another pod has it`;
  if (claim) return `${title} ties it to the ${claim.within} of the other pods that mount it, where it gets no room`;
  if (kind === 'affinity') return `${title} finds no matching pod where a node with room can be had`;
  if (isPerNode) return `${title} leaves it no node`;
  if (kind === 'anti-affinity') return `${title} rules out every domain that it can use`;
  if (domains.size === 0) return `${title} needs a label that no NodePool sets`;
  const state = [...domains].sort().map((domain) => `${domain} has ${counts.get(domain) ?? 0}`);
  if (domains.size < minDomains) {
    return `${title} has fewer domains than its minDomains of ${minDomains}, so each may hold only ${maxSkew} (${listText(state)})`;
  }
  return `${title} would pass a skew of ${maxSkew} wherever a node can be had (${listText(state)})`;
}

function ruleSieves(draft: Draft, variant: PodVariant): Sieve[] {
  const { offerIndex, input } = draft;
  const { shape, size } = variant;
  const { all, none } = offerIndex.sets;
  const cheapest = (offers: OfferSet): NodeOffer => at(offers.members, 0);
  const places = placesAmong(variant.offers, wideGroupsOf(variant));
  const obstacles = places.map(({ place }) => obstacleIn(place, variant, true) ?? NO_PODS.obstacle(variant, true));
  const allowed = places.reduce((set, { offers }, i) => (obstacles[i] ? set : set.or(offers)), none);
  const clash = variant.rules.find(
    ({ group }) => group.kind === 'anti-affinity' && input.daemonSets.some((daemon) => group.members.has(daemon)),
  );
  return [
    ...labelSieves(draft, 'node selector', asRequirements(shape.nodeSelector)),
    ...termSieves(draft, 'node affinity', shape.nodeTerms),
    ...(shape.volumeTerms ?? []).flatMap((terms) => termSieves(draft, "volume's node affinity", terms)),
    [
      offerIndex.withGpusOf(shape),
      () =>
        `its resource claim ${shape.gpus?.claims} needs one of ${listText(shape.gpus?.sizes ?? [])}, and no NodePool offers it one`,
    ],
    [offerIndex.toleratedBy(shape), (before) => whyBarred(draft, variant, before)],
    [
      wantsZoneless(shape) ? all : all.without(offerIndex.onRequest),
      () => 'only zoneless nodes suit it, and neither it nor a NodePool asks for zone "0"',
    ],
    [all.where(({ room }) => fits(size, room)), (before) => whyTooLarge(draft, variant, before)],
    [
      offerIndex.viable,
      (before) => `the DaemonSets do not fit on any size that suits it, such as ${cheapest(before).type.name}`,
    ],
    [
      offerIndex.available,
      (before) =>
        `every offering that suits it is unavailable; the cheapest is ${offerText(cheapest(before))}: ${cheapest(before).offering.unavailable}`,
    ],
    [
      variant.offers,
      () => `${clash?.group.title ?? 'pod anti-affinity'} clashes with a DaemonSet on every node that suits it`,
    ],
    [
      allowed,
      (before) =>
        whyTopology(obstacles.find((group, i) => group && !places[i]?.offers.and(before).isEmpty) as TopologyGroup),
    ],
  ];
}

/** The rule that removed a pod's last candidates, and the nearest miss. */
export function whyUnplaced(draft: Draft, variant: PodVariant): string {
  const { offerIndex, headroom, input } = draft;
  if (offerIndex.pools.length === 0) return 'no existing node can take it, and no NodePool can add one';
  if (offerIndex.sets.all.isEmpty) {
    const causes = offerIndex.pools.map((pool) => `NodePool ${pool.name} can buy nothing: ${whyPoolIsEmpty(pool)}`);
    return causes.slice(0, VALUES_SHOWN).join('. ');
  }
  const sieves = ruleSieves(draft, variant);
  const sifted = sift(offerIndex.sets.all, sieves);
  if (sifted) return sifted;
  const left = sieves.reduce((offers, [passing]) => offers.and(passing), offerIndex.sets.all);
  const affordable = headroom.bestBuys(left)[0];
  if (!affordable) {
    const nearest = at(left.members, 0);
    return `${headroom.obstacle(nearest)} is reached; the cheapest node that would do is ${offerText(nearest)}`;
  }
  const places = placesAmong(left, wideGroupsOf(variant));
  const around = places.find(({ offers }) => offers.has(affordable))?.offers ?? left;
  const tier = draft.tiers.find((offers) => offers.has(affordable)) ?? left;
  const unmet =
    input.settings.minValuesPolicy === 'Strict' && unmetMinValues(affordable, around.and(tier), variant.size);
  if (!unmet && (draft.mostBins === 0 || draft.forbidden.has(affordable))) {
    return 'another node would upset the spread of pods in this plan, so it waits until those are bound';
  }
  if (!unmet) return `the limits were reached before its turn; ${offerText(affordable)} would do`;
  return `the sizes that suit it span fewer than ${unmet.minValues} values of ${unmet.key}, the minValues of NodePool ${affordable.pool.name}`;
}
