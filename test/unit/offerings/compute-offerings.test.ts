import { describe, expect, it } from 'vitest';
import { createHandler } from '../../../functions/compute-offerings/handler.ts';
import { createHandler as createResolver } from '../../../functions/resolve-images/handler.ts';
import { nodeOverlaySchema } from '../../../shared/api/node-overlay.ts';
import { HOUR, MINUTE, SECOND } from '../../../shared/base/time.ts';
import type { JoinerEvent } from '../../../shared/events/events.ts';
import { Supply } from '../../../shared/state/supply.ts';
import { listUnavailable, markRefusal } from '../../../shared/state/unavailable.ts';
import { aksClass, CLASS_REF, overlay } from '../api/records.ts';
import { price, sku } from './records.ts';
import { createRig, DELIVERY } from './rig.ts';

async function setUp() {
  const rig = createRig();
  Object.assign(rig.azure, { skus: [sku('D4s_v5')], prices: [price('D4s_v5', 0.2)] });
  rig.cluster.apply([aksClass()]);
  await createResolver(rig.services).timer?.run();
  const handler = createHandler(rig.services);
  const supply = new Supply(rig.services);
  const types = async () => (await supply.loadClass(CLASS_REF))?.supply.instanceTypes;
  return {
    ...rig,
    supply,
    types,
    firstOffering: async () => (await types())?.[0]?.offerings[0],
    deliver: (type: string) => handler.onEvent?.({ type, data: {} } as JoinerEvent, DELIVERY),
    async tick(after = 0) {
      await rig.clock.advance(after);
      await handler.timer?.run();
    },
    refuse: (zone = 'westeurope-1') =>
      markRefusal(
        rig.services,
        { code: 'ZonalAllocationFailed', message: '' },
        { instanceType: 'Standard_D4s_v5', family: 'standarddsv5family', vcpus: 4, zone, capacityType: 'on-demand' },
      ),
  };
}

describe('the catalogue', () => {
  it('is fetched when wanted, and again after 12 hours', async () => {
    const rig = await setUp();
    expect(await rig.supply.load([])).toBeUndefined();
    await rig.deliver('catalogue.wanted');
    await rig.deliver('catalogue.wanted');
    await rig.tick(11 * HOUR);
    expect([rig.count('skus'), rig.sent('offerings.changed')]).toEqual([1, 1]);
    await rig.tick(HOUR);
    expect([rig.count('skus'), rig.sent('offerings.changed')]).toEqual([2, 1]);
    rig.azure.prices = [price('D4s_v5', 0.3)];
    await rig.tick(12 * HOUR);
    expect([(await rig.firstOffering())?.price, rig.sent('offerings.changed')]).toEqual([0.3, 2]);
  });

  it('keeps the part whose refresh fails or is empty, and tries it again', async () => {
    const rig = await setUp();
    await rig.tick();
    rig.down.add('prices');
    rig.azure.skus = [];
    await rig.tick(12 * HOUR);
    expect((await rig.firstOffering())?.price).toBe(0.2);
    rig.azure.skus = [sku('D4s_v5'), sku('D8s_v5'), { name: null }];
    await rig.tick(10 * MINUTE);
    expect([(await rig.types())?.length, (await rig.firstOffering())?.price]).toEqual([2, 0.2]);
  });

  it('is not stored without any prices', async () => {
    const rig = await setUp();
    rig.down.add('prices');
    await expect(rig.deliver('catalogue.wanted')).rejects.toThrow('prices is down');
    expect(await rig.supply.load([])).toBeUndefined();
  });

  it('is announced by the next run when publishing fails', async () => {
    const rig = await setUp();
    rig.down.add('publish');
    await expect(rig.tick()).rejects.toThrow('publish is down');
    rig.down.clear();
    await rig.tick(10 * MINUTE);
    expect(rig.sent('offerings.changed')).toBe(1);
  });

  it('is not replaced by a refresh that began earlier', async () => {
    const rig = await setUp();
    const release = rig.hold('prices');
    const slow = rig.deliver('catalogue.wanted');
    await rig.clock.advance(SECOND);
    rig.azure.prices = [price('D4s_v5', 0.3)];
    await rig.tick();
    release();
    await slow;
    expect([rig.count('prices'), (await rig.firstOffering())?.price]).toEqual([2, 0.3]);
  });
});

describe('quota', () => {
  it('is stored with the time its read began, and lapses after 15 minutes', async () => {
    const rig = await setUp();
    rig.azure.usages.push(
      { name: 'standardDSv5Family', used: 12, limit: 10 },
      { name: 'lowPriorityCores', used: 1, limit: 3 },
    );
    const readAt = rig.clock.now();
    const release = rig.hold('usages');
    const running = rig.deliver('catalogue.wanted');
    await rig.clock.advance(SECOND);
    release();
    await running;
    expect((await rig.supply.load([]))?.quota).toEqual({
      regional: 90,
      spot: 2,
      families: { standarddsv5family: 0 },
      readAt,
    });
    rig.down.add('usages');
    await rig.tick(20 * MINUTE);
    expect(await rig.supply.load([])).toMatchObject({ quota: undefined });
  });

  it('is read at most every 30 seconds, and announced only when it grows', async () => {
    const rig = await setUp();
    await rig.tick();
    rig.azure.usages = [{ name: 'cores', used: 50, limit: 100 }];
    await rig.clock.advance(30 * SECOND);
    await Promise.all([1, 2, 3].map(() => rig.deliver('launch.refused')));
    expect([rig.count('usages'), rig.sent('offerings.changed')]).toEqual([2, 1]);
    rig.azure.usages = [{ name: 'cores', used: 50, limit: 200 }];
    await rig.tick(10 * MINUTE);
    expect(rig.sent('offerings.changed')).toBe(2);
  });
});

describe('marks', () => {
  it('hold at once, and their end is scheduled and announced', async () => {
    const rig = await setUp();
    await rig.tick();
    await Promise.all([rig.refuse(), rig.refuse('westeurope-2')]);
    expect(await listUnavailable(rig.services)).toHaveLength(2);
    expect((await rig.firstOffering())?.unavailable).toContain('ZonalAllocationFailed');
    await rig.deliver('launch.refused');
    const at = rig.clock.now() + HOUR;
    expect(rig.published.at(-1)).toEqual({ type: 'offerings.check', data: {}, at, key: String(at) });
    await rig.clock.advance(HOUR);
    expect((await rig.firstOffering())?.unavailable).toBeUndefined();
    await rig.deliver('offerings.check');
    await rig.deliver('offerings.check');
    expect([rig.sent('offerings.changed'), rig.sent('offerings.check')]).toEqual([2, 1]);
  });

  it('are checked again, under a new id, when a check comes early', async () => {
    const rig = await setUp();
    await rig.refuse();
    await rig.clock.advance(HOUR - SECOND);
    await rig.deliver('offerings.check');
    expect(rig.published.at(-1)).toEqual({ type: 'offerings.check', data: {}, at: rig.clock.now() + SECOND });
  });

  it('end by the timer when their check is lost', async () => {
    const rig = await setUp();
    await rig.tick();
    await rig.refuse();
    await rig.tick(HOUR);
    expect(rig.sent('offerings.changed')).toBe(2);
  });
});

describe('Supply', () => {
  it("follows the cluster's network, and builds again only what changed", async () => {
    const rig = await setUp();
    await rig.tick();
    const types = await rig.types();
    expect(types?.[0]).toMatchObject({
      allocatable: { pods: 30 },
      labels: { 'kubernetes.azure.com/cluster': 'MC_-a-z' },
    });
    const loaded = await rig.supply.load([nodeOverlaySchema.parse(overlay('a', { price: '0.1' }))]);
    expect(loaded?.classes.get('AKSNodeClass/default')?.instanceTypes[0]?.offerings[0]?.price).toBe(0.1);
    await createResolver(rig.services).timer?.run();
    expect(await rig.types()).toBe(types);
    rig.cluster.apply([aksClass({ maxPods: 40 })]);
    await createResolver(rig.services).timer?.run();
    expect((await rig.types())?.[0]?.allocatable.pods).toBe(40);
  });
});
