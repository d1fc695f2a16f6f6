import type { Command } from 'commander';
import { addDeploymentFlags } from '../connect.ts';
import type { Context } from '../context.ts';
import type { Connect, UninstallFlags } from './uninstall.ts';

export function register(program: Command, context: Context, connect?: Connect): void {
  const command = program
    .command('uninstall')
    .description('remove Joiner from a cluster; run it again to resume')
    .option('--drain-nodes', "drain and delete Joiner's nodes")
    .option('--keep-nodes', 'leave them running, for you to manage')
    .option('--timeout <duration>', 'how long to wait for the next node to go', '30m')
    .option('--kubeconfig <file>', 'a kubeconfig whose current context is the cluster, as an administrator')
    .option('--dry-run', 'print each step, and take none')
    .option('-y, --yes', 'do not ask');
  addDeploymentFlags(command).action(async (flags: UninstallFlags) => {
    const { uninstall } = await import('./uninstall.ts');
    await uninstall(flags, context, connect);
  });
}
