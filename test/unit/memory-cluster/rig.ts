import { MemoryCluster, type MemoryClusterOptions } from '../../../local/cluster/memory-cluster.ts';
import type { Pod } from '../../../local/cluster/objects.ts';
import { type StandInNode, StandInNodes } from '../../../local/nodes/stand-in-nodes.ts';
import { seededRandom } from '../../../local/seeded-random.ts';
import { VirtualClock } from '../../../local/virtual-clock.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { Label } from '../../../shared/api/labels.ts';
import { SECOND } from '../../../shared/base/time.ts';
import { listAll } from '../../../shared/ports/kubernetes.ts';
import { openNode } from '../../support/cluster-objects.ts';

export function inZone(name: string, zone: string, rest: Partial<StandInNode> = {}) {
  return openNode(name, { labels: { [Label.zone]: zone }, ...rest });
}

export async function createRig(started: StandInNode[] = [], options: Partial<MemoryClusterOptions> = {}) {
  const clock = new VirtualClock();
  const cluster = new MemoryCluster({ clock, random: seededRandom(7), ...options });
  const nodes = new StandInNodes({ kubernetes: cluster.api, clock });
  for (const node of started) await nodes.start(node);
  await clock.advance(SECOND);
  const pods = async (app?: string) =>
    (await listAll(cluster.api, Kinds.pod, { labelSelector: app && `app=${app}` })) as Pod[];
  return {
    clock,
    cluster,
    nodes,
    pods,
    api: cluster.api,
    async settle(...objects: object[]) {
      cluster.apply(objects);
      await clock.advance(20 * SECOND);
    },
    /** Sorted, with `-` for a pod that is not bound. */
    placement: async (app?: string) => (await pods(app)).map(({ spec }) => spec.nodeName ?? '-').sort(),
  };
}
