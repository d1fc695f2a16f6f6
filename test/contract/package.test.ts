import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { buildZip, readImageSource } from '../../cli/deploy/artefacts.ts';
import topology from '../../shared/events/topology.json' with { type: 'json' };
import { toolsOrSkip } from '../support/tools.ts';
import { AKS } from '../unit/deploy/rig.ts';
import { unpackZip } from '../unit/deploy/unpacked-zip.ts';
import { folderOf } from '../unit/input/harness.ts';

const REPOSITORY = fileURLToPath(new URL('../..', import.meta.url));
const exec = promisify(execFile);
const shipped = toolsOrSkip('node-22');

// On the registry, the name `joiner` belongs to an unrelated package, which would run as the subscription's Owner.
it('nowhere tells a user to fetch the command by its name', () => {
  const fetches = /\b(npx|bunx|dlx|npm (exec|x|i|install|add))\s+(-\S*\s+)*(azure-)?joiner\b/;
  const files = readdirSync(REPOSITORY, { withFileTypes: true })
    .filter(({ name }) => !['node_modules', 'dist', '.git'].includes(name))
    .flatMap((entry) => {
      return entry.isDirectory()
        ? readdirSync(join(REPOSITORY, entry.name), { recursive: true, withFileTypes: true })
        : entry;
    })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => join(parentPath, name));
  expect(files).toContain(join(REPOSITORY, 'docs/deploy.md'));
  expect(files.filter((path) => fetches.test(readFileSync(path, 'utf8')))).toEqual([]);
});

// The tarball is unpacked with no dependency beside it. test/live/install-package.sh has npm install it, and from git too.
describe('the package', () => {
  const work = mkdtempSync(join(tmpdir(), 'joiner-package-'));
  const installed = join(work, 'package');
  const joiner = (...args: string[]) => {
    const { bin } = JSON.parse(readFileSync(join(installed, 'package.json'), 'utf8'));
    return exec(process.execPath, [join(installed, bin.joiner), ...args], { cwd: work, env: { PATH: '' } });
  };

  beforeAll(async () => {
    // Packing builds, which in the checkout would pull dist from under other tests.
    const clone = join(work, 'clone');
    const sources = readdirSync(REPOSITORY).filter((name) => !['node_modules', 'dist', '.git'].includes(name));
    for (const name of sources) cpSync(join(REPOSITORY, name), join(clone, name), { recursive: true });
    symlinkSync(join(REPOSITORY, 'node_modules'), join(clone, 'node_modules'));
    const { stdout } = await exec('npm', ['pack', '--silent', '--pack-destination', work], { cwd: clone });
    await exec('tar', ['-xzf', stdout.trim()], { cwd: work });
    rmSync(clone, { recursive: true });
  });
  afterAll(() => rmSync(work, { recursive: true }));

  it('runs joiner local', async () => {
    const { stdout } = await joiner('local', '-f', join(installed, 'examples/quickstart'), '-o', 'json');
    const { pods, vms } = JSON.parse(stdout);
    expect([pods.pending, pods.running > 0, vms > 0]).toEqual([0, true, true]);
  });

  it.each([[AKS], [[]]])(
    'runs joiner deploy --dry-run with no other program, on files that it holds',
    async (flags) => {
      const { stdout } = await joiner('deploy', '--dry-run', ...flags);
      const paths = stdout.split(/[\s']/).filter((word) => word.includes('/package/infra/'));
      expect(paths.length).toBeGreaterThan(2);
      expect(paths.filter((path) => !existsSync(path))).toEqual([]);
    },
  );

  it('holds every file that the template loads', () => {
    const templates = readdirSync(installed, { recursive: true, encoding: 'utf8' }).filter((name) =>
      name.endsWith('.bicep'),
    );
    const loaded = templates.flatMap((name) => {
      const matches = readFileSync(join(installed, name), 'utf8').matchAll(
        /(?:loadJsonContent\(|^module \w+ )'(.*?)'/gm,
      );
      return [...matches].map(([, path]) => join(installed, dirname(name), path));
    });
    expect(loaded).toContain(join(installed, 'shared/events/topology.json'));
    expect(loaded.filter((path) => !existsSync(path))).toEqual([]);
  });

  it('makes a zip that registers every function when unpacked elsewhere', async () => {
    const { functions } = await (await unpackZip(await buildZip(installed), folderOf({})))();
    const folders = readdirSync(join(REPOSITORY, 'functions')).filter(
      (name) => name !== 'host' && !name.endsWith('.ts'),
    );
    expect([...new Set(functions.map(({ name }) => name.replace(/-timer$/, '')))].sort()).toEqual(folders.sort());
    expect(functions.flatMap(({ trigger }) => trigger.subscriptionName ?? []).sort()).toEqual(
      topology.subscriptions.map(({ name }) => name).sort(),
    );
  });

  it.runIf(shipped)("makes an image that loads whole on Node 22, and starts by the Dockerfile's command", async () => {
    const { files } = await readImageSource(installed, 'amd64');
    const node = (...args) => exec(shipped.path('node'), args, { cwd: folderOf(files), env: {} });
    const chunks = Object.keys(files).filter((name) => name.endsWith('.js') && name !== 'main.js');
    expect(chunks.length).toBeGreaterThan(0);
    await node('--input-type=module', '--eval', chunks.map((name) => `import './${name}';`).join(''));
    const command = JSON.parse(/^CMD (.*)/m.exec(String(files.Dockerfile))?.[1] ?? '');
    await expect(node(...command)).rejects.toMatchObject({
      code: 2,
      stdout: expect.stringContaining('CLUSTER_NAME: is required'),
    });
  });
});
