// Each guard is tried twice on a real API server: as it is, and taken out of the source, when the same case must go wrong.
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { MINUTE } from '../../shared/base/time.ts';
import { bindPods } from '../../shared/cluster/binding/bind-pods.ts';
import { withBindingLease } from '../../shared/cluster/binding/lease.ts';
import { withoutGuard } from '../support/binding-rig.ts';
import { type ChartClients, installChart } from '../support/chart.ts';
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts';
import { toolsOrSkip } from '../support/tools.ts';
import { appsBound, GUARDS } from './binding-guards.ts';
import { race } from './binding-race.ts';

const SEEDS = Number(process.env.BINDING_SEEDS ?? 3);

describe.runIf(toolsOrSkip('control-plane', 'helm'))('binding, on a real control plane', () => {
  let plane: ControlPlane;
  let chart: ChartClients;

  beforeAll(async () => {
    plane = await startControlPlane();
    chart = await installChart(plane);
    await plane.apply([
      {
        apiVersion: 'scheduling.k8s.io/v1',
        kind: 'PriorityClass',
        metadata: { name: 'high' },
        value: 10,
        preemptionPolicy: 'Never',
      },
      {
        apiVersion: 'storage.k8s.io/v1',
        kind: 'StorageClass',
        metadata: { name: 'later' },
        provisioner: 'disk.example.com',
        volumeBindingMode: 'WaitForFirstConsumer',
      },
    ]);
  });
  afterAll(() => plane?.stop());

  describe('while the scheduler is behind', () => {
    beforeAll(() => plane.pauseScheduler());

    it.each(Object.entries(GUARDS))('heeds %s', async (_, guard) => {
      expect(await appsBound(plane, chart, guard, { bindPods, withBindingLease })).toEqual(guard.bound);
      const [from, to] = guard.out;
      expect(await appsBound(plane, chart, guard, await withoutGuard({ from, to }))).not.toEqual(guard.bound);
    });
  });

  it(
    `overfills no node and breaks no rule beside the scheduler and a second instance, in ${SEEDS} seeds`,
    async () => {
      let [byJoiner, byAnyone] = [0, 0];
      for (let seed = 1; seed <= SEEDS; seed++) {
        const { broken, ...bound } = await race(plane, chart, seed);
        expect({ seed, broken }).toEqual({ seed, broken: [] });
        byJoiner += bound.byJoiner;
        byAnyone += bound.byAnyone;
      }
      expect(byJoiner).toBeGreaterThan(SEEDS * 5);
      expect(byAnyone).toBeGreaterThan(byJoiner);
    },
    SEEDS * MINUTE,
  );
});
