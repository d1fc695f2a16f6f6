import type { Command } from 'commander';
import type { Context } from '../context.ts';
import { addInputFlags, type InputFlags } from '../input/flags.ts';
import { addOutputFlag, type OutputFlags } from '../output.ts';

export interface LocalFlags extends InputFlags, OutputFlags {
  scenario?: string;
}

export function register(program: Command, context: Context): void {
  const command = program.command('local').description('run the whole pipeline on simulated Azure, until it settles');
  addInputFlags(command, 'serve this real test cluster with stand-in nodes, in real time, until stopped');
  addOutputFlag(command)
    .option('--scenario <file>', 'outages, quota, ceilings and changes of load (default: none)')
    .action(async (flags: LocalFlags) => (await import('./run-local.ts')).runLocal(flags, context));
}
