import { Label } from '../../shared/api/labels.ts';
import { amountsBeyond, type Resources, requestsOf, type ShapeCounts } from '../../shared/domain/model/resources.ts';
import type { Plan, PlanInput } from '../../shared/domain/planner/types.ts';
import { AGENT_POOL_LABEL } from '../import-pool/to-node-pool.ts';
import { priceOfChoice } from './invoice.ts';
import type { NodePrice, PricedNode } from './node-price.ts';

/** A node that exists or is planned, with all that its cost is split by. */
export interface BilledNode extends NodePrice {
  name: string;
  pool: string;
  capacity: Resources;
  allocatable: Resources;
  pods: ShapeCounts;
  /** What daemons request that are not among its `pods`. */
  daemons?: Resources;
}

export function billedExisting({ node, instanceType, capacityType, compute, licence, extras }: PricedNode): BilledNode {
  const { name, labels, capacity, allocatable, pods } = node;
  const pool = labels[Label.nodePool] ?? labels[AGENT_POOL_LABEL] ?? labels.agentpool ?? '(no pool)';
  return { name, pool, instanceType, capacityType, compute, licence, extras, capacity, allocatable, pods };
}

export function billedPlanned({ nodes }: Pick<Plan, 'nodes'>, { pools, shapes }: PlanInput): BilledNode[] {
  const types = new Map(
    pools.flatMap(({ name, instanceTypes }) => instanceTypes.map((type) => [`${name} ${type.name}`, type])),
  );
  return nodes.map(({ pool, choice, pods, requests }, at) => {
    const { capacity = {}, allocatable = {} } = types.get(`${pool} ${choice.instanceType}`) ?? {};
    const daemons = amountsBeyond(requests, requestsOf(pods, shapes));
    return { ...priceOfChoice(choice), name: `${pool}-${at + 1}`, pool, capacity, allocatable, pods, daemons };
  });
}
