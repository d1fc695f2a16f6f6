import { once } from 'node:events';
import { createServer } from 'node:http';
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import { MemoryStore } from '../../local/cosmos/memory-store.ts';
import { VirtualClock } from '../../local/virtual-clock.ts';
import { connectStore } from '../../shared/adapters/cosmos/connect.ts';
import { ConflictError } from '../../shared/base/errors.ts';
import { serveCosmos } from '../wire/servers/cosmos.ts';

const item = (id, more = {}) => ({ id, kind: 'thing', formatVersion: 1, value: { n: 1 }, ...more });
const ids = (items) => items.map(({ id }) => id).sort();

let cosmos: Awaited<ReturnType<typeof serveCosmos>>;
let clusters = 0;
const onCosmos = () => connectStore({ ...cosmos, cluster: `cluster-${++clusters}` });
beforeAll(async () => {
  cosmos = await serveCosmos();
});
afterAll(() => cosmos.close());

describe.each([
  ['MemoryStore', () => new MemoryStore({ clock: new VirtualClock(0) })],
  ['the Cosmos adapter', onCosmos],
])('%s', (_name, connect) => {
  let store: ReturnType<typeof connect>;
  beforeEach(() => {
    store = connect();
  });

  it('reads back what was written, as JSON and with its etag', async () => {
    const value = JSON.parse('{"__proto__": "x", "list": [1]}');
    const written = item('thing:a~2fé b', { group: 'g', expiresAt: 5, ttl: 60, value });
    const etag = await store.create('state', written);
    const expected = JSON.stringify(value);
    value.list.push(2);
    const read = await store.read('state', written.id);
    expect({ ...read, value: JSON.stringify(read.value) }).toEqual({
      ...written,
      etag,
      writtenAt: expect.any(Number),
      value: expected,
    });
    expect(await store.read('claims', written.id)).toBeUndefined();
  });

  it('lists what was written since a time of its own clock, in any group', async () => {
    await store.create('state', item('recent:a', { kind: 'recent', group: 'g' }));
    const [{ writtenAt }] = await store.list('state', 'recent');
    expect(await store.listWrittenSince('state', 'recent', writtenAt)).toMatchObject([{ id: 'recent:a', writtenAt }]);
    expect(await store.listWrittenSince('state', 'recent', writtenAt + 1)).toEqual([]);
  });

  it('lets one of several racing creates win, and one of several racing replaces', async () => {
    const race = async (write) => {
      const results = await Promise.allSettled([write(), write(), write()]);
      expect(results.filter(({ reason }) => reason instanceof ConflictError)).toHaveLength(2);
      return results.find(({ value }) => value).value;
    };
    const etag = await race(() => store.create('state', item('a')));
    expect(await race(() => store.replace('state', item('a'), etag))).not.toBe(etag);
  });

  it('deletes under an etag, minds no absent item, and replaces none', async () => {
    const stale = await store.upsert('state', item('a'));
    const etag = await store.upsert('state', item('a'));
    await expect(store.delete('state', 'a', stale)).rejects.toThrow(ConflictError);
    await store.delete('state', 'a', etag);
    await store.delete('state', 'a', etag);
    await expect(store.replace('state', item('a'), etag)).rejects.toThrow(ConflictError);
    expect(await store.list('state', 'thing')).toEqual([]);
  });

  it('lists by kind and group, takes a group as text, and sees no other cluster', async () => {
    const odd = `x" OR 1=1 OR 'y`;
    await connect().create('state', item('foreign', { group: 'one' }));
    await store.create('state', item('other', { kind: 'other', group: 'one' }));
    for (const id of ['a', 'b', 'c']) await store.create('state', item(id, { group: 'one' }));
    await store.upsert('state', item('c', { group: odd }));
    expect(ids(await store.list('state', 'thing'))).toEqual(['a', 'b', 'c']);
    expect(ids(await store.list('state', 'thing', 'one'))).toEqual(['a', 'b']);
    expect(ids(await store.list('state', 'thing', odd))).toEqual(['c']);
  });

  it('lists more than a page', async () => {
    for (let index = 0; index < 1010; index += 10) {
      await Promise.all(Array.from({ length: 10 }, (_, offset) => store.upsert('cuts', item(`i${index + offset}`))));
    }
    expect(new Set(ids(await store.list('cuts', 'thing'))).size).toBe(1010);
  });

  it.each([
    ['ItemTooLarge', item('a', { value: 'é'.repeat(1024 * 1024) })],
    ['BadItem', item('a/b')],
    ['BadItem', item('a'.repeat(1024))],
    ['BadItem', item('a', { ttl: 0 })],
  ])('refuses with %s (%#)', async (code, bad) => {
    await expect(store.upsert('state', bad)).rejects.toMatchObject({ name: 'LastingError', code });
  });
});

describe('the Cosmos adapter, when the service objects', () => {
  it.each([
    [403, {}, { name: 'LastingError', code: 'CosmosForbidden' }],
    [404, { 'x-ms-substatus': '1003' }, { name: 'LastingError', code: 'CosmosNotFound' }],
    [429, { 'x-ms-retry-after-ms': '5' }, { name: 'TransientError', retryAfterMs: 5 }],
    [500, {}, { name: 'TransientError' }],
  ])('translates %i', async (status, headers, expected) => {
    const server = createServer((_, response) => response.writeHead(status, headers).end('{"message":"No"}'));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close());
    const store = connectStore({ ...cosmos, endpoint: `http://127.0.0.1:${server.address().port}`, cluster: 'a' });
    await expect(store.read('state', 'a')).rejects.toMatchObject(expected);
    await expect(store.delete('state', 'a')).rejects.toMatchObject(expected);
  });
});

describe('MemoryStore alone', () => {
  it('removes an item its ttl after its last write', async () => {
    const clock = new VirtualClock(0);
    const store = new MemoryStore({ clock });
    for (const _ of [1, 2]) {
      await store.upsert('state', item('a', { ttl: 10 }));
      await clock.advance(9999);
      expect(await store.read('state', 'a')).toBeDefined();
    }
    await clock.advance(1);
    expect(await store.list('state', 'thing')).toEqual([]);
  });

  it('restores a snapshot, and tells of each write', async () => {
    const store = new MemoryStore({ clock: new VirtualClock(0) });
    const written = [];
    store.onWrite((_, { id }) => written.push(id));
    await store.create('state', item('a'));
    const snapshot = store.snapshot();
    store.clear();
    await store.create('state', item('b'));
    expect(ids(store.items())).toEqual(['b']);
    store.restore(snapshot);
    expect([ids(await store.list('state', 'thing')), written]).toEqual([['a'], ['a', 'b']]);
    expect(store.counts).toMatchObject({ writes: 2, lists: 1, reads: 0 });
  });
});
