import { Kinds } from '../../../shared/api/kinds.ts';
import { TaintKey } from '../../../shared/api/labels.ts';
import type { PodShape, Toleration } from '../../../shared/domain/model/pod-shape.ts';
import { admitsNode } from '../../../shared/domain/model/rules.ts';
import { controllerOf, entryOf, type Node, type Pod, type PodSpec, type Workload } from '../objects.ts';
import { needsOf, pinnedNodeOf } from '../scheduler/pod-needs.ts';
import type { OwnedPods } from './owned-pods.ts';

interface Daemon {
  set: Workload;
  tolerations: Toleration[];
  shape: PodShape;
}

function daemonOf(set: Workload): Daemon {
  const { spec } = set.spec.template;
  const conditions = ['disk-pressure', 'memory-pressure', 'pid-pressure', 'unschedulable'];
  if (spec.hostNetwork) conditions.push('network-unavailable');
  const tolerations: Toleration[] = [
    ...(spec.tolerations ?? []),
    ...[TaintKey.notReady, TaintKey.unreachable].map(
      (key) => ({ key, operator: 'Exists', effect: 'NoExecute' }) as const,
    ),
    ...conditions.map(
      (name) => ({ key: `node.kubernetes.io/${name}`, operator: 'Exists', effect: 'NoSchedule' }) as const,
    ),
  ];
  return { set, tolerations, shape: needsOf({ metadata: set.metadata, spec: { ...spec, tolerations } }) };
}

/** A daemon pod goes through the scheduler like any other, with an affinity that names its node. */
function pinTo(name: string, spec: PodSpec): PodSpec {
  const nodeSelectorTerms = [{ matchFields: [{ key: 'metadata.name', operator: 'In' as const, values: [name] }] }];
  const nodeAffinity = { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } };
  return { ...spec, affinity: { ...spec.affinity, nodeAffinity } };
}

/** Works node by node. A changed template reaches a node when its pod is replaced. */
export class DaemonSets {
  private readonly daemons = new Map<string | undefined, Daemon>();
  /** By node, then by DaemonSet. */
  private readonly placed = new Map<string, Map<string | undefined, Pod>>();

  constructor(private readonly pods: OwnedPods) {
    const { store } = pods.context;
    store.listen<Workload>(Kinds.daemonSet, (before, after) => {
      if (before?.spec === after?.spec) return;
      if (after) this.daemons.set(after.metadata.uid, daemonOf(after));
      else this.daemons.delete(before?.metadata.uid);
      for (const node of store.list(Kinds.node)) this.trigger(node.metadata.name);
    });
    store.listen<Node>(Kinds.node, (before, after) => {
      const isSame = before?.spec === after?.spec && before?.metadata.labels === after?.metadata.labels;
      if (!isSame) this.trigger((after ?? before)?.metadata.name ?? '');
    });
    store.listen<Pod>(Kinds.pod, (before, after) => this.notePod(after ?? before, after === undefined));
    pods.control(Kinds.daemonSet, (set) => {
      const { active, healthy } = pods.countsOf(set);
      return { desiredNumberScheduled: active, currentNumberScheduled: active, numberReady: healthy };
    });
  }

  private notePod(pod: Pod | undefined, isGone: boolean): void {
    const owner = pod && controllerOf(pod);
    if (!pod || owner?.kind !== Kinds.daemonSet.kind) return;
    const node = pod.spec.nodeName ?? pinnedNodeOf(pod.spec) ?? '';
    const placed = entryOf(this.placed, node, () => new Map());
    if (isGone) placed.delete(owner.uid);
    else placed.set(owner.uid, pod);
    if (placed.size === 0) this.placed.delete(node);
    if (isGone) this.trigger(node);
  }

  private trigger(name: string): void {
    if (this.daemons.size > 0) this.pods.context.queue.add(`daemons ${name}`, () => this.reconcile(name));
  }

  private reconcile(name: string): void {
    const { store } = this.pods.context;
    const node = store.get<Node>(Kinds.node, { name });
    const taints = node?.spec.taints ?? [];
    for (const [uid, { set, shape, tolerations }] of this.daemons) {
      const pod = this.placed.get(name)?.get(uid);
      // A NoSchedule taint keeps a new pod off, and leaves one that is there.
      const barring = pod ? taints.filter(({ effect }) => effect === 'NoExecute') : taints;
      const belongs = node !== undefined && admitsNode(shape, node.metadata.labels ?? {}, barring);
      if (pod && !belongs) store.delete(Kinds.pod, pod);
      if (!pod && belongs) this.pods.create(set, {}, (spec) => ({ ...pinTo(name, spec), tolerations }));
    }
  }
}
