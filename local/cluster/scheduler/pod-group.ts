import type { PodShape } from '../../../shared/domain/model/pod-shape.ts';
import { fitsWithin } from '../../../shared/domain/model/resources.ts';
import { admitsNode } from '../../../shared/domain/model/rules.ts';
import type { Pod } from '../objects.ts';
import type { SchedulerCache } from './cache.ts';
import type { NodeState } from './node-state.ts';

/** kube-scheduler stops looking once it has this many nodes, in all but very large clusters. */
const SAMPLE_SIZE = 100;

export interface Waiting {
  pod: Pod;
  group: PodGroup;
  nominatedTo?: NodeState;
}

/**
 * Pending pods with equal needs. When one of them fits nowhere the rest do not either, and a node that was full stays
 * full until it changes. Remembering both keeps the work in step with the number of pods.
 */
export class PodGroup {
  /** Not tried yet: each is bound or marked unschedulable. */
  readonly fresh = new Set<Waiting>();
  /** Marked unschedulable, and nominated to no node. */
  readonly parked = new Set<Waiting>();
  readonly nominated = new Set<Waiting>();
  /** Nominated pods that the current retry has yet to reach. */
  readonly due = new Set<Waiting>();
  isRetrying = false;
  retryAt = 0;
  lastTurn = 0;
  /** The cache's `changes` when preemption last found no victims. */
  noVictimsAt: number | undefined;
  private seenChanges = 0;
  private hasNews = false;
  private cursor: number | undefined;
  private readonly candidates: NodeState[] = [];
  private readonly isCandidate = new Map<NodeState, boolean>();
  private position = 0;
  private readonly tolerations: number;

  constructor(
    readonly key: string,
    readonly shape: PodShape,
    private readonly pinnedTo: NodeState | undefined,
    private readonly cache: SchedulerCache,
  ) {
    this.tolerations = cache.numberOfTolerations(shape);
  }

  get isEmpty(): boolean {
    return this.fresh.size + this.parked.size + this.nominated.size === 0;
  }

  next(): Waiting | undefined {
    if (this.due.size > 0) for (const waiting of this.due) return waiting;
    if (this.isRetrying) for (const waiting of this.parked) return waiting;
    this.isRetrying = false;
    if (this.fresh.size > 0) for (const waiting of this.fresh) return waiting;
    return undefined;
  }

  /** Whether anything has happened since the last failure that could change the answer. */
  mayFitNow(): boolean {
    if (this.parked.size === 0 && this.nominated.size === 0) return false;
    this.catchUp();
    if (this.hasNews) return true;
    const hasRoom = this.candidates.length > 0 || this.nominated.size > 0;
    return (
      hasRoom && this.seenChanges !== this.cache.changes && this.cache.topology.rulesOf(this.shape).filters.length > 0
    );
  }

  retry(): void {
    this.isRetrying = true;
    this.forgetNews();
    for (const waiting of this.nominated) this.due.add(waiting);
  }

  failed(retryAt: number): void {
    this.isRetrying = false;
    this.retryAt = retryAt;
    if (this.nominated.size === 0) this.forgetNews();
  }

  feasibleNodes({ nominatedTo }: Waiting): NodeState[] {
    const { shape, candidates } = this;
    if (this.cache.wantsClaimInUse(shape)) return [];
    const { filters } = this.cache.topology.rulesOf(shape);
    const isOpen = nominatedTo && this.admits(nominatedTo) && nominatedTo.hasRoomFor(shape, true);
    if (isOpen && filters.every((filter) => filter(nominatedTo, true))) return [nominatedTo];
    this.catchUp();
    const feasible: NodeState[] = [];
    const start = this.position % (candidates.length || 1);
    const dropped = new Set<NodeState>();
    for (let step = 0; step < candidates.length && feasible.length < SAMPLE_SIZE; step++) {
      const node = candidates[(start + step) % candidates.length] as NodeState;
      this.position++;
      if (!this.isCandidate.get(node) || !node.hasRoomFor(shape)) dropped.add(node);
      else if (filters.every((filter) => filter(node, false))) feasible.push(node);
    }
    if (dropped.size > 0) this.drop(dropped);
    return feasible;
  }

  private drop(nodes: Set<NodeState>): void {
    let kept = 0;
    for (const node of this.candidates) {
      if (nodes.has(node)) this.isCandidate.delete(node);
      else this.candidates[kept++] = node;
    }
    this.candidates.length = kept;
  }

  private forgetNews(): void {
    this.hasNews = false;
    this.seenChanges = this.cache.changes;
  }

  admits(node: NodeState): boolean {
    const { shape, pinnedTo = node } = this;
    if (!node.exists || node !== pinnedTo || node.bars(shape, this.tolerations)) return false;
    return !shape.blocked && admitsNode(shape, node.labels, []);
  }

  private catchUp(): void {
    const { cache, pinnedTo, shape } = this;
    if (this.cursor === cache.cursor) return;
    const changed = pinnedTo && this.cursor === undefined ? [pinnedTo] : cache.freedSince(this.cursor);
    this.cursor = cache.cursor;
    for (const node of changed) {
      const isAdmitted = this.admits(node);
      if (isAdmitted && !this.hasNews) this.hasNews = fitsWithin(shape.requests, node.allocatable);
      if (this.candidates.length > 0 && this.isCandidate.has(node)) this.isCandidate.set(node, isAdmitted);
      else if (isAdmitted && node.hasRoomFor(shape)) {
        this.isCandidate.set(node, true);
        this.candidates.push(node);
      }
    }
  }
}
