import type { Clock } from '../../shared/base/clock.ts';
import type { RawMessage } from '../../shared/ports/bus.ts';
import type { Agenda } from '../agenda.ts';
import { TimerHeap } from '../timer-heap.ts';
import type { Credits } from './credits.ts';

/** One subscription's copy of a message. */
export interface QueuedMessage extends RawMessage {
  sequenceNumber: number;
  enqueuedAt: number;
  /** How many times it has been handed out. */
  deliveryCount: number;
  deadLetterReason?: string;
  deadLetterDescription?: string;
}

/** Whoever holds a message or a session. Once it is lost or released, it settles nothing. */
export interface Lock {
  until: number;
  isHeld: boolean;
  readonly sessionId: string | undefined;
  readonly messages: Set<QueuedMessage>;
  cancelExpiry?: () => void;
}

export interface Received {
  message: QueuedMessage;
  lock: Lock;
}

export interface QueueSettings {
  clock: Clock;
  agenda: Agenda;
  credits: Credits;
  lockMs: number;
  sessions: boolean;
  /** Absent on a dead-letter queue, which delivers without end. */
  overflow?: { maxDeliveryCount: number; queue: Queue };
  loseLockAfter?(message: QueuedMessage): number | undefined;
}

/** A subscription or its dead-letter queue, read in peek-lock mode. */
export class Queue {
  readonly #settings: QueueSettings;
  readonly #all = new Set<QueuedMessage>();
  /** Unlocked messages by sequence number, for each session. Without sessions there is one lane. */
  readonly #lanes = new Map<string | undefined, TimerHeap<QueuedMessage>>();
  readonly #lockedSessions = new Set<string | undefined>();
  readonly #listeners = new Set<() => void>();
  #awaitsCredits = false;

  constructor(settings: QueueSettings) {
    this.#settings = settings;
  }

  get requiresSession(): boolean {
    return this.#settings.sessions;
  }

  /** Locked messages count. */
  get depth(): number {
    return this.#all.size;
  }

  /** Calls back, never from inside another call, when there may be something to receive. */
  onAvailable(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  add(message: QueuedMessage): void {
    this.#all.add(message);
    if (this.requiresSession && message.sessionId === undefined) {
      this.#moveToDeadLetters(message, 'Session id is null.', 'A session-enabled entity needs a session id.');
    } else this.#offer(message);
  }

  peek(fromSequenceNumber = 0, count = Number.POSITIVE_INFINITY): QueuedMessage[] {
    return [...this.#all]
      .filter((message) => message.sequenceNumber >= fromSequenceNumber)
      .sort((a, b) => a.sequenceNumber - b.sequenceNumber)
      .slice(0, count);
  }

  /** Locks the named session, or else any that has messages and no holder. */
  acceptSession(wanted?: string): Lock | undefined {
    const sessionId = wanted ?? [...this.#lanes.keys()].find((id) => !this.#lockedSessions.has(id));
    if (sessionId === undefined || this.#lockedSessions.has(sessionId)) return undefined;
    this.#lockedSessions.add(sessionId);
    return this.#newLock(sessionId);
  }

  hasWaiting(session?: Lock): boolean {
    return this.#lanes.has(session?.sessionId);
  }

  /** Undefined when there is no message, or no credit for it just now. */
  receive(session?: Lock): Received | undefined {
    const lane = this.#lanes.get(session?.sessionId);
    if (!lane?.first || session?.isHeld === false || !this.#takeCredit()) return undefined;
    const message = lane.first.value;
    lane.remove(lane.first);
    if (lane.size === 0) this.#lanes.delete(session?.sessionId);
    message.deliveryCount++;
    const lock = session ?? this.#newLock(undefined);
    lock.messages.add(message);
    this.#injectLockLoss(message, lock);
    return { message, lock };
  }

  /** Each way to settle returns false when the lock was lost. */
  complete(received: Received): boolean {
    return this.#unlock(received) && this.#all.delete(received.message);
  }

  abandon(received: Received): boolean {
    if (!this.#unlock(received)) return false;
    this.#putBack(received.message);
    return true;
  }

  deadLetter(received: Received, reason?: string, description?: string): boolean {
    if (!this.#unlock(received)) return false;
    this.#moveToDeadLetters(received.message, reason, description);
    return true;
  }

  /** With `through`, as if it were renewed again and again until then. */
  renew(lock: Lock, through = 0): boolean {
    if (!lock.isHeld) return false;
    const { agenda, clock, lockMs } = this.#settings;
    const cancelEarlier = lock.cancelExpiry;
    lock.until = Math.max(clock.now(), through) + lockMs;
    lock.cancelExpiry = agenda.at(lock.until, () => this.release(lock));
    cancelEarlier?.();
    return true;
  }

  /** Ends a lock, as its expiry or a dropped connection does. What it still held is delivered again. */
  release(lock: Lock): void {
    if (!lock.isHeld) return;
    lock.isHeld = false;
    lock.cancelExpiry?.();
    for (const message of lock.messages) this.#putBack(message);
    lock.messages.clear();
    if (this.#lockedSessions.delete(lock.sessionId) && this.hasWaiting(lock)) this.#notify();
  }

  #newLock(sessionId: string | undefined): Lock {
    const lock: Lock = { until: 0, isHeld: true, sessionId, messages: new Set() };
    this.renew(lock);
    return lock;
  }

  #unlock({ message, lock }: Received): boolean {
    if (!lock.messages.delete(message)) return false;
    if (lock.sessionId === undefined) this.release(lock);
    return true;
  }

  #injectLockLoss(message: QueuedMessage, lock: Lock): void {
    const { agenda, clock, loseLockAfter } = this.#settings;
    const after = loseLockAfter?.(message);
    if (after === undefined) return;
    const lose = (): void => {
      if (lock.messages.has(message)) this.release(lock);
    };
    // A handler on in-memory stand-ins may finish without any time passing.
    if (after <= 0) queueMicrotask(lose);
    else agenda.at(clock.now() + after, lose);
  }

  #takeCredit(): boolean {
    const { agenda, credits } = this.#settings;
    if (credits.take(1)) return true;
    if (this.#awaitsCredits) return false;
    this.#awaitsCredits = true;
    agenda.at(credits.refillAt, () => {
      this.#awaitsCredits = false;
      this.#notify();
    });
    return false;
  }

  #putBack(message: QueuedMessage): void {
    const limit = this.#settings.overflow?.maxDeliveryCount ?? Number.POSITIVE_INFINITY;
    if (message.deliveryCount < limit) this.#offer(message);
    else {
      const description = `Message could not be consumed after ${limit} delivery attempts.`;
      this.#moveToDeadLetters(message, 'MaxDeliveryCountExceeded', description);
    }
  }

  #moveToDeadLetters(message: QueuedMessage, deadLetterReason?: string, deadLetterDescription?: string): void {
    this.#all.delete(message);
    (this.#settings.overflow?.queue ?? this).add({ ...message, deadLetterReason, deadLetterDescription });
  }

  #offer(message: QueuedMessage): void {
    const key = this.requiresSession ? message.sessionId : undefined;
    const lane = this.#lanes.get(key) ?? new TimerHeap();
    this.#lanes.set(key, lane);
    lane.add(message.sequenceNumber, message);
    this.#notify();
  }

  #notify(): void {
    for (const listener of this.#listeners) queueMicrotask(listener);
  }
}
