import { describe, expect, it } from 'vitest';
import { intercept } from '../../local/simulation/intercept.ts';
import { VirtualWorld } from '../../local/virtual-world.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { TransientError } from '../../shared/base/errors.ts';
import { DAY, MINUTE } from '../../shared/base/time.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { changeControls } from '../../shared/state/controls.ts';
import { failures, parkedClaims } from '../../shared/state/failures.ts';
import { readLastPlan } from '../../shared/state/last-plan.ts';
import { poolHealth } from '../../shared/state/pool-health.ts';
import { listUnavailable } from '../../shared/state/unavailable.ts';
import { aClass, aDeployment, aPool } from './support/workloads.ts';

function start(objects, settings = {}, prepare = (_world) => {}) {
  const world = new VirtualWorld(settings);
  world.cluster.apply([aClass(), ...(objects.some(({ kind }) => kind === 'NodePool') ? [] : [aPool()]), ...objects]);
  prepare(world);
  world.start();
  return world;
}

async function settled(...args) {
  const world = start(...args);
  expect(await world.settle()).toBe(true);
  return world;
}

const vmsOf = (world) => world.azure.inventory().vms;
const madeVms = (world) => new Set(world.azure.vmPuts.map(({ name }) => name));
const vcpusOf = (world) => vmsOf(world).reduce((sum, { size }) => sum + Number(/\d+/.exec(size)[0]), 0);
const web = aDeployment('web', 12, '1500m');
const onePerNode = (replicas) =>
  aDeployment('web', replicas, '1', '1Gi', {
    containers: [{ name: 'web', image: 'pause', ports: [{ containerPort: 80, hostPort: 80 }] }],
  });

describe('the pipeline', () => {
  it('creates no second VM when every message is delivered twice', async () => {
    const once = await settled([web]);
    const twice = await settled([web], {}, (world) => {
      world.broker.faults = { copies: () => [0, 0] };
    });
    expect(twice.cluster.podCounts()).toEqual({ running: 12, pending: 0 });
    expect(madeVms(twice).size).toBe(madeVms(once).size);
    expect(twice.azure.vmPuts).toHaveLength(vmsOf(twice).length);
  });

  it('creates no VM for a pod that nothing can hold, and tells the pod why', async () => {
    const world = await settled([aDeployment('huge', 1, '900')]);
    const events = await listAll(world.cluster.api, Kinds.event, { namespace: 'default' });
    expect(world.azure.vmPuts).toEqual([]);
    expect(events).toContainEqual(
      expect.objectContaining({ reason: 'FailedScheduling', message: expect.stringMatching(/cpu/i) }),
    );
  });

  it('dead-letters a malformed message with its cause, and goes on', async () => {
    const properties = { type: 'cut.part', target: 'all' };
    const world = await settled([web], {}, ({ broker }) => {
      void broker.sendRaw([{ messageId: '123', sessionId: 'local', body: Buffer.from('{"half":'), properties }]);
    });
    expect(world.broker.deadLetters()).toMatchObject([{ subscription: 'plan-nodes', messageId: '123' }]);
    expect(await failures(world.services).list()).toMatchObject([
      { value: { code: 'MalformedMessage', messageId: '123' } },
    ]);
    expect(world.cluster.podCounts().running).toBe(12);
  });

  it.each([
    ['at once', { code: 'SkuNotAvailable', zone: '1' }],
    ['from the async operation', { code: 'ZonalAllocationFailed', zone: '1', async: true }],
  ])('marks an offering that Azure refuses %s, and falls back', async (_, refusal) => {
    const world = await settled([aDeployment('web', 40, '3')], {}, ({ azure }) => azure.refuse(refusal));
    const { vms, nics } = world.azure.inventory();
    expect(world.cluster.podCounts().pending).toBe(0);
    expect(madeVms(world).size).toBeGreaterThan(vms.length);
    expect(vms.filter(({ zone }) => zone === '1')).toEqual([]);
    expect(nics).toHaveLength(vms.length);
    expect(await listUnavailable(world.services)).not.toEqual([]);
  });

  it('moves to another pool when the first has no capacity at all', async () => {
    const spot = { key: 'karpenter.sh/capacity-type', operator: 'In', values: ['spot'] };
    const pools = [aPool('spot', { weight: 50, requirements: [spot] }), aPool('regular')];
    const world = await settled([...pools, web], {}, ({ azure }) =>
      azure.refuse({ code: 'SkuNotAvailable', capacityType: 'spot' }),
    );
    expect(world.cluster.podCounts().pending).toBe(0);
    expect(new Set(vmsOf(world).map(({ tags }) => tags['joiner.dev_pool']))).toEqual(new Set(['regular']));
  });

  it('leaves a heavier pool at its limit alone, though a lighter one is cheaper', async () => {
    const spot = { key: 'karpenter.sh/capacity-type', operator: 'In', values: ['spot'] };
    const pools = [aPool('reserved', { weight: 50, limits: { cpu: 8 } }), aPool('spot', { requirements: [spot] })];
    const world = await settled([...pools, web]);
    await world.clock.advance(15 * MINUTE);
    const reserved = (await world.claims.listLive()).filter(({ pool }) => pool === 'reserved');
    expect(reserved.reduce((sum, { choice }) => sum + choice.vcpus, 0)).toBe(8);
  });

  it.each([0, 40, 80])('buys for a pool at its limit as soon as a node of it has gone, %i s on', async (seconds) => {
    const world = await settled([aPool('default', { limits: { cpu: 2 } }), aDeployment('web', 1)]);
    const [{ name }] = await world.claims.listLive();
    await world.clock.advance(seconds * 1000);
    await world.cluster.api.delete(Kinds.node, { name: world.azure.inventory().vms[0].name });
    const isGone = async () => (await world.claims.listLive()).every((claim) => claim.name !== name);
    for (let second = 0; second < 600 && !(await isGone()); second++) await world.clock.advance(1000);
    await world.clock.advance(15_000);
    expect((await world.claims.listLive()).map((claim) => claim.name === name)).toEqual([false]);
  });

  it('asks Azure for no more than the quota, counting claims in flight', async () => {
    const world = start([aDeployment('web', 4, '1500m')], {}, ({ azure }) => azure.setQuota({ regional: 12 }));
    await world.clock.advance(15_000);
    world.cluster.scale('default', 'web', 20);
    await world.settle();
    expect(world.azure.vmPuts.filter(({ status }) => status >= 400)).toEqual([]);
    expect(vcpusOf(world)).toBe(12);
  });

  it('stops at the ceiling, which an overlay cannot raise', async () => {
    const free = {
      apiVersion: 'karpenter.sh/v1alpha1',
      kind: 'NodeOverlay',
      metadata: { name: 'free' },
      spec: { requirements: [], priceAdjustment: '-99%' },
    };
    const world = await settled([free, aDeployment('web', 40, '1500m')], { settings: { MAX_HOURLY_COST: '1' } });
    const listPrice = (await world.claims.listLive()).reduce((sum, claim) => sum + claim.choice.charge.listPrice, 0);
    expect(listPrice).toBeGreaterThan(0);
    expect(listPrice).toBeLessThanOrEqual(1);
    expect((await readLastPlan(world.services)).waiting[0].reason).toContain('ceiling');
  });

  it('adopts the VM of a PUT that succeeded and reported a time-out', async () => {
    let puts = 0;
    const timeOutOnce = (transports) => ({
      ...transports,
      machines: intercept(transports.machines, async ({ method, proceed }) => {
        const result = await proceed();
        if (method === 'createVm' && ++puts === 1) throw new TransientError('timed out');
        return result;
      }),
    });
    const world = await settled([aDeployment('web', 1)], { intercept: timeOutOnce });
    expect(world.azure.vmPuts).toHaveLength(1);
    expect(world.cluster.podCounts().running).toBe(1);
  });

  it.each([2, 6])(
    'makes one VM when a repeat is refused, and Azure carries out the first PUT %i minutes late',
    async (minutes) => {
      let late: () => Promise<unknown>;
      const holdBackFirst = (transports) => ({
        ...transports,
        machines: intercept(transports.machines, async ({ method, proceed }) => {
          if (method !== 'createVm' || late) return proceed();
          late = proceed;
          throw new TransientError('timed out');
        }),
      });
      let allow: () => void;
      const world = start([aDeployment('web', 1)], { intercept: holdBackFirst }, ({ azure }) => {
        allow = azure.refuse({ code: 'SkuNotAvailable' });
      });
      await world.clock.runUntil(() => world.azure.vmPuts.length > 0, MINUTE);
      allow();
      await world.clock.advance(minutes * MINUTE);
      await world.clock.run(late().catch(() => undefined));
      expect(vmsOf(world)).toHaveLength(1);
      await world.settle();
      expect([vmsOf(world).length, world.cluster.podCounts().running]).toEqual([1, 1]);
    },
  );

  it('parks a claim on a missing permission, and calls Azure no more', async () => {
    const action = 'Microsoft.Compute/virtualMachines/write';
    const world = start([aDeployment('web', 1)], {}, ({ azure }) => azure.deny(action));
    await world.clock.advance(30 * MINUTE);
    expect(world.azure.vmPuts).toHaveLength(1);
    expect(await world.claims.listLive()).toHaveLength(1);
    expect(await failures(world.services).list()).toMatchObject([
      { value: { message: expect.stringContaining(action) } },
    ]);
  });

  it('takes a claim up again when its failure was recorded and its message was never dead-lettered', async () => {
    const action = 'Microsoft.Compute/virtualMachines/write';
    const world = start([aDeployment('web', 1)], {}, ({ azure }) => azure.deny(action));
    await world.clock.advance(2 * MINUTE);
    world.azure.grant(action);
    const records = failures(world.services);
    const [record] = await records.list();
    expect(record.value.isFinal).toBe(true);
    await records.replace(record, { ...record.value, isFinal: false });
    await world.clock.advance(20 * MINUTE);
    expect(world.cluster.podCounts()).toEqual({ running: 1, pending: 0 });
  });

  it('takes a parked claim up again after a day', async () => {
    const action = 'Microsoft.Compute/virtualMachines/write';
    const world = start([aDeployment('web', 1)], {}, ({ azure }) => azure.deny(action));
    await world.clock.advance(2 * MINUTE);
    const claims = await world.claims.listLive();
    const parkedAfter = async (wait) => {
      const clock = { ...world.clock, now: () => world.clock.now() + wait };
      return (await parkedClaims({ store: world.store, clock }, claims)).size;
    };
    expect([await parkedAfter(DAY - 5 * MINUTE), await parkedAfter(DAY)]).toEqual([1, 0]);
  });

  it('buys nothing while launches are paused, and catches up on resume', async () => {
    const world = start([web], {}, ({ services }) => void changeControls(services, { launchesPaused: true }));
    await world.clock.advance(10 * MINUTE);
    expect(world.azure.vmPuts).toEqual([]);
    await changeControls(world.services, { launchesPaused: false });
    await world.clock.advance(3 * MINUTE);
    expect(world.cluster.podCounts().pending).toBe(0);
  });

  it('in observe mode records its plan, and writes nothing to Azure or the cluster', async () => {
    const writes = [];
    const watch = (port) =>
      intercept(port, ({ method, proceed }) => {
        if (!/^(get|list|serve)/.test(method)) writes.push(method);
        return proceed();
      });
    const spy = (transports) => ({
      ...transports,
      kubernetes: watch(transports.kubernetes),
      machines: watch(transports.machines),
    });
    const world = start([web], { settings: { MODE: 'observe' }, intercept: spy });
    await world.clock.advance(12 * MINUTE);
    expect(writes).toEqual([]);
    expect(await readLastPlan(world.services)).toMatchObject({
      pendingPods: 12,
      purchases: expect.arrayContaining([expect.anything()]),
    });
  });

  it('holds a pool back when its nodes open and cannot take their pods', async () => {
    const world = start(
      [aPool('default', { disruption: { consolidateAfter: 'Never' } }), aDeployment('web', 1)],
      {},
      ({ nodes }) => {
        const boot = nodes.start.bind(nodes);
        nodes.start = (node) => boot({ ...node, taints: [...node.taints, { key: 'surprise', effect: 'NoSchedule' }] });
      },
    );
    await world.clock.advance(60 * MINUTE);
    expect(madeVms(world).size).toBeLessThanOrEqual(7);
    expect(vmsOf(world).length).toBeLessThanOrEqual(1);
    expect((await poolHealth(world.services).get('default')).value.cause).toContain('surprise');
  });

  it('tries another size when Azure keeps refusing one for a cause other than capacity', async () => {
    const [{ size }] = vmsOf(await settled([aDeployment('web', 1)]));
    const world = start([aDeployment('web', 1)], {}, ({ azure }) =>
      azure.refuse({ size, code: 'InternalExecutionError', async: true }),
    );
    await world.clock.advance(10 * MINUTE);
    expect(world.cluster.podCounts().running).toBe(1);
    expect(await poolHealth(world.services).list()).toEqual([]);
  });

  it('keeps queued launches paced after a pause', async () => {
    const world = start([aPool('default', { disruption: { consolidateAfter: 'Never' } }), onePerNode(150)]);
    await world.clock.runUntil(() => world.azure.vmPuts.length > 0, MINUTE);
    await changeControls(world.services, { launchesPaused: true });
    await world.clock.advance(3 * MINUTE);
    const queued = (await world.claims.listActive()).filter(({ pausedQueue }) => pausedQueue > 20_000);
    await changeControls(world.services, { launchesPaused: false });
    const resumedAt = world.clock.now();
    await world.settle();
    expect(queued.length).toBeGreaterThan(20);
    for (const { name } of queued)
      expect((await world.claims.get(name)).attempt.requestedAt).toBeGreaterThan(resumedAt + 19_000);
  });

  it('drops queued launches whose pods have gone', async () => {
    const world = start([aPool('default', { disruption: { consolidateAfter: 'Never' } }), onePerNode(150)]);
    await world.clock.runUntil(() => world.azure.vmPuts.length > 0, MINUTE);
    world.cluster.scale('default', 'web', 0);
    await world.clock.advance(MINUTE);
    expect(madeVms(world).size).toBeLessThan(100);
  });
});
