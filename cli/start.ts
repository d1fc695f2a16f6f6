import type { Writable } from 'node:stream';
import { messageOf } from '../shared/base/errors.ts';
import { type Context, ExitCode } from './context.ts';
import { type Register, run } from './run.ts';

const context: Context = {
  env: process.env,
  // Opened only by a command that reads it.
  get stdin() {
    return process.stdin;
  },
  stdout: process.stdout,
  stderr: process.stderr,
};

function fail(error: unknown): never {
  process.stderr.write(`error: ${messageOf(error)}\n`);
  process.exit(ExitCode.failed);
}

function flush(stream: Writable): Promise<unknown> {
  return new Promise((resolve) => stream.write('', resolve));
}

/** Runs this process's command line, and exits. */
export async function start(commands: readonly Register[]): Promise<never> {
  for (const stream of [process.stdout, process.stderr]) {
    // A reader such as `head` may leave early, which is no failure of ours.
    stream.on('error', (error: NodeJS.ErrnoException) => error.code === 'EPIPE' || fail(error));
  }
  if (!process.env.JOINER_DEBUG) process.on('uncaughtException', fail);

  const exitCode = await run(commands, process.argv.slice(2), context);
  await Promise.all([flush(process.stdout), flush(process.stderr)]);
  // An SDK's idle connection must not keep a finished command alive.
  process.exit(exitCode || process.exitCode);
}
