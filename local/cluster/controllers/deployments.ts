import { Kinds } from '../../../shared/api/kinds.ts';
import { stableHash } from '../../../shared/base/hash.ts';
import { ClusterKinds, referenceTo, scaled, type Workload } from '../objects.ts';
import type { OwnedPods } from './owned-pods.ts';

const HASH_LABEL = 'pod-template-hash';

function sum(sets: Workload[], amount: (set: Workload) => number): number {
  return sets.reduce((total, set) => total + amount(set), 0);
}

function wantedOf(set: Workload): number {
  return set.spec.replicas ?? 0;
}

function newReplicaSet(deployment: Workload, hash: string, replicas: number): Workload {
  const { name, namespace } = deployment.metadata;
  const { template, selector = { matchLabels: template.metadata?.labels } } = deployment.spec;
  const labels = { ...template.metadata?.labels, [HASH_LABEL]: hash };
  return {
    apiVersion: 'apps/v1',
    kind: 'ReplicaSet',
    metadata: { name: `${name}-${hash}`, namespace, labels, ownerReferences: [referenceTo(deployment)] },
    spec: {
      replicas,
      selector: { ...selector, matchLabels: { ...selector.matchLabels, [HASH_LABEL]: hash } },
      template: { ...template, metadata: { ...template.metadata, labels } },
    },
  };
}

/** How far a rollout may go above and below the wanted count. */
function slackOf({ spec }: Workload): { surge: number; unavailable: number } {
  const { replicas = 1, strategy } = spec;
  if (strategy?.type === 'Recreate') return { surge: 0, unavailable: replicas };
  const surge = scaled(strategy?.rollingUpdate?.maxSurge ?? '25%', replicas, Math.ceil);
  const unavailable = scaled(strategy?.rollingUpdate?.maxUnavailable ?? '25%', replicas, Math.floor);
  return { surge, unavailable: surge === 0 ? Math.max(1, unavailable) : unavailable };
}

function roll(
  pods: OwnedPods,
  deployment: Workload,
  hash: string,
  current: Workload | undefined,
  old: Workload[],
): void {
  const { store } = pods.context;
  const { replicas = 1, strategy } = deployment.spec;
  const { surge, unavailable } = slackOf(deployment);
  const healthyOf = (set: Workload): number => Math.min(wantedOf(set), pods.countsOf(set).healthy);
  const mustWait = strategy?.type === 'Recreate' && sum(old, (set) => pods.countsOf(set).all) > 0;
  const room = mustWait ? 0 : replicas + surge - sum(old, wantedOf);
  const target = Math.min(replicas, Math.max(room, current ? wantedOf(current) : 0));
  if (current) store.merge(ClusterKinds.replicaSet, current, { spec: { replicas: target } });
  else store.insert(ClusterKinds.replicaSet, newReplicaSet(deployment, hash, target));

  let spare = sum(old, wantedOf) + (current ? healthyOf(current) : 0) - (replicas - unavailable);
  for (const set of old) {
    const removed = Math.max(0, Math.min(spare, wantedOf(set)));
    spare -= removed;
    store.merge(ClusterKinds.replicaSet, set, { spec: { replicas: wantedOf(set) - removed } });
  }
}

export function controlDeployments(pods: OwnedPods): void {
  const hashes = new WeakMap<object, string>();
  pods.control(Kinds.deployment, (deployment) => {
    const { template, paused } = deployment.spec;
    const hash = hashes.get(template) ?? stableHash(template, 10);
    hashes.set(template, hash);
    const sets = pods.context.store.ownedBy<Workload>(ClusterKinds.replicaSet, deployment);
    const current = sets.find((set) => set.metadata.labels?.[HASH_LABEL] === hash);
    const old = sets.filter((set) => set !== current);
    if (!paused) roll(pods, deployment, hash, current, old);
    const healthy = sum(sets, (set) => pods.countsOf(set).healthy);
    return {
      replicas: sum(sets, (set) => pods.countsOf(set).active),
      updatedReplicas: current ? pods.countsOf(current).active : 0,
      readyReplicas: healthy,
      availableReplicas: healthy,
    };
  });
}
