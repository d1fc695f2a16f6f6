import pLimit from 'p-limit';
import type { Condition } from '../../shared/api/core/meta.ts';
import { ForeignKinds } from '../../shared/api/foreign-kinds.ts';
import { Kinds, type ResourceKind } from '../../shared/api/kinds.ts';
import { type Clock, systemClock } from '../../shared/base/clock.ts';
import { ConflictError, LastingError, retryOnConflict } from '../../shared/base/errors.ts';
import { SECOND, toTimestamp } from '../../shared/base/time.ts';
import type { KubeObject, Kubernetes } from '../../shared/ports/kubernetes.ts';
import {
  conditionOf,
  controllerOf,
  isHealthy,
  type Node,
  type Pod,
  referenceTo,
  withCondition,
} from '../cluster/objects.ts';
import { DISK_DRIVER } from '../cluster/scheduler/volumes.ts';
import { BoundPods } from './bound-pods.ts';
import { gpuSliceOf } from './gpu-driver.ts';
import {
  agentsPatch,
  nodeObject,
  readyCondition,
  STAND_IN_LABEL,
  type StandInNode,
  type Startup,
} from './node-object.ts';
import { nextStepOf, type PodStep, runTimeOf, statusAfter } from './pod-life.ts';

export { STAND_IN_LABEL, type StandInNode } from './node-object.ts';

const LEASE_RENEWAL = 10 * SECOND;
const NODE_MONITOR_GRACE = 40 * SECOND;

/** The `Startup` fields are defaults for every node. */
export interface StandInNodesOptions extends Omit<Startup, 'readyAfterMs'> {
  kubernetes: Kubernetes;
  clock: Clock;
  readyAfterMs?: number | (() => number);
  /** On by default in real time. Without Leases, a stopped node marks itself Unknown when a control plane would. */
  renewLeases?: boolean;
  /** False when something else publishes the nodes' GPUs, or nothing does. */
  hasGpuDriver?: boolean;
  podStartMs?: number;
  podStopMs?: number;
  /** Told of each failed call. All but invalid ones are tried again. */
  onError?(error: unknown): void;
}

interface Kubelet {
  node: StandInNode;
  /** As it was registered. */
  object?: Node;
  isRunning: boolean;
  hasBooted: boolean;
  isReady: boolean;
}

function isPodOf(pod: Pod, daemonSet: string): boolean {
  const owner = controllerOf(pod);
  return (
    owner?.kind === Kinds.daemonSet.kind && [owner.name, `${pod.metadata.namespace}/${owner.name}`].includes(daemonSet)
  );
}

/** Plays the kubelets of any number of nodes, on a real control plane or one in memory. No container runs. */
export class StandInNodes {
  private readonly kubelets = new Map<string, Kubelet>();
  private readonly busyPods = new Set<string | undefined>();
  private readonly registering = new Set<Promise<unknown>>();
  private readonly waits = new Set<AbortController>();
  private readonly closing = new AbortController();
  /** Each has its own share of connections, so that no burst can hold up a Lease. */
  private readonly limits = { pods: pLimit(32), nodes: pLimit(16), leases: pLimit(16) };
  private readonly kubernetes: Kubernetes;
  private readonly clock: Clock;
  private readonly renewsLeases: boolean;
  private readonly pods: BoundPods;
  private following: Promise<void> | undefined;

  constructor(private readonly options: StandInNodesOptions) {
    const { kubernetes, clock, renewLeases = clock === systemClock, onError = () => undefined } = options;
    this.kubernetes = kubernetes;
    this.clock = clock;
    this.renewsLeases = renewLeases;
    this.pods = new BoundPods({ kubernetes, clock, onError, onPod: (pod) => this.notePod(pod) });
  }

  /** Resolves once the Node is registered, and never rejects. Starting a stopped node brings it back. */
  async start(node: StandInNode): Promise<void> {
    if (this.kubelets.get(node.name)?.isRunning || this.closing.signal.aborted) return;
    const { readyAfterMs: delay, cni, startupTaints } = this.options;
    const readyAfterMs = typeof delay === 'function' ? delay() : delay;
    const kubelet: Kubelet = {
      node: { readyAfterMs, cni, startupTaints, ...node },
      object: this.kubelets.get(node.name)?.object,
      isRunning: true,
      hasBooted: false,
      isReady: false,
    };
    this.kubelets.set(node.name, kubelet);
    this.following ??= this.pods.follow(this.closing.signal);
    const registered = this.persist(
      () => this.register(kubelet),
      () => kubelet.isRunning,
    );
    this.registering.add(registered);
    const isRegistered = await registered;
    this.registering.delete(registered);
    if (isRegistered) void this.boot(kubelet);
    else kubelet.isRunning = false;
  }

  /** As when its VM stops: the Node and its pods stay as they are until the control plane notices. */
  stop(name: string): void {
    const kubelet = this.kubelets.get(name);
    if (!kubelet?.isRunning) return;
    kubelet.isRunning = false;
    if (this.renewsLeases || !kubelet.object) return;
    const markUnknown = (): Promise<void> => this.writeCondition(name, readyCondition('Unknown', this.timestamp()));
    void this.clock
      .sleep(NODE_MONITOR_GRACE)
      .then(() => this.persist(markUnknown, () => this.kubelets.get(name) === kubelet));
  }

  /** Such as `PreemptionScheduled`, which a node problem detector sets. */
  async setCondition(name: string, condition: Condition): Promise<void> {
    await this.persist(
      () => this.writeCondition(name, { lastTransitionTime: this.timestamp(), ...condition }),
      () => true,
    );
  }

  /** Stops every node and removes its Node, whatever finalizers it has gained. */
  async close(): Promise<void> {
    this.closing.abort();
    for (const waiting of this.waits) waiting.abort();
    await Promise.all([this.following, ...this.registering]);
    const remove = async ({ object }: Kubelet): Promise<void> => {
      if (!object) return;
      const { name, uid } = object.metadata;
      await this.kubernetes.delete(Kinds.node, { name }, { uid });
      await this.kubernetes.patch(Kinds.node, { name }, { metadata: { finalizers: null } });
    };
    await Promise.all([...this.kubelets.values()].map((kubelet) => this.limits.nodes(remove, kubelet)));
    this.kubelets.clear();
  }

  private async register(kubelet: Kubelet): Promise<void> {
    const { name, maxDataDisks, gpus } = kubelet.node;
    const object = (await this.createOrGet(Kinds.node, nodeObject(kubelet.node, this.timestamp()))) as Node;
    if (!object.metadata.labels?.[STAND_IN_LABEL]) {
      throw new LastingError('KubernetesInvalid', `Node ${name} exists and is not a stand-in`);
    }
    kubelet.object = object;
    const slice = gpus && this.options.hasGpuDriver !== false && (await gpuSliceOf(this.kubernetes, object, gpus));
    if (slice) await this.createOrGet(ForeignKinds.resourceSlice, slice);
    if (maxDataDisks === undefined) return;
    const drivers = [{ name: DISK_DRIVER, nodeID: name, allocatable: { count: maxDataDisks } }];
    await this.createOrGet(Kinds.csiNode, {
      metadata: { name, ownerReferences: [referenceTo(object)] },
      spec: { drivers },
    });
  }

  private async createOrGet(kind: ResourceKind, object: KubeObject): Promise<KubeObject> {
    try {
      return await this.kubernetes.create(kind, object);
    } catch (error) {
      const existing = error instanceof ConflictError && (await this.kubernetes.get(kind, object.metadata));
      if (existing) return existing;
      throw error;
    }
  }

  private async boot(kubelet: Kubelet): Promise<void> {
    const { name, readyAfterMs, cloudNodeManager } = kubelet.node;
    if (this.renewsLeases) void this.keepLease(kubelet);
    if (cloudNodeManager) await this.syncNode(kubelet);
    if (readyAfterMs) await this.wait(readyAfterMs);
    kubelet.hasBooted = true;
    await this.syncNode(kubelet);
    for (const pod of this.pods.on(name)) this.notePod(pod);
  }

  private async keepLease(kubelet: Kubelet): Promise<void> {
    const { name } = kubelet.node;
    const metadata = {
      name,
      namespace: 'kube-node-lease',
      ownerReferences: kubelet.object && [referenceTo(kubelet.object)],
    };
    const renew = async (): Promise<void> => {
      const renewTime = new Date(this.clock.now()).toISOString().replace('Z', '000Z');
      const spec = { holderIdentity: name, leaseDurationSeconds: NODE_MONITOR_GRACE / SECOND, renewTime };
      const lease = await this.kubernetes.patch(Kinds.lease, metadata, { spec });
      if (!lease) await this.kubernetes.create(Kinds.lease, { metadata, spec });
    };
    while (await this.persist(renew, () => kubelet.isRunning, this.limits.leases)) await this.wait(LEASE_RENEWAL);
  }

  private syncNode(kubelet: Kubelet): Promise<boolean> {
    const { name, cni, startupTaints = [], cloudNodeManager } = kubelet.node;
    const sync = async (): Promise<void> => {
      const pods = this.pods.on(name);
      if (!kubelet.isReady && kubelet.hasBooted && (!cni || pods.some((pod) => isPodOf(pod, cni)))) {
        await this.writeCondition(name, readyCondition('True', this.timestamp()));
        kubelet.isReady = true;
        for (const pod of this.pods.on(name)) this.tend(kubelet, pod);
      }
      const done = startupTaints.filter(({ daemonSet }) =>
        pods.some((pod) => isHealthy(pod) && isPodOf(pod, daemonSet)),
      );
      if (done.length === 0 && !cloudNodeManager) return;
      const current = (await this.kubernetes.get(Kinds.node, { name })) as Node | undefined;
      const patch =
        current &&
        agentsPatch(
          kubelet.node,
          current,
          done.map(({ key }) => key),
        );
      if (patch) await this.kubernetes.patch(Kinds.node, { name }, patch);
    };
    return this.persist(sync, () => kubelet.isRunning);
  }

  private async writeCondition(name: string, condition: Condition): Promise<void> {
    const node = (await this.kubernetes.get(Kinds.node, { name })) as Node | undefined;
    if (!node || conditionOf(node, condition.type)?.status === condition.status) return;
    const metadata = { resourceVersion: node.metadata.resourceVersion };
    const status = { conditions: withCondition(node, condition) };
    await this.kubernetes.patch(Kinds.node, { name }, { metadata, status }, 'status');
  }

  private notePod(pod: Pod): void {
    const kubelet = this.kubelets.get(pod.spec.nodeName ?? '');
    if (!kubelet?.isRunning || !kubelet.hasBooted) return;
    const { cni, startupTaints } = kubelet.node;
    const isAgent = (cni && isPodOf(pod, cni)) || startupTaints?.some(({ daemonSet }) => isPodOf(pod, daemonSet));
    if (isAgent) void this.syncNode(kubelet);
    this.tend(kubelet, pod);
  }

  private tend(kubelet: Kubelet, pod: Pod): void {
    const step = nextStepOf(pod);
    const key = `${step} ${pod.metadata.uid}`;
    if (!step || !kubelet.isRunning || (step !== 'stop' && !kubelet.isReady) || this.busyPods.has(key)) return;
    this.busyPods.add(key);
    void this.advance(kubelet, pod, step).then((isDone) => {
      this.busyPods.delete(key);
      const latest = this.pods.latest(pod);
      const hasNews = latest !== pod || (!isDone && !kubelet.isRunning);
      if (latest && hasNews && !this.closing.signal.aborted) this.notePod(latest);
    });
  }

  private async advance(kubelet: Kubelet, pod: Pod, step: PodStep): Promise<boolean> {
    const { podStartMs = 0, podStopMs = SECOND } = this.options;
    const { uid, deletionGracePeriodSeconds: grace = 0 } = pod.metadata;
    const delays = {
      start: podStartMs,
      succeed: runTimeOf(pod.metadata) ?? 0,
      stop: Math.min(podStopMs, grace * SECOND),
    };
    if (delays[step] > 0) await this.wait(delays[step]);
    const take = async (): Promise<void> => {
      if (step === 'stop') return this.kubernetes.delete(Kinds.pod, pod.metadata, { uid, gracePeriodSeconds: 0 });
      const status = statusAfter(step, this.pods.latest(pod) ?? pod, this.timestamp());
      await this.kubernetes.patch(Kinds.pod, pod.metadata, { metadata: { uid }, status }, 'status');
    };
    const isWanted = (): boolean => {
      const latest = this.pods.latest(pod);
      return kubelet.isRunning && latest !== undefined && nextStepOf(latest) === step;
    };
    return this.persist(take, isWanted, this.limits.pods);
  }

  /** True once the step has succeeded. */
  private async persist(
    step: () => Promise<void>,
    isWanted: () => boolean,
    limit = this.limits.nodes,
  ): Promise<boolean> {
    for (let pause = SECOND; ; pause = Math.min(2 * pause, 8 * SECOND)) {
      try {
        return await limit(async () => {
          if (this.closing.signal.aborted || !isWanted()) return false;
          await retryOnConflict(step);
          return true;
        });
      } catch (error) {
        this.options.onError?.(error);
        if (error instanceof LastingError && error.code === 'KubernetesInvalid') return false;
      }
      await this.wait(pause);
    }
  }

  /** A signal of its own for each wait: thousands of listeners on one signal take quadratic time to add. */
  private async wait(ms: number): Promise<void> {
    const waiting = new AbortController();
    if (this.closing.signal.aborted) return;
    this.waits.add(waiting);
    await this.clock.sleep(ms, waiting.signal);
    this.waits.delete(waiting);
  }

  private timestamp(): string {
    return toTimestamp(this.clock.now());
  }
}
