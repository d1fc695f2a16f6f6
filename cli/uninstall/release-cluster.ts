import { FORWARDER_LEASE } from '../../shared/api/core/lease.ts';
import { objectMetaSchema } from '../../shared/api/core/meta.ts';
import { type Node, nodeSchema } from '../../shared/api/core/node.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { Annotation, Label, TaintKey, TERMINATION_FINALIZER } from '../../shared/api/labels.ts';
import { ConflictError, retryOnConflict } from '../../shared/base/errors.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { listBootstrapTokens, removeBootstrapToken } from '../../shared/cluster/bootstrap-tokens.ts';
import { setDeletionCosts } from '../../shared/cluster/deletion-cost.ts';
import { readLivePod } from '../../shared/cluster/evict.ts';
import { liftGate } from '../../shared/cluster/gate.ts';
import { type NodeChange, patchNode } from '../../shared/cluster/patch-node.ts';
import { returnPod } from '../../shared/cluster/release-pod.ts';
import { isReleased } from '../../shared/domain/view/pod-state.ts';
import { type KubeObject, type Kubernetes, listAll } from '../../shared/ports/kubernetes.ts';
import { type Access, PARALLEL_CALLS } from './retire-nodes.ts';

type Metadata = Node['metadata'];

function isOurs({ labels, finalizers }: Metadata): boolean {
  return labels?.[Label.claim] !== undefined || finalizers?.includes(TERMINATION_FINALIZER) === true;
}

function othersFinalizers({ finalizers = [] }: Metadata): string[] {
  return finalizers.filter((finalizer) => finalizer !== TERMINATION_FINALIZER);
}

function released(node: Node): NodeChange {
  const { taints = node.spec.taints, unschedulable } = liftGate(node);
  // A disruption that was being prepared will never be carried out.
  const ours: string[] = [TaintKey.disrupted, TaintKey.poolDeleted, TaintKey.outdated, TaintKey.windingDown];
  const kept = taints.filter(({ key }) => !ours.includes(key));
  const isDraining = node.metadata.labels?.[Label.excludeFromLoadBalancers] === 'joiner';
  const labels = { [Label.windingDown]: null, ...(isDraining && { [Label.excludeFromLoadBalancers]: null }) };
  const annotations = {
    [Annotation.drainingSince]: null,
    [Annotation.drainingCriticalSince]: null,
    [Annotation.emptySince]: null,
  };
  return { unschedulable, labels, annotations, taints: kept, finalizers: othersFinalizers(node.metadata) };
}

/** A mirror goes. A NodeClaim that a user wrote only loses our finalizer. */
function releaseNodeClaim(kubernetes: Kubernetes, { metadata: { name } }: KubeObject): Promise<void> {
  return retryOnConflict(async () => {
    const object = await kubernetes.get(Kinds.nodeClaim, { name });
    if (!object) return;
    const metadata = objectMetaSchema.parse(object.metadata);
    const patch = { metadata: { resourceVersion: metadata.resourceVersion, finalizers: othersFinalizers(metadata) } };
    await kubernetes.patch(Kinds.nodeClaim, { name }, patch);
    if (metadata.labels?.[Label.claim] === name)
      await kubernetes.delete(Kinds.nodeClaim, { name }, { uid: metadata.uid });
  });
}

/** A pod that was released for a surge would run on for ever with no controller. */
function returnReleasedPods(kubernetes: Kubernetes): Promise<void> {
  return retryOnConflict(async () => {
    const pods = (await listAll(kubernetes, Kinds.pod, { labelSelector: Label.releasedHash })).map(readLivePod);
    const returned = await inParallel(pods.filter(isReleased), PARALLEL_CALLS, (pod) => returnPod({ kubernetes }, pod));
    if (returned.includes(false)) throw new ConflictError('A pod changed while it was handed back to its ReplicaSet');
  });
}

function clearDeletionCosts(kubernetes: Kubernetes, { metadata: { name } }: Node): Promise<void> {
  return retryOnConflict(async () => {
    if (!(await setDeletionCosts({ kubernetes }, name, () => 0)))
      throw new ConflictError(`A pod of ${name} changed while its deletion cost was taken off`);
  });
}

/** Removes what Joiner wrote outside its chart. The functions must be gone, or they would take this for a deletion. */
export async function releaseCluster({ kubernetes, options }: Access): Promise<void> {
  await kubernetes.delete(Kinds.lease, { name: FORWARDER_LEASE, namespace: options.cluster.namespace });
  if (options.mode === 'adoption-only') return;

  const nodes = (await listAll(kubernetes, Kinds.node)).map((object) => nodeSchema.parse(object));
  const ourNodes = nodes.filter(({ metadata }) => isOurs(metadata));
  const woundDown = ourNodes.filter(({ metadata }) => metadata.labels?.[Label.windingDown] !== undefined);
  for (const node of woundDown) await clearDeletionCosts(kubernetes, node);
  await inParallel(ourNodes, PARALLEL_CALLS, (node) => patchNode(kubernetes, node, released));
  await returnReleasedPods(kubernetes);

  const isServed = (await kubernetes.servedVersions(Kinds.nodeClaim.group, Kinds.nodeClaim.plural)).length > 0;
  const nodeClaims = isServed ? await listAll(kubernetes, Kinds.nodeClaim) : [];
  const ourClaims = nodeClaims.filter(({ metadata }) => isOurs(objectMetaSchema.parse(metadata)));
  await inParallel(ourClaims, PARALLEL_CALLS, (object) => releaseNodeClaim(kubernetes, object));

  const tokens = await listBootstrapTokens(kubernetes);
  await inParallel(tokens, PARALLEL_CALLS, ({ vmName }) => removeBootstrapToken(kubernetes, vmName));
}
