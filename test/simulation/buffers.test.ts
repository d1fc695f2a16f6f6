import { describe, expect, it } from 'vitest';
import { ForeignKinds } from '../../shared/api/foreign-kinds.ts';
import { buffer, podTemplate } from '../support/batch-objects.ts';
import { ClaimWorld, conditionOf, isIn, nodeClass, pool, runningWorld } from '../support/claim-world.ts';
import { aDeployment, aPool } from './support/workloads.ts';

const REF = { name: 'spare', namespace: 'default' };
const eager = { disruption: { consolidateAfter: '0s', budgets: [{ nodes: '100%' }] } };
const ofWeb = { apiGroup: 'apps', kind: 'Deployment', name: 'web' };
const read = (world) => world.cluster.api.get(ForeignKinds.capacityBuffer, REF);
const reasonOf = async (world, type) => conditionOf(await read(world), type)?.reason;

describe('a CapacityBuffer', () => {
  it('is bought ahead, kept, refilled as pods take it, and given up when it goes', async () => {
    const world = await runningWorld([
      nodeClass(),
      pool(eager),
      aDeployment('web', 0, '3'),
      buffer({ scalableRef: ofWeb, replicas: 2 }),
    ]);
    const ahead = world.vmNames;
    expect(ahead).toHaveLength(2);
    await world.pass(12);
    expect(world.vmNames).toEqual(ahead);
    expect((await read(world)).status.replicas).toBe(2);
    expect(await reasonOf(world, 'Provisioning')).toBe('FitsExistingCapacity');

    world.cluster.scale('default', 'web', 2);
    await world.pass(0.25);
    expect(world.cluster.podCounts()).toEqual({ running: 2, pending: 0 });
    await world.pass(0.5);
    expect(await reasonOf(world, 'Provisioning')).toBe('RequiresNewCapacity');
    await world.pass(5);
    expect(world.vmNames).toHaveLength(4);

    await world.cluster.api.delete(ForeignKinds.capacityBuffer, REF);
    await world.pass(10);
    expect(world.vmNames).toEqual(ahead);
    expect(world.errors).toEqual([]);
  });

  it('moves to a smaller node when it shrinks, and is never without its room', async () => {
    const spare = (replicas) => buffer({ podTemplateRef: { name: 'one' }, replicas });
    const requirements = [isIn('karpenter.azure.com/sku-cpu', '2', '16')];
    const objects = [nodeClass(), aPool('default', { ...eager, requirements }), podTemplate('one', '1'), spare(15)];
    const world = await runningWorld(objects, { settings: { EVICTION_PRICE: '0' } });
    world.cluster.apply([spare(1)]);
    for (let look = 0; look < 60; look++) {
      await world.pass(0.2);
      expect(await reasonOf(world, 'Provisioning')).toBe('FitsExistingCapacity');
    }
    expect(world.azure.inventory().vms.map(({ size }) => /\d+/.exec(size)[0])).toEqual(['2']);
  });

  it('comes last under a limit, and gives its node up to a pod that needs another', async () => {
    const requirements = [isIn('karpenter.azure.com/sku-cpu', '4', '8')];
    const limited = aPool('default', { ...eager, requirements, limits: { cpu: 8 } });
    const zoned = (zone) => ({ nodeSelector: { 'topology.kubernetes.io/zone': `westeurope-${zone}` } });
    const spare = buffer({ podTemplateRef: { name: 'one' }, replicas: 5 });
    const world = await runningWorld([nodeClass(), limited, podTemplate('one', '3', zoned(1)), spare]);
    expect(conditionOf(await read(world), 'LimitedByQuotas')).toMatchObject({ status: 'True' });
    expect(conditionOf(await read(world), 'Provisioning').message).toContain('room for 2 of 5');

    world.cluster.apply([aDeployment('web', 1, '7', '2Gi', zoned(2))]);
    await world.pass(12);
    expect(world.cluster.podCounts()).toEqual({ running: 1, pending: 0 });
    const { vmNames } = world;
    await world.pass(10);
    expect(world.vmNames).toEqual(vmNames);
  });

  it('buys no more while its launch waits in a dead-letter queue', async () => {
    const world = await runningWorld([nodeClass(), pool(), podTemplate('one', '3')], {}, 1);
    world.azure.deny('Microsoft.Compute/virtualMachines/write');
    world.cluster.apply([buffer({ podTemplateRef: { name: 'one' }, replicas: 1 })]);
    await world.pass(8);
    expect(world.broker.deadLetters()).toHaveLength(1);
    expect(await world.claims.listLive()).toHaveLength(1);
  });

  it('stays whole while its node is replaced for drift', async () => {
    const objects = [
      nodeClass(),
      aPool(),
      podTemplate('one', '3'),
      buffer({ podTemplateRef: { name: 'one' }, replicas: 1 }),
    ];
    const world = await runningWorld(objects, {}, 3);
    const [old] = world.vmNames;
    world.cluster.apply([aPool('default', { labels: { release: 'two' } })]);
    for (let look = 0; look < 30; look++) {
      await world.pass(0.2);
      expect(await reasonOf(world, 'Provisioning')).toBe('FitsExistingCapacity');
    }
    expect(world.vmNames).toEqual([expect.not.stringContaining(old)]);
  });

  it('says what it cannot resolve, until that appears', async () => {
    const world = await runningWorld(
      [nodeClass(), pool(), buffer({ podTemplateRef: { name: 'one' }, replicas: 0 })],
      {},
      2,
    );
    expect(await reasonOf(world, 'ReadyForProvisioning')).toBe('PodTemplateNotFound');
    expect(await reasonOf(world, 'Provisioning')).toBe('NotReadyForProvisioning');
    world.cluster.apply([podTemplate('one', '1')]);
    await world.pass(1);
    expect(await reasonOf(world, 'Provisioning')).toBe('BufferEmpty');
    expect((await read(world)).status).toMatchObject({ podTemplateRef: { name: 'one' }, replicas: 0 });
  });
});

it('keeps no pod waiting to launch behind the nodes of a large buffer', async () => {
  const spare = buffer({ podTemplateRef: { name: 'spare' }, replicas: 200 });
  const world = new ClaimWorld([nodeClass(), pool(), podTemplate('spare', '3'), spare]);
  await world.pass(0.25);
  const slots = (await world.claims.listLive()).map(({ notBefore }) => notBefore - world.clock.now());
  expect(slots.length).toBeGreaterThan(50);
  expect(Math.max(...slots)).toBeLessThan(15_000);
});
