import { sendInBatches, sizeOf, tooLarge, toRawMessage } from '../../shared/adapters/service-bus/batches.ts';
import { THROTTLED_WAIT_MS } from '../../shared/adapters/service-bus/retries.ts';
import type { Clock } from '../../shared/base/clock.ts';
import { LastingError, TransientError } from '../../shared/base/errors.ts';
import { SECOND } from '../../shared/base/time.ts';
import type { OutgoingMessage } from '../../shared/events/envelope.ts';
import {
  lockSecondsOf,
  matchesRule,
  RULE_NAME,
  ruleText,
  type SubscriptionSpec,
  type Topology,
} from '../../shared/events/rules.ts';
import joinerTopology from '../../shared/events/topology.json' with { type: 'json' };
import type { RawMessage } from '../../shared/ports/bus.ts';
import { MAX_MESSAGE_BYTES, type Publisher } from '../../shared/ports/bus.ts';
import type { Rule } from '../../shared/ports/dead-letters.ts';
import { Agenda } from '../agenda.ts';
import { Credits } from './credits.ts';
import { Queue, type QueuedMessage } from './queue.ts';

const STANDARD_CREDITS_PER_SECOND = 1000;
const MAX_ID_LENGTH = 128;

export interface BrokerFaults {
  /** The delay of each copy that the subscription gets: `[0]` is faithful, `[]` loses it, `[0, 500]` doubles it. */
  copies?(message: RawMessage, subscription: string): readonly number[];
  /** How long after this delivery its message or session lock is lost, if its handler is still running then. */
  loseLockAfter?(message: QueuedMessage, subscription: string): number | undefined;
}

export interface BrokerOptions {
  clock: Clock;
  topology?: Topology;
  /** Standard tier's by default. Premium has no such limit. */
  creditsPerSecond?: number;
  faults?: BrokerFaults;
}

export interface Subscription {
  spec: SubscriptionSpec;
  /** It gets what any of them matches, and so with none, nothing. */
  rules: Rule[];
  active: Queue;
  dead: Queue;
}

/** Of SQL it knows the filter that matches everything, and Joiner's own. Any other matches nothing. */
function accepts({ spec, rules }: Subscription, { properties }: RawMessage): boolean {
  return rules.some(({ sql }) => sql === '1=1' || (matchesRule(spec, properties) && sql === ruleText(spec)));
}

/** A Service Bus namespace with Joiner's topic, under the Standard tier's limits. */
export class Broker implements Publisher {
  readonly clock: Clock;
  readonly topic: string;
  readonly credits: Credits;
  readonly subscriptions: ReadonlyMap<string, Subscription>;
  readonly counts = { sent: 0, duplicates: 0, throttled: 0, byType: new Map<string, number>() };
  faults: BrokerFaults;
  readonly #agenda: Agenda;
  readonly #duplicateWindowMs: number;
  /** When each id was accepted, oldest first. */
  readonly #seen = new Map<string, number>();
  readonly #taps: ((message: RawMessage) => void)[] = [];
  #sweepSeenAt = 0;
  #sequenceNumber = 0;
  #scheduled = 0;

  constructor({ clock, topology = joinerTopology, creditsPerSecond, faults = {} }: BrokerOptions) {
    this.clock = clock;
    this.topic = topology.topic;
    this.faults = faults;
    this.credits = new Credits(clock, creditsPerSecond ?? STANDARD_CREDITS_PER_SECOND);
    this.#agenda = new Agenda(clock);
    this.#duplicateWindowMs = topology.duplicateDetectionSeconds * SECOND;
    this.subscriptions = new Map(topology.subscriptions.map((spec) => [spec.name, this.#subscribe(spec, topology)]));
  }

  /** No message is waiting or being handled. Scheduled ones and dead letters do not count. */
  get isIdle(): boolean {
    for (const { active } of this.subscriptions.values()) if (active.depth > 0) return false;
    return true;
  }

  /** Messages held back until their time, or by a fault. */
  get scheduled(): number {
    return this.#scheduled;
  }

  /** When a held message, or the end of a lock, is next due. */
  get nextDueAt(): number | undefined {
    return this.#agenda.nextAt;
  }

  /** Batches and retries exactly as the real adapter does. */
  async send(messages: readonly OutgoingMessage[]): Promise<void> {
    await this.sendRaw(messages.map(toRawMessage));
  }

  sendRaw(messages: readonly RawMessage[]): Promise<void> {
    return sendInBatches(messages, this.clock, (batch) => this.accept(batch));
  }

  /** One transfer, taken whole or refused whole. */
  accept(batch: readonly RawMessage[], bytes = batch.reduce((sum, message) => sum + sizeOf(message), 0)): void {
    if (bytes > MAX_MESSAGE_BYTES) throw tooLarge('The transfer', bytes);
    if (batch.some(({ messageId, sessionId = '' }) => Math.max(messageId.length, sessionId.length) > MAX_ID_LENGTH)) {
      throw new LastingError('BadMessage', `A message id or session id has more than ${MAX_ID_LENGTH} characters`);
    }
    this.charge(batch.length * (1 + this.subscriptions.size));
    for (const message of batch) {
      for (const tap of this.#taps) tap(message);
      if (this.#isDuplicate(message.messageId)) this.counts.duplicates++;
      else this.#admit(message);
    }
  }

  /** Throws as the service does when this second's credits are spent. */
  charge(credits: number): void {
    if (this.credits.take(credits)) return;
    this.counts.throttled++;
    throw new TransientError('ServiceBusy: the namespace is being throttled. Error code: 50009.', {
      retryAfterMs: THROTTLED_WAIT_MS,
    });
  }

  /** Hears of every message sent, duplicates included. Its body is the bytes that were sent. */
  onSend(tap: (message: RawMessage) => void): void {
    this.#taps.push(tap);
  }

  subscription(name: string): Subscription {
    const found = this.subscriptions.get(name);
    if (found) return found;
    const entity = `${this.topic}/Subscriptions/${name}`;
    throw new LastingError('MessagingEntityNotFound', `The messaging entity '${entity}' could not be found.`);
  }

  depths(): { subscription: string; active: number; deadLetters: number }[] {
    return [...this.subscriptions].map(([subscription, { active, dead }]) => ({
      subscription,
      active: active.depth,
      deadLetters: dead.depth,
    }));
  }

  deadLetters(): (QueuedMessage & { subscription: string })[] {
    return [...this.subscriptions].flatMap(([subscription, { dead }]) =>
      dead.peek().map((message) => ({ ...message, subscription })),
    );
  }

  /** Drops its timer, which in real time would keep the process alive. */
  close(): void {
    this.#agenda.close();
  }

  #subscribe(spec: SubscriptionSpec, topology: Topology): Subscription {
    const lockMs = lockSecondsOf(spec.name, topology) * SECOND;
    const common = { clock: this.clock, agenda: this.#agenda, credits: this.credits, lockMs };
    const dead = new Queue({ ...common, sessions: false });
    const active = new Queue({
      ...common,
      sessions: spec.sessions,
      overflow: { maxDeliveryCount: topology.maxDeliveryCount, queue: dead },
      loseLockAfter: (message) => this.faults.loseLockAfter?.(message, spec.name),
    });
    return { spec, rules: [{ name: RULE_NAME, sql: ruleText(spec) }], active, dead };
  }

  #isDuplicate(messageId: string): boolean {
    const now = this.clock.now();
    const horizon = now - this.#duplicateWindowMs;
    if (now >= this.#sweepSeenAt) {
      for (const [id, at] of this.#seen) if (at <= horizon) this.#seen.delete(id);
      this.#sweepSeenAt = now + this.#duplicateWindowMs;
    }
    if ((this.#seen.get(messageId) ?? horizon) > horizon) return true;
    this.#seen.set(messageId, now);
    return false;
  }

  #admit(message: RawMessage): void {
    const type = String(message.properties.type);
    this.counts.sent++;
    this.counts.byType.set(type, (this.counts.byType.get(type) ?? 0) + 1);
    this.#holdUntil(message.deliverAt ?? 0, () => {
      for (const subscription of this.subscriptions.values()) {
        if (!accepts(subscription, message)) continue;
        const { spec, active } = subscription;
        for (const delay of this.faults.copies?.(message, spec.name) ?? [0]) {
          this.#holdUntil(delay > 0 ? this.clock.now() + delay : 0, () => this.#enqueue(active, message));
        }
      }
    });
  }

  #enqueue(queue: Queue, message: RawMessage): void {
    queue.add({ ...message, sequenceNumber: ++this.#sequenceNumber, enqueuedAt: this.clock.now(), deliveryCount: 0 });
  }

  #holdUntil(time: number, action: () => void): void {
    if (time <= this.clock.now()) {
      action();
      return;
    }
    this.#scheduled++;
    this.#agenda.at(time, () => {
      this.#scheduled--;
      action();
    });
  }
}
