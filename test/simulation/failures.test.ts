import { describe, expect, it } from 'vitest';
import { Kinds } from '../../shared/api/kinds.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../shared/base/time.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { budget } from '../support/cluster-objects.ts';
import { deployment, pool, startRig } from '../support/disruption-rig.ts';

describe('a pool whose nodes never join', () => {
  it('launches at most 20 more VMs in the next day, one at a time, and recovers when they join again', {
    timeout: 600_000,
  }, async () => {
    let joins = false;
    const rig = startRig([...pool(), deployment('web', 30, '1')], { nodes: { joins: () => joins } });
    await rig.clock.runUntil(() => rig.events('claim-terminating').length > 0, HOUR);
    const firstRound = rig.launched.length;
    expect(firstRound).toBe(10);

    await rig.clock.advance(DAY);
    const probes = rig.launched.slice(firstRound).map(({ at }) => at);
    expect(probes.length).toBeGreaterThan(5);
    expect(probes.length).toBeLessThanOrEqual(20);
    const gaps = probes.slice(1).map((at, index) => at - (probes[index] ?? 0));
    expect(Math.min(...gaps)).toBeGreaterThan(15 * MINUTE);
    expect(gaps.at(-1)).toBeGreaterThan(4 * (gaps[0] ?? 0));
    expect(rig.vms().length).toBeLessThanOrEqual(1);

    joins = true;
    expect(await rig.clock.runUntil(() => rig.cluster.podCounts().running === 30, 3 * HOUR)).toBe(true);
  });
});

describe('a spot VM', () => {
  async function onSpot() {
    const web = deployment('web', 3, '1', { terminationGracePeriodSeconds: 120 });
    const objects = [...pool({ capacityType: 'spot' }), web, budget('web', 'web', { maxUnavailable: 0 })];
    const rig = startRig(objects, { nodes: { podStopMs: MINUTE } });
    await rig.rest();
    return { rig, name: rig.vms()[0] ?? '' };
  }

  it('is drained at its notice with all the grace that is left, while its replacement starts', async () => {
    const { rig, name } = await onSpot();
    await rig.world.nodes.setCondition(name, { type: 'PreemptionScheduled', status: 'True' });
    await rig.clock.advance(8 * SECOND);
    const pods = await listAll(rig.cluster.api, Kinds.pod, { fieldSelector: `spec.nodeName=${name}` });
    expect(pods).toHaveLength(3);
    for (const { metadata } of pods) {
      expect(metadata.deletionGracePeriodSeconds).toBeGreaterThanOrEqual(25);
      expect(metadata.deletionGracePeriodSeconds).toBeLessThanOrEqual(30);
    }
    expect(rig.vms()).toHaveLength(2);

    await rig.rest();
    expect(rig.launched).toHaveLength(2);
    expect(rig.vms()).not.toContain(name);
    expect(rig.cluster.podCounts()).toEqual({ running: 3, pending: 0 });
  });

  it('is replaced within minutes when it is evicted with no notice', async () => {
    const { rig, name } = await onSpot();
    rig.world.azure.evictSpot(name);
    await rig.clock.advance(4 * MINUTE);
    expect(await rig.cluster.api.get(Kinds.node, { name })).toBeUndefined();
    expect(rig.launched).toHaveLength(2);
    expect(rig.cluster.podCounts()).toEqual({ running: 3, pending: 0 });
    expect(rig.world.azure.inventory().nics).toHaveLength(1);
  });
});
