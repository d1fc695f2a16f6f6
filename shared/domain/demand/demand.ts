// What still needs a node, once the claims on their way have taken their share.

import { hasTaint } from '../../api/core/node.ts';
import { Label, TaintKey } from '../../api/labels.ts';
import { classKey } from '../../api/node-class.ts';
import { type LastResults, rememberedWhile } from '../../base/memo.ts';
import { MINUTE } from '../../base/time.ts';
import type { ClassSupply } from '../catalogue/instance-types.ts';
import { learnable } from '../catalogue/real-allocatable.ts';
import { type Claim, isEnding, isStarting, PHASES } from '../claims/claim.ts';
import { vmNameOf } from '../claims/names.ts';
import { letsJobsFinish } from '../claims/termination.ts';
import type { ClusterView, NodeView } from '../model/cluster-view.ts';
import { addAmounts, amountsBeyond, maxAmounts, type ShapeCounts } from '../model/resources.ts';
import type { ExistingNode } from '../planner/types.ts';
import { existingNodeOf, movablePods, successorsOf, ungated } from './existing-nodes.ts';
import { type Classes, nodeLabelsOf, resolveOffering } from './orders.ts';
import { shareOfOpenNode, shareOfStartingNode } from './planned-share.ts';
import { podsYetToMove } from './reserved-room.ts';

/** How long after its node opens a claim's planned pods still hold their room. */
const PLANNED_PODS_LAPSE = MINUTE;
/** A drain that has lasted this long is blocked, and a node bought for its pods would stand empty. */
const DRAIN_PATIENCE = 10 * MINUTE;

export interface Demand {
  /** Pods that no claim is planned to take. */
  unmet: ShapeCounts;
  /** By claim name: the waiting pods that it will take. */
  covered: ReadonlyMap<string, ShapeCounts>;
  /** By claim name: its node, once that is open and the scheduler is to place those pods. */
  openNodes: ReadonlyMap<string, string>;
  /** Each node and each claim, once. A claim whose node is not open yet goes by the claim's name. */
  nodes: ExistingNode[];
}

function isLeaving(node: NodeView, claim: Claim | undefined): boolean {
  return Boolean(node.deleting) || hasTaint(node, TaintKey.disrupted) || (claim !== undefined && isEnding(claim));
}

/** Whether a draining node's pods are about to need room elsewhere. Another autoscaler's nodes are its own affair. */
function isBeingEmptied(node: NodeView, claim: Claim | undefined, now: number): boolean {
  if (!node.labels[Label.claim] || !(node.deleting || claim?.termination)) return false;
  const { at = now, deadline = Infinity } = claim?.termination ?? {};
  if (Math.abs(deadline - now) < DRAIN_PATIENCE) return true;
  return now - at < DRAIN_PATIENCE && (node.protectedBy?.until ?? 0) <= now;
}

function holdsPlannedPods(claim: Claim, view: ClusterView, nodes: ReadonlyMap<string, NodeView>): boolean {
  if (isEnding(claim)) return false;
  if (isStarting(claim) || view.takenAt < (claim.openedAt ?? 0) + PLANNED_PODS_LAPSE) return true;
  // The cut's clock is not the claim's.
  return !showsOpen(nodes.get(vmNameOf(claim) ?? '')) || claim.reservation !== undefined;
}

function showsOpen(node: NodeView | undefined): node is NodeView {
  return node?.labels[Label.initialized] === 'true' && !hasTaint(node, TaintKey.gate);
}

function isCordonedByHand({ cordoned, taints }: NodeView): boolean {
  return Boolean(cordoned) && !taints.some(({ key, effect }) => key === TaintKey.gate && effect === 'PreferNoSchedule');
}

/** A node that has opened is gated again only for seconds, while evicted pods are steered. */
function asItWillBe(node: NodeView, claim: Claim | undefined): NodeView {
  const hasOpened = claim ? claim.gatedUntil !== undefined : node.labels[Label.initialized] === 'true';
  return hasOpened ? ungated(node) : node;
}

const expectedNodes: LastResults<Claim, ExistingNode | undefined> = new WeakMap();

/** The node as it will be. Undefined when its class no longer describes the size, so nothing more can be put on it. */
function expectedNode(claim: Claim, node: NodeView | undefined, classes: Classes): ExistingNode | undefined {
  const supply = classes.get(classKey(claim.classRef));
  return rememberedWhile(expectedNodes, claim, [node, supply], () => predictNode(claim, node, supply));
}

function predictNode(
  claim: Claim,
  node: NodeView | undefined,
  supply: ClassSupply | undefined,
): ExistingNode | undefined {
  const offer = resolveOffering(supply, claim.choice);
  if (!offer) return undefined;
  const real = node?.labels[Label.registered] === 'true' ? learnable(node.allocatable) : undefined;
  return {
    name: claim.name,
    labels: { [Label.hostname]: claim.name, ...nodeLabelsOf(claim, offer), ...node?.labels },
    taints: claim.template.taints,
    allocatable: { ...offer.type.allocatable, ...real },
    pods: node?.pods ?? {},
    diskLimit: offer.type.maxDataDisks,
  };
}

/** Pods go to the claims that will be ready first, so any that is left with none is the last to launch. */
function byProgress(a: Claim, b: Claim): number {
  return PHASES.indexOf(b.phase) - PHASES.indexOf(a.phase) || a.notBefore - b.notBefore || (a.name < b.name ? -1 : 1);
}

/** `active` holds the claims that have not settled. Those that are `parked` get only the pods that no other will take. */
export function demandOf(
  view: ClusterView,
  active: readonly Claim[],
  classes: Classes,
  parked: ReadonlySet<string> = new Set(),
): Demand {
  const claimsByNode = new Map(active.map((claim) => [vmNameOf(claim), claim]));
  const viewNodes = new Map(view.nodes.map((node) => [node.name, asItWillBe(node, claimsByNode.get(node.name))]));
  const staying = new Map(viewNodes);
  const sources = new Set(active.flatMap(({ reservation }) => reservation?.sources ?? []));
  const waiting = new Map(Object.entries(view.pending).map(([shape, { count }]) => [shape, count]));
  for (const { request, pods } of view.gangs ?? []) {
    if (request) for (const [shape, count] of Object.entries(pods)) waiting.set(shape, count);
  }
  const nodes = new Map<string, ExistingNode>();

  for (const node of viewNodes.values()) {
    const claim = claimsByNode.get(node.name);
    const existing = existingNodeOf(node, view.shapes);
    if (isLeaving(node, claim)) existing.closed = true;
    if (isBeingEmptied(node, claim, view.takenAt)) {
      const successors = Object.entries(successorsOf(movablePods(node, view.shapes), view.shapes)).filter(
        ([id]) => !(letsJobsFinish(claim?.termination) && view.shapes[id]?.finishes),
      );
      for (const [shape, count] of successors) waiting.set(shape, (waiting.get(shape) ?? 0) + count);
      staying.delete(node.name);
    }
    // Topology rules count these pods where they are going.
    if (!staying.has(node.name) || (existing.closed && sources.has(node.name)))
      existing.pods = amountsBeyond(node.pods, movablePods(node, view.shapes));
    nodes.set(node.name, existing);
  }

  const covered = new Map<string, ShapeCounts>();
  const openNodes = new Map<string, string>();
  const yetToMove = podsYetToMove(active, staying, view.shapes);
  const holding = active.filter((claim) => holdsPlannedPods(claim, view, viewNodes)).sort(byProgress);
  const isParked = ({ name }: Claim): boolean => parked.has(name);
  for (const claim of [...holding.filter((each) => !isParked(each)), ...holding.filter(isParked)]) {
    const node = viewNodes.get(vmNameOf(claim) ?? '');
    if (node && (isLeaving(node, claim) || isCordonedByHand(node))) continue;
    const reserved = yetToMove.get(claim.name) ?? {};
    const planned = maxAmounts(claim.pods, claim.reservation?.pods ?? {});
    const outstanding = Object.entries(amountsBeyond(planned, addAmounts(node?.pods ?? {}, reserved)))
      .map(([shape, count]) => [shape, Math.min(count, waiting.get(shape) ?? 0)] as const)
      .filter(([, count]) => count > 0);
    const isOpen = showsOpen(node);
    const found = isOpen ? nodes.get(node.name) : expectedNode(claim, node, classes);
    const base = found && { ...found, pods: addAmounts(found.pods, reserved) };
    let share: ShapeCounts = Object.fromEntries(outstanding);
    if (base) share = (isOpen ? shareOfOpenNode : shareOfStartingNode)(share, base, view);
    for (const [shape, taken] of Object.entries(share)) waiting.set(shape, (waiting.get(shape) ?? 0) - taken);
    covered.set(claim.name, share);
    if (isOpen) openNodes.set(claim.name, node.name);
    if (node) nodes.delete(node.name);
    if (base && !isParked(claim)) nodes.set(base.name, { ...base, pods: addAmounts(base.pods, share) });
  }

  return {
    unmet: Object.fromEntries([...waiting].filter(([, count]) => count > 0)),
    covered,
    openNodes,
    nodes: [...nodes.values()],
  };
}
