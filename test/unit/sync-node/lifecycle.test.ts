import { describe, expect, it } from 'vitest';
import { createHandler } from '../../../functions/sync-node/handler.ts';
import { VirtualWorld, type VirtualWorldSettings } from '../../../local/virtual-world.ts';
import { nodeSchema } from '../../../shared/api/core/node.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { Label, TaintKey } from '../../../shared/api/labels.ts';
import { LastingError, TransientError } from '../../../shared/base/errors.ts';
import { HOUR, MINUTE, SECOND } from '../../../shared/base/time.ts';
import { withBindingLease } from '../../../shared/cluster/binding/lease.ts';
import { closeGate, isGated } from '../../../shared/cluster/gate.ts';
import { patchNode } from '../../../shared/cluster/patch-node.ts';
import { type Kubernetes, listAll } from '../../../shared/ports/kubernetes.ts';
import { changeControls } from '../../../shared/state/controls.ts';
import { podSpec, workload } from '../../support/cluster-objects.ts';
import { poolAndClass } from '../../support/served-cluster.ts';

interface Setup extends VirtualWorldSettings {
  workloads?: object[];
  /** Stands in for each of the functions' bindings. */
  bind?(proceed: () => ReturnType<Kubernetes['bind']>, world: VirtualWorld): ReturnType<Kubernetes['bind']>;
}

const web = (replicas = 3, spec = {}) => workload('Deployment', 'web', podSpec('1', spec), { replicas });

/** By default, three pods that fill one node. */
async function start({ workloads = [web()], bind = (proceed) => proceed(), ...settings }: Setup = {}) {
  const bindings: string[] = [];
  const logged: { event?: string; [field: string]: unknown }[] = [];
  const watched = (api: Kubernetes): Kubernetes =>
    Object.assign(Object.create(api), {
      bind: (pod, node) =>
        bind(async () => {
          const answer = await api.bind(pod, node);
          if (answer === 'bound') bindings.push(pod.name);
          return answer;
        }, world),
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
  const boundPods = async () =>
    (await listAll(world.cluster.api, Kinds.pod, { fieldSelector: 'spec.nodeName!=' })).length;
  return { world, bindings, reach, node, claim, boundPods };
}

describe('a new node', () => {
  it('is gated from its registration until it is ready, and then gets the pods it was bought for', async () => {
    const { world, bindings, reach, node } = await start();
    await reach('node-registered');
    const gated = await node();
    expect([gated.spec.unschedulable, isGated(gated), bindings]).toEqual([undefined, true, []]);
    expect(gated.spec.taints.map(({ key }) => key)).not.toContain(TaintKey.unregistered);

    expect(await reach('pods-bound')).toMatchObject({ count: 3, left: 0 });
    await reach('node-open');
    const open = await node();
    expect([open.spec.taints, open.metadata.labels?.[Label.initialized]]).toEqual([[], 'true']);
    const events = await listAll(world.cluster.api, Kinds.event, { fieldSelector: 'reason=Scheduled' });
    expect(events.map(({ message }) => message).sort()).toEqual(
      bindings.map((pod) => `Successfully assigned default/${pod} to ${open.metadata.name}`).sort(),
    );
  });

  it('gets its pods once, however many instances hear of it', async () => {
    let joined = 0;
    const { world, reach, node, boundPods } = await start({
      workloads: [web(6)],
      nodes: { joins: () => ++joined === 1 },
      bind: (proceed, { clock }) => clock.sleep(SECOND).then(proceed),
    });
    await reach('node-registered');
    await world.clock.advance(4.5 * SECOND);
    const event = { type: 'nodes.changed', data: { nodes: [(await node()).metadata.name] } } as const;
    const calls = [];
    for (let tick = 0; tick < 20; tick++) {
      calls.push(createHandler(world.services).onEvent(event, undefined));
      await world.clock.advance(50);
    }
    await world.clock.run(Promise.all(calls));
    await reach('node-open');
    expect(await boundPods()).toBe(3);
  });

  it('gets the rest of its pods, and no more, after a crash between two bindings', async () => {
    let [joined, calls] = [0, 0];
    const { world, reach, node, bindings, boundPods } = await start({
      workloads: [web(6)],
      nodes: { joins: () => ++joined === 1 },
      // The process dies with its second and third bindings on their way, and the second lands later.
      async bind(proceed, { clock }) {
        const call = ++calls;
        if (call === 2) await clock.sleep(20 * SECOND).then(proceed);
        return call === 2 || call === 3 ? new Promise(() => {}) : proceed();
      },
    });
    await world.clock.runUntil(() => calls === 3, HOUR);
    const event = { type: 'nodes.changed', data: { nodes: [(await node()).metadata.name] } } as const;
    for (let look = 0; look < 7; look++) {
      await world.clock.advance(10 * SECOND);
      await world.clock.run(createHandler(world.services).onEvent(event, undefined));
    }
    expect(await reach('pods-bound')).toMatchObject({ count: 1 });
    expect([bindings.length, await boundPods()]).toEqual([2, 3]);
  });

  it('counts a binding whose answer was lost', async () => {
    let [joined, calls] = [0, 0];
    const { reach, boundPods } = await start({
      workloads: [web(6)],
      nodes: { joins: () => ++joined === 1 },
      bind: (proceed) =>
        ++calls > 1 ? proceed() : proceed().then(() => Promise.reject(new TransientError('Timed out'))),
    });
    expect(await reach('pods-bound')).toMatchObject({ count: 3 });
    expect(await boundPods()).toBe(3);
  });

  it.each([
    ['are forbidden', new LastingError('KubernetesForbidden', 'No'), 5 * SECOND],
    ['keep failing', new TransientError('The API server is busy'), 3 * MINUTE],
  ])('opens to the scheduler when bindings %s', async (_, error, longest) => {
    const { world, reach, claim } = await start({ bind: () => Promise.reject(error) });
    await reach('node-open');
    await world.clock.advance(MINUTE);
    const { readyAt, openedAt } = await claim();
    expect(openedAt - readyAt).toBeLessThan(longest);
    expect(world.cluster.podCounts().running).toBe(3);
  });

  it('keeps its plan through a slow start', async () => {
    const small = workload('Deployment', 'small', podSpec('250m'), { replicas: 16 });
    const large = workload('Deployment', 'large', podSpec('2500m'), { replicas: 4 });
    let started = 0;
    const { world, bindings } = await start({
      workloads: [small, large],
      nodes: { readyAfterMs: () => (4 + ++started) * MINUTE },
    });
    await world.clock.advance(15 * MINUTE);
    expect(bindings.filter((name) => name.startsWith('large'))).toHaveLength(4);
    expect([world.cluster.podCounts().running, world.azure.inventory().vms.length]).toEqual([20, 4]);
  });

  it('gets a planned pod that it needs in order to become ready, after a minute', async () => {
    const tolerations = [{ key: TaintKey.notReady, operator: 'Exists' }];
    const operator = workload('Deployment', 'operator', podSpec('100m', { tolerations }), { replicas: 1 });
    const { world, reach, bindings } = await start({ workloads: [web(), operator], nodes: { cni: 'never-installed' } });
    await reach('node-registered');
    await world.clock.advance(50 * SECOND);
    expect(bindings).toEqual([]);
    await world.clock.advance(30 * SECOND);
    expect(bindings).toEqual([expect.stringMatching(/^operator/)]);
  });

  it('keeps a cordon that a person set while it was gated, and gets no pod', async () => {
    const { world, reach, node, bindings } = await start({ workloads: [web(), workload('DaemonSet', 'logs')] });
    await reach('node-registered');
    const { metadata, spec } = await node();
    // kubectl writes nothing to a node that is cordoned already.
    expect(spec.unschedulable).toBeUndefined();
    await world.cluster.api.patch(Kinds.node, metadata, { spec: { unschedulable: true } });
    await reach('node-open');
    expect([(await node()).spec.unschedulable, bindings]).toEqual([true, []]);
  });

  it('loses its gate after a quarter of an hour though it is not ready, and is given up after half an hour', async () => {
    const { world, reach, node, claim } = await start({ nodes: { cni: 'never-installed' } });
    await reach('node-registered');
    await world.clock.advance(16 * MINUTE);
    const waiting = await node();
    expect([isGated(waiting), waiting.metadata.labels?.[Label.initialized]]).toEqual([false, undefined]);
    await world.clock.advance(13 * MINUTE);
    expect((await claim()).termination).toBeUndefined();
    await world.clock.advance(2 * MINUTE);
    expect((await claim()).termination).toMatchObject({
      reason: 'InitializationTimeout',
      message: expect.stringContaining('it is not Ready'),
    });
  });
});

describe('an open node', () => {
  async function open() {
    const rig = await start();
    await rig.reach('node-open');
    return { ...rig, name: (await rig.node()).metadata.name };
  }

  it('loses a gate that its owner has left behind', async () => {
    const { world, node, claim } = await open();
    const gatedUntil = world.clock.now() + 20 * SECOND;
    await world.claims.change((await claim()).name, (current) => ({ ...current, gatedUntil }));
    await patchNode(world.cluster.api, await node(), (current) => closeGate(current, world.clock.now()));
    await world.clock.advance(15 * SECOND);
    expect(isGated(await node())).toBe(true);
    await world.clock.advance(10 * SECOND);
    expect((await node()).spec.taints).toEqual([]);
  });

  it('lets nobody start to bind while its overdue gate lifts', async () => {
    const { world, node, claim, name } = await open();
    const claimName = (await claim()).name;
    const { kubernetes } = world.services;
    const couldBind = [];
    const watched = Object.assign(Object.create(null), {
      get: (kind, ref) => kubernetes.get(kind, ref),
      async patch(kind, ref, patch) {
        if (patch.spec?.taints) couldBind.push(await withBindingLease(world.services, claimName, async () => true));
        return kubernetes.patch(kind, ref, patch);
      },
    });
    await patchNode(world.cluster.api, await node(), (current) => closeGate(current, world.clock.now()));
    const handler = createHandler({ ...world.services, kubernetes: watched });
    await world.clock.run(handler.onEvent({ type: 'nodes.changed', data: { nodes: [name] } }, undefined));
    expect([couldBind, isGated(await node())]).toEqual([[undefined], false]);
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
