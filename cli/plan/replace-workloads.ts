import { isDeepStrictEqual } from 'node:util';
import type { ClusterView, PendingPods } from '../../shared/domain/model/cluster-view.ts';
import type { PodShape } from '../../shared/domain/model/pod-shape.ts';

function needsSameNode(first: PodShape, second: PodShape): boolean {
  return (['requests', 'nodeSelector', 'nodeTerms'] as const).every((field) =>
    isDeepStrictEqual(first[field], second[field]),
  );
}

/**
 * A workload in the files that also runs in the cluster replaces it, as `kubectl apply` would. Its running pods stay,
 * and come off the demand, as far as the files still want pods like them. `both` is the cluster with the files added.
 */
export function replaceWorkloads(both: ClusterView, live: ClusterView, workloads: ReadonlySet<string>): ClusterView {
  const pending: Record<string, PendingPods> = {};
  const wanted = new Map<string, { shape: PodShape; demand: PendingPods }[]>();
  for (const [id, { count, since }] of Object.entries(both.pending)) {
    const shape = both.shapes[id];
    const isReplaced = shape !== undefined && workloads.has(shape.workload);
    const demand = { count: count - ((isReplaced && live.pending[id]?.count) || 0), since };
    pending[id] = demand;
    if (isReplaced) wanted.set(shape.workload, [...(wanted.get(shape.workload) ?? []), { shape, demand }]);
  }
  const staying = (id: string, count: number): number => {
    const running = both.shapes[id];
    if (running?.role !== 'workload' || !workloads.has(running.workload)) return count;
    const match = wanted
      .get(running.workload)
      ?.find(({ shape, demand }) => demand.count > 0 && needsSameNode(shape, running));
    if (!match) return 0;
    const kept = Math.min(count, match.demand.count);
    match.demand.count -= kept;
    return kept;
  };
  const nodes = both.nodes.map((node) => {
    const pods = Object.entries(node.pods).map(([id, count]) => [id, staying(id, count)] as const);
    return { ...node, pods: Object.fromEntries(pods.filter(([, count]) => count > 0)) };
  });
  return { ...both, nodes, pending: Object.fromEntries(Object.entries(pending).filter(([, { count }]) => count > 0)) };
}
