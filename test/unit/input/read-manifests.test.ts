import { describe, expect, it } from 'vitest';
import { stringify } from 'yaml';
import { readManifests } from '../../../cli/input/read-manifests.ts';
import {
  deployment,
  fileOf,
  folderOf,
  node,
  nodeClass,
  nodePool,
  ownedBy,
  pod,
  podSpec,
  problemsOf,
  replica,
  stdinOf,
  workload,
} from './harness.ts';

const read = (content) => readManifests(['-'], { stdin: stdinOf(content) });
const countsOf = ({ workloads }) => Object.fromEntries(workloads.map(({ name, count }) => [name, count]));
const namesOf = ({ objects }, kind) =>
  objects.filter((object) => object.kind === kind).map(({ metadata }) => metadata.name);
const object = (apiVersion, kind, name, fields) => ({ apiVersion, kind, metadata: { name }, ...fields });
const cronJob = (name, spec) =>
  object('batch/v1', 'CronJob', name, { spec: { jobTemplate: workload('Job', name, { parallelism: 2 }), ...spec } });

describe('workloads', () => {
  it('counts the pods of every kind', async () => {
    const manifests = await read([
      deployment('unset', undefined),
      deployment('none', 0),
      deployment('scaled', undefined),
      object('autoscaling/v2', 'HorizontalPodAutoscaler', 'h', {
        spec: { scaleTargetRef: { kind: 'Deployment', name: 'scaled' }, minReplicas: 7 },
      }),
      workload('ReplicaSet', 'set', { replicas: 2 }),
      workload('ReplicationController', 'controller', { replicas: 3 }),
      workload('StatefulSet', 'stateful', { replicas: '4' }),
      workload('Job', 'job', { parallelism: 9, completions: 5 }),
      workload('Job', 'suspended', { suspend: 'yes' }),
      { ...workload('Job', 'done'), status: { conditions: [{ type: 'Complete', status: 'True' }] } },
      cronJob('cron'),
      ownedBy(workload('Job', 'cron-2901', { parallelism: 2 }), 'CronJob', 'cron'),
      cronJob('paused', { suspend: true }),
    ]);
    expect(countsOf(manifests)).toEqual({
      unset: 1,
      none: 0,
      scaled: 7,
      set: 2,
      controller: 3,
      stateful: 4,
      job: 5,
      suspended: 0,
      done: 0,
      cron: 2,
      paused: 0,
    });
  });

  it('still counts a Job that runs on after its CronJob was suspended', async () => {
    const running = ownedBy(workload('Job', 'cron-2901', { parallelism: 3 }), 'CronJob', 'cron');
    expect(countsOf(await read([cronJob('cron', { suspend: true }), running]))).toEqual({ cron: 3 });
  });

  const replicaSet = ownedBy(workload('ReplicaSet', 'web-abc', { replicas: 3 }), 'Deployment', 'web');
  const pods = [replica('web', 1, 'a'), replica('web', 2, 'a'), replica('web', 3, undefined)];

  it.each([
    ['with its ReplicaSet', [replicaSet]],
    ['without its ReplicaSet', []],
  ])('counts a Deployment and its Pods once, %s', async (_, sets) => {
    const manifests = await read([...pods, ...sets, deployment('web', 3)]);
    expect(countsOf(manifests)).toEqual({ web: 3 });
    expect([...namesOf(manifests, 'Pod'), ...namesOf(manifests, 'ReplicaSet')]).toEqual([]);
    expect(manifests.notices).toContain('The input lacks the Nodes of 2 pods, so they are planned anew.');
  });

  it("takes pods that run on the input's Nodes off their workload", async () => {
    const manifests = await read([node('a', 4), ...pods, replicaSet, deployment('web', 3)]);
    expect(countsOf(manifests)).toEqual({ web: 1 });
    expect(manifests.objects.find(({ kind }) => kind === 'Deployment').spec.replicas).toBe(1);
    expect(namesOf(manifests, 'Pod')).toEqual(['web-abc-1', 'web-abc-2']);
  });

  it('unbinds a pod whose Node is absent, and drops finished pods and daemon pods', async () => {
    const bound = podSpec(undefined, { nodeName: 'gone' });
    const manifests = await read([
      pod('bare', bound),
      pod('done', bound, 'Succeeded'),
      ownedBy(pod('agent-x', bound), 'DaemonSet', 'agent'),
    ]);
    expect(manifests.objects.filter(({ kind }) => kind === 'Pod')).toEqual([
      {
        apiVersion: 'v1',
        kind: 'Pod',
        metadata: expect.objectContaining({ name: 'bare', namespace: 'default' }),
        spec: podSpec(),
      },
    ]);
    expect(manifests.notices.join()).toContain('1 DaemonSet that it lacks');
  });

  it('applies priority, runtime overhead and default requests as admission does', async () => {
    const containers = [{ name: 'bare' }, { name: 'limited', resources: { limits: { cpu: 2 } } }];
    const { workloads, notices } = await read([
      deployment('named', 1, { containers, priorityClassName: 'high', runtimeClassName: 'kata' }),
      { ...deployment('elsewhere', 1, { containers }), metadata: { name: 'elsewhere', namespace: 'other' } },
      deployment('orphan', 1, { containers, priorityClassName: 'absent' }),
      object('scheduling.k8s.io/v1', 'PriorityClass', 'high', { value: 1000 }),
      object('scheduling.k8s.io/v1', 'PriorityClass', 'usual', { value: 5, globalDefault: true }),
      object('node.k8s.io/v1', 'RuntimeClass', 'kata', {
        overhead: { podFixed: { cpu: '250m' } },
        scheduling: { nodeSelector: { kata: 'true' } },
      }),
      object('v1', 'LimitRange', 'defaults', {
        spec: { limits: [{ type: 'Container', default: { cpu: 1, memory: '1Gi' }, defaultRequest: { cpu: '100m' } }] },
      }),
    ]);
    const [named, elsewhere] = workloads.map(({ template }) => template.spec);
    expect(named).toMatchObject({ priority: 1000, overhead: { cpu: '250m' }, nodeSelector: { kata: 'true' } });
    expect(named.containers.map(({ resources }) => resources.requests)).toEqual([
      { cpu: '100m', memory: '1Gi' },
      { cpu: 2, memory: '1Gi' },
    ]);
    expect(elsewhere).toEqual({ containers, priority: 5 });
    expect(notices.join()).toContain('PriorityClass absent');
  });

  it('points out a misspelt field that would have changed the plan', async () => {
    const containers = [
      {
        name: 'app',
        env: [{ valueFrom: { resourceFieldRef: { resource: 'a' } } }],
        resources: { request: { cpu: 1 } },
      },
    ];
    const { notices } = await read([
      workload('Deployment', 'web', { replica: 3 }, { containers }),
      nodePool(),
      nodeClass(),
    ]);
    expect(notices).toEqual([
      expect.stringMatching(
        /^stdin:1: Deployment default\/web: .*containers\[0\].resources.request: .*Did you mean "requests"/,
      ),
      expect.stringMatching(/spec.replica: unknown field, which is ignored. Did you mean "replicas"/),
    ]);
  });

  it('refuses more pods than the limit, in one workload or in all', async () => {
    expect(await problemsOf(read([deployment('a', 2e9)]))).toEqual([
      'stdin:1: Deployment default/a: spec.replicas: is more than the limit of 1000000 pods',
    ]);
    expect((await problemsOf(read([deployment('a', 6e5), deployment('b', 6e5)])))[0]).toContain('1,200,000 pods');
  });
});

describe('objects', () => {
  it('reads typed lists, whose items have no kind', async () => {
    const { apiVersion, kind, ...item } = deployment('web', 2);
    expect(countsOf(await read({ apiVersion, kind: `${kind}List`, items: [item] }))).toEqual({ web: 2 });
  });

  it("skips other kinds, other products' kinds of the same name, Helm's tests and other files in a folder", async () => {
    const hook = { ...pod('probe'), metadata: { name: 'probe', annotations: { 'helm.sh/hook': 'test' } } };
    const others = [object('v1', 'Secret', 'web'), object('batch.volcano.sh/v1alpha1', 'Job', 'x'), hook];
    const manifests = await readManifests([
      folderOf({
        'all.json': [deployment('web', 1), ...others],
        'values.yaml': 'replicas: 3',
        'Chart.yaml': 'apiVersion: v2',
      }),
    ]);
    expect(manifests.objects.map(({ kind }) => kind)).toEqual(['NodePool', 'AKSNodeClass', 'Deployment']);
    expect(manifests.notices[0]).toBe('Skipped what does not bear on nodes: Secret (1), Helm hook (1).');
    expect(manifests.notices[1]).toBe('Joiner does not read Job (1). Any effect on pods is left out.');
    expect(manifests.notices[2]).toMatch(/Chart.yaml, .*values.yaml/);
  });

  it('lets the later of two objects win, and says so only when they differ', async () => {
    const first = fileOf('first.json', [deployment('web', 2), deployment('api', 1)]);
    const manifests = await readManifests([first, fileOf('second.json', [deployment('web', 5), deployment('api', 1)])]);
    expect(countsOf(manifests)).toEqual({ web: 5, api: 1 });
    expect(manifests.notices.filter((notice) => notice.includes('twice'))).toEqual([
      expect.stringMatching(/^Deployment default\/web .* the later one, at .*second.json:2, replaces .*first.json:2/),
    ]);
  });

  it('keeps apart objects that only have a generateName', async () => {
    const job = { ...workload('Job', 'x'), metadata: { generateName: 'run-' } };
    expect(countsOf(await read([job, job]))).toEqual({ 'run-1': 1, 'run-2': 1 });
  });

  it('assumes a pool when there is none, on the class that is given', async () => {
    const { pools, classes, notices } = await read([nodeClass('mine')]);
    expect(pools.map((pool) => pool.spec.template.spec.nodeClassRef.name)).toEqual(['mine']);
    expect(classes).toHaveLength(1);
    expect(notices[0]).toMatch(/^There is no NodePool.*AKSNodeClass mine/);
  });

  it('names a class that a pool lacks', async () => {
    expect(await problemsOf(read([nodePool({}, [], 'defualt'), nodeClass()]))).toEqual([
      'stdin:1: NodePool general: spec.template.spec.nodeClassRef: there is no AKSNodeClass named "defualt". Did you mean "default"?',
    ]);
  });

  it.each([
    ['bad.yaml', (objects) => objects.map((one) => stringify(one)).join('---\n')],
    ['bad.json', (objects) => JSON.stringify({ kind: 'List', items: objects }, undefined, 2)],
  ])('reports every problem of %s at once, with its line and field', async (name, write) => {
    const text = write([
      nodePool({ disruption: { consolidateAftr: '1m' } }, [{ key: 'a', operator: 'Exist' }]),
      nodeClass('default', { kubelet: { cpuCfsQuota: true } }),
      { ...nodeClass('other'), spec: undefined, sepc: {} },
      deployment('web', 1, podSpec({ memory: '1GB' })),
      { ...deployment('old', 1), apiVersion: 'extensions/v1beta1' },
      { ...nodePool(), kind: 'Nodepool' },
    ]);
    const at = (word) => `${name}:${text.split('\n').findIndex((line) => line.includes(word)) + 1}`;
    expect(await problemsOf(readManifests([fileOf(name, text), 'absent.yaml']))).toEqual([
      `${at('Exist')}: NodePool general: spec.template.spec.requirements[0].operator: must be one of In, NotIn, Exists, DoesNotExist, Gt, Lt, Gte, Lte, not "Exist". Did you mean "Exists"?`,
      `${at('Aftr')}: NodePool general: spec.disruption.consolidateAftr: unknown field. Did you mean "consolidateAfter"?`,
      `${at('Cfs')}: AKSNodeClass default: spec.kubelet.cpuCfsQuota: unknown field. Did you mean "cpuCFSQuota"?`,
      `${at('sepc')}: AKSNodeClass other: sepc: unknown field. Did you mean "spec"?`,
      expect.stringContaining(
        `${at('1GB')}: Deployment default/web: spec.template.spec.containers[0].resources.requests.memory: "1GB" is not a quantity`,
      ),
      `${at('extensions')}: Deployment default/old: apiVersion: must be apps/v1, not extensions/v1beta1`,
      `${at('Nodepool')}: kind: there is no kind Nodepool. Did you mean "NodePool"?`,
      'absent.yaml: no such file or folder',
    ]);
  });

  it.each([
    ['', 'stdin: holds no Kubernetes object'],
    ['replicas: 3', 'stdin:1: not a Kubernetes object, which has apiVersion and kind'],
    ['apiVersion: v1\nkind: "List "\nitems: []', 'stdin:2: kind: must be one word, such as Deployment'],
    ['kind: Pod', 'stdin:1: apiVersion: is required'],
  ])('refuses %j', async (text, problem) => {
    expect(await problemsOf(read(text))).toEqual([problem]);
  });
});
