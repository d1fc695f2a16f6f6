import { Command, CommanderError } from 'commander';
import manifest from '../package.json' with { type: 'json' };
import { InputError, messageOf } from '../shared/base/errors.ts';
import { type Context, ExitCode } from './context.ts';
import { printable } from './output.ts';

export type Register = (program: Command, context: Context) => void;

const MAX_PROBLEMS_SHOWN = 100;

function report(error: unknown, context: Context): number {
  // Commander has printed its own message, or the help or version that was asked for.
  if (error instanceof CommanderError) return error.exitCode === 0 ? ExitCode.done : ExitCode.badInput;
  const problems = error instanceof InputError ? error.problems : [messageOf(error)];
  for (const problem of problems.slice(0, MAX_PROBLEMS_SHOWN)) context.stderr.write(`error: ${printable(problem)}\n`);
  if (problems.length > MAX_PROBLEMS_SHOWN) context.stderr.write(`and ${problems.length - MAX_PROBLEMS_SHOWN} more\n`);
  if (context.env.JOINER_DEBUG && error instanceof Error) context.stderr.write(`${error.stack}\n`);
  return error instanceof InputError ? ExitCode.badInput : ExitCode.failed;
}

/** Runs one command line, without the program's name, and gives its exit code. It never throws. */
export async function run(commands: readonly Register[], args: readonly string[], context: Context): Promise<number> {
  const program = new Command('joiner')
    .description(manifest.description)
    .version(manifest.version)
    .exitOverride()
    .showHelpAfterError('Add --help to see the usage.')
    .configureOutput({
      writeOut: (text) => context.stdout.write(text),
      writeErr: (text) => context.stderr.write(text),
    });
  try {
    for (const register of commands) register(program, context);
    await program.parseAsync(args, { from: 'user' });
    return context.exitCode ?? ExitCode.done;
  } catch (error) {
    return report(error, context);
  }
}
