import { describe, expect, it } from 'vitest';
import { Kinds } from '../../shared/api/kinds.ts';
import { TransientError } from '../../shared/base/errors.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { usageOf } from '../../shared/domain/claims/usage.ts';
import { changeControls } from '../../shared/state/controls.ts';
import { type ClaimWorld, conditionOf, gpuClaim, isIn, nodeClass, pool, runningWorld } from '../support/claim-world.ts';
import { budget, podSpec, workload } from '../support/cluster-objects.ts';

const web = (replicas: number) =>
  workload('Deployment', 'web', podSpec('3', { nodeSelector: { 'karpenter.sh/nodepool': 'default' } }), { replicas });
const fleet = () => [
  nodeClass(),
  pool({}, 'default', [isIn('team', 'a', 'b')]),
  web(2),
  pool({ replicas: 2 }, 'fixed'),
];

/** Keeps adoption from running. */
function hideVms(world: ClaimWorld) {
  world.around((call) =>
    call.by === 'collect-garbage' && call.method === 'listVms'
      ? Promise.reject(new TransientError('down'))
      : call.proceed(),
  );
}

async function expectRecovered(world: ClaimWorld, vms: string[], puts: number) {
  expect(world.vmNames).toEqual(vms);
  expect(world.azure.vmPuts).toHaveLength(puts);
  expect((await world.claims.listLive()).map(({ phase }) => phase)).toEqual(vms.map(() => 'open'));
  const shown = (await world.nodeClaims()).map((each) =>
    ['Ready', 'Drifted'].map((type) => conditionOf(each, type)?.status),
  );
  expect(shown).toEqual(vms.map(() => ['True', 'False']));
  expect(world.broker.deadLetters()).toEqual([]);
}

describe('after Cosmos is emptied', () => {
  it.each([0, 20])('adopts every VM as it was, when that takes %i minutes', async (delay) => {
    const world = await runningWorld([...fleet(), gpuClaim()], {}, 20);
    const vms = world.vmNames;
    const uids = (await world.nodeClaims()).map(({ metadata }) => metadata.uid);
    const usage = usageOf(await world.claims.listLive());
    expect(vms).toHaveLength(5);
    world.store.clear();
    hideVms(world);
    await world.pass(delay);
    world.around(undefined);
    await world.pass(30);
    await expectRecovered(world, vms, 5);
    expect((await world.nodeClaims()).map(({ metadata }) => metadata.uid)).toEqual(uids);
    const { vcpus, hourlyCost } = usageOf(await world.claims.listLive());
    expect(vcpus).toBe(usage.vcpus);
    expect(hourlyCost).toBeCloseTo(usage.hourlyCost);

    await world.cluster.api.delete(Kinds.nodeClaim, { name: 'ws1' });
    await world.pass(4);
    expect(world.vmNames).toHaveLength(4);
  });

  it('finishes launches that were under way, and ends with no more nodes than are wanted', async () => {
    const world = await runningWorld([nodeClass(), pool({ replicas: 2 }), gpuClaim()], {}, 0);
    await world.clock.runUntil(() => world.vmNames.length === 3, 5 * MINUTE);
    await world.pass(0.4);
    const vms = world.vmNames;
    world.store.clear();
    await world.pass(30);
    await expectRecovered(world, vms, 3);
  });

  it.each([{ MAX_VCPUS: '12' }, { MAX_HOURLY_COST: '0.75' }])(
    'holds %o before and after adoption',
    async (settings) => {
      const world = await runningWorld([nodeClass(), pool(), web(5)], { settings });
      expect(world.vmNames).toHaveLength(3);
      world.store.clear();
      hideVms(world);
      await world.pass(20);
      world.around(undefined);
      await world.pass(10);
      expect(world.azure.vmPuts).toHaveLength(3);
      expect(await world.claims.listLive()).toHaveLength(3);
    },
  );

  it('charges the list price for a size that no class offers any more', async () => {
    const world = await runningWorld([nodeClass(), pool(), web(1)]);
    await world.cluster.api.delete(Kinds.aksNodeClass, { name: 'default' });
    world.store.clear();
    await world.pass(10);
    expect(await world.claims.listLive()).toMatchObject([
      {
        phase: 'open',
        choice: { vcpus: 4, charge: { listPrice: expect.closeTo(0.208 + 21.68 / 730, 6), capacity: { cpu: 4000 } } },
      },
    ]);
  });

  it('carries on with a drain that had begun', async () => {
    const world = await runningWorld([nodeClass(), pool(), web(1), budget('web', 'web', { minAvailable: 9 })]);
    const [vm] = world.vmNames;
    await world.cluster.api.delete(Kinds.nodeClaim, { name: (await world.claims.listLive())[0].name });
    await world.pass(3);
    world.store.clear();
    await world.pass(10);
    expect(world.vmNames).toContain(vm);
    await world.cluster.api.delete(Kinds.podDisruptionBudget, { name: 'web', namespace: 'default' });
    await world.pass(10);
    expect(world.vmNames).not.toContain(vm);
    expect(world.cluster.podCounts()).toEqual({ running: 1, pending: 0 });
  });
});

describe('after Cosmos is restored from a backup', () => {
  it.each(['emptied', 'restored'])('stays paused when Cosmos is %s, until it is resumed', async (loss) => {
    const world = await runningWorld([nodeClass(), pool()], {}, 2);
    await changeControls(world.services, { launchesPaused: false });
    const backup = world.store.snapshot();
    await changeControls(world.services, { launchesPaused: true });
    world.cluster.apply([web(1)]);
    await world.pass(2);
    if (loss === 'emptied') world.store.clear();
    else world.store.restore(backup);
    await world.pass(15);
    expect(world.azure.vmPuts).toEqual([]);
    await changeControls(world.services, { launchesPaused: false });
    await world.pass(5);
    expect(world.cluster.podCounts()).toEqual({ running: 1, pending: 0 });
  });

  it('drains and deletes a VM whose claim it has as gone', async () => {
    const world = await runningWorld([nodeClass(), pool(), web(1), budget('web', 'web', { minAvailable: 9 })]);
    const [[vm], [{ name }]] = [world.vmNames, await world.claims.listLive()];
    await world.claims.change(name, (claim) => ({ ...claim, phase: 'gone', goneAt: world.clock.now() }));
    await world.pass(10);
    expect(world.vmNames).toContain(vm);
    await world.cluster.api.delete(Kinds.podDisruptionBudget, { name: 'web', namespace: 'default' });
    await world.pass(15);
    expect(world.vmNames).not.toContain(vm);
    expect(await world.cluster.api.get(Kinds.node, { name: vm })).toBeUndefined();
    expect(world.cluster.podCounts()).toEqual({ running: 1, pending: 0 });
  });

  it('adopts newer VMs, and ends the claims of those that have gone', async () => {
    const world = await runningWorld(fleet(), {}, 20);
    const backup = world.store.snapshot();
    const [{ name: gone }] = (await world.claims.listLive()).filter((claim) => claim.pool === 'fixed');
    await world.cluster.api.delete(Kinds.nodeClaim, { name: gone });
    world.cluster.apply([web(4), gpuClaim()]);
    await world.pass(20);
    const vms = world.vmNames;
    expect(vms).toHaveLength(7);
    world.store.restore(backup);
    await world.pass(30);
    await expectRecovered(world, vms, 8);
  });

  it.each(['planned', 'launching', 'launched', 'registered'])(
    'catches up with claims that it has as %s',
    async (phase) => {
      const world = await runningWorld([nodeClass(), pool()], {}, 2);
      await changeControls(world.services, { disruptionPaused: true });
      let backup: ReturnType<typeof world.store.snapshot>;
      world.store.onWrite((_, item) => {
        if (item.kind === 'claim' && item.value.phase === phase) backup ??= world.store.snapshot();
      });
      world.cluster.apply([web(3)]);
      await world.pass(20);
      const vms = world.vmNames;
      world.store.restore(backup);
      await world.pass(30);
      expect(new Set(world.azure.vmPuts.map(({ name }) => name)).size).toBe(3);
      await expectRecovered(world, vms, world.azure.vmPuts.length);
    },
  );
});
