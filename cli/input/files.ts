import { createReadStream } from 'node:fs';
import { readdir, realpath, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import type { Readable } from 'node:stream';
import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';
import { InputError, messageOf } from '../../shared/base/errors.ts';
import { quote } from '../quote.ts';
import { Limits, MIB } from './limits.ts';

export const STDIN = '-';
const MANIFEST_NAME = /\.(ya?ml|json)$/i;
const KUSTOMIZATION_NAME = /^(kustomization\.ya?ml|Kustomization)$/;

export interface InputFile {
  path: string;
  /** Found in a folder, where other tools' YAML and JSON may lie beside the manifests. */
  inFolder: boolean;
}

export function nameOf(path: string): string {
  return path === STDIN ? 'stdin' : path;
}

function unreadable(path: string, error: unknown): InputError {
  if (error instanceof InputError) return error;
  const causes: Record<string, string> = { ENOENT: 'no such file or folder', EACCES: 'permission denied' };
  const code = (error as NodeJS.ErrnoException).code ?? '';
  return new InputError(`${nameOf(path)}: ${causes[code] ?? messageOf(error)}`);
}

async function walk(folder: string, visited: Set<string>, found: string[]): Promise<void> {
  // A link may lead back to a folder above it.
  const real = await realpath(folder);
  if (visited.has(real)) return;
  visited.add(real);
  const entries = await readdir(folder, { withFileTypes: true });
  for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
    if (entry.name.startsWith('.') || entry.name === 'node_modules') continue;
    const path = join(folder, entry.name);
    // A broken link stays in the list if it is named as a manifest, and fails when it is read.
    const target = entry.isSymbolicLink() ? await stat(path).catch(() => entry) : entry;
    if (target.isDirectory()) await walk(path, visited, found);
    else if (MANIFEST_NAME.test(entry.name) || KUSTOMIZATION_NAME.test(entry.name)) found.push(path);
    if (found.length > Limits.files) throw new InputError(`${folder}: more than the limit of ${Limits.files} files`);
  }
}

/** Rendering is left to kubectl, since a kustomization may fetch from anywhere. */
function refuseKustomizations(files: readonly string[]): void {
  const folders = files.filter((file) => KUSTOMIZATION_NAME.test(basename(file))).map((file) => dirname(file));
  if (folders.length === 0) return;
  throw new InputError(
    folders.map(
      (folder) =>
        `${folder}: it has a kustomization, so its files are not what would be applied. Run ${quote(['kubectl', 'kustomize', folder])}, and pipe that to -f -`,
    ),
  );
}

/** The file itself, or the YAML and JSON files under a folder in the order of their names. */
export async function filesAt(path: string): Promise<InputFile[]> {
  try {
    refuseKustomizations([path]);
    if (path === STDIN || !(await stat(path)).isDirectory()) return [{ path, inFolder: false }];
    const found: string[] = [];
    await walk(path, new Set(), found);
    refuseKustomizations(found);
    if (found.length === 0) throw new InputError(`${path}: the folder holds no .yaml, .yml or .json file`);
    return found.map((file) => ({ path: file, inFolder: true }));
  } catch (error) {
    throw unreadable(path, error);
  }
}

async function readBytes(path: string, stdin: Readable | undefined): Promise<Buffer> {
  const tooLarge = new InputError(`${nameOf(path)}: larger than the limit of ${Limits.fileBytes / MIB} MiB`);
  if (path !== STDIN && (await stat(path)).size > Limits.fileBytes) throw tooLarge;
  const stream = path === STDIN ? (stdin ?? process.stdin) : createReadStream(path, { highWaterMark: 4 * MIB });
  if (stream.readableEnded) throw new InputError('stdin: it can be read only once, so give - to one flag only');
  const chunks: Buffer[] = [];
  let size = 0;
  // A pipe has no size to check beforehand.
  for await (const chunk of stream) {
    const bytes = Buffer.from(chunk);
    size += bytes.length;
    if (size > Limits.fileBytes) throw tooLarge;
    chunks.push(bytes);
  }
  return Buffer.concat(chunks);
}

/** UTF-8 text, or UTF-16 with a byte order mark, which is what `>` writes in Windows PowerShell. */
export async function readText(path: string, stdin?: Readable): Promise<string> {
  try {
    const bytes = await readBytes(path, stdin);
    return new TextDecoder(getBOMEncoding(bytes) ?? 'utf-8', { fatal: true }).decode(bytes);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ERR_ENCODING_INVALID_ENCODED_DATA') throw unreadable(path, error);
    throw new InputError(`${nameOf(path)}: not UTF-8 text. Save it as UTF-8`);
  }
}
