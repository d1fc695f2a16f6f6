import { describe, expect, it } from 'vitest';
import { createHandler } from '../../functions/disrupt-nodes/handler.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { TaintKey } from '../../shared/api/labels.ts';
import { ConflictError } from '../../shared/base/errors.ts';
import { HOUR, MINUTE, SECOND } from '../../shared/base/time.ts';
import { changeControls } from '../../shared/state/controls.ts';
import { readMoves } from '../../shared/state/moves.ts';
import { budget, workload } from '../support/cluster-objects.ts';
import { deployment, loseHalf, pool, type Rig, startRig } from '../support/disruption-rig.ts';

const ALL_AT_ONCE = { disruption: { budgets: [{ nodes: '100%' }] } };
const SIZES = ['2', '4', '8', '16'];
const DELIVERY = { messageId: 'again', retries: 0, traceparent: '' };

/** One large node that has lost most of its pods, so that a smaller one would do. */
async function oversized(settings: Parameters<typeof startRig>[1] = {}) {
  const rig = startRig([...pool({ cpus: ['4', '16'] }), deployment('web', 15, '1')], settings);
  await rig.rest();
  expect(rig.vms()).toHaveLength(1);
  rig.cluster.scale('default', 'web', 3);
  return { rig, source: rig.vms()[0] ?? '' };
}

async function untilPhase(rig: Rig, phase: string) {
  for (let waited = 0; !(await rig.moves()).some((move) => move.phase === phase); waited++) {
    if (waited > 1200) throw new Error(`No move reached ${phase}`);
    await rig.clock.advance(SECOND);
  }
}

async function isTainted({ cluster }: Rig, name: string) {
  return JSON.stringify((await cluster.api.get(Kinds.node, { name }))?.spec).includes(TaintKey.disrupted);
}

describe('empty nodes', () => {
  it('go after consolidateAfter, no faster than the budget, and leave nothing in Azure', async () => {
    const disruption = { consolidateAfter: '10m', budgets: [{ nodes: '1' }] };
    const rig = startRig([...pool({ spec: { disruption } }), deployment('web', 9, '1')]);
    await rig.rest();
    rig.cluster.scale('default', 'web', 0);
    await rig.clock.advance(9 * MINUTE);
    expect(rig.events('disruption')).toEqual([]);

    let mostAtOnce = 0;
    for (let step = 0; step < 120; step++) {
      await rig.clock.advance(5 * SECOND);
      const ending = (await rig.world.claims.listActive()).filter(({ phase }) => phase === 'terminating');
      mostAtOnce = Math.max(mostAtOnce, ending.length);
    }
    expect(mostAtOnce).toBe(1);
    expect(rig.world.azure.inventory()).toEqual({ vms: [], nics: [], disks: [], publicIps: [] });
  });

  it('stay while the cut is stale, and while disruption is paused', async () => {
    const rig = startRig([...pool({ spec: { disruption: { consolidateAfter: '4m' } } }), deployment('web', 3, '1')]);
    await rig.rest();
    rig.cluster.scale('default', 'web', 0);
    await rig.clock.advance(30 * SECOND);
    await rig.clock.run(rig.world.stopForwarder());
    await rig.clock.advance(4 * MINUTE);
    await rig.world.services.publish({ type: 'cluster.changed', data: {} });
    await rig.clock.advance(MINUTE);
    expect(rig.events('disruption')).toEqual([]);

    await changeControls(rig.world.services, { disruptionPaused: true });
    rig.world.startForwarder();
    await rig.clock.advance(8 * MINUTE);
    expect(rig.vms()).toHaveLength(1);
    expect((await readMoves(rig.world.services)).lastDecision).toMatchObject({
      message: expect.stringMatching(/^Would remove joiner-/),
      withheld: 'disruption is paused',
    });

    await changeControls(rig.world.services, { disruptionPaused: false });
    await rig.rest();
    expect(rig.vms()).toEqual([]);
  });
});

describe('consolidation', () => {
  it('opens the replacement before it evicts, and buys nothing else', async () => {
    const { rig, source } = await oversized();
    const before = await rig.cost();
    await rig.clock.runUntil(() => rig.evicted.length > 0, HOUR);
    expect(rig.events('node-open')).toHaveLength(2);
    await rig.rest();
    expect(rig.vms()).not.toContain(source);
    expect(rig.launched).toHaveLength(2);
    expect(await rig.cost()).toBeLessThan(before / 3);
    expect(rig.cluster.podCounts()).toEqual({ running: 3, pending: 0 });
  });

  it('settles near the cost of a fresh cluster when half the pods go, and then never moves again', async () => {
    const sized = (name: string, replicas: number, cpu: number) => {
      const requests = { cpu: `${cpu}m`, memory: `${cpu * 3}Mi` };
      return workload(
        'Deployment',
        name,
        { containers: [{ name, image: name, resources: { requests } }] },
        { replicas },
      );
    };
    const cpus = [250, 500, 750, 1000, 1500, 2000, 3000];
    const rig = startRig([...pool({ cpus: SIZES }), ...cpus.map((cpu) => sized(`app-${cpu}`, 20, cpu))]);
    await rig.rest();
    expect(rig.evicted).toEqual([]);
    const kept = await loseHalf(rig, 1);
    await rig.rest();

    const fresh = startRig([
      ...pool({ cpus: SIZES }),
      ...cpus.map((cpu) => sized(`app-${cpu}`, kept.get(`default/app-${cpu}`) ?? 0, cpu)),
    ]);
    await fresh.world.settle();
    expect(await rig.cost()).toBeLessThanOrEqual(1.1 * (await fresh.cost()));
    expect(rig.cluster.podCounts()).toEqual(fresh.cluster.podCounts());
    expect(rig.evicted.length).toBeLessThan(rig.cluster.podCounts().running);
    // Only the first scale-up bought for pending pods: every evicted pod found the room that was planned for it.
    expect(rig.events('plan')).toHaveLength(1);

    const logged = rig.logged.length;
    await rig.clock.advance(HOUR);
    expect(rig.logged.slice(logged)).toEqual([]);
  });

  it('moves pods no faster than their PDB allows', async () => {
    const objects = [
      ...pool({ spec: ALL_AT_ONCE }),
      deployment('web', 12, '300m'),
      budget('web', 'web', { maxUnavailable: 1 }),
    ];
    const rig = startRig([...objects, deployment('large', 4, '2800m')], { nodes: { podStartMs: 20 * SECOND } });
    await rig.rest();
    rig.cluster.scale('default', 'large', 0);
    let fewest = 12;
    await rig.clock.runUntil(() => {
      fewest = Math.min(fewest, rig.cluster.podCounts().running);
      return rig.vms().length === 1;
    }, HOUR);
    expect(rig.vms()).toHaveLength(1);
    expect(fewest).toBe(11);
  });

  it('still removes what needs no replacement while launches are paused', async () => {
    const rig = startRig([...pool({ cpus: ['4', '16'], spec: ALL_AT_ONCE }), deployment('web', 15, '1')]);
    await rig.rest();
    rig.cluster.apply([deployment('small', 1, '2')]);
    await rig.rest();
    expect(rig.vms()).toHaveLength(2);
    await changeControls(rig.world.services, { launchesPaused: true });
    rig.cluster.scale('default', 'web', 4);
    await rig.rest();
    expect([rig.vms().length, rig.launched.length]).toEqual([1, 2]);

    const paused = await rig.cost();
    await changeControls(rig.world.services, { launchesPaused: false });
    await rig.clock.advance(3 * MINUTE);
    await rig.rest();
    expect(await rig.cost()).toBeLessThan(paused);
  });

  it('is undone when the replacement never joins', async () => {
    let joins = true;
    const { rig, source } = await oversized({ nodes: { joins: () => joins } });
    joins = false;
    await untilPhase(rig, 'waiting');
    expect(await isTainted(rig, source)).toBe(true);
    await untilPhase(rig, 'undoing');
    await rig.clock.advance(90 * SECOND);
    expect(await isTainted(rig, source)).toBe(false);
    expect(rig.vms()).toEqual([source]);
    expect(rig.evicted).toEqual([]);
    expect((await readMoves(rig.world.services)).setbacks).toMatchObject([{ pool: 'default', count: 1 }]);
  });

  it('is undone, and lets its replacement go, when the node is protected meanwhile', async () => {
    const { rig, source } = await oversized();
    await untilPhase(rig, 'waiting');
    const annotations = { 'karpenter.sh/do-not-disrupt': 'true' };
    await rig.cluster.api.patch(Kinds.node, { name: source }, { metadata: { annotations } });
    await rig.rest();
    expect(rig.vms()).toEqual([source]);
    expect(rig.launched).toHaveLength(2);
    expect(rig.evicted).toEqual([]);
    expect(await isTainted(rig, source)).toBe(false);
    expect(await rig.moves()).toEqual([]);
  });

  it.each(['node', 'pod'])('stops evicting, and keeps the node, when a %s is protected half way', async (what) => {
    const { rig, source } = await oversized({ nodes: { podStartMs: MINUTE } });
    rig.cluster.apply([budget('web', 'web', { maxUnavailable: 1 })]);
    await rig.clock.runUntil(() => rig.evicted.length > 0, HOUR);
    const staying = (await rig.pods()).find(
      ({ metadata, spec }) => spec.nodeName === source && !rig.evicted.includes(metadata.name),
    );
    const patch = { metadata: { annotations: { 'karpenter.sh/do-not-disrupt': 'true' } } };
    if (what === 'node') await rig.cluster.api.patch(Kinds.node, { name: source }, patch);
    else await rig.cluster.api.patch(Kinds.pod, { name: staying?.metadata.name ?? '', namespace: 'default' }, patch);
    await rig.clock.advance(2 * MINUTE);
    expect(rig.evicted).toHaveLength(1);
    expect(await isTainted(rig, source)).toBe(false);
    expect(rig.events('claim-terminating').map(({ node }) => node)).not.toContain(source);
  });

  it('doubles nothing when other invocations run at the same time', async () => {
    const { rig } = await oversized();
    const rivals = [createHandler(rig.world.services), createHandler(rig.world.services)];
    for (let step = 0; step < 80; step++) {
      const wakes = rivals.map((rival) => rival.onEvent?.({ type: 'cluster.changed', data: {} }, DELIVERY));
      await rig.clock.run(Promise.all(wakes));
      await rig.clock.advance(3 * SECOND);
    }
    await rig.rest();
    expect(rig.launched).toHaveLength(2);
    expect(rig.vms()).toEqual([rig.launched[1]?.name]);
    expect(rig.cluster.podCounts()).toEqual({ running: 3, pending: 0 });
  });

  it('doubles nothing when every write of a move fails once', async () => {
    let failures = 0;
    let fails = true;
    const { rig } = await oversized({
      intercept: (transports) => {
        const replace: typeof transports.store.replace = (container, item, etag) => {
          if (item.kind !== 'moves') return transports.store.replace(container, item, etag);
          fails = !fails;
          if (!fails) return transports.store.replace(container, item, etag);
          failures++;
          return Promise.reject(new ConflictError('Another invocation wrote first'));
        };
        const store = new Proxy(transports.store, {
          get: (target, key: keyof typeof target) => (key === 'replace' ? replace : target[key].bind(target)),
        });
        return { ...transports, store };
      },
    });
    await rig.rest();
    expect(failures).toBeGreaterThan(3);
    expect(rig.launched).toHaveLength(2);
    expect(rig.vms()).toEqual([rig.launched[1]?.name]);
    expect(rig.evicted).toHaveLength(3);
  });
});
