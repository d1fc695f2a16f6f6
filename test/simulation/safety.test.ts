import { describe, expect, it } from 'vitest';
import { VirtualWorld } from '../../local/virtual-world.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { LastingError, TransientError } from '../../shared/base/errors.ts';
import { terminateClaim } from '../../shared/lifecycle/terminate.ts';
import { withDisruptionBrake } from '../../shared/services/guarded-ports.ts';
import { changeControls } from '../../shared/state/controls.ts';
import { failures } from '../../shared/state/failures.ts';
import { ClaimWorld, gpuClaim, nodeClass, pool, runningWorld } from '../support/claim-world.ts';
import { aClaim } from '../support/claims.ts';
import { aDeployment, aPool } from './support/workloads.ts';

describe('observe mode', () => {
  it('refuses every write to Azure and the cluster, whoever asks', async () => {
    const { services, cluster, azure } = new VirtualWorld({ settings: { MODE: 'observe' } });
    const { machines, kubernetes } = services;
    const ref = { name: 'x', namespace: 'default', uid: 'x' };
    const writes = [
      ...Object.keys(azure.connect(services.options).machines)
        .filter((method) => /^(create|update|add|delete)/.test(method))
        .map((method) => machines[method]('x')),
      machines.deleteVm('x'),
      kubernetes.create(Kinds.namespace, { metadata: ref }),
      kubernetes.patch(Kinds.node, ref, {}),
      kubernetes.delete(Kinds.lease, ref),
      kubernetes.evict(ref),
    ];
    for (const write of await Promise.allSettled(writes)) expect(write.reason).toMatchObject({ code: 'OnlyObserving' });
    expect([azure.calls.size, await cluster.api.get(Kinds.namespace, { name: 'x' })]).toEqual([0, undefined]);
  });
});

describe('joiner pause', () => {
  it('holds launches that were already being retried, until they are resumed', async () => {
    const world = new ClaimWorld([nodeClass(), pool({ replicas: 3 })]);
    world.around((call) => (call.method === 'createNic' ? Promise.reject(new TransientError('429')) : call.proceed()));
    await world.pass(2);
    expect((await world.claims.listActive()).map(({ phase }) => phase)).toEqual(Array(3).fill('launching'));
    await changeControls(world.services, { launchesPaused: true });
    world.around(undefined);
    await world.pass(10);
    expect(world.azure.vmPuts).toEqual([]);
    await changeControls(world.services, { launchesPaused: false });
    await world.pass(3);
    expect([world.vmNames.length, await failures(world.services).list()]).toEqual([3, []]);
  });

  it('spares a node that disruption would remove, but not one that is deleted', async () => {
    const { services, claims } = new VirtualWorld();
    await claims.create(aClaim({ name: 'a', phase: 'open' }));
    await changeControls(services, { disruptionPaused: true });
    expect(await terminateClaim(services, 'a', { reason: 'Drifted', message: '' })).toBeUndefined();
    expect((await terminateClaim(services, 'a', { reason: 'NodeDeleted', message: '' })).phase).toBe('terminating');
  });

  it('blocks the evictions of disruption', async () => {
    const { services } = new VirtualWorld();
    const kubernetes = withDisruptionBrake(services.kubernetes, services);
    const pod = { name: 'x', namespace: 'default', uid: 'x' };
    expect(await kubernetes.evict(pod)).toBe('gone');
    await changeControls(services, { disruptionPaused: true });
    expect(await kubernetes.evict(pod)).toBe('blocked');
  });
});

it('removes an empty node while every plan fails', async () => {
  const world = await runningWorld([nodeClass(), aPool(), aDeployment('web', 1, '1')], {}, 3);
  expect(world.vmNames).toHaveLength(1);
  world.around((call) =>
    call.by === 'plan-nodes' && call.args[1] === 'ledger:ledger'
      ? Promise.reject(new LastingError('Broken', 'for the test'))
      : call.proceed(),
  );
  world.cluster.apply([aDeployment('web', 0, '1')]);
  await world.pass(10);
  expect(world.errors.join()).toContain('for the test');
  expect(world.vmNames).toEqual([]);
});

it('logs each purchase once, whatever its cause', async () => {
  const lines = [];
  await runningWorld([nodeClass(), pool({ replicas: 2 }), gpuClaim()], { logTo: { write: (l) => lines.push(l) } }, 2);
  expect(lines.filter((line) => JSON.parse(line).event === 'claim-planned')).toHaveLength(3);
});
