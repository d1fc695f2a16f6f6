import { describe, expect, it } from 'vitest';
import { Kinds } from '../../../shared/api/kinds.ts';
import { HOUR, MINUTE, SECOND } from '../../../shared/base/time.ts';
import { readCluster } from '../../../shared/cluster/read-cluster.ts';
import { requestSnapshot } from '../../../shared/cluster/request-snapshot.ts';
import { container, pendingCount, pod, pool } from '../view/objects.ts';
import { SETTINGS } from './receiver.ts';
import { createRig, runningRig } from './rig.ts';

const bare = (name) => pod(name, { metadata: { ownerReferences: undefined }, status: {} });
const namespace = (name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
const deployment = (replicas) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name: 'web', namespace: 'default' },
  spec: {
    replicas,
    selector: { matchLabels: { app: 'web' } },
    template: { metadata: { labels: { app: 'web' } }, spec: { containers: [container({ cpu: '1' })] } },
  },
});
const LEASE = { name: 'joiner-forwarder', namespace: SETTINGS.namespace };
const isSnapshot = ({ data }) => data.base === undefined;

describe('pacing', () => {
  it('sends one heartbeat a minute from an idle cluster, and nothing else', async () => {
    const { clock, receiver, latest } = await runningRig([pool('default')]);
    await clock.advance(HOUR);
    const events = receiver.take();
    expect(events.map(({ type, data }) => [type, data.base])).toEqual(Array(60).fill(['cut.part', 1]));
    expect((await latest()).takenAt).toBe(events.at(-1).at);
  });

  it('sends a pending pod after the idle window, and repeats it every 30 s', async () => {
    const { clock, cluster, receiver, latest } = await runningRig();
    const start = clock.now();
    cluster.apply([bare('a')]);
    await clock.advance(65 * SECOND);
    expect(receiver.take().map(({ at }) => Math.round((at - start) / SECOND))).toEqual([1, 31, 61]);
    expect(pendingCount(await latest())).toBe(1);
  });

  it('closes a busy batch at the longest window', async () => {
    const { clock, cluster, receiver, latest } = await runningRig([deployment(0)], { batchMaxMs: 5 * SECOND });
    for (let replicas = 10; replicas <= 320; replicas += 10) {
      cluster.scale('default', 'web', replicas);
      await clock.advance(SECOND / 2);
    }
    expect(receiver.take()).toHaveLength(3);
    await clock.advance(2 * SECOND);
    expect(pendingCount(await latest())).toBe(320);
  });

  it('spends under 50 messages on a burst whose clumps are further apart than the idle window', async () => {
    const { clock, cluster, receiver } = await runningRig([deployment(0)]);
    for (let replicas = 1; replicas <= 200; replicas++) {
      cluster.scale('default', 'web', replicas);
      await clock.advance(1.5 * SECOND);
    }
    const times = receiver.take().map(({ at }) => at);
    expect(times.length).toBeLessThan(50);
    expect(Math.max(...times.slice(1).map((at, index) => at - times[index]))).toBeLessThanOrEqual(11.5 * SECOND);
  });

  it('sends a snapshot within ten minutes of a change, and none after', async () => {
    const { clock, cluster, receiver } = await runningRig();
    cluster.apply([namespace('new')]);
    await clock.advance(11 * MINUTE);
    expect(receiver.take().filter(isSnapshot)).toHaveLength(1);
    await clock.advance(HOUR);
    expect(receiver.take().filter(isSnapshot)).toEqual([]);
  });

  it('sends a snapshot in place of a delta that has grown large', async () => {
    const { clock, cluster, receiver } = await runningRig();
    cluster.apply(Array.from({ length: 1000 }, (_, index) => bare(`pod-${index}`)));
    await clock.advance(15 * SECOND);
    expect(receiver.take().map(isSnapshot)).toEqual([true]);
  });

  it('sends one snapshot within seconds of a request', async () => {
    const { clock, cluster, receiver } = await runningRig();
    await requestSnapshot({ kubernetes: cluster.api, clock, options: { cluster: SETTINGS } });
    await clock.advance(6 * SECOND);
    expect(receiver.take().map(isSnapshot)).toEqual([true]);
    await clock.advance(2 * MINUTE);
    expect(receiver.take().filter(isSnapshot)).toEqual([]);
  });
});

describe('outages', () => {
  it('publishes nothing until every list is whole', async () => {
    const { clock, faults, receiver, start, latest } = createRig([bare('a'), bare('b')]);
    faults.add('page Pod');
    const { forwarder } = start();
    await clock.advance(5 * MINUTE);
    expect(receiver.take()).toEqual([]);
    expect(forwarder.status().problems).toEqual(['is not up to date on Pod']);
    faults.clear();
    await clock.advance(30 * SECOND);
    expect([pendingCount(await latest()), forwarder.status().problems]).toEqual([2, []]);
  });

  it('stops the time while a watch is broken, and catches up after', async () => {
    const { clock, cluster, faults, receiver, latest } = await runningRig();
    const brokenAt = clock.now();
    faults.add('watch Pod');
    cluster.cutWatches();
    await clock.advance(SECOND);
    cluster.apply([bare('a')]);
    await clock.advance(5 * MINUTE);
    expect(receiver.take().length).toBeGreaterThanOrEqual(5);
    expect(await latest()).toMatchObject({ takenAt: brokenAt, pending: {} });
    faults.clear();
    await clock.advance(MINUTE);
    expect(pendingCount(await latest())).toBe(1);
    expect((await latest()).takenAt).toBeGreaterThan(clock.now() - MINUTE);
  });

  it('lists again after a 410, shows none of it until it is whole, and drops what vanished', async () => {
    const { clock, cluster, faults, latest } = await runningRig([bare('b'), bare('c')]);
    const before = await latest();
    faults.add('watch Pod').add('page Pod');
    cluster.cutWatches();
    await clock.advance(SECOND);
    cluster.apply([bare('a')]);
    await cluster.api.delete(Kinds.pod, { name: 'b', namespace: 'default' });
    await clock.advance(SECOND);
    cluster.expireWatches();
    faults.delete('watch Pod');
    await clock.advance(3 * MINUTE);
    expect((await latest()).pending).toEqual(before.pending);
    faults.clear();
    await clock.advance(MINUTE);
    const { view } = await readCluster(cluster.api, clock.now());
    expect(Object.values(view.shapes).map(({ workload }) => workload)).toEqual(['default/a', 'default/c']);
    expect((await latest()).pending).toEqual(view.pending);
  });

  it('owes one cut after any outage of Service Bus', async () => {
    const { clock, cluster, receiver, forwarder, latest } = await runningRig([deployment(0)]);
    receiver.isDown = true;
    for (let replicas = 1; replicas <= 30; replicas++) {
      cluster.scale('default', 'web', replicas);
      await clock.advance(MINUTE);
    }
    expect(forwarder.status().problems).toEqual(['cannot publish']);
    receiver.isDown = false;
    await clock.advance(20 * SECOND);
    expect([receiver.take().length, pendingCount(await latest())]).toEqual([1, 30]);
  });

  it('picks up a kind whose definition is installed later', async () => {
    const { clock, faults, start, latest } = createRig([pool('default')]);
    faults.add('hide nodepools');
    start();
    await clock.advance(MINUTE);
    expect((await latest()).pools).toEqual([]);
    faults.clear();
    await clock.advance(35 * SECOND);
    expect((await latest()).pools).toHaveLength(1);
  });

  it("goes on cutting while another project's kind cannot be read", async () => {
    const { clock, faults, start, latest } = createRig([pool('default')]);
    faults.add('page PodGroup');
    const { forwarder } = start();
    await clock.advance(10 * MINUTE);
    expect((await latest()).takenAt).toBeGreaterThan(clock.now() - 2 * MINUTE);
    expect(forwarder.status().problems).toEqual([]);
  });
});

describe('the Lease', () => {
  it('keeps a standby silent and ready, and hands over on shutdown after a last cut', async () => {
    const { clock, cluster, receiver, start, stop, latest } = await runningRig();
    const standby = start({ identity: 'forwarder-b' }).forwarder;
    await clock.advance(5 * MINUTE);
    expect(standby.status()).toEqual({ role: 'standby', problems: [] });
    const epochs = [...new Set(receiver.take().map(({ data }) => data.epoch))];
    expect(epochs).toHaveLength(1);
    cluster.apply([namespace('last')]);
    await clock.advance(SECOND);
    await stop();
    expect((await latest()).namespaces).toHaveProperty('last');
    await clock.advance(6 * SECOND);
    expect(standby.status()).toEqual({ role: 'leader', problems: [] });
    expect((await receiver.cuts.head()).epoch).toBeGreaterThan(epochs[0]);
  });

  it("waits out a dead holder's Lease", async () => {
    const { clock, cluster, start } = createRig();
    await cluster.api.create(Kinds.lease, { metadata: LEASE, spec: { holderIdentity: 'dead' } });
    const { forwarder } = start();
    await clock.advance(55 * SECOND);
    expect(forwarder.status().role).toBe('standby');
    await clock.advance(10 * SECOND);
    expect(forwarder.status().role).toBe('leader');
  });

  it('falls silent when it cannot renew', async () => {
    const { clock, faults, receiver, forwarder } = await runningRig();
    faults.add('get Lease');
    await clock.advance(5 * MINUTE);
    expect(receiver.take()).toEqual([]);
    expect(forwarder.status()).toEqual({ role: 'standby', problems: ['cannot read or take the Lease'] });
  });

  it('goes on with a higher epoch when the Lease is deleted', async () => {
    const { clock, cluster, receiver, start, stop } = await runningRig();
    const { epoch } = await receiver.cuts.head();
    await stop();
    await cluster.api.delete(Kinds.lease, LEASE);
    start({ identity: 'forwarder-b' });
    await clock.advance(SECOND);
    expect((await receiver.cuts.head()).epoch).toBeGreaterThan(epoch);
    expect(new Set(receiver.answers)).toEqual(new Set(['advanced']));
  });
});
