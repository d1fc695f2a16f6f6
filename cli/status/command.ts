import type { Command } from 'commander';
import { addOperatorFlags, type Connect, connectDeployment, type DeploymentFlags, withDeployment } from '../connect.ts';
import { type Context, ExitCode } from '../context.ts';
import { addOutputFlag, type OutputFlags, writeJson } from '../output.ts';

export function register(program: Command, context: Context, connect: Connect = connectDeployment): void {
  const command = program.command('status').description('show what a deployment holds, costs and last decided');
  addOperatorFlags(addOutputFlag(command)).action(async (flags: DeploymentFlags & OutputFlags) => {
    const [{ readStatus }, { renderStatus }] = await Promise.all([import('./read-status.ts'), import('./render.ts')]);
    const status = await withDeployment(connect(flags, context), readStatus);
    if (flags.output === 'json') writeJson(context.stdout, status);
    else context.stdout.write(renderStatus(status));
    if (status.unread.length > 0) context.exitCode = ExitCode.failed;
  });
}
