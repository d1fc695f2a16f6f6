import type { Node } from '../../api/core/node.ts';
import type { Pod } from '../../api/core/pod.ts';
import { Kinds } from '../../api/kinds.ts';
import type { PodShape } from '../../domain/model/pod-shape.ts';
import { daemonsFor } from '../../domain/model/rules.ts';
import { pinnedNodeOf } from '../../domain/view/daemon-pin.ts';
import { ownerOf } from '../../domain/view/shape-of.ts';
import { type Kubernetes, listAll } from '../../ports/kubernetes.ts';
import { taintsBesideGate } from '../gate.ts';
import { asPending, labelSelectorOf, type PendingPod } from '../pending-pods.ts';

function belongsTo(pod: Pod, daemon: PodShape): boolean {
  const { role, workload } = ownerOf(pod.metadata);
  return role === 'daemon' && workload === daemon.workload;
}

/** The DaemonSets that would run on the node but for its gate, and have no pod among `present`. */
export function missingDaemons(daemonSets: readonly PodShape[], node: Node, present: readonly Pod[]): PodShape[] {
  return daemonsFor(daemonSets, node.metadata.labels ?? {}, taintsBesideGate(node)).filter(
    (daemon) => !present.some((pod) => belongsTo(pod, daemon)),
  );
}

/** The pod that a DaemonSet has made for the node, while it is unbound. */
export async function findDaemonPod(
  kubernetes: Kubernetes,
  daemon: PodShape,
  node: string,
): Promise<PendingPod | undefined> {
  const unbound = await listAll(kubernetes, Kinds.pod, {
    namespace: daemon.namespace,
    labelSelector: labelSelectorOf(daemon),
    fieldSelector: 'spec.nodeName=',
    cached: true,
  });
  return unbound
    .filter((object) => pinnedNodeOf(object) === node)
    .flatMap((object) => asPending(object) ?? [])
    .find(({ pod }) => belongsTo(pod, daemon));
}
