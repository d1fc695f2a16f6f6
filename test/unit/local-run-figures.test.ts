import { describe, expect, it } from 'vitest';
import { MemoryCluster } from '../../local/cluster/memory-cluster.ts';
import { ClusterKinds, controllerOf } from '../../local/cluster/objects.ts';
import { followPods } from '../../local/follow-pods.ts';
import { PodMeter } from '../../local/meter/pod-meter.ts';
import { StandInNodes } from '../../local/nodes/stand-in-nodes.ts';
import { seededRandom } from '../../local/seeded-random.ts';
import { VirtualClock } from '../../local/virtual-clock.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';

const spec = (cpu, more = {}) => ({ containers: [{ name: 'main', resources: { requests: { cpu } } }], ...more });
const pod = (name, cpu, more) => ({ apiVersion: 'v1', kind: 'Pod', metadata: { name }, spec: spec(cpu, more) });
const deployment = (name, replicas, cpu = '1', more = {}) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name },
  spec: { replicas, template: { metadata: { labels: { app: name } }, spec: spec(cpu, more) } },
});
const job = (name, more = {}) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name },
  spec: { template: { metadata: { annotations: { 'joiner.dev/runs-for': '5m' } }, spec: spec('1') }, ...more },
});

/** One node of 4 CPUs, whose pods take 45 s to become ready. `joiner` is the client that the meter audits. */
async function start(objects) {
  const clock = new VirtualClock();
  const cluster = new MemoryCluster({ clock, random: seededRandom(1) });
  const kubernetes = cluster.api;
  const meter = new PodMeter(clock);
  void followPods(
    { kubernetes, clock, onChange: (...change) => meter.notePod(...change) },
    new AbortController().signal,
  );
  const room = { cpu: 4000, memory: 2 ** 34, pods: 20 };
  const nodes = new StandInNodes({ kubernetes, clock, podStartMs: 45 * SECOND });
  await clock.run(nodes.start({ name: 'one', labels: {}, taints: [], capacity: room, allocatable: room }));
  await clock.advance(10 * SECOND);
  await kubernetes.patch(Kinds.node, { name: 'one' }, { spec: { taints: null } });
  cluster.apply(objects);
  await clock.advance(MINUTE);
  const pods = (labelSelector) => listAll(kubernetes, Kinds.pod, { labelSelector });
  return { clock, cluster, meter, pods, joiner: meter.audit(kubernetes) };
}

const relabel = (api, { metadata }, hash) =>
  api.patch(Kinds.pod, metadata, { metadata: { labels: { 'pod-template-hash': hash } } });

describe('the figures of a run', () => {
  it('count a workload as down from the eviction of its last ready pod until another is ready', async () => {
    const { clock, meter, pods, joiner } = await start([deployment('web', 2)]);
    const [first, second] = await pods();
    await joiner.evict(first.metadata);
    await clock.advance(10 * SECOND);
    expect(meter.figures()).toMatchObject({ evictions: 1, secondsDown: 0 });
    await joiner.evict(second.metadata);
    await clock.advance(5 * MINUTE);
    expect(meter.figures()).toMatchObject({ evictions: 2, podsLost: 0, secondsDown: 36 });
  });

  it('count nothing for what others do, or for a refused eviction', async () => {
    const budget = {
      apiVersion: 'policy/v1',
      kind: 'PodDisruptionBudget',
      metadata: { name: 'web' },
      spec: { minAvailable: 1, selector: { matchLabels: { app: 'web' } } },
    };
    const { clock, cluster, meter, pods, joiner } = await start([deployment('web', 1), budget]);
    expect(await joiner.evict((await pods())[0].metadata)).toBe('blocked');
    cluster.scale('default', 'web', 0);
    await clock.advance(MINUTE);
    expect(meter.figures()).toMatchObject({ evictions: 0, secondsDown: 0 });
  });

  it('count a released pod once, as neither lost nor down', async () => {
    const { clock, meter, pods, joiner } = await start([deployment('web', 1)]);
    const [old] = await pods();
    await relabel(joiner, old, null);
    await clock.advance(MINUTE);
    expect((await pods()).map((each) => controllerOf(each)?.kind).sort()).toEqual(['ReplicaSet', undefined]);
    await joiner.evict(old.metadata);
    await clock.advance(MINUTE);
    expect(meter.figures()).toMatchObject({ evictions: 1, podsLost: 0, secondsDown: 0 });
  });

  it('count pods of Jobs and pods with no controller as lost, when Joiner deletes their VM too', async () => {
    const { meter } = await start([job('export'), pod('runner', '1'), deployment('web', 1)]);
    meter.noteVmStopped('one', true);
    expect(meter.figures()).toMatchObject({ evictions: 3, podsLost: 2 });
  });

  it('add up the waiting of pods that are bound and pods that still wait', async () => {
    const { meter } = await start([deployment('web', 6)]);
    expect(meter.figures().podSecondsWaiting).toBe(120);
  });
});

describe('the cluster in memory', () => {
  it('adopts a released pod again, and drops the extra one', async () => {
    const { clock, cluster, pods } = await start([deployment('web', 1)]);
    const [old] = await pods();
    await relabel(cluster.api, old, 'released');
    await clock.advance(10 * SECOND);
    expect(await pods()).toHaveLength(2);
    await relabel(cluster.api, old, old.metadata.labels['pod-template-hash']);
    await clock.advance(10 * SECOND);
    expect(await pods()).toMatchObject([
      { metadata: { uid: old.metadata.uid, ownerReferences: [{ kind: 'ReplicaSet' }] } },
    ]);
  });

  it('runs a Job to its completions, and does not run it again when its pods are cleared away', async () => {
    const { clock, cluster, pods } = await start([job('export', { completions: 2 })]);
    await clock.advance(10 * MINUTE);
    expect((await pods()).map(({ status }) => status.phase).sort()).toEqual(['Running', 'Succeeded']);
    await clock.advance(MINUTE);
    for (const { metadata } of await pods()) await cluster.api.delete(Kinds.pod, metadata);
    await clock.advance(MINUTE);
    expect(await pods()).toEqual([]);
    const { status } = await cluster.api.get(ClusterKinds.job, { name: 'export' });
    expect(status).toMatchObject({ succeeded: 2, conditions: [{ type: 'Complete' }] });
  });

  it('gives the room that a resize frees to a waiting pod', async () => {
    const { clock, cluster } = await start([deployment('web', 3, '2')]);
    expect(cluster.podCounts()).toEqual({ running: 2, pending: 1 });
    cluster.resize('default', 'web', { cpu: '250m' });
    await clock.advance(MINUTE);
    expect(cluster.podCounts()).toEqual({ running: 3, pending: 0 });
  });

  it('preempts the lowest pods, and no more than it must', async () => {
    const { clock, cluster, pods } = await start([
      pod('low', '1', { priority: -5 }),
      pod('middle', '2'),
      pod('lowest', '1', { priority: -9 }),
    ]);
    cluster.apply([pod('polite', '1', { priority: 9, preemptionPolicy: 'Never' }), pod('huge', '5', { priority: 9 })]);
    await clock.advance(MINUTE);
    expect(await pods()).toHaveLength(5);
    await cluster.api.delete(Kinds.pod, { name: 'polite' });
    cluster.apply([pod('high', '1', { priority: 5 })]);
    await clock.advance(MINUTE);
    const bound = (await pods()).filter((each) => each.spec.nodeName);
    expect(bound.map(({ metadata }) => metadata.name)).toEqual(['high', 'low', 'middle']);
  });
});
