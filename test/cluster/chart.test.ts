import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { parseEnvironment } from '../../forwarder/environment.ts';
import { watchedKinds } from '../../forwarder/watched-kinds.ts';
import { describeAccess, requiredAccess } from '../../functions/report-health/kubernetes-permissions.ts';
import { MemoryStore } from '../../local/cosmos/memory-store.ts';
import { localSettings } from '../../local/settings.ts';
import { connectKubernetes } from '../../shared/adapters/kubernetes/connect.ts';
import { generateCrds } from '../../shared/api/crds.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { secureRandom } from '../../shared/base/random.ts';
import { ensureBootstrapToken, removeBootstrapToken } from '../../shared/cluster/bootstrap-tokens.ts';
import { parseOptions } from '../../shared/options/parse.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { CHART_NAMESPACE, renderChart } from '../support/chart.ts';
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts';
import { eventually } from '../support/eventually.ts';
import { ADOPTION_RULES, LEASE_RULE } from '../support/rbac-rules.ts';
import { toolsOrSkip } from '../support/tools.ts';
import { deployRig, selfManaged } from '../unit/deploy/rig.ts';
import { fileOf } from '../unit/input/harness.ts';

const tools = toolsOrSkip('control-plane', 'helm');
const EVERYTHING = {
  adoptPools: true,
  bootstrap: { bindings: true },
  functions: { principalId: '33333333-3333-3333-3333-333333333333', tokens: ['1'] },
  transformations: 'transformations:\n  - labels: {a: "{{ .Zone }}"}\n',
};

/** Each right that an account's roles give, in the words of `describeAccess`. */
function rightsOf(objects, account: string): string[] {
  const bindings = objects.filter(({ subjects }) => subjects?.some(({ name }) => name === account));
  const rights = bindings.flatMap(({ roleRef, metadata: { namespace } }) => {
    const { rules } = objects.find(({ kind, metadata }) => kind === roleRef.kind && metadata.name === roleRef.name);
    return rules.flatMap(({ apiGroups: [group], resources, verbs, resourceNames = [undefined] }) =>
      resources.flatMap((path) => {
        const [resource, subresource] = path.split('/');
        const named = (verb) => resourceNames.map((name) => ({ verb, group, resource, subresource, namespace, name }));
        return verbs.flatMap(named);
      }),
    );
  });
  return [...new Set<string>(rights.map(describeAccess))].sort();
}

describe.runIf(tools)('the chart', () => {
  let plane: ControlPlane;
  beforeAll(async () => {
    plane = await startControlPlane();
    const labels = { 'pod-security.kubernetes.io/warn': 'restricted' };
    await plane.apply([{ apiVersion: 'v1', kind: 'Namespace', metadata: { name: CHART_NAMESPACE, labels } }]);
  });
  afterAll(() => plane?.stop());

  const dryRun = (items: object[]) =>
    plane.kubectl(
      ['apply', '--dry-run=server', '--warnings-as-errors', '-f', '-'],
      JSON.stringify({ apiVersion: 'v1', kind: 'List', items }),
    );

  it('passes a server-side dry run under the restricted pod standard, which a typo or a root user does not', async () => {
    const objects = renderChart(EVERYTHING);
    expect((await dryRun(objects)).trim().split('\n')).toHaveLength(objects.length);
    expect(objects.find(({ kind }) => kind === 'ConfigMap').data).toEqual({
      'config.yaml': EVERYTHING.transformations,
    });

    const deployment = JSON.stringify(objects.find(({ kind }) => kind === 'Deployment'));
    await expect(dryRun([JSON.parse(deployment.replace('readinessProbe', 'readynessProbe'))])).rejects.toThrow(
      'unknown field',
    );
    await expect(dryRun([JSON.parse(deployment.replace('"runAsUser":65532', '"runAsUser":0'))])).rejects.toThrow(
      'PodSecurity',
    );
  });

  it.each([
    ['workload-identity', 'from-environment'],
    ['secret', 'from-environment'],
    ['user-assigned-msi', 'user-assigned-msi'],
  ])('gives the forwarder settings that it accepts, with %s', async (method, authMethod) => {
    const objects = renderChart({ clusterName: '007', forwarder: { auth: { method, secretName: 'sign-in' } } });
    const deployment = objects.find(({ kind }) => kind === 'Deployment');
    await dryRun([deployment]);
    const env = deployment.spec.template.spec.containers[0].env.map(({ name, value = 'joiner' }) => [name, value]);
    expect(parseEnvironment(Object.fromEntries(env))).toMatchObject({
      settings: { cluster: '007' },
      azure: { authMethod },
    });
  });

  it.each([
    ['active', false, 'per-launch'],
    ['active', true, 'existing'],
    ['observe', false, 'per-launch'],
    ['adoption-only', true, 'per-launch'],
  ] as const)('grants what the code needs and no more: %s, adoption %s, tokens %s', (mode, adoptPools, tokens) => {
    const objects = renderChart({ mode, adoptPools, cloudController: adoptPools, bootstrap: { tokens } });
    const options = parseOptions(
      localSettings({
        MODE: mode,
        ADOPT_POOLS: String(adoptPools),
        ACT_AS_CLOUD_CONTROLLER: String(adoptPools),
        BOOTSTRAP_TOKEN_MODE: tokens,
      }),
    );
    const needed = [
      ...requiredAccess(options).map(describeAccess),
      'create selfsubjectaccessreviews.authorization.k8s.io',
    ];
    expect(rightsOf(objects, 'joiner-functions')).toEqual(needed.sort());

    const watches = watchedKinds(options).flatMap(({ group, plural: resource }) =>
      ['list', 'watch'].map((verb) => describeAccess({ verb, group, resource })),
    );
    const lease = LEASE_RULE.verbs.map((verb) => `${verb} leases.coordination.k8s.io in joiner`);
    expect(rightsOf(objects, 'joiner-forwarder')).toEqual([...watches, ...lease].sort());
  });

  it('grants adoption the rules that its own tests run under', () => {
    const { rules } = renderChart({ mode: 'adoption-only' }).find(
      ({ kind, metadata }) => kind === 'ClusterRole' && metadata.name === 'joiner-functions',
    );
    expect(rules).toEqual(expect.arrayContaining([...ADOPTION_RULES]));
  });

  it('is installed beside Karpenter, made active, rotated and removed, by the real helm and kubectl', async () => {
    const theirs = generateCrds().find(({ metadata }) => metadata.name === 'nodepools.karpenter.sh');
    theirs.spec.names.categories = ['karpenter'];
    await plane.apply([theirs]);
    await plane.kubectl(['create', 'deployment', 'karpenter', '--image', 'karpenter']);
    await plane.kubectl(['label', 'deployment', 'karpenter', 'app.kubernetes.io/name=karpenter']);
    const readTheirs = () => plane.admin.get(Kinds.customResourceDefinition, theirs.metadata);
    const before = await readTheirs();

    const { deploy, uninstall, azure, clock } = await deployRig({ realTools: tools.env.PATH });
    const kubeconfig = ['--kubeconfig', plane.kubeconfig];
    const asFunctions = (token = azure.vault.get('cluster-token')) =>
      connectKubernetes(async () => ({ server: plane.server, ca: plane.ca, token }));
    const values = (text: string) => ['--values', fileOf('values.yaml', text)];

    const firstRun = [...selfManaged(), ...kubeconfig, '--set', 'CLUSTER_ENDPOINT=https://api.invalid:6443'];

    const typo = await deploy(...firstRun, ...values('forwarder: {replica: 1}'));
    expect([typo.stderr, azure.deployments.size]).toEqual([expect.stringContaining('replica'), 0]);

    const first = await deploy(...firstRun, ...values('\uFEFFforwarder:\r\n  replicas: 0 # none\r\n'));
    expect(first.code, first.stderr).toBe(0);
    expect(azure.parameters.mode).toBe('observe');
    const old = asFunctions();
    expect(await listAll(old, Kinds.node)).toEqual([]);
    await expect(old.delete(Kinds.node, { name: 'any' })).rejects.toMatchObject({ code: 'KubernetesForbidden' });

    await plane.kubectl(['delete', 'deployment', 'karpenter']);
    // A change by hand, which the next run must undo.
    await plane.kubectl(['patch', 'clusterrole', 'joiner-functions', '--patch', '{"rules": []}']);
    const { stdout: preview } = await deploy(...kubeconfig, '--mode', 'active', '--what-if');
    expect(preview).toMatch(/Cluster:.*^\+ +- pods\/eviction$/ms);
    const second = await deploy(...kubeconfig, '--mode', 'active', '--rotate-token');
    expect(second.code, second.stderr).toBe(0);
    await asFunctions().delete(Kinds.node, { name: 'any' });
    expect(await listAll(asFunctions(), Kinds.nodeClaim)).toEqual([]);
    await expect(listAll(asFunctions(), Kinds.secret, { namespace: 'joiner' })).rejects.toMatchObject({
      code: 'KubernetesForbidden',
    });
    const services = { kubernetes: asFunctions(), clock, random: secureRandom };
    const theirToken = { name: 'bootstrap-token-abcdef', namespace: 'kube-system' };
    await plane.admin.create(Kinds.secret, { metadata: theirToken, type: 'bootstrap.kubernetes.io/token' });
    // The API server takes a moment to load a new policy.
    await eventually(() => expect(asFunctions().patch(Kinds.secret, theirToken, {})).rejects.toThrow('only its own'));
    await expect(asFunctions().delete(Kinds.secret, theirToken)).rejects.toThrow('only its own');
    const metadata = { name: 'other', namespace: 'kube-system', labels: { 'joiner.dev/claim': 'a' } };
    await expect(asFunctions().create(Kinds.secret, { metadata, type: 'Opaque' })).rejects.toThrow('only its own');
    const request = { vmName: 'joiner-a-1', claim: 'a', groups: [] };
    expect(await ensureBootstrapToken(services, request)).toBe(await ensureBootstrapToken(services, request));
    await removeBootstrapToken(asFunctions(), request.vmName);
    const forwarder = await plane.admin.get(Kinds.deployment, { name: 'joiner-forwarder', namespace: 'joiner' });
    expect(forwarder.spec).toMatchObject({ replicas: 0, progressDeadlineSeconds: 1200 });
    expect(await readTheirs()).toEqual(before);
    await eventually(() =>
      listAll(old, Kinds.node).then(
        () => false,
        () => true,
      ),
    );

    const access = {
      options: parseOptions(localSettings()),
      clock,
      store: new MemoryStore({ clock }),
      kubernetes: plane.admin,
    };
    const removed = await uninstall(access, [...kubeconfig, '--drain-nodes', '--yes']);
    expect(removed.code, removed.stderr).toBe(0);
    const left = [
      'get',
      'clusterroles,roles,secrets,deployments',
      '-A',
      '-l',
      'app.kubernetes.io/part-of=joiner',
      '-o',
      'name',
    ];
    expect(await plane.kubectl(left)).toBe('');
  });
});
