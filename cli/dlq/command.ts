import type { Command } from 'commander';
import { addOperatorFlags, connectDeployment, type DeploymentFlags } from '../connect.ts';
import type { Context } from '../context.ts';
import { addOutputFlag } from '../output.ts';
import type { actions, DlqFlags } from './actions.ts';
import type { DlqAccess } from './find.ts';

type Connect = (flags: DeploymentFlags, context: Context) => Promise<DlqAccess & { close(): Promise<void> }>;

function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, ...value.split(',')];
}

export function register(program: Command, context: Context, connect: Connect = connectDeployment): void {
  const dlq = program.command('dlq').description('see, replay or discard the messages that functions gave up on');

  function add(name: keyof typeof actions, description: string): Command {
    const command = dlq
      .command(name)
      .description(description)
      .argument('[message-id...]', 'only these messages')
      .option('--function <name>', "only this function's; may be repeated", collect)
      .option('--cause <text>', "only where the cause's code or message contains this")
      .option('--older-than <age>', 'only what failed at least this long ago, such as 30m or 7d')
      .option('--newer-than <age>', 'only what failed less than this long ago');
    return addOperatorFlags(addOutputFlag(command)).action(async (ids: string[], flags: DlqFlags & DeploymentFlags) => {
      const work = await import('./actions.ts');
      const filter = work.toFilter(flags, ids);
      const access = await connect(flags, context);
      try {
        await work.actions[name]({ access, filter, flags, context });
      } finally {
        await access.close();
      }
    });
  }

  add('list', 'count dead letters by function and cause');
  add('show', 'print dead letters in full');
  add('replay', 'send dead letters again, each to the function that failed').option('--dry-run', 'only list them');
  add('discard', 'remove dead letters for good')
    .option('--dry-run', 'only list them')
    .option('--save <file>', 'first write them to a new file, as JSON lines')
    .option('-y, --yes', 'do not ask');
}
