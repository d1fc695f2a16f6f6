import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { MAX_CUSTOM_DATA_BYTES, prepareCustomData } from '../../functions/create-vm/bootstrap/prepare.ts';
import { readCustomData } from '../../local/nodes/read-custom-data.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { readVerbatimYaml, writeVerbatimYaml } from '../../shared/base/verbatim-yaml.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { aksClass, joinFileIn, kubeadmClass, launchOf, talosClass, WORKER_CONFIG } from '../support/launches.ts';
import { createNodeRig, SELF_MANAGED } from '../support/node-rig.ts';

function rigWith(workerConfig = WORKER_CONFIG, settings: Record<string, string> = SELF_MANAGED) {
  const rig = createNodeRig(settings);
  rig.azure.setSecret('worker', workerConfig);
  return { ...rig, secrets: () => listAll(rig.services.kubernetes, Kinds.secret) };
}

describe.each([
  ['AKS', aksClass(), {}, 'system:bootstrappers:joiner'],
  ['Talos', talosClass(), SELF_MANAGED, 'system:bootstrappers:joiner,system:bootstrappers:nodes'],
  [
    'kubeadm',
    kubeadmClass(),
    SELF_MANAGED,
    'system:bootstrappers:joiner,system:bootstrappers:kubeadm:default-node-token',
  ],
])('custom data for %s', (_, nodeClass, settings, groups) => {
  const launch = launchOf(nodeClass);

  it("hands the kubelet the planner's reservations, the taints and this launch's token", async () => {
    const { services, secrets } = rigWith(WORKER_CONFIG, settings);
    const kubelet = readCustomData(await prepareCustomData(services, launch));
    const [{ data }] = await secrets();
    expect(kubelet).toMatchObject({ labels: { ...launch.labels, 'joiner.dev/claim': launch.claim } });
    expect(kubelet.reservations).toEqual(launch.instanceType.reservations);
    expect(kubelet.taints).toEqual([...launch.taints, { key: 'karpenter.sh/unregistered', effect: 'NoExecute' }]);
    expect(kubelet.externalCloudProvider).toBe(true);
    expect(kubelet.token).toBe(`${atob(data['token-id'])}.${atob(data['token-secret'])}`);
    expect(atob(data['auth-extra-groups'])).toBe(groups);
  });

  it('is the same when the launch is delivered again', async () => {
    const { services, secrets, skip } = rigWith(WORKER_CONFIG, settings);
    const first = await prepareCustomData(services, launch);
    skip(60_000);
    expect(await prepareCustomData(services, launch)).toBe(first);
    expect(await secrets()).toHaveLength(1);
  });

  it('leaves out the labels that a kubelet may not set, and repeats no taint', async () => {
    const allowed = { 'node.kubernetes.io/a': '1', 'x.kubelet.kubernetes.io/b': '', 'notkubernetes.io/c': '3' };
    const labels = { ...allowed, 'node-role.kubernetes.io/web': '', 'k8s.io/x': 'y', 'kubernetes.io/role': 'z' };
    const taints = [...launch.taints, ...launch.taints];
    const kubelet = readCustomData(
      await prepareCustomData(rigWith(WORKER_CONFIG, settings).services, { ...launch, labels, taints }),
    );
    expect(Object.keys(labels).filter((key) => key in kubelet.labels)).toEqual(Object.keys(allowed));
    expect(kubelet.taints).toHaveLength(2);
  });

  it('carries a label or taint as text, or refuses it before a token is made', async () => {
    const tricky = [
      'on',
      'null',
      '1e3',
      '0644',
      'constructor',
      '$(id)',
      'a b',
      'a,b=c',
      'a"b',
      'a\nb',
      '`id`',
      '__proto__',
    ];
    const text = fc.oneof(fc.constantFrom(...tricky), fc.string(), fc.stringMatching(/^[a-z0-9]{1,8}$/));
    const property = fc.asyncProperty(text, text, fc.boolean(), async (key, value, asLabel) => {
      const { services, secrets } = rigWith(WORKER_CONFIG, settings);
      const taint = { key, ...(value && { value }), effect: 'NoSchedule' } as const;
      const given = asLabel ? { labels: Object.fromEntries([[key, value]]) } : { taints: [taint] };
      const result = await prepareCustomData(services, { ...launch, ...given }).then(readCustomData, (error) => error);
      if (result instanceof Error) {
        expect(result).toMatchObject({ code: 'NodeMetadataInvalid' });
        expect(await secrets()).toEqual([]);
        return;
      }
      expect(`${key}${value}`).toMatch(/^[\w./-]+$/);
      if (asLabel) expect(result.labels[key]).toBe(value);
      else expect(result.taints[0]).toEqual(taint);
    });
    await fc.assert(property, { seed: 5, numRuns: 30 });
  });
});

describe('a Talos worker config', () => {
  async function patched(workerConfig: string, spec = {}) {
    const { services, armCalls } = rigWith(workerConfig);
    const text = await prepareCustomData(services, launchOf(talosClass(spec)));
    expect(armCalls()).toBe(0);
    return { text, documents: parseAllDocuments(text).map((document) => document.toJS()) };
  }
  const withMachine = (fields: string) => WORKER_CONFIG.replace('machine:\n', `machine:\n${fields}\n`);

  it("keeps the user's kubelet settings, except those that would undo the reservations", async () => {
    const kubelet = `  kubelet:
    image: registry.example:5000/talos/kubelet:v1.31.0-slim@sha256:abc
    extraArgs: { node-labels: "own=1", max-pods: "9", v: "4", register-with-taints: "flag=1:NoSchedule", pod-max-pids: "1" }
    extraConfig:
      serverTLSBootstrap: true
      systemReserved: { memory: 4Gi }
      registerWithTaints: [{ key: own, value: 7, effect: NoSchedule }]`;
    const { documents } = await patched(withMachine(kubelet), { kubelet: { podPidsLimit: 99 } });
    const { image, extraArgs, extraConfig } = documents[0].machine.kubelet;
    expect(image).toBe('registry.example:5000/talos/kubelet:v1.34.3-slim');
    expect(extraArgs).toEqual({ v: '4', 'node-labels': expect.stringMatching(/^own=1,/) });
    expect(extraConfig).toMatchObject({ serverTLSBootstrap: true, podPidsLimit: 99 });
    expect(extraConfig.systemReserved).toEqual({ cpu: '0', memory: '0' });
    expect(extraConfig.registerWithTaints.slice(0, 3).map(({ key, value }) => `${key}=${value}`)).toEqual([
      'own=7',
      'flag=1',
      'dedicated=batch',
    ]);
  });

  it('keeps other documents in order, and gives no node a shared name', async () => {
    const others =
      'apiVersion: v1alpha1\nkind: HostnameConfig\nhostname: worker-1\n---\n---\nkind: VolumeConfig\nname: X\n';
    const { documents } = await patched(`${others}---\n${withMachine('  network: { hostname: worker-1 }')}`);
    expect(documents).toMatchObject([
      { kind: 'HostnameConfig', hostname: 'general-x7k2p-1' },
      { kind: 'VolumeConfig', name: 'X' },
      { machine: { token: 'abcdef.machinetoken0001', network: { hostname: 'general-x7k2p-1' } } },
    ]);
  });

  it('patches the KubeletConfig document instead, where there is one', async () => {
    const { text, documents } = await patched(`${WORKER_CONFIG}---\napiVersion: v1alpha1\nkind: KubeletConfig\n`);
    expect(documents[0].machine.kubelet).toBeUndefined();
    expect(documents[1].image).toBe('ghcr.io/siderolabs/kubelet:v1.34.3');
    expect(readCustomData(text).taints).toHaveLength(2);
  });

  it('gives the same result with a BOM, CRLF, comments and anchors', async () => {
    const clean = withMachine('  env: { a: b }\n  sysctls: { a: b }');
    const saved = `\ufeff# Worker\n---\n${withMachine('  env: &same { a: b } # note\n  sysctls: { <<: *same }')}`;
    expect((await patched(saved.replaceAll('\n', '\r\n'))).text).toBe((await patched(clean)).text);
  });

  it('keeps numbers and booleans as they were typed', async () => {
    const values = ['0o644', '0644', '1.10', '0x1F', '18446744073692774399', 'yes', '1e3'];
    const { text } = await patched(withMachine(`  sysctls:\n${values.map((v, n) => `    k${n}: ${v}`).join('\n')}`));
    for (const [n, value] of values.entries()) expect(text).toContain(`k${n}: ${value}\n`);
  });

  it.each([
    ['a control plane config', WORKER_CONFIG.replace('worker', 'controlplane'), 'machine.type must be worker'],
    ['a CA key', WORKER_CONFIG.replace('key: ""', 'key: machinetoken'), 'machine.ca.key must be empty'],
    ['no machine token', WORKER_CONFIG.replace(/ {2}token: abc.*\n/, ''), 'machine.token is missing'],
    ['broken YAML', WORKER_CONFIG.replace('token: abc', 'token: [abc'), /not valid YAML: .* at line \d/],
    ['base64', btoa(WORKER_CONFIG), 'not its base64'],
    ['two configs', `${WORKER_CONFIG}---\n${WORKER_CONFIG}`, 'exactly one document'],
    ['nothing', '', 'exactly one document'],
    ['a kubelet that is a list', withMachine('  kubelet: [machinetoken]'), 'machine.kubelet must be a map'],
  ])('is refused, without being quoted, for %s', async (_, workerConfig, cause) => {
    const { services, secrets } = rigWith(workerConfig);
    const error = await prepareCustomData(services, launchOf(talosClass())).catch((thrown) => thrown);
    expect(error).toMatchObject({
      code: 'BootstrapConfigInvalid',
      message: expect.stringContaining('secret "worker"'),
    });
    expect(error.message).toMatch(cause);
    expect(`${error.message}${error.cause}`).not.toMatch(/machinetoken|clustertoken/);
    expect(await secrets()).toEqual([]);
  });

  it('is named when Key Vault does not have it', async () => {
    await expect(prepareCustomData(createNodeRig(SELF_MANAGED).services, launchOf(talosClass()))).rejects.toMatchObject(
      {
        code: 'BootstrapSecretMissing',
        message: expect.stringContaining('"worker"'),
      },
    );
  });
});

describe('a cloud-config', () => {
  const prepare = (cloudConfig?: string, overrides = {}, rig = rigWith()) =>
    prepareCustomData(rig.services, launchOf(kubeadmClass(cloudConfig), overrides));

  it("keeps all of the user's, and joins after their commands, without asking ARM", async () => {
    const own = { packages: ['jq'], write_files: [{ path: '/etc/a', content: 'a\n"b"\n' }], runcmd: ['echo "$HOME"'] };
    const rig = rigWith();
    const merged = parse(await prepare(JSON.stringify(own), {}, rig));
    expect(merged.packages).toEqual(['jq']);
    expect(merged.write_files).toHaveLength(4);
    expect(merged.write_files[0]).toEqual(own.write_files[0]);
    expect(merged.runcmd).toEqual(['echo "$HOME"', ['bash', '/etc/joiner/join.sh', '1.34.3']]);
    expect(rig.armCalls()).toBe(0);
  });

  it("pins the cluster's CA and endpoint", async () => {
    const [{ cluster }] = JSON.parse(joinFileIn(await prepare(), 'cluster.json')).clusters;
    expect(cluster.server).toBe(SELF_MANAGED.CLUSTER_ENDPOINT);
    expect(atob(cluster['certificate-authority-data']).trim()).toBe(SELF_MANAGED.CLUSTER_CA_CERT.trim());
  });

  it('uses the older kubeadm API below Kubernetes 1.31', async () => {
    const text = await prepare(undefined, { kubernetesVersion: '1.30.9' });
    expect(JSON.parse(joinFileIn(text, 'join.json'))).toMatchObject({
      apiVersion: 'kubeadm.k8s.io/v1beta3',
      nodeRegistration: { kubeletExtraArgs: { 'cloud-provider': 'external' } },
    });
  });

  it("is taken up to Azure's limit in bytes, and refused one byte past it", async () => {
    const sized = (bytes: number) => `final_message: "é${'x'.repeat(bytes)}"`;
    const room = MAX_CUSTOM_DATA_BYTES - Buffer.byteLength(await prepare(sized(0)));
    expect(Buffer.byteLength(await prepare(sized(room)))).toBe(65_535);
    const rig = rigWith();
    await expect(prepare(sized(room + 1), {}, rig)).rejects.toMatchObject({
      code: 'CustomDataTooLarge',
      message: expect.stringContaining('65536 bytes'),
    });
    expect(await rig.secrets()).toEqual([]);
  });
});

describe('YAML that passes through', () => {
  it('means the same afterwards', () => {
    const property = fc.property(fc.dictionary(fc.string(), fc.jsonValue({ maxDepth: 1 }), { maxKeys: 4 }), (value) => {
      const json = JSON.stringify(value);
      fc.pre(!json.includes('"<<"'));
      expect(JSON.stringify(parse(writeVerbatimYaml(readVerbatimYaml(json)[0])))).toBe(json);
    });
    fc.assert(property, { seed: 5, numRuns: 100 });
  });

  it('may end its lines with CR alone', () => {
    expect(readVerbatimYaml('#cloud-config\rruncmd:\r  - reboot\r')).toEqual([{ runcmd: ['reboot'] }]);
  });

  it('is refused when its aliases multiply', () => {
    const levels = Array.from({ length: 9 }, (_, n) => `a${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`)}]`);
    expect(() => readVerbatimYaml(['a0: &a0 [x]', ...levels].join('\n'))).toThrow('aliases expand too far');
  });
});
