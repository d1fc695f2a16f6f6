import { describe, expect, it } from 'vitest';
import { createHandler } from '../../../functions/adopt-pool/handler.ts';
import { MemoryCluster } from '../../../local/cluster/memory-cluster.ts';
import { seededRandom } from '../../../local/seeded-random.ts';
import { VirtualClock } from '../../../local/virtual-clock.ts';
import { listAll } from '../../../shared/ports/kubernetes.ts';
import {
  ADOPT,
  agentPool,
  CAPI,
  CAPZ,
  controlPlane,
  definitions,
  deliver,
  inNamespace,
  managedCluster,
  OLD_VERSIONS,
  owner,
} from './fixtures.ts';

const MACHINE_POOL = { group: CAPI, version: 'v1beta1', kind: 'MachinePool', plural: 'machinepools', namespaced: true };

function setUp(pools, options = {}, installed = definitions(OLD_VERSIONS)) {
  const cluster = new MemoryCluster({ clock: new VirtualClock(0), random: seededRandom(1) });
  cluster.apply([...installed, ...inNamespace('shop', [...pools, managedCluster(), controlPlane()])]);
  const reasons = [];
  const handler = createHandler({
    kubernetes: cluster.api,
    recordEvent: async ({ reason }) => void reasons.push(reason),
    log: { info() {} },
    options: { adoptPools: true, mode: 'active', ...options },
  });
  return { reasons, run: () => deliver(handler, 'shop'), machinePools: () => listAll(cluster.api, MACHINE_POOL) };
}

describe('adopt-pool', () => {
  it.each([
    ['is gone', [], {}, []],
    ['has no annotation', [agentPool({}, { annotations: {} })], {}, []],
    [
      'has another value than "true"',
      [agentPool({}, { annotations: { [ADOPT]: 'True' } })],
      {},
      ['AdoptionNotRequested'],
    ],
    [
      'is owned, in any version',
      [agentPool({}, owner('AzureASOManagedMachinePool', 'x', `${CAPZ}/v9`))],
      {},
      ['AlreadyAdopted'],
    ],
    [
      'is being deleted',
      [agentPool({}, { finalizers: ['aso'], deletionTimestamp: '2026-01-01T00:00:00Z' })],
      {},
      ['AdoptionSkipped'],
    ],
  ])('leaves a pool that %s', async (_, pools, options, expected) => {
    const { run, reasons, machinePools } = setUp(pools, options);
    await run();
    expect([await machinePools(), reasons]).toEqual([[], expected]);
  });

  it('is not put off by an owner of the same kind in another group', async () => {
    const { run, reasons } = setUp([agentPool({}, owner('AzureASOManagedMachinePool', 'x', 'example.com/v1'))]);
    await run();
    expect(reasons).toEqual(['Adopted']);
  });

  it.each([
    [0, 0],
    [undefined, undefined],
  ])('makes a count of %s replicas of %s', async (count, replicas) => {
    const { run, machinePools } = setUp([agentPool({ count })]);
    await run();
    expect((await machinePools()).map(({ spec }) => spec.replicas)).toEqual([replicas]);
  });

  it('dead-letters the event while adoption is off, so that it can be replayed', async () => {
    await expect(setUp([agentPool()], { adoptPools: false }).run()).rejects.toMatchObject({
      name: 'LastingError',
      code: 'AdoptionDisabled',
    });
  });

  it('names the project to install when a kind is not served', async () => {
    const { run, reasons } = setUp([agentPool()], {}, definitions(OLD_VERSIONS).slice(0, -1));
    await expect(run()).rejects.toThrow('does not serve machinepools.cluster.x-k8s.io. Install Cluster API');
    expect(reasons).toEqual(['AdoptionKindNotServed']);
  });
});
