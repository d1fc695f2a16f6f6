import { Kinds, type ResourceKind } from '../../../shared/api/kinds.ts';
import type { Clock } from '../../../shared/base/clock.ts';
import { SECOND, toTimestamp } from '../../../shared/base/time.ts';
import type { ObjectRef } from '../../../shared/ports/kubernetes.ts';
import { entryOf, isFinished, type Pod, type Stored } from '../objects.ts';
import { deepFreeze, mergePatch } from './json.ts';

/** One of the two is absent for a creation or a removal. It runs inside the write, so it must not write. */
export type Listener<T = Stored> = (before: T | undefined, after: T | undefined) => void;

class Index {
  private readonly entries = new Map<string, Map<string, Stored>>();

  constructor(private readonly keysOf: (object: Stored) => string[]) {}

  get(key: string): Stored[] {
    return [...(this.entries.get(key)?.values() ?? [])];
  }

  update(before: Stored | undefined, after: Stored | undefined): void {
    const id = (after ?? before)?.metadata.uid ?? '';
    const keys = after ? this.keysOf(after) : [];
    for (const key of before ? this.keysOf(before) : []) {
      if (keys.includes(key)) continue;
      const entry = this.entries.get(key);
      entry?.delete(id);
      if (entry?.size === 0) this.entries.delete(key);
    }
    if (after) for (const key of keys) entryOf(this.entries, key, () => new Map()).set(id, after);
  }
}

function keysOfUnbound({ metadata, spec, status }: Pod): string[] {
  if (spec.nodeName) return [];
  const labels = Object.entries(metadata.labels ?? {}).map(([key, value]) => `${key}=${value}`);
  return status?.nominatedNodeName ? [...labels, status.nominatedNodeName] : labels;
}

class Table {
  readonly objects = new Map<string, Stored>();
  readonly listeners: Listener[] = [];
  readonly byNamespace = new Index(({ metadata }) => [metadata.namespace ?? '']);
  readonly byOwner = new Index(({ metadata }) => metadata.ownerReferences?.map(({ uid }) => uid ?? '') ?? []);

  constructor(readonly kind: ResourceKind) {}

  keyOf({ name, namespace = 'default' }: ObjectRef): string {
    return this.kind.namespaced ? `${namespace}/${name}` : name;
  }
}

/** The cluster's objects, frozen and indexed. The built-in controllers use it directly, and nothing here validates. */
export class Store {
  revision = 1;
  private uids = 0;
  private readonly tables = new Map<string, Table>();
  private readonly podsByNode = new Index((pod) => [(pod as Pod).spec.nodeName ?? '']);
  private readonly unboundPods = new Index((pod) => keysOfUnbound(pod as Pod));
  private readonly removalListeners: ((object: Stored) => void)[] = [];
  private stamp = { second: Number.NaN, text: '' };

  constructor(private readonly clock: Clock) {}

  timestamp(): string {
    const second = Math.floor(this.clock.now() / SECOND);
    if (second !== this.stamp.second) this.stamp = { second, text: toTimestamp(second * SECOND) };
    return this.stamp.text;
  }

  get<T extends Stored = Stored>(kind: ResourceKind, ref: ObjectRef): T | undefined {
    const table = this.table(kind);
    return table.objects.get(table.keyOf(ref)) as T | undefined;
  }

  list<T extends Stored = Stored>(kind: ResourceKind, namespace?: string): T[] {
    const table = this.table(kind);
    return (namespace && kind.namespaced ? table.byNamespace.get(namespace) : [...table.objects.values()]) as T[];
  }

  /** The empty name gives the pods that are not bound. */
  podsOn(nodeName: string): Pod[] {
    return this.podsByNode.get(nodeName) as Pod[];
  }

  /** By a label, as `key=value`, or by the name of the node that they are nominated to. */
  unboundPodsWith(key: string): Pod[] {
    return this.unboundPods.get(key) as Pod[];
  }

  ownedBy<T extends Stored = Stored>(kind: ResourceKind, owner: Stored): T[] {
    return this.table(kind).byOwner.get(owner.metadata.uid ?? '') as T[];
  }

  dependentsOf(owner: Stored): { kind: ResourceKind; object: Stored }[] {
    return [...this.tables.values()].flatMap(({ kind, byOwner }) =>
      byOwner.get(owner.metadata.uid ?? '').map((object) => ({ kind, object })),
    );
  }

  listen<T extends Stored = Stored>(kind: ResourceKind, listener: Listener<T>): void {
    this.table(kind).listeners.push(listener as Listener);
  }

  onRemoval(listener: (object: Stored) => void): void {
    this.removalListeners.push(listener);
  }

  insert<T extends Stored>(kind: ResourceKind, object: T): T {
    const uid = object.metadata.uid ?? `00000000-0000-4000-8000-${String(++this.uids).padStart(12, '0')}`;
    const metadata = { creationTimestamp: this.timestamp(), generation: 1, ...object.metadata, uid };
    return this.replace(kind, { ...object, metadata });
  }

  /** An object that is being deleted goes as soon as nothing holds it. */
  replace<T extends Stored>(kind: ResourceKind, object: T): T {
    const stored = deepFreeze({ ...object, metadata: { ...object.metadata, resourceVersion: `${++this.revision}` } });
    const isPod = kind.kind === Kinds.pod.kind;
    const { deletionTimestamp, deletionGracePeriodSeconds, finalizers } = stored.metadata;
    const isReleased = deletionTimestamp && (!isPod || deletionGracePeriodSeconds === 0) && !finalizers?.length;
    const table = this.table(kind);
    const key = table.keyOf(stored.metadata);
    const before = table.objects.get(key);
    const after = isReleased ? undefined : stored;
    if (after) table.objects.set(key, after);
    else table.objects.delete(key);
    table.byNamespace.update(before, after);
    table.byOwner.update(before, after);
    if (isPod) for (const index of [this.podsByNode, this.unboundPods]) index.update(before, after);
    for (const listener of table.listeners) listener(before, after);
    if (!after) for (const listener of this.removalListeners) listener(stored);
    return stored;
  }

  /** A patch that changes nothing is not a write. */
  merge<T extends Stored>(kind: ResourceKind, current: T, patch: object): T {
    const patched = mergePatch(current, patch) as T;
    return patched === current ? current : this.replace(kind, patched);
  }

  /** Only a pod that a kubelet may be running gets a grace period, and a second deletion can only shorten it. */
  delete(kind: ResourceKind, current: Stored, gracePeriodSeconds?: number): void {
    const pod = kind.kind === Kinds.pod.kind ? (current as Pod) : undefined;
    const isGraceful = pod?.spec.nodeName && !isFinished(pod);
    const grace = isGraceful ? (gracePeriodSeconds ?? pod.spec.terminationGracePeriodSeconds ?? 30) : 0;
    const { deletionTimestamp, deletionGracePeriodSeconds = 0 } = current.metadata;
    if (
      deletionTimestamp &&
      grace >= deletionGracePeriodSeconds &&
      current.metadata.deletionGracePeriodSeconds !== undefined
    )
      return;
    const askedAt = deletionTimestamp
      ? Date.parse(deletionTimestamp) - deletionGracePeriodSeconds * SECOND
      : this.clock.now();
    const deletion = { deletionTimestamp: toTimestamp(askedAt + grace * SECOND), deletionGracePeriodSeconds: grace };
    this.replace(kind, { ...current, metadata: { ...current.metadata, ...deletion } });
  }

  private table(kind: ResourceKind): Table {
    return entryOf(
      this.tables,
      kind.group === '' ? kind.plural : `${kind.plural}.${kind.group}`,
      () => new Table(kind),
    );
  }
}
