import { execFileSync } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { createHandler as approveCertificates } from '../../functions/approve-certificates/handler.ts';
import { prepareCustomData } from '../../functions/create-vm/bootstrap/prepare.ts';
import { MetadataSync } from '../../functions/sync-node/metadata/sync-metadata.ts';
import { registerNode } from '../../functions/sync-node/register-node.ts';
import { readCustomData } from '../../local/nodes/read-custom-data.ts';
import { connectKubernetes } from '../../shared/adapters/kubernetes/connect.ts';
import { nodeSchema } from '../../shared/api/core/node.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { systemClock } from '../../shared/base/clock.ts';
import { listBootstrapTokens, removeBootstrapToken } from '../../shared/cluster/bootstrap-tokens.ts';
import { patchNode } from '../../shared/cluster/patch-node.ts';
import { type Kubernetes, listAll } from '../../shared/ports/kubernetes.ts';
import { installChart } from '../support/chart.ts';
import { aClaim } from '../support/claims.ts';
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts';
import { eventually } from '../support/eventually.ts';
import {
  aksClass,
  joinFileIn,
  kubeadmClass,
  launchOf,
  talosClass,
  vmClassManifest,
  WORKER_CONFIG,
} from '../support/launches.ts';
import { createMetadataRig, taintsOf, UNINITIALIZED } from '../support/metadata-rig.ts';
import { toolsOrSkip } from '../support/tools.ts';

const CSR = Kinds.certificateSigningRequest;

const example = (file: string) => parseAllDocuments(readFileSync(`examples/${file}`, 'utf8')).map((d) => d.toJS());

describe.runIf(toolsOrSkip('control-plane', 'helm'))('a node on a real API server', () => {
  const folder = mkdtempSync(join(tmpdir(), 'joiner-join-'));
  let plane: ControlPlane;
  let asFunctions: Kubernetes;

  beforeAll(async () => {
    plane = await startControlPlane();
    await plane.apply(example('kubeadm/bootstrap-rbac.yaml'));
    asFunctions = (await installChart(plane, { cloudController: true })).functions;
  });
  afterAll(async () => {
    await plane?.stop();
    rmSync(folder, { recursive: true, force: true });
  });

  const signIn = (credential: object) =>
    connectKubernetes(async () => ({ server: plane.server, ca: plane.ca, ...credential }));
  const readNode = async (name: string) => nodeSchema.parse(await plane.admin.get(Kinds.node, { name }));

  function setUp(settings = {}) {
    const rig = createMetadataRig(settings);
    rig.azure.setSecret('worker', WORKER_CONFIG);
    return { ...rig, services: { ...rig.services, kubernetes: asFunctions, clock: systemClock } };
  }

  /** What a kubelet does with its token. */
  async function getCertificate(name: string, token: string): Promise<{ cert: string; key: string }> {
    const keyFile = join(folder, `${name}.key`);
    const newKey = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:prime256v1', '-nodes', '-keyout', keyFile];
    const subject = `/O=system:nodes/CN=system:node:${name}`;
    const request = execFileSync('openssl', ['req', '-new', ...newKey, '-subj', subject], { stdio: 'pipe' });
    const spec = {
      request: request.toString('base64'),
      signerName: 'kubernetes.io/kube-apiserver-client-kubelet',
      usages: ['digital signature', 'client auth'],
    };
    const bootstrapper = signIn({ token });
    await eventually(() => bootstrapper.create(CSR, { metadata: { name }, spec }));
    const issued = await eventually(async () => (await bootstrapper.get(CSR, { name }))?.status?.certificate ?? false);
    return { cert: atob(issued), key: readFileSync(keyFile, 'utf8') };
  }

  it('joins with the token in its custom data, which then stops working', async () => {
    const kinds = [
      ['aks-1', aksClass(), { CLUSTER_KIND: 'aks' }],
      ['talos-1', talosClass(), {}],
      ['kubeadm-1', kubeadmClass(), {}],
    ] as const;
    const joins = kinds.map(async ([name, nodeClass, settings]) => {
      const launch = launchOf(nodeClass, { vmName: name, claim: name });
      const labels = { ...launch.labels, 'node-restriction.kubernetes.io/team': 'a' };
      const { services } = setUp(settings);
      const kubelet = readCustomData(await prepareCustomData(services, { ...launch, labels }));
      const credential = await getCertificate(name, kubelet.token);
      expect(new X509Certificate(credential.cert).subject).toContain(`CN=system:node:${name}`);

      // NodeRestriction refuses a Node with a label that its kubelet may not set.
      const asNode = signIn(credential);
      await asNode.create(Kinds.node, { metadata: { name, labels: kubelet.labels }, spec: { taints: kubelet.taints } });
      expect(taintsOf(await readNode(name))).toContain('karpenter.sh/unregistered=:NoExecute');

      await registerNode(services, await readNode(name), aClaim({ name }));
      // The API server remembers a good token for ten seconds.
      await eventually(
        () => expect(signIn({ token: kubelet.token }).get(CSR, { name })).rejects.toThrow(/401|Unauthorized/i),
        { everyMs: 500 },
      );
      expect(await asNode.get(Kinds.node, { name })).toBeDefined();
    });
    await Promise.all(joins);
    expect(await listBootstrapTokens(plane.admin)).toEqual([]);
  });

  it("reaches the API server with kubeadm's discovery file, in the group that kubeadm binds", async () => {
    const { services } = setUp({ CLUSTER_ENDPOINT: plane.server, CLUSTER_CA_CERT: plane.ca });
    const launch = launchOf(kubeadmClass());
    writeFileSync(join(folder, 'cluster.json'), joinFileIn(await prepareCustomData(services, launch), 'cluster.json'));
    const whoAmI = () => plane.kubectl(['auth', 'whoami', `--kubeconfig=${join(folder, 'cluster.json')}`]);
    expect(await eventually(whoAmI)).toContain('system:bootstrappers:kubeadm:default-node-token');
    await removeBootstrapToken(asFunctions, launch.vmName);
  });

  it("gets a serving certificate for its VM's addresses, and for nothing else", async () => {
    const { services, azure, events, armCalls } = setUp();
    const name = 'joiner-default-abc0-1';
    const vm = azure.addForeignVm({ name, publicIp: true });
    const other = azure.addForeignVm({ name: 'joiner-default-none-1' });
    await services.claims.create(aClaim({ phase: 'launched', attempt: { number: 1, vmId: vm.resourceId } }));
    const own = `DNS:${name},IP:${vm.privateAddress},IP:198.18.0.1`;
    async function ask(
      id: string,
      { node = name, subject = node, names = own, user = `system:node:${node}`, more = [] } = {},
    ) {
      const newKey = [
        '-newkey',
        'ec',
        '-pkeyopt',
        'ec_paramgen_curve:prime256v1',
        '-nodes',
        '-keyout',
        join(folder, 'serving.key'),
      ];
      const content = [
        '-subj',
        `/O=system:nodes/CN=system:node:${subject}`,
        '-addext',
        `subjectAltName=${names}`,
        ...more,
      ];
      const request = execFileSync('openssl', ['req', '-new', ...newKey, ...content], { stdio: 'pipe' }).toString(
        'base64',
      );
      const spec = {
        request,
        signerName: 'kubernetes.io/kubelet-serving',
        usages: ['digital signature', 'server auth'],
      };
      const object = {
        apiVersion: 'certificates.k8s.io/v1',
        kind: CSR.kind,
        metadata: { name: `serving-${id}` },
        spec,
      };
      const as = [`--as=${user}`, '--as-group=system:nodes', '--as-group=system:masters'];
      await plane.kubectl(['create', '--validate=false', '-f', '-', ...as], JSON.stringify(object));
    }
    await Promise.all([
      ask('own'),
      ask('address', { names: `${own},IP:${other.privateAddress}` }),
      ask('name', { names: `${own},DNS:kubernetes.default` }),
      ask('uri', { names: `${own},URI:spiffe://cluster.invalid/a` }),
      ask('subject', { subject: `${name}/O=system:masters` }),
      ask('authority', { more: ['-addext', 'basicConstraints=CA:TRUE'] }),
      ask('person', { user: 'someone' }),
      ask('unclaimed', { node: other.name, names: `IP:${other.privateAddress}` }),
    ]);

    const { timer } = approveCertificates(services);
    await timer.run();
    const issued = await eventually(
      async () => (await plane.admin.get(CSR, { name: 'serving-own' })).status?.certificate ?? false,
    );
    expect(new X509Certificate(atob(issued)).checkIP(vm.privateAddress)).toBe(vm.privateAddress);
    const all = await listAll(plane.admin, CSR, { fieldSelector: 'spec.signerName=kubernetes.io/kubelet-serving' });
    expect(all.filter(({ status }) => status?.conditions).map(({ metadata }) => metadata.name)).toEqual([
      'serving-own',
    ]);
    expect(events).toHaveLength(5);
    expect(events.map(({ message }) => message)).toContain(
      `The serving certificate request serving-address is not approved: "${other.privateAddress}" is not an address of its VM`,
    );
    const calls = armCalls();
    await timer.run();
    expect([armCalls(), events.length]).toEqual([calls, 5]);
  });

  it('loses no taint when several writers change its taints at once', async () => {
    const lifted = { key: 'lifted', effect: 'NoSchedule' };
    await plane.admin.create(Kinds.node, { metadata: { name: 'busy' }, spec: { taints: [lifted, UNINITIALIZED] } });
    const { services, azure } = setUp();
    azure.addForeignVm({ name: 'busy' });
    const node = await readNode('busy');
    const add = (key: string) =>
      patchNode(plane.admin, node, ({ spec }) => ({ taints: [...spec.taints, { key, effect: 'NoSchedule' }] }));
    await Promise.all([
      add('first'),
      add('second'),
      patchNode(plane.admin, node, ({ spec }) => ({ taints: spec.taints.filter(({ key }) => key !== 'lifted') })),
      new MetadataSync(services).sync(node),
    ]);
    const taints = taintsOf(await readNode('busy')).filter((taint) => !taint.startsWith('node.kubernetes.io/'));
    expect(taints).toEqual(['first=:NoSchedule', 'second=:NoSchedule']);
  });

  it("gets its metadata and the example's transformations, and no write once it is right", async () => {
    await plane.apply(example('talos/transformations.yaml'));
    const { services, azure, armCalls } = setUp();
    azure.addForeignVm({ name: 'large', size: 'Standard_E8s_v5', zone: '1', publicIp: true });
    const status = { conditions: [{ type: 'Ready', status: 'True' }] };
    await plane.admin.create(Kinds.node, { metadata: { name: 'large' }, spec: { taints: [UNINITIALIZED] }, status });
    const metadata = new MetadataSync(services);
    await metadata.sync(await readNode('large'));
    const [node, calls] = [await readNode('large'), armCalls()];
    expect(node.spec.providerID).toMatch(/^azure:.*\/large$/);
    expect(node.metadata.labels).toMatchObject({
      'example.com/cores': '8',
      'topology.kubernetes.io/zone': 'westeurope-1',
    });
    expect(taintsOf(node)).toContain('example.com/memory=large:PreferNoSchedule');
    expect(node.status.addresses.map(({ type }) => type)).toContain('ExternalIP');
    expect([(await metadata.sync(node)).node, armCalls()]).toEqual([node, calls]);
  });

  it('has classes and pools that the CRDs take as the examples write them', async () => {
    const files = [
      'aks/general.yaml',
      'aks/gpu.yaml',
      'aks/spot.yaml',
      'aks/arm64.yaml',
      'talos/workers.yaml',
      'kubeadm/workers.yaml',
    ];
    await plane.apply(files.flatMap(example));
    expect(await plane.admin.get(Kinds.vmNodeClass, { name: 'talos' })).toMatchObject({ spec: { publicIP: false } });
    await expect(plane.apply([vmClassManifest({ bootstrap: {} })])).rejects.toThrow(
      'exactly one of talos and cloudInit',
    );
  });
});
