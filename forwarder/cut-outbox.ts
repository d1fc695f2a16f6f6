import { MINUTE, SECOND } from '../shared/base/time.ts';
import type { ClusterView } from '../shared/domain/model/cluster-view.ts';
import type { Change } from '../shared/domain/view/view-builder.ts';
import { encodeCut, MAX_DELTA_PARTS, MAX_SNAPSHOT_PARTS, PART_LENGTH, toParts } from '../shared/events/cut-codec.ts';
import { diffViews, EMPTY_VIEW, holdsChanges } from '../shared/events/cut-delta.ts';
import { withinAllowances } from './allowances.ts';
import type { ForwarderContext, Send } from './context.ts';
import { Outbox } from './outbox.ts';

const HEARTBEAT = MINUTE;
const PENDING_REPEAT = 30 * SECOND;
const SNAPSHOT_INTERVAL = 10 * MINUTE;
/** A delta gives way to a snapshot at this share of its size, unless it is too small to matter. */
const DELTA_SHARE = 0.5;
const SMALL_DELTA = 16 * 1024;
/** A message costs about 12 Service Bus credits, so cuts never take more than about 24 a second. */
const PAUSE_PER_PART = SECOND / 2;
/** So many batches in a row may close early. While changes keep coming, the rest stay open for the longest window. */
const QUICK_BATCHES = 5;
/** Below this share of the allowances, what overfills a cut is not theirs to bound. */
const LEAST_SHARE = 1 / 16;

interface Snapshot {
  sequence: number;
  view: ClusterView;
  /** Of the allowances, which its deltas keep to as well. */
  share: number;
  length: number;
  sentAt: number;
  /** The messages that its deltas have taken beyond one each. */
  extraParts: number;
}

export interface CutSource {
  epoch: number;
  /** Undefined while a list is under way. */
  view(): ClusterView | undefined;
  send: Send;
}

/** Text that does not compress can overfill a cut within the allowances, which then shrink. */
function snapshotOf(whole: ClusterView): Pick<Snapshot, 'view' | 'share'> & { encoded: string } {
  for (let share = 1; share >= LEAST_SHARE; share /= 2) {
    const view = withinAllowances(whole, share);
    const encoded = encodeCut(diffViews(EMPTY_VIEW, view));
    if (encoded.length <= MAX_SNAPSHOT_PARTS * PART_LENGTH) return { view, share, encoded };
  }
  throw new Error(`The cut has more than ${MAX_SNAPSHOT_PARTS} parts`);
}

/** Decides when a cut is sent, and whether as a snapshot or a delta. */
export class CutOutbox extends Outbox {
  readonly #source: CutSource;
  #sequence = 0;
  #snapshot: Snapshot | undefined;
  #isSnapshotWanted = true;
  #last: { view: ClusterView; sentAt: number; repeatAfter: number; pause: number } | undefined;
  #urgent: { first: number; last: number } | undefined;
  #routineSince: number | undefined;
  /** Each cut moves it on by the longest window. */
  #nextQuickBatchAt = 0;
  readonly #window: { idle: number; longest: number };

  constructor(context: ForwarderContext, source: CutSource) {
    super(context);
    this.#source = source;
    this.#window = {
      idle: context.settings.batchIdleMs ?? SECOND,
      longest: context.settings.batchMaxMs ?? 10 * SECOND,
    };
  }

  note(change: Change): void {
    if (change === 'none') return;
    const now = this.context.clock.now();
    if (change === 'urgent') this.#urgent = { first: this.#urgent?.first ?? now, last: now };
    else this.#routineSince ??= now;
    this.reschedule();
  }

  wantSnapshot(): void {
    this.#isSnapshotWanted = true;
    this.reschedule();
  }

  protected override get hasNews(): boolean {
    return this.#isSnapshotWanted || this.#urgent !== undefined || this.#routineSince !== undefined;
  }

  /** Ordinary turnover neither holds a batch of pending pods open nor cuts it short. */
  protected override dueAt(): number {
    if (!this.#last) return 0;
    const { idle, longest } = this.#window;
    const { sentAt, repeatAfter, pause } = this.#last;
    const batchCloses = this.#urgent
      ? Math.min(Math.max(this.#urgent.last + idle, this.#nextQuickBatchAt), this.#urgent.first + longest)
      : Math.min((this.#routineSince ?? Number.POSITIVE_INFINITY) + longest, sentAt + repeatAfter);
    return Math.max(sentAt + pause, this.#isSnapshotWanted ? 0 : batchCloses);
  }

  protected override async send(): Promise<void> {
    const { clock, log } = this.context;
    // During a list the last whole view is sent again, with its old time.
    const view = this.#source.view() ?? this.#last?.view;
    if (!view) throw new Error('The cluster is being listed again');
    const delta = this.#isSnapshotWanted ? undefined : this.#deltaFor(view);
    const sent = delta ?? snapshotOf(view);
    const { encoded } = sent;
    const cut = { epoch: this.#source.epoch, sequence: ++this.#sequence, base: delta?.base, takenAt: view.takenAt };
    const parts = toParts(cut, encoded);
    const sentAt = clock.now();
    this.#urgent = undefined;
    this.#routineSince = undefined;
    this.#isSnapshotWanted = false;
    try {
      await this.#source.send(parts.map((data) => ({ type: 'cut.part', data })));
    } catch (error) {
      // The send may have taken effect, so after a snapshot no delta may name the one before it.
      this.#isSnapshotWanted ||= !delta;
      this.#urgent = { first: 0, last: 0 };
      throw error;
    }
    if ('view' in sent) {
      const { sequence } = cut;
      this.#snapshot = { sequence, view: sent.view, share: sent.share, length: encoded.length, sentAt, extraParts: 0 };
    } else if (this.#snapshot) this.#snapshot.extraParts += parts.length - 1;
    const { longest } = this.#window;
    const saved = Math.max(this.#nextQuickBatchAt, sentAt - (QUICK_BATCHES - 1) * longest);
    this.#nextQuickBatchAt = Math.min(saved, sentAt) + longest;
    const hasDemand = Object.keys(view.pending).some((id) => !view.shapes[id]?.blocked);
    const repeatAfter = hasDemand ? PENDING_REPEAT : HEARTBEAT;
    this.#last = { view, sentAt, repeatAfter, pause: parts.length * PAUSE_PER_PART };
    log.debug({ ...cut, parts: parts.length, length: encoded.length }, 'Sent a cut');
  }

  /** Undefined when a snapshot is the better thing to send. */
  #deltaFor(view: ClusterView): { base: number; encoded: string } | undefined {
    const snapshot = this.#snapshot;
    if (!snapshot) return undefined;
    const payload = diffViews(snapshot.view, withinAllowances(view, snapshot.share));
    if (holdsChanges(payload) && this.context.clock.now() - snapshot.sentAt >= SNAPSHOT_INTERVAL) return undefined;
    const encoded = encodeCut(payload);
    // A heartbeat is one message. So is any delta, once long ones have cost half of what a new snapshot would.
    const maySpan = this.hasNews && snapshot.extraParts * PART_LENGTH < snapshot.length * DELTA_SHARE;
    const room = (maySpan ? MAX_DELTA_PARTS : 1) * PART_LENGTH;
    const limit = Math.min(room, Math.max(SMALL_DELTA, snapshot.length * DELTA_SHARE));
    return encoded.length > limit ? undefined : { base: snapshot.sequence, encoded };
  }
}
