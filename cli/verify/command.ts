import { type Command, InvalidArgumentError, Option } from 'commander';
import { MINUTE } from '../../shared/base/time.ts';
import { addOperatorFlags, type Connect, connectDeployment, withDeployment } from '../connect.ts';
import { type Context, ExitCode } from '../context.ts';
import { addOutputFlag, writeJson } from '../output.ts';
import type { VerifyFlags } from './flags.ts';

/** At 15 minutes Joiner deletes the VM, and its boot log goes with it. */
const LONGEST_JOIN = 12 * MINUTE;

function parseJoinTimeout(text: string): number {
  const [, count, unit] = /^(\d{1,4})([sm])$/.exec(text) ?? [];
  const timeout = Number(count) * (unit === 'm' ? MINUTE : MINUTE / 60);
  if (timeout > 0 && timeout <= LONGEST_JOIN) return timeout;
  throw new InvalidArgumentError('It must be seconds or minutes, such as 90s or 5m, and 12m at most.');
}

export function register(program: Command, context: Context, connect: Connect = connectDeployment): void {
  const command = program
    .command('verify')
    .description('prove a deployment end to end, by buying one node for one pod and removing both')
    .option('--pool <name>', 'the NodePool to copy (default: the one with the cheapest node)')
    .option('--image <image>', "the pod's image (default: a pause image)")
    .option('--kubeconfig <file>', 'the cluster (default: as kubectl does)')
    .addOption(
      new Option('--join-timeout <time>', 'how long a running VM may take to join')
        .argParser(parseJoinTimeout)
        .default(10 * MINUTE, '10m'),
    )
    .option('-y, --yes', 'do not ask');
  addOperatorFlags(addOutputFlag(command)).action(async (flags: VerifyFlags) => {
    const [{ verify }, { renderEnd }] = await Promise.all([import('./verify.ts'), import('./render.ts')]);
    const report = await withDeployment(connect(flags, context), (deployment) => verify(deployment, flags, context));
    if (flags.output === 'json') writeJson(context.stdout, report);
    else context.stdout.write(renderEnd(report));
    if (report.outcome !== 'passed' || report.leftBehind.length > 0) context.exitCode = ExitCode.failed;
  });
}
