import { ForeignKinds } from '../../../shared/api/foreign-kinds.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { toResources } from '../../../shared/api/quantity.ts';
import type { PodShape } from '../../../shared/domain/model/pod-shape.ts';
import { addAmounts } from '../../../shared/domain/model/resources.ts';
import type { Store } from '../api/store.ts';
import { addCount, entryOf, isFinished, type Node, type Pod, type Stored } from '../objects.ts';
import { DEVICES, devicesIn, withDeviceNeeds } from './devices.ts';
import { NodeState } from './node-state.ts';
import { needsOf } from './pod-needs.ts';
import { Topology } from './topology.ts';
import { claimNamesOf, DISK_DRIVER, volumeNeedsOf } from './volumes.ts';

type CsiNode = Stored<{ drivers?: { name: string; allocatable?: { count?: number } }[] }>;

/** Nodes and the pods bound to them, kept in step with the store. */
export class SchedulerCache {
  readonly nodes = new Map<string, NodeState>();
  readonly topology: Topology;
  /** Rises with every change to a node or to what is bound, any of which may satisfy a topology rule. */
  changes = 0;
  /** The nodes that may have become able to take a pod, oldest first. */
  private readonly freed: NodeState[] = [];
  private forgotten = 0;
  /** Bound pods, by priority. */
  private readonly priorities = new Map<number, number>();
  /** Bound pods, by the claims that they mount. */
  private readonly mounts = new Map<string, number>();
  private readonly shapes = new Map<string, PodShape>();
  private readonly tolerationLists = new Map<string, number>();
  private readonly templateShapes = new WeakMap<object, { labels: unknown; tolerations: unknown; shape: PodShape }>();

  constructor(
    private readonly store: Store,
    private readonly onChange: () => void,
  ) {
    this.topology = new Topology(this.nodes, (name) => store.get(Kinds.namespace, { name })?.metadata.labels ?? {});
    store.listen<Node>(Kinds.node, (before, after) => this.noteNode(before, after));
    store.listen<Pod>(Kinds.pod, (before, after) => this.notePod(before, after));
    store.listen(ForeignKinds.resourceSlice, (before, after) => {
      const [old, next] = [devicesIn(before), devicesIn(after)];
      const name = (next ?? old)?.node;
      if (name === undefined) return;
      const node = this.node(name);
      node.allocatable = addAmounts(node.allocatable, { [DEVICES]: (next?.count ?? 0) - (old?.count ?? 0) });
      this.free(node);
    });
    store.listen<CsiNode>(Kinds.csiNode, (before, after) => {
      const node = this.node((after ?? before)?.metadata.name ?? '');
      const driver = after?.spec.drivers?.find(({ name }) => name === DISK_DRIVER);
      node.diskLimit = driver?.allocatable?.count ?? Number.POSITIVE_INFINITY;
      this.free(node);
    });
  }

  get cursor(): number {
    return this.forgotten + this.freed.length;
  }

  /** All nodes, for a cursor that is absent or too old. */
  freedSince(cursor: number | undefined): Iterable<NodeState> {
    if (cursor === undefined || cursor < this.forgotten) return this.nodes.values();
    return this.freed.slice(cursor - this.forgotten);
  }

  free(node: NodeState): void {
    if (this.freed.push(node) > 4 * this.nodes.size + 1000) {
      this.forgotten += this.freed.splice(0, this.freed.length >> 1).length;
    }
    this.changes++;
    this.onChange();
  }

  /** Equal for equal lists. */
  numberOfTolerations({ tolerations = [] }: PodShape): number {
    return entryOf(this.tolerationLists, JSON.stringify(tolerations), () => this.tolerationLists.size + 1);
  }

  holdsLowerThan(priority: number): boolean {
    return [...this.priorities.keys()].some((other) => other < priority);
  }

  wantsClaimInUse({ sharedClaims = [] }: PodShape): boolean {
    return sharedClaims.some(({ name, within }) => within === 'pod' && this.mounts.has(name));
  }

  node(name: string): NodeState {
    return entryOf(this.nodes, name, () => new NodeState(name));
  }

  /** Equal needs give the same object. Pods of one template share their parts, and so are read once. */
  shapeOf(pod: Pod): PodShape {
    const { containers, tolerations } = pod.spec;
    const { labels } = pod.metadata;
    const hasClaims = pod.spec.volumes !== undefined && claimNamesOf(pod).length > 0;
    const known = this.templateShapes.get(containers);
    if (known && !hasClaims && known.labels === labels && known.tolerations === tolerations) return known.shape;
    const needs = {
      ...withDeviceNeeds(this.store, pod, needsOf(pod)),
      ...(hasClaims && volumeNeedsOf(this.store, pod)),
    };
    const shape = entryOf(this.shapes, JSON.stringify(needs), () => ({ ...needs, id: String(this.shapes.size) }));
    this.templateShapes.set(containers, { labels, tolerations, shape });
    return shape;
  }

  private noteNode(before: Node | undefined, after: Node | undefined): void {
    const isSame = before?.spec === after?.spec && before?.metadata.labels === after?.metadata.labels;
    if (isSame && before?.status?.allocatable === after?.status?.allocatable) return;
    const node = this.node((after ?? before)?.metadata.name ?? '');
    this.topology.changeNode(node, () => {
      const cordon = { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' } as const;
      node.exists = after !== undefined;
      node.labels = after?.metadata.labels ?? {};
      node.taints = [...(after?.spec.taints ?? []), ...(after?.spec.unschedulable ? [cordon] : [])];
      node.allocatable = { ...toResources(after?.status?.allocatable), [DEVICES]: node.allocatable[DEVICES] ?? 0 };
    });
    this.free(node);
  }

  private countBound({ priority, sharedClaims = [] }: PodShape, change: number): void {
    addCount(this.priorities, priority, change);
    for (const { name } of sharedClaims) addCount(this.mounts, name, change);
  }

  private notePod(before: Pod | undefined, after: Pod | undefined): void {
    const pod = after ?? before;
    if (!pod?.spec.nodeName) return;
    const { name, namespace, uid = '', labels, deletionTimestamp } = pod.metadata;
    const node = this.node(pod.spec.nodeName);
    const old = node.residents.get(uid);
    const stays = after !== undefined && !isFinished(after);
    const isTerminating = Boolean(deletionTimestamp);
    const isResized = old !== undefined && before?.spec.containers !== pod.spec.containers;
    if (stays && !isResized && old?.isTerminating === isTerminating && before?.metadata.labels === labels) return;
    if (old) {
      node.residents.delete(uid);
      node.count(old.shape, -1);
      this.countBound(old.shape, -1);
      this.topology.count(node, old, -1);
    }
    if (!stays) {
      this.free(node);
      return;
    }
    const resident = { ref: { name, namespace }, shape: this.shapeOf(pod), isTerminating };
    this.topology.count(node, resident, 1);
    node.residents.set(uid, resident);
    node.count(resident.shape, 1);
    this.countBound(resident.shape, 1);
    if (isResized) this.free(node);
    this.changes++;
    this.onChange();
  }
}
