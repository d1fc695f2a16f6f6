import { execFileSync, spawnSync } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { prepareCustomData } from '../../functions/create-vm/bootstrap/prepare.ts';
import { eventually } from '../support/eventually.ts';
import { aksClass, aksConfigIn, joinFileIn, kubeadmClass, launchOf } from '../support/launches.ts';
import { createNodeRig, SELF_MANAGED } from '../support/node-rig.ts';

const HARMLESS = ['bash', 'base64', 'cat', 'cut', 'grep', 'mkdir', 'nohup', 'rm', 'sed'];
const PROGRAMS = execFileSync('bash', ['-c', `type -P ${HARMLESS.join(' ')}`], { encoding: 'utf8' }).split('\n');
const KUBERNETES = (version: string) => ({
  kubelet: `echo Kubernetes v${version}`,
  kubeadm: `if [ "$1" = version ]; then echo v${version}; fi`,
});

/** A machine in a folder: a script's paths are moved into it, and its other commands only record that they ran. */
function machineWith(commands: Record<string, string>) {
  const root = mkdtempSync(join(tmpdir(), 'joiner-machine-'));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  const write = (path: string, text: string) => {
    mkdirSync(dirname(root + path), { recursive: true });
    writeFileSync(root + path, text, { mode: 0o755 });
  };
  const read = (path: string) => readFileSync(root + path, 'utf8');
  const always = { curl: '', modprobe: '', sysctl: '', swapoff: '', systemctl: '', sleep: '', 'apt-mark': '' };
  write('/calls', '');
  for (const [name, body] of Object.entries({ ...always, ...commands })) {
    write(`/bin/${name}`, `#!${PROGRAMS[0]}\necho "${name} $*" >>${root}/calls\n${body}\n`);
  }
  for (const [index, name] of HARMLESS.entries()) symlinkSync(PROGRAMS[index], `${root}/bin/${name}`);
  return {
    root,
    write,
    read,
    calls: () => read('/calls').replaceAll(root, ''),
    run(script: string, args: string[] = []) {
      const moved = script.replace(/\/(etc|opt|var)\//g, `${root}$&`);
      return spawnSync(PROGRAMS[0], ['-c', moved, 'script', ...args], {
        env: { PATH: `${root}/bin` },
        encoding: 'utf8',
      });
    },
  };
}

describe("an AKS node's boothook", () => {
  const DIRECTORY = '/opt/azure/containers';
  const boothook = () => prepareCustomData(createNodeRig().services, launchOf(aksClass()));

  it("writes the config for root alone, and starts the image's controller", async () => {
    const [machine, script] = [machineWith({}), await boothook()];
    expect(machine.run(script).status).toBe(0);
    expect(JSON.parse(machine.read(`${DIRECTORY}/aks-node-controller-config.json`))).toEqual(aksConfigIn(script));
    expect(statSync(`${machine.root}${DIRECTORY}/aks-node-controller-config.json`).mode & 0o777).toBe(0o600);
    expect(existsSync(`${machine.root}/var/log/azure/Microsoft.Azure.Extensions.CustomScript/events`)).toBe(true);
    expect(machine.calls()).toBe('systemctl start --no-block aks-node-controller.service\n');
  });

  it('prefers the launcher where the image has one', async () => {
    const machine = machineWith({});
    machine.write(`${DIRECTORY}/aks-node-controller-launcher.sh`, 'echo launched');
    machine.run(await boothook());
    await eventually(() => expect(machine.read('/var/log/azure/aks-node-controller.output')).toBe('launched\n'));
    expect(machine.calls()).toBe('');
  });

  it('does nothing on a later boot', async () => {
    const machine = machineWith({});
    machine.write(`${DIRECTORY}/provision.complete`, '');
    expect([machine.run(await boothook()).status, machine.calls()]).toEqual([0, '']);
  });
});

describe("a kubeadm node's join script", () => {
  async function boot(machine: ReturnType<typeof machineWith>, nodeClass = kubeadmClass()) {
    const text = await prepareCustomData(createNodeRig(SELF_MANAGED).services, launchOf(nodeClass));
    for (const name of ['join.json', 'cluster.json']) machine.write(`/etc/joiner/${name}`, joinFileIn(text, name));
    return machine.run(joinFileIn(text, 'join.sh'), parse(text).runcmd.at(-1).slice(2));
  }

  it('installs a runtime and the exact kubelet with apt, joins, and removes the token', async () => {
    const machine = machineWith({ 'apt-get': '', ...KUBERNETES('1.31.0') });
    machine.write('/etc/fstab', '/dev/a / ext4 defaults 0 1\n/swap none swap sw 0 0\n');
    expect((await boot(machine)).status).toBe(0);
    const steps = [
      'install containerd',
      'pkgs.k8s.io/core:/stable:/v1.34/deb/Release.key',
      'kubelet=1.34.3-\\* kubeadm=1.34.3-\\*',
      'modprobe -a overlay br_netfilter',
      'swapoff -a',
      'systemctl restart containerd',
      'kubeadm join --config /etc/joiner/join.json',
    ];
    expect(machine.calls()).toMatch(new RegExp(steps.join('.*'), 's'));
    expect(machine.read('/etc/containerd/config.toml')).toMatch(
      /bin_dir = "\S*\/opt\/cni\/bin".*SystemdCgroup = true/s,
    );
    expect(machine.read('/etc/sysctl.d/99-kubernetes.conf')).toContain('net.ipv4.ip_forward=1');
    expect(machine.read('/etc/fstab')).toBe('/dev/a / ext4 defaults 0 1\n#/swap none swap sw 0 0\n');
    expect(['join.json', 'cluster.json'].filter((name) => existsSync(`${machine.root}/etc/joiner/${name}`))).toEqual(
      [],
    );
  });

  it.each(['dnf', 'tdnf'])('installs with %s', async (manager) => {
    const machine = machineWith({ [manager]: '', kubeadm: '' });
    expect((await boot(machine)).status).toBe(0);
    expect(machine.calls()).toMatch(new RegExp(`^${manager} install .*kubelet-1.34.3 kubeadm-1.34.3$`, 'm'));
    expect(machine.read('/etc/yum.repos.d/kubernetes.repo')).toContain('gpgcheck=1');
  });

  it("installs nothing on a prepared image, and keeps the user's swap and containerd config", async () => {
    const machine = machineWith({ 'apt-get': '', containerd: '', ...KUBERNETES('1.34.3') });
    machine.write('/etc/containerd/config.toml', 'own');
    const own = 'write_files: [{path: /etc/containerd/config.toml, content: own}]';
    expect((await boot(machine, kubeadmClass(own, { kubelet: { failSwapOn: false } }))).status).toBe(0);
    expect(machine.calls()).not.toMatch(/apt-get|swapoff/);
    expect(machine.read('/etc/containerd/config.toml')).toBe('own');
  });

  it.each([
    ['azurelinux', {}, ['mask --now iptables', '-P INPUT ACCEPT', '-P FORWARD ACCEPT', '-P OUTPUT ACCEPT']],
    ['azurelinux', { iptables: 'echo -A INPUT -p tcp --dport 10250 -j ACCEPT' }, []],
    ['"rocky"', { 'firewall-cmd': 'echo "services: ssh"; echo "sources: "' }, ['disable --now firewalld']],
    ['"rocky"', { 'firewall-cmd': 'echo ports: 10250/tcp' }, []],
    ['"rocky"', { 'firewall-cmd': 'exit 252' }, []],
    ['ubuntu', {}, []],
  ])('opens the firewall of %s with %j only if it is in the way', async (id, commands, steps) => {
    const machine = machineWith({ containerd: '', iptables: '', ...KUBERNETES('1.34.3'), ...commands });
    machine.write('/etc/os-release', `NAME=Linux\nID=${id}\n`);
    expect((await boot(machine)).status).toBe(0);
    expect(machine.calls().match(/(\w+ --now|-P) .*/g) ?? []).toEqual(steps);
  });

  it('resets and tries again when the join fails, and fails in the end', async () => {
    const { kubelet, kubeadm } = KUBERNETES('1.34.3');
    const machine = machineWith({ containerd: '', kubelet, kubeadm: `${kubeadm}; [ "$1" != join ]` });
    expect((await boot(machine)).status).toBe(1);
    expect(machine.calls().match(/kubeadm join.*\nkubeadm reset/g)).toHaveLength(6);
  });

  it('says what an image with no package manager lacks', async () => {
    expect(await boot(machineWith({}))).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('needs containerd'),
    });
  });
});
