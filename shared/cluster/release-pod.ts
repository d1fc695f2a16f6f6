// To start a pod's successor first without editing its Deployment, the pod is released from its ReplicaSet: it loses
// `pod-template-hash`, and keeps the labels that its Services select. The same write marks it, so it can always be
// found again, and evicted or handed back, whatever has become of the move.
import { namespaceOf } from '../api/core/fields.ts';
import type { Pod } from '../api/core/pod.ts';
import { Kinds } from '../api/kinds.ts';
import { Annotation, Label } from '../api/labels.ts';
import { ConflictError, LastingError } from '../base/errors.ts';
import { ownerOf } from '../domain/view/shape-of.ts';
import type { Services } from '../services/services.ts';
import { pointerTo } from './evict.ts';

export function workloadNameOf({ metadata }: Pod): string {
  return ownerOf(metadata).workload.slice(namespaceOf(metadata).length + 1);
}

/** Through `pods/status`, which can change labels and annotations but no image. False when the pod has changed since it was read. */
export async function patchPodMetadata(
  { kubernetes }: Pick<Services, 'kubernetes'>,
  pod: Pod,
  change: object,
): Promise<boolean> {
  const patch = { metadata: { ...change, resourceVersion: pod.metadata.resourceVersion } };
  try {
    return (await kubernetes.patch(Kinds.pod, pointerTo(pod), patch, 'status')) !== undefined;
  } catch (error) {
    if (error instanceof ConflictError) return false;
    throw error;
  }
}

/** `refused` lasts, as with an admission policy, so the pod must go without a successor first or not at all. */
export async function releasePod(
  services: Services,
  pod: Pod,
  reason: string,
): Promise<'released' | 'changed' | 'refused'> {
  const labels = { [Label.podTemplateHash]: null, [Label.releasedHash]: pod.metadata.labels?.[Label.podTemplateHash] };
  const annotations = { [Annotation.releasedFrom]: workloadNameOf(pod) };
  const about = { kind: Kinds.pod, ...pointerTo(pod) };
  try {
    if (!(await patchPodMetadata(services, pod, { labels, annotations }))) return 'changed';
  } catch (error) {
    if (!(error instanceof LastingError)) throw error;
    const message = `Its successor cannot be started first, as its labels cannot be changed: ${error.message}`;
    await services.recordEvent({ about, type: 'Warning', reason: 'DisruptionBlocked', message });
    return 'refused';
  }
  const message = `Released from its ReplicaSet, to be evicted once its successor is ready: ${reason}`;
  await services.recordEvent({ about, type: 'Normal', reason: 'DisruptionWaitingReadiness', message });
  return 'released';
}

/** Its ReplicaSet adopts it again, and deletes whichever pod is then one too many. */
export function returnPod(services: Pick<Services, 'kubernetes'>, pod: Pod): Promise<boolean> {
  const labels = { [Label.podTemplateHash]: pod.metadata.labels?.[Label.releasedHash], [Label.releasedHash]: null };
  return patchPodMetadata(services, pod, { labels, annotations: { [Annotation.releasedFrom]: null } });
}
