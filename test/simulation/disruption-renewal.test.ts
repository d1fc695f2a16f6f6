import { describe, expect, it } from 'vitest';
import { VirtualClock } from '../../local/virtual-clock.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { HOUR, MINUTE } from '../../shared/base/time.ts';
import { budget, podSpec, workload } from '../support/cluster-objects.ts';
import { deployment, pool, type Rig, startRig } from '../support/disruption-rig.ts';

const SATURDAY = Date.UTC(2026, 0, 3);

function reasons(rig: Rig) {
  return [...new Set(rig.events('claim-terminating').map(({ reason }) => reason))];
}

describe('drift and expiry', () => {
  it('replaces nothing on Friday for a new image under a Saturday-only budget, and everything on Saturday', async () => {
    const budgets = [{ nodes: '1' }, { nodes: '0', reasons: ['Drifted'], schedule: '0 0 * * 0', duration: '144h' }];
    const clock = new VirtualClock(SATURDAY - 2 * HOUR);
    const rig = startRig([...pool({ spec: { disruption: { budgets } } }), deployment('web', 9, '1')], { clock });
    await rig.rest();
    const old = rig.vms();
    rig.world.azure.publishImageVersion({ version: '209901.01.0' });
    await clock.advance(SATURDAY - clock.now() - 1);
    expect(rig.events('disruption')).toEqual([]);
    expect(rig.vms()).toEqual(old);

    await clock.advance(2 * MINUTE);
    expect(rig.events('disruption')[0]?.msg).toContain('ImageDrift');
    await rig.rest();
    expect(rig.vms().filter((name) => old.includes(name))).toEqual([]);
    expect(rig.launched).toHaveLength(2 * old.length);
    expect(rig.cluster.podCounts()).toEqual({ running: 9, pending: 0 });
  });

  it('replaces expired nodes, each after its replacement is open', async () => {
    const rig = startRig([...pool({ template: { expireAfter: '30m' } }), deployment('web', 6, '1')]);
    await rig.clock.advance(29 * MINUTE);
    const old = rig.vms();
    expect(rig.events('disruption')).toEqual([]);
    await rig.clock.advance(15 * MINUTE);
    expect(rig.vms().filter((name) => !old.includes(name))).toHaveLength(2);
    expect(reasons(rig)).toEqual(['Expired']);
    expect(rig.events('plan')).toHaveLength(1);
  });

  it('replaces the drifted nodes of a pool with replicas one for one, with or without pods', async () => {
    const rig = startRig(pool({ spec: { replicas: 2 } }));
    await rig.clock.advance(5 * MINUTE);
    rig.cluster.apply([deployment('web', 1, '1')]);
    await rig.rest();
    const old = rig.vms();
    expect(old).toHaveLength(2);
    rig.cluster.apply(pool({ spec: { replicas: 2 }, template: { terminationGracePeriod: '1h' } }));
    await rig.rest();
    expect(rig.vms().filter((name) => !old.includes(name))).toHaveLength(2);
    expect(rig.launched).toHaveLength(4);
    expect(reasons(rig)).toEqual(['Drifted']);
    expect(rig.cluster.podCounts()).toEqual({ running: 1, pending: 0 });
  });
});

describe('a new DaemonSet', () => {
  it.each([
    ['replaces a node that is too full for its pod', '500m', ['Drifted']],
    ['replaces nothing when its pod fits', '10m', []],
    ['replaces nothing when its pod would fit no node', '50', []],
  ])('%s', async (_, cpu, wanted) => {
    const rig = startRig([...pool(), deployment('web', 4, '900m')]);
    await rig.clock.advance(4 * MINUTE);
    rig.cluster.apply([workload('DaemonSet', 'agent', podSpec(cpu))]);
    await rig.clock.advance(20 * MINUTE);
    expect(reasons(rig)).toEqual(wanted);
    expect((await rig.pods()).filter(({ spec }) => !spec.nodeName)).toHaveLength(cpu === '50' ? 1 : 0);
  });
});

describe('repair', () => {
  async function withStoppedNodes(count: number, settings = {}) {
    const rig = startRig(
      [...pool({ spec: { disruption: { budgets: [{ nodes: '0' }] } } }), deployment('web', 15, '1')],
      { settings },
    );
    await rig.rest();
    const stopped = rig.vms().slice(0, count);
    for (const name of stopped) rig.world.nodes.stop(name);
    return { rig, stopped };
  }

  it('replaces a node whose VM is deallocated, however many others are ill', async () => {
    const { rig, stopped } = await withStoppedNodes(4);
    rig.world.azure.setPowerState(stopped[0], 'deallocated');
    await rig.clock.advance(15 * MINUTE);
    expect(stopped.filter((name) => rig.vms().includes(name))).toEqual(stopped.slice(1));
  });

  it('is switched off by REPAIR_NODES', async () => {
    const { rig, stopped } = await withStoppedNodes(1, { REPAIR_NODES: 'false' });
    await rig.clock.advance(15 * MINUTE);
    expect(rig.vms()).toContain(stopped[0]);
  });

  it('gives the pods of a live kubelet their whole grace period', async () => {
    const web = deployment('web', 1, '1', { terminationGracePeriodSeconds: 300 });
    const rig = startRig([...pool(), web, budget('web', 'web', { minAvailable: 9 })], {
      nodes: { podStopMs: 5 * MINUTE },
    });
    await rig.clock.advance(3 * MINUTE);
    const [[name], [{ metadata }]] = [rig.vms(), await rig.pods()];
    await rig.world.nodes.setCondition(name, { type: 'kubernetes.azure.com/NodeHealthy', status: 'False' });
    await rig.clock.advance(15 * MINUTE);
    expect((await rig.cluster.api.get(Kinds.pod, metadata)).metadata.deletionGracePeriodSeconds).toBe(300);
    expect(rig.vms()).toContain(name);
    await rig.clock.advance(5 * MINUTE);
    expect(rig.vms()).not.toContain(name);
  });

  it('replaces a node that has been unready for ten minutes, whatever the budget', async () => {
    const { rig, stopped } = await withStoppedNodes(1);
    await rig.clock.advance(10 * MINUTE);
    expect(reasons(rig)).toEqual([]);
    await rig.clock.advance(5 * MINUTE);
    expect(reasons(rig)).toEqual(['Unhealthy']);
    expect(rig.vms()).not.toContain(stopped[0]);
    expect(rig.cluster.podCounts()).toEqual({ running: 15, pending: 0 });
  });

  it('is withheld when over 20% of the pool is unready', async () => {
    const { rig, stopped } = await withStoppedNodes(3);
    await rig.clock.advance(20 * MINUTE);
    expect(reasons(rig)).toEqual([]);
    expect(rig.vms()).toEqual(expect.arrayContaining(stopped));
  });
});
