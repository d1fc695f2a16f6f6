import { Kinds } from '../../shared/api/kinds.ts';
import type { ResourceList } from '../../shared/api/quantity.ts';
import type { Clock } from '../../shared/base/clock.ts';
import { InputError } from '../../shared/base/errors.ts';
import type { Random } from '../../shared/base/random.ts';
import type { Labels } from '../../shared/domain/model/pod-shape.ts';
import type { Kubernetes } from '../../shared/ports/kubernetes.ts';
import { runTimeOf } from '../nodes/pod-life.ts';
import { MemoryApi } from './api/memory-api.ts';
import { Store } from './api/store.ts';
import { Watches } from './api/watches.ts';
import { Budgets } from './controllers/budgets.ts';
import { type Context, WorkQueue } from './controllers/context.ts';
import { DaemonSets } from './controllers/daemon-sets.ts';
import { controlDeployments } from './controllers/deployments.ts';
import { controlHousekeeping } from './controllers/housekeeping.ts';
import { controlQueuedJobs } from './controllers/kueue.ts';
import { controlNodeLifecycle } from './controllers/node-lifecycle.ts';
import { OwnedPods } from './controllers/owned-pods.ts';
import { controlOwnership } from './controllers/ownership.ts';
import { controlReplicas } from './controllers/replicas.ts';
import { ClusterKinds, controllerOf, isActive, type Node, type Pod } from './objects.ts';
import { Scheduler } from './scheduler/scheduler.ts';

export interface MemoryClusterOptions {
  clock: Clock;
  random: Random;
  version?: string;
  /** Scheduling attempts in a second. */
  podsPerSecond?: number;
  /** Changes of each kind that a watch can surely resume over. */
  watchHistory?: number;
}

const NAMESPACES = ['default', 'kube-system', 'kube-public', 'kube-node-lease'];
const PRIORITY_CLASSES = { 'system-cluster-critical': 2_000_000_000, 'system-node-critical': 2_000_001_000 };
/** Kinds that other objects need in order to be admitted. */
const FOUNDATIONS = new Set<unknown>(['CustomResourceDefinition', 'Namespace', 'PriorityClass', 'RuntimeClass']);

/**
 * A control plane in memory: the API server, the controllers and the scheduler, but no kubelets. The API answers at
 * once, and the rest acts as the clock moves.
 */
export class MemoryCluster {
  readonly api: Kubernetes;
  private readonly server: MemoryApi;
  private readonly store: Store;
  private readonly watches: Watches;
  private readonly queue: WorkQueue;
  private readonly counts = { running: 0, pending: 0 };

  constructor({ clock, random, version = '1.34.3', podsPerSecond = 1000, watchHistory = 5000 }: MemoryClusterOptions) {
    const store = new Store(clock);
    const context: Context = { store, clock, random, queue: new WorkQueue(clock) };
    this.store = store;
    this.queue = context.queue;
    this.watches = new Watches(store, watchHistory);
    const budgets = new Budgets(context);
    this.server = new MemoryApi({ store, watches: this.watches, budgets, clock, random, version });
    this.api = this.server;

    const pods = new OwnedPods(context);
    controlDeployments(pods);
    controlReplicas(pods);
    controlQueuedJobs(context);
    controlOwnership(context);
    new DaemonSets(pods);
    controlNodeLifecycle(context);
    controlHousekeeping(context);
    new Scheduler(context, budgets, podsPerSecond);
    store.listen<Pod>(Kinds.pod, (before, after) => {
      this.count(before, -1);
      this.count(after, 1);
    });

    this.apply(NAMESPACES.map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } })));
    for (const [name, value] of Object.entries(PRIORITY_CLASSES)) {
      this.apply([{ apiVersion: 'scheduling.k8s.io/v1', kind: 'PriorityClass', metadata: { name }, value }]);
    }
  }

  /**
   * Creates objects, or merges them into those of the same name. Unlike the API it keeps the status and uid that it is
   * given, and makes missing namespaces. It returns the objects that it left out because their kind is not served.
   */
  apply<T extends object>(objects: readonly T[]): T[] {
    const isFoundation = (object: T): boolean => 'kind' in object && FOUNDATIONS.has(object.kind);
    const ordered = [...objects.filter(isFoundation), ...objects.filter((object) => !isFoundation(object))];
    return ordered.filter((object) => !this.server.load(object));
  }

  scale(namespace: string, name: string, replicas: number): void {
    const kinds = [Kinds.deployment, Kinds.statefulSet, ClusterKinds.replicaSet, ClusterKinds.replicationController];
    const workload = kinds.map((kind) => this.store.get(kind, { name, namespace })).find(Boolean);
    if (!workload) throw new InputError(`There is no workload ${namespace}/${name} to scale`);
    const { apiVersion, kind } = workload;
    this.apply([{ apiVersion, kind, metadata: { name, namespace }, spec: { replicas } }]);
  }

  /** Resizes in place the first container of each pod that a workload has now, or of the pod of that name. */
  resize(namespace: string, name: string, requests: ResourceList): void {
    for (const pod of this.store.list<Pod>(Kinds.pod, namespace)) {
      const owner = controllerOf(pod)?.name ?? pod.metadata.name;
      if (!isActive(pod) || (owner !== name && owner !== `${name}-${pod.metadata.labels?.['pod-template-hash']}`))
        continue;
      const [first, ...others] = pod.spec.containers;
      const resources = { ...first?.resources, requests: { ...first?.resources?.requests, ...requests } };
      this.store.merge(Kinds.pod, pod, { spec: { containers: [{ ...first, resources }, ...others] } });
    }
  }

  /** Plays the device plugins: from now on, each node advertises the extended resources that its labels call for. */
  runDevicePlugins(devicesOn: (labels: Labels) => ResourceList): void {
    this.store.listen<Node>(Kinds.node, (_, node) => {
      if (!node) return;
      const devices = devicesOn(node.metadata.labels ?? {});
      if (Object.keys(devices).every((name) => node.status?.allocatable?.[name] !== undefined)) return;
      this.queue.add(`devices ${node.metadata.name}`, () => {
        const current = this.store.get(Kinds.node, node.metadata);
        if (current) this.store.merge(Kinds.node, current, { status: { capacity: devices, allocatable: devices } });
      });
    });
  }

  /** Daemon pods, static pods and pods that are ending are not counted. */
  podCounts(): { running: number; pending: number } {
    return { ...this.counts };
  }

  /** Whether a bound pod of a Job, or one with no controller, has yet to run its course. */
  hasPodsThatEnd(): boolean {
    return this.store.list<Pod>(Kinds.pod).some((pod) => {
      if (runTimeOf(pod.metadata) === undefined || !pod.spec.nodeName || !isActive(pod)) return false;
      return [undefined, ClusterKinds.job.kind].includes(controllerOf(pod)?.kind);
    });
  }

  /** Closes every open watch, as a restarting server does. They can resume. */
  cutWatches(): void {
    this.watches.cut();
  }

  /** Forgets all history, so that every watch ends with a 410 and must list again. */
  expireWatches(): void {
    this.watches.expire();
  }

  private count(pod: Pod | undefined, change: number): void {
    if (!pod || !isActive(pod)) return;
    const owner = controllerOf(pod)?.kind;
    if (owner === Kinds.daemonSet.kind || owner === Kinds.node.kind) return;
    this.counts[pod.status?.phase === 'Running' ? 'running' : 'pending'] += change;
  }
}
