import { objectMetaSchema } from '../../shared/api/core/meta.ts';
import { QUEUE_LABEL } from '../../shared/api/gangs.ts';
import type { KubeObject } from '../../shared/ports/kubernetes.ts';
import { titleOf } from '../input/object-set.ts';
import type { Manifests } from '../input/read-manifests.ts';
import { valueAt } from '../input/source.ts';
import type { Workload } from '../input/workloads.ts';

/** The workload with all of its pods to make. A CronJob counts as one of its runs, as it does in `joiner plan`. */
function fromNothing(
  object: KubeObject,
  { kind, name, namespace, count, runningPods, template }: Workload,
): KubeObject {
  const pods = count + runningPods.length;
  if (kind === 'Job' || kind === 'CronJob') {
    const completions = valueAt(
      object,
      kind === 'Job' ? ['spec', 'completions'] : ['spec', 'jobTemplate', 'spec', 'completions'],
    );
    const queue = valueAt(object, ['metadata', 'labels', QUEUE_LABEL]);
    const isQueued = queue !== undefined && pods > 0;
    return {
      apiVersion: 'batch/v1',
      kind: 'Job',
      metadata: { name, namespace, ...(isQueued && { labels: { [QUEUE_LABEL]: queue } }) },
      spec: { parallelism: pods, completions, template, ...(isQueued && { suspend: true }) },
    };
  }
  return { ...object, spec: { ...(object.spec as object), replicas: pods }, status: undefined };
}

/** Such a pod ends with its node. */
function isTiedToNode({ metadata }: KubeObject): boolean {
  const { deletionTimestamp, ownerReferences = [] } = objectMetaSchema.parse(metadata);
  return Boolean(deletionTimestamp) || ownerReferences.some(({ kind }) => kind === 'DaemonSet' || kind === 'Node');
}

/** A dump of a cluster names nodes that have no kubelet here, so the trial starts without them and their pods wait. */
export function objectsOf(manifests: Manifests): KubeObject[] {
  const workloads = new Map(manifests.workloads.map((workload) => [titleOf(workload.kind, workload), workload]));
  const remade = new Set(manifests.workloads.flatMap(({ runningPods }) => runningPods));
  return manifests.objects.flatMap((object) => {
    const { kind = '', metadata, spec } = object;
    const workload = workloads.get(titleOf(kind, metadata));
    if (workload) return fromNothing(object, workload);
    if (kind === 'Node' || kind === 'CSINode' || kind === 'ResourceSlice') return [];
    if (kind !== 'Pod') return object;
    if (remade.has(object) || isTiedToNode(object)) return [];
    return { ...object, spec: { ...(spec as object), nodeName: undefined }, status: undefined };
  });
}
