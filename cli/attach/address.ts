import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { InputError } from '../../shared/base/errors.ts';
import type { Context } from '../context.ts';

/** Never read from the file, so that no file can send a command elsewhere. */
export const LOOPBACK = '127.0.0.1';

const addressSchema = z.object({ pid: z.int().positive(), port: z.int().min(1).max(65535), secret: z.string() });
/** Where `joiner local --serve` listens, and the secret that it asks for. */
export type Address = z.infer<typeof addressSchema>;

export function addressFile(env: Context['env']): string {
  return join(env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'joiner', 'local.json');
}

/** False for another user's process too. */
function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** Undefined when nothing serves. A server that was killed outright leaves its file, and its port may be another's by now. */
export async function readAddress(path: string): Promise<Address | undefined> {
  const address = await readFile(path, 'utf8')
    .then((text) => addressSchema.parse(JSON.parse(text)))
    .catch(() => undefined);
  return address && isRunning(address.pid) ? address : undefined;
}

export async function writeAddress(path: string, address: Address): Promise<void> {
  const other = await readAddress(path);
  if (other)
    throw new InputError(`joiner local --serve is running already, as process ${other.pid}. If not, delete ${path}`);
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  // The mode applies only to a new file.
  await rm(path, { force: true });
  await writeFile(path, JSON.stringify(address), { mode: 0o600, flag: 'wx' });
}
