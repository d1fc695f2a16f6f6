import { describe, expect, it } from 'vitest';
import { Kinds } from '../../shared/api/kinds.ts';
import { Label, TaintKey } from '../../shared/api/labels.ts';
import { HOUR, MINUTE, SECOND } from '../../shared/base/time.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { changeControls } from '../../shared/state/controls.ts';
import { barePod, budget, podSpec, workload } from '../support/cluster-objects.ts';
import { deployment, pool, type Rig, startRig } from '../support/disruption-rig.ts';

const SIZES = { cpus: ['2', '16'] };
const SAFE_TO_EVICT = 'cluster-autoscaler.kubernetes.io/safe-to-evict';
const PRICED = { settings: { EVICTION_PRICE: '0.1' } };

function annotated(object, annotations: object) {
  const { template } = object.spec;
  return {
    ...object,
    spec: { ...object.spec, template: { ...template, metadata: { ...template.metadata, annotations } } },
  };
}

function job(name: string, runsFor: string, cpu = '100m') {
  const { spec, ...rest } = workload('Job', name, podSpec(cpu, { restartPolicy: 'Never' }));
  return annotated({ ...rest, spec: { template: spec.template } }, { 'joiner.dev/runs-for': runsFor });
}

const start = (objects: object[], settings = {}) =>
  startRig(objects, { isMetered: true, nodes: { podStartMs: 45 * SECOND }, ...settings });
const figures = ({ world }: Rig) => world.meter.figures();
const released = ({ pods }: Rig) => pods(Label.releasedHash);

/** The objects share one large node with a burst that has just ended. */
async function afterBurst(objects: object[], settings = {}) {
  const rig = start([...pool(SIZES), deployment('burst', 1, '12'), ...objects], settings);
  await rig.clock.advance(3 * MINUTE);
  const [large, ...others] = rig.vms();
  expect(others).toEqual([]);
  rig.cluster.scale('default', 'burst', 0);
  return { rig, large };
}

async function conditionOf({ cluster }: Rig, type: string) {
  const [claim] = await listAll(cluster.api, Kinds.nodeClaim);
  return claim.status.conditions.find((condition) => condition.type === type);
}

async function toldOf({ cluster }: Rig, reason: string) {
  const events = await listAll(cluster.api, Kinds.event);
  return events.filter((event) => event.reason === reason).map(({ message }) => message);
}

describe('a saving', () => {
  const recreated = workload('Deployment', 'kept', podSpec(), { strategy: { type: 'Recreate' } });

  it.each([
    ['PodWithoutController', barePod('kept')],
    ['JobRunning', job('kept', '2h')],
    ['PodProtected', annotated(deployment('kept', 2, '100m'), { [SAFE_TO_EVICT]: 'false' })],
    ['LastReadyPod', recreated],
    ['LastReadyPod', workload('StatefulSet', 'kept')],
  ])('leaves a node for %s, and says so in an event and on its NodeClaim', async (code, object) => {
    const { rig, large } = await afterBurst([object]);
    await rig.clock.advance(10 * MINUTE);
    expect([rig.vms(), rig.evicted]).toEqual([[large], []]);
    expect(await conditionOf(rig, 'Consolidatable')).toMatchObject({ status: 'False', reason: code });
    expect(await toldOf(rig, 'DisruptionBlocked')).toContainEqual(expect.stringContaining('default/kept'));
  });

  it('moves a pod that cannot overlap once its owner opts in', async () => {
    const { rig, large } = await afterBurst([annotated(recreated, { [SAFE_TO_EVICT]: 'true' })]);
    await rig.clock.advance(10 * MINUTE);
    expect(rig.vms()).not.toContain(large);
  });

  it('keeps every service up: alone, under a PDB, with no PDB, and as a StatefulSet', async () => {
    const { rig, large } = await afterBurst([
      deployment('alone', 1, '100m'),
      deployment('guarded', 1, '100m'),
      budget('guarded', 'guarded', { minAvailable: 1 }),
      deployment('three', 3, '100m'),
      workload('StatefulSet', 'set', podSpec(), { replicas: 3, podManagementPolicy: 'Parallel' }),
    ]);
    const fewest = { alone: 9, guarded: 9, three: 9, set: 9 };
    for (let second = 0; second < 8 * 60; second += 3) {
      await rig.clock.advance(3 * SECOND);
      const ready = (await rig.pods()).filter(
        (pod) => !pod.metadata.deletionTimestamp && pod.status.phase === 'Running',
      );
      for (const app of Object.keys(fewest))
        fewest[app] = Math.min(fewest[app], ready.filter(({ metadata }) => metadata.labels.app === app).length);
    }
    expect(fewest).toEqual({ alone: 1, guarded: 1, three: 3, set: 2 });
    expect(rig.vms()).not.toContain(large);
    expect(figures(rig)).toMatchObject({ evictions: 8, secondsDown: 0, launches: 2 });
    expect(rig.cluster.podCounts()).toEqual({ running: 8, pending: 0 });
  });

  it('paces a StatefulSet apart from a Deployment of the same name', async () => {
    const set = workload('StatefulSet', 'db', podSpec(), { replicas: 2, podManagementPolicy: 'Parallel' });
    set.spec.selector = { matchLabels: { app: 'set' } };
    set.spec.template.metadata = { labels: { app: 'set' } };
    const { rig, large } = await afterBurst([deployment('db', 4, '100m'), set]);
    for (let second = 0; second < 8 * 60; second += 10) {
      await rig.clock.advance(10 * SECOND);
      const pods = await rig.pods('app=set');
      expect(pods.some(({ metadata, status }) => !metadata.deletionTimestamp && status.phase === 'Running')).toBe(true);
      expect(pods.filter(({ metadata }) => metadata.annotations?.['joiner.dev/released-from'])).toEqual([]);
    }
    expect(rig.vms()).not.toContain(large);
  });

  it('leaves a pod whose PDB forbids every eviction', async () => {
    const { rig, large } = await afterBurst([
      deployment('web', 1, '100m'),
      budget('web', 'web', { maxUnavailable: 0 }),
    ]);
    await rig.clock.advance(10 * MINUTE);
    expect([rig.vms(), figures(rig).evictions]).toEqual([[large], 0]);
  });

  it('looks again at a workload that may have been scaled down while its round was slow to start', async () => {
    let stall: (() => Promise<void>) | undefined;
    const intercept = (transports) => {
      const { store } = transports;
      const replace = async (...args) => {
        if (args[1].id === 'moves:moves' && JSON.stringify(args).includes('leaseUntil')) await stall?.();
        return store.replace(...args);
      };
      const get = (target, key) => (key === 'replace' ? replace : target[key].bind(target));
      return { ...transports, store: new Proxy(store, { get }) };
    };
    const { rig } = await afterBurst([deployment('web', 4, '100m')], { intercept });
    stall = async () => {
      stall = undefined;
      // The ReplicaSet keeps the pod that Joiner means to evict without a successor.
      const [, { metadata }] = await rig.pods('app=web');
      const annotations = { 'controller.kubernetes.io/pod-deletion-cost': '1' };
      await rig.cluster.api.patch(Kinds.pod, metadata, { metadata: { annotations } });
      rig.cluster.scale('default', 'web', 1);
      await rig.clock.sleep(10 * SECOND);
    };
    await rig.clock.advance(15 * MINUTE);
    expect([stall, figures(rig).evictions, figures(rig).secondsDown]).toEqual([undefined, 1, 0]);
  });

  it('buys nothing else when Azure refuses its replacement', async () => {
    const { rig, large } = await afterBurst([deployment('web', 3, '500m')]);
    rig.world.azure.refuse({ code: 'ZonalAllocationFailed' });
    await rig.clock.advance(10 * MINUTE);
    expect(rig.events('disruption').map(({ code }) => code)).toContain('NoReplacement');
    expect(rig.events('plan')).toHaveLength(1);
    expect([rig.vms(), rig.evicted]).toEqual([[large], []]);
  });
});

describe('a pod that was released for a surge', () => {
  async function surging() {
    const { rig, large } = await afterBurst([deployment('web', 1, '100m')], { nodes: { podStartMs: 2 * MINUTE } });
    while ((await released(rig)).length === 0) await rig.clock.advance(5 * SECOND);
    return { rig, large };
  }

  it('is handed back when its move is undone, and its unready successor goes', async () => {
    const { rig, large } = await surging();
    await changeControls(rig.world.services, { disruptionPaused: true });
    await rig.clock.advance(MINUTE);
    expect(await released(rig)).toEqual([]);
    expect((await rig.pods('app=web')).map(({ spec }) => spec.nodeName)).toEqual([large]);
  });

  it('is not left behind when its move is lost with Cosmos', async () => {
    const { rig } = await surging();
    await rig.world.store.delete('state', 'moves:moves');
    await rig.clock.advance(15 * MINUTE);
    expect(await released(rig)).toEqual([]);
    expect([rig.cluster.podCounts().running, figures(rig).secondsDown]).toEqual([1, 0]);
  });

  it('goes when its Deployment is deleted meanwhile', async () => {
    const { rig } = await surging();
    await rig.cluster.api.delete(Kinds.deployment, { namespace: 'default', name: 'web' });
    await rig.clock.advance(2 * MINUTE);
    expect(await rig.pods()).toEqual([]);
  });
});

describe('with a price on evictions', () => {
  it('takes a large saving within minutes, though a short pod keeps coming', async () => {
    const disruption = { consolidateAfter: '15m' };
    const { rig, large } = await afterBurst([deployment('web', 1, '300m')], PRICED);
    rig.cluster.apply(pool({ ...SIZES, spec: { disruption } }));
    for (let round = 0; round < 3; round++) {
      rig.cluster.apply([job(`short-${round}`, '1m')]);
      await rig.clock.advance(10 * MINUTE);
    }
    expect(rig.vms()).not.toContain(large);
    expect(figures(rig)).toMatchObject({ evictions: 1, podsLost: 0, secondsDown: 0 });
  });

  it('does not chase pods that are made smaller in place, since their successors start large', async () => {
    const rig = start([...pool({ cpus: ['2', '4', '16'] }), deployment('web', 7, '2')]);
    await rig.clock.advance(3 * MINUTE);
    rig.cluster.resize('default', 'web', { cpu: '250m' });
    await rig.clock.advance(20 * MINUTE);
    expect(figures(rig)).toMatchObject({ evictions: 0, launches: 1 });
  });
});

it('gives jobs that come seconds apart one node, since they can never be moved together later', async () => {
  const rig = start(pool({ cpus: ['4', '8'] }));
  await rig.clock.advance(MINUTE);
  for (const name of ['first', 'second', 'third']) {
    rig.cluster.apply([job(name, '1h', '2')]);
    await rig.clock.advance(5 * SECOND);
  }
  await rig.clock.advance(3 * MINUTE);
  expect([rig.vms().length, rig.cluster.podCounts().running, rig.evicted]).toEqual([1, 3, []]);
});

describe('an outdated node', () => {
  const isClosed = async ({ cluster }: Rig, name: string) =>
    (await cluster.api.get(Kinds.node, { name }))?.spec.taints?.some(({ key }) => key === TaintKey.disrupted);

  it('takes no new pods, lets its job finish, and then goes', async () => {
    const rig = start([...pool({ template: { expireAfter: '10m' } }), job('long', '16m'), deployment('web', 1, '1')]);
    await rig.clock.advance(13 * MINUTE);
    const [old] = rig.vms();
    expect([await isClosed(rig, old), rig.launched.length, rig.evicted]).toEqual([true, 1, []]);
    expect(await conditionOf(rig, 'DisruptionBlocked')).toMatchObject({ status: 'True', reason: 'JobRunning' });
    await rig.clock.advance(10 * MINUTE);
    expect(rig.vms()).not.toContain(old);
    expect(figures(rig)).toMatchObject({ evictions: 1, podsLost: 0, secondsDown: 0 });
  });

  it('waits for its job only until its terminationGracePeriod ends', async () => {
    const rig = start([
      ...pool({ template: { expireAfter: '10m', terminationGracePeriod: '10m' } }),
      job('long', '9h'),
    ]);
    await rig.clock.advance(19 * MINUTE);
    const old = rig.launched[0].name;
    expect(figures(rig).podsLost).toBe(0);
    await rig.clock.advance(4 * MINUTE);
    expect(rig.vms()).toEqual([rig.launched[1].name]);
    expect(rig.vms()).not.toContain(old);
  });

  it.each([
    ['a pool', { limits: { cpu: '8' } }],
    ['a pool with replicas', { replicas: 2, limits: { nodes: '2' } }],
  ])('is replaced in %s at its limit, one node at a time', async (_title, spec) => {
    const rig = start([...pool({ spec }), deployment('web', 2, '3')]);
    await rig.clock.advance(3 * MINUTE);
    const old = rig.vms();
    rig.cluster.apply(pool({ spec, template: { expireAfter: '100h' } }));
    let most = 0;
    await rig.clock.runUntil(() => {
      most = Math.max(most, rig.vms().length);
      return rig.launched.length === 4;
    }, HOUR);
    await rig.clock.advance(2 * MINUTE);
    expect(rig.vms().filter((name) => old.includes(name))).toEqual([]);
    expect([most, figures(rig).secondsDown, rig.cluster.podCounts().running]).toEqual([2, 0, 2]);
  });

  it.each(['Deployment', 'StatefulSet'])(
    'gets no pod of a %s from the node before it, so each is evicted once',
    async (kind) => {
      const objects = [workload(kind, 'web', podSpec('500m'), { replicas: 9, podManagementPolicy: 'Parallel' })];
      const rig = start([...pool(), deployment('filler', 3, '2200m'), ...objects], { nodes: {} });
      await rig.clock.advance(3 * MINUTE);
      const old = rig.vms();
      rig.cluster.apply(
        pool({ template: { expireAfter: '100h' }, spec: { disruption: { consolidateAfter: 'Never' } } }),
      );
      rig.cluster.scale('default', 'filler', 0);
      await rig.clock.advance(20 * MINUTE);
      expect(rig.vms().filter((name) => old.includes(name))).toEqual([]);
      expect(figures(rig).evictions).toBe(9);
    },
  );
});
