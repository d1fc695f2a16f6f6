// A ReplicaSet that scales down removes its pods of lowest `pod-deletion-cost` first. A second annotation with the same
// value says that the cost is Joiner's, so one that an owner has set, before or since, is never changed.
import { DELETION_COST_ANNOTATION, hasOwnersDeletionCost, type Pod } from '../api/core/pod.ts';
import { Annotation } from '../api/labels.ts';
import { inParallel } from '../base/parallel.ts';
import type { Services } from '../services/services.ts';
import { podsOn } from './evict.ts';
import { patchPodMetadata } from './release-pod.ts';

const PARALLEL_WRITES = 4;

function isOfReplicaSet({ metadata }: Pod): boolean {
  return metadata.ownerReferences?.some(({ kind, controller }) => controller && kind === 'ReplicaSet') ?? false;
}

function lacksDeletionCost(pod: Pod, cost: number): boolean {
  const { annotations = {}, deletionTimestamp } = pod.metadata;
  if (deletionTimestamp || hasOwnersDeletionCost(annotations)) return false;
  return Number(annotations[DELETION_COST_ANNOTATION] ?? 0) !== cost && (cost === 0 || isOfReplicaSet(pod));
}

/** A cost of 0 takes both annotations off. False when one of the node's pods changed meanwhile, and may lack its cost. */
export async function setDeletionCosts(
  services: Pick<Services, 'kubernetes'>,
  node: string,
  costOf: (pod: Pod) => number,
): Promise<boolean> {
  const due = (await podsOn(services, node)).filter((pod) => lacksDeletionCost(pod, costOf(pod)));
  const written = await inParallel(due, PARALLEL_WRITES, (pod) => {
    const value = costOf(pod) === 0 ? null : String(costOf(pod));
    const annotations = { [DELETION_COST_ANNOTATION]: value, [Annotation.deletionCost]: value };
    return patchPodMetadata(services, pod, { annotations });
  });
  return written.every(Boolean);
}
