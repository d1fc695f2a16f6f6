import type { Taint } from '../../../shared/api/core/meta.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { TaintKey } from '../../../shared/api/labels.ts';
import { SECOND } from '../../../shared/base/time.ts';
import { tolerates } from '../../../shared/domain/model/rules.ts';
import { conditionOf, isHealthy, type Node, type Pod, withCondition } from '../objects.ts';
import type { Context } from './context.ts';

const UNSCHEDULABLE = 'node.kubernetes.io/unschedulable';
/** How long the pod garbage collector waits for a deleted Node to come back. */
const QUARANTINE = 40 * SECOND;

function wantedTaints(node: Node, now: string): Taint[] {
  const ready = conditionOf(node, 'Ready')?.status;
  const wanted: Taint[] = node.spec.unschedulable ? [{ key: UNSCHEDULABLE, effect: 'NoSchedule' }] : [];
  if (ready === 'False' || ready === 'Unknown') {
    const key = ready === 'False' ? TaintKey.notReady : TaintKey.unreachable;
    wanted.push({ key, effect: 'NoSchedule', timeAdded: now }, { key, effect: 'NoExecute', timeAdded: now });
  }
  const isSame = (a: Taint, b: Taint): boolean => a.key === b.key && a.effect === b.effect;
  const managed: string[] = ready ? [UNSCHEDULABLE, TaintKey.notReady, TaintKey.unreachable] : [UNSCHEDULABLE];
  const kept = (node.spec.taints ?? []).filter(
    (taint) => !managed.includes(taint.key) || wanted.some((other) => isSame(taint, other)),
  );
  return [...kept, ...wanted.filter((taint) => !kept.some((other) => isSame(taint, other)))];
}

/** When a NoExecute taint drives the pod off: never, if it is tolerated without a limit. */
function evictionTime(pod: Pod, taint: Taint): number {
  const toleration = pod.spec.tolerations?.find((candidate) => tolerates([candidate], taint));
  if (!toleration) return 0;
  const since = Date.parse(taint.timeAdded ?? pod.metadata.creationTimestamp ?? '');
  return since + (toleration.tolerationSeconds ?? Number.POSITIVE_INFINITY) * SECOND;
}

function evictByTaints(context: Context, name: string): void {
  const { store, clock, queue } = context;
  const taints = store.get<Node>(Kinds.node, { name })?.spec.taints?.filter(({ effect }) => effect === 'NoExecute');
  if (!taints?.length) return;
  let next = Number.POSITIVE_INFINITY;
  for (const pod of store.podsOn(name)) {
    const time = Math.min(...taints.map((taint) => evictionTime(pod, taint)));
    if (time <= clock.now()) store.delete(Kinds.pod, pod);
    else next = Math.min(next, time);
  }
  if (Number.isFinite(next)) queue.addAfter(next - clock.now(), `taints ${name}`, () => evictByTaints(context, name));
}

function reconcile(context: Context, name: string): void {
  const { store } = context;
  const node = store.get<Node>(Kinds.node, { name });
  if (!node) return;
  const now = store.timestamp();
  const taints = wantedTaints(node, now);
  store.merge(Kinds.node, node, { spec: { taints: taints.length > 0 ? taints : null } });
  if ((conditionOf(node, 'Ready')?.status ?? 'True') !== 'True') {
    for (const pod of store.podsOn(name).filter(isHealthy)) {
      const conditions = withCondition(pod, { type: 'Ready', status: 'False', lastTransitionTime: now });
      store.merge(Kinds.pod, pod, { status: { conditions } });
    }
  }
  evictByTaints(context, name);
}

export function controlNodeLifecycle(context: Context): void {
  const { store, queue } = context;
  store.listen<Node>(Kinds.node, (before, after) => {
    const name = (after ?? before)?.metadata.name ?? '';
    if (!after) {
      queue.addAfter(QUARANTINE, `orphans ${name}`, () => {
        if (!store.get(Kinds.node, { name })) for (const pod of store.podsOn(name)) store.delete(Kinds.pod, pod, 0);
      });
    } else if (after.spec !== before?.spec || after.status?.conditions !== before.status?.conditions) {
      queue.add(`lifecycle ${name}`, () => reconcile(context, name));
    }
  });
  store.listen<Pod>(Kinds.pod, (before, after) => {
    const name = after?.spec.nodeName;
    if (name && !before?.spec.nodeName) queue.add(`taints ${name}`, () => evictByTaints(context, name));
  });
}
