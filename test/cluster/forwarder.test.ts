import { pino } from 'pino';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { Forwarder } from '../../forwarder/forwarder.ts';
import { AGENT_POOL, watchedKinds } from '../../forwarder/watched-kinds.ts';
import { podSchema } from '../../shared/api/core/pod.ts';
import { generateCrds } from '../../shared/api/crds.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { systemClock } from '../../shared/base/clock.ts';
import { TransientError } from '../../shared/base/errors.ts';
import { secureRandom } from '../../shared/base/random.ts';
import { requestSnapshot } from '../../shared/cluster/request-snapshot.ts';
import { schedulingKey } from '../../shared/domain/view/shape-of.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { startControlPlane } from '../support/control-plane.ts';
import { eventually } from '../support/eventually.ts';
import { LEASE_RULE } from '../support/rbac-rules.ts';
import { toolsOrSkip } from '../support/tools.ts';
import { Receiver, SETTINGS } from '../unit/forwarder/receiver.ts';
import { container, node, pendingCount, pendingShapes, pool } from '../unit/view/objects.ts';

const settings = { ...SETTINGS, adoptPools: true, batchMaxMs: 1000 };
const LEASE = { name: 'joiner-forwarder', namespace: settings.namespace };
/** Real time, but the waits between polls are short. */
const clock = { now: systemClock.now, sleep: (ms, signal) => systemClock.sleep(Math.min(ms, 1500), signal) };

function access() {
  const apiVersion = 'rbac.authorization.k8s.io/v1';
  const metadata = { name: 'forwarder', namespace: settings.namespace };
  const grant = (kind, rules) => [
    { apiVersion, kind, metadata, rules },
    {
      apiVersion,
      kind: `${kind}Binding`,
      metadata,
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind, name: metadata.name },
      subjects: [{ kind: 'ServiceAccount', ...metadata }],
    },
  ];
  const reads = watchedKinds(settings).map(({ group, plural }) => {
    return { apiGroups: [group], resources: [plural], verbs: ['list', 'watch'] };
  });
  return [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    ...grant('ClusterRole', reads),
    ...grant('Role', [LEASE_RULE]),
  ];
}

function workload(kind, name, spec, podSpec = {}) {
  const labels = { app: name };
  const containers = [container({ cpu: '1' }, { env: [{ name: 'KEY', value: 'hunter2' }] })];
  const template = { metadata: { labels }, spec: { containers, ...podSpec } };
  const metadata = { name, namespace: 'default' };
  return { apiVersion: 'apps/v1', kind, metadata, spec: { selector: { matchLabels: labels }, template, ...spec } };
}

const { group, version, kind, plural } = AGENT_POOL;
const AGENT_POOL_CRD = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${plural}.${group}` },
  spec: {
    group,
    scope: 'Namespaced',
    names: { kind, plural },
    versions: [{ name: version, served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
  },
};

describe.runIf(toolsOrSkip('control-plane'))('the forwarder, with only the rights that it lists', () => {
  const receiver = new Receiver(clock);
  const stopping = new AbortController();
  const podWatch = { isBroken: false, cut: new AbortController(), expiries: 0 };
  const viewWhere = (holds) =>
    eventually(async () => {
      const view = await receiver.cuts.latest();
      return view !== undefined && holds(view) && view;
    });
  const sent = (type) => receiver.events.filter((event) => event.type === type).map(({ data }) => data);
  let plane: Awaited<ReturnType<typeof startControlPlane>>;
  let running: Promise<void>;

  beforeAll(async () => {
    // Without its cache, the server answers 410 to a watch that is a few seconds behind.
    plane = await startControlPlane({ apiServerArgs: ['--watch-cache=false', '--etcd-compaction-interval=2s'] });
    await plane.apply(access());
    const api = await plane.asServiceAccount(settings.namespace, 'forwarder');
    async function* watchPods(from, signal) {
      if (podWatch.isBroken) throw new TransientError('The connection is down');
      podWatch.cut = new AbortController();
      for await (const event of api.watch(Kinds.pod, from, AbortSignal.any([signal, podWatch.cut.signal]))) {
        if (event.type === 'EXPIRED') podWatch.expiries++;
        yield event;
      }
    }
    const watch = (kind, ...rest) => (kind === Kinds.pod ? watchPods(...rest) : api.watch(kind, ...rest));
    const kubernetes = new Proxy(api, { get: (_, name) => (name === 'watch' ? watch : api[name].bind(api)) });
    const log = pino({ enabled: false });
    const forwarder = new Forwarder({ kubernetes, publisher: receiver, clock, random: secureRandom, log, settings });
    running = forwarder.run(stopping.signal);
  });

  afterAll(async () => {
    stopping.abort();
    await running;
    await plane?.stop();
  });

  it('shows the same shape pending and then bound', async () => {
    const spread = { topologyKey: 'kubernetes.io/hostname', maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule' };
    const topologySpreadConstraints = [{ ...spread, labelSelector: {}, matchLabelKeys: ['pod-template-hash'] }];
    await plane.apply([
      workload('Deployment', 'web', { replicas: 3 }, { topologySpreadConstraints }),
      workload('DaemonSet', 'agent', {}),
    ]);
    const [shape, ...others] = pendingShapes(await viewWhere((view) => pendingCount(view) === 3));
    expect([shape.workload, shape.spread[0].selector.length, others]).toEqual(['default/web', 1, []]);
    const [live] = await listAll(plane.admin, Kinds.pod);
    expect(schedulingKey(podSchema.parse(live))).toBe(schedulingKey(shape));

    await plane.admin.create(Kinds.node, node('n1'));
    await plane.admin.patch(Kinds.node, { name: 'n1' }, { spec: { taints: null } });
    const view = await viewWhere(
      ({ nodes }) => nodes[0]?.pods[shape.id] === 3 && Object.keys(nodes[0].pods).length === 2,
    );
    const daemon = Object.values(view.shapes).find(({ role }) => role === 'daemon');
    expect([view.pending, view.skipped, daemon.workload]).toEqual([{}, [], view.daemonSets[0].workload]);
    expect(sent('nodes.changed')).toContainEqual({ nodes: ['n1'] });
    expect(JSON.stringify(view)).not.toContain('hunter2');
  });

  it("resolves a StatefulSet's claims through their class", async () => {
    const claim = {
      storageClassName: 'disks',
      accessModes: ['ReadWriteOnce'],
      resources: { requests: { storage: '1Gi' } },
    };
    const volumeClaimTemplates = [{ metadata: { name: 'data' }, spec: claim }];
    await plane.apply([
      {
        apiVersion: 'storage.k8s.io/v1',
        kind: 'StorageClass',
        metadata: { name: 'disks' },
        provisioner: 'disk.csi.azure.com',
        volumeBindingMode: 'WaitForFirstConsumer',
      },
      workload(
        'StatefulSet',
        'db',
        { replicas: 2, podManagementPolicy: 'Parallel', volumeClaimTemplates },
        { nodeSelector: { disk: 'yes' } },
      ),
    ]);
    const view = await viewWhere(
      (view) => pendingCount(view) === 2 && pendingShapes(view).every(({ blocked }) => !blocked),
    );
    expect(pendingShapes(view)).toMatchObject([{ workload: 'default/db', disks: 1 }]);
  });

  it('picks up definitions that are installed later', async () => {
    const agentPool = { apiVersion: `${group}/${version}`, kind, metadata: { name: 'pool1', namespace: 'default' } };
    await plane.apply([...generateCrds(), AGENT_POOL_CRD, pool('default'), agentPool]);
    expect((await viewWhere(({ pools }) => pools.length === 1)).skipped).toEqual([]);
    await eventually(() => expect(sent('agentpool.changed')).toEqual([agentPool.metadata]));
  });

  it('drops the pods that went while its watch was too far behind', async () => {
    const { resourceVersion } = (
      await plane.admin.patch(Kinds.node, { name: 'n1' }, { metadata: { labels: { a: 'b' } } })
    ).metadata;
    const { expiries } = podWatch;
    podWatch.isBroken = true;
    podWatch.cut.abort();
    await plane.admin.delete(Kinds.statefulSet, { name: 'db', namespace: 'default' });
    await eventually(async () => !(await plane.admin.get(Kinds.pod, { name: 'db-0', namespace: 'default' })));
    await eventually(async () => {
      const watch = plane.admin.watch(Kinds.pod, resourceVersion, AbortSignal.timeout(1000));
      for await (const { type } of watch) return type === 'EXPIRED';
      return false;
    });
    expect(pendingCount(await receiver.cuts.latest())).toBe(2);
    podWatch.isBroken = false;
    await viewWhere((view) => pendingCount(view) === 0);
    expect(podWatch.expiries).toBeGreaterThan(expiries);
  });

  it('sends a snapshot on request, and releases the Lease when it stops', async () => {
    const before = await receiver.cuts.head();
    await requestSnapshot({ kubernetes: plane.admin, clock, options: { cluster: settings } });
    await eventually(async () => (await receiver.cuts.head()).base > before.sequence);
    stopping.abort();
    await running;
    expect((await plane.admin.get(Kinds.lease, LEASE)).spec).not.toHaveProperty('holderIdentity');
  });
});
