// What Joiner would add if every autoscaler reached its maximum at once.

import { qualifiedName } from '../../shared/api/core/fields.ts';
import { LastingError } from '../../shared/base/errors.ts';
import { remembered } from '../../shared/base/memo.ts';
import type { ClusterView } from '../../shared/domain/model/cluster-view.ts';
import { type ShapeCounts, totalCount } from '../../shared/domain/model/resources.ts';
import { type Kubernetes, listAll } from '../../shared/ports/kubernetes.ts';
import { Known } from '../input/known-kinds.ts';
import { Limits } from '../input/limits.ts';
import type { Autoscaler } from '../input/workload-schemas.ts';

export interface Growth {
  autoscalers: number;
  /** The pods that they could add. */
  demand: ShapeCounts;
  /** Their workloads that have no pod to go by. */
  unknown: string[];
  /** It is past the limit of pods that can be planned. */
  isTooLarge: boolean;
}

/** The report can do without them, and says so. */
export async function listAutoscalers(kubernetes: Kubernetes, notices: string[]): Promise<Autoscaler[]> {
  try {
    const objects = await listAll(kubernetes, Known.autoscaler);
    return objects.flatMap((object) => Known.autoscaler.schema.safeParse(object).data ?? []);
  } catch (error) {
    if (!(error instanceof LastingError)) throw error;
    notices.push(`The cluster's autoscalers are left out: ${error.message}`);
    return [];
  }
}

function podsByWorkload({ nodes, pending, shapes }: ClusterView): Map<string, Record<string, number>> {
  const counts = new Map<string, number>(Object.entries(pending).map(([id, { count }]) => [id, count]));
  for (const { pods } of nodes) for (const id in pods) counts.set(id, (counts.get(id) ?? 0) + (pods[id] ?? 0));
  const workloads = new Map<string, Record<string, number>>();
  for (const [id, count] of counts) {
    const shape = shapes[id];
    if (shape?.role === 'workload')
      remembered(workloads, shape.workload, (): Record<string, number> => ({}))[id] = count;
  }
  return workloads;
}

/** New pods are taken to be like the commonest of their workload. Of two autoscalers of one workload, the later counts. */
export function growthOf(autoscalers: readonly Autoscaler[], view: ClusterView): Growth {
  const maxima = new Map<string, number>();
  for (const { metadata, spec } of autoscalers) {
    const workload = qualifiedName({ namespace: metadata.namespace, name: spec.scaleTargetRef.name });
    if (spec.maxReplicas !== undefined) maxima.set(workload, spec.maxReplicas);
  }
  const workloads = podsByWorkload(view);
  const demand: Record<string, number> = {};
  const unknown: string[] = [];
  for (const [workload, most] of maxima) {
    const pods = workloads.get(workload) ?? {};
    const [commonest] = Object.entries(pods).sort(([, a], [, b]) => b - a);
    if (!commonest) unknown.push(workload);
    else if (most > totalCount(pods)) demand[commonest[0]] = most - totalCount(pods);
  }
  return { autoscalers: maxima.size, demand, unknown, isTooLarge: totalCount(demand) > Limits.pods };
}
