// What a release stored must open in every later one. The samples are never edited: a new format adds a new file.
import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { VirtualClock } from '../../local/virtual-clock.ts';
import { VirtualWorld } from '../../local/virtual-world.ts';
import { stableHash } from '../../shared/base/hash.ts';
import { readOwnTags } from '../../shared/domain/claims/tags.ts';
import { openMessage } from '../../shared/events/envelope.ts';
import { eventSchemas } from '../../shared/events/events.ts';
import { Cuts } from '../../shared/state/cuts.ts';
import { failures } from '../../shared/state/failures.ts';
import { readMoves } from '../../shared/state/moves.ts';

const folder = new URL('stored-formats/', import.meta.url);
const samples = readdirSync(folder).map((file) => [file, JSON.parse(readFileSync(new URL(file, folder), 'utf8'))]);

async function worldHolding({ savedAt, items, manifests }) {
  const world = new VirtualWorld({ clock: new VirtualClock(savedAt) });
  for (const { container, ...item } of items) await world.store.create(container, item);
  world.cluster.apply(manifests);
  return world;
}

describe.each(samples.filter(([, { items }]) => items))('the sample %s', (_file, sample) => {
  it('has claims that open whole', async () => {
    const { claims } = await worldHolding(sample);
    const stored = sample.items.filter(({ kind }) => kind === 'claim').map(({ value }) => value);
    expect(stored.length).toBeGreaterThan(0);
    for (const claim of stored) expect(await claims.get(claim.name)).toMatchObject(claim);
  });

  it('has moves that are still tied to the claims that were bought for them', async () => {
    const { claims, services } = await worldHolding(sample);
    const { moves } = await readMoves(services);
    const [{ value: stored }] = sample.items.filter(({ kind }) => kind === 'moves');
    expect(moves).toMatchObject(stored.moves.map(({ id: _, ...move }) => move));
    const [move] = moves.filter(({ replacements }) => replacements.length > 0);
    const replacement = await claims.get(move.replacements[0]);
    expect(replacement.reservation).toEqual({ moveId: move.id, sources: replacement.replaces, pods: replacement.pods });
  });

  it('has a cut that opens', async () => {
    const view = await new Cuts((await worldHolding(sample)).services).latest();
    expect(view.nodes.length).toBeGreaterThan(0);
  });

  it('has state that the pipeline carries on from', async () => {
    const world = await worldHolding(sample);
    world.start();
    expect(await world.settle()).toBe(true);
    const causes = (await failures(world.services).list()).map(({ value }) => value.code);
    expect(causes).toEqual(sample.items.filter(({ kind }) => kind === 'failure').map(({ value }) => value.code));
    expect(world.host.failures).toEqual(new Map());
    expect(world.cluster.podCounts().pending).toBe(0);
  });

  it('has tags that are still ours', () => {
    expect(readOwnTags(sample.tags, 'local')).toMatchObject({
      claim: sample.tags['joiner.dev_claim'],
      pool: 'default',
    });
  });
});

it.each(samples)('opens the messages of %s whole', (_file, { messages }) => {
  for (const body of messages) expect(openMessage(body, 'local').event.data).toEqual(body.data);
});

it('has a sample of every type of message', () => {
  const sampled = samples.flatMap(([, { messages }]) => messages.map(({ type }) => type.replace('dev.joiner.', '')));
  expect(sampled).toEqual(expect.arrayContaining(Object.keys(eventSchemas)));
});

it('hashes as it always has, since a changed hash would make every node drift', () => {
  expect(stableHash({ b: [1, 'two'], a: null })).toBe('7405a42ac18ef43c');
});
