import { withLearnedLabels } from '../planner/node-labels.ts';
// What may be bought now: the pools that can grow, and the room left under each limit.

import { Label } from '../../api/labels.ts';
import { classKey } from '../../api/node-class.ts';
import { type NodePool, poolHash } from '../../api/node-pool.ts';
import { toResources } from '../../api/quantity.ts';
import { type OrRefusal, type Refusal, refuse } from '../../base/refusal.ts';
import { toTimestamp } from '../../base/time.ts';
import type { QuotaHeadroom } from '../catalogue/instance-type.ts';
import { type Claim, isStarting } from '../claims/claim.ts';
import { type Limits, poolUsage, quotaLeft, type Usage } from '../claims/usage.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import type { PlanInput, PlanPool } from '../planner/types.ts';
import { type Demand, demandOf } from './demand.ts';
import type { Classes } from './orders.ts';
import { toPlanPool } from './plan-pool.ts';
import {
  type AvoidedSizes,
  configurationOf,
  hasLapsed,
  hasRecovered,
  type PoolHealth,
  probesAllowed,
  retryAt,
} from './pool-health.ts';

export interface PlanningFacts {
  view: ClusterView;
  classes: Classes;
  quota?: QuotaHeadroom & { readAt: number };
  /** Claims that have not settled. */
  active: readonly Claim[];
  /** Those of them whose launch waits in a dead-letter queue. */
  parked?: ReadonlySet<string>;
  usage: Usage;
  health: ReadonlyMap<string, PoolHealth>;
  avoided: ReadonlyMap<string, AvoidedSizes>;
  ceilings: Omit<Limits, 'pools'>;
  now: number;
}

export interface GrowablePools {
  /** Pools that grow for pods. */
  pools: PlanPool[];
  /** Pools with `replicas`, which grow only to that number. */
  fixedPools: PlanPool[];
  headroom: PlanInput['headroom'];
  limits: Limits;
  /** Why each of the other pools cannot grow, by name. */
  closed: Map<string, Refusal>;
}

/** The pool's failures, unless it has been edited since or has recovered. */
function standingFailures(
  pool: NodePool,
  configuration: string,
  { health, view }: PlanningFacts,
): PoolHealth | undefined {
  const failures = health.get(pool.metadata.name);
  return failures?.configuration === configuration && !hasRecovered(pool, failures, view) ? failures : undefined;
}

function withoutAvoided(open: PlanPool, configuration: string, { avoided, now }: PlanningFacts): PlanPool {
  const stored = avoided.get(open.name);
  const sizes = Object.entries(stored?.configuration === configuration ? stored.sizes : {});
  const values = sizes.filter(([, until]) => until > now).map(([size]) => size);
  if (values.length === 0) return open;
  return { ...open, requirements: [...open.requirements, { key: Label.instanceType, operator: 'NotIn', values }] };
}

/** The pool as the planner takes it, or why it cannot grow. */
function openPool(pool: NodePool, facts: PlanningFacts): OrRefusal<PlanPool> {
  const { name, deletionTimestamp } = pool.metadata;
  const key = classKey(pool.spec.template.spec.nodeClassRef);
  const supply = facts.classes.get(key);
  if (deletionTimestamp) return refuse('PoolDeleted', `Pool ${name} is being deleted.`);
  if (!supply)
    return refuse('NodeClassNotFound', `Pool ${name} names ${key}, which does not exist or has not been resolved yet.`);
  if (supply.notReady) return refuse('NodeClassNotReady', `Pool ${name} waits for ${key}: ${supply.notReady}`);
  const configuration = configurationOf(poolHash(pool), supply.hash);
  const open = withoutAvoided(
    withLearnedLabels(toPlanPool(pool, supply.instanceTypes, poolUsage(facts.usage, name)), facts.view),
    configuration,
    facts,
  );
  const failures = standingFailures(pool, configuration, facts);
  if (!failures) return { value: open };
  const starting = facts.active.filter((claim) => claim.pool === name && isStarting(claim)).length;
  if (hasLapsed(failures, starting, facts.now)) return { value: open };
  const nodes = Math.min(open.remaining.nodes ?? Infinity, probesAllowed(failures, starting, facts.now));
  if (nodes > 0) return { value: { ...open, remaining: { ...open.remaining, nodes } } };
  return refuse(
    'PoolFailing',
    `Pool ${name} is failing (${failures.cause}), and tries one VM at a time from ${toTimestamp(retryAt(failures))}.`,
  );
}

function growablePoolsOf(facts: PlanningFacts): GrowablePools {
  const { view, usage, ceilings, quota, active } = facts;
  const left = (ceiling: number | undefined, used: number): number | undefined =>
    ceiling === undefined ? undefined : Math.max(0, ceiling - used);
  const growable: GrowablePools = {
    pools: [],
    fixedPools: [],
    closed: new Map(),
    headroom: {
      vcpus: left(ceilings.maxVcpus, usage.vcpus),
      hourlyCost: left(ceilings.maxHourlyCost, usage.hourlyCost),
      quota: quota && quotaLeft(quota, active),
    },
    limits: {
      ...ceilings,
      pools: new Map(view.pools.map((pool) => [pool.metadata.name, toResources(pool.spec.limits)])),
    },
  };
  for (const pool of view.pools) {
    const { value: open, refusal } = openPool(pool, facts);
    if (refusal) growable.closed.set(pool.metadata.name, refusal);
    else (pool.spec.replicas === undefined ? growable.pools : growable.fixedPools).push(open);
  }
  return growable;
}

/** A sentence for each pool that cannot grow. */
export function whyClosed({ closed }: GrowablePools): string[] {
  return [...closed.values()].map(({ message }) => message);
}

export interface PlanningInputs {
  demand: Demand;
  growable: GrowablePools;
  /** For the pods that no claim covers. */
  planInput: PlanInput;
}

export function planningInputsOf(facts: PlanningFacts, settings: PlanInput['settings']): PlanningInputs {
  const { shapes, daemonSets, namespaces } = facts.view;
  const growable = growablePoolsOf(facts);
  const demand = demandOf(facts.view, facts.active, facts.classes, facts.parked);
  const { pools, headroom } = growable;
  const planInput = {
    shapes,
    daemonSets,
    namespaces,
    pools,
    headroom,
    settings,
    demand: demand.unmet,
    nodes: demand.nodes,
  };
  return { demand, growable, planInput };
}
