import { execFile } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { type NewNode, prepareCustomData } from '../../functions/create-vm/bootstrap/prepare.ts';
import { parseTalosconfig } from '../../shared/adapters/talos/talosconfig.ts';
import { cloudInitOrSkip } from '../support/cloud-init.ts';
import {
  aksClass,
  aksConfigIn,
  EVERY_KUBELET_SETTING,
  joinFileIn,
  kubeadmClass,
  launchOf,
  talosClass,
} from '../support/launches.ts';
import { createNodeRig, SELF_MANAGED } from '../support/node-rig.ts';
import { toolsOrSkip } from '../support/tools.ts';

const tools = toolsOrSkip('kubelet', 'talosctl');
const validateCloudConfig = cloudInitOrSkip();
const folder = mkdtempSync(join(tmpdir(), 'joiner-validators-'));
afterAll(() => rmSync(folder, { recursive: true, force: true }));

const tuned = { kubelet: EVERY_KUBELET_SETTING };

async function run(program: string, ...args: string[]): Promise<string> {
  return (await promisify(execFile)(tools.path(program), args, { cwd: folder, env: { HOME: folder } })).stdout;
}

function saved(text: string): string {
  writeFileSync(join(folder, 'input'), text);
  return join(folder, 'input');
}

function customData(launch: NewNode, workerConfig = ''): Promise<string> {
  const { services, azure } = createNodeRig(launch.nodeClass.kind === 'VMNodeClass' ? SELF_MANAGED : {});
  azure.setSecret('worker', workerConfig);
  return prepareCustomData(services, launch);
}

describe.runIf(tools)('kubelet 1.34', () => {
  /** With `--version` it parses every flag and starts nothing. */
  const parseFlags = (flags: string[]) => run('kubelet', ...flags, '--version');

  async function aksFlags(launch: NewNode): Promise<string[]> {
    const { kubelet_flags: flags, kubelet_node_labels: labels } = aksConfigIn(await customData(launch)).kubelet_config;
    const pairs = (map: object) => Object.entries(map).map(([key, value]) => `${key}=${value}`);
    // The image joins the flags with spaces, and systemd splits them again.
    return [...pairs(flags).join(' ').split(' '), `--node-labels=${pairs(labels)}`];
  }

  it.each([{}, tuned])("takes an AKS node's flags for the class %j", async (spec) => {
    expect(await parseFlags(await aksFlags(launchOf(aksClass(spec))))).toBe('Kubernetes v1.34.3\n');
  });

  it("takes a kubeadm node's flags", async () => {
    const { nodeRegistration } = JSON.parse(
      joinFileIn(await customData(launchOf(kubeadmClass('', tuned))), 'join.json'),
    );
    const flags = nodeRegistration.kubeletExtraArgs.map(({ name, value }) => `--${name}=${value}`);
    expect(flags).toContain('--cpu-manager-policy=static');
    expect(await parseFlags(flags)).toBe('Kubernetes v1.34.3\n');
  });

  it('refuses the flags that were made for 1.33, and a bad taint', async () => {
    const older = await aksFlags(launchOf(aksClass(), { kubernetesVersion: '1.33.4' }));
    await expect(parseFlags(older)).rejects.toThrow('unknown flag: --cloud-config');
    await expect(parseFlags(['--register-with-taints=a:Later'])).rejects.toThrow('invalid taint effect');
  });
});

describe.runIf(tools)('kubeadm', () => {
  const validate = (text: string) => run('kubeadm', 'config', 'validate', '--config', saved(text));

  async function joinConfiguration(kubernetesVersion: string): Promise<string> {
    const text = await customData(launchOf(kubeadmClass('', tuned), { kubernetesVersion }));
    writeFileSync(join(folder, 'cluster.json'), joinFileIn(text, 'cluster.json'));
    return joinFileIn(text, 'join.json').replace('/etc/joiner', folder);
  }

  it.each(['1.34.3', '1.30.9'])('takes the join configuration for %s', async (version) => {
    expect(await validate(await joinConfiguration(version))).toContain('ok');
  });

  it('refuses a misspelt field', async () => {
    const spoilt = (await joinConfiguration('1.34.3')).replace('criSocket', 'criSockets');
    await expect(validate(spoilt)).rejects.toThrow('criSockets');
  });
});

describe.runIf(tools)('talosctl', () => {
  const validate = (text: string) =>
    run('talosctl', 'validate', '--mode', 'cloud', '--strict', '--config', saved(text));
  const generated = (name: string) => readFileSync(join(folder, name), 'utf8');

  beforeAll(async () => {
    const patch = 'machine:\n  files:\n    - { path: /var/note, content: "a\\nb", permissions: 0o644, op: create }\n';
    await run(
      'talosctl',
      'gen',
      'config',
      'oak',
      SELF_MANAGED.CLUSTER_ENDPOINT,
      '--config-patch-worker',
      `@${saved(patch)}`,
    );
  });

  it.each([{}, tuned])('takes its own worker config once patched for the class %j', async (spec) => {
    const text = await customData(launchOf(talosClass(spec)), generated('worker.yaml'));
    expect(await validate(text)).toContain('is valid for cloud mode');
    const [before, after] = [generated('worker.yaml'), text].map((yaml) =>
      parseAllDocuments(yaml).map((d) => d.toJS()),
    );
    const untouched = ([{ machine, cluster }, ...others]) => [
      { ...machine, kubelet: undefined },
      { ...cluster, token: undefined, externalCloudProvider: undefined },
      others,
    ];
    expect(untouched(after)).toEqual(untouched(before));
    expect(after.length).toBeGreaterThan(1);
  });

  it('refuses a misspelt field', async () => {
    const text = await customData(launchOf(talosClass()), generated('worker.yaml'));
    await expect(validate(text.replace('extraConfig:', 'extraConfigs:'))).rejects.toThrow('extraConfigs');
  });

  it('makes a control plane config that Joiner will not put on a node', async () => {
    await expect(customData(launchOf(talosClass()), generated('controlplane.yaml'))).rejects.toThrow('must be worker');
  });

  it('makes a talosconfig whose Ed25519 key Joiner can load', () => {
    expect(parseTalosconfig(generated('talosconfig'), 50_000).endpoints).toEqual([]);
  });
});

describe.runIf(validateCloudConfig)("cloud-init's schema", () => {
  it('takes the example, merged', async () => {
    const [example] = parseAllDocuments(readFileSync('examples/kubeadm/workers.yaml', 'utf8'));
    const text = await customData(launchOf(kubeadmClass(example.toJS().spec.bootstrap.cloudInit.cloudConfig)));
    expect(validateCloudConfig(text)).toEqual(parse(text));
  });

  it("reads the user's part as it would have read it alone", async () => {
    const own =
      'package_update: yes\nwrite_files:\n- {path: /a, permissions: "0644", content: "é\\t#: x"}\nfqdn: "no"\n';
    const alone = validateCloudConfig(own);
    const merged = validateCloudConfig(await customData(launchOf(kubeadmClass(own))));
    expect({ ...merged, write_files: merged.write_files.slice(0, 1), runcmd: undefined }).toEqual(alone);
    expect(alone.package_update).toBe(true);
  });

  it('refuses a misspelt field, at the top or below it', async () => {
    const text = await customData(launchOf(kubeadmClass()));
    expect(() => validateCloudConfig(text.replace('encoding:', 'encodings:'))).toThrow('encodings');
    expect(() => validateCloudConfig(text.replace('runcmd:', 'runcmds:'))).toThrow('runcmds');
  });
});
