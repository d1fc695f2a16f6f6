import { Kinds, type ResourceKind } from '../../../shared/api/kinds.ts';
import { LastingError } from '../../../shared/base/errors.ts';
import { randomText } from '../../../shared/base/random.ts';
import { admitPodSpec } from '../api/admission.ts';
import {
  addCount,
  ClusterKinds,
  controllerOf,
  entryOf,
  isActive,
  isHealthy,
  type Metadata,
  type Pod,
  type PodSpec,
  referenceTo,
  type Stored,
  type Workload,
} from '../objects.ts';
import type { Context } from './context.ts';

export interface PodCounts {
  all: number;
  active: number;
  healthy: number;
}

const NONE: PodCounts = { all: 0, active: 0, healthy: 0 };
const PENDING = { phase: 'Pending' };

/** What the workload controllers share. Counts are kept as pods change, so a reconcile does not walk its pods. */
export class OwnedPods {
  private readonly counts = new Map<string | undefined, PodCounts>();
  private readonly successes = new Map<string | undefined, number>();
  private readonly triggers = new Map<string, (name: string, namespace?: string) => void>();
  private readonly blanks = new WeakMap<object, Pod>();

  constructor(readonly context: Context) {
    for (const kind of [Kinds.pod, ClusterKinds.replicaSet]) {
      context.store.listen(kind, (before, after) => {
        const isSameOwner = before?.metadata.ownerReferences === after?.metadata.ownerReferences;
        if (before && !isSameOwner) this.wakeOwner(before);
        if (after) this.wakeOwner(after);
      });
    }
    context.store.listen<Pod>(Kinds.pod, (before, after) => {
      if (before) this.count(before, -1);
      if (after) this.count(after, 1);
      const hasSucceeded = after?.status?.phase === 'Succeeded' && before?.status?.phase !== 'Succeeded';
      if (hasSucceeded) addCount(this.successes, controllerOf(after)?.uid, 1);
    });
    context.store.onRemoval(({ metadata }) => this.successes.delete(metadata.uid));
  }

  /** Runs `reconcile` after a workload's spec changes, or something that it owns. It returns the workload's status. */
  control(kind: ResourceKind, reconcile: (workload: Workload) => object): void {
    const { store, queue } = this.context;
    const trigger = (name: string, namespace?: string): void =>
      queue.add(`${kind.kind} ${namespace}/${name}`, () => {
        const workload = store.get<Workload>(kind, { name, namespace });
        if (!workload || workload.metadata.deletionTimestamp) return;
        const status = { ...reconcile(workload), observedGeneration: workload.metadata.generation };
        store.merge(kind, workload, { status });
      });
    this.triggers.set(kind.kind, trigger);
    store.listen(kind, (before, after) => {
      if (after && after.spec !== before?.spec) trigger(after.metadata.name, after.metadata.namespace);
    });
    for (const classKind of [ClusterKinds.priorityClass, ClusterKinds.runtimeClass]) {
      store.listen(classKind, () => {
        for (const { metadata } of store.list(kind)) trigger(metadata.name, metadata.namespace);
      });
    }
  }

  countsOf(owner: Stored): Readonly<PodCounts> {
    return this.counts.get(owner.metadata.uid) ?? NONE;
  }

  /** A success stays counted when its pod goes, as it does with its node. */
  successesOf(owner: Stored): number {
    return this.successes.get(owner.metadata.uid) ?? 0;
  }

  /** False when admission refuses the pod, as it does for a missing PriorityClass. */
  create(owner: Workload, metadata: Partial<Metadata> = {}, adapt = (spec: PodSpec): PodSpec => spec): boolean {
    const blank = this.blankOf(owner);
    if (!blank) return false;
    const name = metadata.name ?? this.freeName(owner.metadata);
    const pod = { ...blank, metadata: { ...blank.metadata, ...metadata, name }, spec: adapt(blank.spec) };
    this.context.store.insert(Kinds.pod, pod);
    return true;
  }

  private wakeOwner(object: Stored): void {
    const owner = controllerOf(object);
    if (owner) this.triggers.get(owner.kind)?.(owner.name, object.metadata.namespace);
  }

  /** All pods of one template share its parts. */
  private blankOf(owner: Workload): Pod | undefined {
    const { template } = owner.spec;
    const known = this.blanks.get(owner.spec);
    if (known) return known;
    try {
      const { labels = {}, annotations } = template.metadata ?? {};
      const { name, namespace } = owner.metadata;
      const own = { name, namespace, generateName: `${name}-`, ownerReferences: [referenceTo(owner)] };
      const metadata = { ...own, labels, ...(annotations && { annotations }) };
      const spec = admitPodSpec(this.context.store, template.spec);
      const blank = { apiVersion: 'v1', kind: 'Pod', metadata, spec, status: PENDING };
      this.blanks.set(owner.spec, blank);
      return blank;
    } catch (error) {
      if (error instanceof LastingError) return undefined;
      throw error;
    }
  }

  private freeName({ name: prefix, namespace }: Metadata): string {
    for (;;) {
      const name = `${prefix}-${randomText(this.context.random, 5, 'bcdfghjklmnpqrstvwxz2456789')}`;
      if (!this.context.store.get(Kinds.pod, { name, namespace })) return name;
    }
  }

  private count(pod: Pod, change: number): void {
    const uid = controllerOf(pod)?.uid;
    const counts = entryOf(this.counts, uid, () => ({ ...NONE }));
    counts.all += change;
    if (isActive(pod)) counts.active += change;
    if (isHealthy(pod)) counts.healthy += change;
    if (counts.all === 0) this.counts.delete(uid);
  }
}
