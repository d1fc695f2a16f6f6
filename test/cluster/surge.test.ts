import { afterAll, beforeAll, describe, expect, it, onTestFailed, onTestFinished } from 'vitest';
import { intercept } from '../../local/simulation/intercept.ts';
import type { World } from '../../local/world.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { TransientError } from '../../shared/base/errors.ts';
import { SECOND } from '../../shared/base/time.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { changeControls } from '../../shared/state/controls.ts';
import { installChart } from '../support/chart.ts';
import { budget } from '../support/cluster-objects.ts';
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts';
import { deployment, hurriedClock, pool } from '../support/disruption-rig.ts';
import { eventually } from '../support/eventually.ts';
import { podsOf, serveWithRoles } from '../support/served-cluster.ts';
import { toolsOrSkip } from '../support/tools.ts';

/** SURGE_SPEED=1 gives the pods their 20 s in real time. */
const SPEED = Number(process.env.SURGE_SPEED ?? 6);
const REPLICAS = { alone: 1, guarded: 1, three: 3 };
const SLICES = {
  group: 'discovery.k8s.io',
  version: 'v1',
  kind: 'EndpointSlice',
  plural: 'endpointslices',
  namespaced: true,
};

function service(name: string) {
  const spec = { selector: { app: name }, ports: [{ port: 80 }] };
  return { apiVersion: 'v1', kind: 'Service', metadata: { name, namespace: 'default' }, spec };
}

/** Follows every change that the real controller makes to the Services' endpoints. */
function watchEndpoints({ admin }: ControlPlane, signal: AbortSignal) {
  const slices = new Map<string, { service: string; ready: number }>();
  const readyOf = (name: string) =>
    [...slices.values()].reduce((sum, { service, ready }) => sum + (service === name ? ready : 0), 0);
  const fewest: Record<string, number> = {};
  const ended = (async () => {
    let version = (await admin.listPages(SLICES)[Symbol.asyncIterator]().next()).value.resourceVersion;
    while (!signal.aborted) {
      for await (const { type, object } of admin.watch(SLICES, version, signal)) {
        if (type === 'EXPIRED') throw new Error('Changes to endpoints were missed');
        if (type === 'BOOKMARK') continue;
        version = object.metadata.resourceVersion;
        const service = object.metadata.labels['kubernetes.io/service-name'];
        const ready = type === 'DELETED' ? [] : (object.endpoints ?? []).filter(({ conditions }) => conditions.ready);
        slices.set(object.metadata.name, { service, ready: ready.length });
        if (service in fewest) fewest[service] = Math.min(fewest[service], readyOf(service));
      }
    }
  })();
  return { readyOf, fewest, ended };
}

describe.runIf(toolsOrSkip('control-plane', 'helm'))('a surge on a real control plane', () => {
  const crashes: string[] = [];
  let plane: ControlPlane;
  let world: World;
  let logged: { msg: string }[];

  beforeAll(async () => {
    plane = await startControlPlane();
    const clients = await installChart(plane);
    // The invocation dies once just before, and once just after, each kind of write that it makes to a pod.
    const functions = intercept(clients.functions, async ({ method, args, proceed }) => {
      const isPodWrite = method === 'evict' || (method === 'patch' && args[0].kind === 'Pod');
      const crashOnce = (when: string) => {
        const step = `${when} ${method}`;
        if (!isPodWrite || crashes.includes(step)) return;
        crashes.push(step);
        throw new TransientError(`Crashed ${step}`);
      };
      crashOnce('before');
      const result = await proceed();
      if (result !== 'blocked') crashOnce('after');
      return result;
    });
    const nodes = { renewLeases: true, podStartMs: 20 * SECOND };
    const given = { clock: hurriedClock(SPEED), nodes, settings: { EVICTION_PRICE: '0' } };
    ({ world, logged } = await serveWithRoles(plane, { ...clients, functions }, given));
  });

  afterAll(async () => {
    await world?.stop();
    await plane?.stop();
  });

  const until = (check: () => boolean | Promise<boolean>) => eventually(check, { timeoutMs: (1200 * SECOND) / SPEED });
  const apps = Object.entries(REPLICAS);

  it('moves one replica, one under minAvailable: 1, and three, through crashes, and no Service loses an endpoint', {
    timeout: 2_500_000 / SPEED,
  }, async () => {
    const watching = new AbortController();
    onTestFailed(() => console.log(logged.map(({ msg }) => msg).join('\n')));
    onTestFinished(() => watching.abort());
    const { readyOf, fewest, ended } = watchEndpoints(plane, watching.signal);
    await plane.apply([
      ...pool({ cpus: ['16'] }),
      budget('guarded', 'guarded', { minAvailable: 1 }),
      deployment('burst', 4, '3'),
    ]);
    await until(() => world.azure.inventory().vms.length > 0);
    await plane.apply(apps.flatMap(([name, replicas]) => [deployment(name, replicas, '100m'), service(name)]));
    await until(() => apps.every(([name, replicas]) => readyOf(name) === replicas));
    const old = world.azure.inventory().vms.map(({ name }) => name);
    const generations = async () =>
      (await listAll(plane.admin, Kinds.deployment, { namespace: 'default' })).map(
        ({ metadata }) => metadata.generation,
      );
    await plane.kubectl(['delete', 'deployment/burst']);
    const before = await generations();

    Object.assign(fewest, REPLICAS);
    await plane.apply(pool({ cpus: ['2', '16'] }));
    await changeControls(world.services, { disruptionPaused: false });
    await until(() => world.azure.inventory().vms.every(({ name }) => !old.includes(name)));

    expect(fewest).toEqual(REPLICAS);
    expect(crashes).toHaveLength(4);
    expect(await generations()).toEqual(before);
    for (const [name, replicas] of apps) {
      const owners = (await podsOf(plane, name)).map(({ metadata }) => metadata.ownerReferences?.[0]?.kind);
      expect(owners).toEqual(Array(replicas).fill('ReplicaSet'));
    }
    watching.abort();
    await ended;
  });
});
