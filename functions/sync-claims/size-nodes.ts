import type { PodShape } from '../../shared/domain/model/pod-shape.ts';
import type { Resources } from '../../shared/domain/model/resources.ts';
import { plan } from '../../shared/domain/planner/plan.ts';
import type { PlannedNode, PlanPool } from '../../shared/domain/planner/types.ts';
import type { Situation } from '../../shared/lifecycle/situation.ts';

interface Wanted {
  pool: PlanPool;
  count: number;
  requests: Resources;
  /** Nodes to spread away from, by their labels. */
  peers?: readonly Record<string, string>[];
}

/** The cheapest empty nodes of a pool. The planner chooses them, for stand-in pods that cannot share a node. */
export function sizeNodes(
  { planInput }: Situation,
  { pool, count, requests, peers = [] }: Wanted,
): { nodes: PlannedNode[]; whyNoMore?: string } {
  const shape: PodShape = {
    id: 'node',
    namespace: '',
    workload: 'the node',
    role: 'workload',
    labels: {},
    requests: { pods: 1, ...requests },
    priority: 0,
    tolerations: [{ operator: 'Exists' }],
    hostPorts: [{ ip: '0.0.0.0', protocol: 'none', port: 1 }],
  };
  const { nodes, unplaced } = plan({
    ...planInput,
    shapes: { node: shape },
    demand: { node: count },
    nodes: peers.map((labels, at) => ({ name: `peer-${at}`, labels, taints: [], allocatable: {}, pods: {} })),
    pools: [pool],
    purpose: 'empty-nodes',
  });
  return { nodes: nodes.map((node) => ({ ...node, pods: {} })), whyNoMore: unplaced[0]?.reason };
}
