import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { formatBar, formatMoney, formatTable } from '../../../cli/output.ts';
import manifest from '../../../package.json' with { type: 'json' };
import { InputError } from '../../../shared/base/errors.ts';
import { claiming, claimTemplate, gpuPool, memoryOver } from '../../support/devices.ts';
import { deployment, joiner, podSpec, smallCatalogue } from './harness.ts';

const failing = (error) => [(program) => program.command('x').action(() => Promise.reject(error))];

describe('the command line', () => {
  it('prints its version', async () => {
    expect(await joiner(['--version'])).toMatchObject({ code: 0, stdout: `${manifest.version}\n` });
  });

  it.each([
    [[]],
    [['paln']],
    [['plan', '--bogus']],
    [['plan', '-o', 'xml']],
    [['plan', '--node-fixed-price', '-1']],
    [['plan']],
  ])('exits with 2 for the usage %j', async (args) => {
    expect(await joiner(args)).toMatchObject({ code: 2, stdout: '', stderr: expect.stringMatching(/error|Usage/) });
  });

  it('exits with 2 for bad input and 1 for a failure, without a stack trace or control characters', async () => {
    expect(await joiner(['x'], '', failing(new InputError(['one', 'two'])))).toMatchObject({
      code: 2,
      stderr: 'error: one\nerror: two\n',
    });
    expect(await joiner(['x'], '', failing(new Error('no\u001b[2J')))).toMatchObject({
      code: 1,
      stderr: 'error: no\uFFFD[2J\n',
    });
  });

  it('formats figures and tables', () => {
    expect([0, 0.208, 1234.5].map((amount) => formatMoney(amount))).toEqual(['$0.00', '$0.208', '$1,234.50']);
    expect(formatBar(0.62)).toBe('██████░░░░  62%');
    expect(
      formatTable(
        ['NAME', 'N'],
        [
          ['a', 10],
          ['longer', 2],
        ],
        ['N'],
      ),
    ).toBe('NAME     N\na       10\nlonger   2\n');
  });
});

describe('the program', () => {
  const folder = mkdtempSync(join(tmpdir(), 'joiner-program-'));
  beforeAll(() => {
    execFileSync(process.execPath, ['scripts/build.mjs', '--out', folder, 'cli']);
    writeFileSync(join(folder, 'package.json'), '{"type": "module"}');
  });
  afterAll(() => rmSync(folder, { recursive: true }));

  function planLarge() {
    const child = spawn(process.execPath, [
      join(folder, 'cli/main.js'),
      'plan',
      '-f',
      '-',
      '-o',
      'json',
      ...smallCatalogue(),
    ]);
    child.stdin.end(
      JSON.stringify([deployment('web', 1000, podSpec({ cpu: 7 })), deployment('huge', 1, podSpec({ cpu: 99 }))]),
    );
    return child;
  }

  it('writes all of a large result before it exits with 3', async () => {
    const child = planLarge();
    const [stdout, [code]] = await Promise.all([text(child.stdout), once(child, 'close')]);
    expect([JSON.parse(stdout).nodes.length, code]).toEqual([1000, 3]);
  });

  it('finds the libraries that it reads only when a plan needs them', () => {
    const web = deployment('web', 1, podSpec({ cpu: '100m' }, claiming('one')));
    const input = JSON.stringify([...gpuPool(), claimTemplate('one', [memoryOver('40Gi')]), web]);
    const args = ['plan', '-f', '-', '-o', 'json', '--set', 'SCHEDULER_CONFIG=podTopologySpread: {}'];
    const stdout = execFileSync(process.execPath, [join(folder, 'cli/main.js'), ...args], { input, stdio: 'pipe' });
    expect(JSON.parse(String(stdout)).nodes).toMatchObject([{ instanceType: 'Standard_NC24ads_A100_v4' }]);
  });

  it('is quiet when its reader leaves early', async () => {
    const child = planLarge();
    child.stdout.once('data', () => child.stdout.destroy());
    const [stderr, [code]] = await Promise.all([text(child.stderr), once(child, 'close')]);
    expect([stderr.replace(/^note: .*\n/gm, ''), code]).toEqual(['', 3]);
  });
});
