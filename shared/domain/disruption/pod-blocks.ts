// What a node's pods have to say about its going: their owners' protections, and the two rules that need no asking.
// What cannot come back is not moved for money, and a service stays up.
import { Annotation, Label, TaintKey } from '../../api/labels.ts';
import { remembered } from '../../base/memo.ts';
import { NEVER, toTimestamp } from '../../base/time.ts';
import type { ClusterView, DisruptionBudgetView, NodeView } from '../model/cluster-view.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { addAmounts, amountsBeyond, type ShapeCounts } from '../model/resources.ts';
import { matchesSelector } from '../model/rules.ts';
import { type Block, block } from './block.ts';
import { staysToTheEnd } from './drain-step.ts';
import { canSurge, tieOf } from './overlap.ts';

type Traits = Pick<PodShape, 'workload' | 'uncontrolled' | 'finishes' | 'safeToEvict'>;

const matchingBudgets = new WeakMap<ClusterView, Map<string, DisruptionBudgetView[]>>();
const podCounts = new WeakMap<ClusterView, Map<string, PodCount>>();

interface PodCount {
  ready: number;
  /** Starting, failing or waiting for a node. */
  unready: number;
}

function shapesIn(pods: ShapeCounts, { shapes }: ClusterView): PodShape[] {
  return Object.keys(pods).flatMap((id) => shapes[id] ?? []);
}

function workloadShapesIn(pods: ShapeCounts, view: ClusterView): PodShape[] {
  return shapesIn(pods, view).filter(({ role }) => role === 'workload');
}

function readyPodsOn({ pods, unreadyPods = {} }: NodeView): ShapeCounts {
  return amountsBeyond(pods, unreadyPods);
}

export function podCountOf(workload: string, view: ClusterView): PodCount {
  const counts = remembered(podCounts, view, () => {
    const byWorkload = new Map<string, PodCount>();
    const add = (id: string, ready: number, unready: number): void => {
      const count = remembered(byWorkload, view.shapes[id]?.workload ?? '', () => ({ ready: 0, unready: 0 }));
      count.ready += ready;
      count.unready += unready;
    };
    for (const { pods, unreadyPods = {} } of view.nodes) {
      for (const [id, count] of Object.entries(pods)) add(id, count - (unreadyPods[id] ?? 0), unreadyPods[id] ?? 0);
    }
    for (const [id, { count }] of Object.entries(view.pending)) add(id, 0, count);
    return byWorkload;
  });
  return counts.get(workload) ?? { ready: 0, unready: 0 };
}

export function budgetsOver(shape: PodShape, view: ClusterView): DisruptionBudgetView[] {
  const known = remembered(matchingBudgets, view, () => new Map<string, DisruptionBudgetView[]>());
  return remembered(known, shape.id, () =>
    view.disruptionBudgets.filter(
      ({ namespace, selector }) => namespace === shape.namespace && matchesSelector(selector, shape.labels),
    ),
  );
}

/** A job ends by itself, so even drift and expiry wait for it. */
export function jobBlock({ workload, finishes, safeToEvict }: Traits): Block | undefined {
  return finishes && !safeToEvict
    ? block('JobRunning', `${workload} runs to completion, and has not finished`)
    : undefined;
}

/** Why the pod is not moved for money. */
export function lostWorkBlock(pod: Traits): Block | undefined {
  const { workload, uncontrolled, safeToEvict } = pod;
  if (safeToEvict === false) return block('PodProtected', `${workload} has ${Annotation.safeToEvict}: "false"`);
  if (uncontrolled && !safeToEvict)
    return block('PodWithoutController', `pod ${workload} has no controller to make it again`);
  return jobBlock(pod);
}

export function protectedPodBlock({ protectedBy }: NodeView, now: number): Block | undefined {
  if (!protectedBy || protectedBy.until <= now) return undefined;
  const end = protectedBy.until < NEVER ? ` until ${toTimestamp(protectedBy.until)}` : '';
  return block('PodProtected', `pod ${protectedBy.pod} has ${Annotation.doNotDisrupt}${end}`);
}

/** The first of the node's workload pods that `rule` keeps. */
export function firstPodBlock(
  node: NodeView,
  view: ClusterView,
  rule: (shape: PodShape) => Block | undefined,
): Block | undefined {
  return workloadShapesIn(node.pods, view).map(rule).find(Boolean);
}

/** How many of its workload's pods must be evicted at once. */
function leastEvictions(shape: PodShape, node: NodeView, view: ClusterView): number {
  if (!tieOf(shape, view)) return 1;
  const ready = readyPodsOn(node);
  const siblings = shapesIn(ready, view).filter(({ workload }) => workload === shape.workload);
  const here = siblings.reduce((sum, { id }) => sum + (ready[id] ?? 0), 0);
  return here < podCountOf(shape.workload, view).ready ? 1 : Math.max(1, here);
}

/** A drain evicts daemons too, and would wait for ever on one that a budget keeps. */
export function podBudgetBlock(node: NodeView, view: ClusterView, { surges = true } = {}): Block | undefined {
  if (view.disruptionBudgets.length === 0) return undefined;
  const ready = readyPodsOn(node);
  for (const shape of shapesIn(node.pods, view)) {
    const [budget, second] = budgetsOver(shape, view);
    if (!budget || (shape.role !== 'workload' && staysToTheEnd(shape))) continue;
    if (second) {
      const message = `the pods of ${shape.workload} match several PodDisruptionBudgets, so none can be evicted`;
      return block('PodDisruptionBudget', message);
    }
    const needed = leastEvictions(shape, node, view);
    if (budget.disruptionsAllowed >= needed) continue;
    if (budget.allowsUnready && !ready[shape.id]) continue;
    if (budget.needsOneMore && surges && canSurge(shape, view)) continue;
    const problem = needed > 1 ? `cannot spare ${needed} pods that can only move together` : 'allows no eviction';
    return block('PodDisruptionBudget', `PodDisruptionBudget ${budget.namespace}/${budget.name} ${problem}`);
  }
  return undefined;
}

/** A ready pod that cannot be surged goes only if its workload can do without it for a while. */
export function downtimeBlock(node: NodeView, view: ClusterView): Block | undefined {
  for (const shape of workloadShapesIn(readyPodsOn(node), view)) {
    if (shape.safeToEvict || lostWorkBlock(shape) || canSurge(shape, view)) continue;
    const { workload } = shape;
    const { ready, unready } = podCountOf(workload, view);
    if (ready === 1)
      return block('LastReadyPod', `${workload} has only one ready pod, and a second cannot start beside it`);
    const tie = tieOf(shape, view);
    if (tie)
      return block('LastReadyPod', `${workload} would lose all its pods at once, as ${tie} ties them to one node`);
    if (unready > 0 && budgetsOver(shape, view).length === 0)
      return block('WorkloadDegraded', `${workload} has a pod that is not ready, and cannot spare another`);
  }
  // It may be part-way through a long start, such as a database's recovery.
  for (const shape of workloadShapesIn(node.unreadyPods ?? {}, view)) {
    if (shape.safeToEvict || lostWorkBlock(shape) || canSurge(shape, view)) continue;
    const { ready, unready } = podCountOf(shape.workload, view);
    if (ready + unready === 1 && !budgetsOver(shape, view)[0]?.allowsUnready)
      return block('LastReadyPod', `${shape.workload} has only one pod, and a second cannot start beside it`);
  }
  return undefined;
}

/** It goes neither after a successor of its own nor with all its siblings. */
function goesInTurn(shape: PodShape, view: ClusterView): boolean {
  return !canSurge(shape, view) && !tieOf(shape, view);
}

/** No move would take this pod, so none is begun. A lone pod is another matter, since it has no sibling to wait for. */
export function lastOfSeveralBlock(node: NodeView, view: ClusterView): Block | undefined {
  const last = servedOnlyBy(node, view).find((shape) => {
    const { ready, unready } = podCountOf(shape.workload, view);
    return ready === 1 && unready > 0 && goesInTurn(shape, view);
  });
  return last && block('WorkloadDegraded', `it has the last ready pod of ${last.workload}, whose others are not ready`);
}

/** Whether one of its ready pods cannot be surged, and may have to wait for a sibling that is not ready. */
export function awaitsSibling(node: NodeView, view: ClusterView): boolean {
  return workloadShapesIn(readyPodsOn(node), view).some(
    (shape) => podCountOf(shape.workload, view).unready > 0 && goesInTurn(shape, view),
  );
}

/** A shape of each service that has all its ready pods on the node. */
export function servedOnlyBy(node: NodeView, view: ClusterView): PodShape[] {
  const ready = readyPodsOn(node);
  const services = new Map<string, { shape: PodShape; here: number }>();
  for (const shape of workloadShapesIn(ready, view)) {
    if (shape.safeToEvict || shape.uncontrolled || shape.finishes || staysToTheEnd(shape)) continue;
    remembered(services, shape.workload, () => ({ shape, here: 0 })).here += ready[shape.id] ?? 0;
  }
  return [...services.values()]
    .filter(({ shape, here }) => here >= podCountOf(shape.workload, view).ready)
    .map(({ shape }) => shape);
}

function undrainable(pods: ShapeCounts, view: ClusterView): [PodShape, number][] {
  return shapesIn(pods, view)
    .filter(staysToTheEnd)
    .map((shape) => [shape, pods[shape.id] ?? 0]);
}

/** No eviction guards pods that go down with their nodes, so they are counted here, with those that are `going` already. */
export function suddenLossBlock(
  pods: ShapeCounts,
  going: ShapeCounts,
  view: ClusterView,
  { mustGo = false } = {},
): Block | undefined {
  const cause = `as they tolerate ${TaintKey.disrupted} and cannot be drained`;
  for (const [shape] of undrainable(pods, view)) {
    const lostOf = (isCounted: (other: PodShape) => boolean): number =>
      undrainable(addAmounts(pods, going), view).reduce(
        (sum, [other, count]) => sum + (isCounted(other) ? count : 0),
        0,
      );
    const [budget] = budgetsOver(shape, view);
    const lost = budget ? lostOf((other) => budgetsOver(other, view)[0] === budget) : 0;
    if (budget && lost > budget.disruptionsAllowed) {
      const name = `${budget.namespace}/${budget.name}`;
      return block('PodDisruptionBudget', `PodDisruptionBudget ${name} would lose ${lost} pods at once, ${cause}`);
    }
    const { ready } = podCountOf(shape.workload, view);
    if (!mustGo && !shape.safeToEvict && ready > 0 && lostOf(({ workload }) => workload === shape.workload) >= ready)
      return block('LastReadyPod', `${shape.workload} would lose all its pods at once, ${cause}`);
  }
  return undefined;
}

export function rolloutBlock(pods: ShapeCounts, { rollouts, shapes }: ClusterView): Block | undefined {
  const rolling = rollouts.find((workload) => Object.keys(pods).some((id) => shapes[id]?.workload === workload));
  return rolling ? block('Rollout', `${rolling} is being rolled out`) : undefined;
}

/** Whether a pod that was released from its ReplicaSet still runs there. */
export function hasReleasedPod({ terminatingPods = {} }: NodeView, view: ClusterView): boolean {
  return shapesIn(terminatingPods, view).some(({ labels }) => Object.hasOwn(labels, Label.releasedHash));
}
