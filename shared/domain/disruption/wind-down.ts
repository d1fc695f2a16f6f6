// Where replicas come and go, most moves are made for nothing by their own controllers. A node that wastes much for each
// pod that it holds is wound down: ReplicaSets are asked to remove its pods first, and the scheduler to fill it last.
import type { Taint } from '../../api/core/meta.ts';
import { Label, TaintKey } from '../../api/labels.ts';
import { compareText } from '../../base/memo.ts';
import { HOUR } from '../../base/time.ts';
import type { NodeView } from '../model/cluster-view.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { addAmounts, requestsOf, totalCount } from '../model/resources.ts';
import { nodeMeetsAll } from '../model/rules.ts';
import { annotationBlock, policyBlock } from './blocks.ts';
import { billFor } from './consolidate.ts';
import { billed, type Fleet, isLeaving, leavingNodes, type ManagedNode } from './fleet.ts';
import { FRESH_FOR } from './scale-up.ts';

export const WINDING_DOWN_TAINT: Taint = { key: TaintKey.windingDown, effect: 'PreferNoSchedule' };

/** Level 1 wastes this many times its pool's mean for each pod, and each further level twice that. */
const FIRST_LEVEL = 1.5;
const LAST_LEVEL = 6;
/** A node keeps its level until it is this far into another, since each change is written to all its pods. */
const STICKINESS = 0.2;
const MOST_NODES_IN_POOL = 200;
/** A pool whose pods have stood still for this long is left alone. */
const AT_REST_AFTER = 3 * HOUR;

export interface WindDown {
  /** The higher, the sooner its pods go. 0 for a node that is to stay. */
  level: number;
  isTainted: boolean;
}

export function windDownOf({ labels, taints }: Pick<NodeView, 'labels' | 'taints'>): WindDown {
  return {
    level: Number(labels[Label.windingDown]) || 0,
    isTainted: taints.some(({ key }) => key === TaintKey.windingDown),
  };
}

function isSpread({ spread, affinity, antiAffinity }: PodShape): boolean {
  return Boolean(spread?.length || affinity?.length || antiAffinity?.length);
}

/** A ReplicaSet left to itself thins out crowded nodes, which keeps a spread. An owner's own costs are not mixed with ours. */
export function workloadsLeftAlone({ facts }: Fleet): Set<string> {
  const shapes = Object.values(facts.view.shapes);
  return new Set(shapes.filter((each) => isSpread(each) || each.deletionCost).map(({ workload }) => workload));
}

function prefersAmongPods({ spread = [], affinity = [], antiAffinity = [] }: PodShape): boolean {
  return (
    spread.some(({ whenUnsatisfiable }) => whenUnsatisfiable === 'ScheduleAnyway') ||
    [...affinity, ...antiAffinity].some(({ weight }) => weight !== undefined)
  );
}

/** The scheduler weighs a taint above every preference, so none is set where it could overrule one. */
function taintableAmong(members: readonly ManagedNode[], fleet: Fleet): (member: ManagedNode) => boolean {
  const { view, planInput } = fleet.facts;
  if (planInput.settings.preferencePolicy === 'Ignore') return () => true;
  const ours: string[] = Object.values(TaintKey);
  const isPreference = ({ key, effect }: Taint): boolean => effect === 'PreferNoSchedule' && !ours.includes(key);
  const ids = new Set([...Object.keys(view.pending), ...members.flatMap(({ pods }) => Object.keys(pods))]);
  const isPreferring =
    [...ids].some((id) => view.shapes[id] && prefersAmongPods(view.shapes[id])) ||
    view.nodes.some(({ taints }) => taints.some(isPreference));
  const terms = Object.values(view.shapes).flatMap(({ preferredNodeTerms = [] }) => preferredNodeTerms);
  return ({ node }) => !isPreferring && !terms.some(({ requirements }) => nodeMeetsAll(requirements, node.labels));
}

/** Against its capacity, so that what a small node keeps for itself counts too. */
function wasteOf(member: ManagedNode, fleet: Fleet): { waste: number; pods: number } {
  const { view, demand } = fleet.facts;
  const pods = addAmounts(member.pods, demand.covered.get(member.claim.name) ?? {});
  const requests = requestsOf(pods, view.shapes);
  const shareOf = (name: string): number => (requests[name] ?? 0) / (member.node.capacity[name] || Infinity);
  const used = Math.max(
    (shareOf('cpu') + shareOf('memory')) / 2,
    ...Object.keys(requests).filter(isDevice).map(shareOf),
  );
  return { waste: billFor([billed(member)], fleet.prepaid) * Math.max(0, 1 - used), pods: totalCount(pods) + 1 };
}

function isDevice(resource: string): boolean {
  return resource.includes('/');
}

function canEmpty(member: ManagedNode, { facts: { view } }: Fleet): boolean {
  const { node, pods, holdsBuffer } = member;
  const isPinned = (id: string): boolean => Boolean(view.shapes[id]?.uncontrolled);
  return !(holdsBuffer || annotationBlock(node) || policyBlock(member, 'Empty') || Object.keys(pods).some(isPinned));
}

function isChanging({ node, claim }: ManagedNode, now: number): boolean {
  return node.lastPodEventAt > Math.max((claim.openedAt ?? 0) + FRESH_FOR, now - AT_REST_AFTER);
}

function levelOf(timesTheMean: number, current: number): number {
  const exact = 1 + Math.log2(timesTheMean / FIRST_LEVEL);
  const isNear = current > 0 && exact > current - STICKINESS && exact < current + 1 + STICKINESS;
  return Math.min(LAST_LEVEL, isNear ? current : Math.max(0, Math.floor(exact)));
}

function windDownPool(members: readonly ManagedNode[], fleet: Fleet): [string, WindDown][] {
  if (!members.some((member) => isChanging(member, fleet.facts.now))) return [];
  const wastes = members.map((member) => ({ member, ...wasteOf(member, fleet) }));
  const sumOf = (field: 'waste' | 'pods'): number => wastes.reduce((sum, each) => sum + each[field], 0);
  const mean = sumOf('waste') / sumOf('pods');
  const ranked = wastes
    .map(({ member, waste, pods }) => {
      const current = windDownOf(member.node).level;
      return { member, current, level: mean > 0 ? levelOf(waste / pods / mean, current) : 0 };
    })
    .filter(({ member, level }) => level > 0 && canEmpty(member, fleet))
    .sort((a, b) => b.level - a.level || b.current - a.current || compareText(a.member.node.name, b.member.node.name));
  if (ranked.length === 0) return [];
  const mayTaint = taintableAmong(members, fleet);
  return ranked
    .slice(0, MOST_NODES_IN_POOL)
    .map(({ member, level }) => [member.node.name, { level, isTainted: mayTaint(member) }]);
}

/** By node name, each pool's most wasteful first. Every other node is to stay. */
export function nodesToWindDown(fleet: Fleet): Map<string, WindDown> {
  const moving = new Set(fleet.facts.state.moves.flatMap(leavingNodes));
  const isStaying = (member: ManagedNode): boolean => !isLeaving(member) && !moving.has(member.node.name);
  return new Map([...fleet.pools.values()].flatMap((members) => windDownPool(members.filter(isStaying), fleet)));
}
