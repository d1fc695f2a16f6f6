import { VirtualWorld } from '../../local/virtual-world.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { SECOND } from '../../shared/base/time.ts';
import { aClass, aDeployment, aPool } from '../simulation/support/workloads.ts';

export const PODS_PER_NODE = 30;
const PODS_PER_DEPLOYMENT = 150;
const FROM_FORWARDER = ['cut.part', 'nodes.changed', 'config.changed'];

/** Thirty of these fill the one size that the pool allows. */
export const aService = (name, replicas) => aDeployment(name, replicas, '260m', '512Mi');

export function poolOfOneSize() {
  const size = { key: 'node.kubernetes.io/instance-type', operator: 'In', values: ['Standard_D8as_v5'] };
  return [aClass(), aPool('default', { requirements: [size] })];
}

/** A cluster of that many full nodes, bought by the pipeline itself, under Azure's limits. */
export async function grownWorld(nodes) {
  const world = new VirtualWorld();
  const count = (nodes * PODS_PER_NODE) / PODS_PER_DEPLOYMENT;
  const services = Array.from({ length: count }, (_, index) => `service-${index}`);
  world.cluster.apply([...poolOfOneSize(), ...services.map((name) => aService(name, PODS_PER_DEPLOYMENT))]);
  world.start();
  if (!(await world.settle({ untilAllRun: true }))) throw new Error(`${nodes} nodes did not settle`);
  return { world, services };
}

/** Deletes pods at a steady rate, which their controllers replace. */
export async function turnOver({ world, services }, podsPerSecond, seconds) {
  const { api } = world.cluster;
  for (let second = 0; second < seconds; second++) {
    const labelSelector = `app=${services[second % services.length]}`;
    for await (const { items } of api.listPages(Kinds.pod, { namespace: 'default', labelSelector })) {
      for (const { metadata } of items.slice(0, podsPerSecond))
        await api.delete(Kinds.pod, metadata, { gracePeriodSeconds: 0 });
      break;
    }
    await world.clock.advance(SECOND);
  }
}

/** As infra/main.bicep has them by default. */
export const ALWAYS_READY = ['plan-nodes', 'create-vm', 'sync-node'];

function counters({ broker, store, host, azure, clock }) {
  const total = (counts) => [...counts].reduce((sum, count) => sum + count, 0);
  const { user, system } = process.cpuUsage();
  return {
    cpuSeconds: (user + system) / 1e6,
    seconds: clock.now() / SECOND,
    forwarderMessages: total(FROM_FORWARDER.map((type) => broker.counts.byType.get(type) ?? 0)),
    messages: broker.counts.sent,
    credits: broker.credits.spent,
    executions: total(host.executions.values()),
    readyExecutions: total(ALWAYS_READY.map((name) => host.executions.get(name))),
    requestUnits: store.counts.requestUnits,
    throttledByArm: azure.throttled,
  };
}

/** What `work` used. */
export async function measure(world, work) {
  const before = counters(world);
  await work();
  return Object.fromEntries(Object.entries(counters(world)).map(([name, value]) => [name, value - before[name]]));
}
