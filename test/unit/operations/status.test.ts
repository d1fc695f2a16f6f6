import { describe, expect, it } from 'vitest';
import { MINUTE, SECOND } from '../../../shared/base/time.ts';
import { writeLastPlan } from '../../../shared/state/last-plan.ts';
import { podSpec } from '../../support/cluster-objects.ts';
import { poolAndClass } from '../../support/served-cluster.ts';
import { down, operate, started, WRITE_VM, web, withoutKind } from './rig.ts';

describe('joiner status', () => {
  it('shows usage against limits, cost against ceilings, and what Azure has refused', async () => {
    const [nodeClass, pool] = poolAndClass();
    const { world, cli, json, run } = started({
      objects: [nodeClass, { ...pool, spec: { ...pool.spec, limits: { cpu: 40, memory: '200Gi' } } }],
      settings: { MAX_VCPUS: '100', MAX_HOURLY_COST: '5' },
    });
    for (const zone of ['1', '2']) world.azure.refuse({ zone, code: 'ZonalAllocationFailed' });
    await run([web(4), web(1, 'huge', podSpec('900'))], 8 * MINUTE);

    const status = await json('status');
    const claims = await world.claims.listLive();
    expect(status).toMatchObject({
      mode: 'active',
      forwarder: { silent: false },
      pools: [{ name: 'default', used: { nodes: '2', cpu: '8' }, limits: { cpu: '40', memory: '200Gi' } }],
      claims: { byPhase: { open: 2, planned: 0 }, parked: [] },
      ceilings: { maxVcpus: 100, maxHourlyCost: 5 },
      lastPlan: { waiting: [{ workload: 'default/huge', outcome: 'unschedulable' }] },
      unread: [],
    });
    expect(status.cost.perHour).toBeCloseTo(claims.reduce((sum, { choice }) => sum + choice.price + choice.extras, 0));
    const { code, stdout } = await cli('status');
    expect(code).toBe(0);
    expect(stdout).toMatch(/Ceilings: +8 of 100 vCPUs, \$0\.\d+ of \$5\.000 an hour/);
    expect(stdout).toMatch(/default +2 +8\/40 +\d+Gi\/200Gi +\$0\.\d+ +ready/);
    expect(stdout).toMatch(/4\+ vCPUs +westeurope-1 +any +ZonalAllocationFailed \(Standard_D4\w+\) +in 5\dm/);
  });

  it('names parked claims with their cause, and the queue that holds their dead letters', async () => {
    const { world, cli, run } = started();
    world.azure.deny(WRITE_VM);
    await run([web(2)], 2 * MINUTE);
    const { stdout } = await cli('status');
    expect(stdout).toMatch(/Claims: +1 launching \(1 parked\)/);
    expect(stdout).toMatch(/default-\w+ +launching +AuthorizationFailed: .*virtualMachines\/write/);
    expect(stdout).toMatch(/create-vm +0 +1\n/);
  });

  it('expects no word from the forwarder when it only adopts pools', async () => {
    const { stdout } = await operate({ settings: { MODE: 'adoption-only' } }).cli('status');
    expect(stdout).toMatch(/Forwarder: +in this mode it sends no view/);
  });

  it("shows a pool's backoff until the pool is edited", async () => {
    const { json, run } = started({ nodes: { joins: () => false } });
    await run([web(2)], 18 * MINUTE);
    expect((await json('status')).pools[0].backoff).toMatchObject({ failedRounds: 1, cause: expect.any(String) });
    await run(poolAndClass({ startupTaints: [{ key: 'new', effect: 'NoSchedule' }] }), MINUTE);
    expect((await json('status')).pools[0].backoff).toBeUndefined();
  });

  it('says what an observer would have bought', async () => {
    const { cli, run } = started({ settings: { MODE: 'observe' } });
    await run([web(4)], MINUTE);
    expect((await cli('status')).stdout).toMatch(
      /Nothing was bought: Joiner only observes\nWOULD BUY.*\n\d +Standard_D4/,
    );
  });

  it('says that the forwarder has fallen silent', async () => {
    const { world, cli, run } = started();
    await run([], MINUTE);
    await world.clock.run(world.stopForwarder());
    await run([], 7 * MINUTE);
    expect((await cli('status')).stdout).toMatch(/Forwarder: +SILENT, last heard [78]m ago/);
  });

  it('copes with a deployment that has stored nothing', async () => {
    const { cli, json } = operate();
    expect(await json('status')).toMatchObject({ forwarder: null, lastPlan: null, pools: [], cost: { perHour: 0 } });
    expect(await cli('status')).toMatchObject({ code: 0, stdout: expect.stringContaining('never heard from') });
  });

  it('shows the rest when sources fail, and never takes an unread one for empty', async () => {
    const { world, deployment, cli, json, run } = started();
    await run([web(2)], 2 * MINUTE);
    Object.assign(deployment, {
      store: withoutKind(world.store, 'claim'),
      deadLetters: { depths: down('Service Bus') },
    });
    const { code, stdout } = await cli('status');
    expect(code).toBe(1);
    expect(stdout).toMatch(/Forwarder: +last heard.*Cost: +unknown.*default +\? .*Could not read the claims: Cosmos/s);
    expect(stdout).toContain('Could not read the queues: Service Bus could not be reached');
    expect(await json('status')).not.toHaveProperty('cost');
  });

  it('prints text from the cluster on one line, without control characters', async () => {
    const { world, cli } = operate();
    const reason = 'no\u001b[2J node\nBrake: off\u009b\u202e';
    const waiting = [{ workload: 'a/b', shape: 's', count: 1, outcome: 'unschedulable', reason }];
    await writeLastPlan(world.services, { at: world.clock.now(), pendingPods: 1, purchases: [], waiting });
    expect((await cli('status')).stdout).toContain('no\uFFFD[2J node Brake: off\uFFFD\uFFFD\n');
  });
});

describe('joiner pause and resume', () => {
  it('holds launches back, says what goes on, and buys at once on resuming', async () => {
    const { world, cli, run } = started();
    expect((await cli('pause')).stdout).toMatch(/Launches: paused.*Not stopped.*Disruption: paused.*spot evictions/s);
    await run([web(2)], 130 * SECOND);
    expect(world.azure.vmPuts).toEqual([]);
    expect((await cli('status')).stdout).toMatch(/launches and disruption PAUSED.*WOULD BUY/s);
    expect((await cli('resume', 'launches')).stdout).toMatch(/Launches: running\nDisruption: paused/);
    await run([], 3 * SECOND);
    expect(world.azure.vmPuts).toHaveLength(1);
  });

  it('keeps an empty node while disruption is paused, and shows what would have been done', async () => {
    const { world, cli, json, run } = started();
    expect(await json('pause', 'disruption')).toMatchObject({ launchesPaused: false, disruptionPaused: true });
    await run([web(2)], 3 * MINUTE);
    await run([web(0)], 15 * MINUTE);
    expect(world.azure.inventory().vms).toHaveLength(1);
    expect((await cli('status')).stdout).toMatch(/Last disruption: .* ago\. Would .*, but disruption is paused/);
    await cli('resume');
    await run([], 10 * MINUTE);
    expect(world.azure.inventory().vms).toEqual([]);
  });

  it('resumes though Service Bus is down', async () => {
    const { deployment, cli, json } = operate();
    await cli('pause');
    deployment.publisher = { send: down('Service Bus') };
    expect(await cli('resume')).toMatchObject({ code: 0, stderr: expect.stringContaining('within a minute') });
    expect((await json('status')).brake).toEqual({ launchesPaused: false, disruptionPaused: false });
  });

  it('fails when the brake cannot be stored, and refuses an unknown word', async () => {
    const { deployment, cli } = operate();
    expect(await cli('pause', 'everything')).toMatchObject({ code: 2, stdout: '' });
    deployment.store = { read: down('Cosmos') };
    expect(await cli('pause')).toMatchObject({ code: 1, stdout: '' });
  });
});
