import type { Lock, Queue, Received } from '../service-bus/queue.ts';
import { hostSettings } from './host-settings.ts';

/** Feeds one function from its subscription, with the concurrency that host.json sets. */
export class QueueListener {
  readonly #queue: Queue;
  /** Resolves to whether the message is to be completed. It never rejects. */
  readonly #handle: (received: Received) => Promise<boolean>;
  readonly #slots: number;
  /** Sessions that are held while the namespace has no credit for their next message. */
  readonly #starved: Lock[] = [];
  #unsubscribe: (() => void) | undefined;
  #taken = 0;

  constructor(queue: Queue, handle: (received: Received) => Promise<boolean>) {
    this.#queue = queue;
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
    const session = held?.isHeld ? held : this.#queue.acceptSession();
    const received = session && this.#queue.receive(session);
    if (session && !received) this.#starved.push(session);
    return received;
  }

  async #process(received: Received): Promise<void> {
    if (await this.#handle(received)) this.#queue.complete(received);
    else this.#queue.abandon(received);
    // The real host keeps a session and renews its lock. Taking it afresh gives the same order, one message at a time.
    this.#queue.release(received.lock);
    this.#taken--;
    this.#fill();
  }
}
