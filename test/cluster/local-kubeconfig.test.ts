import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { Kinds } from '../../shared/api/kinds.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { podSpec, workload } from '../support/cluster-objects.ts';
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts';
import { eventually } from '../support/eventually.ts';
import { podsOf, poolAndClass } from '../support/served-cluster.ts';
import { toolsOrSkip } from '../support/tools.ts';

const BUILD_SCRIPT = fileURLToPath(new URL('../../scripts/build.mjs', import.meta.url));

describe.runIf(toolsOrSkip('control-plane'))('joiner local --kubeconfig', () => {
  let plane: ControlPlane;
  let folder: string;

  beforeAll(async () => {
    folder = await mkdtemp(join(tmpdir(), 'joiner-local-'));
    await writeFile(join(folder, 'package.json'), '{"type":"module"}');
    const building = promisify(execFile)(process.execPath, [BUILD_SCRIPT, '--out', folder, 'cli']);
    [plane] = await Promise.all([startControlPlane(), building]);
  });

  afterAll(async () => {
    await plane?.stop();
    await rm(folder, { recursive: true, force: true });
  });

  function joinerLocal(manifests?: object[]) {
    const args = [
      'local',
      '--serve',
      '--kubeconfig',
      plane.kubeconfig,
      '-o',
      'json',
      ...(manifests ? ['-f', '-'] : []),
    ];
    const child = spawn(process.execPath, [join(folder, 'cli', 'main.js'), ...args], { env: { HOME: folder } });
    onTestFinished(() => void child.kill('SIGKILL'));
    child.stdin.end(JSON.stringify({ apiVersion: 'v1', kind: 'List', items: manifests }));
    child.stdin.on('error', () => undefined);
    const output = { stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr'] as const) {
      child[name].setEncoding('utf8').on('data', (chunk) => {
        output[name] += chunk;
      });
    }
    return { child, ended: once(child, 'close').then(([code]) => ({ code, ...output })) };
  }

  const names = async (kind: typeof Kinds.node, namespace?: string) =>
    (await listAll(plane.admin, kind, { namespace })).map(({ metadata }) => metadata.name);

  it('refuses a cluster that has a real node, and changes nothing in it', async () => {
    await plane.admin.create(Kinds.node, { metadata: { name: 'aks-system-0' } });
    onTestFinished(() => plane.admin.delete(Kinds.node, { name: 'aks-system-0' }));
    const { code, stdout, stderr } = await joinerLocal(poolAndClass()).ended;
    expect([code, stdout]).toEqual([2, '']);
    expect(stderr).toContain('has real nodes, such as aks-system-0');
    expect([await names(Kinds.node), await names(Kinds.customResourceDefinition)]).toEqual([['aks-system-0'], []]);
  });

  it('serves the cluster and --local until Ctrl-C, then prints the outcome and removes its own nodes', async () => {
    await plane.apply([workload('Deployment', 'earlier', podSpec('1500m'), { replicas: 1 })]);
    const web = workload('Deployment', 'web', podSpec('1500m'), { replicas: 3 });
    const { child, ended } = joinerLocal([...poolAndClass(), web]);
    await eventually(async () => {
      const pods = [...(await podsOf(plane, 'web')), ...(await podsOf(plane, 'earlier'))];
      return pods.filter(({ status }) => status.phase === 'Running').length === 4;
    });
    const served = await names(Kinds.node);
    const [{ metadata, spec, status }] = await podsOf(plane, 'web');
    expect(status.containerStatuses).toMatchObject([{ ready: true, state: { running: {} } }]);
    const explain = [join(folder, 'cli', 'main.js'), 'explain', `pod/${metadata.name}`, '--local'];
    const explained = await promisify(execFile)(process.execPath, explain, { env: { HOME: folder } });
    expect(explained.stdout).toContain(`bound to node ${spec.nodeName}`);
    child.kill('SIGINT');

    const { code, stdout, stderr } = await ended;
    expect(code, stderr).toBe(0);
    const outcome = JSON.parse(stdout);
    expect(outcome).toMatchObject({ pods: { running: 4, pending: 0 }, vms: 2, deadLetters: 0 });
    expect(outcome.nodes.map(({ name }) => name).sort()).toEqual(served);
    expect([await names(Kinds.node), await names(Kinds.nodeClaim)]).toEqual([[], []]);
    expect(await names(Kinds.secret, 'kube-system')).toEqual([]);
  });
});
