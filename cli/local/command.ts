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
  addOutputFlag(command, 'html')
    .option('--serve', 'keep running in real time, for status, dlq and the rest to attach to with --local')
    .option('--scenario <file>', 'outages, quota, ceilings and changes of load (default: none)')
    .addOption(
      new Option('--faults <rate>', 'the chance of a fault at each call, for the first 30 virtual minutes')
        .argParser(parseRate)
        .conflicts(['kubeconfig', 'serve']),
    )
    .addOption(
      new Option('--seed <n>', 'decides everything left to chance')
        .argParser(parseSeed)
        .default(1)
        .conflicts(['kubeconfig', 'serve']),
    )
    .action(async (flags: LocalFlags) => (await import('./run-local.ts')).runLocal(flags, context));

  const changes = [
    ['deny', 'take an Azure permission from the functions of a running --serve'],
    ['grant', 'give one back'],
  ] as const;
  for (const [verb, description] of changes) {
    command
      .command(verb)
      .description(description)
      .argument('<action>', 'such as Microsoft.Compute/virtualMachines/write')
      .action(async (action: string) => {
        const port = await (await import('../attach/attach.ts')).connectPorts(context.env);
        context.stdout.write(`${await port('permissions').change(verb, action)}.\n`);
      });
  }
}
