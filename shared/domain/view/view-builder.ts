// The view is what Joiner knows of a cluster: its nodes, and its pods as counts of shapes. The forwarder builds it from
// watches and the CLI from files. `shape-of.ts` reads one pod, and `pod-index.ts` keeps the counts.

import { isDeepStrictEqual } from 'node:util';
import { commitmentSchema } from '../../api/commitment.ts';
import { namespaceOf, qualifiedName } from '../../api/core/fields.ts';
import type { PodSpec } from '../../api/core/pod.ts';
import { persistentVolumeClaimSchema, persistentVolumeSchema, storageClassSchema } from '../../api/core/storage.ts';
import { priorityClassSchema } from '../../api/core/workloads.ts';
import { Kinds, type ResourceKind } from '../../api/kinds.ts';
import { nodeClaimSchema } from '../../api/node-claim.ts';
import { nodeOverlaySchema } from '../../api/node-overlay.ts';
import { remembered } from '../../base/memo.ts';
import { sizeError } from '../../base/size.ts';
import { SECOND } from '../../base/time.ts';
import type { ClusterView, NodeView, PendingPods, SkippedObject } from '../model/cluster-view.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { idleShare, requestsOf } from '../model/resources.ts';
import { BatchIndex } from './batch-index.ts';
import { readService, ServiceIndex } from './default-spread.ts';
import { DeviceIndex } from './device-index.ts';
import { matchFreeVolumes } from './free-volumes.ts';
import { IdleHistory } from './node-history.ts';
import * as facts from './object-facts.ts';
import { MAX_OBJECT_BYTES, MAX_SKIPPED_OF_A_KIND, problemOf } from './odd-objects.ts';
import { type Change, mostPressing, PodIndex, type Surroundings } from './pod-index.ts';
import { withoutAbsent } from './selectors.ts';
import type { NodeTally, NodeUsage, ShapeTally } from './tallies.ts';
import {
  daemonShape,
  type Replicas,
  readWorkload,
  replicasOf,
  seekerOf,
  type Workload,
  type WorkloadTemplate,
  workloadShape,
} from './templates.ts';
import { claimFacts, classFacts, freeVolumesIn, volumeFacts, volumeUses } from './volumes.ts';

/** A scheduler with nothing queued reaches a pod sooner than this. */
const SCHEDULER_LAG = 2 * SECOND;

export type { Change, WorkloadTemplate };

/** The built-in kinds that a view is made from, with what pods refer to before the pods. */
export const VIEW_KINDS: readonly ResourceKind[] = [
  Kinds.namespace,
  Kinds.storageClass,
  Kinds.persistentVolume,
  Kinds.persistentVolumeClaim,
  Kinds.csiNode,
  Kinds.node,
  Kinds.daemonSet,
  Kinds.deployment,
  Kinds.statefulSet,
  Kinds.podDisruptionBudget,
  Kinds.pod,
];

/** The custom kinds in a view. A cluster may not have their definitions. */
export const CUSTOM_VIEW_KINDS: readonly ResourceKind[] = [
  Kinds.nodePool,
  Kinds.nodeOverlay,
  Kinds.commitment,
  Kinds.nodeClaim,
];

const SYSTEM_PRIORITIES = new Map([
  ['system-cluster-critical', 2_000_000_000],
  ['system-node-critical', 2_000_001_000],
]);

interface Named {
  metadata: { name: string; namespace?: string; uid?: string };
}

/** What is kept of each object of one kind. An entry keeps its identity until it really changes. */
class Table<T> extends Map<string, T> {
  readonly #read: (object: unknown) => T | undefined;
  readonly #change: Change;

  constructor(change: Change, read: (object: unknown) => T | undefined) {
    super();
    this.#change = change;
    this.#read = read;
  }

  /** An undefined object is a removal. */
  update(key: string, object: unknown): Change {
    const value = object === undefined ? undefined : this.#read(object);
    if (isDeepStrictEqual(this.get(key), value)) return 'none';
    const tooLarge = sizeError(value, MAX_OBJECT_BYTES);
    if (tooLarge) throw tooLarge;
    if (value === undefined) this.delete(key);
    else this.set(key, value);
    return this.#change;
  }

  sorted(): T[] {
    return [...this.keys()].sort().map((key) => this.get(key) as T);
  }
}

/** Turns Kubernetes objects, one change at a time, into a ClusterView. Parts that do not change keep their identity. */
export class ViewBuilder {
  readonly #tables = {
    Node: new Table('urgent', facts.readNode),
    CSINode: new Table('routine', facts.readDiskLimit),
    Namespace: new Table('routine', facts.readNamespace),
    DaemonSet: new Table('urgent', facts.readDaemonSet),
    Deployment: new Table('routine', facts.readDeploymentRollout),
    StatefulSet: new Table('routine', facts.readStatefulSetRollout),
    Service: new Table('routine', readService),
    PodDisruptionBudget: new Table('routine', facts.readBudget),
    // Only files need it: the API server writes the priority into each pod.
    PriorityClass: new Table('routine', (object) => priorityClassSchema.parse(object).value),
    StorageClass: new Table('urgent', (object) => classFacts(storageClassSchema.parse(object))),
    PersistentVolume: new Table('routine', (object) => volumeFacts(persistentVolumeSchema.parse(object))),
    PersistentVolumeClaim: new Table('routine', (object) => claimFacts(persistentVolumeClaimSchema.parse(object))),
    NodePool: new Table('urgent', facts.readPool),
    NodeOverlay: new Table('urgent', (object) => nodeOverlaySchema.parse(facts.trimmed(Kinds.nodeOverlay, object))),
    Commitment: new Table('urgent', (object) => commitmentSchema.parse(facts.trimmed(Kinds.commitment, object))),
    NodeClaim: new Table('urgent', (object) =>
      facts.readMirroredClaim(object) ? undefined : nodeClaimSchema.parse(facts.trimmed(Kinds.nodeClaim, object)),
    ),
  };
  readonly #mirroredClaims = new Table('routine', facts.readMirroredClaim);
  readonly #withoutSurge = new Table('routine', facts.readLackOfSurge);
  readonly #services = new ServiceIndex();
  readonly #devices: DeviceIndex = new DeviceIndex(this.#tables.Node, () => this.#pods.noteDeviceChange());
  readonly #around: Surroundings = {
    devices: this.#devices,
    storage: {
      claims: this.#tables.PersistentVolumeClaim,
      volumes: this.#tables.PersistentVolume,
      classes: this.#tables.StorageClass,
      matches: new Map(),
      isShared: (claim) => this.#pods.isShared(claim),
    },
    hasNode: (name) => this.#tables.Node.has(name),
    priorityOf: (spec) => this.#priorityOf(spec),
  };
  readonly #pods: PodIndex = new PodIndex(this.#around);
  readonly #batch = new BatchIndex();
  readonly #claimByVolume = new Map<string, string>();
  readonly #workloads = new Map<string, Workload>();
  readonly #skipped = new Map<string, SkippedObject>();
  readonly #nodeViews = new WeakMap<facts.NodeFacts, { usage: NodeUsage; view: NodeView }>();
  readonly #idleHistories = new WeakMap<NodeTally, IdleHistory>();
  readonly #onSkipped: ((skipped: SkippedObject) => void) | undefined;

  /** `onSkipped` hears once of each problem with an object. The view's `skipped` lists them too. */
  constructor(options: { onSkipped?(skipped: SkippedObject): void } = {}) {
    this.#onSkipped = options.onSkipped;
  }

  /**
   * Other kinds are ignored. `pending` is for an object from a file: an unbound Pod counts as pending, though no
   * scheduler has refused it. Set priority classes before such pods.
   */
  set(kind: ResourceKind, object: Named, now: number, options: { pending?: boolean } = {}): Change {
    const key = keyOf(kind, object);
    return this.#guarded({ kind: kind.kind, name: key, uid: object.metadata.uid }, () =>
      kind.kind === 'Pod'
        ? this.#pods.set(key, object, now, options.pending ?? false)
        : mostPressing([
            this.#batch.update(kind, key, object, options.pending),
            this.#update(kind.kind, key, object, now),
          ]),
    );
  }

  /** Only the object's name and namespace are read. */
  remove(kind: ResourceKind, object: Named, now: number): Change {
    const key = keyOf(kind, object);
    return this.#guarded({ kind: kind.kind, name: key }, () =>
      kind.kind === 'Pod'
        ? this.#pods.remove(key, now)
        : mostPressing([this.#batch.update(kind, key, undefined), this.#update(kind.kind, key, undefined, now)]),
    );
  }

  /** Counts `replicas` pods as pending, without making them. It replaces an earlier template of the same workload. */
  addTemplate(template: WorkloadTemplate): void {
    const key = qualifiedName(template);
    this.#guarded({ kind: template.kind, name: key }, () => {
      const workload = readWorkload(template);
      if (template.kind === 'DaemonSet') this.#tables.DaemonSet.set(key, workload);
      else this.#setWorkload(`${template.kind}/${key}`, workload);
      return 'urgent';
    });
  }

  build(now: number): Required<ClusterView> {
    const tables = this.#tables;
    const proposed = [...this.#workloads.values()].flatMap((workload) => replicasOf(workload, this.#around.storage));
    this.#matchVolumes(proposed, now);
    const tallies = [...this.#pods.settle(now)];
    const { shapes, pending, untried } = this.#demand(tallies, proposed, now);
    const pools = tables.NodePool.sorted();
    return {
      takenAt: now,
      shapes,
      pending,
      untried,
      ...this.#batch.build({ shapes, pending, pools }, tallies, this.#around, now),
      nodes: tables.Node.sorted().map((node) => this.#devices.withGpus(this.#nodeView(node, shapes, now), shapes)),
      daemonSets: this.#daemonSets(tallies),
      pools,
      overlays: tables.NodeOverlay.sorted(),
      commitments: tables.Commitment.sorted(),
      nodeClaims: tables.NodeClaim.sorted(),
      mirroredClaims: this.#mirroredClaims.sorted(),
      disruptionBudgets: tables.PodDisruptionBudget.sorted(),
      services: this.#services.selecting(shapes, () => tables.Service.sorted()),
      namespaces: Object.fromEntries(tables.Namespace),
      rollouts: [...new Set([...tables.Deployment.keys(), ...tables.StatefulSet.keys()])].sort(),
      withoutSurge: [...this.#withoutSurge.keys()].sort(),
      skipped: this.#skippedObjects(),
    };
  }

  #setWorkload(key: string, workload: Workload): void {
    const count = (each: Workload | undefined, sign: number): string[] =>
      each
        ? this.#pods.countMounts(volumeUses(each.template.spec.volumes, namespaceOf(each)), sign * each.replicas)
        : [];
    if ([...count(this.#workloads.get(key), -1), ...count(workload, 1)].length > 0) this.#pods.noteStorageChange();
    this.#workloads.set(key, workload);
  }

  #updateVolume(key: string, object: unknown, now: number): Change {
    const volumes = this.#tables.PersistentVolume;
    const wasFree = volumes.get(key)?.free;
    if (volumes.update(key, object) === 'none') return 'none';
    const change = this.#pods.reshapeUsersOf(this.#claimByVolume.get(key) ?? '', now);
    return (wasFree || volumes.get(key)?.free) && this.#around.storage.matches.size > 0 ? 'urgent' : change;
  }

  #matchVolumes(proposed: readonly Replicas[], now: number): void {
    const { storage } = this.#around;
    const before = storage.matches;
    const seekers = [...this.#pods.volumeSeekers(), ...proposed.flatMap((each) => seekerOf(each, storage) ?? [])];
    storage.matches = matchFreeVolumes(seekers, seekers.length > 0 ? freeVolumesIn(storage) : []);
    for (const [claim, volumes] of storage.matches) {
      if (!isDeepStrictEqual(before.get(claim), volumes)) this.#pods.reshapeUsersOf(claim, now);
    }
  }

  #guarded(object: Omit<SkippedObject, 'problem'>, step: () => Change): Change {
    let change: Change = 'none';
    let problem: string | undefined;
    try {
      change = step();
      if (object.kind === 'Pod') problem = this.#pods.problemOf(object.name);
    } catch (error) {
      problem = problemOf(error);
    }
    if (problem === undefined && this.#skipped.size === 0) return change;
    const key = `${object.kind}/${object.name}`;
    if (this.#skipped.get(key)?.problem === problem) return change;
    if (problem === undefined) this.#skipped.delete(key);
    else {
      const skipped = withoutAbsent({
        ...object,
        uid: typeof object.uid === 'string' ? object.uid : undefined,
        problem,
      });
      this.#skipped.set(key, skipped);
      this.#onSkipped?.(skipped);
    }
    return change === 'none' ? 'routine' : change;
  }

  #update(kind: string, key: string, object: unknown, now: number): Change {
    const tables = this.#tables;
    if (this.#devices.update(kind, key, object)) return 'urgent';
    if (!Object.hasOwn(tables, kind)) return 'none';
    if (kind === 'PersistentVolume') return this.#updateVolume(key, object, now);
    if (kind === 'PersistentVolumeClaim') return this.#updateClaim(key, object, now);
    const change = tables[kind as keyof typeof tables].update(key, object);
    if (kind === 'NodeClaim' || kind === 'Deployment') {
      const other = (kind === 'NodeClaim' ? this.#mirroredClaims : this.#withoutSurge).update(key, object);
      return change === 'none' ? other : change;
    }
    if (change === 'none') return change;
    if (kind === 'StorageClass') this.#pods.noteStorageChange();
    if (kind === 'PodDisruptionBudget') this.#pods.noteSelector(tables.PodDisruptionBudget.get(key)?.selector);
    if (kind === 'Service') this.#services.noteChange();
    if (kind === 'Node') this.#devices.learnFrom(key);
    if (kind === 'Node' && object) this.#pods.nodeTally(key, now);
    return change;
  }

  #updateClaim(key: string, object: unknown, now: number): Change {
    const claims = this.#tables.PersistentVolumeClaim;
    const oldVolume = claims.get(key)?.volumeName ?? '';
    if (claims.update(key, object) === 'none') return 'none';
    if (this.#claimByVolume.get(oldVolume) === key) this.#claimByVolume.delete(oldVolume);
    const volume = claims.get(key)?.volumeName;
    if (volume) this.#claimByVolume.set(volume, key);
    return this.#pods.reshapeUsersOf(key, now);
  }

  #priorityOf({ priority, priorityClassName = '' }: PodSpec): number {
    return (
      priority ?? this.#tables.PriorityClass.get(priorityClassName) ?? SYSTEM_PRIORITIES.get(priorityClassName) ?? 0
    );
  }

  #demand(
    tallies: ShapeTally[],
    proposed: readonly Replicas[],
    now: number,
  ): Required<Pick<ClusterView, 'shapes' | 'pending' | 'untried'>> {
    const shapes: Record<string, PodShape> = {};
    const pending: Record<string, PendingPods> = {};
    const untried: Record<string, PendingPods> = {};
    // Volcano refuses only those of a gang's members that do not fit.
    const refusedGangs = new Set(tallies.flatMap(({ isPending, shape }) => (isPending && shape.gang) || []));
    // A scheduler that is refusing pods gets through 50 a second. Waiting for its word on each shape would split one
    // burst into many small plans, which pack worse. A pod that fits a node after all costs nothing to plan.
    const isBacklogged = tallies.some((tally) => tally.isPending);
    for (const tally of tallies) {
      shapes[tally.shape.id] = tally.shape;
      if (tally.successor) shapes[tally.successor.id] ??= tally.successor;
      if (tally.unbound === 0) continue;
      const { id, scheduler, gang = '' } = tally.shape;
      const isQueued = isBacklogged && !scheduler && tally.hasWaitedSince(now - SCHEDULER_LAG);
      if (tally.isPending || isQueued || refusedGangs.has(gang)) pending[id] = tally.pending();
      else if (scheduler) untried[id] = tally.pending();
    }
    for (const { workload, ordinal, count: replicas } of proposed) {
      const shape = workloadShape(workload, this.#around, { ordinal });
      const { count, since } = pending[shape.id] ?? { count: 0, since: now };
      shapes[shape.id] = shape;
      pending[shape.id] = { count: count + replicas, since };
    }
    return { shapes, pending, untried };
  }

  #nodeView(node: facts.NodeFacts, shapes: ClusterView['shapes'], now: number): NodeView {
    const tally = this.#pods.nodeTally(node.name, now);
    const usage = tally.usage();
    const diskLimit = this.#tables.CSINode.get(node.name);
    const known = this.#nodeViews.get(node);
    if (known?.usage === usage && known.view.diskLimit === diskLimit) return known.view;
    const history = remembered(this.#idleHistories, tally, () => new IdleHistory());
    const idleSince = history.note(idleShare(requestsOf(usage.pods, shapes), node.allocatable), now);
    const view = { ...node, ...usage, idleSince, ...(diskLimit === undefined ? {} : { diskLimit }) };
    this.#nodeViews.set(node, { usage, view });
    return view;
  }

  #daemonSets(tallies: ShapeTally[]): PodShape[] {
    const oldestFirst = tallies.filter(({ shape }) => shape.role === 'daemon').sort((a, b) => a.newestAt - b.newestAt);
    const newest = new Map(oldestFirst.map(({ shape }) => [shape.workload, shape]));
    return this.#tables.DaemonSet.sorted().map((set) => daemonShape(set, this.#around, newest.get(qualifiedName(set))));
  }

  /** Capped by kind, so that a flood of bad pods cannot hide a bad pool. */
  #skippedObjects(): SkippedObject[] {
    const counts = new Map<string, number>();
    return [...this.#skipped.values()].filter(({ kind }) => {
      counts.set(kind, (counts.get(kind) ?? 0) + 1);
      return (counts.get(kind) ?? 0) <= MAX_SKIPPED_OF_A_KIND;
    });
  }
}

function keyOf(kind: ResourceKind, { metadata }: Named): string {
  return kind.namespaced ? qualifiedName(metadata) : metadata.name;
}
