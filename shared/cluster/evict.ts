import { z } from 'zod';
import { namespaceOf } from '../api/core/fields.ts';
import { type Pod, podSchema, podSpecSchema, podStateSchema } from '../api/core/pod.ts';
import { Kinds } from '../api/kinds.ts';
import { compiledWhenBusy } from '../base/compiled.ts';
import { listAll } from '../ports/kubernetes.ts';
import type { Services } from '../services/services.ts';

/** So that no pod is bound into room that it may hold. */
const WHOLE_NODE = { resources: { requests: { cpu: '1M' } } };

/** What decides how a pod is stopped. One pod with a field that Joiner cannot read must not hold up a drain or a move. */
const oddPodSchema = z.object({
  metadata: podSchema.shape.metadata,
  spec: podSpecSchema
    .pick({
      nodeName: true,
      restartPolicy: true,
      tolerations: true,
      priorityClassName: true,
      terminationGracePeriodSeconds: true,
    })
    .extend({ affinity: podSpecSchema.shape.affinity.catch(undefined) })
    .transform((spec) => ({ ...spec, containers: [WHOLE_NODE] })),
  status: podStateSchema.shape.status,
});

export function readLivePod(object: unknown): Pod {
  return compiledWhenBusy(podSchema).safeParse(object).data ?? oddPodSchema.parse(object);
}

export function pointerTo({ metadata }: Pod): { name: string; namespace: string; uid: string } {
  return { name: metadata.name, namespace: namespaceOf(metadata), uid: metadata.uid ?? '' };
}

/** With an empty name, the pods that are bound to no node. */
export async function podsOn(
  { kubernetes }: Pick<Services, 'kubernetes'>,
  node: string,
  namespace?: string,
): Promise<Pod[]> {
  const items = await listAll(kubernetes, Kinds.pod, { namespace, fieldSelector: `spec.nodeName=${node}` });
  return items.map(readLivePod);
}

export async function evictPod(
  { kubernetes, recordEvent, metrics }: Pick<Services, 'kubernetes' | 'recordEvent' | 'metrics'>,
  pod: Pod,
  reason: string,
): Promise<'evicted' | 'gone' | 'blocked'> {
  const outcome = await kubernetes.evict(pointerTo(pod));
  if (outcome === 'evicted') {
    metrics.evictions.add(1, { how: 'eviction' });
    const about = { kind: Kinds.pod, ...pointerTo(pod) };
    await recordEvent({ about, type: 'Normal', reason: 'Evicted', message: `Evicted from its node: ${reason}` });
  }
  return outcome;
}
