import { z } from 'zod';
import type { TopologySpread } from '../api/core/affinity.ts';
import { LastingError, retryOnConflict } from '../base/errors.ts';
import { HOUR, SECOND } from '../base/time.ts';
import type { ClusterView } from '../domain/model/cluster-view.ts';
import { withDefaultSpread } from '../domain/view/default-spread.ts';
import { decodeCut, MAX_DELTA_PARTS, MAX_SNAPSHOT_PARTS, malformedCut, PART_LENGTH } from '../events/cut-codec.ts';
import { applyPayload, EMPTY_VIEW } from '../events/cut-delta.ts';
import { type CutPart, cutPartSchema } from '../events/cut-part.ts';
import { Collection, type ItemKind, type StateAccess } from './collection.ts';

/** `gap`: the delta's snapshot is not stored, so ask for a new one. */
export type Acceptance = 'advanced' | 'partial' | 'stale' | 'gap';

const positionSchema = z.object({ epoch: z.int(), sequence: z.int(), takenAt: z.number() });
type Position = z.infer<typeof positionSchema>;

const snapshotRefSchema = positionSchema.extend({ total: z.int() });
type SnapshotRef = z.infer<typeof snapshotRefSchema>;

const headSchema = positionSchema.extend({
  snapshot: snapshotRefSchema,
  /** The whole encoded delta. Absent when the head is the snapshot itself. */
  delta: z.string().optional(),
  /** The index of the part that made the cut whole. */
  completedBy: z.int(),
});
type Head = z.infer<typeof headSchema>;

export interface CutHead extends Position {
  /** The sequence of its snapshot. */
  base: number;
}

const HEAD: ItemKind<Head> = { container: 'cuts', kind: 'cut-head', formatVersion: 1, schema: headSchema };
const HEAD_KEY = 'head';

const storedPartSchema = cutPartSchema.extend({ storedAt: z.number() });
type StoredPart = z.infer<typeof storedPartSchema>;

/** A snapshot's parts never expire, since an idle cluster sends no other. The next snapshot removes them. */
const PART: ItemKind<StoredPart> = {
  container: 'cuts',
  kind: 'cut-part',
  formatVersion: 1,
  schema: storedPartSchema,
  group: (part) => (part.base === undefined ? 'snapshot' : 'delta'),
  expiresAt: (part) => (part.base === undefined ? undefined : part.storedAt + HOUR),
};

/** Longer than the forwarder's heartbeat, and than the difference between two sound clocks. */
const DECISIVE_AGE = 90 * SECOND;

type CutId = Pick<CutPart, 'epoch' | 'sequence' | 'takenAt'>;

function isSameCut(a: CutId, b: CutId): boolean {
  const timesAgree = a.takenAt === undefined || b.takenAt === undefined || a.takenAt === b.takenAt;
  return a.epoch === b.epoch && a.sequence === b.sequence && timesAgree;
}

/** By epoch and sequence, unless the times show that the numbering has started again. */
function isAhead(cut: CutId, head: Position, now: number): boolean {
  const lead = (cut.takenAt ?? head.takenAt) - head.takenAt;
  const headIsFromTheFuture = head.takenAt > now + DECISIVE_AGE;
  if (Math.abs(lead) > DECISIVE_AGE && !headIsFromTheFuture) return lead > 0;
  return cut.epoch === head.epoch ? cut.sequence > head.sequence : cut.epoch > head.epoch;
}

function partKey({ epoch, sequence }: CutId, index: number): string {
  return `${epoch}-${sequence}-${index}`;
}

function checkLimits({ base, sequence, index, total, payload }: CutPart): void {
  const limit = base === undefined ? MAX_SNAPSHOT_PARTS : MAX_DELTA_PARTS;
  if (total > limit) throw malformedCut(`it has ${total} parts, and the limit is ${limit}`);
  if (index >= total) throw malformedCut(`it has no part ${index}, since it has ${total} in all`);
  if (payload.length > PART_LENGTH) throw malformedCut(`a part is over ${PART_LENGTH} characters`);
  if (base !== undefined && base >= sequence) throw malformedCut('its base is not an earlier cut');
}

/** The cuts that the forwarder has sent. One head item names the newest that is whole. */
export class Cuts {
  readonly #access: StateAccess;
  readonly #defaultSpread: readonly TopologySpread[];
  readonly #heads: Collection<Head>;
  readonly #parts: Collection<StoredPart>;
  #snapshot: { id: CutId; view: ClusterView } | undefined;
  #latest: { id: CutId; view: ClusterView } | undefined;

  #lastCorrupt: string | undefined;

  /** Every view that it gives has the scheduler's `defaultSpread` applied. */
  constructor(access: StateAccess, defaultSpread: readonly TopologySpread[] = []) {
    this.#defaultSpread = defaultSpread;
    this.#access = access;
    this.#heads = new Collection(access, HEAD);
    this.#parts = new Collection(access, PART);
  }

  /** Throws LastingError for a cut that cannot be read, and leaves the head where it was. */
  async accept(part: CutPart): Promise<Acceptance> {
    checkLimits(part);
    return retryOnConflict(async () => {
      const current = await this.#heads.get(HEAD_KEY);
      const head = current?.value;
      // The first delivery may have moved the head and then failed, before anything was planned.
      if (head && isSameCut(part, head)) return part.index === head.completedBy ? 'advanced' : 'stale';
      if (head && !isAhead(part, head, this.#access.clock.now())) return 'stale';
      const next = part.base === undefined ? await this.#takeSnapshot(part) : await this.#takeDelta(part, head);
      if (typeof next === 'string') return next;
      await (current ? this.#heads.replace(current, next) : this.#heads.create(HEAD_KEY, next));
      if (part.base === undefined) await this.#removeSnapshotsBefore(next);
      return 'advanced';
    });
  }

  async head(): Promise<CutHead | undefined> {
    const head = (await this.#heads.get(HEAD_KEY))?.value;
    return head && { epoch: head.epoch, sequence: head.sequence, takenAt: head.takenAt, base: head.snapshot.sequence };
  }

  /** Shared between callers, so it must not be changed. Undefined until a snapshot is stored. */
  async latest(): Promise<ClusterView | undefined> {
    let missing: Head | undefined;
    for (;;) {
      const head = (await this.#heads.get(HEAD_KEY))?.value;
      if (!head || (missing && isSameCut(head, missing))) return undefined;
      if (this.#latest && isSameCut(this.#latest.id, head)) return this.#latest.view;
      const base = await this.#loadSnapshot(head.snapshot);
      const view = base && head.delta !== undefined ? await this.#applyStored(base, head.delta) : base;
      if (view) return this.#remember(head, view);
      // A newer snapshot may have removed this one since the head was read.
      missing = head;
    }
  }

  async #takeSnapshot(part: CutPart): Promise<Head | 'partial'> {
    await this.#store(part);
    const encoded = await this.#join(part, part);
    if (encoded === undefined) return 'partial';
    const view = applyPayload(EMPTY_VIEW, decodeCut(encoded));
    const id = { epoch: part.epoch, sequence: part.sequence, takenAt: view.takenAt };
    this.#snapshot = { id, view };
    return { ...id, snapshot: { ...id, total: part.total }, completedBy: part.index };
  }

  async #takeDelta(part: CutPart, head: Head | undefined): Promise<Head | 'partial' | 'gap'> {
    if (head?.epoch !== part.epoch || head.snapshot.sequence !== part.base) return 'gap';
    const base = await this.#loadSnapshot(head.snapshot);
    if (!base) return 'gap';
    if (part.total > 1) await this.#store(part);
    const delta = await this.#join(part, part);
    if (delta === undefined) return 'partial';
    const view = applyPayload(base, decodeCut(delta));
    const id = { epoch: part.epoch, sequence: part.sequence, takenAt: view.takenAt };
    this.#remember(id, view);
    return { ...id, snapshot: head.snapshot, delta, completedBy: part.index };
  }

  #store(part: CutPart): Promise<void> {
    return this.#parts.put(partKey(part, part.index), { ...part, storedAt: this.#access.clock.now() });
  }

  /** Reads from the end, so that parts which come in order cost one small read each until the last. */
  async #join(cut: CutId & { total: number }, inHand?: CutPart): Promise<string | undefined> {
    const payloads: string[] = [];
    for (let index = cut.total - 1; index >= 0; index--) {
      const part = index === inHand?.index ? inHand : (await this.#parts.get(partKey(cut, index)))?.value;
      if (!part || !isSameCut(part, cut)) return undefined;
      payloads.unshift(part.payload);
    }
    return payloads.join('');
  }

  async #loadSnapshot(snapshot: SnapshotRef): Promise<ClusterView | undefined> {
    if (this.#snapshot && isSameCut(this.#snapshot.id, snapshot)) return this.#snapshot.view;
    const encoded = await this.#join(snapshot);
    const view = encoded === undefined ? undefined : await this.#applyStored(EMPTY_VIEW, encoded);
    if (view) this.#snapshot = { id: snapshot, view };
    return view;
  }

  /** A payload that has been damaged in the store counts as lost, which makes its readers ask for a snapshot. */
  async #applyStored(base: ClusterView, encoded: string): Promise<ClusterView | undefined> {
    if (encoded === this.#lastCorrupt) return undefined;
    try {
      return applyPayload(base, decodeCut(encoded));
    } catch (error) {
      const { onDamaged } = this.#access;
      if (!onDamaged || !(error instanceof LastingError) || error.code !== 'MalformedMessage') throw error;
      this.#lastCorrupt = encoded;
      await onDamaged(`The stored view of the cluster: ${error.message}`);
      return undefined;
    }
  }

  #remember(id: CutId, view: ClusterView): ClusterView {
    this.#latest = { id, view: withDefaultSpread(view, this.#defaultSpread) };
    return this.#latest.view;
  }

  async #removeSnapshotsBefore(head: Head): Promise<void> {
    const stored = await this.#parts.list('snapshot');
    // Another caller may have moved the head since, and its snapshot must stay.
    const inUse = (await this.#heads.get(HEAD_KEY))?.value.snapshot ?? head;
    const now = this.#access.clock.now();
    for (const { key, value } of stored) {
      if (!isSameCut(value, inUse) && !isAhead(value, inUse, now)) await this.#parts.delete(key);
    }
  }
}
