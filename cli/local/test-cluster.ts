import { STAND_IN_LABEL } from '../../local/nodes/stand-in-nodes.ts';
import { connectKubeconfig } from '../../shared/adapters/kubernetes/kubeconfig.ts';
import { objectMetaSchema } from '../../shared/api/core/meta.ts';
import { generateCrds } from '../../shared/api/crds.ts';
import { Kinds, type ResourceKind } from '../../shared/api/kinds.ts';
import { Label, TERMINATION_FINALIZER } from '../../shared/api/labels.ts';
import { systemClock } from '../../shared/base/clock.ts';
import { ConflictError, InputError } from '../../shared/base/errors.ts';
import { listBootstrapTokens, removeBootstrapToken } from '../../shared/cluster/bootstrap-tokens.ts';
import { readCluster } from '../../shared/cluster/read-cluster.ts';
import { type KubeObject, type Kubernetes, listAll } from '../../shared/ports/kubernetes.ts';
import { kindOf } from '../input/known-kinds.ts';
import type { ServedCluster } from './serve.ts';
import type { ClusterStep } from './steps.ts';

const CRD_LOOKS = 100;

/** False when it exists already. */
function create(kubernetes: Kubernetes, kind: ResourceKind, object: KubeObject): Promise<boolean> {
  return kubernetes.create(kind, object).then(
    () => true,
    (error: unknown) => (error instanceof ConflictError ? false : Promise.reject(error)),
  );
}

async function installCrds(kubernetes: Kubernetes): Promise<void> {
  for (const crd of generateCrds()) {
    await create(kubernetes, Kinds.customResourceDefinition, crd);
    const [plural = '', ...group] = crd.metadata.name.split('.');
    for (
      let look = 0;
      look < CRD_LOOKS && (await kubernetes.servedVersions(group.join('.'), plural)).length === 0;
      look++
    ) {
      await systemClock.sleep(100);
    }
  }
}

async function apply(kubernetes: Kubernetes, objects: readonly KubeObject[]): Promise<void> {
  for (const name of new Set(objects.map(({ metadata }) => metadata.namespace))) {
    if (name) await create(kubernetes, Kinds.namespace, { metadata: { name } });
  }
  for (const { status: _status, apiVersion: _version, ...object } of objects) {
    const kind = kindOf(object);
    const fresh = { ...object, metadata: { ...object.metadata, uid: undefined, resourceVersion: undefined } };
    if (!(await create(kubernetes, kind, fresh))) await kubernetes.patch(kind, fresh.metadata, fresh);
  }
}

async function takeStep(kubernetes: Kubernetes, step: ClusterStep): Promise<void> {
  if (step.verb === 'apply') await apply(kubernetes, step.objects);
  if (step.verb === 'delete') await kubernetes.delete(step.kind, step.ref);
  if (step.verb !== 'scale') return;
  const patch = { spec: { replicas: step.replicas } };
  const scaled =
    (await kubernetes.patch(Kinds.deployment, step.ref, patch)) ??
    (await kubernetes.patch(Kinds.statefulSet, step.ref, patch));
  if (!scaled) throw new InputError('there is no such Deployment or StatefulSet');
}

/** The simulated VMs end with the process, so nothing that stands for them may stay in the cluster. */
async function removeTraces(kubernetes: Kubernetes): Promise<void> {
  for (const { vmName } of await listBootstrapTokens(kubernetes)) await removeBootstrapToken(kubernetes, vmName);
  const traces = [
    [Kinds.nodeClaim, Label.claim],
    [Kinds.node, STAND_IN_LABEL],
  ] as const;
  for (const [kind, labelSelector] of traces) {
    for (const { metadata } of await listAll(kubernetes, kind, { labelSelector })) {
      await kubernetes.patch(kind, metadata, { metadata: { finalizers: null } });
      await kubernetes.delete(kind, metadata);
    }
  }
  // A NodeClaim that the user wrote stays, but nobody would be left to release it.
  for (const { metadata } of await listAll(kubernetes, Kinds.nodeClaim)) {
    const { finalizers = [] } = objectMetaSchema.parse(metadata);
    const others = finalizers.filter((finalizer) => finalizer !== TERMINATION_FINALIZER);
    if (others.length === finalizers.length) continue;
    await kubernetes.patch(Kinds.nodeClaim, metadata, { metadata: { finalizers: others } });
  }
}

/** Stand-in nodes would take real workloads' pods and never run them, so a cluster with real nodes is refused. */
export async function openTestCluster(kubeconfig: string): Promise<ServedCluster> {
  const kubernetes = connectKubeconfig(kubeconfig);
  const { view, classes } = await readCluster(kubernetes, systemClock.now());
  const real = view.nodes.find(({ labels }) => !labels[STAND_IN_LABEL]);
  if (real) {
    throw new InputError(
      `${kubeconfig}: this cluster has real nodes, such as ${real.name}. \`joiner local\` serves only a test control plane with none`,
    );
  }
  return {
    kubernetes,
    pools: view.pools,
    classes,
    async prepare(objects) {
      await installCrds(kubernetes);
      // A run that was killed outright leaves its stand-ins behind.
      await removeTraces(kubernetes);
      await apply(kubernetes, objects);
    },
    take: (step) => takeStep(kubernetes, step),
    tidy: () => removeTraces(kubernetes),
  };
}
