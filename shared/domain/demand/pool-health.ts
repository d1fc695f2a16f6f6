import { z } from 'zod';
import { Label } from '../../api/labels.ts';
import type { NodePool } from '../../api/node-pool.ts';
import { HOUR, MINUTE } from '../../base/time.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import { totalCount } from '../model/resources.ts';
import { movablePods } from './existing-nodes.ts';

/** Stored only for a pool whose launches fail for a reason other than capacity, until a new node of it works. */
export const poolHealthSchema = z.object({
  failedRounds: z.int().positive(),
  failedAt: z.number(),
  /** When the last claim that failed was planned. A node that joined later and works shows that the pool works. */
  roundStartedAt: z.number(),
  cause: z.string(),
  /** The pool and class that failed. An edit to either earns a fresh start. */
  configuration: z.string(),
});
export type PoolHealth = z.infer<typeof poolHealthSchema>;

const FIRST_BACKOFF = MINUTE;
const LONGEST_BACKOFF = 2 * HOUR;

export function retryAt(health: PoolHealth): number {
  return health.failedAt + Math.min(LONGEST_BACKOFF, FIRST_BACKOFF * 2 ** (health.failedRounds - 1));
}

/** Claims that were planned before the last failure belong to its round, and add nothing. */
export function addFailure(
  health: PoolHealth | undefined,
  failure: Omit<PoolHealth, 'failedRounds'>,
): PoolHealth | undefined {
  if (health?.configuration !== failure.configuration) return { ...failure, failedRounds: 1 };
  if (failure.roundStartedAt <= health.failedAt) return undefined;
  return { ...failure, failedRounds: health.failedRounds + 1 };
}

/** How many nodes a failing pool may buy now: none while it backs off, and then one probe at a time. */
export function probesAllowed(health: PoolHealth, startingClaims: number, now: number): number {
  return now < retryAt(health) || startingClaims > 0 ? 0 : 1;
}

export function configurationOf(poolHash: string | undefined, classHash: string | undefined): string {
  return `${poolHash}:${classHash}`;
}

/** Sizes that a pool leaves alone for a while, so that one bad size cannot take every probe. */
export const avoidedSizesSchema = z.object({
  configuration: z.string(),
  /** Until when, by size. */
  sizes: z.record(z.string(), z.number()),
});
export type AvoidedSizes = z.infer<typeof avoidedSizesSchema>;

/** Beyond the pool's next probe. */
const AVOIDED_FOR = 30 * MINUTE;

/**
 * One failure may be chance, and a pool may have no other size, so it takes a second round. Sizes stay out for as
 * long as the pool fails on others, or a cause that spoils many would bring the first back before a good one is reached.
 */
export function avoidSize(
  avoided: AvoidedSizes | undefined,
  size: string,
  health: PoolHealth,
): AvoidedSizes | undefined {
  if (health.failedRounds < 2) return undefined;
  const { configuration } = health;
  const earlier = avoided?.configuration === configuration ? avoided.sizes : {};
  const standing = Object.entries(earlier).flatMap(([name, until]) => (until > health.roundStartedAt ? [name] : []));
  const until = retryAt(health) + AVOIDED_FOR;
  return { configuration, sizes: Object.fromEntries([...standing, size].map((name) => [name, until])) };
}

const LAPSE_OF_ONE_ROUND = 5 * MINUTE;
const LAPSE_OF_MORE = AVOIDED_FOR + 15 * MINUTE;

/**
 * A pool that nobody has needed to probe for this long is trusted again. Otherwise one VM that never joined would hold
 * it to one node at a time for a day, and no consolidation into two nodes could happen.
 */
export function hasLapsed(health: PoolHealth, startingClaims: number, now: number): boolean {
  return (
    startingClaims === 0 && now > retryAt(health) + (health.failedRounds === 1 ? LAPSE_OF_ONE_ROUND : LAPSE_OF_MORE)
  );
}

/** Whether a node of the pool that joined after its last failed claim was planned has taken pods, or needs none. */
export function hasRecovered(pool: NodePool, health: PoolHealth, { nodes, shapes }: ClusterView): boolean {
  return nodes.some(
    (node) =>
      node.createdAt > health.roundStartedAt &&
      node.labels[Label.nodePool] === pool.metadata.name &&
      node.labels[Label.initialized] === 'true' &&
      (pool.spec.replicas !== undefined || totalCount(movablePods(node, shapes)) > 0),
  );
}
