import { isReady } from '../../shared/api/core/node.ts';
import type { Claim } from '../../shared/domain/claims/claim.ts';
import { vmNameOf } from '../../shared/domain/claims/names.ts';
import { movablePods } from '../../shared/domain/demand/existing-nodes.ts';
import { hasRecovered } from '../../shared/domain/demand/pool-health.ts';
import type { NodeView } from '../../shared/domain/model/cluster-view.ts';
import type { PodShape } from '../../shared/domain/model/pod-shape.ts';
import { totalCount } from '../../shared/domain/model/resources.ts';
import { barringTaint } from '../../shared/domain/model/rules.ts';
import type { Plan } from '../../shared/domain/planner/types.ts';
import { failLaunch } from '../../shared/lifecycle/fail-launch.ts';
import type { Situation } from '../../shared/lifecycle/situation.ts';
import type { Services } from '../../shared/services/services.ts';
import { poolHealth } from '../../shared/state/pool-health.ts';

function describeMisfit(claim: Claim, node: NodeView, shape: PodShape): string {
  const taint = barringTaint(shape, node.taints);
  if (taint) return `its node has the taint ${taint.key}, which its pool does not declare`;
  const [short] = Object.entries(claim.requests).find(([name, amount]) => amount > (node.allocatable[name] ?? 0)) ?? [];
  const hint = short === 'memory' ? '. Raise VM_MEMORY_OVERHEAD_PERCENT' : '';
  return short ? `its node offers less ${short} than predicted${hint}` : `its node cannot take ${shape.workload}`;
}

/** Why a node that was bought for waiting pods stands empty while they wait on, when it is unlike what was planned. */
function misfitOf(
  claim: Claim,
  node: NodeView | undefined,
  { view, demand }: Situation,
  plan: Plan,
): string | undefined {
  if (claim.phase !== 'open' || claim.cause !== 'pending-pods' || demand.covered.has(claim.name)) return undefined;
  if (!node || !isReady(node) || node.cordoned || Object.hasOwn(plan.placements, node.name)) return undefined;
  if (totalCount(movablePods(node, view.shapes)) + totalCount(node.terminatingPods ?? {}) > 0) return undefined;
  const boughtAgain = Object.keys(claim.pods).find(
    (id) => (view.pending[id]?.since ?? Infinity) <= claim.createdAt && plan.nodes.some(({ pods }) => pods[id]),
  );
  const shape = view.shapes[boughtAgain ?? ''];
  return shape && describeMisfit(claim, node, shape);
}

/** Judges each pool by what became of its launches. True when it ended claims whose nodes proved useless. */
export async function reviewLaunches(services: Services, situation: Situation, plan: Plan): Promise<boolean> {
  const { view, health, ledger } = situation;
  for (const pool of view.pools) {
    const failures = health.get(pool.metadata.name);
    if (failures && hasRecovered(pool, failures, view)) await poolHealth(services).delete(pool.metadata.name);
  }
  if (plan.nodes.length === 0) return false;
  const nodes = new Map(view.nodes.map((node) => [node.name, node]));
  const misfits = ledger.active.flatMap((claim) => {
    const message = misfitOf(claim, nodes.get(vmNameOf(claim) ?? ''), situation, plan);
    return message === undefined ? [] : [{ claim, message }];
  });
  for (const { claim, message } of misfits) await failLaunch(services, claim, { reason: 'PodsDidNotFit', message });
  return misfits.length > 0;
}
