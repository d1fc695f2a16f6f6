// Where replicas come and go, most moves are made for nothing by their own controllers. A node that wastes much for each
// pod that it holds is wound down: ReplicaSets are asked to remove its pods first, and the scheduler to fill it last.
import { Label, TaintKey } from '../../api/labels.ts';
import { compareText } from '../../base/memo.ts';
import { HOUR } from '../../base/time.ts';
import type { NodeView } from '../model/cluster-view.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { addAmounts, requestsOf, totalCount } from '../model/resources.ts';
import { annotationBlock, policyBlock } from './blocks.ts';
import { billFor } from './consolidate.ts';
import { billed, type Fleet, isLeaving, type ManagedNode } from './fleet.ts';
import { protectedPodBlock } from './pod-blocks.ts';
import { FRESH_FOR } from './scale-up.ts';
import { nodesToTaint } from './wind-down-taints.ts';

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

/** A pod that protects itself must not be the first to go. */
function canEmpty(member: ManagedNode, { facts: { view, now } }: Fleet): boolean {
  const { node, pods, holdsBuffer } = member;
  if (holdsBuffer || annotationBlock(node) || protectedPodBlock(node, now) || policyBlock(member, 'Empty'))
    return false;
  return !Object.keys(pods).some((id) => view.shapes[id]?.uncontrolled || view.shapes[id]?.safeToEvict === false);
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
    .sort((a, b) => b.level - a.level || b.current - a.current || compareText(a.member.node.name, b.member.node.name))
    .slice(0, MOST_NODES_IN_POOL);
  if (ranked.length === 0) return [];
  const wanted = ranked.map(({ member }) => member);
  const tainted = nodesToTaint(wanted, members, fleet);
  return ranked.map(({ member, level }) => [member.node.name, { level, isTainted: tainted.has(member) }]);
}

/** By node name, each pool's most wasteful first. Every other node is to stay, as is one that pods are being moved to. */
export function nodesToWindDown(fleet: Fleet): Map<string, WindDown> {
  const isSettled = (member: ManagedNode): boolean =>
    !isLeaving(member) && !member.claim.reservation && !fleet.nodesInMoves.has(member.node.name);
  return new Map([...fleet.pools.values()].flatMap((members) => windDownPool(members.filter(isSettled), fleet)));
}
