import { z } from 'zod';
import { namespaceOf } from '../../shared/api/core/fields.ts';
import type { Node } from '../../shared/api/core/node.ts';
import type { Pod } from '../../shared/api/core/pod.ts';
import { persistentVolumeClaimSchema } from '../../shared/api/core/storage.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { Label } from '../../shared/api/labels.ts';
import { LastingError } from '../../shared/base/errors.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { evictPod, podsOn, pointerTo } from '../../shared/cluster/evict.ts';
import { patchNode } from '../../shared/cluster/patch-node.ts';
import { DISRUPTED_TAINT, type DrainStep, nextDrainStep } from '../../shared/domain/disruption/drain-step.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import type { Services } from '../../shared/services/services.ts';

const PARALLEL_EVICTIONS = 8;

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
    (spec.volumes ?? []).flatMap(({ name, persistentVolumeClaim, ephemeral }) => {
      const claimName = ephemeral ? `${metadata.name}-${name}` : persistentVolumeClaim?.claimName;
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

function describeBlocks(step: DrainStep, blocked: readonly Pod[]): string {
  const nameOf = ({ metadata }: Pod): string => `${namespaceOf(metadata)}/${metadata.name}`;
  const [held, budgeted] = [step.protectedPods[0], blocked[0]];
  return [
    held && `${nameOf(held)} has karpenter.sh/do-not-disrupt`,
    budgeted && `a PodDisruptionBudget or an admission rule keeps ${nameOf(budgeted)}`,
  ]
    .filter(Boolean)
    .join('; ');
}

/** Takes the drain one step on, and says whether the VM may go. It never waits. */
export async function drain(
  services: Services,
  node: Node,
  why: { message: string; deadline?: number },
): Promise<boolean> {
  const { kubernetes, clock, recordEvent } = services;
  const { name, uid } = node.metadata;
  const tainted = await patchNode(kubernetes, node, ({ spec }) => ({
    taints: [...spec.taints, DISRUPTED_TAINT],
    labels: { [Label.excludeFromLoadBalancers]: 'joiner' },
  }));
  if (!tainted) return true;

  const step = nextDrainStep(await podsOn(services, name), why.deadline, clock.now());
  const blocks = describeBlocks(step, await takeStep(services, step, why.message));
  const about = { kind: Kinds.node, name, uid };
  if (clock.now() >= (why.deadline ?? Infinity)) return true;
  if (blocks)
    await recordEvent({ about, type: 'Warning', reason: 'FailedDraining', message: `The drain waits: ${blocks}` });
  // A pod that was being bound as the taint landed shows at the next look, and load balancers get a moment too.
  if (step.remaining > 0 || tainted !== node) return false;

  const volumes = await countAttachedVolumes(services, name, step.leftAlone);
  if (volumes > 0) {
    await recordEvent({
      about,
      type: 'Normal',
      reason: 'AwaitingVolumeDetachment',
      message: `Waiting for ${volumes} volumes to detach`,
    });
  }
  return volumes === 0;
}
