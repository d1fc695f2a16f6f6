// A workload as it is at this moment, since a cut is seconds behind the evictions themselves.
import { z } from 'zod';
import { namespaceOf } from '../api/core/fields.ts';
import type { Pod } from '../api/core/pod.ts';
import { replicaSpecSchema } from '../api/core/workloads.ts';
import { Kinds } from '../api/kinds.ts';
import { Label } from '../api/labels.ts';
import { type LiveWorkload, type Pace, paceOf } from '../domain/disruption/evictions.ts';
import { canSurge, holdsVolume, tieOf } from '../domain/disruption/overlap.ts';
import { budgetsOver } from '../domain/disruption/pod-blocks.ts';
import type { ClusterView } from '../domain/model/cluster-view.ts';
import { placementTraits } from '../domain/model/placement-traits.ts';
import { isReleased, standingOf } from '../domain/view/pod-state.ts';
import { ownerOf, type ShapeFields, withId } from '../domain/view/shape-of.ts';
import { listAll } from '../ports/kubernetes.ts';
import type { Services } from '../services/services.ts';
import { readLivePod } from './evict.ts';
import { workloadNameOf } from './release-pod.ts';

const scaledSchema = z.object({ spec: replicaSpecSchema });

function workloadKindOf(pod: Pod): 'Deployment' | 'StatefulSet' | undefined {
  const { labels = {}, ownerReferences } = pod.metadata;
  const owner = ownerReferences?.find(({ controller }) => controller)?.kind;
  if (isReleased(pod) || (owner === 'ReplicaSet' && Object.hasOwn(labels, Label.podTemplateHash))) return 'Deployment';
  return owner === 'StatefulSet' ? owner : undefined;
}

/** A Deployment and a StatefulSet may have one name. */
export function byWorkload<Each extends { pod: Pod; shape: ShapeFields }>(pods: readonly Each[]): [Each, ...Each[]][] {
  const groups = new Map<string, [Each, ...Each[]]>();
  for (const each of pods) {
    const kind = each.shape.uncontrolled || each.shape.finishes ? 'once' : workloadKindOf(each.pod);
    const key = `${kind} ${each.shape.workload}`;
    const group = groups.get(key);
    if (group) group.push(each);
    else groups.set(key, [each]);
  }
  return [...groups.values()];
}

/** `pace` is absent when the pod's controller is not one that Joiner can read. */
export async function readWorkload(
  { kubernetes }: Pick<Services, 'kubernetes'>,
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

/** With all that paces its pods. `replicas` stands in for a controller that cannot be read. */
export async function readLiveWorkload(
  services: Pick<Services, 'kubernetes'>,
  { pod, shape: fields }: { pod: Pod; shape: ShapeFields },
  view: ClusterView,
  replicas?: number,
): Promise<LiveWorkload> {
  const own = withId(fields);
  const { pace, pods } = await readWorkload(services, pod);
  // Only the view knows a pod's volumes.
  const shapes = Object.values(view.shapes).filter((shape) => shape.workload === own.workload && !shape.uncontrolled);
  const [shape = own] = shapes.filter((each) => canSurge(each, view));
  const mayOverlap = canSurge(shape, view) && !shapes.some(holdsVolume);
  const isTied = [own, ...shapes].some((each) => tieOf(each, view));
  const whenPossible = placementTraits(shape).looksBeyondItsNode ? 'last-resort' : 'always';
  const [budget] = budgetsOver(own, view);
  const isDeleted = isReleased(pod) && !pace;
  const unread = {
    wanted: isDeleted ? 0 : (replicas ?? pods.filter(standingOf).length),
    maxSurge: 0,
    maxUnavailable: 1,
  };
  return { ...(pace ?? unread), pods, budget, isTied, surge: mayOverlap && !isTied ? whenPossible : 'never' };
}
