import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { registerPipeline } from '../../functions/host/pipeline.ts';
import { LocalHost } from '../../local/host/local-host.ts';
import { VirtualWorld } from '../../local/virtual-world.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { Label } from '../../shared/api/labels.ts';
import { toProviderId } from '../../shared/base/resource-id.ts';
import { HOUR, MINUTE, SECOND } from '../../shared/base/time.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import type { Transports } from '../../shared/services/services.ts';
import { readLastPlan } from '../../shared/state/last-plan.ts';
import { budget, openNode, podSpec, workload } from '../support/cluster-objects.ts';

const POOL = readFileSync(new URL('../../examples/quickstart/pool.yaml', import.meta.url), 'utf8');
const finalizers = ['karpenter.sh/termination'];
const labels = {
  [Label.nodePool]: 'default',
  [Label.instanceType]: 'Standard_D4s_v5',
  [Label.zone]: 'westeurope-1',
  [Label.capacityType]: 'on-demand',
  [Label.registered]: 'true',
  [Label.initialized]: 'true',
};

/** A VM, a Node and a NodeClaim as Karpenter leaves them. The node holds one of the test's pods. */
async function addKarpentersNode({ azure, nodes, cluster, clock, options }: VirtualWorld, claim: string) {
  const name = `aks-${claim}`;
  const tags = { 'karpenter.sh_nodepool': 'default', 'karpenter.azure.com_cluster': options.cluster.name };
  const providerId = toProviderId(azure.addForeignVm({ name, tags }).resourceId);
  const nodeClassRef = { group: Kinds.aksNodeClass.group, kind: Kinds.aksNodeClass.kind, name: 'default' };
  await clock.run(nodes.start(openNode(name, { labels, cloudNodeManager: { providerId } })));
  await cluster.api.patch(Kinds.node, { name }, { metadata: { finalizers } });
  await cluster.api.create(Kinds.nodeClaim, {
    metadata: { name: claim, labels, finalizers },
    spec: { nodeClassRef, requirements: [] },
  });
  await cluster.api.patch(
    Kinds.nodeClaim,
    { name: claim },
    { status: { providerID: providerId, nodeName: name } },
    'status',
  );
}

/** The steps of docs/moving.md for one node. */
async function retire({ azure, cluster: { api }, clock }: VirtualWorld, claim: string) {
  const name = `aks-${claim}`;
  await api.patch(Kinds.node, { name }, { spec: { unschedulable: true } });
  const deadline = clock.now() + HOUR;
  for (const { metadata } of await listAll(api, Kinds.pod, { fieldSelector: `spec.nodeName=${name}` })) {
    while ((await api.evict(metadata)) !== 'gone' && clock.now() < deadline) await clock.advance(5 * SECOND);
  }
  azure.removeVm(name);
  for (const [kind, ref] of [
    [Kinds.nodeClaim, { name: claim }],
    [Kinds.node, { name }],
  ] as const) {
    await api.patch(kind, ref, { metadata: { finalizers: null } });
    await api.delete(kind, ref);
  }
}

it('moves from Karpenter by observing, switching over and draining, and never doubles the fleet', async () => {
  let transports: Transports;
  const world = new VirtualWorld({ settings: { MODE: 'observe' }, intercept: (given) => (transports = given) });
  const { cluster, clock, azure } = world;
  const claims = ['default-a', 'default-b', 'default-c', 'default-d'];
  const vms = () => azure.inventory().vms.map(({ name }) => name);
  const ours = () => vms().filter((name) => name.startsWith('joiner-'));
  const objects = (...kinds) => Promise.all(kinds.map((kind) => listAll(cluster.api, kind)));
  const theirs = async () =>
    (await objects(Kinds.node, Kinds.nodeClaim))
      .flat()
      .filter(({ metadata }) => metadata.finalizers?.includes(finalizers[0]));
  cluster.apply(parseAllDocuments(POOL).map((document) => document.toJS()));
  for (const claim of claims) await addKarpentersNode(world, claim);
  cluster.apply([
    workload('Deployment', 'web', podSpec('3'), { replicas: 5 }),
    budget('web', 'web', { maxUnavailable: 1 }),
  ]);
  await clock.advance(MINUTE);
  const [before, config] = [await theirs(), await objects(Kinds.nodePool, Kinds.aksNodeClass)];
  expect(before).toHaveLength(8);

  world.start();
  await clock.advance(30 * MINUTE);
  expect(await readLastPlan(world.services)).toMatchObject({ withheld: expect.any(String), purchases: [{ count: 1 }] });
  expect([ours(), await objects(Kinds.nodePool, Kinds.aksNodeClass)]).toEqual([[], config]);

  // A deployment restarts the functions with the new mode, on the same topic and store.
  world.host.stop();
  const { random, log } = world.services;
  const host = new LocalHost({ broker: world.broker, clock });
  registerPipeline({ options: { ...world.options, mode: 'active' }, clock, random, log, transports }, host);
  host.start();
  await clock.advance(HOUR);
  expect([ours().length, vms().length, cluster.podCounts().pending]).toEqual([1, 5, 0]);
  expect(await theirs()).toEqual(before);

  let mostVms = 0;
  azure.onVmStarted(() => {
    mostVms = Math.max(mostVms, vms().length);
  });
  for (const claim of claims) await retire(world, claim);
  expect(await world.settle({ untilAllRun: true })).toBe(true);
  expect([vms(), await theirs(), cluster.podCounts()]).toEqual([ours(), [], { running: 5, pending: 0 }]);
  // One more than the pods need, for a drain or a consolidation that is under way.
  expect(mostVms).toBeLessThanOrEqual(6);
});
