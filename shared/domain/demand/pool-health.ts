import { z } from 'zod';
import { Label } from '../../api/labels.ts';
import type { NodePool } from '../../api/node-pool.ts';
import { HOUR, MINUTE } from '../../base/time.ts';
import type { ClusterView, NodeView } from '../model/cluster-view.ts';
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

const LAPSE_OF_ONE_ROUND = 5 * MINUTE;
const LAPSE_OF_MORE = 45 * MINUTE;

/**
 * A pool that nobody has needed to probe for this long is trusted again. Otherwise one VM that never joined would hold
 * it to one node at a time for a day, and no consolidation into two nodes could happen.
 */
export function hasLapsed(health: PoolHealth, startingClaims: number, now: number): boolean {
  return (
    startingClaims === 0 && now > retryAt(health) + (health.failedRounds === 1 ? LAPSE_OF_ONE_ROUND : LAPSE_OF_MORE)
  );
}

/** The pool's nodes that have taken pods, or need none. */
export function workingNodes(pool: NodePool, { nodes, shapes }: ClusterView): NodeView[] {
  return nodes.filter(
    (node) =>
      node.labels[Label.nodePool] === pool.metadata.name &&
      node.labels[Label.initialized] === 'true' &&
      (pool.spec.replicas !== undefined || totalCount(movablePods(node, shapes)) > 0),
  );
}

/** Whether a node that joined after the last failed claim was planned works. */
export function hasRecovered(pool: NodePool, health: PoolHealth, view: ClusterView): boolean {
  return workingNodes(pool, view).some(({ createdAt }) => createdAt > health.roundStartedAt);
}
