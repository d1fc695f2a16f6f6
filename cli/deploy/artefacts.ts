import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { zipSync } from 'fflate';
import manifest from '../../package.json' with { type: 'json' };
import { LastingError } from '../../shared/base/errors.ts';

type Files = Record<string, Uint8Array>;

/** A Unix file that all may read, at a fixed time so that the same code gives the same zip. */
const ZIP_ENTRY = { os: 3, attrs: 0o100644 * 2 ** 16, mtime: new Date(2020, 0, 1) };

async function readBundle(root: string, program: string): Promise<Files> {
  const folder = join(root, 'dist', program);
  if (!existsSync(join(folder, 'main.js'))) throw new LastingError('NotBuilt', `${folder} is not built. Run npm ci`);
  const names = (await readdir(folder)).sort();
  return Object.fromEntries(await Promise.all(names.map(async (name) => [name, await readFile(join(folder, name))])));
}

/** All that the Functions host needs. The bundle has no dependency left to install. */
export async function buildZip(root: string): Promise<Uint8Array> {
  const { name, version } = manifest;
  const files = {
    ...(await readBundle(root, 'functions')),
    'host.json': await readFile(join(root, 'host.json')),
    'package.json': Buffer.from(JSON.stringify({ name, version, type: 'module', main: 'main.js' })),
  };
  return zipSync(files, ZIP_ENTRY);
}

export interface ImageSource {
  files: Files;
  /** Its name in the registry. The tag follows from the content, so that pods restart only for new code. */
  image: string;
}

export async function readImageSource(root: string, architecture: string): Promise<ImageSource> {
  const files = {
    ...(await readBundle(root, 'forwarder')),
    Dockerfile: await readFile(join(root, 'infra', 'Dockerfile')),
  };
  const hash = createHash('sha256');
  for (const [name, content] of Object.entries(files)) hash.update(name).update(content);
  return { files, image: `joiner-forwarder:${manifest.version}-${architecture}-${hash.digest('hex').slice(0, 12)}` };
}
