import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { eventually } from '../support/eventually.ts';

const REPOSITORY = fileURLToPath(new URL('../..', import.meta.url));
const exec = promisify(execFile);

/** Each block of commands, with the lines that the page shows after it. */
const [start, ...steps] = [
  ...readFileSync(join(REPOSITORY, 'docs/tutorial.md'), 'utf8').matchAll(/```sh\n(.*?)```(?:\s*```text\n(.*?)```)?/gs),
].map(([, script, shown = '']) => ({ script, shown: shown.split('\n').filter(Boolean) }));

describe('the tutorial', () => {
  const folder = mkdtempSync(join(tmpdir(), 'joiner-tutorial-'));
  const addressFile = join(folder, '.local/state/joiner/local.json');
  const options = { cwd: REPOSITORY, env: { PATH: folder, HOME: folder } };
  const sh = (script) =>
    exec('/bin/sh', ['-ec', script], options).then(
      (result) => ({ code: 0, ...result }),
      (error) => error,
    );
  let server: ChildProcess;

  beforeAll(async () => {
    const program = (name, line) => writeFileSync(join(folder, name), `#!/bin/sh\n${line}\n`, { mode: 0o755 });
    program('joiner', `exec '${process.execPath}' '${folder}/cli/main.js' "$@"`);
    program('az', `: >'${folder}/az-was-run'`);
    writeFileSync(join(folder, 'package.json'), '{"type":"module"}');
    await exec(process.execPath, ['scripts/build.mjs', '--out', folder, 'cli'], { cwd: REPOSITORY });
    server = spawn('/bin/sh', ['-c', `exec ${start.script}`], { ...options, stdio: 'ignore' });
    await eventually(() => existsSync(addressFile));
  });

  afterAll(() => {
    server?.kill('SIGKILL');
    rmSync(folder, { recursive: true });
  });

  it('prints what the page shows, and never signs in to Azure', { timeout: 300_000 }, async () => {
    expect(steps.map(({ script }) => script).join('')).toMatch(/dlq list.*local grant.*dlq replay.*verify/s);
    const squeezed = (text) => text.replace(/ +/g, ' ');
    for (const { script, shown } of steps) {
      const run = async () => {
        const { code, stdout, stderr } = await sh(script);
        for (const line of shown) expect(squeezed(stdout), stderr).toContain(squeezed(line).replace('…', ''));
        expect(code, stderr).toBe(shown.some((line) => line.startsWith('failed')) ? 1 : 0);
      };
      // A reader is slower than a test, so a command that only looks may look again.
      await (/^joiner (status|explain|dlq list) .*\n$/.test(script) ? eventually(run, { everyMs: 3000 }) : run());
    }
    expect(existsSync(join(folder, 'az-was-run'))).toBe(false);
  });

  it('answers only on 127.0.0.1, to the secret that only its user can read', async () => {
    const { port, secret } = JSON.parse(readFileSync(addressFile, 'utf8'));
    expect(statSync(addressFile).mode & 0o777).toBe(0o600);
    const status = async (headers) =>
      (await fetch(`http://127.0.0.1:${port}/app/settings`, { method: 'POST', headers })).status;
    expect(await status({})).toBe(401);
    expect(await status({ authorization: `Bearer ${[...secret].reverse().join('')}` })).toBe(401);
    expect(await status({ authorization: `Bearer ${secret}` })).toBe(200);
    if (process.platform !== 'linux') return;
    const listening = new RegExp(`(\\w+):${port.toString(16).padStart(4, '0')} 0+:0000 0A`, 'i');
    expect(listening.exec(readFileSync('/proc/net/tcp', 'utf8'))?.[1]).toBe('0100007F');
  });

  it.each([
    [start.script, /is running already/],
    ['joiner local deny Microsoft.Compute/virtualMachine/write', /Did you mean .*virtualMachines\/write/],
    ['joiner status', /^error: There is no joiner.settings.json here.* add --local[^\n]*\n$/],
    ['joiner plan --kubeconfig no-such-config', /^error: no-such-config: no such file\n$/],
    ['joiner status --local --settings other.json', /cannot be used with/],
  ])('refuses %s', async (script, problem) => {
    expect(await sh(script)).toMatchObject({ code: 2, stderr: expect.stringMatching(problem) });
  });

  it('ends at Ctrl-C, and then nothing attaches, even with its address left behind', async () => {
    const address = readFileSync(addressFile);
    server.kill('SIGINT');
    expect(await once(server, 'exit')).toEqual([0, null]);
    expect(existsSync(addressFile)).toBe(false);
    writeFileSync(addressFile, address);
    expect(await sh('joiner status --local')).toMatchObject({ code: 1, stderr: expect.stringContaining('--serve') });
  });
});
