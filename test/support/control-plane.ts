import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { connectKubernetes } from '../../shared/adapters/kubernetes/connect.ts';
import type { Kubernetes } from '../../shared/ports/kubernetes.ts';
import { toolsOrSkip } from './tools.ts';

const SCRIPT = fileURLToPath(new URL('../../scripts/control-plane.sh', import.meta.url));

export interface ControlPlaneOptions {
  version?: '1.34' | '1.34.3' | '1.33' | '1.33.4';
  /** kube-scheduler's own default is 50. Ours is 1,000, to keep tests short. */
  schedulerQps?: number;
  apiServerArgs?: string[];
  controllerArgs?: string[];
}

export interface ControlPlane {
  /** The path of the administrator's kubeconfig. */
  kubeconfig: string;
  admin: Kubernetes;
  server: string;
  /** PEM. */
  ca: string;
  /** Gives stdout, and rejects with stderr when kubectl fails. */
  kubectl(args: string[], input?: string): Promise<string>;
  /** CRDs go first and are served by the time it resolves. */
  apply(objects: readonly object[]): Promise<void>;
  /** The account must exist. */
  asServiceAccount(namespace: string, name: string): Promise<Kubernetes>;
  /** As if it were far behind. Call the result to let it run again. */
  pauseScheduler(): () => void;
  stop(): Promise<void>;
}

/** The servers live only while this process holds the script's stdin, so even a killed test leaves none behind. */
async function hold(folder: string, env: NodeJS.ProcessEnv): Promise<() => Promise<void>> {
  const child = spawn('bash', [SCRIPT, 'hold', folder], { env, detached: true });
  let errors = '';
  child.stderr.on('data', (chunk) => {
    errors += chunk;
  });
  const closed = once(child, 'close');
  const started = await Promise.race([once(child.stdout, 'data').then(() => true), closed.then(() => false)]);
  if (!started) throw new Error(`The control plane did not start:\n${errors}`);
  return async () => {
    child.stdin.end();
    await closed;
  };
}

async function applyWith(kubectl: ControlPlane['kubectl'], objects: readonly object[]): Promise<void> {
  const isDefinition = (object: object) => 'kind' in object && object.kind === 'CustomResourceDefinition';
  const listOf = (items: object[]) => JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
  const apply = (items: object[]) => kubectl(['apply', '--server-side', '--force-conflicts', '-f', '-'], listOf(items));
  const definitions = objects.filter(isDefinition);
  const others = objects.filter((object) => !isDefinition(object));
  if (definitions.length > 0) {
    await apply(definitions);
    await kubectl(['wait', '--for=condition=Established', '--timeout=60s', '-f', '-'], listOf(definitions));
  }
  if (others.length > 0) await apply(others);
}

/** Guard the suite with `describe.runIf(toolsOrSkip('control-plane'))`. */
export async function startControlPlane(options: ControlPlaneOptions = {}): Promise<ControlPlane> {
  const tools = toolsOrSkip(options.version?.startsWith('1.33') ? 'control-plane-1.33' : 'control-plane');
  if (!tools) throw new Error('A control plane needs micromamba or conda');
  const folder = mkdtempSync(join(tmpdir(), 'joiner-control-plane-'));
  const stop = await hold(folder, {
    ...tools.env,
    CP_TIMEOUT: '180',
    CP_SCHEDULER_QPS: String(options.schedulerQps ?? 1000),
    CP_CONTROLLER_ARGS: options.controllerArgs?.join(' ') ?? '',
    CP_APISERVER_ARGS: options.apiServerArgs?.join(' ') ?? '',
  });

  const read = (name: string) => readFileSync(join(folder, name), 'utf8');
  const kubeconfig = join(folder, 'kubeconfig');
  const server = /server: "(.*?)"/.exec(read('kubeconfig'))?.[1] ?? '';
  const [ca, cert, key] = [read('ca.crt'), read('admin.crt'), read('admin.key')];
  const kubectl: ControlPlane['kubectl'] = async (args, input) => {
    const flags = [`--kubeconfig=${kubeconfig}`, `--cache-dir=${join(folder, 'cache')}`];
    const running = promisify(execFile)(tools.path('kubectl'), [...flags, ...args], { maxBuffer: 2 ** 28 });
    // kubectl may exit before it reads its input. Its own message then says why.
    running.child.stdin?.on('error', () => undefined).end(input);
    return (await running).stdout;
  };
  return {
    kubeconfig,
    server,
    ca,
    kubectl,
    stop,
    admin: connectKubernetes(async () => ({ server, ca, cert, key })),
    apply: (objects) => applyWith(kubectl, objects),
    pauseScheduler() {
      const pid = Number(read('kube-scheduler.pid'));
      process.kill(pid, 'SIGSTOP');
      return () => void process.kill(pid, 'SIGCONT');
    },
    async asServiceAccount(namespace, name) {
      const token = (await kubectl(['create', 'token', name, '--namespace', namespace])).trim();
      return connectKubernetes(async () => ({ server, ca, token }));
    },
  };
}
