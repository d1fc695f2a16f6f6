// The nodes that no pod asks for: a pool's `replicas`, and written NodeClaims.
import type { NodeClaim } from '../../api/node-claim.ts';
import { classKey, hasPublicIp } from '../../api/node-class.ts';
import { toResources } from '../../api/quantity.ts';
import { type OrRefusal, refuse } from '../../base/refusal.ts';
import { extrasOf } from '../catalogue/extras.ts';
import type { InstanceType } from '../catalogue/instance-type.ts';
import type { PriceTable } from '../catalogue/prices.ts';
import type { PodShape } from '../model/pod-shape.ts';
import type { Resources } from '../model/resources.ts';
import { plan } from '../planner/plan.ts';
import type { PlanInput, PlannedNode, PlanPool } from '../planner/types.ts';
import { asPool } from './direct-claim.ts';
import type { Classes } from './orders.ts';
import { toPlanPool } from './plan-pool.ts';

const GIB = 2 ** 30;
const LARGEST_OS_DISK_GB = 2048;

interface Wanted {
  pool: PlanPool;
  count: number;
  requests: Resources;
  /** Nodes to spread away from, by their labels. */
  peers?: readonly Record<string, string>[];
}

/** The cheapest empty nodes of a pool. The planner chooses them, for stand-in pods that cannot share a node. */
export function sizeNodes(
  planInput: PlanInput,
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

export function sizeNodeClaim(
  { planInput, classes, prices }: { planInput: PlanInput; classes: Classes; prices: PriceTable },
  nodeClaim: NodeClaim,
): OrRefusal<{ node: PlannedNode; instanceTypes: InstanceType[]; osDiskSizeGb?: number }> {
  const pool = asPool(nodeClaim);
  const key = classKey(pool.spec.template.spec.nodeClassRef);
  const supply = classes.get(key);
  if (!supply) return refuse('NodeClassNotFound', `There is no valid ${key}`);
  if (supply.notReady) return refuse('NodeClassNotReady', `${key}: ${supply.notReady}`);
  const { storage = 0, ...requests } = toResources(nodeClaim.spec.resources?.requests);
  const diskGb = Math.ceil(storage / GIB);
  if (diskGb > LARGEST_OS_DISK_GB)
    return refuse('StorageTooLarge', `An OS disk holds ${LARGEST_OS_DISK_GB} GiB at most, not ${diskGb}`);
  const osDiskSizeGb = diskGb > supply.nodeClass.spec.osDiskSizeGB ? diskGb : undefined;
  const publicIp = hasPublicIp(supply.nodeClass);
  const withLargerDisk = (type: InstanceType): InstanceType => ({
    ...type,
    extras: extrasOf({ managedDisk: { gib: diskGb, type: type.osDiskType }, publicIp }, prices),
  });
  const instanceTypes = osDiskSizeGb ? supply.instanceTypes.map(withLargerDisk) : supply.instanceTypes;
  // A NodeClaim's requests include its DaemonSets' already.
  const { nodes, whyNoMore = '' } = sizeNodes(
    { ...planInput, daemonSets: [] },
    { pool: toPlanPool(pool, instanceTypes, {}), count: 1, requests },
  );
  return nodes[0] ? { value: { node: nodes[0], instanceTypes, osDiskSizeGb } } : refuse('NoOffering', whyNoMore);
}
