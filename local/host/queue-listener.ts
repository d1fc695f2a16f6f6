import type { Clock } from '../../shared/base/clock.ts';
import type { Lock, Queue, Received } from '../service-bus/queue.ts';
import { hostSettings } from './host-settings.ts';

/** A session as the host keeps it between messages. */
interface Tenure {
  /** The host counts its renewals from when it accepted the session, not from each message. */
  renewedThrough: number;
  endsAt: number;
}

/** Feeds one function from its subscription, with the concurrency that host.json sets. */
export class QueueListener {
  readonly #queue: Queue;
  readonly #clock: Clock;
  /** Resolves to whether the message is to be completed. It never rejects. */
  readonly #handle: (received: Received) => Promise<boolean>;
  readonly #slots: number;
  /** Sessions that are held while the namespace has no credit for their next message. */
  readonly #starved: Lock[] = [];
  readonly #tenures = new Map<string | undefined, Tenure>();
  #unsubscribe: (() => void) | undefined;
  #taken = 0;

  constructor(queue: Queue, clock: Clock, handle: (received: Received) => Promise<boolean>) {
    this.#queue = queue;
    this.#clock = clock;
    this.#handle = handle;
    this.#slots = queue.requiresSession ? hostSettings.maxConcurrentSessions : hostSettings.maxConcurrentCalls;
  }

  start(): void {
    this.#unsubscribe = this.#queue.onAvailable(() => this.#fill());
    queueMicrotask(() => this.#fill());
  }

  stop(): void {
    this.#unsubscribe?.();
    this.#unsubscribe = undefined;
    for (const session of this.#starved.splice(0)) this.#queue.release(session);
  }

  /** An instance that is scaled in receives no more, but goes on renewing its sessions. Another takes its place. */
  replaceInstance(): void {
    for (const [sessionId, { renewedThrough, endsAt }] of this.#tenures) {
      const kept = this.#clock.now() < endsAt && this.#queue.acceptSession(sessionId);
      if (kept) this.#queue.renew(kept, renewedThrough);
    }
    this.#tenures.clear();
  }

  #fill(): void {
    while (this.#unsubscribe && this.#taken < this.#slots) {
      const received = this.#queue.requiresSession ? this.#receiveFromSession() : this.#queue.receive();
      if (!received) return;
      this.#taken++;
      void this.#process(received);
    }
  }

  #receiveFromSession(): Received | undefined {
    const held = this.#starved.pop();
    const session = held?.isHeld ? held : this.#acceptSession();
    const received = session && this.#queue.receive(session);
    if (session && !received) this.#starved.push(session);
    return received;
  }

  #acceptSession(): Lock | undefined {
    const session = this.#queue.acceptSession();
    if (!session) return undefined;
    const now = this.#clock.now();
    let tenure = this.#tenures.get(session.sessionId);
    if (!tenure || now >= tenure.endsAt) tenure = { renewedThrough: now + hostSettings.maxLockRenewalMs, endsAt: now };
    this.#tenures.set(session.sessionId, tenure);
    this.#queue.renew(session, tenure.renewedThrough);
    return session;
  }

  async #process(received: Received): Promise<void> {
    if (await this.#handle(received)) this.#queue.complete(received);
    else this.#queue.abandon(received);
    const tenure = this.#tenures.get(received.lock.sessionId);
    if (tenure) tenure.endsAt = Math.min(this.#clock.now() + hostSettings.sessionIdleTimeoutMs, tenure.renewedThrough);
    // The real host keeps the lock while it idles. Taking it afresh gives the same order, and needs no timer.
    this.#queue.release(received.lock);
    this.#taken--;
    this.#fill();
  }
}
