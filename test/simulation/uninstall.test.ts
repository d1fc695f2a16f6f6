import { readFileSync, rmSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { VirtualWorld } from '../../local/virtual-world.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { Label, TaintKey, TERMINATION_FINALIZER } from '../../shared/api/labels.ts';
import { HOUR, SECOND } from '../../shared/base/time.ts';
import { ensureBootstrapToken, listBootstrapTokens } from '../../shared/cluster/bootstrap-tokens.ts';
import { setDeletionCosts } from '../../shared/cluster/deletion-cost.ts';
import { podsOn } from '../../shared/cluster/evict.ts';
import { releasePod } from '../../shared/cluster/release-pod.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { readControls } from '../../shared/state/controls.ts';
import { budget, podSpec, workload } from '../support/cluster-objects.ts';
import { assignment, SUBSCRIPTION } from '../unit/deploy/fake-azure.ts';
import { CEILINGS, deployRig } from '../unit/deploy/rig.ts';

const POOL = readFileSync(new URL('../../examples/quickstart/pool.yaml', import.meta.url), 'utf8');
const APART = {
  podAntiAffinity: {
    requiredDuringSchedulingIgnoredDuringExecution: [
      { topologyKey: Label.hostname, labelSelector: { matchLabels: { app: 'web' } } },
    ],
  },
};
const STRANGERS = assignment(SUBSCRIPTION, 'someone-else', 'owner');

/** Joiner with three nodes, and the command's fake tools wired to it. Time passes only while the command waits. */
async function installed() {
  const world = new VirtualWorld();
  const { cluster, clock, azure, options, store, broker } = world;
  world.start();
  cluster.apply(parseAllDocuments(POOL).map((document) => document.toJS()));
  cluster.apply([workload('Deployment', 'web', podSpec('1', { affinity: APART }), { replicas: 3 })]);
  await world.settle({ untilAllRun: true });

  const rig = await deployRig();
  await rig.deploy('--cluster', options.cluster.name, '--cluster-resource-group', 'shop', ...CEILINGS);
  const resources = () => Object.values(azure.inventory()).flat();
  rig.azure.assignments.push(STRANGERS);
  rig.azure.resources = () => resources().map(({ id, resourceId = id, tags }) => ({ id: resourceId, tags }));
  rig.azure.onAppDeleted = () => world.host.stop();
  const waiting = { now: () => clock.now(), sleep: (ms: number) => clock.advance(ms) };
  const access = { options, clock: waiting, store, publisher: broker, kubernetes: cluster.api };
  const list = (kind) => listAll(cluster.api, kind);
  return {
    world,
    rig,
    resources,
    list,
    uninstall: (args: string[], answer?: string) => rig.uninstall(access, args, answer),
  };
}

describe('joiner uninstall', () => {
  it('drains the nodes, buys none in their place, and leaves nothing of ours', async () => {
    const { world, rig, resources, list, uninstall } = await installed();
    expect(await list(Kinds.nodeClaim)).toHaveLength(3);
    let launches = 0;
    world.azure.onVmStarted(() => launches++);
    const { code, stdout, stderr } = await uninstall(['--drain-nodes'], 'yes\n');

    expect(code, stderr).toBe(0);
    expect(stderr).toContain('3 nodes will be drained');
    expect([launches, resources(), await list(Kinds.node), await list(Kinds.nodeClaim)]).toEqual([0, [], [], []]);
    expect([rig.azure.hasApp, rig.cluster.values, rig.azure.roles.size]).toEqual([false, undefined, 0]);
    expect(rig.azure.assignments).toEqual([STRANGERS]);
    expect(await list(Kinds.nodePool)).toHaveLength(1);
    expect(stdout).toMatch(/az group delete .* --name joiner-local/);
  });

  it('drains nodes that are adopted again while it waits', async () => {
    const { world, resources, uninstall } = await installed();
    world.store.clear();
    const { code, stderr } = await uninstall(['--drain-nodes', '--yes']);
    expect(code, stderr).toBe(0);
    expect(resources()).toEqual([]);
  });

  it('stops at a budget with everything still in place, and resumes', async () => {
    const { world, rig, resources, uninstall } = await installed();
    world.cluster.apply([budget('web', 'web', { minAvailable: 2 })]);
    await world.clock.advance(SECOND);

    const blocked = await uninstall(['--drain-nodes', '--yes', '--timeout', '10m']);
    expect(blocked).toMatchObject({ code: 1, stderr: expect.stringContaining('Gave up waiting for 2 nodes') });
    expect([world.cluster.podCounts().running, rig.azure.hasApp]).toEqual([2, true]);
    expect((await readControls(world.services)).launchesPaused).toBe(true);

    await world.cluster.api.delete(Kinds.podDisruptionBudget, { name: 'web', namespace: 'default' });
    expect((await uninstall(['--drain-nodes', '--yes'])).code).toBe(0);
    expect(resources()).toEqual([]);
  });

  it('keeps open nodes for good, without finalizer or gate, and removes one that is half made', async () => {
    const { world, rig, list, uninstall } = await installed();
    const { api } = world.cluster;
    const names = (await list(Kinds.node)).map(({ metadata }) => metadata.name);
    world.cluster.scale('default', 'web', 4);
    await world.clock.runUntil(() => world.azure.inventory().vms.length === 4, HOUR);
    await ensureBootstrapToken(world.services, { vmName: 'joiner-stray-1', claim: 'stray', groups: [] });
    const [mirror] = await list(Kinds.nodeClaim);
    const theirs = await api.create(Kinds.nodeClaim, {
      metadata: { name: 'theirs', finalizers: ['karpenter.sh/termination'] },
      spec: mirror.spec,
    });
    rig.azure.onAppDeleted = async () => {
      world.host.stop();
      const taints = [
        { key: TaintKey.gate, effect: 'PreferNoSchedule' },
        { key: TaintKey.disrupted, effect: 'NoSchedule' },
        { key: TaintKey.outdated, effect: 'PreferNoSchedule' },
        { key: TaintKey.windingDown, effect: 'PreferNoSchedule' },
      ];
      expect(await setDeletionCosts(world.services, names[0], () => -1)).toBe(true);
      const web = (await podsOn(world.services, names[0])).find(({ metadata }) => metadata.labels.app === 'web');
      expect(await releasePod(world.services, web, 'a move')).toBe('released');
      const finalizers = [TERMINATION_FINALIZER, 'example.com/own'];
      await api.patch(
        Kinds.node,
        { name: names[0] },
        {
          metadata: { finalizers, labels: { [Label.excludeFromLoadBalancers]: 'joiner', [Label.windingDown]: '1' } },
          spec: { unschedulable: true, taints },
        },
      );
    };

    const { code, stdout, stderr } = await uninstall(['--keep-nodes', '--yes']);
    expect(code, stderr).toBe(0);
    expect(stdout.match(/(?<=^az vm delete --ids .*\/)[^/\n]+$/gm).sort()).toEqual(names.toSorted());
    await world.clock.advance(HOUR);
    const nodes = await list(Kinds.node);
    expect(
      world.azure
        .inventory()
        .vms.map(({ name }) => name)
        .sort(),
    ).toEqual(names.sort());
    expect(nodes.flatMap(({ metadata }) => metadata.finalizers ?? [])).toEqual(['example.com/own']);
    expect(nodes.filter(({ spec }) => spec.unschedulable || spec.taints?.length)).toEqual([]);
    expect(nodes.filter(({ metadata }) => metadata.labels[Label.excludeFromLoadBalancers])).toEqual([]);
    expect(await list(Kinds.nodeClaim)).toEqual([theirs]);
    const webs = (await list(Kinds.pod)).filter(({ metadata }) => metadata.labels.app === 'web');
    expect(webs.map(({ metadata }) => metadata.ownerReferences?.[0]?.kind)).toEqual(Array(4).fill('ReplicaSet'));
    expect(JSON.stringify([nodes, webs])).not.toMatch(/winding-down|deletion-cost/);
    expect([await listBootstrapTokens(api), world.cluster.podCounts().running]).toEqual([[], 3]);
  });

  it('resumes after a failure at each later step, and will not drain once the functions have gone', async () => {
    const { rig, list, uninstall } = await installed();
    for (const command of [
      'az resource delete',
      'helm uninstall',
      'az role assignment delete',
      'az role definition delete',
    ]) {
      rig.tools.fail(command, 'Interrupted');
      expect((await uninstall(['--keep-nodes', '--yes'])).stderr, command).toContain('Interrupted');
    }
    expect((await uninstall(['--drain-nodes', '--yes'])).stderr).toContain(
      'no function app, so it cannot drain 3 nodes',
    );
    expect((await uninstall(['--keep-nodes', '--yes'])).code).toBe(0);
    expect([rig.azure.roles.size, await list(Kinds.nodeClaim), (await list(Kinds.node)).length]).toEqual([0, [], 3]);
  });

  it('changes nothing on a dry run, a no, bad flags or the wrong cluster', async () => {
    const { world, rig, uninstall } = await installed();
    const dry = await uninstall(['--drain-nodes', '--dry-run']);
    expect([dry.code, rig.tools.calls]).toEqual([0, []]);
    expect(dry.stdout).toMatch(/# Draining.*az resource delete.*helm uninstall joiner.*az role definition delete/s);

    expect((await uninstall(['--drain-nodes'], '\n')).code).toBe(1);
    const refusal = async (...flags: string[]) => (await uninstall(flags)).stderr;
    expect(await refusal('--drain-nodes')).toContain('Add --yes');
    expect(await refusal('--yes')).toContain('--drain-nodes or --keep-nodes');
    expect(await refusal('--yes', '--drain-nodes', '--keep-nodes')).toContain('not both');
    expect(await refusal('--yes', '--drain-nodes', '--timeout', '30')).toContain('--timeout: must be');
    rig.cluster.server = 'https://another.invalid';
    expect(await refusal('--yes', '--drain-nodes')).toContain('is not the cluster local');
    rmSync(rig.settings);
    expect(await refusal('--yes', '--drain-nodes')).toContain('name the file that joiner deploy wrote');

    expect((await world.claims.listLive()).map(({ phase }) => phase)).toEqual(['open', 'open', 'open']);
    expect([(await readControls(world.services)).launchesPaused, rig.azure.hasApp]).toEqual([false, true]);
  });
});
