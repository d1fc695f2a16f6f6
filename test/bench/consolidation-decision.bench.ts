// Usage: tsx test/bench/consolidation-decision.bench.ts DATA_DIR
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { readPlanInput } from '../../cli/plan/plan-input.ts';
import { seededRandom } from '../../local/seeded-random.ts';
import { offlineSupply } from '../../shared/domain/catalogue/offline-supply.ts';
import { decide } from '../../shared/domain/disruption/decide.ts';
import { Fleet } from '../../shared/domain/disruption/fleet.ts';
import { type ShapeCounts, totalCount } from '../../shared/domain/model/resources.ts';
import { plan } from '../../shared/domain/planner/plan.ts';
import { factsOf } from '../support/fleet-facts.ts';

const NODES = 2000;
const TARGET_MS = 2000;

function halved(pods: ShapeCounts, random = seededRandom(totalCount(pods))): ShapeCounts {
  const kept = Object.entries(pods).map(([id, count]) => [id, Math.floor((count + random.below(2)) / 2)] as const);
  const left = kept.filter(([, count]) => count > 0);
  // An empty node would be decided on at once, with no search.
  return left.length > 0 ? Object.fromEntries(left) : pods;
}

/** The workload's planned nodes, repeated or cut to 2,000. When no move saves enough, all the work is spent. */
async function measure(dataDir: string, workload: string) {
  const files = { skus: join(dataDir, 'skus-westeurope.json'), prices: join(dataDir, 'prices-westeurope.json') };
  const filename = [join(dataDir, 'workloads', `${workload}.json`)];
  const { input, subject, catalogue } = await readPlanInput({ filename, ...files, location: 'westeurope' });
  const planned = plan(input).nodes;
  const { shapes, pools, daemonSets } = subject.view;
  return ['half empty', 'tight', 'tight, and no move saves enough'].map((fill) => {
    const sketches = Array.from({ length: NODES }, (_, at) => planned[at % planned.length] ?? []).flat();
    const nodes = sketches.map(({ choice, pods }) => ({
      ...choice,
      pods: fill === 'half empty' ? halved(pods) : pods,
    }));
    // A catalogue of its own, so that the planner has cached nothing.
    const classes = offlineSupply({ ...catalogue, classes: subject.classes, overlays: [] });
    const facts = factsOf(nodes, { shapes, pools, daemonSets }, classes);
    if (fill.endsWith('enough')) facts.planning = { minSavingFraction: 1, minSavingPerHour: 1000 };
    const [startedAt, cpu] = [performance.now(), process.cpuUsage()];
    const { proposal, search } = decide(new Fleet(facts));
    const ms = Math.round(performance.now() - startedAt);
    return {
      workload,
      fill,
      pods: nodes.reduce((sum, { pods }) => sum + totalCount(pods), 0),
      outcome: proposal
        ? `${proposal.sources.length} nodes to ${proposal.orders.length}`
        : `none in ${search?.cursor} trials`,
      ms,
      cpuMs: Math.round(process.cpuUsage(cpu).user / 1000),
      meetsTarget: ms < TARGET_MS,
    };
  });
}

/** One decision over 2,000 nodes. */
export async function run({ dataDir }: { dataDir?: string }) {
  if (!dataDir) return console.log('The consolidation decision needs the data folder, so it was not measured.');
  console.table([...(await measure(dataDir, 'services-3k')), ...(await measure(dataDir, 'constrained-20k'))]);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) await run({ dataDir: process.argv[2] });
