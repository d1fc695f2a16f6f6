#!/usr/bin/env node
import type { Writable } from 'node:stream';
import { messageOf } from '../shared/base/errors.ts';
import { type Context, ExitCode } from './context.ts';
import { register as deploy } from './deploy/command.ts';
import { register as dlq } from './dlq/command.ts';
import { register as doctor } from './doctor/command.ts';
import { register as explain } from './explain/command.ts';
import { register as importCommitments } from './import-commitments/command.ts';
import { register as importPool } from './import-pool/command.ts';
import { register as local } from './local/command.ts';
import { register as pause } from './pause/command.ts';
import { register as plan } from './plan/command.ts';
import { register as report } from './report/command.ts';
import { type Register, run } from './run.ts';
import { register as status } from './status/command.ts';
import { register as uninstall } from './uninstall/command.ts';
import { register as verify } from './verify/command.ts';

// In the order of `joiner --help`.
const commands: Register[] = [
  plan,
  report,
  local,
  importPool,
  importCommitments,
  deploy,
  verify,
  status,
  explain,
  doctor,
  pause,
  dlq,
  uninstall,
];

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

for (const stream of [process.stdout, process.stderr]) {
  // A reader such as `head` may leave early, which is no failure of ours.
  stream.on('error', (error: NodeJS.ErrnoException) => error.code === 'EPIPE' || fail(error));
}
if (!process.env.JOINER_DEBUG) process.on('uncaughtException', fail);

const exitCode = await run(commands, process.argv.slice(2), context);
await Promise.all([flush(process.stdout), flush(process.stderr)]);
// An SDK's idle connection must not keep a finished command alive.
process.exit(exitCode || process.exitCode);
