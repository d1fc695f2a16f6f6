import { randomBytes } from 'node:crypto';
import rhea, { type Delivery, type EventContext, type Sender } from 'rhea';
import type { Lock, Queue, Received } from '../../../local/service-bus/queue.ts';
import { LastingError } from '../../../shared/base/errors.ts';
import { MINUTE } from '../../../shared/base/time.ts';
import { lockLost, toAmqp, toAmqpError, toTicks } from './amqp-messages.ts';

const SESSION_FILTER = 'com.microsoft:session-filter';

/** What rhea has, and its types leave out. */
type SenderInternals = Sender & {
  credit: number;
  state: { open_requests: number };
  local: { attach: { properties?: object } };
  session: { outgoing: { next_delivery_id: number; next_pending_delivery: number; available(): number } };
  connection: { _register(): void };
};
const outcomes = rhea.message as unknown as Record<
  'accepted' | 'rejected',
  (fields?: object) => { described(): unknown }
>;

/** rhea gives two neighbouring deliveries that are settled in one tick the outcome of the first, so each gets a tick. */
export function settleAlone(delivery: Delivery, error?: unknown): void {
  const outcome = error ? outcomes.rejected({ error: toAmqpError(error) }) : outcomes.accepted();
  setImmediate(() => {
    delivery.update(true, outcome.described());
    // The peer never answers a settlement, and rhea would keep the delivery until its buffer filled.
    Object.assign(delivery, { remote_settled: true });
  });
}

/** A client's receiver link on one queue. */
export class Consumer {
  readonly queue: Queue;
  session: Lock | undefined;
  /** By delivery tag, in hex. */
  readonly unsettled = new Map<string, Received>();
  readonly #link: SenderInternals;
  readonly #unsubscribe: () => void;
  #sessionWait: NodeJS.Timeout | undefined;

  constructor(link: Sender, queue: Queue) {
    this.#link = link as SenderInternals;
    this.queue = queue;
    if (SESSION_FILTER in (link.source.filter ?? {}) !== queue.requiresSession) {
      throw new Error(`The entity ${queue.requiresSession ? 'requires' : 'does not have'} sessions.`);
    }
    this.#unsubscribe = queue.onAvailable(() => this.#pump());
    link.on('sender_flow', () => this.#pump());
    link.on('sendable', () => this.#pump());
    link.on('sender_draining', () => link.set_drained(true));
    link.on('accepted', (context) => this.#settle(context, (received) => queue.complete(received)));
    link.on('modified', (context) => this.#settle(context, (received) => queue.abandon(received)));
    link.on('released', (context) => this.#settle(context, (received) => queue.abandon(received)));
    link.on('rejected', (context) => {
      const info = context.delivery?.remote_state?.error?.info ?? {};
      this.#settle(context, (one) => queue.deadLetter(one, info.DeadLetterReason, info.DeadLetterErrorDescription));
    });
    if (queue.requiresSession) this.#awaitSession();
    else link.set_source({ address: link.source.address });
  }

  /** Its locks go with it. */
  close(): void {
    clearTimeout(this.#sessionWait);
    this.#sessionWait = undefined;
    this.#unsubscribe();
    for (const { lock } of this.unsettled.values()) this.queue.release(lock);
    this.unsettled.clear();
    if (this.session) this.queue.release(this.session);
  }

  /** The service answers the attach only once it has a session to give. */
  #awaitSession(): void {
    this.#link.state.open_requests = 0;
    this.#sessionWait = setTimeout(
      () => {
        this.close();
        this.#answerAttach();
        this.#link.close(toAmqpError(new LastingError('Timeout', 'No session became available.')));
      },
      Number(this.#link.properties?.['com.microsoft:timeout'] ?? MINUTE),
    );
    this.#pump();
  }

  #takeSession(): void {
    const { address, filter } = this.#link.source;
    this.session = this.queue.acceptSession(filter?.[SESSION_FILTER] ?? undefined);
    if (!this.session) return;
    clearTimeout(this.#sessionWait);
    this.#sessionWait = undefined;
    this.#link.set_source({ address, filter: { [SESSION_FILTER]: this.session.sessionId } });
    this.#link.local.attach.properties = { 'com.microsoft:locked-until-utc': toTicks(this.session.until) };
    this.#answerAttach();
  }

  #answerAttach(): void {
    this.#link.state.open_requests = 1;
    this.#link.connection._register();
  }

  #pump(): void {
    if (this.#sessionWait) this.#takeSession();
    if (!this.#link.is_open() || (this.queue.requiresSession && !this.session)) return;
    const { outgoing } = this.#link.session;
    // rhea spends a credit when it writes a delivery, not when it is given one.
    while (this.#link.credit > outgoing.next_delivery_id - outgoing.next_pending_delivery && outgoing.available()) {
      const received = this.queue.receive(this.session);
      if (!received) return;
      const tag = randomBytes(16);
      this.unsettled.set(tag.toString('hex'), received);
      this.#link.send(toAmqp(received.message, received.lock.until), tag);
    }
  }

  #settle({ delivery }: EventContext, settle: (received: Received) => boolean): void {
    if (!delivery) return;
    const tag = delivery.tag.toString('hex');
    const received = this.unsettled.get(tag);
    this.unsettled.delete(tag);
    settleAlone(delivery, received && settle(received) ? undefined : lockLost(this.queue));
  }
}
