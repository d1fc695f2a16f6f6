import type { ResourceKind } from '../../../shared/api/kinds.ts';
import type { WatchEvent } from '../../../shared/ports/kubernetes.ts';
import { entryOf, type Stored } from '../objects.ts';
import type { Store } from './store.ts';

/** The real server also hangs up on a watcher that falls far behind. */
const LONGEST_BACKLOG = 200_000;

type Change = Extract<WatchEvent, { object: unknown }>;

class Watcher {
  backlog: WatchEvent[] = [];
  isClosed = false;
  wake: (() => void) | undefined;

  send(event: WatchEvent): void {
    if (this.isClosed) return;
    this.isClosed = this.backlog.push(event) >= LONGEST_BACKLOG;
    this.signal();
  }

  /** What has not been delivered is lost, as on a broken connection. */
  close(last?: WatchEvent): void {
    this.backlog = last ? [last] : [];
    this.isClosed = true;
    this.signal();
  }

  private signal(): void {
    this.wake?.();
    this.wake = undefined;
  }
}

interface Feed {
  history: Change[];
  /** A watch from before this revision has missed changes. */
  oldest: number;
  watchers: Set<Watcher>;
}

function revisionOf(change: Change): number {
  return Number(change.object.metadata.resourceVersion);
}

export class Watches {
  private readonly feeds = new Map<string, Feed>();

  constructor(
    private readonly store: Store,
    private readonly historyLength: number,
  ) {}

  /** History starts at the first list or watch, so kinds that nobody reads keep none. */
  follow(kind: ResourceKind): Feed {
    return entryOf(this.feeds, `${kind.plural}.${kind.group}`, () => {
      const feed: Feed = { history: [], oldest: this.store.revision, watchers: new Set() };
      this.store.listen(kind, (before, after) => this.record(feed, before, after));
      return feed;
    });
  }

  async *watch(kind: ResourceKind, resourceVersion: string, signal: AbortSignal): AsyncIterable<WatchEvent> {
    const feed = this.follow(kind);
    const watcher = this.open(kind, feed, Number(resourceVersion));
    const close = (): void => watcher.close();
    signal.addEventListener('abort', close);
    feed.watchers.add(watcher);
    try {
      while (!signal.aborted && (watcher.backlog.length > 0 || !watcher.isClosed)) {
        if (watcher.backlog.length === 0) await new Promise<void>((wake) => Object.assign(watcher, { wake }));
        for (const event of watcher.backlog.splice(0)) if (!signal.aborted) yield event;
      }
    } finally {
      signal.removeEventListener('abort', close);
      feed.watchers.delete(watcher);
    }
  }

  cut(): void {
    for (const feed of this.feeds.values()) for (const watcher of feed.watchers) watcher.close();
  }

  expire(): void {
    this.store.revision++;
    for (const feed of this.feeds.values()) {
      feed.history = [];
      feed.oldest = this.store.revision;
      for (const watcher of feed.watchers) watcher.close({ type: 'EXPIRED' });
    }
  }

  private open(kind: ResourceKind, feed: Feed, from: number): Watcher {
    const watcher = new Watcher();
    if (from === 0) watcher.backlog = this.store.list(kind).map((object) => ({ type: 'ADDED', object }));
    else if (from < feed.oldest) watcher.close({ type: 'EXPIRED' });
    else watcher.backlog = feed.history.filter((change) => revisionOf(change) > from);
    return watcher;
  }

  private record(feed: Feed, before: Stored | undefined, after: Stored | undefined): void {
    const resourceVersion = String(this.store.revision);
    const object = after ?? (before && { ...before, metadata: { ...before.metadata, resourceVersion } });
    if (!object) return;
    const change: Change = { type: after ? (before ? 'MODIFIED' : 'ADDED') : 'DELETED', object };
    if (feed.history.push(change) >= 2 * this.historyLength) {
      const dropped = feed.history.splice(0, this.historyLength).at(-1);
      if (dropped) feed.oldest = revisionOf(dropped);
    }
    for (const watcher of feed.watchers) watcher.send(change);
  }
}
