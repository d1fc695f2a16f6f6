// Usage: tsx test/bench/consolidation.bench.ts DATA_DIR [SEED]
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { readPlanInput } from '../../cli/plan/plan-input.ts';
import { DAY, MINUTE, SECOND } from '../../shared/base/time.ts';
import { plan } from '../../shared/domain/planner/plan.ts';
import { SETTINGS } from '../../shared/options/settings.ts';
import { loseHalf, startRig } from '../support/disruption-rig.ts';

const TARGETS = [
  { after: '20 minutes', wait: 20 * MINUTE, ratio: 1.15 },
  { after: 'a day', wait: DAY - 20 * MINUTE, ratio: 1.05 },
];

/** `services-3k` loses a random half of its pods ten minutes after it started, with default settings. */
export async function run({ dataDir, seed = 1 }: { dataDir?: string; seed?: number }) {
  if (!dataDir) return console.log('Consolidation needs the data folder, so it was not measured.');
  const file = join(dataDir, 'workloads', 'services-3k.json');
  const files = { skus: join(dataDir, 'skus-westeurope.json'), prices: join(dataDir, 'prices-westeurope.json') };
  const { input, catalogue } = await readPlanInput({ filename: [file], ...files, location: 'westeurope' });
  const rig = startRig(JSON.parse(readFileSync(file, 'utf8')).items, {
    catalogue,
    seed,
    settings: { EVICTION_PRICE: SETTINGS.EVICTION_PRICE.default },
    nodes: { podStartMs: 45 * SECOND },
    isMetered: true,
  });
  await rig.clock.advance(10 * MINUTE);
  console.log(`${rig.vms().length} VMs cost $${(await rig.cost()).toFixed(2)} an hour.`);

  const kept = await loseHalf(rig, seed);
  const demand = Object.keys(input.demand).map((id) => [id, kept.get(input.shapes[id]?.workload ?? '') ?? 0]);
  const { nodes } = plan({ ...input, demand: Object.fromEntries(demand) });
  const fresh = nodes.reduce((sum, { choice }) => sum + choice.price, 0);
  for (const { after, wait, ratio } of TARGETS) {
    await rig.clock.advance(wait);
    const cost = await rig.cost();
    const { evictions, secondsDown } = rig.world.meter.figures();
    const decisions = rig.events('disruption');
    console.table({
      after,
      VMs: rig.vms().length,
      'USD/h': cost.toFixed(2),
      'times a fresh plan': (cost / fresh).toFixed(3),
      'decisions, undone': `${decisions.length}, ${decisions.filter(({ outcome }) => outcome === 'undone').length}`,
      evictions,
      'seconds down': secondsDown,
      'meets the target': cost <= ratio * fresh && rig.cluster.podCounts().pending === 0,
    });
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  await run({ dataDir: process.argv[2], seed: Number(process.argv[3] ?? 1) });
}
