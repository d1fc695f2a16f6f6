// Usage: tsx test/bench/consolidation.bench.ts DATA_DIR [SEED]
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { readPlanInput } from '../../cli/plan/plan-input.ts';
import { DAY, MINUTE } from '../../shared/base/time.ts';
import { plan } from '../../shared/domain/planner/plan.ts';
import { loseHalf, startRig } from '../support/disruption-rig.ts';

const TARGET = 1.1;

/** `services-3k` loses a random half of its pods, settles, and then stands still for a day. */
export async function run({ dataDir, seed = 1 }: { dataDir?: string; seed?: number }) {
  if (!dataDir) return console.log('Consolidation needs the data folder, so it was not measured.');
  const file = join(dataDir, 'workloads', 'services-3k.json');
  const files = { skus: join(dataDir, 'skus-westeurope.json'), prices: join(dataDir, 'prices-westeurope.json') };
  const { input, catalogue } = await readPlanInput({ filename: [file], ...files, location: 'westeurope' });
  const rig = startRig(JSON.parse(readFileSync(file, 'utf8')).items, { catalogue, seed });
  await rig.rest();
  const before = {
    cost: await rig.cost(),
    nodes: rig.vms().length,
    evictions: rig.evicted.length,
    launches: rig.launched.length,
  };

  const lostAt = rig.clock.now();
  const kept = await loseHalf(rig, seed);
  await rig.rest(DAY);
  const cost = await rig.cost();
  const decisions = rig.events('disruption');
  const evictions = rig.evicted.length - before.evictions;
  const demand = Object.keys(input.demand).map((id) => [id, kept.get(input.shapes[id]?.workload ?? '') ?? 0]);
  const fresh = plan({ ...input, demand: Object.fromEntries(demand) }).costPerHour;
  const settled = { launches: rig.launched.length, evictions: rig.evicted.length, at: rig.clock.now() };

  await rig.clock.advance(DAY);
  const inSteadyDay =
    rig.events('disruption').length -
    decisions.length +
    rig.launched.length -
    settled.launches +
    rig.evicted.length -
    settled.evictions;
  const pods = rig.cluster.podCounts();
  console.table({
    'USD/h before': before.cost.toFixed(2),
    'USD/h after': cost.toFixed(2),
    'USD/h of a fresh plan': fresh.toFixed(2),
    'times the fresh plan': (cost / fresh).toFixed(3),
    nodes: `${before.nodes} to ${rig.vms().length}`,
    'pods running, pending': `${pods.running}, ${pods.pending}`,
    'decisions, undone': `${decisions.length}, ${decisions.filter(({ outcome }) => outcome === 'undone').length}`,
    'VMs launched': settled.launches - before.launches,
    evictions,
    'evictions for each USD/h saved': (evictions / (before.cost - cost)).toFixed(1),
    'minutes to settle': Math.round((settled.at - lostAt) / MINUTE),
    'decisions, launches and evictions in 24 steady hours': inSteadyDay,
    'meets the target': cost <= TARGET * fresh && inSteadyDay === 0 && pods.pending === 0,
  });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  await run({ dataDir: process.argv[2], seed: Number(process.argv[3] ?? 1) });
}
