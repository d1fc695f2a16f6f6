// Judges each launch by what became of its node.

import type { Taint } from '../../shared/api/core/meta.ts';
import { isReady } from '../../shared/api/core/node.ts';
import { classKey } from '../../shared/api/node-class.ts';
import type { Claim } from '../../shared/domain/claims/claim.ts';
import { vmNameOf } from '../../shared/domain/claims/names.ts';
import { movablePods } from '../../shared/domain/demand/existing-nodes.ts';
import { resolveOffering } from '../../shared/domain/demand/orders.ts';
import { hasRecovered } from '../../shared/domain/demand/pool-health.ts';
import { isCleared, type Suspect } from '../../shared/domain/demand/suspects.ts';
import type { NodeView } from '../../shared/domain/model/cluster-view.ts';
import { totalCount } from '../../shared/domain/model/resources.ts';
import { barringTaint } from '../../shared/domain/model/rules.ts';
import type { Plan } from '../../shared/domain/planner/types.ts';
import { failLaunch } from '../../shared/lifecycle/fail-launch.ts';
import type { Situation } from '../../shared/lifecycle/situation.ts';
import { terminateClaim } from '../../shared/lifecycle/terminate.ts';
import type { Services } from '../../shared/services/services.ts';
import { poolHealth, poolSuspects } from '../../shared/state/pool-health.ts';

/** Joiner's own taints and Kubernetes' say what is happening to a node now, and nothing of how it was launched. */
const PASSING_TAINT = /^(joiner\.dev|karpenter\.sh|node\.kubernetes\.io|node\.cloudprovider\.kubernetes\.io)\//;

interface Misfit {
  message: string;
  /** Plans now know what the node offers, so the next one will not repeat this. */
  isLearnt?: boolean;
}

function isPassing({ key }: Taint): boolean {
  return PASSING_TAINT.test(key);
}

function isEmpty(node: NodeView, { view }: Situation): boolean {
  return totalCount(movablePods(node, view.shapes)) + totalCount(node.terminatingPods ?? {}) === 0;
}

/** Why a node that was bought for waiting pods stands empty while they wait on, when it is unlike what was planned. */
function misfitOf(claim: Claim, node: NodeView, situation: Situation, plan: Plan): Misfit | undefined {
  const { view, demand, classes } = situation;
  if (totalCount(demand.covered.get(claim.name) ?? {}) > 0 || Object.hasOwn(plan.placements, node.name))
    return undefined;
  if (!isReady(node) || node.cordoned || node.deleting || node.taints.some(isPassing)) return undefined;
  const waiting = Object.keys(claim.pods).filter(
    (id) => view.shapes[id]?.placeholder || (view.pending[id]?.since ?? Infinity) <= claim.createdAt,
  );
  if (waiting.length === 0) return undefined;

  const [short, wanted = 0] =
    Object.entries(claim.requests).find(([name, amount]) => amount > (node.allocatable[name] ?? 0)) ?? [];
  const predicted = resolveOffering(classes.get(classKey(claim.classRef)), claim.choice)?.type.allocatable;
  const shortage = `its node offers less ${short} than predicted`;
  if (short && (predicted?.[short] ?? Infinity) < wanted) return { message: shortage, isLearnt: true };

  const shape = view.shapes[waiting.find((id) => plan.nodes.some(({ pods }) => pods[id])) ?? ''];
  if (!shape) return undefined;
  const taint = barringTaint(shape, node.taints);
  if (taint) return { message: `its node has the taint ${taint.key}, which its pool does not declare` };
  return { message: short ? shortage : `its node cannot take ${shape.workload}` };
}

/** The open claims that were bought for pending pods and hold none, with their nodes. */
function emptyLaunches(situation: Situation): { claim: Claim; node: NodeView }[] {
  const nodes = new Map(situation.view.nodes.map((node) => [node.name, node]));
  return situation.ledger.active.flatMap((claim) => {
    const isForPods = claim.cause === 'pending-pods' || claim.cause === 'buffer';
    const node = claim.phase === 'open' && isForPods && nodes.get(vmNameOf(claim) ?? '');
    return node && isEmpty(node, situation) ? { claim, node } : [];
  });
}

/** True when it ended claims whose nodes proved useless, and held their pools back. */
export async function reviewLaunches(services: Services, situation: Situation, plan: Plan): Promise<boolean> {
  const { view, health } = situation;
  for (const pool of view.pools) {
    const failures = health.get(pool.metadata.name);
    if (failures && hasRecovered(pool, failures, view)) await poolHealth(services).delete(pool.metadata.name);
    // The node that clears a suspect may soon be gone.
    const left = (stored: readonly Suspect[] = []): Suspect[] => stored.filter((one) => !isCleared(one, pool, view));
    const { suspects = [] } = situation.suspects.get(pool.metadata.name) ?? {};
    if (left(suspects).length < suspects.length)
      await poolSuspects(services).update(pool.metadata.name, (current) => ({ suspects: left(current?.suspects) }));
  }
  let hasFailed = false;
  for (const { claim, node } of emptyLaunches(situation)) {
    const misfit = misfitOf(claim, node, situation, plan);
    if (!misfit) continue;
    const why = { reason: 'PodsDidNotFit', message: misfit.message } as const;
    if (misfit.isLearnt) await terminateClaim(services, claim.name, why);
    else await failLaunch(services, claim, why);
    hasFailed ||= !misfit.isLearnt;
  }
  return hasFailed;
}

/** Ends those of these nodes that were bought for pods which the scheduler would not put there. Their pool is not to blame. */
export async function removeUnusedNodes(
  services: Services,
  situation: Situation,
  names: readonly string[],
): Promise<void> {
  const why = { reason: 'PodsDidNotFit', message: 'the scheduler did not place its pods on it' } as const;
  for (const { claim, node } of emptyLaunches(situation)) {
    if (names.includes(node.name)) await terminateClaim(services, claim.name, why);
  }
}
