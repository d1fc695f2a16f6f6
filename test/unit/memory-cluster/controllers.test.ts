import { describe, expect, it } from 'vitest';
import { conditionOf, type Node } from '../../../local/cluster/objects.ts';
import { StandInNodes } from '../../../local/nodes/stand-in-nodes.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { TransientError } from '../../../shared/base/errors.ts';
import { MINUTE, SECOND } from '../../../shared/base/time.ts';
import { type Kubernetes, listAll } from '../../../shared/ports/kubernetes.ts';
import { barePod, openNode, podSpec, workload } from '../../support/cluster-objects.ts';
import { createRig } from './rig.ts';

const web = (replicas: number, cpu = '100m') => workload('Deployment', 'web', podSpec(cpu), { replicas });

describe('the in-memory controllers', () => {
  it('roll a Deployment within its surge and its unavailability', async () => {
    const rig = await createRig([openNode('a')]);
    await rig.settle(web(8));
    rig.cluster.apply([web(8, '200m')]);
    await rig.clock.runUntil(() => {
      const { running, pending } = rig.cluster.podCounts();
      expect(running).toBeGreaterThanOrEqual(6);
      expect(running + pending).toBeLessThanOrEqual(10);
      return false;
    }, MINUTE);
    expect((await rig.pods()).map(({ spec }) => spec.containers[0]?.resources?.requests?.cpu)).toEqual(
      Array(8).fill('200m'),
    );
    expect(await listAll(rig.api, Kinds.deployment)).toMatchObject([
      { status: { replicas: 8, updatedReplicas: 8, availableReplicas: 8, observedGeneration: 2 } },
    ]);
  });

  it('remove pending pods first, and all pods with their Deployment', async () => {
    const rig = await createRig([openNode('a')]);
    await rig.settle(web(4, '2'));
    await rig.settle(web(2, '2'));
    expect(await rig.placement()).toEqual(['a', 'a']);
    await rig.api.delete(Kinds.deployment, { name: 'web', namespace: 'default' });
    await rig.settle();
    expect(await rig.pods()).toEqual([]);
  });

  it('make no pod until its PriorityClass exists', async () => {
    const rig = await createRig();
    await rig.settle(workload('Deployment', 'web', podSpec('1', { priorityClassName: 'gold' })));
    expect(await rig.pods()).toEqual([]);
    await rig.settle({
      apiVersion: 'scheduling.k8s.io/v1',
      kind: 'PriorityClass',
      metadata: { name: 'gold' },
      value: 9,
    });
    expect(await rig.pods()).toMatchObject([{ spec: { priority: 9 } }]);
  });

  it('run no more pods of a Job than it still needs', async () => {
    const rig = await createRig([openNode('a')]);
    await rig.settle(workload('Job', 'batch', podSpec(), { parallelism: 2, completions: 3 }));
    for (const { metadata } of await rig.pods()) {
      await rig.api.patch(Kinds.pod, metadata, { status: { phase: 'Succeeded' } }, 'status');
    }
    await rig.settle();
    expect(rig.cluster.podCounts()).toEqual({ running: 1, pending: 0 });
  });

  it('put a daemon on a node only once its taints allow, and do not count it', async () => {
    const rig = await createRig([openNode('a'), openNode('b', { taints: [{ key: 'gate', effect: 'NoSchedule' }] })]);
    await rig.settle(workload('DaemonSet', 'agent'));
    expect(await rig.placement()).toEqual(['a']);
    await rig.api.patch(Kinds.node, { name: 'b' }, { spec: { taints: null } });
    await rig.settle();
    expect(await rig.placement()).toEqual(['a', 'b']);
    expect(rig.cluster.podCounts()).toEqual({ running: 0, pending: 0 });
  });

  it('notice a stopped node, evict after five minutes, and clear its pods once it is deleted', async () => {
    const rig = await createRig([openNode('a')]);
    const ready = async () => conditionOf((await rig.api.get(Kinds.node, { name: 'a' })) as Node, 'Ready')?.status;
    await rig.settle(web(1));
    rig.nodes.stop('a');
    await rig.clock.advance(39 * SECOND);
    expect(await ready()).toBe('True');
    await rig.clock.advance(4 * MINUTE);
    expect([await ready(), await rig.placement()]).toEqual(['Unknown', ['a']]);
    await rig.clock.advance(2 * MINUTE);
    expect(await rig.placement()).toEqual(['-', 'a']);
    await rig.api.delete(Kinds.node, { name: 'a' });
    await rig.clock.advance(MINUTE);
    expect(await rig.placement()).toEqual(['-']);
  });

  it('keep a bounded number of events, newest last', async () => {
    const rig = await createRig();
    for (let at = 0; at <= 5000; at++) await rig.api.create(Kinds.event, { metadata: { name: `event-${at}` } });
    await rig.settle();
    expect(await listAll(rig.api, Kinds.event)).toHaveLength(2500);
    expect(await rig.api.get(Kinds.event, { name: 'event-5000' })).toBeDefined();
  });
});

describe('stand-in nodes', () => {
  it('make their pods ready again after a restart', async () => {
    const rig = await createRig([openNode('a')]);
    await rig.settle(web(1));
    rig.nodes.stop('a');
    await rig.clock.advance(MINUTE);
    const readiness = async () => (await rig.pods()).map((pod) => conditionOf(pod, 'Ready')?.status);
    expect(await readiness()).toEqual(['False']);
    await rig.nodes.start(openNode('a'));
    await rig.clock.advance(10 * MINUTE);
    expect(await readiness()).toEqual(['True']);
  });

  it('outlast failing calls and broken watches', async () => {
    const { api, clock, cluster } = await createRig();
    let calls = 0;
    const flaky: Kubernetes = Object.create(api);
    for (const verb of ['create', 'patch', 'delete'] as const) {
      flaky[verb] = async (...args: unknown[]) => {
        const result = await Reflect.apply(api[verb], api, args);
        if (calls++ % 3 === 0) throw new TransientError('timed out');
        return result;
      };
    }
    await clock.run(new StandInNodes({ kubernetes: flaky, clock }).start(openNode('a')));
    cluster.apply([web(20)]);
    for (let round = 0; round < 20; round++) {
      await clock.advance(130);
      if (round % 2) cluster.cutWatches();
      else cluster.expireWatches();
    }
    await clock.advance(MINUTE);
    expect(cluster.podCounts()).toEqual({ running: 20, pending: 0 });
  });
});

describe('in-memory watches', () => {
  it('expire once history has moved past them', async () => {
    const rig = await createRig([], { watchHistory: 2 });
    let from = '';
    for await (const page of rig.api.listPages(Kinds.pod)) from = page.resourceVersion;
    rig.cluster.apply(['a', 'b', 'c', 'd'].map((name) => barePod(name)));
    const events = [];
    for await (const event of rig.api.watch(Kinds.pod, from, new AbortController().signal)) events.push(event);
    expect(events).toEqual([{ type: 'EXPIRED' }]);
  });
});
