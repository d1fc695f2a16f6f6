import { describe, expect, it } from 'vitest';
import { nodesUnderWay } from '../../cli/pause/under-way.ts';
import { DELETION_COST_ANNOTATION } from '../../shared/api/core/pod.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { Annotation, Label } from '../../shared/api/labels.ts';
import { LastingError } from '../../shared/base/errors.ts';
import { HOUR, MINUTE } from '../../shared/base/time.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { changeControls } from '../../shared/state/controls.ts';
import { deployment, pool, type Rig, startRig } from '../support/disruption-rig.ts';

/** Nothing is evicted here, so whatever is saved is saved by the marks. */
const WHEN_EMPTY = { cpus: ['8'], spec: { disruption: { consolidationPolicy: 'WhenEmpty', consolidateAfter: '0s' } } };

const IN_ONE_ZONE = { nodeSelector: { [Label.zone]: 'westeurope-1' } };

/** A node that stays as it is, a full one of 7 replicas, and a third that is bought later for two more. */
async function grown(settings = {}, spec = {}) {
  const rig = startRig([...pool(WHEN_EMPTY), deployment('steady', 7, '1', IN_ONE_ZONE)], settings);
  await rig.clock.advance(2 * MINUTE);
  rig.cluster.apply([deployment('web', 7, '1', { ...IN_ONE_ZONE, ...spec })]);
  await rig.clock.advance(2 * MINUTE);
  const first = rig.vms();
  const [{ spec: placed }] = await rig.pods('app=web');
  rig.cluster.scale('default', 'web', 8);
  await rig.clock.advance(10 * MINUTE);
  await scale(rig, 9);
  return { rig, full: placed.nodeName, loose: rig.vms().find((name) => !first.includes(name)) };
}

async function scale(rig: Rig, replicas: number) {
  rig.cluster.scale('default', 'web', replicas);
  await rig.clock.advance(2 * MINUTE);
}

async function marks({ cluster, pods }: Rig) {
  const nodes = await listAll(cluster.api, Kinds.node);
  return {
    labelled: nodes.filter(({ metadata }) => metadata.labels[Label.windingDown]).map(({ metadata }) => metadata.name),
    tainted: nodes.filter(({ spec }) => spec.taints?.length).map(({ metadata }) => metadata.name),
    costs: (await pods()).flatMap(({ metadata }) => metadata.annotations?.[DELETION_COST_ANNOTATION] ?? []).sort(),
  };
}

const NONE = { labelled: [], tainted: [], costs: [] };

function refusingPodPatches(onRefused: () => void) {
  return (transports) => {
    const { kubernetes } = transports;
    const patch = async (kind, ...rest) => {
      if (kind !== Kinds.pod) return kubernetes.patch(kind, ...rest);
      onRefused();
      throw new LastingError('denied by a policy');
    };
    const get = (target, key) => (key === 'patch' ? patch : target[key].bind(target));
    return { ...transports, kubernetes: new Proxy(kubernetes, { get }) };
  };
}

describe('a wasteful node', () => {
  it.each([
    ['true', 2],
    ['false', 3],
  ])(
    'with WIND_DOWN_NODES=%s, leaves %i VMs after a scale-down, and no pod is evicted',
    async (WIND_DOWN_NODES, vms) => {
      const { rig } = await grown({ settings: { WIND_DOWN_NODES } });
      await scale(rig, 7);
      expect([rig.vms().length, rig.evicted, await marks(rig)]).toEqual([vms, [], NONE]);
    },
  );

  it('is filled last', async () => {
    const { rig, full } = await grown();
    const [pod] = (await rig.pods()).filter(({ spec }) => spec.nodeName === full);
    await rig.cluster.api.delete(Kinds.pod, pod.metadata, { gracePeriodSeconds: 0 });
    await rig.clock.advance(MINUTE);
    expect((await rig.pods()).filter(({ spec }) => spec.nodeName === full)).toHaveLength(7);
  });

  it.each([
    ['its pool has stood still for three hours', (rig: Rig) => rig.clock.advance(3 * HOUR)],
    ['disruption is paused', (rig: Rig) => changeControls(rig.world.services, { disruptionPaused: true })],
    ['it has filled up', (rig: Rig) => scale(rig, 14)],
  ])('loses its marks once %s', async (_title, change) => {
    const { rig, loose } = await grown();
    expect(await marks(rig)).toEqual({ labelled: [loose], tainted: [loose], costs: ['-1', '-1'] });
    expect(await nodesUnderWay(rig.world.services)).toEqual([loose]);
    await change(rig);
    await rig.clock.advance(3 * MINUTE);
    expect(await marks(rig)).toEqual(NONE);
    expect(JSON.stringify(await rig.pods())).not.toContain(Annotation.deletionCost);
  });

  it.each(['loose', 'full'])(
    "keeps a cost that an owner sets on the %s node, and takes Joiner's off that workload",
    async (on) => {
      const { rig, ...nodes } = await grown();
      const [{ metadata }] = (await rig.pods()).filter(({ spec }) => spec.nodeName === nodes[on]);
      await rig.cluster.api.patch(Kinds.pod, metadata, {
        metadata: { annotations: { [DELETION_COST_ANNOTATION]: '9' } },
      });
      await rig.clock.advance(2 * MINUTE);
      expect((await marks(rig)).costs).toEqual(['9']);
    },
  );

  it('gives no cost to replicas that are spread, so their ReplicaSet keeps them so', async () => {
    const spread = { topologyKey: Label.zone, maxSkew: 9, whenUnsatisfiable: 'DoNotSchedule' };
    const topologySpreadConstraints = [{ ...spread, labelSelector: { matchLabels: { app: 'web' } } }];
    const { rig, loose } = await grown({}, { topologySpreadConstraints });
    expect(await marks(rig)).toEqual({ labelled: [loose], tainted: [loose], costs: [] });
  });

  it('holds nothing up where pods may not be annotated, and seldom asks again', async () => {
    let refusals = 0;
    const { rig } = await grown({ intercept: refusingPodPatches(() => refusals++) });
    await rig.clock.advance(30 * MINUTE);
    expect(refusals).toBeGreaterThan(0);
    expect(refusals).toBeLessThanOrEqual(2 * 4);
    await scale(rig, 0);
    await rig.clock.advance(2 * MINUTE);
    expect([rig.vms().length, rig.logged.filter(({ level }) => level === 'error')]).toEqual([1, []]);
  });
});
