import type { Command } from 'commander';
import { addOperatorFlags, type Connect, connectDeployment, type DeploymentFlags } from '../connect.ts';
import { type Context, ExitCode } from '../context.ts';
import { addOutputFlag, colorsFor, type OutputFlags, writeJson } from '../output.ts';

export function register(program: Command, context: Context, connect: Connect = connectDeployment): void {
  const command = program.command('doctor').description('check a deployment, and give the fix for each failure');
  addOperatorFlags(addOutputFlag(command)).action(async (flags: DeploymentFlags & OutputFlags) => {
    const [{ examine }, { renderChecks }] = await Promise.all([import('./examine.ts'), import('./render.ts')]);
    context.stderr.write('Checking, here and inside the function app...\n');
    const checks = await examine(connect(flags, context));
    const healthy = checks.every(({ status }) => status !== 'failed');
    if (flags.output === 'json') writeJson(context.stdout, { healthy, checks });
    else context.stdout.write(renderChecks(checks, colorsFor(context)));
    if (!healthy) context.exitCode = ExitCode.failed;
  });
}
