import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import type { World } from '../../local/world.ts';
import { SECOND } from '../../shared/base/time.ts';
import { vmNameOf } from '../../shared/domain/claims/names.ts';
import { installChart } from '../support/chart.ts';
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts';
import { claiming, claimTemplate, deviceClass, gpuPool, gpuSlice, memoryOver } from '../support/devices.ts';
import { deployment, hurriedClock } from '../support/disruption-rig.ts';
import { eventually } from '../support/eventually.ts';
import { podsOf, serveWithRoles } from '../support/served-cluster.ts';
import { toolsOrSkip } from '../support/tools.ts';

describe.runIf(toolsOrSkip('control-plane', 'helm'))('a claim on a GPU, on a real control plane', () => {
  let plane: ControlPlane;
  let world: World;

  beforeAll(async () => {
    plane = await startControlPlane();
    const nodes = { renewLeases: true, hasGpuDriver: false };
    ({ world } = await serveWithRoles(plane, await installChart(plane), { clock: hurriedClock(4), nodes }));
  });

  afterAll(async () => {
    await world?.stop();
    await plane?.stop();
  });

  const claims = () => world.services.claims.listLive();
  const until = (check: () => Promise<boolean>) => eventually(check, { timeoutMs: 90 * SECOND });

  it('buys a node, opens it once its GPU is published, and the scheduler binds the pod there', {
    timeout: 200_000,
  }, async () => {
    await plane.apply([
      ...gpuPool(),
      deviceClass(),
      claimTemplate('large', [memoryOver('40Gi')]),
      deployment('train', 1, '1', claiming('large')),
    ]);
    await until(async () => (await claims())[0]?.phase === 'registered');
    await world.services.clock.sleep(20 * SECOND);
    const [claim] = await claims();
    expect(claim).toMatchObject({ phase: 'registered', choice: { instanceType: 'Standard_NC24ads_A100_v4' } });

    const node = vmNameOf(claim);
    await plane.apply([gpuSlice(node, { memory: '80Gi' })]);
    await until(async () => (await podsOf(plane, 'train'))[0]?.spec.nodeName === node);
    const get = (kind: string, path: string) => plane.kubectl(['get', kind, '-o', `jsonpath={.items[*].${path}}`]);
    expect(await get('resourceclaims', 'status.allocation.devices.results[*].pool')).toBe(node);
    await until(async () => (await claims())[0]?.phase === 'open');
    expect(await claims()).toHaveLength(1);

    // Its GPU is taken, so the next pod needs a node of its own.
    await plane.kubectl(['scale', 'deployment/train', '--replicas=2']);
    await until(async () => (await claims()).length === 2);
  });
});
