import { describe, expect, it } from 'vitest';
import { ForeignKinds } from '../../shared/api/foreign-kinds.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { readLastPlan } from '../../shared/state/last-plan.ts';
import { CHECK, gang, podTemplate, request } from '../support/batch-objects.ts';
import { ClaimWorld, conditionOf, isIn, nodeClass, pool, runningWorld } from '../support/claim-world.ts';
import { aDeployment } from './support/workloads.ts';

const eager = { disruption: { consolidateAfter: '0s', budgets: [{ nodes: '100%' }] } };
const oneSize = (spec = {}) => [
  nodeClass(),
  pool(spec, 'default', [isIn('node.kubernetes.io/instance-type', 'Standard_D4s_v5')]),
];
const vmsOf = (world) => world.azure.inventory().vms.filter(({ provisioningState }) => provisioningState !== 'Failed');
const zonesOf = (world) => vmsOf(world).map(({ zone }) => zone);
const events = async (world, kind) =>
  (await listAll(world.cluster.api, Kinds.event))
    .filter(({ involvedObject }) => involvedObject.kind === kind)
    .map(({ message }) => message);
const requestOf = (world, name) =>
  world.cluster.api.get(ForeignKinds.provisioningRequest, { name, namespace: 'default' });

function countLaunches(world, onLaunch = (_count, _vm) => {}) {
  const launches = [];
  world.around(async (call) => {
    if (call.method === 'createVm') onLaunch(launches.push(call.args[0]), call.args[0]);
    return call.proceed();
  });
  return launches;
}

describe('a PodGroup', () => {
  it.each([false, true])('gets all its nodes in one zone (Volcano: %s)', async (volcano) => {
    const world = await runningWorld([...oneSize(), ...gang('train', 4, { volcano })]);
    expect(world.cluster.podCounts()).toEqual({ running: 4, pending: 0 });
    expect(zonesOf(world)).toEqual(Array(4).fill(zonesOf(world)[0]));
    expect(world.errors).toEqual([]);
  });

  it('starts no VM with quota for three of four, says why, and lets other pods be served', async () => {
    const world = new ClaimWorld([...oneSize(), ...gang('train', 4)]);
    world.azure.setQuota({ regional: 12 });
    const launches = countLaunches(world);
    await world.pass(6);
    expect(launches).toEqual([]);
    expect((await events(world, 'PodGroup'))[0]).toMatch(/room for only 3 of the 4 pods.*regional vCPU quota/);
    expect((await events(world, 'Pod'))[0]).toContain('PodGroup default/train gets all its nodes or none');

    world.cluster.apply([aDeployment('web', 1)]);
    await world.pass(5);
    expect(launches).toHaveLength(1);
    expect(world.cluster.podCounts()).toEqual({ running: 1, pending: 4 });
  });

  it('ends whole in another zone when the fourth is refused in the first', async () => {
    const world = new ClaimWorld([...oneSize(), ...gang('train', 4)]);
    const launches = countLaunches(world, (count, { zone }) => {
      if (count === 4) world.azure.refuse({ zone, code: 'ZonalAllocationFailed', async: true });
    });
    await world.pass(12);
    expect(world.cluster.podCounts()).toEqual({ running: 4, pending: 0 });
    expect(zonesOf(world)).toEqual(Array(4).fill(launches.at(-1).zone));
    expect(launches.at(-1).zone).not.toBe(launches[0].zone);
    expect(await events(world, 'PodGroup')).toContainEqual(expect.stringContaining('moves to another as a whole'));
  });

  it('spans zones when its pods ask to', async () => {
    const spread = {
      topologyKey: 'topology.kubernetes.io/zone',
      maxSkew: 1,
      whenUnsatisfiable: 'DoNotSchedule',
      minDomains: 3,
      labelSelector: { matchLabels: { 'scheduling.x-k8s.io/pod-group': 'train' } },
    };
    const world = await runningWorld([
      ...oneSize(),
      ...gang('train', 3, { spec: { topologySpreadConstraints: [spread] } }),
    ]);
    expect(world.cluster.podCounts().running).toBe(3);
    expect(new Set(zonesOf(world)).size).toBe(3);
  });

  it('gets its minimum where its other pods would pass a limit, and nothing while pods are missing', async () => {
    const world = await runningWorld([
      ...oneSize({ limits: { cpu: 12 } }),
      ...gang('short', 3, { pods: 2 }),
      ...gang('elastic', 2, { pods: 5 }),
    ]);
    expect(world.cluster.podCounts()).toEqual({ running: 3, pending: 4 });
    expect(await events(world, 'PodGroup')).toContainEqual(
      expect.stringContaining('needs 3 pods to start, and has only 2'),
    );
  });

  it('keeps its first nodes while the last is slow', async () => {
    const world = new ClaimWorld([...oneSize(eager), ...gang('train', 4)]);
    const launches = countLaunches(world);
    const slow = world.clock.sleep(9 * 60_000);
    world.around(async (call) => {
      if (call.method === 'createVm' && launches.push(call.args[0]) === 4) await slow;
      return call.proceed();
    });
    await world.pass(15);
    expect(world.cluster.podCounts()).toEqual({ running: 4, pending: 0 });
    expect(new Set(launches.map(({ name }) => name)).size).toBe(4);
  });

  it('gives its nodes up when its scheduler will not start it, and waits before it buys again', async () => {
    const [group, job] = gang('train', 2, { spec: { schedulerName: 'stuck' } });
    const world = await runningWorld([...oneSize(), group, job], {}, 3);
    const { pendingPods, waiting } = await readLastPlan(world.services);
    expect([pendingPods, waiting[0].reason, world.vmNames]).toEqual([
      2,
      expect.stringContaining('scheduler stuck'),
      [],
    ]);

    const [pod] = await listAll(world.cluster.api, Kinds.pod);
    const conditions = [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable' }];
    await world.cluster.api.patch(Kinds.pod, pod.metadata, { status: { conditions } }, 'status');
    await world.pass(10);
    expect(world.vmNames).toHaveLength(2);
    await world.pass(8);
    expect(world.vmNames).toEqual([]);
    await world.pass(8);
    expect(world.vmNames).toHaveLength(2);
  });
});

describe('a ProvisioningRequest', () => {
  it('is Provisioned once its nodes are ready, and keeps them for ten minutes', async () => {
    const world = new ClaimWorld([...oneSize(eager), podTemplate('job', '3'), request('job', 3)]);
    const isProvisioned = async () => conditionOf(await requestOf(world, 'job'), 'Provisioned')?.status === 'True';
    for (let look = 0; look < 300 && !(await isProvisioned()); look++) await world.pass(1 / 60);
    const nodes = await listAll(world.cluster.api, Kinds.node);
    expect(
      nodes.map(({ metadata, spec }) => [metadata.labels['karpenter.sh/initialized'], Boolean(spec.unschedulable)]),
    ).toEqual(Array(3).fill(['true', false]));
    expect((await requestOf(world, 'job')).status.provisioningClassDetails).toEqual({
      zone: `westeurope-${zonesOf(world)[0]}`,
    });
    await world.pass(9);
    expect(world.vmNames).toHaveLength(3);
    await world.pass(6);
    expect(conditionOf(await requestOf(world, 'job'), 'BookingExpired').status).toBe('True');
    expect(world.vmNames).toEqual([]);
  });

  it('buys nothing past a limit, and fails when its time runs out', async () => {
    const atomic = request('job', 3, undefined, { ValidUntilSeconds: '300' });
    const world = await runningWorld([...oneSize({ limits: { cpu: 8 } }), podTemplate('job', '3'), atomic], {}, 3);
    expect(conditionOf(await requestOf(world, 'job'), 'Provisioned')).toMatchObject({
      status: 'False',
      reason: 'CapacityIsNotFound',
    });
    await world.pass(4);
    expect(conditionOf(await requestOf(world, 'job'), 'Failed').status).toBe('True');
    expect(world.vmNames).toEqual([]);
  });

  it('that only checks buys nothing, and books the room that it finds', async () => {
    const world = await runningWorld([
      ...oneSize(),
      aDeployment('web', 1),
      podTemplate('a', '2'),
      podTemplate('b', '2'),
      podTemplate('c', '2'),
    ]);
    world.cluster.apply([request('a', 1, CHECK), request('b', 1, CHECK), request('c', 1, CHECK, { noRetry: 'true' })]);
    await world.pass(3);
    const [a, b, c] = await Promise.all(['a', 'b', 'c'].map((name) => requestOf(world, name)));
    expect(conditionOf(a, 'Provisioned')).toMatchObject({ status: 'True', reason: 'CapacityIsFound' });
    expect([conditionOf(b, 'Provisioned').status, conditionOf(b, 'Failed')]).toEqual(['False', undefined]);
    expect(conditionOf(c, 'Failed').status).toBe('True');
    expect(world.vmNames).toHaveLength(1);
  });

  it('from Kueue admits its Job onto the nodes that it bought, with no more', async () => {
    const [, job] = gang('train', 3, { spec: { schedulerName: undefined } });
    const queued = {
      ...job,
      metadata: { ...job.metadata, labels: { 'kueue.x-k8s.io/queue-name': 'main' } },
      spec: { ...job.spec, suspend: true },
    };
    const world = new ClaimWorld([...oneSize(), queued]);
    const launches = countLaunches(world);
    await world.pass(15);
    expect(world.cluster.podCounts()).toEqual({ running: 3, pending: 0 });
    expect(launches).toHaveLength(3);
  });
});

it('serves a request that is behind more hopeless ones of its namespace than a plan looks at', async () => {
  const hopeless = Array.from({ length: 120 }, (_, at) => [request(`a${at}`, 1), podTemplate(`a${at}`, '9999')]);
  const world = new ClaimWorld([...oneSize(), ...hopeless.flat()]);
  await world.pass(1);
  world.cluster.apply([podTemplate('job', '3'), request('job', 1)]);
  await world.pass(1);
  expect(vmsOf(world)).toHaveLength(1);
});
