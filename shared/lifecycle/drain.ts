import { z } from 'zod';
import { namespaceOf } from '../api/core/fields.ts';
import { hasKubelet, type Node } from '../api/core/node.ts';
import { claimNameOf, type Pod } from '../api/core/pod.ts';
import { persistentVolumeClaimSchema } from '../api/core/storage.ts';
import { Kinds } from '../api/kinds.ts';
import { Annotation, Label } from '../api/labels.ts';
import { LastingError } from '../base/errors.ts';
import { inParallel } from '../base/parallel.ts';
import { MINUTE, SECOND, toTimestamp } from '../base/time.ts';
import { evictPod, podsOn, pointerTo } from '../cluster/evict.ts';
import { patchNode } from '../cluster/patch-node.ts';
import { isOwnChoice, letsJobsFinish } from '../domain/claims/termination.ts';
import type { DrainProgress } from '../domain/claims/transitions.ts';
import {
  DISRUPTED_TAINT,
  type DrainStep,
  isWorkload,
  lastToGo,
  nextDrainStep,
} from '../domain/disruption/drain-step.ts';
import { jobBlock } from '../domain/disruption/pod-blocks.ts';
import { shapeFieldsOf } from '../domain/view/shape-of.ts';
import { listAll } from '../ports/kubernetes.ts';
import type { Services } from '../services/services.ts';
import { paceDrain } from './pace-drain.ts';
import { startSuccessors } from './start-successors.ts';

const PARALLEL_EVICTIONS = 8;
/** As long as Kubernetes waits before it detaches a volume by force. Deleting the VM detaches it too. */
const VOLUME_PATIENCE = 6 * MINUTE;

interface Why {
  /** Absent for a VM that has no claim. */
  reason?: string;
  message: string;
  deadline?: number;
}

const attachmentSchema = z.object({
  spec: z.object({ nodeName: z.string(), source: z.object({ persistentVolumeName: z.string().optional() }) }),
});

/** Returns the pods whose eviction was refused. */
async function takeStep(services: Services, step: DrainStep, reason: string): Promise<Pod[]> {
  const { kubernetes, recordEvent, log } = services;
  await inParallel(step.remove, PARALLEL_EVICTIONS, async ({ pod, gracePeriodSeconds }) => {
    const pointer = pointerTo(pod);
    try {
      await kubernetes.delete(Kinds.pod, pointer, { uid: pointer.uid, gracePeriodSeconds });
    } catch (error) {
      if (!(error instanceof LastingError)) throw error;
      // Parking the claim would keep the VM beyond its deadline.
      return log.warn(`Pod ${pointer.namespace}/${pointer.name} will go down with its node: ${error.message}`);
    }
    services.metrics.evictions.add(1, { how: 'deadline' });
    const message = `Deleted with ${gracePeriodSeconds} s of grace, since its node cannot wait longer: ${reason}`;
    await recordEvent({ about: { kind: Kinds.pod, ...pointer }, type: 'Normal', reason: 'Disrupted', message });
  });
  const outcomes = await inParallel(step.evict, PARALLEL_EVICTIONS, (pod) => evictPod(services, pod, reason));
  return step.evict.filter((_, at) => outcomes[at] === 'blocked');
}

/** Volumes still attached, but for those of pods that stay to the end, which would never detach. */
async function countAttachedVolumes({ kubernetes }: Services, node: string, staying: readonly Pod[]): Promise<number> {
  const attached = (await listAll(kubernetes, Kinds.volumeAttachment))
    .map((item) => attachmentSchema.parse(item).spec)
    .filter(({ nodeName }) => nodeName === node);
  if (attached.length === 0) return 0;
  const claims = staying.flatMap(({ metadata, spec }) =>
    (spec.volumes ?? []).flatMap((volume) => {
      const claimName = claimNameOf(volume, metadata.name);
      return claimName ? [{ name: claimName, namespace: namespaceOf(metadata) }] : [];
    }),
  );
  const kept = await inParallel(claims, PARALLEL_EVICTIONS, async (ref) => {
    const claim = await kubernetes.get(Kinds.persistentVolumeClaim, ref);
    return claim && persistentVolumeClaimSchema.parse(claim).spec?.volumeName;
  });
  return attached.filter(({ source }) => !source.persistentVolumeName || !kept.includes(source.persistentVolumeName))
    .length;
}

async function reportBlocks(
  services: Services,
  node: Node,
  held: readonly Pod[],
  blocked: readonly Pod[],
  jobs: readonly Pod[] = [],
): Promise<void> {
  const nameOf = ({ metadata }: Pod): string => `${namespaceOf(metadata)}/${metadata.name}`;
  const blocks = [
    ...held.slice(0, 1).map((pod) => `${nameOf(pod)} has karpenter.sh/do-not-disrupt`),
    ...jobs.slice(0, 1).map((pod) => `${nameOf(pod)} runs to completion, and has not finished`),
    ...blocked.slice(0, 1).map((pod) => `a PodDisruptionBudget or an admission rule keeps ${nameOf(pod)}`),
  ];
  if (blocks.length > 0)
    await tell(services, node, 'Warning', 'FailedDraining', `The drain waits: ${blocks.join('; ')}`);
}

function tell(
  { recordEvent }: Services,
  node: Node,
  type: 'Normal' | 'Warning',
  reason: string,
  message: string,
): Promise<void> {
  const { name, uid } = node.metadata;
  return recordEvent({ about: { kind: Kinds.node, name, uid }, type, reason, message });
}

function timeOn({ metadata }: Node, annotation: string): number | undefined {
  return Date.parse(metadata.annotations?.[annotation] ?? '') || undefined;
}

/** The annotation, with the time that it has already or else with `now`. */
function stamp(node: Node, annotation: string, now: number): Record<string, string> {
  return { [annotation]: toTimestamp(timeOn(node, annotation) ?? Math.floor(now / SECOND) * SECOND) };
}

/** Release 0.1.0 marked a drain only by taking the node out of load balancers. */
export function isDraining({ metadata }: Node): boolean {
  return (
    metadata.annotations?.[Annotation.drainingSince] !== undefined ||
    metadata.labels?.[Label.excludeFromLoadBalancers] === 'joiner'
  );
}

/** Waits for volumes, then stops the pods that tolerate the taint. */
async function finish(services: Services, found: Node, leftAlone: readonly Pod[], why: Why): Promise<DrainProgress> {
  const { kubernetes, clock } = services;
  const attached = await countAttachedVolumes(services, found.metadata.name, leftAlone);
  const staying = hasKubelet(found.status) ? lastToGo(leftAlone, Infinity) : [];
  const volumes = attached > 0 ? 'attached' : 'detached';
  if (attached === 0 && staying.length === 0) return { drained: true, volumes };
  const node = await patchNode(kubernetes, found, (current) => ({
    annotations: stamp(current, Annotation.emptySince, clock.now()),
  }));
  if (!node) return { drained: true, volumes };
  const emptySince = timeOn(node, Annotation.emptySince) ?? clock.now();
  if (attached > 0 && clock.now() < emptySince + VOLUME_PATIENCE) {
    await tell(services, node, 'Normal', 'AwaitingVolumeDetachment', `Waiting for ${attached} volumes to detach`);
    return { volumes };
  }
  if (attached > 0) {
    await tell(
      services,
      node,
      'Warning',
      'AwaitingVolumeDetachment',
      `${attached} volumes did not detach, and will when the VM is deleted`,
    );
  }
  const last = lastToGo(staying, emptySince);
  const outcomes = await inParallel(last, PARALLEL_EVICTIONS, (pod) => evictPod(services, pod, why.message));
  // A daemon serves only its node, so its budget is no reason to keep that.
  const blocked = last.filter((pod, at) => outcomes[at] === 'blocked' && isWorkload(pod));
  await reportBlocks(services, node, [], blocked);
  return blocked.length > 0 || outcomes.includes('evicted') ? { volumes } : { drained: true, volumes };
}

/** Takes the drain one step on. Once it is `drained`, the VM may go. It never waits, and keeps its state on the Node. */
export async function drain(services: Services, found: Node, why: Why): Promise<DrainProgress> {
  const { kubernetes, clock } = services;
  const tainted = await patchNode(kubernetes, found, (current) => ({
    taints: [...current.spec.taints, DISRUPTED_TAINT],
    annotations: stamp(current, Annotation.drainingSince, clock.now()),
  }));
  if (!tainted) return { drained: true };

  const pods = await podsOn(services, tainted.metadata.name);
  const since = timeOn(tainted, Annotation.drainingSince) ?? clock.now();
  const step = nextDrainStep(pods, why.deadline, clock.now(), since);
  const labels = step.isServing ? undefined : { [Label.excludeFromLoadBalancers]: 'joiner' };
  // Critical pods may have waited long for their turn, and their successors get time of their own.
  const isCritical = step.wave > 0 && step.evict.some(isWorkload);
  const node = await patchNode(kubernetes, tainted, (current) => ({
    labels,
    annotations: isCritical ? stamp(current, Annotation.drainingCriticalSince, clock.now()) : undefined,
  }));
  const turn = { node: found.metadata.name, since: (node && timeOn(node, Annotation.drainingCriticalSince)) ?? since };
  const jobs = letsJobsFinish(why) ? step.evict.filter((pod) => jobBlock(shapeFieldsOf(pod))) : [];
  const free = step.evict.filter((pod) => !jobs.includes(pod));
  const evict = isOwnChoice(why) ? await paceDrain(services, free, { ...why, ...turn }) : free;
  const blocked = await takeStep(services, { ...step, evict }, why.message);
  if (!node || clock.now() >= (why.deadline ?? Infinity)) return { drained: true };
  await reportBlocks(services, node, step.protectedPods, blocked, jobs);
  await startSuccessors(services, blocked, step.protectedPods, why);
  // A pod that was being bound as the taint landed shows at the next look, and load balancers get a moment too.
  if (step.remaining > 0 || step.remove.length > 0 || node !== found) return {};
  return finish(services, node, step.leftAlone, why);
}
