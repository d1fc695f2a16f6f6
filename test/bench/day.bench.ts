// Usage: tsx test/bench/day.bench.ts DATA_DIR [WORKLOAD]
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { readPlanInput } from '../../cli/plan/plan-input.ts';
import { seededRandom } from '../../local/seeded-random.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../shared/base/time.ts';
import { plan } from '../../shared/domain/planner/plan.ts';
import { followPods, type Rig, startRig } from '../support/disruption-rig.ts';

const STEP = 20 * MINUTE;
const NIGHT_LOAD = 0.3;

/** From each pod's creation until it runs, in seconds. */
function watchWaits({ cluster, clock }: Rig, signal: AbortSignal) {
  const createdAt = new Map<string, number>();
  const waits: number[] = [];
  void followPods(cluster.api, signal, ({ metadata: { name, namespace }, status }, change) => {
    if (change === 'ADDED' && namespace === 'default') createdAt.set(name, clock.now());
    const since = createdAt.get(name);
    if (since === undefined || status?.phase !== 'Running') return;
    waits.push((clock.now() - since) / SECOND);
    createdAt.delete(name);
  });
  return waits;
}

/** Each Deployment rises from 30% of its size at night to all of it, with a peak of its own between 11:00 and 17:00. */
export async function run({ dataDir, workload = 'services-200' }: { dataDir?: string; workload?: string }) {
  if (!dataDir) return console.log('The day needs the data folder, so it was not replayed.');
  const file = join(dataDir, 'workloads', `${workload}.json`);
  const files = { skus: join(dataDir, 'skus-westeurope.json'), prices: join(dataDir, 'prices-westeurope.json') };
  const { input, catalogue } = await readPlanInput({ filename: [file], ...files, location: 'westeurope' });
  const random = seededRandom(1);
  const services = Object.entries(input.demand).map(([id, most]) => ({
    id,
    most,
    name: input.shapes[id]?.workload.split('/')[1] ?? '',
    peak: 11 * HOUR + random.below(6 * HOUR),
  }));
  const rig = startRig(JSON.parse(readFileSync(file, 'utf8')).items, { catalogue });
  const watching = new AbortController();
  const waits = watchWaits(rig, watching.signal);
  const spent = { joiner: 0, fresh: 0, peak: 0 };
  for (let time = 0; time < DAY; time += STEP) {
    const demand: Record<string, number> = {};
    for (const { id, most, name, peak } of services) {
      const daylight = (1 + Math.cos((2 * Math.PI * (time - peak)) / DAY)) / 2;
      const replicas = Math.round(most * (NIGHT_LOAD + (1 - NIGHT_LOAD) * daylight));
      demand[id] = replicas;
      rig.cluster.scale('default', name, replicas);
    }
    const fresh = plan({ ...input, demand }).costPerHour;
    spent.fresh += (fresh * STEP) / HOUR;
    spent.peak = Math.max(spent.peak, fresh * 24);
    for (let minute = 0; minute < STEP / MINUTE; minute++) {
      await rig.clock.advance(MINUTE);
      spent.joiner += (await rig.cost()) / 60;
    }
  }
  watching.abort();
  waits.sort((a, b) => a - b);
  const percentile = (share: number) => waits[Math.floor((waits.length - 1) * share)]?.toFixed(0);
  console.table({
    'USD for the day': spent.joiner.toFixed(2),
    'USD if planned afresh at every change, for nothing': spent.fresh.toFixed(2),
    'USD if sized for the peak': spent.peak.toFixed(2),
    'pods started': waits.length,
    'seconds of waiting: median, 95th, longest': [0.5, 0.95, 1].map(percentile).join(', '),
    'pod-minutes of waiting': Math.round(waits.reduce((sum, wait) => sum + wait, 0) / 60),
    evictions: rig.evicted.length,
    'VMs launched': rig.launched.length,
    'decisions undone': rig.events('disruption').filter(({ outcome }) => outcome === 'undone').length,
    'pods pending at the end': rig.cluster.podCounts().pending,
  });
}

if (process.argv[1] === fileURLToPath(import.meta.url))
  await run({ dataDir: process.argv[2], workload: process.argv[3] });
