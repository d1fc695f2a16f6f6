// What must happen does the least harm: rotation at a limit, a deleted pool, a deadline, and a workload that is unwell.
import { describe, expect, it, vi } from 'vitest';
import { Kinds } from '../../shared/api/kinds.ts';
import { Annotation, Label } from '../../shared/api/labels.ts';
import { LastingError } from '../../shared/base/errors.ts';
import { HOUR, MINUTE, SECOND } from '../../shared/base/time.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { budget, podSpec, workload } from '../support/cluster-objects.ts';
import { deployment, pool, type Rig, startRig } from '../support/disruption-rig.ts';

const NEVER = { consolidateAfter: 'Never' };
const DRIFTED = { expireAfter: '100h' };

const set = (name: string, replicas: number, cpu: string) =>
  workload('StatefulSet', name, podSpec(cpu), { replicas, podManagementPolicy: 'Parallel' });

/** Each group of objects comes once the one before has its nodes. */
async function running(...groups: object[][]) {
  const rig = startRig([], { isMetered: true, nodes: { podStartMs: 45 * SECOND } });
  for (const objects of groups) {
    rig.cluster.apply(objects);
    await rig.clock.advance(3 * MINUTE);
  }
  return { rig, old: rig.vms() };
}

async function expectHarmlessEnd(rig: Rig, old: string[], pods: number) {
  const left = () => rig.vms().filter((name) => old.includes(name));
  await rig.clock.runUntil(() => left().length === 0 && rig.cluster.podCounts().pending === 0, HOUR);
  await rig.clock.advance(MINUTE);
  expect(left()).toEqual([]);
  expect(rig.world.meter.figures().secondsDown).toBe(0);
  expect([rig.cluster.podCounts(), await rig.pods(Label.releasedHash)]).toEqual([{ running: pods, pending: 0 }, []]);
}

async function blocksTold({ cluster }: Rig) {
  const events = await listAll(cluster.api, Kinds.event);
  return events.filter(({ reason }) => reason === 'DisruptionBlocked').map(({ message }) => message);
}

describe('a pool at its limit', () => {
  const limited = (cpu: string, template = {}) => pool({ spec: { limits: { cpu }, disruption: NEVER }, template });

  it.each([
    ['Deployment', deployment('web', 3, '1100m')],
    ['StatefulSet', set('web', 3, '1100m')],
  ])('gives the room that there is to a %s whose replicas share a node', async (_kind, web) => {
    const { rig, old } = await running([...limited('8'), web], [deployment('api', 2, '1100m')]);
    rig.cluster.apply(limited('8', DRIFTED));
    await expectHarmlessEnd(rig, old, 5);
  });

  it('rotates though its replicas have nowhere to go, and says which will be down', async () => {
    const { rig, old } = await running([...limited('4'), deployment('web', 3, '1')]);
    rig.cluster.apply(limited('4', DRIFTED));
    await rig.clock.advance(8 * MINUTE);
    expect(rig.vms()).not.toContain(old[0]);
    expect(rig.cluster.podCounts()).toEqual({ running: 3, pending: 0 });
    expect(rig.events('disruption')[0].msg).toContain('default/web will be down');
  });

  it('keeps a node whose PodDisruptionBudget forbids that, says why, and rotates once the limit is raised', async () => {
    const web = [deployment('web', 3, '1'), budget('web', 'web', { minAvailable: 1 })];
    const { rig, old } = await running([...limited('4'), ...web]);
    rig.cluster.apply(limited('4', DRIFTED));
    await rig.clock.advance(10 * MINUTE);
    expect([rig.vms(), rig.evicted]).toEqual([old, []]);
    expect(await blocksTold(rig)).toContainEqual(expect.stringMatching(/limit.*default\/web/));
    rig.cluster.apply(limited('8', DRIFTED));
    await expectHarmlessEnd(rig, old, 3);
  });
});

describe('a drain that Joiner starts keeps services up', () => {
  const services = [deployment('alone', 1, '100m'), deployment('three', 3, '100m'), set('pair', 2, '2')];

  it('when their pool is deleted, two nodes at once', async () => {
    const [nodeClass, doomed] = pool({ spec: { disruption: { ...NEVER, budgets: [{ nodes: '2' }] } } });
    const { rig, old } = await running([nodeClass, doomed, ...services]);
    expect(old).toHaveLength(2);
    rig.cluster.apply([{ ...doomed, metadata: { name: 'next' } }]);
    await rig.cluster.api.delete(Kinds.nodePool, { name: 'default' });
    await expectHarmlessEnd(rig, old, 6);
  });

  it('when a node that is still Ready is repaired', async () => {
    const { rig, old } = await running([...pool({ cpus: ['8'] }), ...services]);
    await rig.world.nodes.setCondition(old[0], { type: 'kubernetes.azure.com/NodeHealthy', status: 'False' });
    await expectHarmlessEnd(rig, old, 6);
  });

  it('when their pool is deleted, and the next node takes minutes to be bought', async () => {
    const [nodeClass, doomed] = pool();
    const { rig, old } = await running([nodeClass, doomed, deployment('web', 2, '1')]);
    await rig.cluster.api.delete(Kinds.nodePool, { name: 'default' });
    await rig.clock.advance(5 * MINUTE);
    rig.cluster.apply([{ ...doomed, metadata: { name: 'next' } }]);
    await expectHarmlessEnd(rig, old, 2);
  });

  it('when their turn comes long after the drain began', async () => {
    const [nodeClass, doomed] = pool({ spec: { disruption: NEVER } });
    const held = deployment('held', 1, '100m');
    held.spec.template.metadata.annotations = { [Annotation.doNotDisrupt]: '25m' };
    const ingress = deployment('ingress', 2, '100m', { priorityClassName: 'system-cluster-critical' });
    const { rig, old } = await running([nodeClass, doomed, held, ingress]);
    rig.cluster.apply([{ ...doomed, metadata: { name: 'next' } }]);
    await rig.cluster.api.delete(Kinds.nodePool, { name: 'default' });
    await rig.clock.runUntil(() => !rig.vms().includes(old[0]), HOUR);
    expect([rig.evicted.length, rig.world.meter.figures().secondsDown]).toEqual([3, 0]);
  });

  it.each([
    [
      'repair',
      (rig, name) => rig.world.nodes.setCondition(name, { type: 'kubernetes.azure.com/NodeHealthy', status: 'False' }),
    ],
    ['drift', (rig) => rig.cluster.apply(pool({ template: DRIFTED }))],
  ])('when a policy refuses to let a pod be released, in a %s', async (_cause, begin) => {
    const { rig, old } = await running([...pool(), deployment('web', 2, '100m')]);
    const { api } = rig.cluster;
    const patch = api.patch.bind(api);
    vi.spyOn(api, 'patch').mockImplementation((kind, ref, change, ...rest) =>
      change.metadata?.labels?.[Label.releasedHash]
        ? Promise.reject(new LastingError('KubernetesForbidden', 'denied by a policy'))
        : patch(kind, ref, change, ...rest),
    );
    await begin(rig, old[0]);
    await expectHarmlessEnd(rig, old, 2);
    expect(rig.logged.filter(({ level }) => level === 'error')).toEqual([]);
  });

  const protectedWeb = deployment('web', 2, '100m');
  protectedWeb.spec.template.metadata.annotations = { [Annotation.doNotDisrupt]: 'true' };
  const held = [
    ['a budget', [deployment('web', 2, '100m'), budget('web', 'web', { maxUnavailable: 0 })]],
    ['do-not-disrupt', [protectedWeb]],
  ];
  const template = { terminationGracePeriod: '10m' };

  it.each(held)('when the deadline of a drifted node overrides %s', async (_hold, objects) => {
    const { rig, old } = await running([...pool({ template }), ...objects]);
    rig.cluster.apply(pool({ template: { ...template, ...DRIFTED } }));
    await expectHarmlessEnd(rig, old, 2);
  });

  it('when a short terminationGracePeriod ends while a successor is starting', async () => {
    const short = { terminationGracePeriod: '1m' };
    const { rig, old } = await running([...pool({ template: short }), deployment('web', 1, '1')]);
    rig.world.nodes.options.podStartMs = 4 * MINUTE;
    rig.cluster.apply(pool({ template: { ...short, ...DRIFTED } }));
    await expectHarmlessEnd(rig, old, 1);
  });

  it.each(held)('when the deadline of a repair overrides %s', async (_hold, objects) => {
    const { rig, old } = await running([...pool(), ...objects]);
    await rig.world.nodes.setCondition(old[0], { type: 'kubernetes.azure.com/NodeHealthy', status: 'False' });
    await expectHarmlessEnd(rig, old, 2);
  });
});

describe('a running job', () => {
  const { spec, ...rest } = workload('Job', 'job', podSpec('3', { restartPolicy: 'Never' }));
  const metadata = { ...spec.template.metadata, annotations: { 'joiner.dev/runs-for': '12m' } };
  const job = { ...rest, spec: { template: { ...spec.template, metadata } } };

  it('finishes before its deleted pool takes its node, and no node is bought for it', async () => {
    const [nodeClass, doomed] = pool();
    const { rig } = await running([nodeClass, doomed, job]);
    rig.cluster.apply([{ ...doomed, metadata: { name: 'next' } }]);
    await rig.cluster.api.delete(Kinds.nodePool, { name: 'default' });
    await rig.clock.advance(14 * MINUTE);
    expect([rig.vms(), rig.launched.length, rig.evicted]).toEqual([[], 1, []]);
  });

  it('keeps its node when a pool with replicas shrinks', async () => {
    const { rig } = await running([...pool({ spec: { replicas: 2 } }), job], [deployment('web', 2, '1')]);
    const [{ spec: placed }] = await rig.pods('app=job');
    rig.cluster.apply(pool({ spec: { replicas: 1 } }));
    await rig.clock.advance(4 * MINUTE);
    expect(rig.vms()).toEqual([placed.nodeName]);
  });
});

describe('an outdated node whose workload is unwell', () => {
  const steady = (template = {}) => pool({ spec: { disruption: NEVER }, template });

  /** The workload's new pods never become ready, until the result is called. */
  function breakNewPods({ world: { nodes } }: Rig, app: string) {
    const advance = nodes.advance.bind(nodes);
    const spy = vi
      .spyOn(nodes, 'advance')
      .mockImplementation(async (kubelet, pod, step) =>
        step === 'start' && pod.metadata.labels.app === app ? false : advance(kubelet, pod, step),
      );
    return () => spy.mockRestore();
  }

  it('waits for the sibling of a last ready pod before anything is bought', async () => {
    const { rig, old } = await running([...steady(), set('db', 1, '3')]);
    const mend = breakNewPods(rig, 'db');
    rig.cluster.scale('default', 'db', 2);
    await rig.clock.advance(3 * MINUTE);
    rig.cluster.apply(steady(DRIFTED));
    await rig.clock.advance(25 * MINUTE);
    // The third is for the pod that is not ready.
    expect([rig.launched.length, rig.vms()]).toEqual([3, expect.arrayContaining(old)]);
    expect(await blocksTold(rig)).toContainEqual(expect.stringContaining('default/db'));
    mend();
    await rig.cluster.api.delete(Kinds.pod, { namespace: 'default', name: 'db-1' });
    await expectHarmlessEnd(rig, old, 2);
  });

  it('is not tried again until the workload changes, and holds up no other node', async () => {
    const { rig, old } = await running([...steady(), deployment('web', 1, '3')], [deployment('api', 1, '3')]);
    const mend = breakNewPods(rig, 'web');
    rig.cluster.apply(steady(DRIFTED));
    await rig.clock.advance(45 * MINUTE);
    expect([rig.launched.length, old.filter((name) => rig.vms().includes(name))]).toEqual([4, [old[0]]]);
    expect(await blocksTold(rig)).toContainEqual(expect.stringMatching(/default\/web.*did not become ready/));
    mend();
    rig.cluster.apply([deployment('web', 1, '2900m')]);
    await expectHarmlessEnd(rig, old, 2);
  });
});
