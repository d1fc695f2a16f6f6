import { Kinds, type ResourceKind } from '../../../shared/api/kinds.ts';
import { matchesSelector } from '../../../shared/domain/model/rules.ts';
import { toSelector } from '../api/selectors.ts';
import type { Store } from '../api/store.ts';
import { ClusterKinds, controllerOf, isActive, type Pod, referenceTo, type Workload } from '../objects.ts';
import type { Context } from './context.ts';

const KIND: ResourceKind = ClusterKinds.replicaSet;

function selects({ spec }: Workload, pod: Pod): boolean {
  const selector = toSelector(spec.selector ?? { matchLabels: spec.template.metadata?.labels });
  return matchesSelector(selector, pod.metadata.labels ?? {});
}

function settleOwner(store: Store, pod: Pod): void {
  const { namespace, ownerReferences = [] } = pod.metadata;
  const controller = controllerOf(pod);
  if (controller && controller.kind !== KIND.kind) return;
  const current = controller && store.get<Workload>(KIND, { name: controller.name, namespace });
  if (controller && (!current || selects(current, pod))) return;
  const next = store.list<Workload>(KIND, namespace).find((set) => selects(set, pod));
  const owners = [...ownerReferences.filter((owner) => owner !== controller), ...(next ? [referenceTo(next)] : [])];
  store.merge(Kinds.pod, pod, { metadata: { ownerReferences: owners.length > 0 ? owners : null } });
}

/** A ReplicaSet releases a pod whose labels have left its selector, and adopts an orphan whose labels have entered it. */
export function controlOwnership({ store, queue }: Context): void {
  store.listen<Pod>(Kinds.pod, (before, after) => {
    if (!before || !after || before.metadata.labels === after.metadata.labels) return;
    queue.add(`owner ${after.metadata.uid}`, () => {
      const pod = store.get<Pod>(Kinds.pod, after.metadata);
      if (pod && isActive(pod)) settleOwner(store, pod);
    });
  });
}
