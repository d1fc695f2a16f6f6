import { type Command, InvalidArgumentError, Option } from 'commander';
import type { Context } from '../context.ts';
import { addInputFlags, addSetFlag } from '../input/flags.ts';
import { addOutputFlag } from '../output.ts';
import type { LocalFlags } from './flags.ts';

function parseRate(text: string): number {
  const rate = text.endsWith('%') ? Number(text.slice(0, -1)) / 100 : Number(text);
  if (/^[\d.]/.test(text) && rate >= 0 && rate <= 1) return rate;
  throw new InvalidArgumentError('It must be a chance from 0 to 1, such as 0.2.');
}

function parseSeed(text: string): number {
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number of up to 15 digits.');
}

export function register(program: Command, context: Context): void {
  const command = program.command('local').description('run the whole pipeline on simulated Azure, until it settles');
  addInputFlags(command, 'serve this real test cluster with stand-in nodes, in real time, until stopped');
  addSetFlag(command);
  addOutputFlag(command)
    .option('--scenario <file>', 'outages, quota, ceilings and changes of load (default: none)')
    .addOption(
      new Option('--faults <rate>', 'the chance of a fault at each call, for the first 30 virtual minutes')
        .argParser(parseRate)
        .conflicts('kubeconfig'),
    )
    .addOption(
      new Option('--seed <n>', 'decides everything left to chance')
        .argParser(parseSeed)
        .default(1)
        .conflicts('kubeconfig'),
    )
    .action(async (flags: LocalFlags) => (await import('./run-local.ts')).runLocal(flags, context));
}
