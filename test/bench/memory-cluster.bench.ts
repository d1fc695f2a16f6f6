import { fileURLToPath } from 'node:url';
import { MemoryCluster } from '../../local/cluster/memory-cluster.ts';
import { StandInNodes } from '../../local/nodes/stand-in-nodes.ts';
import { seededRandom } from '../../local/seeded-random.ts';
import { VirtualClock } from '../../local/virtual-clock.ts';
import { HOUR, MINUTE, SECOND } from '../../shared/base/time.ts';
import { openNode, podSpec, workload } from '../support/cluster-objects.ts';

async function fill(nodeCount: number) {
  const clock = new VirtualClock();
  const cluster = new MemoryCluster({ clock, random: seededRandom(1) });
  const nodes = new StandInNodes({ kubernetes: cluster.api, clock, readyAfterMs: 10 * SECOND });
  const started = process.cpuUsage();
  const pods = nodeCount * 30;
  cluster.apply([workload('DaemonSet', 'agent', podSpec('50m'))]);
  for (let index = 0; index < pods / 300; index++) {
    cluster.apply([workload('Deployment', `app-${index}`, podSpec(`${100 + (index % 40)}m`), { replicas: 300 })]);
  }
  await clock.advance(3 * MINUTE);
  for (let index = 0; index < nodeCount; index++) {
    await nodes.start(openNode(`node-${index}`));
    await clock.advance(300);
  }
  await clock.runUntil(() => cluster.podCounts().running === pods, HOUR);
  const { user, system } = process.cpuUsage(started);
  const megabytes = Math.round(process.memoryUsage().rss / 2 ** 20);
  return { nodes: nodeCount, ...cluster.podCounts(), cpuSeconds: Math.round((user + system) / 1e4) / 100, megabytes };
}

/** What the stand-in cluster alone costs, so that it can be told from Joiner's share of a simulated run. */
export async function run() {
  console.table([await fill(100), await fill(500), await fill(5000)]);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) await run();
