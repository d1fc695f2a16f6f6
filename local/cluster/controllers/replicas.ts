import { Kinds } from '../../../shared/api/kinds.ts';
import type { Store } from '../api/store.ts';
import {
  addCount,
  type ClaimTemplate,
  ClusterKinds,
  conditionOf,
  isActive,
  isFinished,
  isHealthy,
  type Metadata,
  type Pod,
  type Workload,
} from '../objects.ts';
import type { OwnedPods } from './owned-pods.ts';

/** Pods made in one reconcile, as in kube-controller-manager. */
const BURST = 500;

function progressOf(pod: Pod): number {
  return Number(Boolean(pod.spec.nodeName)) + Number(pod.status?.phase === 'Running') + Number(isHealthy(pod));
}

function deletionCostOf(pod: Pod): number {
  return Number(pod.metadata.annotations?.['controller.kubernetes.io/pod-deletion-cost'] ?? 0);
}

/** In powers of two of nanoseconds, so pods of about one age are alike. */
function readyAgeOf(pod: Pod, now: number): number {
  const since = Date.parse(conditionOf(pod, 'Ready')?.lastTransitionTime ?? '');
  return now > since ? Math.floor(Math.log2((now - since) * 1e6)) : 0;
}

/** The least far along go first, then the cheapest, those on crowded nodes, and the youngest. Random names break the ties. */
function inDeletionOrder(pods: Pod[], now: number): Pod[] {
  const perNode = new Map<string | undefined, number>();
  for (const pod of pods) addCount(perNode, pod.spec.nodeName, 1);
  const crowdOf = (pod: Pod): number => perNode.get(pod.spec.nodeName) ?? 0;
  return pods.sort(
    (a, b) =>
      progressOf(a) - progressOf(b) ||
      deletionCostOf(a) - deletionCostOf(b) ||
      crowdOf(b) - crowdOf(a) ||
      readyAgeOf(a, now) - readyAgeOf(b, now) ||
      (a.metadata.name < b.metadata.name ? -1 : 1),
  );
}

function keepActive(pods: OwnedPods, owner: Workload, wanted: number): void {
  const { store, clock } = pods.context;
  const missing = wanted - pods.countsOf(owner).active;
  for (let made = 0; made < Math.min(missing, BURST); made++) if (!pods.create(owner)) return;
  if (missing >= 0) return;
  const active = store.ownedBy<Pod>(Kinds.pod, owner).filter(isActive);
  for (const pod of inDeletionOrder(active, clock.now()).slice(0, -missing)) store.delete(Kinds.pod, pod);
}

function replicaStatus(pods: OwnedPods, owner: Workload): object {
  const { active, healthy } = pods.countsOf(owner);
  return { replicas: active, readyReplicas: healthy, availableReplicas: healthy };
}

function reconcileJob(pods: OwnedPods, job: Workload): object {
  const { parallelism = 1, completions, suspend } = job.spec;
  const succeeded = pods.successesOf(job);
  // With no `completions`, the first success starts no more pods, and lets the others finish.
  const unfinished = succeeded > 0 ? pods.countsOf(job).active : parallelism;
  const left = completions === undefined ? unfinished : completions - succeeded;
  keepActive(pods, job, suspend ? 0 : Math.max(0, Math.min(parallelism, left)));
  const conditions = succeeded > 0 && left <= 0 ? [{ type: 'Complete', status: 'True' }] : undefined;
  return { active: pods.countsOf(job).active, succeeded, conditions };
}

export function ensureClaim(store: Store, metadata: Metadata, { spec = {} }: ClaimTemplate): void {
  if (store.get(Kinds.persistentVolumeClaim, metadata)) return;
  const claim = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata, spec, status: { phase: 'Pending' } };
  store.insert(Kinds.persistentVolumeClaim, claim);
}

function createMember(pods: OwnedPods, set: Workload, ordinal: number): void {
  const name = `${set.metadata.name}-${ordinal}`;
  const volumes = (set.spec.volumeClaimTemplates ?? []).map((template) => {
    const volume = template.metadata?.name ?? '';
    const claimName = `${volume}-${name}`;
    ensureClaim(pods.context.store, { name: claimName, namespace: set.metadata.namespace }, template);
    return { name: volume, persistentVolumeClaim: { claimName } };
  });
  const labels = {
    ...set.spec.template.metadata?.labels,
    'statefulset.kubernetes.io/pod-name': name,
    'apps.kubernetes.io/pod-index': String(ordinal),
  };
  pods.create(set, { name, labels }, (spec) => {
    // A claim template replaces the pod's volume of the same name.
    const others = (spec.volumes ?? []).filter((own) => !volumes.some((claimed) => claimed.name === own.name));
    return volumes.length > 0 ? { ...spec, volumes: [...volumes, ...others] } : spec;
  });
}

/** A member is replaced only once its pod is gone, and a new template reaches it only then. */
function reconcileStatefulSet(pods: OwnedPods, set: Workload): object {
  const { store } = pods.context;
  const { name, namespace } = set.metadata;
  const { replicas = 1, podManagementPolicy, ordinals } = set.spec;
  const first = ordinals?.start ?? 0;
  for (let ordinal = first; ordinal < first + replicas; ordinal++) {
    const pod = store.get<Pod>(Kinds.pod, { name: `${name}-${ordinal}`, namespace });
    if (!pod) createMember(pods, set, ordinal);
    else if (isFinished(pod)) store.delete(Kinds.pod, pod);
    if (podManagementPolicy !== 'Parallel' && !(pod && isHealthy(pod))) break;
  }
  for (const pod of store.ownedBy(Kinds.pod, set)) {
    const ordinal = Number(pod.metadata.name.slice(name.length + 1));
    if (ordinal < first || ordinal >= first + replicas) store.delete(Kinds.pod, pod);
  }
  return { ...replicaStatus(pods, set), updatedReplicas: pods.countsOf(set).active };
}

export function controlReplicas(pods: OwnedPods): void {
  for (const kind of [ClusterKinds.replicaSet, ClusterKinds.replicationController]) {
    pods.control(kind, (set) => {
      keepActive(pods, set, set.spec.replicas ?? 1);
      return replicaStatus(pods, set);
    });
  }
  pods.control(ClusterKinds.job, (job) => reconcileJob(pods, job));
  pods.control(Kinds.statefulSet, (set) => reconcileStatefulSet(pods, set));
}
