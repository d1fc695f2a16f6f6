import { describe, expect, it } from 'vitest';
import { NoticeFilter } from '../../../forwarder/notices.ts';
import { AGENT_POOL, watchedKinds } from '../../../forwarder/watched-kinds.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { TaintKey } from '../../../shared/api/labels.ts';
import { MINUTE, SECOND } from '../../../shared/base/time.ts';
import { node, pool } from '../view/objects.ts';
import { runningRig } from './rig.ts';

const ADOPT = 'sigs.k8s.io/cluster-api-provider-azure-adopt';
const tainted = (key) => ({ spec: { taints: [{ key, effect: 'NoSchedule' }] } });
const ready = (status, ...others) => ({ status: { conditions: [{ type: 'Ready', status }, ...others] } });
const deleting = { metadata: { deletionTimestamp: '2026-01-01T00:00:00Z' } };

function afterStart(kind, object) {
  const filter = new NoticeFilter(kind);
  filter.set(object);
  filter.noteListed();
  return filter;
}

describe('nodes.changed', () => {
  it.each([
    ['readiness', ready('Unknown'), true],
    ['a spot notice', ready('True', { type: 'PreemptionScheduled', status: 'True' }), true],
    ['a taint', tainted('a'), true],
    ['the provider ID', { spec: { providerID: 'azure://x' } }, true],
    ['provided IPs', { metadata: { annotations: { 'alpha.kubernetes.io/provided-node-ip': '10.0.0.4' } } }, true],
    ['an extended resource', { status: { allocatable: { 'nvidia.com/gpu': '1' } } }, true],
    ['deletion', deleting, true],
    ['a heartbeat', { status: { conditions: [{ type: 'Ready', status: 'True', lastHeartbeatTime: 'now' }] } }, false],
    ['another condition', ready('True', { type: 'DiskPressure', status: 'True' }), false],
  ])('on %s', (_, change, isSent) => {
    expect(afterStart(Kinds.node, node('n1')).set(node('n1', change)) !== undefined).toBe(isSent);
  });

  it('names at start only the nodes that need attention', () => {
    const filter = new NoticeFilter(Kinds.node);
    const opening = [TaintKey.gate, TaintKey.unregistered, TaintKey.uninitialized].map(tainted);
    const states = [{}, tainted('a'), ready('False'), deleting, ...opening];
    const sent = states.map((state, index) => filter.set(node(`n${index}`, state)) !== undefined);
    expect(sent).toEqual([false, false, true, true, true, true, true]);
  });

  it('goes out 200 ms after nodes come or go, twenty to a message', async () => {
    const { clock, cluster, receiver } = await runningRig();
    cluster.apply(Array.from({ length: 45 }, (_, index) => node(`n${index}`)));
    await clock.advance(250);
    expect(receiver.take('nodes.changed').map(({ data }) => data.nodes.length)).toEqual([20, 20, 5]);
    await clock.advance(SECOND);
    receiver.take();
    await cluster.api.delete(Kinds.node, { name: 'n7' });
    await clock.advance(250);
    expect(receiver.take('nodes.changed').map(({ data }) => data.nodes)).toEqual([['n7']]);
  });

  it('names a node once, however often it changed while Service Bus was down', async () => {
    const { clock, cluster, receiver } = await runningRig();
    receiver.isDown = true;
    for (const key of ['a', 'b', 'c']) {
      cluster.apply([node('n1', tainted(key))]);
      await clock.advance(SECOND);
    }
    receiver.isDown = false;
    await clock.advance(20 * SECOND);
    expect(receiver.take('nodes.changed').map(({ data }) => data.nodes)).toEqual([['n1']]);
  });
});

describe('config.changed', () => {
  it("goes out at start and for a pool's spec, deletion or a new server version, but not for status", async () => {
    const { clock, cluster, faults, receiver, atStart } = await runningRig([pool('default')]);
    const sentAfter = async (change) => {
      await change();
      await clock.advance(6 * MINUTE);
      return receiver.take('config.changed').length;
    };
    const ref = { name: 'default' };
    expect(atStart.filter(({ type }) => type === 'config.changed')).toHaveLength(1);
    expect(await sentAfter(() => cluster.api.patch(Kinds.nodePool, ref, { status: { nodes: 3 } }, 'status'))).toBe(0);
    expect(await sentAfter(() => cluster.api.patch(Kinds.nodePool, ref, { spec: { weight: 3 } }))).toBe(1);
    expect(await sentAfter(() => cluster.api.delete(Kinds.nodePool, ref))).toBe(1);
    expect(await sentAfter(() => faults.add('upgraded'))).toBe(1);
  });
});

describe('agentpool.changed', () => {
  const agentPool = (metadata = {}, spec = {}) => ({ metadata: { name: 'p', namespace: 'fleet', ...metadata }, spec });

  it('goes out on creation and for the annotation, and never on deletion', () => {
    const filter = new NoticeFilter(AGENT_POOL);
    const event = { type: 'agentpool.changed', data: { namespace: 'fleet', name: 'p' } };
    expect(filter.set(agentPool())).toEqual(event);
    expect(filter.set(agentPool({ annotations: { other: 'x' } }, { count: 3 }))).toBeUndefined();
    expect(filter.set(agentPool({ annotations: { [ADOPT]: 'true' } }))).toEqual(event);
    expect(filter.set(agentPool(deleting.metadata))).toBeUndefined();
    expect(filter.remove(agentPool())).toBeUndefined();
  });

  it('is watched for only when enabled, and alone in an adoption-only installation', async () => {
    expect(watchedKinds({})).not.toContain(AGENT_POOL);
    expect(watchedKinds({ adoptPools: true })).toContain(AGENT_POOL);
    expect(watchedKinds({ mode: 'adoption-only' })).toEqual([AGENT_POOL]);
    const { clock, receiver, atStart } = await runningRig([pool('default'), node('n1')], { mode: 'adoption-only' });
    await clock.advance(10 * MINUTE);
    expect([...atStart, ...receiver.take()]).toEqual([]);
  });
});
