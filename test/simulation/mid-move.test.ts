// Whatever stops a move half-way, nothing of it is left behind.
import { describe, expect, it } from 'vitest';
import { Kinds } from '../../shared/api/kinds.ts';
import { Annotation, Label } from '../../shared/api/labels.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { changeControls, readControls } from '../../shared/state/controls.ts';
import { deployment, pool, type Rig, startRig } from '../support/disruption-rig.ts';
import { CEILINGS, deployRig } from '../unit/deploy/rig.ts';

const DRIFTED = { template: { expireAfter: '100h' } };

/** A drift has released a pod, closed a node that a protected pod holds, and marked a third as outdated. */
async function midMove() {
  const held = deployment('held', 1, '3');
  held.spec.template.metadata.annotations = { [Annotation.doNotDisrupt]: 'true' };
  const rig = startRig([...pool(), held, deployment('web', 2, '3')], { nodes: { podStartMs: 2 * MINUTE } });
  await rig.clock.advance(4 * MINUTE);
  const old = rig.vms();
  rig.cluster.apply(pool(DRIFTED));
  while ((await rig.pods(Label.releasedHash)).length === 0) await rig.clock.advance(5 * SECOND);
  return { rig, old };
}

async function leftBehind({ cluster, pods, vms, moves }: Rig, old: string[]) {
  return {
    taints: (await listAll(cluster.api, Kinds.node)).flatMap(({ spec }) => spec.taints ?? []),
    released: await pods(Label.releasedHash),
    replacements: vms().filter((name) => !old.includes(name)),
    moves: await moves(),
    pods: cluster.podCounts(),
  };
}
const NOTHING = { taints: [], released: [], replacements: [], moves: [], pods: { running: 3, pending: 0 } };

/** The commands' fake tools, wired to the rig. Time passes only while a command waits. */
async function commandsFor({ world }: Rig) {
  const { options, store, broker, cluster, clock } = world;
  const commands = await deployRig();
  await commands.deploy('--cluster', options.cluster.name, '--cluster-resource-group', 'shop', ...CEILINGS);
  const waiting = { now: () => clock.now(), sleep: (ms: number) => clock.advance(ms) };
  const access = { options, clock: waiting, store, publisher: broker, kubernetes: cluster.api };
  return { commands, access };
}

describe('nothing is left of a move', () => {
  it('after a pause', async () => {
    const { rig, old } = await midMove();
    await changeControls(rig.world.services, { disruptionPaused: true });
    await rig.clock.advance(3 * MINUTE);
    expect(await leftBehind(rig, old)).toEqual(NOTHING);
  });

  it('after a pause that comes as its emptied node is handed over', async () => {
    const rig = startRig([...pool(), deployment('web', 1, '1')]);
    await rig.clock.advance(3 * MINUTE);
    const [name] = rig.vms();
    rig.world.store.onWrite((_container, { kind, value }) => {
      if (kind === 'moves' && value.moves[0]?.phase === 'evicting' && rig.evicted.length > 0)
        void changeControls(rig.world.services, { disruptionPaused: true });
    });
    rig.cluster.apply(pool(DRIFTED));
    await rig.clock.advance(6 * MINUTE);
    expect(await rig.moves()).toEqual([]);
    expect((await rig.cluster.api.get(Kinds.node, { name })).spec.taints ?? []).toEqual([]);
  });

  it('after an uninstall that keeps the nodes', async () => {
    const { rig, old } = await midMove();
    const { commands, access } = await commandsFor(rig);
    commands.azure.onAppDeleted = () => rig.world.host.stop();
    const { code, stderr } = await commands.uninstall(access, ['--keep-nodes', '--yes']);
    expect(code, stderr).toBe(0);
    expect(await leftBehind(rig, old)).toEqual(NOTHING);
  });

  it('by the time that a deployment switches to observing, which leaves no pause behind', async () => {
    const { rig, old } = await midMove();
    const { commands, access } = await commandsFor(rig);
    commands.connectNextTo({ ...access, close: async () => {} });
    commands.connectNextTo({ ...access, close: async () => {} });
    const { code, stderr } = await commands.deploy('--mode', 'observe', '--keep-nodes');
    expect([code, commands.azure.parameters.mode], stderr).toEqual([0, 'observe']);
    expect(await leftBehind(rig, old)).toEqual(NOTHING);
    expect(await readControls(rig.world.services)).toEqual({ launchesPaused: false, disruptionPaused: false });
  });

  it('or else the deployment does not switch', async () => {
    const { rig } = await midMove();
    const { commands, access } = await commandsFor(rig);
    rig.world.host.stop();
    commands.connectNextTo({ ...access, close: async () => {} });
    const { code, stderr } = await commands.deploy('--mode', 'observe', '--keep-nodes');
    expect([code, commands.azure.parameters.mode]).toEqual([1, 'active']);
    expect(stderr).toContain('joiner resume');
  });
});
