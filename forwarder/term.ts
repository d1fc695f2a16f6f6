import { setMaxListeners } from 'node:events';
import { FOREIGN_KINDS } from '../shared/api/foreign-kinds.ts';
import type { ResourceKind } from '../shared/api/kinds.ts';
import { messageOf } from '../shared/base/errors.ts';
import { DAY, MINUTE } from '../shared/base/time.ts';
import type { ClusterView } from '../shared/domain/model/cluster-view.ts';
import { type Change, CUSTOM_VIEW_KINDS, VIEW_KINDS, ViewBuilder } from '../shared/domain/view/view-builder.ts';
import type { JoinerEvent } from '../shared/events/events.ts';
import type { ForwarderContext, Send } from './context.ts';
import { CutOutbox } from './cut-outbox.ts';
import { NoticeOutbox } from './notice-outbox.ts';
import { NoticeFilter } from './notices.ts';
import type { Outbox } from './outbox.ts';
import { Reflector } from './reflector.ts';
import { Alarm } from './waiting.ts';
import { watchedKinds } from './watched-kinds.ts';

const VERSION_INTERVAL = 5 * MINUTE;
const CONFIG_CHANGED: JoinerEvent = { type: 'config.changed', data: {} };

/** The work of one epoch: from taking the Lease to losing it or stopping. */
export class Term {
  readonly #context: ForwarderContext;
  readonly #builder: ViewBuilder;
  readonly #reflectors: Reflector[];
  /** Trouble with node classes or agent pools must not hold up the cuts. */
  readonly #ofView: Reflector[];
  /** Cuts wait for a list of these, but not while it fails, as when another project's webhook is down. */
  readonly #foreign: Reflector[];
  readonly #notices: NoticeOutbox;
  readonly #cuts: CutOutbox | undefined;
  readonly #listed: Alarm;
  #outboxes: Outbox[] = [];

  constructor(context: ForwarderContext, epoch: number, send: Send) {
    this.#context = context;
    this.#builder = new ViewBuilder({ onSkipped: (skipped) => context.log.warn(skipped, 'Skipped an object') });
    this.#listed = new Alarm(context.clock);
    this.#notices = new NoticeOutbox(context, send);
    if (context.settings.mode !== 'adoption-only') {
      this.#cuts = new CutOutbox(context, { epoch, send, view: () => this.#view() });
      this.#notices.add(CONFIG_CHANGED);
    }
    this.#reflectors = watchedKinds(context.settings).map((kind) => this.#reflect(kind));
    this.#ofView = this.#reflectors.filter(({ kind }) => VIEW_KINDS.includes(kind) || CUSTOM_VIEW_KINDS.includes(kind));
    this.#foreign = this.#reflectors.filter(({ kind }) => FOREIGN_KINDS.includes(kind));
  }

  /** The kinds that are not listed yet, or whose watch is broken. */
  laggingKinds(): string[] {
    const now = this.#context.clock.now();
    return this.#reflectors
      .filter((one) => !this.#foreign.includes(one) && (!one.isWhole || one.currentAsOf(now) < now))
      .map(({ kind }) => kind.kind);
  }

  wantSnapshot(): void {
    this.#cuts?.wantSnapshot();
  }

  async run(signal: AbortSignal): Promise<void> {
    // Every watch and every sleep listens to it.
    setMaxListeners(0, signal);
    await Promise.all([
      ...this.#reflectors.map((reflector) => reflector.run(signal)),
      this.#publishOnceListed(signal),
      this.#cuts && this.#followServerVersion(signal),
    ]);
  }

  async flush(): Promise<void> {
    await Promise.all(this.#outboxes.map((outbox) => outbox.flush()));
  }

  get #isWhole(): boolean {
    return this.#ofView.every(({ isWhole }) => isWhole) && this.#foreign.every((one) => one.isWhole || one.isFailing);
  }

  #view(): ClusterView | undefined {
    if (!this.#isWhole) return undefined;
    const now = this.#context.clock.now();
    const takenAt = Math.min(...this.#ofView.map((reflector) => reflector.currentAsOf(now)));
    return { ...this.#builder.build(now), takenAt };
  }

  #reflect(kind: ResourceKind): Reflector {
    const { clock } = this.#context;
    const filter = new NoticeFilter(kind);
    const pass = (change: Change, notice: JoinerEvent | undefined): void => {
      this.#cuts?.note(change);
      if (notice) this.#notices.add(notice);
    };
    return new Reflector(this.#context, kind, {
      set: (object) => pass(this.#builder.set(kind, object, clock.now()), filter.set(object)),
      remove: (object) => pass(this.#builder.remove(kind, object, clock.now()), filter.remove(object)),
      recovered: () => {
        filter.noteListed();
        this.#listed.ringBy(0);
        this.#cuts?.note('routine');
      },
      failed: () => {
        if (!FOREIGN_KINDS.includes(kind)) return;
        this.#listed.ringBy(0);
        this.#cuts?.note('routine');
      },
    });
  }

  async #publishOnceListed(signal: AbortSignal): Promise<void> {
    while (!this.#isWhole && !signal.aborted) await this.#listed.sleepUntil(this.#context.clock.now() + DAY, signal);
    if (signal.aborted) return;
    this.#context.log.info('Listed the cluster');
    this.#outboxes = this.#cuts ? [this.#cuts, this.#notices] : [this.#notices];
    await Promise.all(this.#outboxes.map((outbox) => outbox.run(signal)));
  }

  async #followServerVersion(signal: AbortSignal): Promise<void> {
    const { kubernetes, clock, log } = this.#context;
    let known: string | undefined;
    while (!signal.aborted) {
      try {
        const version = await kubernetes.serverVersion();
        if (version !== known) this.#notices.add(CONFIG_CHANGED);
        known = version;
      } catch (error) {
        log.warn({ problem: messageOf(error) }, "Cannot read the server's version");
      }
      await clock.sleep(VERSION_INTERVAL, signal);
    }
  }
}
