import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { MemoryStore } from '../../local/cosmos/memory-store.ts';
import { VirtualClock } from '../../local/virtual-clock.ts';
import { ConflictError } from '../../shared/base/errors.ts';
import { Collection } from '../../shared/state/collection.ts';

function setUp() {
  const clock = new VirtualClock(0);
  const store = new MemoryStore({ clock });
  const schema = z.object({ n: z.number(), until: z.number().optional() });
  const open = (more = {}, onDamaged = undefined) =>
    new Collection(
      { clock, store, onDamaged },
      { container: 'state', kind: 'counter', formatVersion: 1, schema, expiresAt: (value) => value.until, ...more },
    );
  return { clock, store, open, counters: open() };
}

describe('Collection', () => {
  it('gives back any key as it was given', async () => {
    const key = fc.string({ unit: fc.constantFrom(...'ab2f5/\\?#%~:é.') });
    const property = fc.asyncProperty(fc.uniqueArray(key), async (keys) => {
      const { counters } = setUp();
      for (const one of keys) await counters.create(one, { n: 1 });
      expect((await counters.list()).map((found) => found.key)).toEqual(keys);
    });
    await fc.assert(property, { seed: 1 });
  });

  it('loses no update in a race, and refuses a stale replace', async () => {
    const { counters } = setUp();
    const stale = await counters.create('a', { n: 0 });
    await Promise.all([1, 2, 3, 4].map(() => counters.update('a', (current) => ({ n: current.n + 1 }))));
    expect((await counters.get('a')).value.n).toBe(4);
    await expect(counters.replace(stale, { n: 9 })).rejects.toThrow(ConflictError);
  });

  it('hides an expired item that the store still holds, and updates over it', async () => {
    const { clock, store, counters } = setUp();
    await counters.put('a', { n: 5, until: 100 });
    await clock.advance(100);
    expect([await counters.get('a'), await counters.list(), store.items().length]).toEqual([undefined, [], 1]);
    expect((await counters.update('a', (current) => ({ n: current?.n ?? 0 }))).value).toEqual({ n: 0 });
  });

  it('lists the rest when one item is damaged, but not when one is from a later release', async () => {
    const { store, open, counters } = setUp();
    const damaged = [];
    const lenient = open({}, async (problem) => damaged.push(problem));
    await counters.put('a', { n: 1 });
    await store.upsert('state', { id: 'counter:b', kind: 'counter', formatVersion: 1, value: { n: 'one' } });
    expect([await lenient.list(), damaged]).toMatchObject([
      [{ key: 'a' }],
      [expect.stringMatching(/counter:b.*\bn\b/s)],
    ]);
    expect(store.items().map(({ id }) => id)).toEqual(['counter:a', 'damaged:counter:b']);
    await open({ formatVersion: 2 }).put('c', { n: 1 });
    await expect(lenient.list()).rejects.toMatchObject({ code: 'NewerFormat' });
  });

  it('migrates an earlier format, and names a later or a damaged one', async () => {
    const { store, open, counters } = setUp();
    await counters.put('a', { n: 1 });
    const later = open({ formatVersion: 2, migrate: (value) => ({ n: value.n * 10 }) });
    expect((await later.get('a')).value).toEqual({ n: 10 });
    await later.put('a', { n: 2 });
    await expect(counters.get('a')).rejects.toMatchObject({ code: 'NewerFormat' });
    await store.upsert('state', { id: 'counter:b', kind: 'counter', formatVersion: 1, value: { n: 'one' } });
    await expect(counters.get('b')).rejects.toMatchObject({ code: 'DamagedItem' });
  });
});
