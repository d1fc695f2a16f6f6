import { hasTaint } from '../../api/core/node.ts';
// What still needs a node, once the claims on their way have taken their share.
import { Label, TaintKey } from '../../api/labels.ts';
import { classKey } from '../../api/node-class.ts';
import { MINUTE } from '../../base/time.ts';
import { type Claim, isEnding, isStarting, PHASES } from '../claims/claim.ts';
import { vmNameOf } from '../claims/names.ts';
import type { ClusterView, NodeView } from '../model/cluster-view.ts';
import { addAmounts, amountsBeyond, type ShapeCounts } from '../model/resources.ts';
import type { ExistingNode } from '../planner/types.ts';
import { existingNodeOf, movablePods } from './existing-nodes.ts';
import { type Classes, nodeLabelsOf, resolveOffering } from './orders.ts';

/** How long after its node opens a claim's planned pods still hold their room. */
const PLANNED_PODS_LAPSE = MINUTE;
/** A drain that has lasted this long is blocked, and a node bought for its pods would stand empty. */
const DRAIN_PATIENCE = 10 * MINUTE;

export interface Demand {
  /** Pods that no claim is planned to take. */
  unmet: ShapeCounts;
  /** By claim name: the waiting pods that it will take. */
  covered: ReadonlyMap<string, ShapeCounts>;
  /** Each node and each claim, once. A claim whose node is not open yet goes by the claim's name. */
  nodes: ExistingNode[];
}

function isLeaving(node: NodeView, claim: Claim | undefined): boolean {
  return Boolean(node.deleting) || hasTaint(node, TaintKey.disrupted) || (claim !== undefined && isEnding(claim));
}

/** Whether a leaving node's pods are about to need room elsewhere. Another autoscaler's nodes are its own affair. */
function isBeingEmptied(node: NodeView, claim: Claim | undefined, now: number): boolean {
  if (!node.labels[Label.claim] || !isLeaving(node, claim)) return false;
  const { at = now, deadline = Infinity } = claim?.termination ?? {};
  if (Math.abs(deadline - now) < DRAIN_PATIENCE) return true;
  return now - at < DRAIN_PATIENCE && (node.protectedBy?.until ?? 0) <= now;
}

function holdsPlannedPods(claim: Claim, view: ClusterView, nodes: ReadonlyMap<string, NodeView>): boolean {
  if (isEnding(claim)) return false;
  if (isStarting(claim) || view.takenAt < (claim.openedAt ?? 0) + PLANNED_PODS_LAPSE) return true;
  // The cut's clock is not the claim's.
  if (!showsOpen(nodes.get(vmNameOf(claim) ?? ''))) return true;
  return claim.replaces?.some((name) => nodes.has(name)) ?? false;
}

function showsOpen(node: NodeView | undefined): node is NodeView {
  return node?.labels[Label.initialized] === 'true' && !hasTaint(node, TaintKey.gate);
}

/** The node as it will be. Undefined when its class no longer describes the size, so nothing more can be put on it. */
function expectedNode(claim: Claim, node: NodeView | undefined, classes: Classes): ExistingNode | undefined {
  const offer = resolveOffering(classes.get(classKey(claim.classRef)), claim.choice);
  if (!offer) return undefined;
  return {
    name: claim.name,
    labels: { [Label.hostname]: claim.name, ...nodeLabelsOf(claim, offer), ...node?.labels },
    taints: claim.template.taints,
    allocatable: offer.type.allocatable,
    pods: node?.pods ?? {},
    diskLimit: offer.type.maxDataDisks,
  };
}

/** Pods go to the claims that will be ready first, so any that is left with none is the last to launch. */
function byProgress(a: Claim, b: Claim): number {
  return PHASES.indexOf(b.phase) - PHASES.indexOf(a.phase) || a.notBefore - b.notBefore || (a.name < b.name ? -1 : 1);
}

/** `active` holds the claims that have not settled. */
export function demandOf(view: ClusterView, active: readonly Claim[], classes: Classes): Demand {
  const viewNodes = new Map(view.nodes.map((node) => [node.name, node]));
  const claimsByNode = new Map(active.map((claim) => [vmNameOf(claim), claim]));
  const waiting = new Map(Object.entries(view.pending).map(([shape, { count }]) => [shape, count]));
  const nodes = new Map<string, ExistingNode>();

  for (const node of view.nodes) {
    const claim = claimsByNode.get(node.name);
    const existing = existingNodeOf(node, view.shapes);
    if (isLeaving(node, claim)) existing.closed = true;
    if (isBeingEmptied(node, claim, view.takenAt)) {
      const moving = movablePods(node, view.shapes);
      for (const [shape, count] of Object.entries(moving)) waiting.set(shape, (waiting.get(shape) ?? 0) + count);
      existing.pods = amountsBeyond(node.pods, moving);
    }
    nodes.set(node.name, existing);
  }

  const covered = new Map<string, ShapeCounts>();
  for (const claim of active.filter((each) => holdsPlannedPods(each, view, viewNodes)).sort(byProgress)) {
    const node = viewNodes.get(vmNameOf(claim) ?? '');
    if (node && isLeaving(node, claim)) continue;
    const share: Record<string, number> = {};
    for (const [shape, outstanding] of Object.entries(amountsBeyond(claim.pods, node?.pods ?? {}))) {
      const taken = Math.min(outstanding, waiting.get(shape) ?? 0);
      if (taken === 0) continue;
      share[shape] = taken;
      waiting.set(shape, (waiting.get(shape) ?? 0) - taken);
    }
    covered.set(claim.name, share);
    const base = showsOpen(node) ? nodes.get(node.name) : expectedNode(claim, node, classes);
    if (node) nodes.delete(node.name);
    if (base) nodes.set(base.name, { ...base, pods: addAmounts(base.pods, share) });
  }

  return {
    unmet: Object.fromEntries([...waiting].filter(([, count]) => count > 0)),
    covered,
    nodes: [...nodes.values()],
  };
}
