import type { NodeView, PendingPods } from '../model/cluster-view.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { PodEvents } from './node-history.ts';
import { withoutAbsent } from './selectors.ts';

function add<K>(counts: Map<K, number>, key: K, step: number): void {
  const count = (counts.get(key) ?? 0) + step;
  if (count === 0) counts.delete(key);
  else counts.set(key, count);
}

/** The pods of one shape. */
export class ShapeTally {
  readonly shape: PodShape;
  /** The shape that `shape.successor` names. */
  readonly successor: PodShape | undefined;
  pods = 0;
  /** Bound, and not terminating. */
  running = 0;
  newestAt = 0;
  #refused = 0;
  #unbound = 0;
  /** Unbound pods by creation time, which Kubernetes keeps in whole seconds. */
  #created: Map<number, number> | undefined;

  constructor(shape: PodShape, successor?: PodShape) {
    this.shape = shape;
    this.successor = successor;
  }

  /** One refusal speaks for all the identical pods that the scheduler has yet to try. */
  get isPending(): boolean {
    return this.#refused > 0;
  }

  get unbound(): number {
    return this.#unbound;
  }

  /** Whether a pod of it was unbound at `time` already. */
  hasWaitedSince(time: number): boolean {
    return this.#unbound > 0 && this.pending().since <= time;
  }

  countUnbound(refused: boolean, createdAt: number, step: 1 | -1): void {
    if (refused) this.#refused += step;
    this.#unbound += step;
    this.#created ??= new Map();
    add(this.#created, createdAt, step);
  }

  pending(): PendingPods {
    let since = Number.POSITIVE_INFINITY;
    for (const createdAt of this.#created?.keys() ?? []) since = Math.min(since, createdAt);
    return { count: this.#unbound, since };
  }
}

export type NodeUsage = Pick<
  NodeView,
  'pods' | 'unreadyPods' | 'terminatingPods' | 'lastPodEventAt' | 'protectedBy' | 'waitingDaemon'
>;

type WaitingDaemon = NonNullable<NodeView['waitingDaemon']>;

/** The pods bound to one node. */
export class NodeTally {
  readonly name: string;
  readonly #running = new Map<string, number>();
  readonly #terminating = new Map<string, number>();
  readonly #unready = new Map<string, number>();
  readonly #events: PodEvents;
  #protected: Map<string, number> | undefined;
  #waitingDaemons: Map<string, WaitingDaemon> | undefined;
  #usage: NodeUsage | undefined;

  constructor(name: string, now: number) {
    this.name = name;
    this.#events = new PodEvents(now);
  }

  get isEmpty(): boolean {
    return this.#running.size + this.#terminating.size + (this.#waitingDaemons?.size ?? 0) === 0;
  }

  count(shape: string, terminating: boolean, step: 1 | -1): void {
    add(terminating ? this.#terminating : this.#running, shape, step);
    this.#usage = undefined;
  }

  countUnready(shape: string, step: 1 | -1): void {
    add(this.#unready, shape, step);
    this.#usage = undefined;
  }

  protect(pod: string, until: number | undefined): void {
    this.#protected ??= new Map();
    if (until === undefined) this.#protected.delete(pod);
    else this.#protected.set(pod, until);
    this.#usage = undefined;
  }

  awaitDaemon(pod: string, daemon: WaitingDaemon | undefined): void {
    this.#waitingDaemons ??= new Map();
    if (daemon) this.#waitingDaemons.set(pod, daemon);
    else this.#waitingDaemons.delete(pod);
    this.#usage = undefined;
  }

  noteArrival(pod: string, createdAt: number, now: number): void {
    this.#events.arrive(pod, createdAt, now);
    this.#usage = undefined;
  }

  noteDeparture(pod: string, now: number): void {
    this.#events.leave(pod, now);
    this.#usage = undefined;
  }

  /** The same object until something changes. */
  usage(): NodeUsage {
    if (this.#usage) return this.#usage;
    const [longest] = [...(this.#protected ?? [])].sort(
      ([a, first], [b, second]) => second - first || (a < b ? -1 : 1),
    );
    this.#usage = withoutAbsent({
      pods: Object.fromEntries(this.#running),
      unreadyPods: this.#unready.size > 0 ? Object.fromEntries(this.#unready) : undefined,
      terminatingPods: this.#terminating.size > 0 ? Object.fromEntries(this.#terminating) : undefined,
      lastPodEventAt: this.#events.lastAt,
      protectedBy: longest && { pod: longest[0], until: longest[1] },
      waitingDaemon: [...(this.#waitingDaemons?.values() ?? [])].sort(
        (a, b) => b.since - a.since || (a.workload < b.workload ? -1 : 1),
      )[0],
    });
    return this.#usage;
  }
}
