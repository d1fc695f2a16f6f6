import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { parseSubject } from '../../../cli/explain/subject.ts';
import { connectKubeconfig } from '../../../shared/adapters/kubernetes/kubeconfig.ts';
import { InputError } from '../../../shared/base/errors.ts';
import { HOUR, MINUTE, SECOND } from '../../../shared/base/time.ts';
import { barePod, budget, openNode, podSpec } from '../../support/cluster-objects.ts';
import { fileOf } from '../input/harness.ts';
import { down, operate, started, WRITE_VM, web, withoutKind } from './rig.ts';

describe('joiner explain POD', () => {
  it('names the claim that a pod waits on, how far it has got and what Azure refused, and then its node', async () => {
    const { world, cli, json, run, podOf } = started({ azure: { vmStartMs: 2 * MINUTE } });
    world.azure.refuse({ zone: '1', code: 'ZonalAllocationFailed' });
    await run([web(2, 'web', podSpec('1500m', { nodeSelector: { 'kubernetes.io/os': 'linux' } }))], 100 * SECOND);
    const { name } = (await podOf('web')).metadata;
    const [claim] = await world.claims.listActive();
    const { stdout } = await cli('explain', name);
    expect(stdout).toMatch(new RegExp(`Pod: +default/${name}.*2 pods: Planned for ${claim.name}`, 's'));
    expect(stdout).toMatch(
      /Phase: +launched: Azure is creating its VM.*Refused: .*westeurope-1: ZonalAllocationFailed/s,
    );

    await run([], 5 * MINUTE);
    expect(await json('explain', `pod/${name}`)).toMatchObject({
      node: (await podOf('web')).spec.nodeName,
      claims: [],
    });
  });

  it("gives a parked claim's cause", async () => {
    const { world, cli, run, podOf } = started();
    world.azure.deny(WRITE_VM);
    await run([web(1)], 2 * MINUTE);
    const { stdout } = await cli('explain', `default/${(await podOf('web')).metadata.name}`);
    expect(stdout).toMatch(/parked until .* joiner dlq replay.*Cause: +AuthorizationFailed: .*virtualMachines\/write/s);
  });

  it('says once what several launches failed of', async () => {
    const { world, json, run } = started();
    world.azure.deny(WRITE_VM);
    const ports = [{ containerPort: 80, hostPort: 80 }];
    await run([web(3, 'web', { containers: [{ name: 'app', ports }] })], 2 * MINUTE);
    const { claims, waiting } = await json('explain', 'deployment/web');
    expect(claims).toHaveLength(3);
    expect(waiting[0].reason.match(/virtualMachines\/write/g)).toHaveLength(1);
  });

  it('tells apart two pods of one workload that ask for different things', async () => {
    const { json, run } = started();
    const ownerReferences = [{ apiVersion: 'example.com/v1', kind: 'Team', name: 'team', uid: 'u', controller: true }];
    const member = (name, cpu) => ({
      ...barePod(name, podSpec(cpu)),
      metadata: { name, namespace: 'ml', ownerReferences },
    });
    await run([member('small', '1'), member('huge', '900')], 30 * SECOND);
    const outcomes = async (...args) => (await json('explain', ...args)).waiting.map(({ outcome }) => outcome);
    expect(await outcomes('small', '-n', 'ml')).toEqual(['node-on-its-way']);
    expect(await outcomes('ml/huge')).toEqual(['unschedulable']);
    expect(await outcomes('team')).toEqual(['unschedulable', 'node-on-its-way']);
  });

  it('falls back to the closest workload when the cluster cannot be reached, and only then', async () => {
    const { deployment, cli, json, run } = started();
    await run([web(1), web(1, 'web-big', podSpec('900'))], 30 * SECOND);
    expect(await cli('explain', 'web-big-5d9c7-abcde')).toMatchObject({ code: 2, stdout: '' });
    deployment.connectCluster = async () => ({ get: down('Kubernetes') });
    expect(await json('explain', 'pod/web-big-5d9c7-abcde')).toMatchObject({
      kind: 'workload',
      name: 'default/web-big',
      waiting: [{ outcome: 'unschedulable' }],
      notes: [expect.stringContaining('Kubernetes could not be reached')],
    });
  });

  it('asks which is meant when two namespaces have the workload', async () => {
    const { cli, run } = started();
    await run([web(1), { ...web(1), metadata: { name: 'web', namespace: 'shop' } }], 30 * SECOND);
    expect(await cli('explain', 'deploy/web')).toMatchObject({ code: 2, stderr: expect.stringContaining('shop/web') });
    expect((await cli('explain', 'deploy/web', '-n', 'shop')).stdout).toContain('0 pods on nodes, and 1 pending');
  });

  it('says so when no plan has seen the pod, and refuses a kubeconfig that is wrong', async () => {
    const { deployment, cli, run } = operate();
    await run([barePod('early')], 10 * SECOND);
    expect((await cli('explain', 'early')).stdout).toMatch(/no plan covers it yet.*forwarder has sent nothing/s);
    deployment.connectCluster = async (path) => connectKubeconfig(path);
    const result = await cli('explain', 'early', '--kubeconfig', fileOf('config', 'users: [token: secret'));
    expect(result).toMatchObject({ code: 2, stderr: expect.not.stringContaining('secret') });
  });
});

describe('joiner explain NODE', () => {
  it('gives the reason, price and history, and what keeps it, without writing or calling ARM', async () => {
    const { world, deployment, cli, json, run } = started();
    await run([web(2), budget('careful', 'web', { maxUnavailable: 0 })], HOUR);
    const [claim] = await world.claims.listLive();
    const [{ name }] = world.azure.inventory().vms;
    deployment.store = withoutKind(world.store, 'none');

    const explanation = await json('explain', `node/${name}`);
    expect(explanation).toMatchObject({
      claim: { name: claim.name, reason: claim.reason, listPricePerHour: claim.choice.price },
      pods: [{ workload: 'default/web', count: 2 }],
      keptBy: [expect.stringContaining('careful')],
      unread: [],
    });
    expect(await json('explain', claim.name)).toEqual(explanation);
    const { stdout } = await cli('explain', name);
    expect(stdout).toMatch(/Why this size: .*What keeps it: .*Planned.*Azure accepted.*joined.*opened to pods/s);
  });

  it('names the brake, and tells of a claim that has gone', async () => {
    const { world, cli, json, run } = started();
    await cli('pause', 'disruption');
    await run([web(2)], 3 * MINUTE);
    const [{ name }] = await world.claims.listLive();
    await run([web(0)], 10 * MINUTE);
    expect((await json('explain', name)).keptBy).toEqual([
      expect.stringMatching(/paused/),
      expect.stringMatching(/empty/),
    ]);
    await cli('resume');
    await run([], 10 * MINUTE);
    expect((await cli('explain', `claim/${name}`)).stdout).toMatch(
      /gone: nothing of it is left.*Removal began \(Empty\)/s,
    );
  });

  it("says that another's node is never removed", async () => {
    const { world, cli, run } = started();
    world.nodes.start(openNode('system-0'));
    await run([], 2 * MINUTE);
    expect((await cli('explain', 'system-0')).stdout).toContain('Joiner did not make it');
  });

  it('tells a name that does not exist from a record that cannot be read', async () => {
    const { world, deployment, cli, run } = started();
    await run([web(2)], 3 * MINUTE);
    const [{ name }] = world.azure.inventory().vms;
    expect(await cli('explain', 'node/nope')).toMatchObject({
      code: 2,
      stderr: 'error: No node or claim is named nope\n',
    });
    deployment.store = withoutKind(world.store, 'claim');
    expect(await cli('explain', 'node/nope')).toMatchObject({ code: 1, stderr: expect.stringContaining('Cosmos') });
    expect(await cli('explain', name)).toMatchObject({ code: 1, stdout: expect.stringMatching(/2 of default\/web/) });
    deployment.store = withoutKind(world.store, 'moves');
    expect((await cli('explain', name)).stdout).toMatch(/Why this size.*Could not read what keeps the node/s);
  });
});

describe('a subject', () => {
  it.each([
    ['web', { kind: 'any', name: 'web' }],
    [' Shop/Web\r\n', { kind: 'namespaced', namespace: 'shop', name: 'web' }],
    ['pods/node/web', { kind: 'pod', namespace: 'node', name: 'web' }],
    ['deployment.apps/web', { kind: 'workload', name: 'web' }],
    ['nodeclaim.karpenter.sh/gpu', { kind: 'node', name: 'gpu' }],
    ['node', { kind: 'any', name: 'node' }],
  ])('reads %j', (text, subject) => expect(parseSubject(text)).toEqual(subject));

  it.each([
    [''],
    ['pod/'],
    ['a/b/c'],
    ['node/a/b'],
    ['../secrets'],
    ['a b'],
    ['x'.repeat(254)],
    ['a/b', 'c'],
    ['a', ''],
  ])('refuses %j %j', (...args) => expect(() => parseSubject(...args)).toThrow(InputError));

  it('is a name that Kubernetes could hold, or a clear error, for any text', () => {
    const texts = fc.array(fc.oneof(fc.constantFrom('pod', 'node', 'web', '..', ''), fc.string({ unit: 'binary' })));
    const property = fc.property(texts, (parts) => {
      let name = 'refused';
      try {
        ({ name } = parseSubject(parts.join('/')));
      } catch (error) {
        expect(error).toBeInstanceOf(InputError);
      }
      expect(name).toMatch(/^[a-z0-9][\w.-]*$/);
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});
