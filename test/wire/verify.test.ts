import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { Known } from '../../cli/input/known-kinds.ts';
import { register as verify } from '../../cli/verify/command.ts';
import { connectKubeconfig } from '../../shared/adapters/kubernetes/kubeconfig.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { Cuts } from '../../shared/state/cuts.ts';
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts';
import { eventually } from '../support/eventually.ts';
import { poolAndClass } from '../support/served-cluster.ts';
import { toolsOrSkip } from '../support/tools.ts';
import { serveTunnel } from '../support/tunnel.ts';
import { startWiredWorld, type WiredWorld } from '../support/wired-world.ts';
import { joiner } from '../unit/input/harness.ts';

describe.runIf(toolsOrSkip('control-plane', 'helm'))('joiner verify, on a real control plane and the real SDKs', () => {
  let plane: ControlPlane;
  let world: WiredWorld;
  let tunnel: Awaited<ReturnType<typeof serveTunnel>>;
  let vmsJoin = true;

  beforeAll(async () => {
    plane = await startControlPlane();
    // Only the functions go through it, as only they are outside the cluster's network.
    tunnel = await serveTunnel(plane.server);
    world = await startWiredWorld({
      plane,
      settings: { CLUSTER_ENDPOINT: tunnel.url },
      nodes: { joins: () => vmsJoin },
    });
    await plane.kubectl([
      'label',
      'namespace',
      world.options.cluster.namespace,
      'pod-security.kubernetes.io/enforce=restricted',
      '--overwrite',
    ]);
    await plane.apply(poolAndClass());
    await eventually(async () => (await new Cuts(world.access).latest())?.pools.length === 1);
  });

  afterAll(async () => {
    await world?.stop();
    await tunnel?.close();
    await plane?.stop();
  });

  /** Its last stage, once it is known that the earlier ones passed and that nothing is left. */
  async function lastStage(...flags: string[]) {
    const connect = async () => ({
      ...world.access,
      options: world.options,
      async callApp(query) {
        const url = `http://localhost/api/health?${new URLSearchParams(query)}`;
        const { status, body } = await world.host.invokeHttp('report-health', { url });
        return { status, body: JSON.parse(body) };
      },
      connectCluster: async (path) => connectKubeconfig(path),
      close: async () => {},
    });
    const args = ['verify', '--yes', '--kubeconfig', plane.kubeconfig, '-o', 'json', ...flags];
    const result = await joiner(args, '', [(program, context) => verify(program, context, connect)]);
    const { stages, leftBehind } = result.json();
    expect(result.code).toBe(stages.at(-1).status === 'ok' ? 0 : 1);
    expect(leftBehind).toEqual([]);
    const labelSelector = 'joiner.dev/verify';
    for (const kind of [Kinds.nodePool, Known.job, Kinds.pod])
      expect(await listAll(plane.admin, kind, { labelSelector })).toEqual([]);
    for (const kind of [Kinds.node, Kinds.nodeClaim]) expect(await listAll(plane.admin, kind)).toEqual([]);
    expect(await listAll(plane.admin, Kinds.secret, { fieldSelector: 'type=bootstrap.kubernetes.io/token' })).toEqual(
      [],
    );
    expect(world.azure.inventory()).toMatchObject({ vms: [], nics: [], disks: [] });
    expect(world.broker.deadLetters()).toEqual([]);
    return stages.at(-1);
  }

  const failed = (name, detail, fix) => ({
    name,
    status: 'failed',
    detail: expect.stringMatching(detail),
    fix: expect.stringMatching(fix),
  });

  it('passes', { timeout: 300_000 }, async () => {
    expect(await lastStage()).toMatchObject({ name: 'removal', status: 'ok' });
    expect(world.azure.vmPuts).toHaveLength(1);
  });

  it('names a subscription with no rule', async () => {
    const { rules } = world.broker.subscription('create-vm');
    const removed = rules.splice(0);
    onTestFinished(() => void rules.push(...removed));
    expect(await lastStage()).toMatchObject(failed('messages', /^Subscription create-vm has no rule/, /joiner deploy/));
  });

  it('names a missing role', async () => {
    const action = 'Microsoft.Compute/virtualMachines/write';
    world.azure.deny(action);
    onTestFinished(() => world.azure.grant(action));
    expect(await lastStage()).toMatchObject(failed('permissions', `lack ${action} on `, /joiner deploy/));
  });

  it('names a lack of quota', async () => {
    world.azure.setQuota({ regional: 0 });
    onTestFinished(() => world.azure.setQuota({ regional: 1000 }));
    expect(await lastStage()).toMatchObject(failed('capacity', /regional vCPU quota/, /Quotas/));
  });

  it('names a VM that never joins, with its boot log and without its token', { timeout: 300_000 }, async () => {
    vmsJoin = false;
    world.azure.onVmStarted(async ({ name }) => {
      const [{ data }] = await listAll(plane.admin, Kinds.secret, {
        fieldSelector: 'type=bootstrap.kubernetes.io/token',
      });
      const token = `${atob(data['token-id'])}.${atob(data['token-secret'])}`;
      world.azure.setBootLog(name, `joining as ${token}\nlookup api.example: no such host\n`);
    });
    expect(await lastStage('--join-timeout', '2s')).toMatchObject({
      ...failed('registration', /did not join the cluster in 2s/, /reach the API server/),
      bootLog: ['joining as [masked]', 'lookup api.example: no such host'],
    });
  });

  it('names an API server that the functions cannot reach', async () => {
    tunnel.block();
    expect(await lastStage()).toMatchObject(failed('cluster', /Kubernetes/, /private API server/));
  });
});
