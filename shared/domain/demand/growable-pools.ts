// What may be bought now: the pools that can grow, and the room left under each limit.

import { classKey } from '../../api/node-class.ts';
import { type NodePool, poolHash } from '../../api/node-pool.ts';
import { toResources } from '../../api/quantity.ts';
import { remembered } from '../../base/memo.ts';
import { type OrRefusal, type Refusal, refuse } from '../../base/refusal.ts';
import { toTimestamp } from '../../base/time.ts';
import type { QuotaHeadroom } from '../catalogue/instance-type.ts';
import type { Prepaid } from '../catalogue/prepaid.ts';
import { type Claim, isStarting } from '../claims/claim.ts';
import { type Limits, poolUsage, quotaLeft, type Usage } from '../claims/usage.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import { withLearnedLabels } from '../planner/node-labels.ts';
import type { PlanInput, PlanPool } from '../planner/types.ts';
import { withoutGangs } from './batch/gang-demand.ts';
import { type Demand, demandOf } from './demand.ts';
import { type Classes, resolveOffering } from './orders.ts';
import { toPlanPool } from './plan-pool.ts';
import { configurationOf, hasLapsed, hasRecovered, type PoolHealth, probesAllowed, retryAt } from './pool-health.ts';
import { describeSuspect, isOnSuspect, leftOutUntil, type Suspect, uncleared, without } from './suspects.ts';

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
  suspects: ReadonlyMap<string, { suspects: Suspect[] }>;
  ceilings: Omit<Limits, 'pools' | 'prepaid'>;
  prepaid?: Prepaid;
  now: number;
}

export interface GrowablePools {
  /** Pools that grow for pods. */
  pools: PlanPool[];
  /** Pools with `replicas`, which grow only to that number. */
  fixedPools: PlanPool[];
  /** Pools that may try one VM on a suspect, for pods that nothing else can hold. */
  probes: PlanPool[];
  /** A sentence for each suspect that the pools above leave out. */
  leftOut: string[];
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

interface OpenPool {
  open: PlanPool;
  probe?: PlanPool;
  suspects: Suspect[];
}

function withAtMost(nodes: number, pool: PlanPool): PlanPool {
  return { ...pool, remaining: { ...pool.remaining, nodes: Math.min(pool.remaining.nodes ?? Infinity, nodes) } };
}

const poolHashes = new WeakMap<NodePool, string>();

/** The pool as the planner takes it, or why it cannot grow. */
function openPool(pool: NodePool, facts: PlanningFacts): OrRefusal<OpenPool> {
  const { view, now } = facts;
  const { name, deletionTimestamp } = pool.metadata;
  const key = classKey(pool.spec.template.spec.nodeClassRef);
  const supply = facts.classes.get(key);
  if (deletionTimestamp) return refuse('PoolDeleted', `Pool ${name} is being deleted.`);
  if (!supply)
    return refuse('NodeClassNotFound', `Pool ${name} names ${key}, which does not exist or has not been resolved yet.`);
  if (supply.notReady) return refuse('NodeClassNotReady', `Pool ${name} waits for ${key}: ${supply.notReady}`);
  const configuration = configurationOf(
    remembered(poolHashes, pool, () => poolHash(pool)),
    supply.hash,
  );
  let whole = withLearnedLabels(toPlanPool(pool, supply.instanceTypes, poolUsage(facts.usage, name)), view);
  const known = uncleared(facts.suspects.get(name)?.suspects ?? [], pool, configuration, view);
  const starting = facts.active.filter((claim) => claim.pool === name && isStarting(claim));
  const isProbing = (claim: Claim, suspect: Suspect): boolean =>
    isOnSuspect(claim, resolveOffering(supply, claim.choice)?.type, suspect);

  const failures = standingFailures(pool, configuration, facts);
  // A VM that tries a suspect may take half an hour to fail, and the pool's own probe does not wait for it.
  const ordinary = starting.filter((claim) => !known.some((suspect) => isProbing(claim, suspect))).length;
  const isFailing = failures !== undefined && !hasLapsed(failures, ordinary, now);
  if (isFailing) {
    if (probesAllowed(failures, ordinary, now) === 0) {
      const from = toTimestamp(retryAt(failures));
      return refuse(
        'PoolFailing',
        `Pool ${name} is failing (${failures.cause}), and tries one VM at a time from ${from}.`,
      );
    }
    whole = withAtMost(1, whole);
  }
  // Sizes stay out while the pool fails on others, or the first would be back before a good one is reached.
  const suspects = known.filter((suspect) => isFailing || now < leftOutUntil(suspect));
  const resting = suspects.filter((one) => now < retryAt(one) || starting.some((claim) => isProbing(claim, one)));
  const probe = resting.length < suspects.length ? withAtMost(1, without(whole, resting)) : undefined;
  return { value: { open: without(whole, suspects), probe, suspects } };
}

function growablePoolsOf(facts: PlanningFacts): GrowablePools {
  const { view, usage, ceilings, quota, active } = facts;
  const left = (ceiling: number | undefined, used: number): number | undefined =>
    ceiling === undefined ? undefined : Math.max(0, ceiling - used);
  const growable: GrowablePools = {
    pools: [],
    fixedPools: [],
    probes: [],
    leftOut: [],
    closed: new Map(),
    headroom: {
      vcpus: left(ceilings.maxVcpus, usage.vcpus),
      hourlyCost: left(ceilings.maxHourlyCost, usage.hourlyCost),
      quota: quota && quotaLeft(quota, active),
    },
    limits: {
      ...ceilings,
      prepaid: facts.prepaid,
      pools: new Map(view.pools.map((pool) => [pool.metadata.name, toResources(pool.spec.limits)])),
    },
  };
  for (const pool of view.pools) {
    const { name } = pool.metadata;
    const { value, refusal } = openPool(pool, facts);
    if (refusal) {
      growable.closed.set(name, refusal);
      continue;
    }
    (pool.spec.replicas === undefined ? growable.pools : growable.fixedPools).push(value.open);
    if (value.probe && pool.spec.replicas === undefined) growable.probes.push(value.probe);
    for (const suspect of value.suspects) growable.leftOut.push(describeSuspect(name, suspect));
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
  /** For the pods that no claim covers, and that no gang ties together. */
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
    prepaid: facts.prepaid,
    settings,
    demand: withoutGangs(demand.unmet, facts.view),
    nodes: demand.nodes,
  };
  return { demand, growable, planInput };
}
