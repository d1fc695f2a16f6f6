import { describe, expect, it } from 'vitest';
import { readIntent } from '../../functions/sync-claims/deletion.ts';
import { generateCrds } from '../../shared/api/crds.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { TransientError } from '../../shared/base/errors.ts';
import { DAY } from '../../shared/base/time.ts';
import { vmNameOf } from '../../shared/domain/claims/names.ts';
import { changeControls } from '../../shared/state/controls.ts';
import { ClaimWorld, conditionOf, isIn, nodeClass, pool, runningWorld } from '../support/claim-world.ts';
import { budget, podSpec, workload } from '../support/cluster-objects.ts';

const web = (replicas: number) => workload('Deployment', 'web', podSpec('3'), { replicas });
const poolOf = (world: ClaimWorld) => world.cluster.api.get(Kinds.nodePool, { name: 'default' });

describe('the NodeClaim of a claim', () => {
  it('shows its offering, price, node and conditions, and has no owner', async () => {
    const world = await runningWorld([nodeClass(), pool(), web(1)]);
    const [claim] = await world.claims.listLive();
    const [mirror, ...others] = await world.nodeClaims();
    const node = await world.cluster.api.get(Kinds.node, { name: vmNameOf(claim) });
    expect(others).toEqual([]);
    expect(mirror.metadata).toMatchObject({
      name: claim.name,
      finalizers: ['joiner.dev/termination'],
      labels: {
        'joiner.dev/claim': claim.name,
        'karpenter.sh/nodepool': 'default',
        'karpenter.sh/capacity-type': 'on-demand',
        'node.kubernetes.io/instance-type': 'Standard_D4as_v5',
        'topology.kubernetes.io/zone': claim.choice.zone,
      },
    });
    expect(mirror.metadata.ownerReferences).toBeUndefined();
    expect(mirror.status).toMatchObject({
      nodeName: node.metadata.name,
      providerID: node.spec.providerID,
      pricePerHour: '0.208',
    });
    const types = ['Launched', 'Registered', 'Initialized', 'Ready', 'Drifted'];
    expect(types.map((type) => conditionOf(mirror, type)?.status)).toEqual(['True', 'True', 'True', 'True', 'False']);
    expect(world.errors).toEqual([]);
  });

  it('says when minValues was not met', async () => {
    const requirements = [{ key: 'karpenter.azure.com/sku-family', operator: 'Exists', minValues: 50 }];
    const world = await runningWorld([nodeClass(), pool({}, 'default', requirements), web(1)], {
      settings: { MIN_VALUES_POLICY: 'BestEffort' },
    });
    const [mirror] = await world.nodeClaims();
    expect(mirror.metadata.annotations).toEqual({ 'karpenter.sh/nodeclaim-min-values-relaxed': 'true' });
  });

  it('shows drift on a claim that has long settled', async () => {
    const world = await runningWorld([nodeClass(), pool(), web(1)], {}, 15);
    await changeControls(world.services, { disruptionPaused: true });
    world.cluster.apply([nodeClass({ osDiskSizeGB: 200 })]);
    await world.pass(3);
    const [mirror] = await world.nodeClaims();
    expect(conditionOf(mirror, 'Drifted')).toMatchObject({ status: 'True', reason: 'NodeClassDrifted' });
  });

  it('shows why its claim is parked', async () => {
    const world = new ClaimWorld([nodeClass(), pool(), web(1)]);
    world.azure.deny('Microsoft.Compute/virtualMachines/write');
    await world.pass(5);
    const [mirror] = await world.nodeClaims();
    expect(conditionOf(mirror, 'Launched')?.status).toBe('False');
    expect(conditionOf(mirror, 'Ready')?.message).toMatch(/virtualMachines\/write.*dlq replay/s);
  });

  it('ends its claim when it is deleted, and stays until the drain is over', async () => {
    const world = await runningWorld([nodeClass(), pool(), web(1), budget('web', 'web', { minAvailable: 9 })], {}, 15);
    const [{ name }] = await world.claims.listLive();
    const [vm] = world.vmNames;
    await world.cluster.api.delete(Kinds.nodeClaim, { name });
    await world.pass(4);
    const held = await world.cluster.api.get(Kinds.nodeClaim, { name });
    expect(conditionOf(held, 'DisruptionReason')).toMatchObject({ status: 'True', reason: 'NodeClaimDeleted' });
    expect(world.vmNames).toContain(vm);

    await world.cluster.api.delete(Kinds.podDisruptionBudget, { name: 'web', namespace: 'default' });
    await world.pass(5);
    expect(world.vmNames).not.toContain(vm);
    expect(await world.cluster.api.get(Kinds.nodeClaim, { name })).toBeUndefined();
  });

  it('comes back, and costs no node, when it goes missing', async () => {
    const world = await runningWorld([nodeClass(), pool(), web(1)], {}, 15);
    const [{ name }] = await world.claims.listLive();
    const before = world.vmNames;
    await world.cluster.api.patch(Kinds.nodeClaim, { name }, { metadata: { finalizers: [] } });
    await world.cluster.api.delete(Kinds.nodeClaim, { name });
    await world.pass(3);
    expect((await world.nodeClaims()).map(({ metadata }) => metadata.name)).toEqual([name]);
    expect(world.vmNames).toEqual(before);
  });

  it('is not launched when it loses its label, and a copy of it cannot end its claim', async () => {
    const world = await runningWorld([nodeClass(), pool(), web(1)], {}, 15);
    const before = world.vmNames;
    const [{ metadata, spec }] = await world.nodeClaims();
    const { api } = world.cluster;
    const { labels, finalizers, name } = metadata;
    await api.create(Kinds.nodeClaim, { metadata: { name: 'copy', labels, finalizers }, spec });
    await api.patch(Kinds.nodeClaim, { name }, { metadata: { labels: { 'joiner.dev/claim': null } } });
    await world.pass(2);
    await api.delete(Kinds.nodeClaim, { name: 'copy' });
    await world.pass(3);
    expect(world.vmNames).toEqual(before);
    expect((await world.nodeClaims()).map((each) => each.metadata.labels['joiner.dev/claim'])).toEqual([name]);
  });

  it('is not written in observe mode', async () => {
    const world = new ClaimWorld([nodeClass(), pool({ replicas: 2 })], { settings: { MODE: 'observe' } });
    expect(await world.callsOf('sync-claims', 5)).toEqual([]);
  });
});

describe('a pool', () => {
  it('reports its nodes, resources and health', async () => {
    const world = await runningWorld([nodeClass(), pool(), web(2)]);
    expect((await poolOf(world)).status).toMatchObject({ nodes: 2, resources: { cpu: '8', nodes: '2' } });
    expect(conditionOf(await poolOf(world), 'NodeRegistrationHealthy')?.status).toBe('True');
  });

  it('is not Ready while no size matches it, and says which requirement is at fault', async () => {
    const misspelt = isIn('node.kubernetes.io/instance-type', 'standard_d4as_v5');
    const world = await runningWorld([nodeClass(), pool({}, 'default', [misspelt])], {}, 12);
    expect(conditionOf(await poolOf(world), 'Ready')).toMatchObject({
      status: 'False',
      reason: 'NoMatchingSize',
      message: expect.stringContaining('is spelt Standard_D4as_v5'),
    });
    world.cluster.apply([pool()]);
    await world.pass(2);
    expect(conditionOf(await poolOf(world), 'Ready')?.status).toBe('True');
  });

  it('reports that its nodes do not join', async () => {
    const world = await runningWorld([nodeClass(), pool(), web(1)], { nodes: { joins: () => false } }, 20);
    expect(conditionOf(await poolOf(world), 'NodeRegistrationHealthy')?.status).toBe('False');
  });

  it('takes its own nodes with it when it is deleted', async () => {
    const world = await runningWorld([nodeClass(), pool({ replicas: 2 }), pool({ replicas: 1 }, 'other')], {}, 15);
    expect((await poolOf(world)).metadata.finalizers).toBeUndefined();
    await world.cluster.api.delete(Kinds.nodePool, { name: 'default' });
    await world.pass(6);
    expect(world.vmNames).toEqual([expect.stringContaining('other')]);
    expect(await world.nodeClaims()).toHaveLength(1);
  });

  it('keeps its nodes when it only fails the schema, even for a forwarder that never saw it whole', async () => {
    const world = await runningWorld([nodeClass(), pool({ replicas: 2 })]);
    const before = world.vmNames;
    world.cluster.apply([pool({ replicas: 2, misspelt: true })]);
    await world.clock.run(world.stopForwarder());
    world.startForwarder();
    await world.pass(10);
    expect(world.vmNames).toEqual(before);
  });

  it('keeps its nodes while its deletion cannot be confirmed', async () => {
    const world = await runningWorld([nodeClass(), pool({ replicas: 2 })]);
    const before = world.vmNames;
    world.around((call) =>
      call.method === 'get' && call.args[0] === Kinds.nodePool
        ? Promise.reject(new TransientError('down'))
        : call.proceed(),
    );
    await world.cluster.api.delete(Kinds.nodePool, { name: 'default' });
    await world.pass(5);
    expect(world.vmNames).toEqual(before);
    world.around(undefined);
    await world.pass(5);
    expect(world.vmNames).toEqual([]);
  });

  it('keeps its nodes when it went with its CRD, and for a day after that is installed again', async () => {
    const crd = generateCrds().find(({ metadata }) => metadata.name === 'nodepools.karpenter.sh');
    const world = await runningWorld([crd, nodeClass(), pool({ replicas: 2 })]);
    const before = world.vmNames;
    await world.cluster.api.delete(Kinds.nodePool, { name: 'default' });
    await world.cluster.api.delete(Kinds.customResourceDefinition, crd.metadata);
    await world.pass(10);
    world.cluster.apply([crd]);
    await world.pass(12);
    expect(world.vmNames).toEqual(before);
    const tomorrow = { ...world.services, clock: { now: () => world.clock.now() + DAY } };
    expect((await world.claims.listLive()).map(await readIntent(tomorrow, Kinds.nodePool, 'missing'))).toEqual([
      true,
      true,
    ]);
  });
});

describe('the work of a wake', () => {
  it('is a few reads when nothing has changed', async () => {
    const world = await runningWorld([nodeClass(), pool({ replicas: 3 })], {}, 25);
    const calls = await world.callsOf('sync-claims', 10);
    const wakes = calls.filter(({ args }) => args[1] === 'claim-sync:chores').length;
    expect(wakes).toBeGreaterThanOrEqual(9);
    expect(calls.length).toBeLessThanOrEqual(7 * wakes);
    expect(new Set(calls.map(({ port, method }) => `${port} ${method}`))).toEqual(
      new Set(['store read', 'store list']),
    );
    expect(calls.filter(({ args }) => args[2] === 'settled')).toEqual([]);
  });

  it('is bounded, and the next wakes do the rest', async () => {
    const world = await runningWorld([nodeClass(), pool({ replicas: 105 })], {}, 5);
    await changeControls(world.services, { disruptionPaused: true });
    world.cluster.apply([nodeClass({ osDiskSizeGB: 200 })]);
    const patches = new Map<number, number>();
    world.around((call) => {
      const now = world.clock.now();
      if (call.by === 'sync-claims' && call.args[3] === 'status' && call.args[0] === Kinds.nodeClaim)
        patches.set(now, (patches.get(now) ?? 0) + 1);
      return call.proceed();
    });
    await world.pass(2);
    const drifted = (await world.nodeClaims()).filter((each) => conditionOf(each, 'Drifted')?.status === 'True');
    expect(drifted).toHaveLength(105);
    expect([...patches.values()]).toEqual([100, 5]);
  });
});
