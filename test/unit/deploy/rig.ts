import { execFile } from 'node:child_process';
import { cpSync } from 'node:fs';
import { basename, delimiter, join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { readSettingsFile } from '../../../cli/connect.ts';
import { register as deploy } from '../../../cli/deploy/command.ts';
import { run } from '../../../cli/run.ts';
import { register as uninstall } from '../../../cli/uninstall/command.ts';
import { LOCAL_CA_CERTIFICATE, LOCAL_SSH_PUBLIC_KEY } from '../../../local/azure/identities.ts';
import { mergePatch } from '../../../local/cluster/api/json.ts';
import type { Clock } from '../../../shared/base/clock.ts';
import { parseOptions } from '../../../shared/options/parse.ts';
import { contextOf, fileOf, folderOf } from '../input/harness.ts';
import { operate } from '../operations/rig.ts';
import { API_SERVER, FakeAzure, readJson } from './fake-azure.ts';
import { type FakeCommand, fakeTools } from './fake-tools.ts';

export const CEILINGS = ['--max-vcpus', '400', '--max-hourly-cost', '25.5'];
export const AKS = ['--cluster', 'shop', '--cluster-resource-group', 'shop', ...CEILINGS];
export const selfManaged = () => [
  ...['--cluster', 'metal', '--kind', 'self-managed', '--location', 'West Europe', '--node-resource-group', 'workers'],
  '--forwarder-vm-identity',
  ...['--ssh-public-key', fileOf('id.pub', `\uFEFF${LOCAL_SSH_PUBLIC_KEY}\r\n`), ...CEILINGS],
];

/** The last run's calls that were not reads. */
export const changes = (tools) =>
  tools.names().filter((name) => / (create|build|upgrade|apply|set|config-zip|delete|register)$/.test(name));

const KUBECTL = 'context kubeconfig?';
const HELM = 'namespace kube-context kubeconfig?';

/** A cluster behind `kubectl` and `helm`. test/cluster/chart.test.ts uses the real ones. */
class FakeCluster {
  server = `https://${API_SERVER}:443`;
  ca = Buffer.from(LOCAL_CA_CERTIFICATE).toString('base64');
  helm = '4.2.0';
  deployments: object[] = [];
  leases: object[] = [];
  /** Categories by name. */
  crds = new Map<string, string[]>();
  /** The release's, while there is one. */
  values;

  readonly commands: Record<string, FakeCommand> = {
    'kubectl version': { flags: 'client!', run: () => 'v1.34.3' },
    'kubectl config current-context': { flags: 'kubeconfig?', run: () => 'shop\n' },
    'kubectl config view': {
      flags: `${KUBECTL} minify! flatten! output`,
      run: () => ({ server: this.server, 'certificate-authority-data': this.ca }),
    },
    'kubectl get deployments': {
      flags: `${KUBECTL} selector all-namespaces! output`,
      run: () => ({ items: this.deployments }),
    },
    'kubectl get leases': {
      flags: `${KUBECTL} field-selector all-namespaces! output`,
      run: () => ({ items: this.leases }),
    },
    'kubectl get customresourcedefinition': {
      flags: `${KUBECTL} ignore-not-found! output`,
      operands: 1,
      run: (_, [name]) => (this.crds.has(name) ? { spec: { names: { categories: this.crds.get(name) } } } : ''),
    },
    'kubectl apply': {
      flags: `${KUBECTL} server-side! force-conflicts! field-manager filename`,
      run: ({ filename }) => void this.crds.set(basename(filename, '.yaml'), ['joiner']),
    },
    'kubectl get secrets': {
      flags: `${KUBECTL} namespace selector output`,
      run: () =>
        (this.values?.functions.tokens ?? []).map((name) => `secret/joiner-functions-token-${name}\n`).join(''),
    },
    'kubectl get deployment/joiner-forwarder': {
      flags: `${KUBECTL} namespace ignore-not-found! output`,
      run: () => this.values?.image.reference ?? '',
    },
    'kubectl get': { flags: `${KUBECTL} namespace output`, operands: 1, run: (_, [name]) => btoa(`stub-of-${name}`) },
    'kubectl diff': { flags: `${KUBECTL} filename`, run: () => '' },
    'kubectl wait': { flags: `${KUBECTL} namespace for timeout`, operands: 1, run: () => '' },
    'kubectl rollout status': { flags: `${KUBECTL} namespace timeout`, operands: 1, run: () => '' },
    'helm version': { flags: '', run: () => `version.BuildInfo{Version:"v${this.helm}", GoVersion:"go1.26.3"}` },
    'helm list': { flags: `${HELM} filter short!`, run: () => (this.values ? 'joiner\n' : '') },
    'helm get values': { flags: `${HELM} output`, operands: 1, run: () => this.values },
    'helm template': { flags: `${HELM} values*`, operands: 2, run: () => '' },
    'helm upgrade': {
      flags: `${HELM} values* install! create-namespace! skip-crds! reset-values! server-side?`,
      operands: 2,
      run: ({ values }, _, fullPath) => {
        this.values = values.map(fullPath).map(readJson).reduce(mergePatch, {});
      },
    },
    'helm uninstall': {
      flags: `${HELM} ignore-not-found! wait!`,
      operands: 1,
      run: () => {
        this.values = undefined;
      },
    },
  };
}

/** A package whose bundles are one line each. */
function stubPackage(): string {
  const root = folderOf({ 'dist/functions/main.js': '// functions', 'dist/forwarder/main.js': '// forwarder' });
  for (const name of ['infra', 'host.json', 'shared/events/topology.json', 'shared/ports/containers.json']) {
    cpSync(fileURLToPath(new URL(`../../../${name}`, import.meta.url)), join(root, name), { recursive: true });
  }
  return root;
}

/**
 * With `realTools`, a PATH that holds helm and kubectl, only `az` is a fake.
 * With that or `asProcesses`, `deploy` finds each tool on PATH and starts it.
 */
export async function deployRig({ realTools = undefined as string | undefined, asProcesses = false } = {}) {
  const [azure, cluster] = [new FakeAzure(), new FakeCluster()];
  const tools = await fakeTools({ ...azure.commands, ...(!realTools && cluster.commands) });
  const root = stubPackage();
  const settings = join(root, 'joiner.settings.json');
  const env = { PATH: [tools.folder, realTools].filter(Boolean).join(delimiter), HOME: root };
  const start = realTools || asProcesses ? undefined : tools.start;
  let now = Date.now();
  const clock: Clock = {
    now: () => now,
    async sleep(ms) {
      now += ms;
    },
  };

  // The functions that the probe reaches, with no forwarder to give them other work.
  const functions = operate({ objects: [] });
  functions.world.host.start();
  const nextConnections = [];
  async function connect(flags) {
    parseOptions(await readSettingsFile(flags.settings));
    return nextConnections.shift() ?? functions.deployment;
  }

  async function joiner(register, args: string[], answer?: string) {
    const { context, written } = contextOf(answer, env);
    Object.assign(context.stdin, { isTTY: answer !== undefined });
    tools.calls.length = 0;
    return { code: await run([register], [args[0], '--settings', settings, ...args.slice(1)], context), ...written };
  }

  return {
    ...{ azure, cluster, tools, root, settings, env, clock, functions },
    connectNextTo: (deployment) => nextConnections.push(deployment),
    /** Runs an export's steps, which use kubectl's current context. */
    install(folder: string) {
      for (const command of Object.values(cluster.commands))
        command.flags = command.flags.replace(/context\b/, 'context?');
      return promisify(execFile)(join(folder, 'install.sh'), { env: { ...env, PATH: `${env.PATH}:/usr/bin:/bin` } });
    },
    deploy: (...args: string[]) =>
      joiner(
        (program, context) => deploy(program, context, { connect, clock, start, root: pathToFileURL(root) }),
        ['deploy', ...args],
      ),
    uninstall: (access, args: string[], answer?: string) =>
      joiner(
        (program, context) => uninstall(program, context, async () => ({ ...access, close: async () => {} })),
        ['uninstall', ...args],
        answer,
      ),
  };
}
