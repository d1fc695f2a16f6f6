import { describe, expect, it } from 'vitest';
import { createHandler } from '../../functions/sync-claims/handler.ts';
import { LOCAL } from '../../local/azure/identities.ts';
import { localSettings } from '../../local/settings.ts';
import { LastingError } from '../../shared/base/errors.ts';
import { parseOptions } from '../../shared/options/parse.ts';
import { type ClaimWorld, nodeClass, pool, runningWorld } from '../support/claim-world.ts';

function visibleTags(world: ClaimWorld) {
  const { vms, nics } = world.azure.inventory();
  const isVisible = ([name]: [string, string]) => !/^(joiner\.dev_|compute\.aks)/.test(name);
  return [...vms, ...nics].map(({ tags }) => Object.fromEntries(Object.entries(tags).filter(isVisible)));
}

describe('a change of tags', () => {
  it("reaches running VMs and NICs, removes only what Joiner set, and keeps others' tags", async () => {
    const tags = { team: 'a', old: 'x', 'cost/centre': '1' };
    const settings = { ADDITIONAL_TAGS: 'env=prod' };
    const world = await runningWorld([nodeClass({ tags }), pool({ replicas: 1 })], { settings }, 2);
    const { machines } = world.services;
    const [name] = world.vmNames;
    await machines.updateVm(name, { tags: { ...(await machines.getVm(name)).tags, policy: 'theirs' } });
    await machines.updateNicTags(name, { ...(await machines.getNic(name)).tags, policy: 'theirs' });

    world.cluster.apply([nodeClass({ tags: { team: 'b', old: null, new: 'y', 'joiner.dev_cluster': 'other' } })]);
    await world.pass(4);
    const wanted = { env: 'prod', team: 'b', new: 'y', cost_centre: '1', policy: 'theirs' };
    expect(visibleTags(world)).toEqual([wanted, wanted]);
    expect(world.azure.inventory().vms).toMatchObject([{ name, tags: { 'joiner.dev_cluster': LOCAL.clusterName } }]);
  });

  it('patches nothing that is right already, nor a stranger, and then stops looking', async () => {
    const world = await runningWorld([nodeClass({ tags: { team: 'a' } }), pool({ replicas: 2 })], {}, 0);
    world.azure.addForeignVm({ name: 'aks-theirs', tags: { team: 'z' } });
    const early = await world.callsOf('sync-claims', 12);
    expect(early.filter(({ method }) => method.startsWith('update'))).toEqual([]);
    expect((await world.callsOf('sync-claims', 10)).filter(({ port }) => port === 'machines')).toEqual([]);
  });

  it("is paced inside ARM's rates, and one VM that refuses holds up no other", async () => {
    const world = await runningWorld([nodeClass(), pool({ replicas: 70 })]);
    const [locked] = world.vmNames;
    const patchedAt: number[] = [];
    world.around((call) => {
      if (call.method === 'updateVm' && call.args[0] === locked)
        return Promise.reject(new LastingError('ScopeLocked', 'It is locked'));
      if (call.method === 'updateNicTags') patchedAt.push(world.clock.now());
      return call.proceed();
    });
    const throttled = world.azure.throttled;
    world.cluster.apply([nodeClass({ tags: { team: 'b' } })]);
    await world.pass(5);
    expect(visibleTags(world).filter(({ team }) => team === 'b')).toHaveLength(2 * 69);
    expect(patchedAt.filter((at) => at < patchedAt[0] + 50_000).length).toBeLessThanOrEqual(50);
    expect(world.azure.throttled).toBe(throttled);
    expect(world.errors[0]).toContain('It is locked');
  });
});

describe('a new deployment', () => {
  it('adds its identities and tags to running VMs', async () => {
    const world = await runningWorld([nodeClass(), pool({ replicas: 1 })]);
    const [name] = world.vmNames;
    const { identityIds } = await world.services.machines.getVm(name);
    const added = `/subscriptions/${LOCAL.subscriptionId}/resourceGroups/ids/providers/Microsoft.ManagedIdentity/userAssignedIdentities/logs`;
    const options = parseOptions(localSettings({ NODE_IDENTITIES: added, ADDITIONAL_TAGS: 'env=prod' }));
    const handler = createHandler({ ...world.services, ...world.azure.connect(options), options });
    await world.clock.run(handler.onEvent({ type: 'cluster.changed', data: {} }, undefined));
    const vm = await world.services.machines.getVm(name);
    expect(identityIds).toHaveLength(1);
    expect(vm.identityIds.map((id) => id.toLowerCase()).sort()).toEqual(
      [...identityIds, added].map((id) => id.toLowerCase()).sort(),
    );
    expect(vm.tags.env).toBe('prod');
  });

  it('takes off an identity that it has dropped, and leaves those that others gave', async () => {
    const id = (name) =>
      `/subscriptions/${LOCAL.subscriptionId}/resourceGroups/ids/providers/Microsoft.ManagedIdentity/userAssignedIdentities/${name}`;
    const world = await runningWorld(
      [nodeClass(), pool({ replicas: 1 })],
      { settings: { NODE_IDENTITIES: `${id('logs')},${id('admin')}` } },
      3,
    );
    const [name] = world.vmNames;
    await world.services.machines.updateVm(name, { identityIds: [id('policy')] });
    const options = parseOptions(localSettings({ NODE_IDENTITIES: id('logs') }));
    const handler = createHandler({ ...world.services, ...world.azure.connect(options), options });
    await world.clock.run(handler.onEvent({ type: 'cluster.changed', data: {} }, undefined));
    expect((await world.services.machines.getVm(name)).identityIds).toEqual([id('logs'), id('policy')]);
    await world.services.machines.updateVm(name, { droppedIdentityIds: [id('logs'), id('policy')] });
    expect((await world.services.machines.getVm(name)).identityIds).toEqual([]);
  });
});
