import type { OfferSet } from '../offers/offer-set.ts';
import type { TopologyGroup } from './topology.ts';
import type { PodVariant } from './variant.ts';

/** A node's domain in each group that a pod has to do with. */
export type Domains = ReadonlyMap<TopologyGroup, string | undefined>;

/** To be counted, a pod keeps to one domain. Over more than these, that costs too much for another pod's preference. */
const MAX_DOMAINS_TO_OBLIGE = 16;

/** The groups wider than a node that count the pod or bind it. */
export function wideGroupsOf({ rules, countedBy }: PodVariant): TopologyGroup[] {
  const counting = countedBy.filter(
    ({ isRequired, isPerNode, domainMap }) =>
      isRequired || isPerNode || domainMap.offers().size <= MAX_DOMAINS_TO_OBLIGE,
  );
  return [...new Set([...rules.map(({ group }) => group), ...counting])].filter(({ isPerNode }) => !isPerNode);
}

/** Splits offers into parts within which no group can tell one from another. */
export function placesAmong(
  offers: OfferSet,
  groups: readonly TopologyGroup[],
): { place: Domains; offers: OfferSet }[] {
  let parts = [{ place: new Map<TopologyGroup, string | undefined>(), offers }];
  for (const group of groups) {
    parts = parts.flatMap((part) =>
      [...group.domainMap.offers()]
        .filter(([, within]) => !part.offers.and(within).isEmpty)
        .map(([domain, within]) => ({
          place: new Map(part.place).set(group, domain),
          offers: part.offers.and(within),
        })),
    );
  }
  return parts;
}

function leastCount({ domains, counts, minDomains }: TopologyGroup): number {
  if (domains.size < minDomains) return 0;
  let least = Number.POSITIVE_INFINITY;
  for (const domain of domains) least = Math.min(least, counts.get(domain) ?? 0);
  return least;
}

/** The rule that keeps one more such pod out of a place. */
export function obstacleIn(place: Domains, variant: PodVariant, isNewNode: boolean): TopologyGroup | undefined {
  for (const group of variant.countedBy) {
    const domain = place.get(group);
    if (domain !== undefined && group.guarded.has(domain)) return group;
  }
  for (const { group, required } of variant.rules) {
    if (group.isPerNode) continue;
    const domain = place.get(group);
    if (domain === undefined) {
      if (group.kind === 'anti-affinity') continue;
      return group;
    }
    const count = group.counts.get(domain) ?? 0;
    if (group.kind === 'anti-affinity') {
      if (count > 0) return group;
    } else if (group.kind === 'affinity') {
      const isMet = count > 0 || (isNewNode && variant.metByDaemons.includes(group));
      if (!isMet && !opensGroup(variant, group, required)) return group;
    } else {
      const skew = count + Number(variant.countedBy.includes(group)) - leastCount(group);
      if (skew > group.maxSkew || !group.domains.has(domain)) return group;
    }
  }
  return undefined;
}

export function countIn(group: TopologyGroup, domain: string | undefined, pods: number): void {
  if (group.isPerNode) group.total += pods;
  if (group.isPerNode || domain === undefined) return;
  group.total += pods;
  group.counts.set(domain, (group.counts.get(domain) ?? 0) + pods);
  if (group.kind !== 'spread' || group.domains.has(domain)) return;
  group.domains.add(domain);
  if (group.peak > group.maxSkew) group.lateDomains = [...(group.lateDomains ?? []), domain];
}

export function recordPod(place: Domains, { countedBy, rules }: PodVariant): void {
  for (const group of countedBy) countIn(group, place.get(group), 1);
  for (const { group, required } of rules) {
    const domain = place.get(group);
    if (domain === undefined || !required) continue;
    if (group.kind === 'anti-affinity') group.guarded.add(domain);
    if (group.kind === 'spread') group.peak = Math.max(group.peak, group.counts.get(domain) ?? 0);
  }
}

/** How many pods the place already has of those among which the pod is to be spread. */
export function crowding(place: Domains, { rules }: PodVariant): number {
  let pods = 0;
  for (const { group } of rules) {
    const domain = place.get(group);
    if (group.kind === 'spread' && domain !== undefined) pods += group.counts.get(domain) ?? 0;
  }
  return pods;
}

/** Offers that would show the scheduler an empty domain which the groups have not reckoned with. */
export function inForeignDomains(groups: readonly TopologyGroup[], none: OfferSet): OfferSet {
  let foreign = none;
  for (const group of groups) {
    for (const [domain, offers] of group.domainMap.offers()) {
      if (domain === undefined) continue;
      if (!group.domains.has(domain) || group.lateDomains?.includes(domain)) foreign = foreign.or(offers);
    }
  }
  return foreign;
}

/** The most pods of a group that may be on a node with a pod that has the rule, itself included. */
export function mostOnNode(group: TopologyGroup, countsItself: boolean): number {
  if (group.kind === 'spread') return group.maxSkew;
  if (group.kind === 'affinity') return Number.POSITIVE_INFINITY;
  return countsItself ? 1 : 0;
}

/** The first pod of a group that must keep together may go anywhere. */
function opensGroup({ rules, countedBy }: PodVariant, group: TopologyGroup, required: boolean): boolean {
  if (group.total > 0 || !countedBy.includes(group)) return false;
  if (!required || group.claim) return true;
  const terms = rules.filter((rule) => rule.required && rule.group.kind === 'affinity' && !rule.group.claim);
  return terms.every((rule) => rule.group.total === 0);
}

/** One node's counts for rules by hostname, and the caps that its pods put on them. */
export class HostnameCounts {
  private readonly counts = new Map<TopologyGroup, number>();
  private readonly caps = new Map<TopologyGroup, number>();

  count(group: TopologyGroup, pods: number): void {
    this.counts.set(group, this.countOf(group) + pods);
  }

  countOf(group: TopologyGroup): number {
    return this.counts.get(group) ?? 0;
  }

  cap(group: TopologyGroup, most: number): void {
    this.caps.set(group, Math.min(most, this.caps.get(group) ?? most));
  }

  add({ countedBy, rules }: PodVariant, pods: number): void {
    for (const group of countedBy) if (group.isPerNode) this.count(group, pods);
    for (const { group, required } of rules) {
      if (group.isPerNode && required) this.cap(group, mostOnNode(group, countedBy.includes(group)));
    }
  }

  /** The rule that keeps one more such pod off the node. */
  obstacle(variant: PodVariant, isNewNode: boolean): TopologyGroup | undefined {
    for (const group of variant.countedBy) {
      const cap = this.caps.get(group);
      if (cap !== undefined && group.guardsNodes && this.countOf(group) - group.floor >= cap) return group;
    }
    for (const { group, required } of variant.rules) {
      if (!group.isPerNode) continue;
      const count = this.countOf(group) - group.floor;
      if (group.kind === 'affinity') {
        const isMet = count > 0 || (isNewNode && variant.metByDaemons.includes(group));
        if (!isMet && !opensGroup(variant, group, required)) return group;
      } else if (count > 0) {
        const countsItself = variant.countedBy.includes(group);
        if (count + Number(countsItself) > mostOnNode(group, countsItself)) return group;
      }
    }
    return undefined;
  }
}

export const NO_PODS = new HostnameCounts();
