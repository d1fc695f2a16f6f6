// Everything that keeps a node from being consolidated, and not only the first thing.

import { AzureLabel } from '../../shared/api/azure-labels.ts';
import { Label } from '../../shared/api/labels.ts';
import type { NodePool } from '../../shared/api/node-pool.ts';
import { remembered } from '../../shared/base/memo.ts';
import type { Refusal } from '../../shared/base/refusal.ts';
import { movablePods } from '../../shared/domain/demand/existing-nodes.ts';
import { annotationBlock, poolPolicyBlock } from '../../shared/domain/disruption/blocks.ts';
import { budgetLimit } from '../../shared/domain/disruption/budgets.ts';
import {
  downtimeBlock,
  lostWorkBlock,
  podBudgetBlock,
  protectedPodBlock,
  suddenLossBlock,
} from '../../shared/domain/disruption/pod-blocks.ts';
import type { ClusterView, NodeView } from '../../shared/domain/model/cluster-view.ts';
import { isWindows, type PricedNode } from './node-price.ts';

const CONTROL_PLANE_LABEL = 'node-role.kubernetes.io/control-plane';

function poolOf(node: NodeView, view: ClusterView): NodePool | undefined {
  return view.pools.find(({ metadata }) => metadata.name === node.labels[Label.nodePool]);
}

/** Why the node is not Joiner's to replace, whatever its pods allow. */
export function whyOutOfReach({ node, doubt }: PricedNode, view: ClusterView): string | undefined {
  const pool = poolOf(node, view);
  if (Object.hasOwn(node.labels, CONTROL_PLANE_LABEL)) return 'it runs the control plane';
  if (!pool && node.labels[AzureLabel.mode] === 'system') return 'it is in a system pool';
  if (isWindows(node)) return 'it runs Windows, which Joiner does not launch';
  if (node.deleting) return 'it is being removed already';
  if (!pool && node.labels[Label.claim]) return 'Joiner made it, and it is in no pool';
  return doubt === 'NoPrice' ? 'its size has no known price' : undefined;
}

function poolBlocker(pool: NodePool, isEmpty: boolean): Refusal | undefined {
  const reason = isEmpty ? 'Empty' : 'Underutilized';
  const always = pool.spec.disruption.budgets.filter(({ schedule }) => schedule === undefined);
  const blocker =
    budgetLimit(always, reason, 1, 0) === 0
      ? { code: 'PoolBudget', message: "its pool's budgets never allow consolidation" }
      : poolPolicyBlock(pool, reason);
  return blocker && { code: blocker.code, message: `${blocker.message} (${pool.metadata.name})` };
}

/** Gives a function from a node to what holds it: things that someone could change. */
export function blockersIn(view: ClusterView): (node: NodeView) => Refusal[] {
  const known = new Map<string, Refusal[]>();
  const ofPod = (node: NodeView, id: string, isReady: boolean): Refusal[] =>
    remembered(known, isReady ? id : `${id} unready`, () => {
      const shape = view.shapes[id];
      const alone = { ...node, pods: { [id]: 1 }, unreadyPods: { [id]: Number(!isReady) } };
      const lost = shape?.role === 'workload' ? lostWorkBlock(shape) : undefined;
      return [lost, podBudgetBlock(alone, view) ?? downtimeBlock(alone, view)].flatMap((each) => each ?? []);
    });
  return (node) => {
    const pool = poolOf(node, view);
    const pods = movablePods(node, view.shapes);
    const found = [
      pool && poolBlocker(pool, Object.keys(pods).length === 0),
      annotationBlock(node),
      protectedPodBlock(node, view.takenAt),
      ...Object.entries(node.pods).flatMap(([id, count]) => ofPod(node, id, count > (node.unreadyPods?.[id] ?? 0))),
      suddenLossBlock(pods, {}, view),
    ].flatMap((each) => each ?? []);
    return [...new Map(found.map((each) => [each.message, each])).values()];
  };
}
