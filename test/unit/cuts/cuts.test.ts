import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { MemoryStore } from '../../../local/cosmos/memory-store.ts';
import { seededRandom } from '../../../local/seeded-random.ts';
import { Broker } from '../../../local/service-bus/broker.ts';
import { VirtualClock } from '../../../local/virtual-clock.ts';
import { DAY, HOUR, MINUTE, toTimestamp } from '../../../shared/base/time.ts';
import { decodeCut, encodeCut, MAX_DECOMPRESSED_BYTES, toParts } from '../../../shared/events/cut-codec.ts';
import { applyPayload, diffViews, EMPTY_VIEW } from '../../../shared/events/cut-delta.ts';
import { toMessage } from '../../../shared/events/envelope.ts';
import { Cuts } from '../../../shared/state/cuts.ts';
import { boundPod, CLAIM_SPEC, node, object, pod, pool, T0, viewOf } from '../view/objects.ts';

const packed = (json) => gzipSync(typeof json === 'string' ? json : JSON.stringify(json)).toString('base64');

function viewAt(sequence, takenAt = T0 + sequence) {
  const pods = Array.from({ length: sequence }, (_, index) => boundPod(`p${index}`, 'n1'));
  return { ...viewOf(node('n1'), node('n2'), pool('default'), pod('a'), ...pods), takenAt };
}

/** Split far finer than the forwarder would, so that small cuts have several parts. */
function cut({ sequence, base, total = 1, epoch = 5, takenAt = T0 + sequence }) {
  const encoded = encodeCut(diffViews(base === undefined ? EMPTY_VIEW : viewAt(base), viewAt(sequence, takenAt)));
  const length = Math.ceil(encoded.length / total);
  return Array.from({ length: total }, (_, index) => {
    return {
      epoch,
      sequence,
      base,
      takenAt,
      index,
      total,
      payload: encoded.slice(index * length, (index + 1) * length),
    };
  });
}

function setUp() {
  const clock = new VirtualClock(T0);
  const access = { clock, store: new MemoryStore({ clock }) };
  const cuts = new Cuts(access);
  const accept = async (...parts) => {
    const answers = [];
    for (const part of parts.flat()) answers.push(await cuts.accept(part));
    return answers;
  };
  return { ...access, cuts, accept, cold: () => new Cuts(access) };
}

describe('the wire format', () => {
  it('carries every field of any view, from any base', () => {
    const term = { topologyKey: 'zone', labelSelector: { matchLabels: { app: 'web' } }, namespaceSelector: {} };
    const preference = { matchExpressions: [{ key: 'a', operator: 'Gt', values: ['1'] }] };
    const preferred = (terms) => ({ preferredDuringSchedulingIgnoredDuringExecution: terms });
    const ruled = {
      containers: [{ ports: [{ hostPort: 80 }] }],
      nodeSelector: { constructor: 'x' },
      tolerations: [{ key: 'a', value: 'b', effect: 'NoSchedule' }],
      topologySpreadConstraints: [{ ...term, maxSkew: 1, minDomains: 3, whenUnsatisfiable: 'DoNotSchedule' }],
      affinity: {
        nodeAffinity: preferred([{ weight: 1, preference }]),
        podAffinity: preferred([{ weight: 2, podAffinityTerm: term }]),
      },
      volumes: [{ name: 'a', azureDisk: {} }],
      schedulingGates: [{ name: 'g' }],
    };
    const objects = [
      node('n1'),
      node('n2'),
      node('n2', {
        spec: { unschedulable: true, providerID: 'azure://x', taints: [{ key: 'a', effect: 'NoSchedule' }] },
      }),
      pod('a'),
      pod('b', { spec: ruled, metadata: { annotations: { 'controller.kubernetes.io/pod-deletion-cost': '-5' } } }),
      boundPod('c', 'n1', { metadata: { annotations: { 'karpenter.sh/do-not-disrupt': 'true' } } }),
      boundPod('d', 'n1', { metadata: { deletionTimestamp: toTimestamp(T0) } }),
      pool('default'),
      pool('bad', { weight: -1 }),
      object('NodeOverlay', 'discount', { spec: { requirements: CLAIM_SPEC.requirements, priceAdjustment: '-10%' } }),
      object('NodeClaim', 'theirs', { spec: CLAIM_SPEC }),
      object('NodeClaim', 'ours', { metadata: { labels: { 'joiner.dev/claim': 'ours' } } }),
      object('Namespace', 'constructor'),
      object('DaemonSet', 'agent', { spec: { template: pod('') } }),
      object('PodDisruptionBudget', 'web', { spec: { selector: {} } }),
      object('Deployment', 'web', { spec: {}, status: { replicas: 1 } }),
    ];
    expect(viewOf(...objects).skipped.map(({ name }) => name)).toEqual(['bad']);
    const views = fc.subarray(objects).map((some) => viewOf(...some));
    const travel = (base, view) => decodeCut(encodeCut(diffViews(base, view)));
    const property = fc.property(views, views, (base, view) => {
      expect(applyPayload(applyPayload(EMPTY_VIEW, travel(EMPTY_VIEW, base)), travel(base, view))).toEqual(view);
    });
    fc.assert(property, { seed: 1 });
  });

  it('splits a cut into messages that Service Bus takes', async () => {
    const parts = toParts({ epoch: 2 ** 31, sequence: 2 ** 31, takenAt: T0 }, 'A'.repeat(600_000));
    const broker = new Broker({ clock: new VirtualClock(T0) });
    const sender = { cluster: 'c'.repeat(63), now: T0, random: seededRandom(1) };
    await broker.send(parts.map((data) => toMessage({ type: 'cut.part', data }, sender)));
    expect([broker.counts.sent, parts.map(({ payload }) => payload).join('').length]).toEqual([3, 600_000]);
  });
});

describe('Cuts', () => {
  it('moves the head only when a cut is whole', async () => {
    const { cuts, accept, cold } = setUp();
    const [first, second, third] = cut({ sequence: 1, total: 3 });
    expect(await accept(third, first, first)).toEqual(['partial', 'partial', 'partial']);
    expect(await cuts.latest()).toBeUndefined();
    expect(await accept(second, second, first)).toEqual(['advanced', 'advanced', 'stale']);
    expect(await accept(cut({ sequence: 2, base: 1, total: 2 }))).toEqual(['partial', 'advanced']);
    expect(await cold().latest()).toEqual(viewAt(2));
    expect(await cuts.head()).toEqual({ epoch: 5, sequence: 2, base: 1, takenAt: T0 + 2 });
  });

  it('passes over lost deltas, and keeps the objects that did not change', async () => {
    const { cuts, accept } = setUp();
    await accept(cut({ sequence: 1 }));
    const before = await cuts.latest();
    expect(await accept(cut({ sequence: 4, base: 1 }), cut({ sequence: 3, base: 1 }))).toEqual(['advanced', 'stale']);
    const after = await cuts.latest();
    expect(after).toEqual(viewAt(4));
    expect(after.nodes[1]).toBe(before.nodes[1]);
    expect(after.pools).toBe(before.pools);
    expect(await cuts.latest()).toBe(after);
  });

  it('reports a gap when the base is not stored, and recovers with a snapshot', async () => {
    const { accept } = setUp();
    const answers = await accept(
      cut({ sequence: 2, base: 1 }),
      cut({ sequence: 3 }),
      cut({ sequence: 5, base: 4 }),
      cut({ sequence: 4, base: 3, epoch: 6 }),
      cut({ sequence: 1, epoch: 6 }),
    );
    expect(answers).toEqual(['gap', 'advanced', 'gap', 'gap', 'advanced']);
  });

  it("reports a gap when the head's own snapshot has been removed", async () => {
    const { accept, store, cold } = setUp();
    await accept(cut({ sequence: 1 }));
    for (const { id } of await store.list('cuts', 'cut-part')) await store.delete('cuts', id);
    expect(await cold().latest()).toBeUndefined();
    expect(await cold().accept(cut({ sequence: 2, base: 1 })[0])).toBe('gap');
  });

  it("keeps the head's base for good, and nothing older", async () => {
    const { accept, clock, store, cold } = setUp();
    await accept(cut({ sequence: 1, total: 2 }), cut({ sequence: 2, total: 2 })[0], cut({ sequence: 3 }));
    await accept(cut({ sequence: 4, base: 3, total: 2 }));
    await clock.advance(7 * DAY);
    expect(await cold().latest()).toEqual(viewAt(4));
    const live = (await store.list('cuts', 'cut-part')).filter(({ expiresAt }) => !(expiresAt <= clock.now()));
    expect(live.map(({ value }) => value.sequence)).toEqual([3]);
    expect(await accept(cut({ sequence: 1, total: 2 }))).toEqual(['stale', 'stale']);
  });

  it.each([1, 5])('follows a forwarder whose numbering starts again at epoch %i', async (epoch) => {
    const { accept, clock, cold } = setUp();
    await accept(cut({ sequence: 7 }));
    await clock.advance(2 * MINUTE);
    const takenAt = clock.now();
    const answers = await accept(cut({ sequence: 1, epoch, takenAt }), cut({ sequence: 2, base: 1, epoch, takenAt }));
    expect([...answers, ...(await accept(cut({ sequence: 7 })))]).toEqual(['advanced', 'advanced', 'stale']);
    expect(await cold().latest()).toEqual(viewAt(2, takenAt));
  });

  it('is not held up by a forwarder whose clock was far ahead', async () => {
    const { accept } = setUp();
    await accept(cut({ sequence: 1, takenAt: T0 + HOUR }));
    expect(await accept(cut({ sequence: 1, epoch: 6 }))).toEqual(['advanced']);
  });

  it('ends at the newest snapshot, never moving back, whatever the order and with two callers at once', async () => {
    const parts = [1, 4, 7].flatMap((base) => [
      ...cut({ sequence: base, total: 3 }),
      ...(base < 7 ? cut({ sequence: base + 1, base, total: 2 }) : []),
    ]);
    const order = fc.shuffledSubarray(parts, { minLength: parts.length });
    const property = fc.asyncProperty(order, order, async (first, second) => {
      const { cold } = setUp();
      const deliver = async (messages) => {
        const cuts = cold();
        let seen = 0;
        for (const part of messages) {
          await cuts.accept(part);
          const takenAt = (await cuts.latest())?.takenAt ?? 0;
          expect(takenAt).toBeGreaterThanOrEqual(seen);
          seen = takenAt;
        }
      };
      await Promise.all([deliver(first), deliver(second)]);
      expect(await cold().latest()).toEqual(viewAt(7));
    });
    await fc.assert(property, { seed: 1 });
  });

  it.each([
    ['incorrect header check', () => ({ payload: 'bm90IGd6aXA=' })],
    ['takenAt', () => ({ payload: packed({ formatVersion: 1 }) })],
    ['later release', () => ({ payload: packed({ formatVersion: 2 }) })],
    ['over 128 MiB when decompressed', () => ({ payload: packed(' '.repeat(MAX_DECOMPRESSED_BYTES + 1)) })],
    ['the limit is 4', () => ({ total: 1e9 })],
    ['no part 1', () => ({ index: 1 })],
  ])('refuses a bad cut with "%s", and leaves the head', async (cause, damage) => {
    const { accept, cuts } = setUp();
    await accept(cut({ sequence: 1 }));
    const refusal = { name: 'LastingError', message: expect.stringContaining(cause) };
    await expect(cuts.accept({ ...cut({ sequence: 2, base: 1 })[0], ...damage() })).rejects.toMatchObject(refusal);
    expect(await cuts.latest()).toEqual(viewAt(1));
  });

  it.each([
    ['cut-part', (value) => ({ ...value, payload: value.payload.slice(8) })],
    ['cut-head', (value) => ({ ...value, delta: packed({ formatVersion: 1 }) })],
  ])('takes a stored %s whose payload is corrupt for lost, says so once, and recovers', async (kind, damage) => {
    const { accept, store, clock } = setUp();
    await accept(cut({ sequence: 1 }), cut({ sequence: 2, base: 1 }));
    const [{ etag: _, ...item }] = await store.list('cuts', kind);
    await store.upsert('cuts', { ...item, value: damage(item.value) });
    const told = [];
    const cuts = new Cuts({ store, clock, onDamaged: async (problem) => void told.push(problem) });
    expect([await cuts.latest(), await cuts.latest()]).toEqual([undefined, undefined]);
    expect(await cuts.accept(cut({ sequence: 3, base: 1 })[0])).toBe(kind === 'cut-part' ? 'gap' : 'advanced');
    expect(told).toEqual([expect.stringContaining('Bad cut')]);
    await cuts.accept(cut({ sequence: 4 })[0]);
    expect(await cuts.latest()).toEqual(viewAt(4));
  });
});
