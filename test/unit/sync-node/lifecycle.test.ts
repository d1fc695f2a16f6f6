import { describe, expect, it } from 'vitest';
import { createHandler } from '../../../functions/sync-node/handler.ts';
import { VirtualWorld, type VirtualWorldSettings } from '../../../local/virtual-world.ts';
import { nodeSchema } from '../../../shared/api/core/node.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { Annotation, Label, TaintKey } from '../../../shared/api/labels.ts';
import { TransientError } from '../../../shared/base/errors.ts';
import { HOUR, MINUTE, SECOND } from '../../../shared/base/time.ts';
import { closeGate, isGated } from '../../../shared/cluster/gate.ts';
import { patchNode } from '../../../shared/cluster/patch-node.ts';
import { type Kubernetes, listAll } from '../../../shared/ports/kubernetes.ts';
import { changeControls } from '../../../shared/state/controls.ts';
import { barePod, podSpec, workload } from '../../support/cluster-objects.ts';
import { poolAndClass } from '../../support/served-cluster.ts';

interface Setup extends VirtualWorldSettings {
  workloads?: object[];
  /** Runs before each of the functions' lists of pods. */
  beforeList?(world: VirtualWorld): Promise<void>;
}

const web = (replicas = 3, spec = {}) => workload('Deployment', 'web', podSpec('1', spec), { replicas });

/** By default, three pods that fill one node. */
async function start({ workloads = [web()], beforeList, ...settings }: Setup = {}) {
  const nominations: string[] = [];
  const logged: { event?: string; [field: string]: unknown }[] = [];
  const watched = (api: Kubernetes): Kubernetes =>
    Object.assign(Object.create(api), {
      async *listPages(kind, options) {
        if (kind === Kinds.pod && options?.fieldSelector?.startsWith('spec.nodeName=joiner')) await beforeList?.(world);
        yield* api.listPages(kind, options);
      },
      patch(kind, ref, patch, part) {
        if (kind === Kinds.pod) nominations.push(ref.name);
        return api.patch(kind, ref, patch, part);
      },
    } satisfies Partial<Kubernetes>);
  const world = new VirtualWorld({
    settings: { LOG_LEVEL: 'debug' },
    logTo: { write: (line) => logged.push(JSON.parse(line)) },
    intercept: (transports) => ({ ...transports, kubernetes: watched(transports.kubernetes) }),
    ...settings,
  });
  await world.clock.run(changeControls(world.services, { disruptionPaused: true }));
  world.cluster.apply([...poolAndClass(), ...workloads]);
  world.start();
  const reach = async (event: string) => {
    expect(await world.clock.runUntil(() => logged.some((line) => line.event === event), HOUR)).toBe(true);
    return logged.find((line) => line.event === event);
  };
  const node = async () => nodeSchema.parse((await listAll(world.cluster.api, Kinds.node))[0]);
  const claim = async () => world.claims.get(String(logged.find(({ event }) => event === 'claim-planned')?.claim));
  return { world, nominations, reach, node, claim };
}

describe('a new node', () => {
  it('is gated from its registration until it is ready, and then gets the pods it was bought for', async () => {
    const { world, nominations, reach, node } = await start();
    await reach('node-registered');
    const gated = await node();
    expect([gated.spec.unschedulable, isGated(gated), nominations]).toEqual([true, true, []]);
    expect(gated.spec.taints.map(({ key }) => key)).not.toContain(TaintKey.unregistered);

    expect(await reach('nominations')).toMatchObject({ nominated: 3, held: 3 });
    const open = await node();
    expect([open.spec.taints, open.metadata.labels?.[Label.initialized]]).toEqual([[], 'true']);
    expect(world.cluster.podCounts()).toEqual({ running: 3, pending: 0 });
  });

  it('has its nominations counted only once the scheduler has reached them', async () => {
    const { world, reach, claim, node } = await start();
    await reach('node-open');
    // No scheduler serves this pod, so it stays nominated until it is deleted.
    const late = barePod('late', podSpec('1m', { schedulerName: 'slow' }));
    world.cluster.apply([{ ...late, status: { nominatedNodeName: (await node()).metadata.name } }]);
    await world.clock.advance(2.5 * MINUTE);
    expect((await claim()).nominated).toBe(3);
    await world.cluster.api.delete(Kinds.pod, late.metadata);
    await world.clock.advance(MINUTE);
    expect((await claim()).nominated).toBeUndefined();
  });

  it('is promised its pods once, however many instances hear of it', async () => {
    let joined = 0;
    const { world, reach, node } = await start({ workloads: [web(6)], nodes: { joins: () => ++joined === 1 } });
    await reach('node-registered');
    await world.clock.advance(4.5 * SECOND);
    const event = { type: 'nodes.changed', data: { nodes: [(await node()).metadata.name] } } as const;
    const instances = [createHandler(world.services), createHandler(world.services)];
    for (let tick = 0; tick < 20; tick++) {
      await world.clock.run(Promise.all(instances.map((instance) => instance.onEvent(event, undefined))));
      await world.clock.advance(50);
    }
    await reach('node-open');
    const pods = await listAll(world.cluster.api, Kinds.pod);
    expect(pods.filter(({ metadata }) => metadata.annotations?.[Annotation.nominatedTo])).toHaveLength(3);
  });

  it('is promised only the pods that it does not already hold', async () => {
    // These pass the gate, so the first node to join takes three of them before the second is there.
    let joined = 0;
    const { reach, nominations, world } = await start({
      workloads: [web(6, { tolerations: [{ operator: 'Exists' }] })],
      nodes: { joins: () => ++joined === 1 },
    });
    expect(await reach('node-open')).toMatchObject({ nominated: 0 });
    expect([nominations, world.cluster.podCounts()]).toEqual([[], { running: 3, pending: 3 }]);
  });

  it.each([
    ['hangs', ({ clock }: VirtualWorld) => clock.sleep(30 * SECOND)],
    ['fails', () => Promise.reject(new TransientError('The API server is busy'))],
  ])('opens within seconds, with no nomination then or later, when a list of pods %s', async (_, beforeList) => {
    const { world, nominations, reach, claim } = await start({ workloads: [web(5)], beforeList });
    await reach('node-open');
    await world.clock.advance(MINUTE);
    const { readyAt, openedAt } = await claim();
    expect(openedAt - readyAt).toBeLessThan(5 * SECOND);
    expect([nominations, world.cluster.podCounts().running]).toEqual([[], 5]);
  });

  it('loses its gate after a minute though it is not ready, and is given up after half an hour', async () => {
    const { world, reach, node, claim } = await start({ nodes: { cni: 'never-installed' } });
    await reach('node-registered');
    await world.clock.advance(MINUTE + SECOND);
    const waiting = await node();
    expect([isGated(waiting), waiting.metadata.labels?.[Label.initialized]]).toEqual([false, undefined]);
    await world.clock.advance(28 * MINUTE);
    expect((await claim()).termination).toBeUndefined();
    await world.clock.advance(7 * MINUTE);
    expect((await claim()).termination).toMatchObject({
      reason: 'InitializationTimeout',
      message: expect.stringContaining('it is not Ready'),
    });
  });
});

describe('an open node', () => {
  async function open() {
    const rig = await start();
    await rig.reach('nominations');
    return { ...rig, name: (await rig.node()).metadata.name };
  }

  it('loses a gate that its owner has left behind', async () => {
    const { world, node, claim } = await open();
    const gatedUntil = world.clock.now() + 20 * SECOND;
    await world.claims.change((await claim()).name, (current) => ({ ...current, gatedUntil }));
    await patchNode(world.cluster.api, await node(), (current) => closeGate(current));
    await world.clock.advance(15 * SECOND);
    expect(isGated(await node())).toBe(true);
    await world.clock.advance(10 * SECOND);
    expect((await node()).spec.taints).toEqual([]);
  });

  it("keeps a person's cordon", async () => {
    const { world, node, name } = await open();
    await world.cluster.api.patch(Kinds.node, { name }, { spec: { unschedulable: true } });
    await world.clock.advance(11 * MINUTE);
    expect((await node()).spec.unschedulable).toBe(true);
  });

  it('ends its claim when it is deleted', async () => {
    const { world, claim, name } = await open();
    await world.cluster.api.delete(Kinds.node, { name });
    await world.clock.advance(5 * SECOND);
    expect((await claim()).termination).toMatchObject({ reason: 'NodeDeleted' });
  });

  it('ends its claim within the notice when Azure takes its spot VM back', async () => {
    const { world, claim, name } = await open();
    const noticedAt = world.clock.now();
    await world.nodes.setCondition(name, { type: 'PreemptionScheduled', status: 'True' });
    await world.clock.advance(5 * SECOND);
    const { reason, deadline } = (await claim()).termination;
    expect(reason).toBe('SpotEviction');
    expect(deadline).toBeLessThanOrEqual(noticedAt + 30 * SECOND);
  });

  it('ends its claim when its VM has vanished', async () => {
    const { world, claim, name } = await open();
    world.azure.removeVm(name);
    await world.clock.advance(MINUTE);
    expect((await claim()).termination).toMatchObject({ reason: 'VmLost' });
  });
});
