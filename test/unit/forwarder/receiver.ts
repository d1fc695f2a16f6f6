import { MemoryStore } from '../../../local/cosmos/memory-store.ts';
import { TransientError } from '../../../shared/base/errors.ts';
import { openMessage } from '../../../shared/events/envelope.ts';
import { Cuts } from '../../../shared/state/cuts.ts';

export const SETTINGS = { cluster: 'test', namespace: 'default', identity: 'forwarder-a' };

/** The far end of the topic: it opens each message as the functions do, and stores the cuts. */
export class Receiver {
  events = [];
  answers = [];
  isDown = false;

  constructor(clock) {
    this.clock = clock;
    this.cuts = new Cuts({ clock, store: new MemoryStore({ clock }) });
  }

  async send(messages) {
    if (this.isDown) throw new TransientError('Service Bus is down');
    for (const { body } of messages) {
      const { event } = openMessage(JSON.parse(JSON.stringify(body)), SETTINGS.cluster);
      if (event.type === 'cut.part') this.answers.push(await this.cuts.accept(event.data));
      this.events.push({ ...event, at: this.clock.now() });
    }
  }

  /** The events of one type since the last call, which forgets all the others. */
  take(type) {
    return this.events.splice(0).filter((event) => type === undefined || event.type === type);
  }
}
