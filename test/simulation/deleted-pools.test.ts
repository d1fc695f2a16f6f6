import { describe, expect, it } from 'vitest';
import { Kinds } from '../../shared/api/kinds.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { nodeClass, pool, runningWorld } from '../support/claim-world.ts';
import { podSpec, workload } from '../support/cluster-objects.ts';

async function withDeletedPool(budgets, others = []) {
  const doomed = pool({ disruption: { consolidateAfter: 'Never', budgets } });
  const world = await runningWorld(
    [nodeClass(), doomed, ...others, workload('Deployment', 'web', podSpec('3'), { replicas: 5 })],
    {},
    3,
  );
  await world.cluster.api.delete(Kinds.nodePool, { name: 'default' });
  return { world, doomed };
}

/** Together, their budgets are larger than a Cosmos item. */
const VAST_POOLS = Array.from({ length: 12 }, (_, index) => ({
  ...pool({ limits: { cpu: 0 }, disruption: { budgets: [{ reasons: Array(14_000).fill('Underutilized') }] } }),
  metadata: { name: `a-vast-${index}` },
}));

describe('deleting a NodePool', () => {
  it.each([
    ['2', 2, 'alone', []],
    ['0', 1, 'alone', []],
    ['2', 2, 'beside pools with vast budgets', VAST_POOLS],
  ])('with a budget of %s drains %i at a time, to the last, %s', async (nodes, most, _, others) => {
    const { world } = await withDeletedPool([{ nodes }], others);
    const seen = new Set();
    // The last pod waits ten minutes for another autoscaler.
    for (let look = 0; look < 320 && world.vmNames.length > 0; look++) {
      seen.add((await world.claims.listLive()).filter(({ phase }) => phase === 'terminating').length);
      await world.clock.advance(MINUTE / 12);
    }
    expect([Math.max(...seen), world.vmNames]).toEqual([most, []]);
  });

  it('waits out a window that allows none, and opens the nodes again if the pool comes back', async () => {
    const { world, doomed } = await withDeletedPool([{ nodes: '0', schedule: '@daily', duration: '8h' }]);
    const taints = async () => (await world.cluster.api.get(Kinds.node, { name: world.vmNames[0] })).spec.taints ?? [];
    await world.pass(5);
    expect(world.cluster.podCounts()).toEqual({ running: 5, pending: 0 });
    expect(await taints()).toMatchObject([{ key: 'joiner.dev/pool-deleted' }]);
    world.cluster.apply([doomed]);
    await world.pass(2);
    expect(await taints()).toEqual([]);
  });
});
