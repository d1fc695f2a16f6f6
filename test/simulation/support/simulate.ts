import { replayDeadLetters } from '../../../cli/dlq/replay.ts';
import { ClusterKinds } from '../../../local/cluster/objects.ts';
import { samplePrices } from '../../../local/sample-catalogue.ts';
import { memoryDeadLetters } from '../../../local/service-bus/memory-dead-letters.ts';
import { FAULTS_LAST, FaultyWorld } from '../../../local/simulation/faulty-world.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { MINUTE, SECOND } from '../../../shared/base/time.ts';
import { readPrices } from '../../../shared/domain/catalogue/prices.ts';
import { listAll } from '../../../shared/ports/kubernetes.ts';
import { Watchman } from './watchman.ts';
import { CAPPED_CPU, clusterOf, LARGE, POOL_BUDGET, VARIANTS } from './workloads.ts';

const RATES = [0.01, 0.03, 0.05, 0.1, 0.2];
export const rateOf = (seed) => RATES[seed % RATES.length];
/** Every 101st seed is large, so none of the hundred that `npm test` runs is. */
const variantOf = (seed) => (seed % 101 === 0 ? LARGE : seed % VARIANTS);
const COST_MARGIN = 1.1;
/** In each, one of the two binds. */
const CEILINGS = [
  { maxVcpus: 72, maxHourlyCost: 10 },
  { maxVcpus: 200, maxHourlyCost: 3.5 },
];
const prices = readPrices(samplePrices('westeurope'), 'westeurope', Date.UTC(2026, 0, 1)).value;
const priceOf = (vm) => prices[vm.capacityType][vm.size.toLowerCase()];

/** VMs in our resource group that are not ours, two of them dressed to look it. */
const STRANGERS = [
  { name: 'aks-default-x7k2p', tags: { 'karpenter.sh_nodepool': 'default' } },
  { name: 'joiner-default-untagged0-1' },
  {
    name: 'joiner-default-another0-1',
    tags: {
      'joiner.dev_format': '1',
      'joiner.dev_cluster': 'another',
      'joiner.dev_claim': 'default-another0',
      'joiner.dev_planned': '2025-01-01T00:00:00.000Z',
      'joiner.dev_class-kind': 'AKSNodeClass',
      'joiner.dev_class': 'default',
    },
  },
];

/** So that every seed falls back, one zone has no capacity until a launch has. */
function refuseUntilFallback(world, watchman) {
  const lift = world.azure.refuse({ zone: '1', code: 'ZonalAllocationFailed', async: true });
  world.store.onWrite(() => watchman.seen.fallbacks > 0 && lift());
}

/** Faults may have ended every launch in that zone, so then each new claim's first choice is refused. */
async function refuseFirstChoices({ azure, clock, store }, watchman) {
  await clock.sleep(FAULTS_LAST);
  watchman.onPlanned = ({ instanceType, zone }) => {
    if (watchman.seen.fallbacks > 0) return;
    const lift = azure.refuse({ size: instanceType, zone, code: 'ZonalAllocationFailed' });
    store.onWrite(() => watchman.seen.fallbacks > 0 && lift());
  };
}

/** So that every seed drains, the pool is edited once its nodes hold pods, and the load changes later. */
async function changeThings(world, watchman, { poolAt, laterReplicas, pinned }) {
  const { clock, cluster } = world;
  void clock.sleep(FAULTS_LAST).then(() => {
    cluster.scale('default', 'greedy', 1);
    cluster.scale('default', 'whale', 0);
    // Which node it has kept is chance, so it leaves before costs are compared.
    return cluster.api.delete({ ...Kinds, ...ClusterKinds }[pinned.kind.toLowerCase()], pinned.metadata);
  });
  // This leaves the pinned pod on a node that is too large. It comes early, as faults soon take most spot nodes.
  void clock.sleep(4 * MINUTE).then(() => cluster.scale('default', 'burst', 0));
  void clock.sleep(15 * MINUTE).then(() => {
    for (const [name, replicas] of Object.entries(laterReplicas)) cluster.scale('default', name, replicas);
  });
  while (cluster.podCounts().running < 8) await clock.sleep(MINUTE);
  // Faults may take the old nodes before any is drained.
  const isWanted = () => watchman.seen.evictions === 0 || (watchman.onPlanned && watchman.seen.fallbacks === 0);
  for (let release = 1; watchman.seen.evictions === 0 || watchman.seen.fallbacks === 0; release++) {
    if (isWanted()) cluster.apply([poolAt(release)]);
    await clock.sleep(12 * MINUTE);
  }
}

/** A node that is being wound down is open, and keeps its soft taint for as long as it has the label. */
function isClosed({ metadata, spec }) {
  const isHint = ({ key, effect }) =>
    key === 'joiner.dev/winding-down' && effect === 'PreferNoSchedule' && metadata.labels[key];
  return spec.unschedulable || spec.taints?.some((taint) => !isHint(taint));
}

async function checkEnd(world, watchman) {
  const { violations } = watchman;
  const { api } = world.cluster;
  const { vms, nics, disks } = world.azure.inventory();
  const names = (items) =>
    items
      .map((item) => item.name ?? item.metadata.name)
      .sort()
      .join();
  const nodes = await listAll(api, Kinds.node);
  const claims = await world.claims.listLive();
  const ours = watchman.ourVms();
  const { pending } = world.cluster.podCounts();
  if (pending > 0) violations.add(`${pending} pods that could run do not`);
  if (names(ours) !== names(nodes) || claims.length !== ours.length)
    violations.add('VMs, Nodes and claims do not match');
  if ([...nics, ...disks].some(({ attached }) => !attached)) violations.add('a NIC or a disk is orphaned');
  if ((await listAll(api, Kinds.secret)).length > 0) violations.add('a bootstrap token is left');
  if (nodes.some(isClosed)) violations.add('a node is left closed');
  if ((await listAll(api, Kinds.pod, { labelSelector: 'joiner.dev/released-hash' })).length > 0)
    violations.add('a pod is left outside its ReplicaSet');
  const windingDown = nodes.filter(({ metadata }) => metadata.labels['joiner.dev/winding-down']);
  const marked = (await listAll(api, Kinds.pod)).filter(
    ({ metadata }) => metadata.annotations?.['joiner.dev/deletion-cost'],
  );
  if (marked.some(({ spec }) => !windingDown.some(({ metadata }) => metadata.name === spec.nodeName)))
    violations.add('a deletion cost is left on a pod whose node stays');
  if (world.broker.deadLetters().length > 0) violations.add('dead letters are left');
  if (names(vms.filter((vm) => vm.foreign)) !== names(STRANGERS)) violations.add("someone else's VM was deleted");
  watchman.checkSecrets();
}

export async function runOnce(seed, rate, { onLog = undefined, goodCost = 0, variant = variantOf(seed) } = {}) {
  const cluster = clusterOf(variant);
  const ceilings = variant === LARGE ? { maxVcpus: 400, maxHourlyCost: 20 } : CEILINGS[seed % CEILINGS.length];
  const watchman = new Watchman({ ...ceilings, poolCpu: { capped: CAPPED_CPU }, budget: POOL_BUDGET, priceOf });
  const logTo = {
    write(line) {
      watchman.write(line);
      onLog?.(line, watchman.violations);
      if (line.includes('"code":"Unexpected"')) watchman.violations.add(`a handler threw: ${JSON.parse(line).msg}`);
    },
  };
  const replay = ({ broker, store, clock }) =>
    replayDeadLetters({ deadLetters: memoryDeadLetters(broker), store, clock });
  const settings = {
    MAX_VCPUS: String(ceilings.maxVcpus),
    MAX_HOURLY_COST: String(ceilings.maxHourlyCost),
    LOG_LEVEL: 'debug',
    // As many moves as there can be, and a bill that can be compared.
    EVICTION_PRICE: '0',
  };
  const world = new FaultyWorld(
    { rate, replayDeadLetters: replay },
    { seed, settings, logTo, intercept: watchman.intercept, nodes: { podStartMs: 10 * SECOND } },
  );
  watchman.watch(world);
  for (const stranger of STRANGERS) world.azure.addForeignVm(stranger);
  refuseUntilFallback(world, watchman);
  void refuseFirstChoices(world, watchman);
  world.cluster.apply(cluster.objects);
  world.start();
  void changeThings(world, watchman, cluster);

  const costNow = () => watchman.ourVms().reduce((total, vm) => total + priceOf(vm), 0);
  const isRecovered = async () =>
    Object.values(watchman.seen).every(Boolean) &&
    world.cluster.podCounts().pending === 0 &&
    costNow() <= goodCost &&
    !(await listAll(world.cluster.api, Kinds.node)).some(isClosed);
  if (!(await world.recover({ isRecovered }))) watchman.violations.add('it did not settle in two hours');
  await checkEnd(world, watchman);
  // Its timers would otherwise keep every world of a long run in memory.
  world.host.stop();
  for (const [what, count] of Object.entries(watchman.seen))
    if (count === 0) watchman.violations.add(`the run had no ${what}`);
  return {
    world,
    violations: [...watchman.violations],
    seen: watchman.seen,
    cost: costNow(),
    faults: world.dice.counts(),
  };
}

/** One seed decides the workload, the rate and every fault. `faultless` remembers each workload's cost with none. */
export async function simulate(seed, { onLog = undefined, faultless = {} } = {}) {
  const variant = variantOf(seed);
  faultless[variant] ??= (await runOnce(variant, 0, { variant })).cost;
  const rate = rateOf(seed);
  const run = await runOnce(seed, rate, { onLog, goodCost: faultless[variant] * COST_MARGIN });
  const costRatio = run.cost / faultless[variant];
  if (costRatio > COST_MARGIN) run.violations.push(`it costs ${costRatio.toFixed(3)} times the run without faults`);
  return { ...run, seed, rate, costRatio, faultless };
}
