import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { podSchema } from '../../../shared/api/core/pod.ts';
import { schedulingKey } from '../../../shared/domain/view/shape-of.ts';
import { boundPod, container, node, object, ownedBy, pendingShapes, pod, viewOf } from './objects.ts';

const shapeOf = (spec, more = {}) => Object.values(viewOf(pod('a', { spec, ...more })).shapes)[0];
const cpu = (amount, more = {}) => container({ cpu: amount }, more);
const sidecar = (amount) => cpu(amount, { restartPolicy: 'Always' });
const POD_NAME = 'statefulset.kubernetes.io/pod-name';
const member = (index, spec = {}) =>
  pod(`db-${index}`, {
    metadata: { ...ownedBy('StatefulSet', 'db'), labels: { app: 'db', [POD_NAME]: `db-${index}` } },
    spec,
  });
const required = (terms) => ({ requiredDuringSchedulingIgnoredDuringExecution: terms });

describe('effective requests', () => {
  it.each([
    ['adds containers', { containers: [cpu('1'), cpu(0.25)] }, 1250],
    ['takes a larger init container', { containers: [cpu(1)], initContainers: [cpu(3), cpu(2)] }, 3000],
    ['adds sidecars to containers', { containers: [cpu(1)], initContainers: [sidecar(2)] }, 3000],
    ['adds only earlier sidecars to an init container', { initContainers: [sidecar(1), cpu(4), sidecar(2)] }, 5000],
    ['adds overhead', { overhead: { cpu: '100m' } }, 600],
    ['takes a limit where there is no request', { containers: [{ resources: { limits: { cpu: 2 } } }] }, 2000],
    [
      'prefers a request to a limit',
      { containers: [{ resources: { limits: { cpu: 2 }, requests: { cpu: 1 } } }] },
      1000,
    ],
    ['lets pod-level requests replace the sum', { resources: { requests: { cpu: 3 } }, overhead: { cpu: 1 } }, 4000],
    ['takes a pod-level limit when nothing requests', { containers: [{}], resources: { limits: { cpu: 3 } } }, 3000],
    ['keeps the sum under a pod-level limit', { resources: { limits: { cpu: 3 } } }, 500],
  ])('%s', (_, spec, millicores) => {
    expect(shapeOf(spec).requests).toEqual({ cpu: millicores, pods: 1 });
  });

  it('holds the larger size during a resize, and the old one when the resize is refused', () => {
    const was = (amount) => ({ containerStatuses: [{ name: 'app', resources: { requests: { cpu: amount } } }] });
    const infeasible = { conditions: [{ type: 'PodResizePending', status: 'True', reason: 'Infeasible' }] };
    expect(shapeOf({}, { status: was('2') }).requests.cpu).toBe(2000);
    expect(shapeOf({}, { status: was('100m') }).requests.cpu).toBe(500);
    expect(shapeOf({}, { status: { ...was('100m'), ...infeasible } }).requests.cpu).toBe(100);
  });
});

describe('shapes', () => {
  it('names the Deployment, not its ReplicaSet', () => {
    expect(shapeOf({})).toMatchObject({ workload: 'default/web', role: 'workload' });
  });

  it('gives a running pod the shape that it had while pending', () => {
    const running = boundPod('b', 'n1', {
      metadata: { labels: { ...pod('b').metadata.labels, 'topology.kubernetes.io/zone': 'westeurope-1' } },
      spec: { volumes: [{ name: 'kube-api-access-x7', projected: { sources: [] } }] },
      status: { containerStatuses: [{ name: 'app', resources: { requests: { cpu: '500m' } }, containerID: 'x' }] },
    });
    const view = viewOf(node('n1'), pod('a'), running);
    expect(Object.keys(view.nodes[0].pods)).toEqual(Object.keys(view.pending));
  });

  it('keeps no environment, command or foreign annotation', () => {
    const leaky = pod('a', {
      metadata: { annotations: { note: 'hunter2' } },
      spec: { containers: [cpu(1, { env: [{ name: 'KEY', value: 'hunter2' }], command: ['hunter2'] })] },
    });
    const daemonSet = object('DaemonSet', 'agent', { spec: { template: leaky } });
    const view = viewOf(leaky, daemonSet);
    expect([view.daemonSets.length, pendingShapes(view).length]).toEqual([1, 1]);
    expect(JSON.stringify([view, podSchema.parse(leaky)])).not.toContain('hunter2');
  });

  it('reads nulls as absent', () => {
    const resources = { requests: { cpu: 0.5, memory: null }, limits: null };
    const spec = {
      containers: [{ name: 'app', resources, ports: null }],
      affinity: null,
      tolerations: null,
      volumes: null,
    };
    expect(shapeOf(spec)).toEqual(shapeOf({}));
  });

  it('asks for quotes around a label that is a number', () => {
    expect(viewOf(pod('a', { spec: { nodeSelector: { version: 1.1 } } })).skipped[0].problem).toBe(
      'spec.nodeSelector.version: 1.1 must be text: put it in quotes',
    );
  });

  it('folds matchLabelKeys in once, whether or not the API server already has', () => {
    const own = { key: 'pod-template-hash', operator: 'In', values: ['5d9c'] };
    const spread = (labelSelector) => ({
      topologySpreadConstraints: [
        {
          topologyKey: 'zone',
          maxSkew: 1,
          whenUnsatisfiable: 'DoNotSchedule',
          labelSelector,
          matchLabelKeys: ['pod-template-hash', 'constructor'],
        },
      ],
    });
    expect(shapeOf(spread({})).spread[0].selector).toEqual([own]);
    expect(shapeOf(spread({ matchExpressions: [own] }))).toEqual(shapeOf(spread({})));
  });

  it("gives an affinity term the pod's own namespace only when it names no other", () => {
    const term = { topologyKey: 'zone', labelSelector: {}, mismatchLabelKeys: ['app'] };
    const { antiAffinity } = shapeOf({
      affinity: { podAntiAffinity: required([term, { ...term, namespaceSelector: {} }]) },
    });
    expect(antiAffinity.map(({ namespaces }) => namespaces)).toEqual([['default'], []]);
    expect(antiAffinity[0].selector).toEqual([{ key: 'app', operator: 'NotIn', values: ['web'] }]);
  });

  it('counts container ports as host ports on the host network only', () => {
    const containers = [cpu(1, { ports: [{ containerPort: 53, protocol: 'UDP' }] })];
    expect(shapeOf({ containers }).hostPorts).toBeUndefined();
    expect(shapeOf({ containers, hostNetwork: true }).hostPorts).toEqual([
      { ip: '0.0.0.0', protocol: 'UDP', port: 53 },
    ]);
  });

  it.each([
    [{ schedulingGates: [{ name: 'example.com/quota' }] }, 'scheduling gate example.com/quota'],
    [{ resourceClaims: [{ name: 'gpu' }] }, 'its resource claim gpu'],
    [{ affinity: { nodeAffinity: required({ nodeSelectorTerms: [{}] }) } }, 'empty terms'],
    [
      {
        affinity: {
          nodeAffinity: required({
            nodeSelectorTerms: [{ matchFields: [{ key: 'metadata.name', operator: 'In', values: ['n1'] }] }],
          }),
        },
      },
      'matchFields',
    ],
  ])('blocks %j', (spec, cause) => {
    expect(shapeOf(spec).blocked).toContain(cause);
  });

  it('keeps a per-pod label only on the pod that a selector singles out', () => {
    const members = [0, 1, 2].map((index) => member(index));
    expect(pendingShapes(viewOf(...members)).map(({ labels }) => labels)).toEqual([{ app: 'db' }]);
    const budget = object('PodDisruptionBudget', 'primary', {
      spec: { selector: { matchLabels: { [POD_NAME]: 'db-0' } } },
    });
    const view = viewOf(...members, budget);
    expect(pendingShapes(view).map(({ id, labels }) => [labels[POD_NAME], view.pending[id].count])).toEqual([
      [undefined, 2],
      ['db-0', 1],
    ]);
  });

  it('gives a pod and its shape one scheduling key', () => {
    const term = (key) => ({
      topologyKey: 'zone',
      labelSelector: { matchLabels: { app: 'db' } },
      matchLabelKeys: [key],
    });
    const specs = fc.record(
      {
        containers: fc.nat(9).map((amount) => [cpu(amount)]),
        initContainers: fc.nat(9).map((amount) => [sidecar(amount)]),
        overhead: fc.constant({ memory: '1Mi' }),
        resources: fc.constant({ requests: { memory: '1Gi' } }),
        priority: fc.integer(),
        priorityClassName: fc.constant('batch'),
        nodeSelector: fc.dictionary(fc.constantFrom('a', 'constructor'), fc.string()),
        tolerations: fc.constant([{ key: 'a', operator: 'Exists', tolerationSeconds: 300 }]),
        affinity: fc.constantFrom('app', POD_NAME).map((key) => ({ podAffinity: required([term(key)]) })),
        topologySpreadConstraints: fc.constant([
          { ...term(POD_NAME), maxSkew: 1, whenUnsatisfiable: 'ScheduleAnyway' },
        ]),
        volumes: fc.constantFrom(
          [{ name: 'a', azureDisk: {} }],
          [{ name: 'a', persistentVolumeClaim: { claimName: 'x' } }],
        ),
      },
      { requiredKeys: [] },
    );
    const property = fc.property(specs, (spec) => {
      const [shape] = pendingShapes(viewOf(member(0, spec)));
      expect(schedulingKey(podSchema.parse(member(0, spec)))).toBe(schedulingKey(shape));
      expect(schedulingKey(podSchema.parse(member(0, { ...spec, containers: [cpu(11)] })))).not.toBe(
        schedulingKey(shape),
      );
    });
    fc.assert(property, { seed: 1 });
  });

  it('reports any damaged field, and never throws', () => {
    const fields = fc.constantFrom(
      ...['labels', 'annotations', 'ownerReferences', 'creationTimestamp'].map((field) => ['metadata', field]),
      ...['containers', 'initContainers', 'affinity', 'volumes', 'overhead', 'nodeName'].map((field) => [
        'spec',
        field,
      ]),
      ...['conditions', 'containerStatuses'].map((field) => ['status', field]),
    );
    const property = fc.property(fields, fc.jsonValue({ maxDepth: 2 }), ([part, field], value) => {
      const view = viewOf(pod('a', { [part]: { [field]: value } }));
      expect(view.skipped.length + Object.keys(view.shapes).length).toBe(1);
    });
    fc.assert(property, { seed: 1, numRuns: 400 });
  });
});
