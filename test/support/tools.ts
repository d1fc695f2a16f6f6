import { spawnSync } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { stableHash } from '../../shared/base/hash.ts';

/** Real servers and validators, as conda-forge packages. */
const TOOL_SETS = {
  'control-plane': ['kubernetes-server=1.34.3', 'kubernetes-client=1.34.3', 'etcd'],
  'control-plane-1.33': ['kubernetes-server=1.33.4', 'kubernetes-client=1.34.3', 'etcd'],
  kubelet: ['kubernetes-node=1.34.3'],
  helm: ['kubernetes-helm'],
  talosctl: ['talosctl=1.12.6'],
  bicep: ['bicep=0.29.47', 'dotnet-runtime=8'],
  'node-22': ['nodejs=22'],
  az: ['python=3.12', 'uv'],
} as const;
export type ToolSet = keyof typeof TOOL_SETS;

/** What conda-forge lacks, in its makers' own build. */
const FROM_PYPI: Partial<Record<ToolSet, string[]>> = { az: ['azure-cli==2.91.0'] };

export interface Tools {
  /** The full path of a program in one of the sets. */
  path(program: string): string;
  /** The environment to run the programs in, with their folders first on PATH. */
  env: NodeJS.ProcessEnv;
}

export const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'azure-joiner', 'tools');
const LOCK = join(CACHE, 'install.lock');

function prefixOf(set: ToolSet): string {
  return join(CACHE, `${set}-${stableHash([...TOOL_SETS[set], ...(FROM_PYPI[set] ?? [])], 8)}`);
}

function isInstalled(set: ToolSet): boolean {
  return existsSync(join(prefixOf(set), '.complete'));
}

function findInstaller(): string | undefined {
  return ['micromamba', 'conda'].find((program) => spawnSync(program, ['--version']).status === 0);
}

function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException).code;
}

function isLockAbandoned(): boolean {
  try {
    process.kill(Number(readlinkSync(LOCK)), 0);
    return false;
  } catch (error) {
    return codeOf(error) === 'ESRCH';
  }
}

/** One install at a time, since they share a package cache. A symbolic link is made atomically with its owner's pid. */
function takeLock(): void {
  mkdirSync(CACHE, { recursive: true });
  for (;;) {
    try {
      symlinkSync(String(process.pid), LOCK);
      return;
    } catch (error) {
      if (codeOf(error) !== 'EEXIST') throw error;
    }
    if (isLockAbandoned()) rmSync(LOCK, { force: true });
    else Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200);
  }
}

function fetchWith(program: string, args: string[], set: string): void {
  const result = spawnSync(program, args, { encoding: 'utf8', timeout: 900_000 });
  if (result.status !== 0) throw new Error(`${program} could not fetch ${set}:\n${result.stdout}${result.stderr}`);
}

function install(installer: string, set: ToolSet): void {
  takeLock();
  try {
    if (isInstalled(set)) return;
    const prefix = prefixOf(set);
    rmSync(prefix, { recursive: true, force: true });
    const args = ['create', '-y', '-q', '-p', prefix, '--override-channels', '-c', 'conda-forge', ...TOOL_SETS[set]];
    fetchWith(installer, args, set);
    const pip = ['pip', 'install', '-q', '--python', join(prefix, 'bin', 'python'), '--prerelease', 'allow'];
    if (FROM_PYPI[set]) fetchWith(join(prefix, 'bin', 'uv'), [...pip, ...FROM_PYPI[set]], set);
    writeFileSync(join(prefix, '.complete'), '');
  } finally {
    rmSync(LOCK, { force: true });
  }
}

function toolsOf(sets: ToolSet[]): Tools {
  const folders = sets.map((set) => join(prefixOf(set), 'bin'));
  const dotnet = sets.includes('bicep') && {
    CONDA_PREFIX: prefixOf('bicep'),
    DOTNET_CLI_TELEMETRY_OPTOUT: 'true',
    DOTNET_ROOT: join(prefixOf('bicep'), 'lib', 'dotnet'),
    DOTNET_SYSTEM_GLOBALIZATION_INVARIANT: '1',
  };
  return {
    env: { ...process.env, ...dotnet, PATH: [...folders, process.env.PATH].join(delimiter) },
    path(program) {
      const found = folders.map((folder) => join(folder, program)).find((path) => existsSync(path));
      if (!found) throw new Error(`${program} is not in ${sets.join(' or ')}`);
      return found;
    },
  };
}

function skip(cause: string): undefined {
  if (process.env.CI === 'true') throw new Error(cause);
  process.stderr.write(`SKIPPED a suite: ${cause}.\n`);
  return undefined;
}

/**
 * Fetches the sets into the user's cache, once. Without an installer it says so and returns undefined, for
 * `describe.runIf(tools)`; under CI=true it throws.
 */
export function toolsOrSkip(...sets: ToolSet[]): Tools | undefined {
  const missing = sets.filter((set) => !isInstalled(set));
  if (missing.length === 0) return toolsOf(sets);
  const installer = findInstaller();
  if (!installer) {
    return skip(`${missing.join(' and ')} cannot be fetched, because neither micromamba nor conda is on PATH`);
  }
  for (const set of missing) install(installer, set);
  return toolsOf(sets);
}

/** Unpacks Debian's packages, and those of their libraries that the machine lacks. It installs nothing, and needs no root. */
function unpackFromDebian(prefix: string, packages: string[]): void {
  takeLock();
  try {
    if (existsSync(join(prefix, '.complete'))) return;
    rmSync(prefix, { recursive: true, force: true });
    const apt = join(prefix, 'apt');
    for (const folder of ['lists', 'archives']) mkdirSync(join(apt, folder, 'partial'), { recursive: true });
    const own = [`-oDir::State::Lists=${apt}/lists`, `-oDir::Cache=${apt}`, '-oDebug::NoLocking=true', '-qq'];
    fetchWith('apt-get', [...own, 'update'], packages.join());
    const download = ['install', '-y', '--download-only', '--reinstall', '--no-install-recommends', ...packages];
    fetchWith('apt-get', [...own, ...download], packages.join());
    for (const file of readdirSync(join(apt, 'archives')).filter((name) => name.endsWith('.deb')))
      fetchWith('dpkg-deb', ['-x', join(apt, 'archives', file), prefix], file);
    rmSync(apt, { recursive: true });
    writeFileSync(join(prefix, '.complete'), '');
  } finally {
    rmSync(LOCK, { force: true });
  }
}

/** The Chromium on PATH or, as conda-forge has none, Debian's, in the user's cache. Skips as `toolsOrSkip` does. */
export function chromiumOrSkip(): { executablePath: string; env?: NodeJS.ProcessEnv } | undefined {
  const installed = (process.env.PATH ?? '')
    .split(delimiter)
    .flatMap((folder) => ['chromium', 'chromium-browser', 'google-chrome'].map((name) => join(folder, name)))
    .find((path) => existsSync(path));
  if (installed) return { executablePath: installed };
  const isDebian = existsSync('/etc/os-release') && /^ID=debian$/m.test(readFileSync('/etc/os-release', 'utf8'));
  if (!isDebian) return skip('Chromium is not on PATH, and can be fetched only on Debian');
  const prefix = join(CACHE, 'chromium');
  unpackFromDebian(prefix, ['chromium-headless-shell', 'chromium-common', 'fonts-liberation']);
  const libraries = readdirSync(join(prefix, 'usr', 'lib'), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isDirectory())
    .map(({ parentPath, name }) => join(parentPath, name));
  return {
    executablePath: join(prefix, 'usr', 'lib', 'chromium', 'chromium-headless-shell'),
    env: { ...process.env, LD_LIBRARY_PATH: libraries.join(delimiter), XDG_DATA_HOME: join(prefix, 'usr', 'share') },
  };
}
