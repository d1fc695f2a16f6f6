// A follower has an affinity for another pod, its leader, which must then go where the follower can come too.
import type { PodShape } from '../../model/pod-shape.ts';
import type { OfferSet } from '../offers/offer-set.ts';
import { addTo } from '../vector.ts';
import { type Bin, hostnameRulesAllow } from './bin.ts';
import { obstacleIn, placesAmong, wideGroupsOf } from './domains.ts';
import type { TopologyGroup } from './topology.ts';
import type { PodVariant } from './variant.ts';

export function leads(shape: PodShape, group: TopologyGroup): boolean {
  return group.kind === 'affinity' && group.members.has(shape);
}

/** The follower with the rules that are left once its leaders are there. */
export function onceLed(follower: PodVariant): PodVariant {
  return { ...follower, rules: follower.rules.filter(({ group }) => group.kind !== 'affinity' || group.claim) };
}

/** The offers beside which, as a group sees it, the follower could get a node. */
export function withinReach(follower: PodVariant, group: TopologyGroup): OfferSet {
  const { offers, size } = follower;
  const none = offers.without(offers);
  const usable = placesAmong(offers, wideGroupsOf(follower))
    .filter(({ place }) => !obstacleIn(place, follower, true))
    .reduce((union, part) => union.or(part.offers), none);
  if (group.isPerNode) return usable;
  return [...group.domainMap.offers()]
    .filter(([domain, within]) => domain !== undefined && within.and(usable).holds(size))
    .reduce((union, [, within]) => union.or(within), none);
}

/** Whether the bin could take the followers as well, on one of the leader's offers. */
export function canBeFollowedInto(bin: Bin, leader: PodVariant, followers: readonly PodVariant[]): boolean {
  if (followers.length === 0) return true;
  const together = followers.reduce((sum, { size }) => addTo(sum, size), leader.size.slice());
  return (
    followers.every((follower) => hostnameRulesAllow(bin, follower, true)) &&
    bin.offers.and(leader.offers).holdsBoth(bin.load, together)
  );
}
