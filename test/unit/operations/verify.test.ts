import { describe, expect, it } from 'vitest';
import { Known } from '../../../cli/input/known-kinds.ts';
import { maskSecrets } from '../../../functions/report-health/boot-log.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { LastingError } from '../../../shared/base/errors.ts';
import { MINUTE } from '../../../shared/base/time.ts';
import { listAll } from '../../../shared/ports/kubernetes.ts';
import { poolAndClass } from '../../support/served-cluster.ts';
import { operate, started, WRITE_VM, web } from './rig.ts';

async function running(settings = {}) {
  const rig = started(settings);
  await rig.run([], 2 * MINUTE);
  return rig;
}

async function expectNothingLeft({ world }) {
  const names = async (kind) => (await listAll(world.cluster.api, kind)).map(({ metadata }) => metadata.name);
  for (const kind of [Known.job, Kinds.pod, Kinds.node, Kinds.nodeClaim]) expect(await names(kind)).toEqual([]);
  expect(await names(Kinds.nodePool)).toEqual(['default']);
  expect(world.azure.inventory()).toMatchObject({ vms: [], nics: [], disks: [] });
  expect(world.broker.deadLetters()).toEqual([]);
  const kinds = world.store.items().map(({ kind }) => kind);
  for (const kind of ['probe-answer', 'failure', 'pool-health', 'avoided-sizes']) expect(kinds).not.toContain(kind);
}

/** The stage that failed, with its cause and fix as one text. */
async function failure(rig, ...flags) {
  const { code, json } = await rig.cli('verify', '--yes', '-o', 'json', ...flags);
  const { outcome, stages, leftBehind } = json();
  expect([code, outcome, leftBehind]).toEqual([1, 'failed', []]);
  const { name, detail, fix } = stages.at(-1);
  return `${name}: ${detail} Fix: ${fix}`;
}

const refusingVmPuts = (status, code, message) => (request) =>
  request.method === 'PUT' && /virtualMachines\/[^/]+$/.test(request.path)
    ? { status, body: { error: { code, message } } }
    : undefined;

describe('joiner verify', () => {
  it('says what it will cost, times each stage, buys one VM and leaves nothing', async () => {
    const rig = await running();
    const { code, stdout, stderr } = await rig.cli('verify', '--yes');
    expect([...stdout.matchAll(/^ok +(\w+) +[\d.]+ s /gm)].map(([, name]) => name).join(' ')).toBe(
      'messages cluster permissions capacity plan vm registration running removal',
    );
    const [, offering, price] = /can buy (.*) in zone.*, at \$([\d.]+) an hour/.exec(stdout);
    expect(stdout).toContain(`Planned ${offering}`);
    expect(stderr).toContain(`10 minutes of the VM cost about $${(price / 6).toFixed(3)}`);
    expect(stdout).toMatch(/The empty node was removed.*Nothing is left behind\.\n$/s);
    expect([code, rig.world.azure.vmPuts.length]).toEqual([0, 1]);
    await expectNothingLeft(rig);
  });

  it('buys nothing without consent', async () => {
    const rig = await running();
    const { code, stderr } = await rig.cli('verify');
    expect([code, stderr]).toEqual([2, expect.stringMatching(/cost about.*Add --yes/s)]);
    await rig.run([], MINUTE);
    expect(rig.world.azure.vmPuts).toEqual([]);
    await expectNothingLeft(rig);
  });

  it("buys a node of its own beside a user's, though their pool is full and disruption is paused", async () => {
    const [nodeClass, pool] = poolAndClass();
    const rig = await running({
      objects: [nodeClass, { ...pool, spec: { ...pool.spec, limits: { cpu: 4 } } }, web(3)],
    });
    await rig.cli('pause', 'disruption');
    const before = [rig.world.azure.inventory().vms, rig.world.cluster.podCounts()];
    expect(before[1]).toEqual({ running: 2, pending: 1 });
    expect(await rig.json('verify', '--yes')).toMatchObject({ outcome: 'passed', leftBehind: [] });
    expect([rig.world.azure.inventory().vms, rig.world.cluster.podCounts()]).toEqual(before);
  });

  it.each([
    [/^permissions: .*lack \S+virtualMachines\/delete/, (rig) => rig.world.azure.deny('*/virtualMachines/delete')],
    [/^permissions: Launches are paused.*joiner resume/, (rig) => rig.cli('pause')],
    [/^capacity: .*quota.*Fix: Ask for more vCPUs/, (rig) => rig.world.azure.setQuota({ regional: 2 })],
    [
      /^capacity: Your kubeconfig is not for local/,
      (rig) =>
        Object.assign(rig.deployment, {
          connectCluster: async () => operate({ objects: [web(0), ...poolAndClass()] }).world.cluster.api,
        }),
    ],
    [/^capacity: .*ceiling.*--max-vcpus/, () => {}, { MAX_VCPUS: '2' }],
    [/^permissions: In observe mode/, () => {}, { MODE: 'observe' }],
  ])('stops before it buys anything at %s', async (pattern, spoil, settings = {}) => {
    const rig = await running({ settings });
    await spoil(rig);
    expect(await failure(rig)).toMatch(pattern);
    expect(rig.world.azure.vmPuts).toEqual([]);
    await expectNothingLeft(rig);
  });

  it('tells an operator who may not write to the cluster so, and reports nothing as left', async () => {
    const rig = await running();
    const { api } = rig.world.cluster;
    const forbidden = () => Promise.reject(new LastingError('KubernetesForbidden', 'Forbidden'));
    const reader = { get: api.get.bind(api), listPages: api.listPages.bind(api), create: forbidden, delete: forbidden };
    rig.deployment.connectCluster = async () => reader;
    expect(await failure(rig)).toMatch(/^plan: Forbidden Fix: You need the right to create/);
  });

  it('removes the pool of a run that was killed an hour ago, and not that of one under way', async () => {
    const [, pool] = poolAndClass();
    const trialPool = (name) => ({ ...pool, metadata: { name, labels: { 'joiner.dev/verify': name } } });
    const rig = await running();
    const old = trialPool('old');
    rig.world.cluster.apply([{ ...old, metadata: { ...old.metadata, creationTimestamp: '2025-01-01T00:00:00Z' } }]);
    await rig.run([trialPool('new')], MINUTE);
    await rig.cli('verify', '--yes');
    const pools = await listAll(rig.world.cluster.api, Kinds.nodePool);
    expect(pools.map(({ metadata }) => metadata.name).sort()).toEqual(['default', 'new']);
  });

  it('waits for a class that was applied a moment before', async () => {
    const [nodeClass, pool] = poolAndClass();
    const rig = await running({ objects: [pool] });
    void rig.world.clock.sleep(MINUTE).then(() => rig.world.cluster.apply([nodeClass]));
    expect(await rig.json('verify', '--yes')).toMatchObject({ outcome: 'passed' });
  });

  it('refuses a pool that does not exist', async () => {
    const { code, stderr } = await (await running()).cli('verify', '--pool', 'gpu');
    expect([code, stderr]).toEqual([2, expect.stringContaining('no NodePool gpu')]);
  });

  it.each([
    [/^vm: create-vm gave up.*virtualMachines\/write/, refusingVmPuts(403, 'AuthorizationFailed', `No ${WRITE_VM}`)],
    [
      /^(plan|vm): .*quota/i,
      refusingVmPuts(409, 'OperationNotAllowed', 'exceeding approved Total Regional Cores quota'),
    ],
  ])('names a refusal that no check foresaw, and removes its traces: %s', async (pattern, refuse) => {
    const rig = await running();
    rig.world.azure.intercept(refuse);
    expect(await failure(rig)).toMatch(pattern);
    await expectNothingLeft(rig);
  });

  it('shows the boot log of a VM that never joins, without its token', async () => {
    const rig = await running({ nodes: { joins: () => false } });
    const log = '\x1b[32mOK\x1b[0m joining with abcdef.0123456789abcdef\r\nlookup api.example: no such host\r\n';
    rig.world.azure.onVmStarted(({ name }) => rig.world.azure.setBootLog(name, log));
    const { code, stdout } = await rig.cli('verify', '--yes');
    expect(stdout).toMatch(/^failed +registration .* did not join the cluster in 10m/m);
    expect(stdout).toContain('  | OK joining with [masked]\n  | lookup api.example: no such host\n');
    expect([code, rig.world.azure.vmPuts.length]).toEqual([1, 1]);
    await expectNothingLeft(rig);
  });

  it('names the startup taint that nothing lifts', async () => {
    const startupTaints = [{ key: 'example.com/agent', effect: 'NoSchedule' }];
    const rig = await running({ objects: poolAndClass({ startupTaints }) });
    expect(await failure(rig)).toMatch(/^running: .*example.com\/agent.*Fix: Remove from the pool/);
    await expectNothingLeft(rig);
  });

  it('says so when its VM cannot be deleted, and keeps the dead letter that will do it', async () => {
    const rig = await running();
    rig.world.azure.onVmStarted(() => rig.world.azure.deny('*/virtualMachines/delete'));
    const { stages, leftBehind } = await rig.json('verify', '--yes');
    expect(stages.at(-1)).toMatchObject({ name: 'removal', status: 'failed' });
    expect(leftBehind).toEqual([expect.stringMatching(/the VM joiner-\S+\. .*joiner dlq replay/)]);
    expect(rig.world.broker.deadLetters()).toMatchObject([{ subscription: 'delete-vm' }]);
  });

  /** Sends a signal as the command begins each of these waits. */
  function interruptAt(rig, ...waits) {
    const { sleep } = rig.deployment.clock;
    let count = 0;
    rig.deployment.clock.sleep = (ms) => {
      if (waits.includes(++count)) process.emit('SIGHUP');
      return sleep(ms);
    };
  }

  it.each([2, 3, 5, 20, 58])('leaves nothing when it is interrupted at wait %i', async (wait) => {
    const rig = await running();
    interruptAt(rig, wait);
    expect(await rig.json('verify', '--yes')).toMatchObject({ outcome: 'interrupted', leftBehind: [] });
    await expectNothingLeft(rig);
    await rig.run([], 2 * MINUTE);
    await expectNothingLeft(rig);
  });

  it('lets Joiner finish alone after a second interruption', async () => {
    const rig = await running();
    interruptAt(rig, 20, 21);
    expect((await rig.json('verify', '--yes')).leftBehind).toEqual([expect.stringMatching(/Still there: the VM/)]);
    await rig.run([], 5 * MINUTE);
    await expectNothingLeft(rig);
  });
});

describe('a boot log', () => {
  it.each([
    ['TLS_BOOTSTRAP_TOKEN="s3cr3t value" NEXT=1', 'TLS_BOOTSTRAP_TOKEN=[masked] NEXT=1'],
    ['{"aadClientSecret": "s3cr3t", "x": 1}', '{"aadClientSecret": [masked], "x": 1}'],
    ['kubeadm join --token s3cr3t --v 2', 'kubeadm join --token [masked] --v 2'],
    ['Authorization: Bearer s3cr3t-s3cr3t', 'Authorization: Bearer [masked]'],
    ['proxy http://me:s3@cr3t@proxy:3128/', 'proxy http://[masked]@proxy:3128/'],
    ['GET /blob?sv=1&sig=s3cr3t%3D&se=2', 'GET /blob?sv=1&sig=[masked]&se=2'],
    ['-----BEGIN EC PRIVATE KEY-----\ns3cr3t\nAA==\n-----END', '-----BEGIN EC PRIVATE KEY-----[masked]-----END'],
    [`echo ${'czNjcjN0'.repeat(6)}== | base64 -d`, 'echo [masked] | base64 -d'],
    ['got eyJhbGciOiJub25lIn0.eyJzIjoxfQ.c2ln', 'got [masked]'],
    ['dial tcp 10.0.0.4:443: i/o timeout', 'dial tcp 10.0.0.4:443: i/o timeout'],
  ])('masks %j', (line, masked) => {
    expect(maskSecrets(line)).toBe(masked);
  });
});
