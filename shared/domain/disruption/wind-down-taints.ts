// The scheduler weighs a taint above every preference, its own default spread too. So a node that is wound down is
// tainted only where that can overrule none.
import type { Taint } from '../../api/core/meta.ts';
import { Label, TaintKey } from '../../api/labels.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { nodeMeetsAll } from '../model/rules.ts';
import type { Fleet, ManagedNode } from './fleet.ts';

export const WINDING_DOWN_TAINT: Taint = { key: TaintKey.windingDown, effect: 'PreferNoSchedule' };

/** In a pool, with one in each of its zones, so that new replicas still spread. */
const LEAST_UNTAINTED = 2;
const OUR_TAINTS: string[] = Object.values(TaintKey);

function prefersAmongPods({ spread = [], affinity = [], antiAffinity = [] }: PodShape): boolean {
  return (
    spread.some(({ whenUnsatisfiable }) => whenUnsatisfiable === 'ScheduleAnyway') ||
    [...affinity, ...antiAffinity].some(({ weight }) => weight !== undefined)
  );
}

function isUsersPreference({ key, effect }: Taint): boolean {
  return effect === 'PreferNoSchedule' && !OUR_TAINTS.includes(key);
}

function unpreferred(
  wanted: readonly ManagedNode[],
  pool: readonly ManagedNode[],
  fleet: Fleet,
): readonly ManagedNode[] {
  const { view, planInput } = fleet.facts;
  if (planInput.settings.preferencePolicy === 'Ignore') return wanted;
  const ids = new Set([...Object.keys(view.pending), ...pool.flatMap(({ pods }) => Object.keys(pods))]);
  if ([...ids].some((id) => view.shapes[id] && prefersAmongPods(view.shapes[id]))) return [];
  if (view.nodes.some(({ taints }) => taints.some(isUsersPreference))) return [];
  const terms = Object.values(view.shapes).flatMap(({ preferredNodeTerms = [] }) => preferredNodeTerms);
  return wanted.filter(({ node }) => !terms.some(({ requirements }) => nodeMeetsAll(requirements, node.labels)));
}

/** Those of `wanted` that may be tainted. Where not all may, the first are. */
export function nodesToTaint(
  wanted: readonly ManagedNode[],
  pool: readonly ManagedNode[],
  fleet: Fleet,
): Set<ManagedNode> {
  const tainted = new Set<ManagedNode>();
  // While nodes are renewed, it is the outdated ones that pods should avoid.
  if (pool.some(({ outdated }) => outdated)) return tainted;
  const zoneOf = ({ node }: ManagedNode): string => node.labels[Label.zone] ?? '';
  const untainted = new Map<string, number>();
  for (const member of pool) untainted.set(zoneOf(member), (untainted.get(zoneOf(member)) ?? 0) + 1);
  for (const member of unpreferred(wanted, pool, fleet)) {
    const inZone = untainted.get(zoneOf(member)) ?? 0;
    if (inZone <= 1 || pool.length - tainted.size <= LEAST_UNTAINTED) continue;
    untainted.set(zoneOf(member), inZone - 1);
    tainted.add(member);
  }
  return tainted;
}
