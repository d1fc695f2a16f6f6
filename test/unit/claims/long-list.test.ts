import { expect, it } from 'vitest';
import { MemoryStore } from '../../../local/cosmos/memory-store.ts';
import { seededRandom } from '../../../local/seeded-random.ts';
import { intercept } from '../../../local/simulation/intercept.ts';
import { VirtualClock } from '../../../local/virtual-clock.ts';
import { Claims } from '../../../shared/state/claims.ts';
import { aClaim } from '../../support/claims.ts';

async function setUp(around) {
  const clock = new VirtualClock();
  const store = new MemoryStore({ clock });
  const writer = new Claims({ store, clock });
  for (let index = 0; index < 300; index++) {
    await writer.create(aClaim({ name: `c${index}` }));
    await clock.advance(1000);
  }
  return {
    clock,
    store,
    writer,
    reader: new Claims({ store: intercept(store, (call) => around(call, clock)), clock }),
  };
}

const versionsOf = (claims) => Object.fromEntries(claims.map(({ name, updatedAt }) => [name, updatedAt]));

it('reads only what has changed, until the store is emptied or restored', async () => {
  const sizes = [];
  const { clock, store, writer, reader } = await setUp(async ({ proceed }) => {
    const items = await proceed();
    sizes.push(items.length);
    return items;
  });
  await reader.listActive();
  const backup = store.snapshot();
  await clock.advance(60_000);
  await writer.change('c0', (claim) => ({ ...claim, phase: 'gone' }));
  expect([(await reader.listActive()).length, sizes]).toEqual([299, [300, 12]]);
  store.restore(backup);
  expect(await reader.listActive()).toHaveLength(300);
  store.clear();
  expect(await reader.listActive()).toEqual([]);
});

it('misses no write that ended before a read began, however slow and tangled the reads', async () => {
  const random = seededRandom(1);
  const stall = (clock) => clock.sleep(random.below(3) === 0 ? random.below(25_000) : 0);
  const { clock, store, writer, reader } = await setUp(async ({ proceed }, clock) => {
    await stall(clock);
    return proceed().finally(() => stall(clock));
  });
  const reads = [];
  for (let step = 0; step < 400; step++) {
    const settled = random.below(2) === 0;
    await writer.change(`c${random.below(random.below(2) ? 3 : 300)}`, (claim) => ({
      ...claim,
      phase: 'open',
      settled,
    }));
    if (step % 3 === 0) {
      const before = versionsOf(store.items().map(({ value }) => value));
      const isBehind = (after) => Object.keys(before).filter((name) => !(after[name] >= before[name]));
      reads.push(reader.listLive().then(versionsOf).then(isBehind));
    }
    await clock.advance(random.below(2) * random.below(3000));
  }
  expect((await clock.run(Promise.all(reads))).flat()).toEqual([]);
});
