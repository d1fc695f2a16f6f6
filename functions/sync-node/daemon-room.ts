import { z } from 'zod';
import { objectMetaSchema } from '../../shared/api/core/meta.ts';
import type { Node } from '../../shared/api/core/node.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { nominatePod } from '../../shared/cluster/nominate.ts';
import { labelSelectorOf } from '../../shared/cluster/pending-pods.ts';
import type { PodShape } from '../../shared/domain/model/pod-shape.ts';
import { daemonsFor } from '../../shared/domain/model/rules.ts';
import { type KubeObject, listAll } from '../../shared/ports/kubernetes.ts';
import type { Services } from '../../shared/services/services.ts';

/** A DaemonSet that had to wait for a startup taint makes its pod within moments of the taint going. */
const PAUSES = [0, 100, 300, 600, 1000];

const nodeFieldsSchema = z.object({ matchFields: z.array(z.object({ values: z.array(z.string()) })).default([]) });

const daemonPodSchema = z.object({
  metadata: objectMetaSchema,
  spec: z.object({
    affinity: z
      .object({
        nodeAffinity: z.object({
          requiredDuringSchedulingIgnoredDuringExecution: z.object({ nodeSelectorTerms: z.array(nodeFieldsSchema) }),
        }),
      })
      .optional()
      .catch(undefined),
  }),
  status: z.object({ nominatedNodeName: z.string().optional() }).prefault({}),
});
type DaemonPod = z.infer<typeof daemonPodSchema>;

function belongsTo({ metadata }: DaemonPod, daemon: PodShape): boolean {
  const owner = metadata.ownerReferences?.find(({ kind }) => kind === 'DaemonSet');
  return `${metadata.namespace}/${owner?.name}` === daemon.workload;
}

function isMeantFor({ spec }: DaemonPod, node: string): boolean {
  const terms = spec.affinity?.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms ?? [];
  return terms.some((term) => term.matchFields.some(({ values }) => values.includes(node)));
}

/** True once the daemon's pod exists, and so holds its room by a nomination. */
async function nominateDaemon(
  { kubernetes }: Pick<Services, 'kubernetes'>,
  daemon: PodShape,
  node: string,
): Promise<boolean> {
  const { namespace } = daemon;
  const unbound = await listAll(kubernetes, Kinds.pod, {
    namespace,
    labelSelector: labelSelectorOf(daemon),
    fieldSelector: 'spec.nodeName=',
    cached: true,
  });
  const pod = unbound
    .map((item) => daemonPodSchema.parse(item))
    .find((each) => belongsTo(each, daemon) && isMeantFor(each, node));
  if (!pod) return false;
  return Boolean(pod.status.nominatedNodeName) || nominatePod(kubernetes, { ...pod.metadata, namespace }, node);
}

/**
 * Daemon pods pass the gate, but behind a busy scheduler they may not be bound when it lifts, and other pending pods
 * would take their room for good. So those that are still waiting are nominated too. Returns the node's bound pods.
 */
export async function keepRoomForDaemons(
  services: Pick<Services, 'kubernetes' | 'clock'>,
  node: Node,
  daemonSets: readonly PodShape[],
): Promise<KubeObject[]> {
  const { name, labels = {} } = node.metadata;
  let missing = daemonsFor(daemonSets, labels, node.spec.taints);
  let items: KubeObject[] = [];
  for (const pause of PAUSES) {
    if (pause > 0) await services.clock.sleep(pause);
    items = await listAll(services.kubernetes, Kinds.pod, { fieldSelector: `spec.nodeName=${name}`, cached: true });
    const bound = items.map((item) => daemonPodSchema.parse(item));
    const unbound = missing.filter((daemon) => !bound.some((pod) => belongsTo(pod, daemon)));
    const held = await Promise.all(unbound.map((daemon) => nominateDaemon(services, daemon, name)));
    missing = unbound.filter((_, index) => !held[index]);
    if (missing.length === 0) break;
  }
  return items;
}
