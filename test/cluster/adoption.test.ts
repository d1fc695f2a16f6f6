import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { register as report } from '../../cli/report/command.ts';
import { createHandler, OWNER_RETRIES } from '../../functions/adopt-pool/handler.ts';
import { seededRandom } from '../../local/seeded-random.ts';
import { createEventRecorder } from '../../shared/adapters/kubernetes/event-recorder.ts';
import { generateCrds } from '../../shared/api/crds.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { systemClock } from '../../shared/base/clock.ts';
import { TransientError } from '../../shared/base/errors.ts';
import { type Kubernetes, listAll } from '../../shared/ports/kubernetes.ts';
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts';
import { eventually } from '../support/eventually.ts';
import { ADOPTION_RULES } from '../support/rbac-rules.ts';
import { toolsOrSkip } from '../support/tools.ts';
import {
  ASO,
  agentPool,
  CAPI,
  CAPZ,
  CLUSTER_ID,
  CREDENTIAL,
  controlPlane,
  definitions,
  deliver,
  inNamespace,
  managedCluster,
  NEW_VERSIONS,
  OLD_VERSIONS,
  owner,
} from '../unit/adopt-pool/fixtures.ts';
import { azPool, tunedPool } from '../unit/import-pool/fixtures.ts';
import { deployment, fileOf, joiner, node, podSpec, smallCatalogue } from '../unit/input/harness.ts';
import { autoscaler, podOf, sized } from '../unit/report/harness.ts';

const RBAC = 'rbac.authorization.k8s.io';
const MACHINE_POOL = { apiVersion: `${CAPI}/v1beta1`, kind: 'MachinePool' };
const INFRA_POOL = { apiVersion: `${CAPZ}/v1alpha1`, kind: 'AzureASOManagedMachinePool' };
const log = { info() {}, warn() {} };
const random = seededRandom(1);

function kindOf({ apiVersion, kind }) {
  const [version, group = ''] = apiVersion.split('/').reverse();
  return { group, version, kind, plural: `${kind.toLowerCase()}s`, namespaced: true };
}

describe.runIf(toolsOrSkip('control-plane'))('on a real API server', () => {
  let cluster: ControlPlane;
  /** Has the function's own rights and no others. */
  let asFunction: Kubernetes;
  let namespaces = 0;

  beforeAll(async () => {
    cluster = await startControlPlane();
    const metadata = { name: 'adopter' };
    await cluster.apply([
      ...definitions(OLD_VERSIONS),
      ...generateCrds(),
      { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
      { apiVersion: `${RBAC}/v1`, kind: 'ClusterRole', metadata, rules: ADOPTION_RULES },
      {
        apiVersion: `${RBAC}/v1`,
        kind: 'ClusterRoleBinding',
        metadata,
        roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'adopter' },
        subjects: [{ kind: 'ServiceAccount', name: 'adopter', namespace: 'default' }],
      },
    ]);
    asFunction = await cluster.asServiceAccount('default', 'adopter');
  });
  afterAll(() => cluster?.stop());

  async function scene(...objects) {
    const namespace = `case-${++namespaces}`;
    const { admin } = cluster;
    await admin.create(Kinds.namespace, { metadata: { name: namespace } });
    const add = async (...more) => {
      for (const object of inNamespace(namespace, more)) {
        // The garbage collector deletes an object whose owner is absent, unless a finalizer holds it.
        const finalizers = object.metadata.ownerReferences && ['example.com/hold'];
        await admin.create(kindOf(object), { ...object, metadata: { ...object.metadata, finalizers } });
      }
    };
    await add(...objects);
    const list = (type) => listAll(admin, kindOf(type), { namespace });
    return {
      add,
      run(retries = 0, kubernetes = asFunction) {
        const recordEvent = createEventRecorder({ kubernetes: asFunction, clock: systemClock, random, log });
        return deliver(
          createHandler({ kubernetes, recordEvent, log, options: { adoptPools: true, mode: 'adoption-only' } }),
          namespace,
          retries,
        );
      },
      async made() {
        const [pool] = await list(agentPool());
        return [...(await list(MACHINE_POOL)), ...(await list(INFRA_POOL))].map(({ metadata, spec }) => {
          const { 'joiner.dev/adopted-from': uid, ...annotations } = metadata.annotations ?? {};
          return { name: metadata.name, ours: uid === pool.metadata.uid, annotations, spec };
        });
      },
      async events() {
        const events = await listAll(admin, Kinds.event, {
          namespace,
          fieldSelector: 'involvedObject.kind=ManagedClustersAgentPool',
        });
        return events.map(({ type, reason, message }) => `${type} ${reason}: ${message}`).sort();
      },
    };
  }

  function pair({
    ref = { apiVersion: INFRA_POOL.apiVersion },
    version = 'v1api20231001',
    spec = {},
    annotations = {},
  } = {}) {
    const infrastructureRef = { ...ref, kind: INFRA_POOL.kind, name: 'apps' };
    const template = { spec: { clusterName: 'shop-cluster', bootstrap: { dataSecretName: '' }, infrastructureRef } };
    const copy = {
      apiVersion: `${ASO}/${version}`,
      kind: 'ManagedClustersAgentPool',
      metadata: { name: 'apps', annotations: { [CREDENTIAL]: 'aso-secret' } },
      spec: { azureName: 'pool1', owner: { name: 'shop' }, vmSize: 'Standard_D4s_v5', ...spec },
    };
    return [
      { name: 'apps', ours: true, annotations, spec: { clusterName: 'shop-cluster', replicas: 3, template } },
      { name: 'apps', ours: true, annotations: {}, spec: { resources: [copy] } },
    ];
  }

  const owners = [managedCluster(), controlPlane()];

  describe('adopt-pool', () => {
    it('gives an annotated pool exactly the two objects, however often and at once it runs', async () => {
      const { run, made, events } = await scene(agentPool({ enableAutoScaling: true }), ...owners);
      const expected = pair({
        spec: { enableAutoScaling: true },
        annotations: { 'cluster.x-k8s.io/replicas-managed-by': 'aks' },
      });
      await Promise.all([run(), run()]);
      expect(await made()).toEqual(expected);
      await run();
      expect(await made()).toEqual(expected);
      expect(new Set(await events())).toEqual(
        new Set(['Normal Adopted: MachinePool apps of Cluster shop-cluster now stands for the pool']),
      );
    });

    it('ends in the same state after a crash between the two creates', async () => {
      const { run, made } = await scene(agentPool(), ...owners);
      const crashing = Object.assign(Object.create(asFunction), {
        create: (kind, object) =>
          kind.kind === INFRA_POOL.kind
            ? Promise.reject(new TransientError('crashed'))
            : asFunction.create(kind, object),
      });
      await expect(run(0, crashing)).rejects.toThrow('crashed');
      expect(await made()).toEqual(pair().slice(0, 1));
      await run();
      expect(await made()).toEqual(pair());
    });

    it('finds an owner by its ARM ID, in any letter case', async () => {
      const spec = { owner: { armId: CLUSTER_ID.toLowerCase() } };
      const { run, made } = await scene(agentPool(spec), ...owners);
      await run();
      expect(await made()).toEqual(pair({ spec }));
    });

    it.each([
      ['ManagedClusterNotFound', /ManagedCluster case-\d+\/shop does not exist/, [agentPool()]],
      [
        'ManagedClusterNotFound',
        /No ManagedCluster .* has status.id/,
        [agentPool({ owner: { armId: `${CLUSTER_ID}2` } }), ...owners],
      ],
      [
        'ManagedClusterNotAdopted',
        /Adopt the cluster first/,
        [agentPool(), managedCluster(owner('AzureASOManagedControlPlane', 'shop', 'example.com/v1'))],
      ],
      [
        'ControlPlaneNotFound',
        /AzureASOManagedControlPlane case-\d+\/shop does not exist/,
        [agentPool(), managedCluster()],
      ],
      [
        'ClusterNameMissing',
        /has no label cluster.x-k8s.io\/cluster-name/,
        [agentPool(), managedCluster(), controlPlane({})],
      ],
    ])('waits, and then fails with %s: %s', async (code, message, objects) => {
      const { run, made, events } = await scene(...objects);
      await expect(run(OWNER_RETRIES - 1)).rejects.toBeInstanceOf(TransientError);
      await expect(run(OWNER_RETRIES)).rejects.toMatchObject({
        name: 'LastingError',
        code,
        message: expect.stringMatching(message),
      });
      expect(await made()).toEqual([]);
      expect((await events()).map((event) => event.split(':')[0])).toEqual([
        'Normal WaitingForOwner',
        `Warning ${code}`,
      ]);
    });

    const stranger = (type) => ({ ...type, metadata: { name: 'apps' } });

    it.each([
      ['PoolOwnerMissing', /no spec.owner/, [agentPool({ owner: undefined })]],
      ['PoolOwnerInvalid', /both a name and an armId/, [agentPool({ owner: { name: 'shop', armId: CLUSTER_ID } })]],
      ['PoolOwnerInvalid', /not the ID of an AKS cluster/, [agentPool({ owner: { armId: 'shop' } })]],
      [
        'PoolOwnerAmbiguous',
        /shop, twin all have/,
        [agentPool({ owner: { armId: CLUSTER_ID } }), ...owners, managedCluster({ name: 'twin' })],
      ],
      [
        'ControlPlaneNameMismatch',
        /must have the same name/,
        [agentPool(), managedCluster(owner('AzureASOManagedControlPlane', 'other'))],
      ],
      [
        'ClusterNameEmpty',
        /has an empty label/,
        [agentPool(), managedCluster(), controlPlane({ 'cluster.x-k8s.io/cluster-name': '' })],
      ],
      [
        'AdoptionNameTaken',
        /: MachinePool .* Joiner did not make it/,
        [agentPool(), ...owners, stranger(MACHINE_POOL)],
      ],
      [
        'AdoptionNameTaken',
        /AzureASOManagedMachinePool .* Joiner did not make it/,
        [agentPool(), ...owners, stranger(INFRA_POOL)],
      ],
      ['AdoptionObjectInvalid', /spec.count/, [agentPool({ count: 'three' }), ...owners]],
    ])('fails at once with %s, and makes nothing: %s', async (code, message, objects) => {
      const { run, made, events } = await scene(...objects);
      await expect(run()).rejects.toMatchObject({ name: 'LastingError', code });
      expect((await made()).filter(({ ours }) => ours)).toEqual([]);
      expect(await events()).toEqual([expect.stringMatching(message)]);
    });

    it('adopts on a replay once the owner has come', async () => {
      const { run, add, made } = await scene(agentPool());
      await expect(run(OWNER_RETRIES)).rejects.toMatchObject({ code: 'ManagedClusterNotFound' });
      await add(...owners);
      await run();
      expect(await made()).toEqual(pair());
    });

    it('uses the new API versions once the cluster serves them', async () => {
      await cluster.apply(definitions(NEW_VERSIONS));
      await eventually(async () => (await asFunction.servedVersions(CAPI, 'machinepools'))[0] === 'v1beta2');
      const { run, made } = await scene(agentPool(), ...owners);
      await run();
      expect(await made()).toEqual(pair({ ref: { apiGroup: CAPZ }, version: 'v1api20250801' }));
    });
  });

  it('joiner plan counts each pod of a kubectl dump once', async () => {
    const inDump = ['--namespace', 'dump'];
    await cluster.admin.create(Kinds.namespace, { metadata: { name: 'dump' } });
    await cluster.apply(inNamespace('dump', [deployment('web', 3)]));
    await eventually(async () => (await listAll(cluster.admin, Kinds.pod, { namespace: 'dump' })).length === 3);
    for (const [kinds, format] of [
      ['all,serviceaccounts', 'yaml'],
      ['pods', 'json'],
    ]) {
      const dump = await cluster.kubectl(['get', kinds, ...inDump, '--show-managed-fields', '-o', format]);
      const { nodes } = (await joiner(['plan', '-f', '-', '-o', 'json', ...smallCatalogue()], dump)).json();
      expect(nodes.flatMap(({ pods }) => pods)).toEqual([{ workload: 'dump/web', count: 3 }]);
    }
    await cluster.kubectl(['scale', 'deployment', 'web', '--replicas=0', ...inDump]);
    await eventually(async () => (await listAll(cluster.admin, Kinds.pod, { namespace: 'dump' })).length === 0);
  });

  it('joiner report needs only to list, and does without autoscalers that it may not see', async () => {
    const metadata = { name: 'finance' };
    const role = (apiGroups) => ({
      apiVersion: `${RBAC}/v1`,
      kind: 'ClusterRole',
      metadata,
      rules: [{ apiGroups, resources: ['*'], verbs: ['list'] }],
    });
    const groups = ['', 'apps', 'policy', 'storage.k8s.io', 'karpenter.sh', 'karpenter.azure.com', 'joiner.dev'];
    const subjects = [{ kind: 'ServiceAccount', name: 'finance', namespace: 'default' }];
    const roleRef = { apiGroup: RBAC, kind: 'ClusterRole', name: 'finance' };
    const pod = podOf('books', 1, 'billed', { ownerReferences: [], spec: { serviceAccountName: 'finance' } });
    await cluster.apply([
      { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
      role(groups),
      { apiVersion: `${RBAC}/v1`, kind: 'ClusterRoleBinding', metadata, roleRef, subjects },
      {
        ...autoscaler('books', 3),
        spec: {
          scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: pod.metadata.name },
          maxReplicas: 3,
        },
      },
    ]);
    await cluster.admin.create(Kinds.node, sized('billed'));
    await cluster.admin.create(Kinds.pod, { ...pod, metadata: { ...pod.metadata, namespace: 'default' } });
    const kubeconfig = fileOf('kubeconfig', {
      clusters: [{ name: 'it', cluster: { server: cluster.server, 'certificate-authority-data': btoa(cluster.ca) } }],
      users: [{ name: 'it', user: { token: (await cluster.kubectl(['create', 'token', 'finance'])).trim() } }],
      contexts: [{ name: 'it', context: { cluster: 'it', user: 'it' } }],
      'current-context': 'it',
    });
    const read = async () => {
      const result = await joiner(['report', '--kubeconfig', kubeconfig, '-o', 'json', ...smallCatalogue()], '', [
        report,
      ]);
      expect(result.code, result.stderr).toBe(0);
      return result.json();
    };
    const first = await read();
    expect(first).toMatchObject({ costPerMonth: 292, withJoiner: { blockers: [{ code: 'PodWithoutController' }] } });
    expect(first.byNamespace[0]).toMatchObject({ name: 'default', costPerMonth: 36.5 });
    expect(first.notices).toContainEqual(expect.stringContaining('autoscalers are left out'));
    await cluster.apply([role([...groups, 'autoscaling'])]);
    await eventually(async () => (await read()).peak?.addedPods === 2);
    await cluster.kubectl(['delete', `pod/${pod.metadata.name}`, 'node/billed', '--force']);
  });

  describe('joiner import-pool', () => {
    it("prints manifests that the server accepts, and joiner plan places the old pool's pods on them", async () => {
      const importing = ['import-pool', '--location', 'westeurope'];
      const apply = ['apply', '--validate=strict', '-f', '-'];
      const pools = [azPool(), tunedPool];
      for (const flags of [['--flexible'], ['-o', 'json']]) {
        await cluster.kubectl([...apply, '--dry-run=server'], (await joiner([...importing, ...flags], pools)).stdout);
      }
      const { stdout } = await joiner(importing, pools);
      await expect(cluster.kubectl(apply, stdout.replace('maxPods: 50', 'maxPods: 5'))).rejects.toThrow('maxPods');
      await cluster.kubectl(apply, stdout);

      const limits = [{ type: 'Container', defaultRequest: { cpu: '1500m' } }];
      await cluster.apply([{ apiVersion: 'v1', kind: 'LimitRange', metadata: { name: 'defaults' }, spec: { limits } }]);
      const onShop = { nodeSelector: { team: 'shop' }, tolerations: [{ key: 'dedicated', value: 'shop' }] };
      const live = ['--kubeconfig', cluster.kubeconfig, '-o', 'json', ...smallCatalogue()];
      const plan = await joiner(['plan', '-f', '-', ...live], deployment('web', 4, podSpec({}, onShop)));
      const planned = {
        nodePool: 'apps',
        instanceType: 'Standard_D4s_v5',
        pods: [{ workload: 'default/web', count: 2 }],
      };
      expect([plan.code, plan.json().nodes]).toMatchObject([0, [planned, planned]]);

      const bound = podSpec({ cpu: '1' }, { ...onShop, nodeName: 'old' });
      await cluster.apply([
        node('old', 4, { 'kubernetes.azure.com/agentpool': 'apps' }),
        { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'web' }, spec: bound },
      ]);
      const { cost } = (await joiner([...importing, '--flexible', ...live], azPool())).json();
      expect(cost).toMatchObject({ pods: 1, today: { costPerHour: 0.2 }, joiner: { costPerHour: 0.1 } });
    });
  });
});
