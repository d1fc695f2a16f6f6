import { classKey, classRefOf } from '../../shared/api/node-class.ts';
import { type NodePool, poolHash } from '../../shared/api/node-pool.ts';
import { toResourceList, toResources } from '../../shared/api/quantity.ts';
import { toTimestamp } from '../../shared/base/time.ts';
import type { Claim } from '../../shared/domain/claims/claim.ts';
import { poolUsage, usageOf } from '../../shared/domain/claims/usage.ts';
import { configurationOf, type PoolHealth, retryAt } from '../../shared/domain/demand/pool-health.ts';
import type { Versioned } from '../../shared/state/collection.ts';
import type { ResolvedClass } from '../../shared/state/resolved-classes.ts';
import { roundMoney } from '../output.ts';

export interface PoolStatus {
  name: string;
  nodeClass?: string;
  /** As Kubernetes quantities. Claims that are starting count. */
  used?: Record<string, string>;
  limits: Record<string, string>;
  costPerHour?: number;
  /** Why it cannot grow. */
  problem?: string;
  backoff?: { failedRounds: number; cause: string; retryAt: string };
}

/** Each is absent when it could not be read. */
export interface PoolFacts {
  pools?: readonly NodePool[];
  claims?: readonly Claim[];
  classes?: readonly ResolvedClass[];
  health?: readonly Versioned<PoolHealth>[];
}

export function listCost(claims: readonly Claim[]): number {
  return roundMoney(claims.reduce((sum, { choice }) => sum + choice.charge.listPrice, 0));
}

function problemOf(pool: NodePool, resolved: ResolvedClass | undefined, facts: PoolFacts): string | undefined {
  if (pool.metadata.deletionTimestamp) return 'it is being deleted';
  if (facts.classes && !resolved) return 'its class does not exist or has not been resolved yet';
  return resolved?.notReady && `its class is not ready: ${resolved.notReady}`;
}

function statusOf(name: string, facts: PoolFacts): PoolStatus {
  const pool = facts.pools?.find(({ metadata }) => metadata.name === name);
  const nodeClass = pool && classKey(pool.spec.template.spec.nodeClassRef);
  const resolved = facts.classes?.find((each) => classKey(classRefOf(each.nodeClass)) === nodeClass);
  const claims = facts.claims?.filter((claim) => claim.pool === name);
  const health = facts.health?.find(({ key }) => key === name)?.value;
  // An edit to the pool or its class earns a fresh start.
  const isEdited = pool && resolved && health?.configuration !== configurationOf(poolHash(pool), resolved.hash);
  return {
    name,
    nodeClass,
    used: claims && toResourceList({ nodes: 0, cpu: 0, memory: 0, ...poolUsage(usageOf(claims), name) }),
    limits: toResourceList(toResources(pool?.spec.limits)),
    costPerHour: claims && listCost(claims),
    problem: pool ? problemOf(pool, resolved, facts) : facts.pools && 'it no longer exists',
    backoff:
      health && !isEdited
        ? { failedRounds: health.failedRounds, cause: health.cause, retryAt: toTimestamp(retryAt(health)) }
        : undefined,
  };
}

/** The cluster's pools, and any that only claims still name. */
export function poolStatuses(facts: PoolFacts): PoolStatus[] {
  const names = new Set([
    ...(facts.pools ?? []).map(({ metadata }) => metadata.name),
    ...(facts.claims ?? []).flatMap(({ pool }) => pool ?? []),
  ]);
  return [...names].sort().map((name) => statusOf(name, facts));
}
