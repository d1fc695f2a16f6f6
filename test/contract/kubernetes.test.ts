import { writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { MemoryCluster } from '../../local/cluster/memory-cluster.ts';
import { conditionOf, isHealthy, type Node, type Pod } from '../../local/cluster/objects.ts';
import { STAND_IN_LABEL, StandInNodes } from '../../local/nodes/stand-in-nodes.ts';
import { seededRandom } from '../../local/seeded-random.ts';
import { createEventRecorder } from '../../shared/adapters/kubernetes/event-recorder.ts';
import { connectKubeconfig } from '../../shared/adapters/kubernetes/kubeconfig.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { systemClock } from '../../shared/base/clock.ts';
import { ConflictError, retryOnConflict } from '../../shared/base/errors.ts';
import { type KubeObject, type Kubernetes, listAll } from '../../shared/ports/kubernetes.ts';
import { barePod, budget, openNode, podSpec, workload } from '../support/cluster-objects.ts';
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts';
import { eventually } from '../support/eventually.ts';
import { toolsOrSkip } from '../support/tools.ts';

const invalid = { code: 'KubernetesInvalid' };
const inDefault = (name: string) => ({ name, namespace: 'default' });
const widget = { group: 'example.com', version: 'v1', kind: 'Widget', plural: 'widgets', namespaced: false };
const widgetDefinition = {
  metadata: { name: 'widgets.example.com' },
  spec: {
    group: 'example.com',
    scope: 'Cluster',
    names: { kind: 'Widget', plural: 'widgets' },
    versions: ['v1beta1', 'v1'].map((name) => ({
      name,
      served: true,
      storage: name === 'v1',
      subresources: { status: {} },
      schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
    })),
  },
};

function objectsContract(connect: () => Kubernetes) {
  let api: Kubernetes;
  beforeAll(() => {
    api = connect();
  });
  const configMap = (name: string, metadata: object = {}) =>
    api.create(Kinds.configMap, { metadata: { ...inDefault(name), ...metadata }, data: { a: '1', b: '2' } });

  it('creates an object once, and treats a missing one as absent', async () => {
    const created = await configMap('once');
    expect(created).toMatchObject({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { uid: expect.any(String) } });
    expect(await api.get(Kinds.configMap, inDefault('once'))).toEqual(created);
    await expect(configMap('once')).rejects.toThrow(ConflictError);
    expect(await api.get(Kinds.configMap, inDefault('once?x=1'))).toBeUndefined();
    expect(await api.patch(Kinds.configMap, inDefault('missing'), { data: {} })).toBeUndefined();
    await expect(api.delete(Kinds.configMap, inDefault('missing'))).resolves.toBeUndefined();
  });

  it('refuses a bad name, a bad label and a missing namespace', async () => {
    await expect(configMap('Upper')).rejects.toMatchObject(invalid);
    await expect(configMap('label', { labels: { a: 'has space' } })).rejects.toMatchObject(invalid);
    await expect(configMap('lost', { namespace: 'nowhere' })).rejects.toMatchObject(invalid);
  });

  it('merges patches under a precondition, and writes nothing for one that changes nothing', async () => {
    const { resourceVersion } = (await configMap('merge')).metadata;
    const patch = (body: object) => api.patch(Kinds.configMap, inDefault('merge'), body);
    expect((await patch({ data: { a: '1' } }))?.metadata.resourceVersion).toBe(resourceVersion);
    const patched = await patch({ metadata: { resourceVersion }, data: { a: null, constructor: '3' } });
    expect(JSON.stringify(patched?.data)).toBe('{"b":"2","constructor":"3"}');
    await expect(patch({ metadata: { resourceVersion }, data: { b: '4' } })).rejects.toThrow(ConflictError);
    await expect(patch({ metadata: { uid: 'other' }, data: { b: '4' } })).rejects.toMatchObject(invalid);
  });

  it('holds a deleted object for its finalizers, then collects what it owned', async () => {
    const { uid } = (await configMap('held', { finalizers: ['example.com/hold'] })).metadata;
    await configMap('owned', { ownerReferences: [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'held', uid }] });
    const setFinalizers = (finalizers: string[]) =>
      api.patch(Kinds.configMap, inDefault('held'), { metadata: { finalizers } });
    await expect(api.delete(Kinds.configMap, inDefault('held'), { uid: 'other' })).rejects.toThrow(ConflictError);
    await api.delete(Kinds.configMap, inDefault('held'), { uid });
    expect((await api.get(Kinds.configMap, inDefault('held')))?.metadata.deletionTimestamp).toBeDefined();
    await expect(setFinalizers(['example.com/hold', 'example.com/new'])).rejects.toMatchObject(invalid);
    await setFinalizers([]);
    expect(await api.get(Kinds.configMap, inDefault('held'))).toBeUndefined();
    await eventually(async () => !(await api.get(Kinds.configMap, inDefault('owned'))));
  });

  it('selects by label and by field', async () => {
    await configMap('pick-a', { labels: { pick: 'a', 'example.com/extra': '' } });
    await configMap('pick-b', { labels: { pick: 'b' } });
    const names = async (labelSelector: string, fieldSelector?: string) =>
      (await listAll(api, Kinds.configMap, { labelSelector, fieldSelector })).map(({ metadata }) => metadata.name);
    expect(await names('pick in (a, b)')).toEqual(['pick-a', 'pick-b']);
    expect(await names('pick,!example.com/extra')).toEqual(['pick-b']);
    expect(await names('pick, pick != b')).toEqual(['pick-a']);
    expect(await names('pick', 'metadata.name!=pick-a')).toEqual(['pick-b']);
    await expect(names('pick=a&limit=1')).rejects.toMatchObject(invalid);
    await expect(names('pick', 'data.a=1')).rejects.toMatchObject(invalid);
  });

  it('pages one consistent list', async () => {
    for (let batch = 0; batch < 17; batch++) {
      await Promise.all(
        Array.from({ length: 30 }, (_, at) => configMap(`page-${batch}-${at}`, { labels: { page: '' } })),
      );
    }
    const pages = [];
    for await (const page of api.listPages(Kinds.configMap, { namespace: 'default', labelSelector: 'page' })) {
      pages.push(page);
      await api.delete(Kinds.configMap, inDefault('page-9-9'));
    }
    expect(pages.map(({ items }) => items.length)).toEqual([500, 10]);
    expect(pages[1]?.resourceVersion).toBe(pages[0]?.resourceVersion);
    expect(pages[0]?.items[0]).toMatchObject({ apiVersion: 'v1', kind: 'ConfigMap' });
  });

  it('watches from a resourceVersion until the signal aborts', async () => {
    let from = '';
    for await (const page of api.listPages(Kinds.secret)) from = page.resourceVersion;
    const secret = await api.create(Kinds.secret, { metadata: inDefault('watched'), stringData: { word: 'é' } });
    expect(secret.data).toEqual({ word: 'w6k=' });
    await api.patch(Kinds.secret, inDefault('watched'), { metadata: { labels: { a: 'b' } } });
    await api.delete(Kinds.secret, inDefault('watched'));
    const stop = new AbortController();
    const seen = [];
    for await (const event of api.watch(Kinds.secret, from, stop.signal)) {
      if (event.type !== 'BOOKMARK') seen.push(event.type);
      if (event.type === 'DELETED') stop.abort();
    }
    expect(seen).toEqual(['ADDED', 'MODIFIED', 'DELETED']);
  });

  it('serves a kind once its CRD is installed, with status kept apart from spec', async () => {
    const notServed = { code: 'KubernetesKindNotServed' };
    expect(await api.servedVersions('example.com', 'widgets')).toEqual([]);
    await expect(listAll(api, widget)).rejects.toMatchObject(notServed);
    await expect(api.get(widget, { name: 'one' })).rejects.toMatchObject(notServed);
    await api.create(Kinds.customResourceDefinition, widgetDefinition);
    await eventually(async () => expect(await api.servedVersions('example.com', 'widgets')).toEqual(['v1', 'v1beta1']));
    const write = (size: number) => ({ metadata: { name: 'one' }, spec: { size }, status: { size } });
    const sizes = (object?: KubeObject) => [object?.spec, object?.status, object?.metadata.generation];
    expect(sizes(await api.create(widget, write(1)))).toEqual([{ size: 1 }, undefined, 1]);
    expect(sizes(await api.patch(widget, { name: 'one' }, write(2), 'status'))).toEqual([{ size: 1 }, { size: 2 }, 1]);
    expect(sizes(await api.patch(widget, { name: 'one' }, write(3)))).toEqual([{ size: 3 }, { size: 2 }, 2]);
    expect(await api.servedVersions('', 'pods')).toEqual(['v1']);
    expect(await api.serverVersion()).toBe('1.34.3');
    expect(Math.abs((await api.serverTime()) - Date.now())).toBeLessThan(30_000);
  });

  it('taints a new Node, and refuses another providerID or a doubled taint', async () => {
    const node = await api.create(Kinds.node, { metadata: { name: 'plain' }, spec: { providerID: 'test:///a' } });
    expect(node.spec).toMatchObject({ taints: [{ key: 'node.kubernetes.io/not-ready', effect: 'NoSchedule' }] });
    const taint = { key: 'a', effect: 'NoSchedule' };
    for (const spec of [{ providerID: 'test:///b' }, { taints: [taint, taint] }]) {
      await expect(api.patch(Kinds.node, { name: 'plain' }, { spec })).rejects.toMatchObject(invalid);
    }
    await api.delete(Kinds.node, { name: 'plain' });
  });

  it('fills in the requests and priority of a pod', async () => {
    const containers = [{ name: 'app', image: 'app', resources: { limits: { cpu: '200' } } }];
    const pod = await api.create(
      Kinds.pod,
      barePod('limits', { containers, priorityClassName: 'system-node-critical' }),
    );
    expect(pod.spec).toMatchObject({
      priority: 2_000_001_000,
      containers: [{ resources: { requests: { cpu: '200' } } }],
    });
    const unknownClass = api.create(Kinds.pod, barePod('no-class', { containers, priorityClassName: 'missing' }));
    await expect(unknownClass).rejects.toMatchObject({ code: 'KubernetesForbidden' });
    await api.delete(Kinds.pod, inDefault('limits'));
    expect(await api.get(Kinds.pod, inDefault('limits'))).toBeUndefined();
  });

  it('records an event about a cluster-wide object once', async () => {
    const log = { warn: (fields: unknown) => expect.fail(JSON.stringify(fields)) };
    const record = createEventRecorder({ kubernetes: api, clock: systemClock, random: seededRandom(1), log });
    const event = {
      about: { kind: Kinds.nodePool, name: 'pool' },
      type: 'Warning',
      reason: 'Full',
      message: 'Why',
    } as const;
    await record(event);
    await record(event);
    expect(await listAll(api, Kinds.event, { fieldSelector: 'involvedObject.name=pool' })).toMatchObject([
      { message: 'Why' },
    ]);
  });
}

function workloadsContract(connect: () => Kubernetes) {
  let api: Kubernetes;
  let nodes: StandInNodes;
  let staleEviction: Promise<string>;
  beforeAll(async () => {
    api = connect();
    nodes = new StandInNodes({ kubernetes: api, clock: systemClock, podStopMs: 200 });
    // The real server tries this for ten seconds before it answers, so it runs beside the other tests.
    await api.create(Kinds.pod, barePod('namesake', on('nowhere')));
    staleEviction = api.evict({ ...inDefault('namesake'), uid: 'other' }).catch(String);
  });
  afterAll(() => nodes.close());
  const podsOf = async (app: string) => (await listAll(api, Kinds.pod, { labelSelector: `app=${app}` })) as Pod[];
  const getPod = async (name: string) => (await api.get(Kinds.pod, inDefault(name))) as Pod;
  const getNode = async (name: string) => (await api.get(Kinds.node, { name })) as Node;
  const taintsOf = async (name: string) => (await getNode(name)).spec.taints?.map(({ key }) => key) ?? [];
  const isRefused = (pod: Pod) => conditionOf(pod, 'PodScheduled')?.reason === 'Unschedulable';
  const evict = ({ metadata: { name, uid = '' } }: Pod) => api.evict({ ...inDefault(name), uid });
  const on = (pool: string, cpu = '100m') => podSpec(cpu, { nodeSelector: { pool } });

  it('marks pods unschedulable, runs them once a node joins, and evicts within their budget', async () => {
    await api.create(Kinds.deployment, workload('Deployment', 'web', on('web', '1500m'), { replicas: 2 }));
    await eventually(async () => (await podsOf('web')).filter(isRefused).length === 2);
    await nodes.start(openNode('web', { labels: { pool: 'web' }, address: '10.0.0.4', maxDataDisks: 4 }));
    await api.create(Kinds.podDisruptionBudget, budget('web', 'web', { maxUnavailable: 1 }));
    await eventually(async () => {
      const status = { expectedPods: 2, currentHealthy: 2, desiredHealthy: 1, disruptionsAllowed: 1 };
      expect(await api.get(Kinds.podDisruptionBudget, inDefault('web'))).toMatchObject({ status });
    });
    await api.patch(Kinds.node, { name: 'web' }, { spec: { unschedulable: true } });
    const [first, second] = (await podsOf('web')) as [Pod, Pod];
    expect(await evict(first)).toBe('evicted');
    expect(await evict(second)).toBe('blocked');
    await eventually(async () => !(await getPod(first.metadata.name)));
    expect(await evict(first)).toBe('gone');
    const replacement = await eventually(async () => (await podsOf('web')).find(isRefused) ?? false);
    expect(await evict(replacement)).toBe('evicted');
    await api.create(Kinds.podDisruptionBudget, budget('again', 'web', { minAvailable: 0 }));
    expect(await evict(second)).toBe('blocked');
  });

  it('binds a pod once, and never a namesake or a pod behind a scheduling gate', async () => {
    const create = async (name: string, rest = {}) => {
      const { metadata } = await api.create(Kinds.pod, barePod(name, { ...on('nowhere', '1m'), ...rest }));
      return { ...inDefault(name), uid: metadata.uid };
    };
    const [plain, held] = [await create('to-bind'), await create('held', { schedulingGates: [{ name: 'later' }] })];
    expect(await api.bind({ ...plain, uid: 'other' }, 'first')).toBe('taken');
    expect(await api.bind({ ...plain, name: 'absent' }, 'first')).toBe('taken');
    expect(await api.bind(held, 'first')).toBe('taken');
    expect([await api.bind(plain, 'first'), await api.bind(plain, 'second')]).toEqual(['bound', 'taken']);
    expect((await getPod('to-bind')).spec.nodeName).toBe('first');
  });

  it('holds room for a nominated pod, and erases a nomination that fails', async () => {
    const taints = [{ key: 'gate', effect: 'NoSchedule' as const }];
    await nodes.start(openNode('gated', { labels: { pool: 'gated' }, taints }));
    await eventually(async () => expect(await taintsOf('gated')).toEqual(['gate']));
    const pods = { early: '2', late: '3', stray: '3500m' };
    for (const [name, cpu] of Object.entries(pods)) await api.create(Kinds.pod, barePod(name, on('gated', cpu)));
    for (const name of Object.keys(pods)) await eventually(async () => isRefused(await getPod(name)));
    await systemClock.sleep(1200);
    await api.patch(Kinds.pod, inDefault('late'), { status: { nominatedNodeName: 'gated' } }, 'status');
    await api.patch(Kinds.pod, inDefault('stray'), { status: { nominatedNodeName: 'web' } }, 'status');
    await systemClock.sleep(300);
    await api.patch(Kinds.node, { name: 'gated' }, { spec: { taints: [] } });
    await eventually(async () => isHealthy(await getPod('late')), { timeoutMs: 20_000 });
    await eventually(async () => !(await getPod('stray')).status?.nominatedNodeName, { timeoutMs: 20_000 });
    expect((await getPod('early')).spec.nodeName).toBeUndefined();
  });

  it('keeps a node NotReady and tainted until its CNI runs there', async () => {
    const taints = [{ key: 'cni', effect: 'NoSchedule' as const }];
    const startup = { cni: 'default/cni', startupTaints: [{ key: 'cni', daemonSet: 'cni' }] };
    await nodes.start(openNode('net', { labels: { pool: 'net' }, taints, ...startup }));
    await eventually(async () => (await getNode('net')).spec.providerID === 'test:///net');
    expect(conditionOf(await getNode('net'), 'Ready')?.status).toBe('False');
    const spec = { ...on('net'), tolerations: [{ operator: 'Exists' }] };
    await api.create(Kinds.daemonSet, workload('DaemonSet', 'cni', spec));
    await eventually(async () => expect(await taintsOf('net')).not.toContain('cni'));
    await nodes.setCondition('net', { type: 'PreemptionScheduled', status: 'True' });
    const { conditions } = (await getNode('net')).status ?? {};
    expect(conditions?.filter(({ status }) => status === 'True').map(({ type }) => type)).toEqual([
      'Ready',
      'PreemptionScheduled',
    ]);
  });

  it('does not evict a new pod that has the name of an old one', async () => {
    expect(await staleEviction).toBe('gone');
    expect(await getPod('namesake')).toBeDefined();
  });

  it('removes its own nodes on close, finalizers or not, and leaves a real one', async () => {
    await api.create(Kinds.node, { metadata: { name: 'real' } });
    await nodes.start(openNode('real'));
    await retryOnConflict(() =>
      api.patch(Kinds.node, { name: 'net' }, { metadata: { finalizers: ['example.com/a'] } }),
    );
    await nodes.close();
    const left = (await listAll(api, Kinds.node)) as Node[];
    expect(left.map(({ metadata }) => [metadata.name, metadata.labels?.[STAND_IN_LABEL]])).toEqual([
      ['real', undefined],
    ]);
  });
}

describe('the in-memory cluster', () => {
  const { api } = new MemoryCluster({ clock: systemClock, random: seededRandom(1) });
  objectsContract(() => api);
  workloadsContract(() => api);
});

describe.runIf(toolsOrSkip('control-plane'))('a real control plane', () => {
  let plane: ControlPlane;
  beforeAll(async () => {
    plane = await startControlPlane();
  });
  afterAll(() => plane?.stop());
  objectsContract(() => plane.admin);
  workloadsContract(() => plane.admin);

  it('accepts the Lease of a stand-in node', async () => {
    const nodes = new StandInNodes({ kubernetes: plane.admin, clock: systemClock });
    await nodes.start(openNode('leased'));
    const lease = () => plane.admin.get(Kinds.lease, { name: 'leased', namespace: 'kube-node-lease' });
    await eventually(async () => expect(await lease()).toMatchObject({ spec: { holderIdentity: 'leased' } }));
    await nodes.close();
  });

  it('names the verb and resource that an account may not use', async () => {
    await plane.apply([{ apiVersion: 'v1', kind: 'ServiceAccount', metadata: inDefault('nobody') }]);
    const refused = listAll(await plane.asServiceAccount('default', 'nobody'), Kinds.pod);
    await expect(refused).rejects.toMatchObject({
      code: 'KubernetesForbidden',
      message: expect.stringContaining('list pods'),
    });
  });

  it('reports a watch from before its history as expired', async () => {
    const events = [];
    for await (const event of plane.admin.watch(widget, '2', AbortSignal.timeout(20_000))) events.push(event);
    expect(events).toEqual([{ type: 'EXPIRED' }]);
  });

  it('connects through a kubeconfig, with a certificate or an exec plugin', async () => {
    expect(await connectKubeconfig(plane.kubeconfig).get(Kinds.namespace, { name: 'default' })).toBeDefined();
    const token = (await plane.kubectl(['create', 'token', 'default'])).trim();
    const config = JSON.parse(await plane.kubectl(['config', 'view', '--raw', '-o', 'json']));
    config.users[0].user = { exec: { command: 'echo', args: [JSON.stringify({ status: { token } })] } };
    writeFileSync(`${plane.kubeconfig}.exec`, JSON.stringify(config));
    await expect(listAll(connectKubeconfig(`${plane.kubeconfig}.exec`), Kinds.pod)).rejects.toThrow(
      'serviceaccount:default:default',
    );
  });
});
