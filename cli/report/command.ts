import { type Command, Option } from 'commander';
import type { Context } from '../context.ts';
import { addInputFlags, addSetFlag } from '../input/flags.ts';
import { addOutputFlag } from '../output.ts';
import { parseBreakdown } from './breakdown.ts';
import type { ReportFlags } from './run-report.ts';

export function register(program: Command, context: Context): void {
  const command = program
    .command('report')
    .description('show what the nodes cost, for whom, and what Joiner would save');
  addInputFlags(command, 'read this live cluster, without changing it');
  addSetFlag(command);
  addOutputFlag(command, 'csv', 'html')
    .addOption(
      new Option('--by <what>', 'namespace, workload, pool, size or label:KEY')
        .argParser(parseBreakdown)
        .default({ by: 'namespace' }, 'namespace'),
    )
    .action(async (flags: ReportFlags) => (await import('./run-report.ts')).runReport(flags, context));
}
