import type { OfferSet } from '../offers/offer-set.ts';
import { opensGroup } from './tally.ts';
import type { Group } from './topology.ts';
import type { Variant } from './variant.ts';

/** A node's domain in each group that a pod has to do with. */
export type Place = ReadonlyMap<Group, string | undefined>;

/** The groups wider than a node that count the pod or bind it. */
export function wideGroupsOf({ rules, countedBy }: Variant): Group[] {
  return [...new Set([...rules.map(({ group }) => group), ...countedBy])].filter(({ isPerNode }) => !isPerNode);
}

/** Splits offers into parts within which no group can tell one from another. */
export function placesAmong(offers: OfferSet, groups: readonly Group[]): { place: Place; offers: OfferSet }[] {
  let parts = [{ place: new Map<Group, string | undefined>(), offers }];
  for (const group of groups) {
    parts = parts.flatMap((part) =>
      [...group.division.offers()]
        .filter(([, within]) => !part.offers.and(within).isEmpty)
        .map(([domain, within]) => ({
          place: new Map(part.place).set(group, domain),
          offers: part.offers.and(within),
        })),
    );
  }
  return parts;
}

export function leastCount({ domains, counts, minDomains }: Group): number {
  if (domains.size < minDomains) return 0;
  let least = Number.POSITIVE_INFINITY;
  for (const domain of domains) least = Math.min(least, counts.get(domain) ?? 0);
  return least;
}

/** The rule that keeps one more such pod out of a place. */
export function obstacleIn(place: Place, variant: Variant, isNewNode: boolean): Group | undefined {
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

export function countIn(group: Group, domain: string | undefined, pods: number): void {
  if (group.isPerNode) group.total += pods;
  if (group.isPerNode || domain === undefined) return;
  group.total += pods;
  group.counts.set(domain, (group.counts.get(domain) ?? 0) + pods);
  if (group.kind === 'spread') group.domains.add(domain);
}

export function recordPod(place: Place, { countedBy, rules }: Variant): void {
  for (const group of countedBy) countIn(group, place.get(group), 1);
  for (const { group, required } of rules) {
    const domain = place.get(group);
    if (domain === undefined || !required) continue;
    if (group.kind === 'anti-affinity') group.guarded.add(domain);
    if (group.kind === 'spread') group.peak = Math.max(group.peak, group.counts.get(domain) ?? 0);
  }
}

/** How many pods the place already has of those among which the pod is to be spread. */
export function crowding(place: Place, { rules }: Variant): number {
  let pods = 0;
  for (const { group } of rules) {
    const domain = place.get(group);
    if (group.kind === 'spread' && domain !== undefined) pods += group.counts.get(domain) ?? 0;
  }
  return pods;
}

/** Offers that would show the scheduler an empty domain which the groups have not reckoned with. */
export function inForeignDomains(groups: readonly Group[], none: OfferSet): OfferSet {
  let foreign = none;
  for (const group of groups) {
    for (const [domain, offers] of group.division.offers()) {
      if (domain !== undefined && !group.domains.has(domain)) foreign = foreign.or(offers);
    }
  }
  return foreign;
}
