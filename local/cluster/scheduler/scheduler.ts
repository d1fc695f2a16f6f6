import { Kinds } from '../../../shared/api/kinds.ts';
import { MINUTE, SECOND } from '../../../shared/base/time.ts';
import type { Budgets } from '../controllers/budgets.ts';
import type { Context } from '../controllers/context.ts';
import { addCount, conditionOf, entryOf, isActive, type Pod, withCondition } from '../objects.ts';
import { SchedulerCache } from './cache.ts';
import { gangMayStart, groupNameOf, membersBeside } from './gangs.ts';
import type { NodeState } from './node-state.ts';
import { PodGroup, type Waiting } from './pod-group.ts';
import { pinnedNodeOf } from './pod-needs.ts';
import { awaitsVictims, findPreemption, type Preemption } from './preemption.ts';
import { bestNode } from './scoring.ts';
import { claimNamesOf, provisionVolumes } from './volumes.ts';

const TICK = 100;
const BACKOFF = SECOND;
/** kube-scheduler tries a pod again after this long even if nothing has happened. */
const LONGEST_WAIT = 5 * MINUTE;
const PODS_PER_TURN = 20;
/** It stands in for these too, under their usual names. */
const NAMES: readonly unknown[] = ['default-scheduler', 'scheduler-plugins-scheduler', 'volcano'];

function isSchedulable(pod: Pod): boolean {
  const { nodeName, schedulingGates, schedulerName } = pod.spec;
  return !nodeName && !schedulingGates?.length && NAMES.includes(schedulerName) && isActive(pod);
}

/** kube-scheduler's queue, filters, scores, preemption and treatment of nominated pods. */
export class Scheduler {
  private readonly cache: SchedulerCache;
  private readonly groups = new Map<string, PodGroup>();
  private readonly waiting = new Map<string | undefined, Waiting>();
  private readonly timers = new Set<number>();
  /** For one tick: whether each gang may start. */
  private readonly gangs = new Map<string, boolean>();
  private hasStorageChanged = false;
  private isTicking = false;
  private isArmed = false;
  private turns = 0;

  constructor(
    private readonly context: Context,
    private readonly budgets: Budgets,
    private readonly podsPerSecond: number,
  ) {
    const { store } = context;
    this.cache = new SchedulerCache(store, () => this.arm());
    store.listen<Pod>(Kinds.pod, (before, after) => this.notePod(before, after));
    for (const kind of [Kinds.persistentVolumeClaim, Kinds.persistentVolume, Kinds.storageClass]) {
      store.listen(kind, () => {
        if (this.isTicking) return;
        this.hasStorageChanged = true;
        this.arm();
      });
    }
  }

  private notePod(before: Pod | undefined, after: Pod | undefined): void {
    const known = this.waiting.get((after ?? before)?.metadata.uid);
    const stays = after !== undefined && isSchedulable(after);
    if (known && stays && before?.spec === after.spec && before.metadata.labels === after.metadata.labels) {
      known.pod = after;
      this.nominate(known, after.status?.nominatedNodeName);
      return;
    }
    if (known) this.dequeue(known, after?.spec.nodeName);
    if (stays) this.enqueue(after);
  }

  private enqueue(pod: Pod): void {
    const shape = this.cache.shapeOf(pod);
    const pin = pinnedNodeOf(pod.spec);
    const key = `${shape.id} ${pin} ${groupNameOf(pod)}`;
    const group = entryOf(
      this.groups,
      key,
      () => new PodGroup(key, shape, pin ? this.cache.node(pin) : undefined, this.cache),
    );
    const waiting = { pod, group };
    group.fresh.add(waiting);
    this.waiting.set(pod.metadata.uid, waiting);
    this.nominate(waiting, pod.status?.nominatedNodeName);
    this.arm();
  }

  private dequeue(waiting: Waiting, boundTo?: string): void {
    const { group, pod, nominatedTo } = waiting;
    if (nominatedTo) addCount(nominatedTo.nominated, group.shape, -1);
    if (nominatedTo && nominatedTo.name !== boundTo) this.cache.free(nominatedTo);
    for (const set of [group.fresh, group.parked, group.nominated, group.due]) set.delete(waiting);
    this.waiting.delete(pod.metadata.uid);
    if (group.isEmpty) this.groups.delete(group.key);
  }

  /** A nomination holds room from now on, but is no reason to try the pod again. */
  private nominate(waiting: Waiting, name: string | undefined): void {
    const { group, nominatedTo: before } = waiting;
    const node = name ? this.cache.node(name) : undefined;
    if (node === before) return;
    waiting.nominatedTo = node;
    if (before) {
      addCount(before.nominated, group.shape, -1);
      this.cache.free(before);
    }
    if (node) {
      addCount(node.nominated, group.shape, 1);
      group.parked.delete(waiting);
      group.nominated.add(waiting);
      if (group.isRetrying) group.due.add(waiting);
      this.tickAt(Math.ceil(this.context.clock.now() / LONGEST_WAIT + 1) * LONGEST_WAIT, true);
    } else {
      group.nominated.delete(waiting);
      group.due.delete(waiting);
      if (!group.fresh.has(waiting)) group.parked.add(waiting);
    }
  }

  private arm(): void {
    if (this.isArmed || this.waiting.size === 0) return;
    this.isArmed = true;
    void this.context.clock.sleep(TICK).then(() => this.tick());
  }

  private tickAt(time: number, retriesNominated = false): void {
    const key = retriesNominated ? -time : time;
    if (this.timers.has(key)) return;
    this.timers.add(key);
    void this.context.clock.sleep(time - this.context.clock.now()).then(() => {
      this.timers.delete(key);
      if (retriesNominated) for (const group of this.groups.values()) if (group.nominated.size > 0) group.retry();
      this.arm();
    });
  }

  private tick(): void {
    this.isArmed = false;
    this.isTicking = true;
    this.gangs.clear();
    if (this.hasStorageChanged) this.rereadVolumes();
    let budget = Math.max(1, Math.round((this.podsPerSecond * TICK) / SECOND));
    let ready = this.readyGroups();
    while (budget > 0 && ready.length > 0) {
      const priority = ready[0]?.shape.priority;
      for (const group of ready) {
        if (budget === 0 || group.shape.priority !== priority) break;
        budget -= this.takeTurn(group, Math.min(budget, PODS_PER_TURN));
      }
      ready = ready.filter((group) => group.next());
    }
    this.isTicking = false;
    if (ready.length > 0) this.arm();
  }

  private readyGroups(): PodGroup[] {
    const now = this.context.clock.now();
    const ready: PodGroup[] = [];
    for (const group of this.groups.values()) {
      if (!group.isRetrying && group.due.size === 0 && group.mayFitNow()) {
        if (now >= group.retryAt) group.retry();
        else this.tickAt(group.retryAt);
      }
      if (group.next()) ready.push(group);
    }
    return ready.sort((a, b) => b.shape.priority - a.shape.priority || a.lastTurn - b.lastTurn);
  }

  private takeTurn(group: PodGroup, most: number): number {
    group.lastTurn = ++this.turns;
    for (let tried = 0; tried < most; tried++) {
      const waiting = group.next();
      if (!waiting) return tried;
      if (this.waitsForGang(waiting.pod)) {
        this.refuse(waiting);
        continue;
      }
      const { shape } = group;
      const node = bestNode(
        group.feasibleNodes(waiting),
        shape,
        this.cache.topology.rulesOf(shape),
        this.context.random,
      );
      if (node) this.bind(waiting.pod, node);
      else if (!this.preempt(waiting)) this.refuse(waiting);
    }
    return most;
  }

  private waitsForGang(pod: Pod): boolean {
    const { store } = this.context;
    const name = groupNameOf(pod);
    if (name === undefined) return false;
    return !entryOf(this.gangs, `${pod.metadata.namespace}/${name}`, () => {
      if (!gangMayStart(store, this.cache, pod)) return false;
      for (const { metadata } of membersBeside(store, pod)) this.waiting.get(metadata.uid)?.group.retry();
      this.arm();
      return true;
    });
  }

  private bind(pod: Pod, node: NodeState): void {
    const { store } = this.context;
    if (pod.spec.volumes) provisionVolumes(store, pod, node.labels);
    const conditions = withCondition(pod, {
      type: 'PodScheduled',
      status: 'True',
      lastTransitionTime: store.timestamp(),
    });
    store.replace(Kinds.pod, {
      ...pod,
      spec: { ...pod.spec, nodeName: node.name },
      status: { ...pod.status, conditions },
    });
  }

  /** True when room is being made for the pod, which then waits for it under a nomination. */
  private preempt(waiting: Waiting): boolean {
    const { store, clock } = this.context;
    const { group, pod } = waiting;
    if (pod.spec.preemptionPolicy === 'Never' || this.cache.wantsClaimInUse(group.shape)) return false;
    if (!awaitsVictims(waiting)) {
      if (group.noVictimsAt === this.cache.changes) return false;
      const found = findPreemption(waiting, this.cache, ({ ref }) => {
        const victim = store.get<Pod>(Kinds.pod, ref);
        return victim !== undefined && !this.budgets.allowEviction(victim);
      });
      if (!found) {
        group.noVictimsAt = this.cache.changes;
        return false;
      }
      this.makeRoom(found, group.shape.priority);
      this.markUnschedulable(waiting, found.node.name);
    }
    group.fresh.delete(waiting);
    group.due.delete(waiting);
    group.retryAt = clock.now() + BACKOFF;
    return true;
  }

  private makeRoom({ node, victims }: Preemption, priority: number): void {
    const { store } = this.context;
    const target = { type: 'DisruptionTarget', status: 'True', reason: 'PreemptionByScheduler' } as const;
    for (const { ref } of victims) {
      const victim = store.get<Pod>(Kinds.pod, ref);
      if (!victim) continue;
      const conditions = withCondition(victim, { ...target, lastTransitionTime: store.timestamp() });
      store.delete(Kinds.pod, store.merge(Kinds.pod, victim, { status: { conditions } }));
    }
    for (const pod of store.unboundPodsWith(node.name)) {
      if ((pod.spec.priority ?? 0) < priority) store.merge(Kinds.pod, pod, { status: { nominatedNodeName: null } });
    }
  }

  /** A failed attempt erases the pod's nomination, as it does when preemption finds no victim. */
  private refuse(waiting: Waiting): void {
    const { group } = waiting;
    group.fresh.delete(waiting);
    group.parked.add(waiting);
    group.failed(this.context.clock.now() + BACKOFF);
    this.markUnschedulable(waiting, null);
  }

  private markUnschedulable({ group, pod, nominatedTo }: Waiting, nominatedNodeName: string | null): void {
    const { store } = this.context;
    const isMarked = conditionOf(pod, 'PodScheduled')?.reason === 'Unschedulable';
    if (isMarked && !nominatedTo && !nominatedNodeName) return;
    const message = group.shape.blocked ?? 'no nodes are available to schedule the pod';
    const mark = { type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message } as const;
    const conditions = isMarked ? undefined : withCondition(pod, { ...mark, lastTransitionTime: store.timestamp() });
    store.merge(Kinds.pod, pod, { status: { conditions, nominatedNodeName } });
  }

  private rereadVolumes(): void {
    this.hasStorageChanged = false;
    for (const waiting of [...this.waiting.values()]) {
      const { pod, group } = waiting;
      if (claimNamesOf(pod).length === 0 || this.cache.shapeOf(pod) === group.shape) continue;
      this.dequeue(waiting);
      this.enqueue(pod);
    }
  }
}
