// A move's view of the workloads whose pods it releases, and the way back when it is undone.
import { z } from 'zod';
import { namespaceOf } from '../../shared/api/core/fields.ts';
import type { Pod } from '../../shared/api/core/pod.ts';
import { replicaSpecSchema } from '../../shared/api/core/workloads.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { Label } from '../../shared/api/labels.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { evictPod, podsOn, readLivePod } from '../../shared/cluster/evict.ts';
import { returnPod, workloadNameOf } from '../../shared/cluster/release-pod.ts';
import { type LiveWorkload, type Pace, paceOf, surplusOf } from '../../shared/domain/disruption/evictions.ts';
import { isReleased } from '../../shared/domain/view/pod-state.ts';
import { ownerOf } from '../../shared/domain/view/shape-of.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import type { Services } from '../../shared/services/services.ts';
import { PARALLEL_CALLS } from './run.ts';

const scaledSchema = z.object({ spec: replicaSpecSchema });

export function workloadKindOf(pod: Pod): 'Deployment' | 'StatefulSet' | undefined {
  const { labels = {}, ownerReferences } = pod.metadata;
  const owner = ownerReferences?.find(({ controller }) => controller)?.kind;
  if (isReleased(pod) || (owner === 'ReplicaSet' && Object.hasOwn(labels, Label.podTemplateHash))) return 'Deployment';
  return owner === 'StatefulSet' ? owner : undefined;
}

/** The pod's workload as it is now. `pace` is absent when its controller is not one that Joiner can read. */
export async function readWorkload(
  { kubernetes }: Services,
  pod: Pod,
): Promise<{ pace?: Pace; pods: LiveWorkload['pods'] }> {
  const namespace = namespaceOf(pod.metadata);
  const kind = workloadKindOf(pod);
  const ref = { namespace, name: workloadNameOf(pod) };
  const object = kind && (await kubernetes.get(kind === 'Deployment' ? Kinds.deployment : Kinds.statefulSet, ref));
  const spec = object && scaledSchema.parse(object).spec;
  const labels = Object.entries(spec?.selector?.matchLabels ?? {}).map(([key, value]) => `${key}=${value}`);
  const items = await listAll(kubernetes, Kinds.pod, { namespace, labelSelector: labels.join(',') || undefined });
  const { workload } = ownerOf(pod.metadata);
  const pods = items.map(readLivePod).filter(({ metadata }) => ownerOf(metadata).workload === workload);
  return { pace: kind && spec && paceOf(kind, spec), pods };
}

/** Its ReplicaSet adopts it again, and deletes the successor that never became ready. One that is not needed goes. */
async function handBack(services: Services, pod: Pod): Promise<void> {
  const { pace, pods } = await readWorkload(services, pod);
  const isNeeded = pace && surplusOf({ ...pace, pods }, 0, services.clock.now()) <= 0;
  if (!isNeeded && (await evictPod(services, pod, 'its Deployment no longer needs it')) !== 'blocked') return;
  // With its Deployment gone, only the mark lets it be found and evicted later.
  if (!pace) return;
  await returnPod(services, pod);
}

/** For nodes that are to stay after all. One pod at a time, since each changes what its workload can spare. */
export async function handBackPods(services: Services, nodes: readonly string[]): Promise<void> {
  const pods = await inParallel(nodes, PARALLEL_CALLS, (node) => podsOn(services, node));
  for (const pod of pods.flat()) if (isReleased(pod) && !pod.metadata.deletionTimestamp) await handBack(services, pod);
}
