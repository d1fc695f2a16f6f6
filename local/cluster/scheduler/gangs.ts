import { ForeignKinds } from '../../../shared/api/foreign-kinds.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import type { PodShape } from '../../../shared/domain/model/pod-shape.ts';
import { admitsNode } from '../../../shared/domain/model/rules.ts';
import type { Store } from '../api/store.ts';
import type { Pod, Stored } from '../objects.ts';
import type { SchedulerCache } from './cache.ts';
import type { NodeState } from './node-state.ts';

export function groupNameOf({ metadata: { labels, annotations } }: Pod): string | undefined {
  return (
    labels?.['scheduling.x-k8s.io/pod-group'] ??
    annotations?.['scheduling.k8s.io/group-name'] ??
    annotations?.['scheduling.volcano.sh/group-name']
  );
}

export function membersBeside(store: Store, pod: Pod): Pod[] {
  const name = groupNameOf(pod);
  return store
    .list<Pod>(Kinds.pod, pod.metadata.namespace)
    .filter((each) => groupNameOf(each) === name && !each.metadata.deletionTimestamp);
}

/** Whether enough of the pod's group would have room at once. It tries resources, node rules and ports. */
export function gangMayStart(store: Store, cache: SchedulerCache, pod: Pod): boolean {
  const ref = { name: groupNameOf(pod) ?? '', namespace: pod.metadata.namespace };
  const group =
    store.get<Stored<{ minMember?: number } | undefined>>(ForeignKinds.podGroup, ref) ??
    store.get(ForeignKinds.volcanoPodGroup, ref);
  const members = membersBeside(store, pod);
  const unbound = members.filter(({ spec }) => !spec.nodeName).map((member) => cache.shapeOf(member));
  const tried: [NodeState, PodShape][] = [];
  for (const shape of unbound.sort((a, b) => (b.requests.cpu ?? 0) - (a.requests.cpu ?? 0))) {
    const node = [...cache.nodes.values()].find(
      (each) => each.exists && admitsNode(shape, each.labels, each.taints) && each.hasRoomFor(shape),
    );
    if (!node) continue;
    node.count(shape, 1);
    tried.push([node, shape]);
  }
  for (const [node, shape] of tried) node.count(shape, -1);
  return members.length - unbound.length + tried.length >= (group?.spec?.minMember ?? 1);
}
