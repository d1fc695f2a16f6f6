import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { afterAll, describe, expect, it } from 'vitest';
import { register } from '../../cli/local/command.ts';
import { run } from '../../cli/run.ts';

const folder = mkdtempSync(join(tmpdir(), 'joiner-local-'));
afterAll(() => rmSync(folder, { recursive: true }));

const local = (...args) => localOn('examples/quickstart', ...args);

async function localOn(manifests, ...args) {
  const [stdout, stderr] = [new PassThrough(), new PassThrough()];
  const output = Promise.all([text(stdout), text(stderr)]);
  const code = await run([register], ['local', '-f', manifests, ...args], {
    env: {},
    stdin: Readable.from([]),
    stdout,
    stderr,
  });
  stdout.end();
  stderr.end();
  const [out, err] = await output;
  return { code, out, err };
}

function scenario(content) {
  const file = join(folder, 'scenario.yaml');
  writeFileSync(file, content);
  return ['--scenario', file];
}

describe('joiner local', () => {
  it('tells of pending pods, the plan, a refusal, the fallback and the cost', async () => {
    const { code, out, err } = await local('--scenario', 'examples/scenarios/zone-outage.yaml');
    expect(code).toBe(0);
    expect(err).toMatch(
      /14 pods pending: planned[\s\S]*refused .* westeurope-1[\s\S]*accepted[\s\S]*14 pods running, 0 pending/,
    );
    expect(out).toMatch(/14 pods running on \d nodes: \$[\d.]+ an hour/);
    expect(out).not.toContain('westeurope-1');
  });

  it('follows a scenario down as well as up', async () => {
    const { pods, nodes, vms } = JSON.parse(
      (await local('--scenario', 'examples/scenarios/busy-hour.yaml', '-o', 'json')).out,
    );
    expect(pods).toEqual({ running: 8, pending: 0 });
    expect(vms).toBe(nodes.length);
    expect(vms).toBeLessThanOrEqual(4);
  });

  it('exits with 3, and gives the reason, when a ceiling leaves pods out', async () => {
    const { code, out } = await local(...scenario('ceilings: { vcpus: 4 }'), '-o', 'json');
    expect(code).toBe(3);
    expect(JSON.parse(out).unschedulable[0].reason).toContain('ceiling');
  });

  it('takes any option from --set, over the scenario', async () => {
    const { code } = await local(...scenario('ceilings: { vcpus: 400 }'), '--set', 'MAX_VCPUS=4');
    expect(code).toBe(3);
  });

  it('applies and deletes objects, runs for its duration, and bills the VM for as long as it lived', async () => {
    const template = `{ metadata: { annotations: { joiner.dev/runs-for: 10m } }, spec: { containers: [{ name: a, resources: { requests: { cpu: 1 } } }] } }`;
    writeFileSync(
      join(folder, 'job.yaml'),
      `{ apiVersion: batch/v1, kind: Job, metadata: { name: export }, spec: { template: ${template} } }`,
    );
    const steps =
      '[{ at: 0s, apply: job.yaml }, { at: 0s, apply: { apiVersion: v1, kind: Pod, metadata: { name: p }, spec: { containers: [{ name: a }] } } }, { at: 5m, delete: Pod/p }]';
    writeFileSync(join(folder, 'none.yaml'), '{ apiVersion: v1, kind: Namespace, metadata: { name: none } }');
    const flags = scenario(`{ duration: 30m, podStartTime: 2m, steps: ${steps} }`);
    const { code, out, err } = await localOn(join(folder, 'none.yaml'), ...flags, '-o', 'json');
    const { run, vms } = JSON.parse(out);
    expect({ code, vms, run }).toMatchObject({ code: 0, vms: 0, run: { hours: 0.5, launches: 1, evictions: 0 } });
    // The plan's price holds a 128 GiB disk, and `vmCost` does not.
    const vmPrice = Number(/planned 1 node for \$([\d.]+)/.exec(err)[1]) - 21.68 / 730;
    const minutesBilled = (60 * run.vmCost) / vmPrice;
    expect(minutesBilled).toBeGreaterThan(12);
    expect(minutesBilled).toBeLessThan(20);
  });

  it.each([
    ['{ at: 1m }', 'needs exactly one of scale, apply, delete, resize'],
    ['{ at: 1m, delete: Deploymnt/web }', 'there is no kind Deploymnt'],
    ['{ at: 1m, delete: Deployment/default/nothing }', 'there is no Deployment default/nothing by then'],
    ['{ at: 1m, deny: Microsoft.Compute/virtualMachine/write }', 'Did you mean'],
    ["{ at: 2m, deny: '*/write' }, { at: 1m, grant: '*/write' }", '*/write is not denied'],
    ['{ at: 1m, apply: missing.yaml }', 'missing.yaml'],
    [
      '{ at: 1m, apply: { apiVersion: batch/v1, kind: Job, metadata: { name: a } } }',
      'scenario.yaml:1: Job default/a: spec',
    ],
    [
      '{ at: 1m, apply: { apiVersion: v1, kind: Pod, metadata: { name: a, annotations: { joiner.dev/runs-for: soon } }, spec: { containers: [{ name: a }] } } }',
      'runs-for: must be a duration',
    ],
  ])('refuses the step %s', async (step, message) => {
    expect(await local(...scenario(`steps: [${step}]`))).toMatchObject({
      code: 2,
      err: expect.stringContaining(message),
    });
  });

  it('takes a permission away and gives it back, which lets only later launches through', async () => {
    const action = 'Microsoft.Compute/virtualMachines/write';
    const steps = `[{ at: 0s, deny: ${action} }, { at: 1m, grant: ${action} }, { at: 2m, scale: web, replicas: 20 }]`;
    const { code, out } = await local(...scenario(`{ duration: 5m, steps: ${steps} }`), '-o', 'json');
    const { deadLetters, vms } = JSON.parse(out);
    expect([code, deadLetters > 0, vms > 0]).toEqual([1, true, true]);
  });

  it('recovers from faults, with the same output for the same seed', async () => {
    const withSeed = (seed) => local('--faults', '0.2', '--seed', seed, '-o', 'json');
    const [first, again, other] = [await withSeed('7'), await withSeed('7'), await withSeed('8')];
    const { pods, nodes, vms, deadLetters, faults } = JSON.parse(first.out);
    expect({ code: first.code, pods, vms, deadLetters }).toEqual({
      code: 0,
      pods: { running: 14, pending: 0 },
      vms: nodes.length,
      deadLetters: 0,
    });
    expect(faults['message lost']).toBeGreaterThan(0);
    expect(again).toEqual(first);
    expect(other.out).not.toBe(first.out);
  });

  it.each([
    ['outage:\n  - zone: 1', /scenario\.yaml:1: outage: unknown field.*outages/],
    ['outages:\n  - { from: 5m, until: 1m }', /scenario\.yaml:2: outages\[0\]\.until: must come after from/],
    ['steps: [{ at: 1m, scale: wbe, replicas: 1 }]', /scales default\/wbe, which the manifests do not hold/],
    ['# nothing', /the scenario is empty/],
  ])('refuses the scenario %j', async (content, message) => {
    expect(await local(...scenario(content))).toMatchObject({ code: 2, err: expect.stringMatching(message) });
  });

  it.each(['1.5', 'often', ''])('refuses the fault rate %j', async (rate) => {
    expect(await local('--faults', rate)).toMatchObject({ code: 2, err: expect.stringContaining('from 0 to 1') });
  });
});
