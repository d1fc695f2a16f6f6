import { describe, expect, it } from 'vitest';
import { createHandler } from '../../functions/sync-claims/handler.ts';
import { seededRandom } from '../../local/seeded-random.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { TransientError } from '../../shared/base/errors.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { isEnding } from '../../shared/domain/claims/claim.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { changeControls } from '../../shared/state/controls.ts';
import { ClaimWorld, conditionOf, gpuClaim, isIn, nodeClass, pool, runningWorld } from '../support/claim-world.ts';
import { barePod, podSpec } from '../support/cluster-objects.ts';

const written = (world: ClaimWorld) => world.cluster.api.get(Kinds.nodeClaim, { name: 'ws1' });

/** Three more instances wake beside the host's, and a share of all their calls fail, before or after taking effect. */
async function passWithRivals(world: ClaimWorld, minutes: number, seed: number) {
  const random = seededRandom(seed);
  const rivals = [0, 1, 2].map(() => createHandler(world.watchedServices));
  world.around(async (call) => {
    if (call.by !== undefined && call.by !== 'sync-claims') return call.proceed();
    await world.clock.sleep(random.below(300));
    const luck = random.below(40);
    const result = luck === 0 ? undefined : await call.proceed();
    if (luck < 2) throw new TransientError('lost');
    return result;
  });
  for (let step = 0; step < minutes * 3; step++) {
    for (const rival of rivals) rival.onEvent({ type: 'cluster.changed', data: {} }, undefined).catch(() => {});
    await world.pass(1 / 3);
  }
  world.around(undefined);
  await world.pass(4);
}

describe('a NodeClaim that someone wrote', () => {
  it('is launched as written, and gets its status', async () => {
    const world = new ClaimWorld([nodeClass(), gpuClaim()]);
    const disks: number[] = [];
    world.azure.onVmStarted((vm) => disks.push(vm.osDiskSizeGb));
    await world.pass(6);
    const object = await written(world);
    const node = await world.cluster.api.get(Kinds.node, { name: object.status.nodeName });
    expect(world.azure.inventory().vms).toMatchObject([{ size: 'Standard_NC4as_T4_v3', capacityType: 'on-demand' }]);
    expect(node.metadata.labels).toMatchObject({ 'kaito.sh/workspace': 'phi', 'karpenter.sh/nodepool': 'kaito' });
    expect(node.metadata.annotations).toMatchObject({ 'karpenter.sh/do-not-disrupt': 'true' });
    expect(node.spec.taints).toMatchObject([{ key: 'sku', value: 'gpu', effect: 'NoSchedule' }]);
    expect(conditionOf(object, 'Ready')?.status).toBe('True');
    expect(await world.claims.listLive()).toMatchObject([
      { cause: 'direct', nodeClaim: { name: 'ws1', uid: object.metadata.uid } },
    ]);
    expect(await world.nodeClaims()).toHaveLength(1);
    expect(world.errors).toEqual([]);
    expect(disks).toEqual([300]);
  });

  it('gets the cheapest size that holds its requests, in the zone of its label', async () => {
    const spec = {
      requirements: [isIn('kubernetes.io/arch', 'amd64'), isIn('karpenter.sh/capacity-type', 'on-demand')],
      resources: { requests: { cpu: '6', memory: '40Gi' } },
    };
    const world = await runningWorld([
      nodeClass(),
      gpuClaim({ labels: { 'topology.kubernetes.io/zone': 'westeurope-3' } }, spec),
    ]);
    expect(world.azure.inventory().vms).toMatchObject([{ size: 'Standard_E8as_v5', zone: '3' }]);
    const node = await world.cluster.api.get(Kinds.node, { name: world.vmNames[0] });
    expect(node.metadata.labels).not.toHaveProperty(['karpenter.sh/nodepool']);
  });

  it.each([1, 2])('is launched once by racing and failing invocations (seed %i)', async (seed) => {
    const world = await runningWorld([nodeClass()], { seed }, 2);
    world.cluster.apply([gpuClaim(), gpuClaim({ name: 'ws2' })]);
    await passWithRivals(world, 5, seed);
    expect(new Set(world.azure.vmPuts.map(({ name }) => name)).size).toBe(2);
    expect((await world.nodeClaims()).map((each) => conditionOf(each, 'Ready')?.status)).toEqual(['True', 'True']);
  });

  it.each(['plainly', 'with its finalizer removed'])('takes its node with it when deleted %s', async (how) => {
    const world = await runningWorld([nodeClass(), gpuClaim()], {}, 15);
    const { api } = world.cluster;
    if (how !== 'plainly') await api.patch(Kinds.nodeClaim, { name: 'ws1' }, { metadata: { finalizers: [] } });
    await api.delete(Kinds.nodeClaim, { name: 'ws1' });
    await world.pass(5);
    expect(world.vmNames).toEqual([]);
    expect(await world.nodeClaims()).toEqual([]);
  });

  it('is deleted, and not launched again, when its node has gone', async () => {
    const world = await runningWorld([nodeClass(), gpuClaim()]);
    world.azure.removeVm(world.vmNames[0]);
    await world.pass(10);
    expect(await world.nodeClaims()).toEqual([]);
    expect(world.azure.vmPuts).toHaveLength(1);
  });

  it('shows a failure, and is tried again ever more slowly', async () => {
    let joins = false;
    const world = await runningWorld([nodeClass(), gpuClaim()], { nodes: { joins: () => joins } }, 75);
    const gaps = world.azure.vmPuts.map(({ at }, index, all) => (at - all[index - 1]?.at) / MINUTE).slice(1);
    expect(gaps.length).toBeGreaterThanOrEqual(3);
    for (const [index, gap] of gaps.entries()) expect(gap).toBeGreaterThanOrEqual(15 + 2 ** index);
    expect(conditionOf(await written(world), 'Ready')).toMatchObject({
      status: 'False',
      reason: 'RegistrationTimeout',
    });
    joins = true;
    await world.pass(30);
    expect(conditionOf(await written(world), 'Ready')?.status).toBe('True');
    expect(world.vmNames).toHaveLength(1);
  });

  it.each([
    ['NodeClassNotFound', { nodeClassRef: { group: 'karpenter.azure.com', kind: 'AKSNodeClass', name: 'no' } }, {}],
    ['NoOffering', { requirements: [isIn('node.kubernetes.io/instance-type', 'Standard_Z9')] }, {}],
    ['NoOffering', {}, { MAX_VCPUS: '2' }],
    ['StorageTooLarge', { resources: { requests: { storage: '9Ti' } } }, {}],
    ['ValidationFailed', { expireAfter: 'soon' }, {}],
  ])('says %s, and buys nothing', async (reason, spec, settings) => {
    const world = await runningWorld([nodeClass(), gpuClaim({}, spec)], { settings }, 4);
    expect(conditionOf(await written(world), 'Ready')).toMatchObject({ status: 'False', reason });
    expect(world.azure.vmPuts).toEqual([]);
    await world.cluster.api.delete(Kinds.nodeClaim, { name: 'ws1' });
    expect(await written(world)).toBeUndefined();
  });

  it("is never launched or changed when it is Karpenter's", async () => {
    const owner = { apiVersion: 'karpenter.sh/v1', kind: 'NodePool', name: 'default' };
    const world = new ClaimWorld([
      nodeClass(),
      pool(),
      gpuClaim({ name: 'a', finalizers: ['karpenter.sh/termination'] }),
      gpuClaim({ name: 'b', annotations: { 'karpenter.sh/nodepool-hash': '1' } }),
      gpuClaim({ name: 'c', annotations: { 'karpenter.azure.com/aksnodeclass-hash': '1' } }),
      { ...gpuClaim({ name: 'd' }), status: { providerID: 'azure:///subscriptions/s/virtualMachines/aks-default-x' } },
      gpuClaim({ name: 'e', finalizers: ['karpenter.sh/termination'] }, { expireAfter: 'soon' }),
    ]);
    const { uid } = (await world.cluster.api.get(Kinds.nodePool, owner)).metadata;
    world.cluster.apply([gpuClaim({ name: 'f', ownerReferences: [{ ...owner, uid }] })]);
    const read = () => Promise.all([...'abcdef'].map((name) => world.cluster.api.get(Kinds.nodeClaim, { name })));
    const before = await read();
    await world.pass(10);
    expect(await read()).toEqual(before);
    expect(world.azure.vmPuts).toEqual([]);
    expect((await world.callsOf('sync-claims', 3)).filter(({ port }) => port === 'kubernetes')).toEqual([]);
  });
});

describe('a pool with replicas', () => {
  it('keeps that many nodes, spread over the zones', async () => {
    const world = await runningWorld([nodeClass(), pool({ replicas: 3 })], {}, 15);
    const zones = () => world.azure.inventory().vms.map(({ zone }) => zone);
    expect(zones().sort()).toEqual(['1', '2', '3']);
    world.azure.removeVm(world.vmNames[1]);
    await world.pass(8);
    expect(zones().sort()).toEqual(['1', '2', '3']);
    expect((await world.claims.listLive()).map(({ cause }) => cause)).toEqual(['replicas', 'replicas', 'replicas']);
    expect(world.errors).toEqual([]);
  });

  it('gives up unlaunched nodes first, and then the emptiest', async () => {
    const world = await runningWorld([nodeClass(), pool({ replicas: 3 })]);
    const [first, second, third] = world.vmNames;
    const on = (name: string, nodeName: string) => barePod(name, podSpec('100m', { nodeName }));
    world.cluster.apply([on('a', first), on('b', third), on('c', third), pool({ replicas: 4 })]);
    await world.clock.runUntil(() => world.vmNames.length === 4, 2 * MINUTE);
    world.cluster.apply([pool({ replicas: 3 })]);
    await world.pass(4);
    expect(world.vmNames).toEqual([first, second, third]);
    world.cluster.apply([pool({ replicas: 1 })]);
    await world.pass(4);
    expect(world.vmNames).toEqual([third]);
  });

  it.each([1, 2])('is never over- or undershot by racing and failing invocations (seed %i)', async (seed) => {
    const world = await runningWorld([nodeClass(), pool({ replicas: 0 })], { seed }, 2);
    world.cluster.apply([pool({ replicas: 5 })]);
    await passWithRivals(world, 3, seed);
    world.cluster.apply([pool({ replicas: 2 })]);
    await passWithRivals(world, 3, seed);
    expect(new Set(world.azure.vmPuts.map(({ name }) => name)).size).toBe(5);
    expect(world.vmNames).toHaveLength(2);
  });

  it('neither buys nor removes a node while drifted ones are replaced', async () => {
    const world = await runningWorld([nodeClass(), pool({ replicas: 3 })], {}, 15);
    world.cluster.apply([nodeClass({ osDiskSizeGB: 200 })]);
    await world.pass(20);
    const live = await world.claims.listLive();
    expect(live.map(({ cause }) => cause)).toEqual(['replacement', 'replacement', 'replacement']);
    expect(world.azure.vmPuts).toHaveLength(6);
  });

  it('stops at the ceiling, says so, and waits there without listing every claim', async () => {
    const world = await runningWorld([nodeClass(), pool({ replicas: 5 })], { settings: { MAX_VCPUS: '12' } });
    expect(world.vmNames).toHaveLength(3);
    const events = await listAll(world.cluster.api, Kinds.event);
    expect(events.find(({ reason }) => reason === 'ReplicasNotMet')?.message).toMatch(/ceiling/);
    world.cluster.apply([gpuClaim()]);
    await world.pass(2);
    expect((await world.callsOf('sync-claims', 3)).filter(({ args }) => args[2] === 'settled')).toEqual([]);
  });

  it('waits, like a NodeClaim, while launches are paused', async () => {
    const world = new ClaimWorld([nodeClass(), pool({ replicas: 2 }), gpuClaim()]);
    await changeControls(world.services, { launchesPaused: true });
    await world.pass(5);
    expect(await world.claims.listLive()).toEqual([]);
    expect(conditionOf(await written(world), 'Launched')?.reason).toBe('LaunchesPaused');
    await changeControls(world.services, { launchesPaused: false });
    await world.pass(5);
    expect((await world.claims.listLive()).filter((claim) => !isEnding(claim))).toHaveLength(3);
  });
});
