import type { Group } from './topology.ts';
import type { Variant } from './variant.ts';

/** The most pods of a group that may be on a node with a pod that has the rule, itself included. */
export function mostOnNode(group: Group, countsItself: boolean): number {
  if (group.kind === 'spread') return group.maxSkew;
  if (group.kind === 'affinity') return Number.POSITIVE_INFINITY;
  return countsItself ? 1 : 0;
}

/** The first pod of a group that must keep together may go anywhere. */
export function opensGroup({ rules, countedBy }: Variant, group: Group, required: boolean): boolean {
  if (group.total > 0 || !countedBy.includes(group)) return false;
  return !required || rules.every((rule) => !rule.required || rule.group.kind !== 'affinity' || rule.group.total === 0);
}

/** One node's counts for rules by hostname, and the caps that its pods put on them. */
export class Tally {
  private readonly counts = new Map<Group, number>();
  private readonly caps = new Map<Group, number>();

  count(group: Group, pods: number): void {
    this.counts.set(group, (this.counts.get(group) ?? 0) + pods);
  }

  cap(group: Group, most: number): void {
    this.caps.set(group, Math.min(most, this.caps.get(group) ?? most));
  }

  add({ countedBy, rules }: Variant, pods: number): void {
    for (const group of countedBy) if (group.isPerNode) this.count(group, pods);
    for (const { group, required } of rules) {
      if (group.isPerNode && required) this.cap(group, mostOnNode(group, countedBy.includes(group)));
    }
  }

  /** The rule that keeps one more such pod off the node. */
  obstacle(variant: Variant, isNewNode: boolean): Group | undefined {
    for (const group of variant.countedBy) {
      const cap = this.caps.get(group);
      if (cap !== undefined && (this.counts.get(group) ?? 0) >= cap) return group;
    }
    for (const { group, required } of variant.rules) {
      if (!group.isPerNode) continue;
      const count = this.counts.get(group) ?? 0;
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

export const EMPTY_TALLY = new Tally();
