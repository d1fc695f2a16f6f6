import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';

const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'azure-joiner', 'tools');
const ROOT = join(CACHE, 'cloud-init');
const PYTHON = '/usr/bin/python3';

// The validator behind `cloud-init schema`, called directly: newer versions of the command look for a cloud first.
// It passes everything when jsonschema is missing, and any unknown top-level key, so both are checked here.
const VALIDATE = `
import json, sys, jsonschema, yaml
from cloudinit.config.schema import get_schema, validate_cloudconfig_schema
config, schema = yaml.safe_load(sys.stdin), get_schema()
validate_cloudconfig_schema(config, schema, strict=True)
known = {key for part in schema["$defs"].values() for key in part.get("properties", {})}
if set(config) - known: sys.exit(f"unknown keys: {set(config) - known}")
json.dump(config, sys.stdout, default=repr)
`;

/** Unpacks Debian's package and what it lacks here. apt works on lists of its own, and nothing is installed. */
function unpack(): void {
  mkdirSync(CACHE, { recursive: true });
  const work = mkdtempSync(join(CACHE, 'unpacking-'));
  try {
    for (const folder of ['lists/partial', 'archives/partial']) mkdirSync(join(work, folder), { recursive: true });
    // The machine's own hooks would act on its package state, which this is no part of.
    writeFileSync(join(work, 'apt.conf'), '#clear APT::Update;\n');
    const settings = [`Dir::State::lists=${work}/lists`, `Dir::Cache=${work}`, 'Debug::NoLocking=1'];
    const apt = (...args: string[]) =>
      execFileSync(
        'apt-get',
        ['-qq', '-c', join(work, 'apt.conf'), ...settings.flatMap((setting) => ['-o', setting]), ...args],
        { stdio: 'pipe' },
      );
    apt('update');
    apt('install', '--download-only', '--reinstall', '--no-install-recommends', 'cloud-init', 'python3-jsonschema');
    for (const name of readdirSync(join(work, 'archives')).filter((file) => file.endsWith('.deb'))) {
      execFileSync('dpkg-deb', ['--extract', join(work, 'archives', name), join(work, 'root')]);
    }
    if (!existsSync(ROOT)) renameSync(join(work, 'root'), ROOT);
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
}

/** Gives the cloud-config as cloud-init reads it, and throws with cloud-init's message when its schema refuses it. */
function validate(cloudConfig: string): Record<string, unknown> {
  const env = { PYTHONPATH: join(ROOT, 'usr/lib/python3/dist-packages') };
  const result = spawnSync(PYTHON, ['-c', VALIDATE], { input: cloudConfig, encoding: 'utf8', env });
  if (result.status !== 0) throw new Error(result.stderr);
  return JSON.parse(result.stdout);
}

/** Without apt and its Python it says so and returns undefined, for `describe.runIf`; under CI=true it throws. */
export function cloudInitOrSkip(): typeof validate | undefined {
  if (!existsSync(PYTHON) || (!existsSync(ROOT) && spawnSync('apt-get', ['--version']).status !== 0)) {
    const cause = `cloud-init cannot be fetched, because that needs apt-get and ${PYTHON}`;
    if (process.env.CI === 'true') throw new Error(cause);
    process.stderr.write(`SKIPPED a suite: ${cause}.\n`);
    return undefined;
  }
  if (!existsSync(ROOT)) unpack();
  return validate;
}
