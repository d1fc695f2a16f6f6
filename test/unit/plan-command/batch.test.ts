import { fileURLToPath } from 'node:url';
import { describe, expect, it } from 'vitest';
import { register as local } from '../../../cli/local/command.ts';
import { buffer, gang, podTemplate, request } from '../../support/batch-objects.ts';
import { nodeClass, pool } from '../../support/claim-world.ts';
import { gpuPool } from '../../support/devices.ts';
import { joiner } from '../input/harness.ts';

const example = (path) => ['-f', fileURLToPath(new URL(`../../../examples/${path}.yaml`, import.meta.url))];
const planOf = (items) =>
  joiner(['plan', '-f', '-', '-o', 'json'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));

describe('joiner plan', () => {
  it.each([false, true])(
    'puts a gang in one zone, and buys no part of one that would pass a limit (Volcano: %s)',
    async (volcano) => {
      const whole = (await planOf([nodeClass(), pool(), ...gang('train', 4, { volcano })])).json();
      expect(whole.nodes.map(({ zone }) => zone)).toEqual(Array(4).fill(whole.nodes[0].zone));

      const { code, json } = await planOf([
        nodeClass(),
        pool({ limits: { cpu: 8 } }),
        ...gang('train', 4, { volcano }),
      ]);
      expect([code, json().nodes, json().firstFitCostPerHour]).toEqual([3, [], 0]);
      expect(json().unschedulable[0]).toMatchObject({
        count: 4,
        reason: expect.stringContaining('room for only 2 of the 4'),
      });
    },
  );

  it('buys no part of a Job that Kueue admits', async () => {
    const [, job] = gang('train', 4);
    job.metadata.labels = { 'kueue.x-k8s.io/queue-name': 'training' };
    job.spec.suspend = true;
    job.spec.template.metadata = {};
    const whole = (await planOf([nodeClass(), pool(), job])).json();
    expect(whole.nodes.map(({ zone }) => zone)).toEqual(Array(4).fill(whole.nodes[0].zone));
    expect((await planOf([nodeClass(), pool({ limits: { cpu: 8 } }), job])).json()).toMatchObject({
      nodes: [],
      unschedulable: [{ count: 4, reason: expect.stringContaining('room for only 2 of the 4') }],
    });
  });

  it.each([
    ['lack pods', 'default', (name) => gang(name, 2, { pods: 1 })],
    ['fit nowhere', 'default', (name) => [request(name, 1), podTemplate(name, '9999')]],
    ['fit nowhere, in another namespace', 'z', (name) => [request(name, 1), podTemplate(name, '9999')]],
  ])('serves a request behind a hundred gangs that %s', async (_title, namespace, gangOf) => {
    const hopeless = Array.from({ length: 100 }, (_, at) => gangOf(`a${at}`));
    const own = [podTemplate('job', '3'), request('job', 1)].map((it) => ({
      ...it,
      metadata: { name: 'job', namespace },
    }));
    const { json } = await planOf([nodeClass(), pool(), ...hopeless.flat(), ...own]);
    expect(json().nodes.map(({ pods }) => pods[0].workload)).toEqual([`ProvisioningRequest ${namespace}/job`]);
  });

  it('gives a request its nodes before a buffer', async () => {
    const spare = buffer({ podTemplateRef: { name: 'job' }, replicas: 2 });
    const { json } = await planOf([
      nodeClass(),
      pool({ limits: { cpu: 12 } }),
      podTemplate('job', '3'),
      request('job', 2),
      spare,
    ]);
    const [ofRequest, ofBuffer] = ['ProvisioningRequest default/job', 'CapacityBuffer default/spare'];
    expect(json().nodes.map(({ pods }) => pods[0].workload)).toEqual([ofRequest, ofRequest, ofBuffer]);
    expect(json().unschedulable).toMatchObject([{ workload: ofBuffer, count: 1 }]);
  });

  it.each([
    [{ replicas: 2, percentage: 25 }, 3],
    [{ replicas: 5, percentage: 25 }, 5],
    [{ replicas: 5, limits: { cpu: 2, memory: '100Gi' } }, 4],
    [{ limits: { memory: '6Gi' } }, 6],
  ])('counts a buffer of %j on ten replicas as %i pods', async (spec, pods) => {
    const { template } = podTemplate('', '500m');
    const web = {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { name: 'web' },
      spec: { replicas: 10, template },
    };
    const { json } = await planOf([web, buffer({ scalableRef: { kind: 'Deployment', name: 'web' }, ...spec })]);
    expect(json().pods.onNewNodes).toBe(10 + pods);
  });

  it.each([request('job', 2), buffer({ podTemplateRef: { name: 'job' }, replicas: 2 })])(
    'buys tainted GPU nodes for a $kind whose pods AKS will let tolerate them',
    async (asker) => {
      const [gpuClass, tainted] = gpuPool();
      tainted.spec.template.spec.taints = [{ key: 'nvidia.com/gpu', effect: 'NoSchedule' }];
      const containers = [{ name: 'main', image: 'pause', resources: { limits: { 'nvidia.com/gpu': 1 } } }];
      const { json } = await planOf([gpuClass, tainted, podTemplate('job', '', { containers }), asker]);
      expect(json().pods).toMatchObject({ onNewNodes: 2, unschedulable: 0 });
    },
  );

  it('plans buffers of two million pods only as far as a limit', async () => {
    const huge = Array.from({ length: 20 }, (_, at) =>
      buffer({ podTemplateRef: { name: 'job' }, replicas: 100_000 }, `b${at}`),
    );
    const { json } = await planOf([nodeClass(), pool({ limits: { cpu: 1000 } }), podTemplate('job', '3'), ...huge]);
    expect(json().nodes).toHaveLength(250);
  });

  it('names a buffer that it cannot resolve', async () => {
    const { stderr } = await planOf([buffer({ podTemplateRef: { name: 'absent' }, replicas: 1 })]);
    expect(stderr).toContain('CapacityBuffer default/spare gets no nodes: there is no PodTemplate default/absent.');
  });
});

it('runs the examples of a buffer and a Kueue job', async () => {
  const files = ['quickstart/pool', 'aks/gpu', 'batch/buffer', 'batch/kueue-job'].flatMap(example);
  const { code, stderr, json } = await joiner(['local', ...files, '-o', 'json'], '', [local]);
  expect([code, json().pods], stderr).toEqual([0, { running: 10, pending: 0 }]);
  const gpus = json().nodes.filter(({ nodePool }) => nodePool === 'gpu');
  expect(new Set(gpus.map(({ zone }) => zone)).size).toBe(1);
  expect(stderr).toContain('ProvisioningRequest default/job-train is provisioned');
});
