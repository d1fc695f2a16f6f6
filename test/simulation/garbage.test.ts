import { describe, expect, it } from 'vitest';
import { Kinds } from '../../shared/api/kinds.ts';
import { TransientError } from '../../shared/base/errors.ts';
import { ensureBootstrapToken, listBootstrapTokens } from '../../shared/cluster/bootstrap-tokens.ts';
import { tagsFor } from '../../shared/domain/claims/tags.ts';
import { terminateClaim } from '../../shared/lifecycle/terminate.ts';
import { ClaimWorld, nodeClass, pool, runningWorld } from '../support/claim-world.ts';
import { aClaim } from '../support/claims.ts';
import { podSpec, workload } from '../support/cluster-objects.ts';

const web = (replicas: number) => workload('Deployment', 'web', podSpec('3'), { replicas });

function tagsOf(world: ClaimWorld, claim: string, cluster = world.options.cluster.name) {
  return { ...tagsFor(cluster, aClaim({ name: claim }), {}) };
}

function held(world: ClaimWorld) {
  return Object.values(world.azure.inventory()).flatMap((all) => all.map(({ name }) => name));
}

async function addNic(world: ClaimWorld, name: string, tags: Record<string, string>) {
  const placement = { subnetId: world.azure.subnetId, backendPoolIds: [], secondaryAddresses: 0 };
  await world.services.machines.createNic({ name, tags, acceleratedNetworking: false, ...placement });
}

describe('collecting garbage', () => {
  it('deletes a VM of ours that never joined, with all that it leaves', async () => {
    const world = await runningWorld([nodeClass()], {}, 1);
    world.around((call) => (call.method === 'listVms' ? Promise.resolve([]) : call.proceed()));
    world.azure.addForeignVm({ name: 'joiner-lost-1', tags: tagsOf(world, 'lost'), publicIp: true });
    await world.pass(16);
    world.around(undefined);
    await world.pass(10);
    expect(held(world)).toEqual([]);
  });

  it('deletes loose NICs, addresses, tokens and Nodes of ours, even in a quiet cluster', async () => {
    const world = await runningWorld([nodeClass()], {}, 15);
    await addNic(world, 'joiner-a-1', tagsOf(world, 'a'));
    await world.services.machines.createPublicIp({ name: 'joiner-b-1', tags: tagsOf(world, 'b') });
    await ensureBootstrapToken(world.services, { vmName: 'joiner-c-1', claim: 'c', groups: [] });
    const metadata = {
      name: 'joiner-d-1',
      labels: { 'joiner.dev/claim': 'd' },
      finalizers: ['joiner.dev/termination'],
    };
    await world.cluster.api.create(Kinds.node, { metadata });
    await world.pass(12);
    expect(held(world)).toEqual([]);
    expect(await listBootstrapTokens(world.cluster.api)).toEqual([]);
    expect(await world.cluster.api.get(Kinds.node, metadata)).toBeUndefined();
  });

  it("leaves strangers' resources alone", async () => {
    const world = await runningWorld([nodeClass()], {}, 1);
    const strangers = {
      'aks-default-abcde': { 'karpenter.sh_nodepool': 'default' },
      'joiner-untagged-1': {},
      'joiner-elsewhere-1': tagsOf(world, 'elsewhere', 'another-cluster'),
      'joiner-later-1': { ...tagsOf(world, 'later'), 'joiner.dev_format': '2' },
      'a-clone': tagsOf(world, 'original'),
    };
    for (const [name, tags] of Object.entries(strangers)) {
      world.azure.addForeignVm({ name, tags });
      await addNic(world, name.replace(/-1$|$/, '-2'), tags);
    }
    await world.cluster.api.create(Kinds.node, { metadata: { name: 'joiner-unlabelled-1' } });
    const before = held(world);
    await world.pass(40);
    expect(held(world)).toEqual(before);
    expect(await world.claims.listLive()).toEqual([]);
    expect(await world.cluster.api.get(Kinds.node, { name: 'joiner-unlabelled-1' })).toBeDefined();
  });

  it('ends a claim whose VM has gone without notice', async () => {
    const world = await runningWorld([nodeClass(), pool(), web(1)]);
    const [{ name }] = await world.claims.listLive();
    world.around((call) =>
      call.by === 'sync-node' && call.port === 'machines' ? Promise.reject(new TransientError('down')) : call.proceed(),
    );
    world.azure.removeVm(world.vmNames[0]);
    await world.pass(3);
    expect((await world.claims.get(name)).termination?.reason).toBe('VmLost');
  });

  it.each([
    ['lag', () => Promise.resolve([])],
    ['fail', () => Promise.reject(new TransientError('down'))],
  ])("ends no claim and deletes nothing while ARM's lists %s", async (_, answer) => {
    const world = new ClaimWorld([nodeClass(), pool(), web(2)]);
    world.around((call) => (call.port === 'machines' && call.method.startsWith('list') ? answer() : call.proceed()));
    await world.pass(30);
    expect(world.azure.vmPuts).toHaveLength(2);
    expect((await world.claims.listLive()).map(({ phase }) => phase)).toEqual(['open', 'open']);
  });

  it('deletes nothing that a stale list of claims leaves out, nor when a claim cannot be read', async () => {
    const world = await runningWorld([nodeClass(), pool(), web(1)], { nodes: { joins: () => false } }, 2);
    const before = [held(world), await listBootstrapTokens(world.cluster.api), await world.claims.listLive()];
    for (const canRead of [true, false]) {
      world.around((call) => {
        if (call.by !== 'collect-garbage' || call.args[0] !== 'claims') return call.proceed();
        if (call.method === 'list') return Promise.resolve([]);
        return canRead ? call.proceed() : Promise.reject(new TransientError('down'));
      });
      await world.pass(4);
    }
    expect([held(world), await listBootstrapTokens(world.cluster.api), await world.claims.listLive()]).toEqual(before);
  });

  it('takes a claim through its whole life when every other message about it is lost', async () => {
    const world = new ClaimWorld([nodeClass(), pool(), web(1)]);
    world.around((call) => {
      const isAboutClaim = call.port === 'publisher' && /claim\.(planned|terminating)/.test(JSON.stringify(call.args));
      return isAboutClaim && call.by !== 'collect-garbage' ? Promise.resolve() : call.proceed();
    });
    await world.pass(10);
    const [claim, ...others] = await world.claims.listLive();
    expect([claim, ...others]).toMatchObject([{ phase: 'open', attempt: { provisioned: true } }]);
    world.cluster.scale('default', 'web', 0);
    await world.pass(1);
    await terminateClaim({ ...world.services, publish: async () => {} }, claim.name, { reason: 'Test', message: '' });
    await world.pass(12);
    expect(held(world)).toEqual([]);
    expect(await world.claims.listLive()).toEqual([]);
  });

  it('leaves a parked claim, and its NIC, for a replay', async () => {
    const world = new ClaimWorld([nodeClass(), pool(), web(1)]);
    world.azure.deny('Microsoft.Compute/virtualMachines/write');
    await world.pass(30);
    expect(world.broker.deadLetters()).toHaveLength(1);
    expect(world.azure.vmPuts).toHaveLength(1);
    expect(world.azure.inventory().nics).toHaveLength(1);
    expect(await world.claims.listLive()).toMatchObject([{ phase: 'launching' }]);
  });

  it('makes a handful of calls on an idle tick, and writes nothing', async () => {
    const world = await runningWorld([nodeClass(), pool(), web(3)], {}, 31);
    const calls = await world.callsOf('collect-garbage', 20);
    expect(calls.length / 10).toBeLessThanOrEqual(7);
    expect(calls.filter(({ method }) => !/^(read|list)/.test(method))).toEqual([]);
  });
});
