// Pods whose plan has failed, and what plans learn from real nodes.
import { describe, expect, it } from 'vitest';
import { VirtualWorld, type VirtualWorldSettings } from '../../local/virtual-world.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { Label, TaintKey } from '../../shared/api/labels.ts';
import { LastingError } from '../../shared/base/errors.ts';
import { HOUR, MINUTE, SECOND } from '../../shared/base/time.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { changeControls } from '../../shared/state/controls.ts';
import { poolHealth } from '../../shared/state/pool-health.ts';
import { barePod, podSpec, workload } from '../support/cluster-objects.ts';
import { poolAndClass } from '../support/served-cluster.ts';

const among = (key: string, ...values: string[]) => ({ key, operator: 'In', values });
const web = (replicas: number, spec = podSpec('1')) => workload('Deployment', 'web', spec, { replicas });

async function start(objects: object[], settings: VirtualWorldSettings = {}) {
  const logged = [];
  const world = new VirtualWorld({
    logTo: { write: (line) => logged.push({ ...JSON.parse(line), at: world.clock.now() }) },
    ...settings,
  });
  await world.clock.run(changeControls(world.services, { disruptionPaused: true }));
  world.cluster.apply(objects);
  world.start();
  const lines = (event: string) => logged.filter((line) => line.event === event);
  const reach = async (event: string, count = 1) => {
    expect(await world.clock.runUntil(() => lines(event).length >= count, HOUR)).toBe(true);
    return lines(event)[count - 1];
  };
  const warnings = async () =>
    (await listAll(world.cluster.api, Kinds.event, { fieldSelector: 'reason=FailedScheduling' })).map(
      (it) => it.message,
    );
  return { world, lines, reach, warnings };
}

it('keeps the scheduler from gathering the pods that others must follow one by one', async () => {
  const byHost = (app: string) => ({
    requiredDuringSchedulingIgnoredDuringExecution: [
      { topologyKey: Label.hostname, labelSelector: { matchLabels: { app } } },
    ],
  });
  const affinity = { podAffinity: byHost('cache'), podAntiAffinity: byHost('web') };
  const cache = workload('Deployment', 'cache', podSpec('100m'), { replicas: 8 });
  const { world } = await start([...poolAndClass(), cache, web(8, podSpec('100m', { affinity }))]);
  await world.clock.advance(2 * MINUTE);
  expect(world.cluster.podCounts()).toEqual({ running: 16, pending: 0 });
});

describe('a pod that no longer fits its node', () => {
  it('is in a new plan within 15 seconds', async () => {
    const { world, reach } = await start([...poolAndClass(), web(3)]);
    const { node, at } = await reach('node-registered');
    world.cluster.apply([barePod('intruder', podSpec('2', { nodeName: node }))]);
    const second = await reach('plan', 2);
    expect(second).toMatchObject({ pendingPods: 2 });
    expect(second.at - at).toBeLessThanOrEqual(15 * SECOND);
  });

  it('is planned again when a person cordons the node', async () => {
    const { world, reach } = await start([...poolAndClass(), web(3)]);
    const { node, at } = await reach('node-registered');
    await world.cluster.api.patch(Kinds.node, { name: node }, { spec: { unschedulable: true } });
    expect((await reach('plan', 2)).at - at).toBeLessThanOrEqual(15 * SECOND);
  });

  it('runs on the second VM when nodes have 5% less memory than predicted', async () => {
    const requirements = [
      among('karpenter.azure.com/sku-family', 'D', 'E', 'F'),
      among(Label.capacityType, 'on-demand'),
    ];
    const spec = {
      containers: [{ name: 'app', image: 'app', resources: { requests: { cpu: '1', memory: '7000Mi' } } }],
    };
    const [nodeClass, pool] = poolAndClass({ requirements });
    const { world, lines } = await start([{ ...nodeClass, spec: { maxPods: 30 } }, pool, web(1, spec)], {
      settings: { VM_MEMORY_OVERHEAD_PERCENT: '0.025' },
    });
    await world.clock.advance(4 * MINUTE);
    expect(world.cluster.podCounts()).toEqual({ running: 1, pending: 0 });
    expect([lines('vm-requested').length, world.azure.inventory().vms.length]).toEqual([2, 1]);
    expect(await poolHealth(world.services).list()).toEqual([]);
  });
});

describe('a pod that the scheduler will not place', () => {
  it('gets one more node, and then an event, and no empty node stays', async () => {
    const unschedulable = { conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable' }] };
    const pod = { ...barePod('picky', podSpec('1', { schedulerName: 'picky' })), status: unschedulable };
    const { world, lines, warnings } = await start([...poolAndClass(), pod]);
    await world.clock.advance(9 * MINUTE);
    expect([lines('vm-requested').length, world.azure.inventory().vms.length]).toEqual([2, 0]);
    expect(await warnings()).toContainEqual(expect.stringMatching(/scheduler did not place it on joiner-default-/));
    expect(await poolHealth(world.services).list()).toEqual([]);
    await world.clock.advance(25 * MINUTE);
    expect(lines('vm-requested')).toHaveLength(3);
  });
});

describe('the pods of a parked claim', () => {
  const refusing = (pool: string): VirtualWorldSettings => ({
    intercept: (transports) => ({
      ...transports,
      machines: new Proxy(transports.machines, {
        get: (target, name) =>
          name === 'createNic'
            ? (...args) =>
                JSON.stringify(args).includes(`joiner-${pool}`)
                  ? Promise.reject(new LastingError('AuthorizationFailed', 'No role on the subnet'))
                  : target.createNic(...args)
            : target[name].bind(target),
      }),
    }),
  });

  it('go to another pool', async () => {
    const [nodeClass, pool] = poolAndClass();
    const preferred = { ...pool, metadata: { name: 'first' }, spec: { ...pool.spec, weight: 10 } };
    const { world } = await start([nodeClass, pool, preferred, web(3)], refusing('first'));
    await world.clock.advance(4 * MINUTE);
    expect(world.cluster.podCounts()).toEqual({ running: 3, pending: 0 });
    expect((await world.claims.listLive()).map((claim) => claim.pool)).toEqual(['default']);
  });

  it('are told why they wait when there is none, and buy nothing more', async () => {
    const { world, lines, warnings } = await start([...poolAndClass(), web(3)], refusing('default'));
    await world.clock.advance(2 * MINUTE);
    expect(await warnings()).toContainEqual(expect.stringMatching(/joiner dlq replay.*No role on the subnet/));
    await world.clock.advance(10 * MINUTE);
    expect(lines('claim-planned')).toHaveLength(1);
  });
});

it("does not take Joiner's own taint for a failed launch", async () => {
  const { world, reach, lines } = await start([...poolAndClass(), web(3)], { settings: { NOMINATE_PODS: 'false' } });
  const { node } = await reach('node-registered');
  const { spec } = await world.cluster.api.get(Kinds.node, { name: node });
  const taints = [...spec.taints, { key: TaintKey.disrupted, effect: 'NoSchedule' }];
  await world.cluster.api.patch(Kinds.node, { name: node }, { spec: { taints } });
  await reach('node-open', 2);
  await world.clock.advance(2 * MINUTE);
  expect(lines('claim-terminating').filter(({ reason }) => reason === 'PodsDidNotFit')).toEqual([]);
  expect([world.cluster.podCounts().running, await poolHealth(world.services).list()]).toEqual([3, []]);
});

describe('a spot eviction', () => {
  const spotPool = (...more) => poolAndClass({ requirements: [among(Label.capacityType, 'spot'), ...more] });

  it.each([
    ['with a notice', (world, node) => world.nodes.setCondition(node, { type: 'PreemptionScheduled', status: 'True' })],
    ['without one', (world, node) => world.azure.removeVm(node)],
  ])('%s keeps the next VM off that size and zone', async (_, evict) => {
    const { world, reach } = await start([...spotPool(), web(1)]);
    const first = await reach('vm-requested');
    await evict(world, (await reach('node-open')).node);
    expect((await reach('vm-requested', 2)).offering).not.toBe(first.offering);
  });

  it('does so for longer each time', async () => {
    const only = [among(Label.instanceType, 'Standard_D4s_v5'), among(Label.zone, 'westeurope-1')];
    const { world, reach } = await start([...spotPool(...only), web(1)]);
    const waits = [];
    for (let round = 1; round <= 3; round++) {
      const { node, at } = await reach('node-open', round);
      await world.nodes.setCondition(node, { type: 'PreemptionScheduled', status: 'True' });
      waits.push(Math.floor(((await reach('vm-requested', round + 1)).at - at) / MINUTE));
    }
    expect(waits).toEqual([10, 20, 40]);
  });
});
