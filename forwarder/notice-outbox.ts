import type { JoinerEvent } from '../shared/events/events.ts';
import type { ForwarderContext, Send } from './context.ts';
import { Outbox } from './outbox.ts';

/** Short, because a gated node must open within seconds. */
const COALESCE_MS = 200;
const NODES_PER_MESSAGE = 20;
/** A backlog goes in rounds, which keeps it to about half of the namespace's credits. */
const MESSAGES_PER_ROUND = 8;

/** The small events that point at an object. However often one changes, it is owed one notice. */
export class NoticeOutbox extends Outbox {
  readonly #publish: Send;
  readonly #nodes = new Set<string>();
  readonly #others = new Map<string, JoinerEvent>();
  #owedSince = Number.POSITIVE_INFINITY;

  constructor(context: ForwarderContext, publish: Send) {
    super(context);
    this.#publish = publish;
  }

  add(event: JoinerEvent): void {
    if (event.type === 'nodes.changed') for (const name of event.data.nodes) this.#nodes.add(name);
    else this.#others.set(JSON.stringify(event), event);
    this.#owedSince = Math.min(this.#owedSince, this.context.clock.now());
    this.reschedule();
  }

  protected override get hasNews(): boolean {
    return this.#nodes.size + this.#others.size > 0;
  }

  protected override dueAt(): number {
    return this.#owedSince + COALESCE_MS;
  }

  protected override async send(): Promise<void> {
    const events = this.#takeRound();
    this.#owedSince = this.hasNews ? this.context.clock.now() : Number.POSITIVE_INFINITY;
    try {
      await this.#publish(events);
    } catch (error) {
      for (const event of events) this.add(event);
      throw error;
    }
  }

  #takeRound(): JoinerEvent[] {
    const others = [...this.#others].slice(0, MESSAGES_PER_ROUND);
    for (const [key] of others) this.#others.delete(key);
    const events = others.map(([, event]) => event);
    const names = [...this.#nodes];
    while (names.length > 0 && events.length < MESSAGES_PER_ROUND) {
      const nodes = names.splice(0, NODES_PER_MESSAGE);
      for (const name of nodes) this.#nodes.delete(name);
      events.push({ type: 'nodes.changed', data: { nodes } });
    }
    return events;
  }
}
