import { z } from 'zod';
import { nodeSelectorSchema } from '../../api/core/affinity.ts';
import { namespaceOf } from '../../api/core/fields.ts';
import type { Node } from '../../api/core/node.ts';
import { claimNameOf, type Pod } from '../../api/core/pod.ts';
import { csiNodeSchema } from '../../api/core/storage.ts';
import { Kinds } from '../../api/kinds.ts';
import { meetsNodeTerms } from '../../domain/binding/node-room.ts';
import { isZoneKey } from '../../domain/model/rules.ts';
import { toNodeTerms } from '../../domain/view/selectors.ts';
import type { Kubernetes } from '../../ports/kubernetes.ts';

/** A claim that needs nothing more of the scheduler. Whether another pod uses a `ReadWriteOncePod` one is a race. */
const boundClaimSchema = z.object({
  metadata: z.object({
    deletionTimestamp: z.undefined().optional(),
    ownerReferences: z.array(z.object({ uid: z.string() })).default([]),
  }),
  spec: z.object({
    volumeName: z.string().min(1),
    accessModes: z.array(z.enum(['ReadWriteOnce', 'ReadOnlyMany', 'ReadWriteMany'])).default([]),
  }),
  status: z.object({ phase: z.literal('Bound') }),
});

const csiVolumeSchema = z.object({
  metadata: z.object({ labels: z.record(z.string(), z.string()).default({}) }),
  spec: z.object({
    csi: z.object({ driver: z.string() }),
    nodeAffinity: z.object({ required: nodeSelectorSchema }).optional(),
  }),
});

/** Any of these may be attached to the node. Counting them all against each driver errs towards the scheduler. */
function attachments({ spec }: Pod): number {
  const volumes = spec.volumes ?? [];
  return volumes.filter((volume) => volume.persistentVolumeClaim ?? volume.ephemeral ?? volume.azureDisk).length;
}

/** Whether a node can mount a pod's volumes as they are now. */
export class VolumeChecks {
  readonly #kubernetes: Kubernetes;
  readonly #node: Node;
  #attached: number;
  #limits: Promise<Map<string, number>> | undefined;

  constructor(kubernetes: Kubernetes, node: Node, present: readonly Pod[]) {
    this.#kubernetes = kubernetes;
    this.#node = node;
    this.#attached = present.reduce((sum, pod) => sum + attachments(pod), 0);
  }

  /** `elsewhere` is for a pod whose volume is out of this node's reach: another of its shape may do. */
  async reserve(pod: Pod): Promise<'reserved' | 'elsewhere' | 'for the scheduler'> {
    if (attachments(pod) === 0) return 'reserved';
    const drivers: string[] = [];
    for (const use of pod.spec.volumes ?? []) {
      const claim = claimNameOf(use, pod.metadata.name);
      if (claim === undefined) continue;
      const volume = await this.#volumeOf(pod, claim, Boolean(use.ephemeral));
      if (!volume) return 'for the scheduler';
      const required = volume.spec.nodeAffinity?.required;
      if (required && !meetsNodeTerms(toNodeTerms(required), this.#node.metadata.labels ?? {})) return 'elsewhere';
      drivers.push(volume.spec.csi.driver);
    }
    this.#limits ??= this.#readLimits();
    const limits = await this.#limits;
    const attached = this.#attached + attachments(pod);
    if (drivers.some((driver) => attached > (limits.get(driver) ?? 0))) return 'for the scheduler';
    this.#attached = attached;
    return 'reserved';
  }

  async #volumeOf(pod: Pod, name: string, mustOwn: boolean): Promise<z.infer<typeof csiVolumeSchema> | undefined> {
    const ref = { name, namespace: namespaceOf(pod.metadata) };
    const claim = boundClaimSchema.safeParse(await this.#kubernetes.get(Kinds.persistentVolumeClaim, ref)).data;
    if (!claim || (mustOwn && !claim.metadata.ownerReferences.some(({ uid }) => uid === pod.metadata.uid))) {
      return undefined;
    }
    const object = await this.#kubernetes.get(Kinds.persistentVolume, { name: claim.spec.volumeName });
    const volume = csiVolumeSchema.safeParse(object).data;
    // The scheduler also obeys the labels that older volumes have in place of an affinity.
    const hasPlaceLabel = Object.keys(volume?.metadata.labels ?? {}).some(
      (key) => isZoneKey(key) || key.endsWith('kubernetes.io/region'),
    );
    return hasPlaceLabel ? undefined : volume;
  }

  /** By driver. One that has not registered on the node is absent. */
  async #readLimits(): Promise<Map<string, number>> {
    const object = await this.#kubernetes.get(Kinds.csiNode, { name: this.#node.metadata.name });
    const drivers = csiNodeSchema.safeParse(object).data?.spec.drivers ?? [];
    return new Map(drivers.map(({ name, allocatable }) => [name, allocatable?.count ?? Infinity]));
  }
}
