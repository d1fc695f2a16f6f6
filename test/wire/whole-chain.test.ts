import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { Kinds } from '../../shared/api/kinds.ts';
import { Label } from '../../shared/api/labels.ts';
import topology from '../../shared/events/topology.json' with { type: 'json' };
import { listAll } from '../../shared/ports/kubernetes.ts';
import { Claims } from '../../shared/state/claims.ts';
import { changeControls } from '../../shared/state/controls.ts';
import { dlq } from '../support/bus.ts';
import { podSpec, workload } from '../support/cluster-objects.ts';
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts';
import { eventually } from '../support/eventually.ts';
import { podsOf, poolAndClass } from '../support/served-cluster.ts';
import { toolsOrSkip } from '../support/tools.ts';
import { startWiredWorld, type WiredWorld } from '../support/wired-world.ts';

const tools = toolsOrSkip('control-plane', 'helm', 'node-22');
const WRITE_VM = 'Microsoft.Compute/virtualMachines/write';

describe.runIf(tools)('the whole chain, with nothing of ours mocked', () => {
  let plane: ControlPlane;
  let world: WiredWorld;

  beforeAll(async () => {
    plane = await startControlPlane();
    world = await startWiredWorld({ plane });
    await changeControls(world.access, { disruptionPaused: true });
    await plane.apply([...poolAndClass(), workload('Deployment', 'web', podSpec('1500m'), { replicas: 0 })]);
  });

  afterAll(async () => {
    await world?.stop();
    await plane?.stop();
  });

  const scale = (replicas: number) => plane.kubectl(['scale', 'deployment/web', `--replicas=${replicas}`]);

  /** Two of the pods fit a node. */
  async function expectAllToRun(replicas: number) {
    await eventually(async () => {
      const running = (await podsOf(plane, 'web')).filter(({ status }) => status.phase === 'Running');
      expect(running).toHaveLength(replicas);
      const nodes = (await listAll(plane.admin, Kinds.node)).map(({ metadata }) => metadata.name);
      expect(nodes).toHaveLength(replicas / 2);
      expect(
        world.azure
          .inventory()
          .vms.map(({ name }) => name)
          .sort(),
      ).toEqual(nodes.sort());
    });
  }

  it('runs every pod of a Deployment that is scaled up, though the first zone refuses', async () => {
    let refusedZone: string | undefined;
    world.azure.intercept(({ method, path, body }) => {
      if (refusedZone || method !== 'PUT' || !/\/virtualMachines\/[^/]+$/.test(path)) return undefined;
      [refusedZone] = body.zones;
      world.azure.refuse({ zone: refusedZone, code: 'ZonalAllocationFailed' });
      return undefined;
    });
    await scale(6);
    await expectAllToRun(6);

    const claims = await new Claims(world.access).listLive();
    expect(claims.flatMap(({ refusals }) => refusals)).toContainEqual(
      expect.objectContaining({ code: 'ZonalAllocationFailed' }),
    );
    const zones = (await listAll(plane.admin, Kinds.node)).map(({ metadata }) => metadata.labels[Label.zone]);
    for (const zone of zones) expect(zone).toMatch(new RegExp(`^westeurope-[^${refusedZone}]$`));
    expect(world.broker.deadLetters()).toEqual([]);
  });

  it('dead-letters a malformed message with its cause, and goes on', async () => {
    const properties = { type: 'cut.part', target: 'all' };
    const sessionId = world.options.cluster.name;
    await world.broker.sendRaw([{ messageId: 'torn', sessionId, body: Buffer.from('{"specversion":'), properties }]);
    await scale(8);
    await expectAllToRun(8);
    expect(world.broker.deadLetters()).toMatchObject([{ subscription: 'plan-nodes', messageId: 'torn' }]);
    expect((await dlq(world.access, ['list'])).stdout).toMatch(/plan-nodes +1 +MalformedMessage/);
    expect(await dlq(world.access, ['discard', 'torn', '--yes'])).toMatchObject({ code: 0 });
  });

  it('tells a pod that nothing can hold why, and creates no VM for it', async () => {
    const puts = world.azure.vmPuts.length;
    await plane.apply([workload('Deployment', 'huge', podSpec('900'), { replicas: 1 })]);
    await eventually(async () => {
      const events = await listAll(plane.admin, Kinds.event, { fieldSelector: 'reason=FailedScheduling' });
      const ours = events.filter((event) => event.source?.component === 'joiner');
      expect(ours).toMatchObject([
        { involvedObject: { name: expect.stringMatching(/^huge-/) }, message: expect.stringMatching(/900/) },
      ]);
    });
    expect(await new Claims(world.access).listLive()).toHaveLength(4);
    expect(world.azure.vmPuts).toHaveLength(puts);
  });

  it('dead-letters launches that lack a permission, and completes them when they are replayed', async () => {
    world.azure.deny(WRITE_VM);
    await scale(12);
    await eventually(() => expect(world.broker.deadLetters()).toHaveLength(2));
    const { stdout } = await dlq(world.access, ['list']);
    expect(stdout).toMatch(/create-vm +2 /);
    expect(stdout).toContain(WRITE_VM);
    expect(world.azure.inventory().vms).toHaveLength(4);

    world.azure.grant(WRITE_VM);
    expect(await dlq(world.access, ['replay'])).toMatchObject({ code: 0, stdout: '2 dead letters replayed.\n' });
    await expectAllToRun(12);
    expect(await new Claims(world.access).listLive()).toHaveLength(6);
    expect(world.broker.deadLetters()).toEqual([]);
  });

  it('needs no right that the chart does not give', () => {
    expect(world.logged.filter(({ msg }) => /Kubernetes could not .*\(40[13]\)/.test(msg))).toEqual([]);
  });

  it("runs on the Node of the function app and of the forwarder's image", () => {
    const infra = (name) => readFileSync(new URL(`../../infra/${name}`, import.meta.url), 'utf8');
    const [major] = process.versions.node.split('.');
    expect(infra('modules/function-app.bicep')).toContain(`name: 'node', version: '${major}'`);
    expect(infra('Dockerfile')).toContain(`/nodejs${major}-`);
  });

  it("loads Azure's entry point on Node 22, which registers a trigger for every subscription", async () => {
    const outfile = join(world.bundleFolder, 'load.js');
    const contents = `
      import { collectFunctions } from './servers/functions-core.ts';
      const functions = await collectFunctions(() => import(process.argv[2]));
      console.log(JSON.stringify([process.version, functions.flatMap(({ trigger }) => trigger.subscriptionName ?? [])]));`;
    const stdin = { contents, resolveDir: import.meta.dirname };
    await build({ stdin, outfile, bundle: true, platform: 'node', format: 'esm' });
    const args = [outfile, join(world.bundleFolder, 'functions', 'main.js')];
    const { stdout } = await promisify(execFile)(tools.path('node'), args, { env: world.settings });
    const [version, subscriptions] = JSON.parse(stdout);
    expect(version).toMatch(/^v22\./);
    expect(subscriptions.sort()).toEqual(topology.subscriptions.map(({ name }) => name).sort());
  });
});
