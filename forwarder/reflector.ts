import type { ResourceKind } from '../shared/api/kinds.ts';
import { LastingError, messageOf, TransientError } from '../shared/base/errors.ts';
import { SECOND } from '../shared/base/time.ts';
import { servedKind } from '../shared/cluster/read-cluster.ts';
import type { KubeObject } from '../shared/ports/kubernetes.ts';
import type { ForwarderContext } from './context.ts';
import { backoff } from './waiting.ts';
import { isCustomKind } from './watched-kinds.ts';

const DISCOVERY_INTERVAL = 30 * SECOND;
/** A reopened watch first replays what it missed, and nothing marks the end of that. */
const CATCH_UP = 3 * SECOND;
/** A watch that ends sooner, with nothing to show, is failing. */
const SHORTEST_SOUND_WATCH = SECOND;

export interface Sink {
  set(object: KubeObject): void;
  /** The object may hold only its name and namespace. */
  remove(object: KubeObject): void;
  /** A list is complete, or a broken watch is open again. */
  recovered(): void;
  /** A list or a watch has failed, and will be tried again. */
  failed(): void;
}

function keyOf({ metadata }: KubeObject): string {
  return `${metadata.namespace ?? ''}/${metadata.name}`;
}

/** Lists one kind, then watches it for good. It keeps nothing of the objects but their names. */
export class Reflector {
  readonly kind: ResourceKind;
  readonly #context: ForwarderContext;
  readonly #sink: Sink;
  #keys = new Set<string>();
  #position: { served: ResourceKind; resourceVersion: string } | undefined;
  #isWhole = false;
  #outage: { since: number; endsAt?: number } | undefined;
  #failures = 0;

  constructor(context: ForwarderContext, kind: ResourceKind, sink: Sink) {
    this.#context = context;
    this.kind = kind;
    this.#sink = sink;
  }

  /** False before the first list, and while the sink holds part of a later one. */
  get isWhole(): boolean {
    return this.#isWhole;
  }

  get isFailing(): boolean {
    return this.#failures > 0;
  }

  /** The last moment at which the sink is known to have been up to date. */
  currentAsOf(now: number): number {
    if (this.#outage?.endsAt !== undefined && now >= this.#outage.endsAt) this.#outage = undefined;
    return this.#outage?.since ?? now;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock, random, log } = this.#context;
    while (!signal.aborted) {
      try {
        if (!this.#position) await this.#list(signal);
        if (this.#position) await this.#watch(this.#position, signal);
        else await clock.sleep(DISCOVERY_INTERVAL, signal);
        this.#failures = 0;
      } catch (error) {
        this.#noteOutage();
        // Its definition or our permission may have gone, so look again from the start.
        if (error instanceof LastingError) this.#position = undefined;
        const level = error instanceof TransientError ? 'warn' : 'error';
        log[level]({ kind: this.kind.kind, problem: messageOf(error) }, 'Cannot watch');
        if (++this.#failures === 1) this.#sink.failed();
        await clock.sleep(backoff(this.#failures, random, error), signal);
      }
    }
  }

  #noteOutage(): void {
    this.#outage = { since: this.currentAsOf(this.#context.clock.now()) };
  }

  async #list(signal: AbortSignal): Promise<void> {
    const { kubernetes } = this.#context;
    const served = isCustomKind(this.kind) ? await servedKind(kubernetes, this.kind) : this.kind;
    const listed = new Set<string>();
    let resourceVersion = '';
    for await (const page of served ? kubernetes.listPages(served) : []) {
      this.#isWhole = false;
      if (signal.aborted) return;
      for (const object of page.items) listed.add(this.#set(object));
      resourceVersion = page.resourceVersion;
    }
    for (const key of this.#keys) {
      if (listed.has(key)) continue;
      const [namespace, name = ''] = key.split('/');
      this.#sink.remove({ metadata: { name, namespace: namespace || undefined } });
    }
    const hasRecovered = !this.#isWhole || this.#outage !== undefined;
    this.#keys = listed;
    this.#position = served && { served, resourceVersion };
    this.#isWhole = true;
    // If only the watch is failing, each new list moves the time on and the next failure stops it again.
    this.#outage = undefined;
    if (hasRecovered) this.#sink.recovered();
  }

  async #watch(position: { served: ResourceKind; resourceVersion: string }, signal: AbortSignal): Promise<void> {
    const { kubernetes, clock } = this.#context;
    if (this.#outage && this.#outage.endsAt === undefined) await this.#expectRecovery(this.#outage);
    const [openedAt, from] = [clock.now(), position.resourceVersion];
    let isExpired = false;
    for await (const event of kubernetes.watch(position.served, from, signal)) {
      if (event.type === 'EXPIRED') isExpired = true;
      else if (event.type === 'BOOKMARK') position.resourceVersion = event.resourceVersion;
      else {
        if (event.type === 'DELETED') this.#remove(event.object);
        else this.#set(event.object);
        position.resourceVersion = event.object.metadata.resourceVersion ?? position.resourceVersion;
        this.#failures = 0;
      }
    }
    if (signal.aborted) return;
    if (isExpired) {
      this.#noteOutage();
      this.#position = undefined;
    }
    if (position.resourceVersion === from && clock.now() - openedAt < SHORTEST_SOUND_WATCH) {
      throw new TransientError(isExpired ? 'The watch has expired' : 'The watch ended as soon as it began');
    }
  }

  /** A quiet watch looks the same as one that is still connecting, so first see that the server answers. */
  async #expectRecovery(outage: { endsAt?: number }): Promise<void> {
    await this.#context.kubernetes.serverVersion();
    outage.endsAt = this.#context.clock.now() + CATCH_UP;
    this.#sink.recovered();
  }

  #set(object: KubeObject): string {
    const key = keyOf(object);
    this.#keys.add(key);
    this.#sink.set(object);
    return key;
  }

  #remove(object: KubeObject): void {
    this.#keys.delete(keyOf(object));
    this.#sink.remove(object);
  }
}
