import { describe, expect, it } from 'vitest';
import { Kinds } from '../../shared/api/kinds.ts';
import { TransientError } from '../../shared/base/errors.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { poolHealth, poolSuspects } from '../../shared/state/pool-health.ts';
import { ClaimWorld, isIn, nodeClass, pool } from '../support/claim-world.ts';
import { podSpec, workload } from '../support/cluster-objects.ts';
import { ODDITIES, tryOddObject } from './support/odd-objects.ts';
import { aDeployment, aPool } from './support/workloads.ts';

const GPU = 'nvidia.com/gpu';
const eventsOf = async (world, wanted) =>
  (await listAll(world.cluster.api, Kinds.event))
    .filter(({ reason }) => reason === wanted)
    .map(({ message }) => message);
const running = async (world, app) =>
  (await listAll(world.cluster.api, Kinds.pod, { labelSelector: `app=${app}` })).filter(({ spec }) => spec.nodeName)
    .length;
const ofSizes = (...sizes) => aPool('default', { requirements: [isIn('node.kubernetes.io/instance-type', ...sizes)] });

it.each(Object.keys(ODDITIES).map((kind, seed) => [kind, seed]))('serves the rest beside %s', async (_, seed) => {
  expect((await tryOddObject(seed)).violations).toEqual([]);
});

it('tells a DaemonSet that its requests rule out many sizes, and gives it its room', async () => {
  const agent = workload('DaemonSet', 'agent', podSpec('3'));
  const world = new ClaimWorld([
    nodeClass(),
    ofSizes('Standard_D2s_v5', 'Standard_D8s_v5'),
    agent,
    aDeployment('web', 1),
  ]);
  await world.pass(3);
  expect([await running(world, 'web'), await running(world, 'agent')]).toEqual([1, 1]);
  expect(await eventsOf(world, 'LargeDaemonSet')).toEqual([expect.stringContaining('default/agent')]);
});

describe('a failed launch', () => {
  it('is blamed on a resource that no plugin offers, and not on the pool', async () => {
    const containers = [{ name: 'gpu', image: 'pause', resources: { limits: { [GPU]: 1 } } }];
    const mixed = aPool('default', { requirements: [isIn('karpenter.azure.com/sku-family', 'D', 'N')] });
    const world = new ClaimWorld([nodeClass(), mixed, aDeployment('gpu', 1, '1', '1Gi', { containers })]);
    const boot = world.nodes.start.bind(world.nodes);
    const withoutGpu = ({ [GPU]: _gpu, ...rest }) => rest;
    world.nodes.start = (node) =>
      boot({ ...node, capacity: withoutGpu(node.capacity), allocatable: withoutGpu(node.allocatable) });
    await world.pass(35);
    world.cluster.apply([aDeployment('web', 6, '6')]);
    await world.pass(2);
    expect([await running(world, 'web'), await poolHealth(world.services).list()]).toEqual([6, []]);
    expect(await eventsOf(world, 'LeftOut')).toEqual([expect.stringContaining(`the resource ${GPU}`)]);
    expect(world.azure.inventory().vms.filter(({ size }) => size.startsWith('Standard_N'))).toHaveLength(1);
  });

  it('is blamed on a size that a policy forbids, which only pods that need it go on trying', async () => {
    const size = 'Standard_D2s_v5';
    const pinned = aDeployment('pinned', 3, '1', '1Gi', { nodeSelector: { 'node.kubernetes.io/instance-type': size } });
    const world = new ClaimWorld([nodeClass(), ofSizes(size, 'Standard_E2as_v5'), pinned, aDeployment('web', 4)]);
    const allow = world.azure.refuse({ size, code: 'RequestDisallowedByPolicy' });
    await world.pass(2);
    expect(await running(world, 'web')).toBe(4);
    await world.pass(4);
    world.cluster.scale('default', 'web', 8);
    await world.pass(2);
    expect([await running(world, 'web'), await poolHealth(world.services).list()]).toEqual([8, []]);
    expect(await eventsOf(world, 'FailedScheduling')).toContainEqual(expect.stringContaining(`the size ${size}`));
    allow();
    await world.pass(12);
    expect([await running(world, 'pinned'), await poolSuspects(world.services).list()]).toEqual([3, []]);
  });

  it('is blamed on the pool once eight sizes have been refused', async () => {
    const world = new ClaimWorld([nodeClass(), aPool(), aDeployment('web', 1)]);
    world.azure.refuse({ code: 'RequestDisallowedByPolicy' });
    await world.pass(3);
    const [{ value }] = await poolSuspects(world.services).list();
    expect([value.suspects.length <= 10, (await poolHealth(world.services).list()).length]).toEqual([true, 1]);
  });

  it("stays blamed on a size after an upgrade from the first release's record", async () => {
    const world = new ClaimWorld([]);
    const value = { configuration: 'a:b', sizes: { Standard_D2s_v5: world.clock.now() + 60_000 } };
    await world.store.create('state', { id: 'avoided-sizes:default', kind: 'avoided-sizes', formatVersion: 1, value });
    expect((await poolSuspects(world.services).get('default')).value.suspects).toMatchObject([
      { kind: 'size', name: 'Standard_D2s_v5', configuration: 'a:b' },
    ]);
  });
});

it('launches the claims of a purchase that could be stored while one cannot', async () => {
  const world = new ClaimWorld([nodeClass(), pool(), aDeployment('web', 30, '3')]);
  const creates = [];
  world.around((call) => {
    if (call.method !== 'create' || call.args[0] !== 'claims') return call.proceed();
    creates.push(call.args[1].id);
    return call.args[1].id === creates[0] ? Promise.reject(new TransientError('down')) : call.proceed();
  });
  await world.pass(2);
  expect([await running(world, 'web'), creates.filter((id) => id !== creates[0]).length]).toEqual([29, 29]);
});

it('resolves the classes again as soon as their item is found damaged', async () => {
  const world = new ClaimWorld([nodeClass(), pool()]);
  await world.pass(1);
  const { container, etag: _etag, ...item } = world.store.items().find(({ kind }) => kind === 'classes');
  await world.store.upsert(container, { ...item, value: null });
  world.cluster.apply([aDeployment('web', 1)]);
  await world.pass(1.5);
  expect(await running(world, 'web')).toBe(1);
});
