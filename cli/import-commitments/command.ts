import { type Command, Option } from 'commander';
import type { Context } from '../context.ts';
import type { ImportFlags } from './convert.ts';

export function register(program: Command, context: Context): void {
  program
    .command('import-commitments')
    .description("print a Commitment for each reservation and savings plan in Azure's JSON, and change nothing")
    .option('-f, --filename <path...>', 'lists of reservations and savings plans (default: standard input)')
    .option('--location <region>', "the cluster's region (default: the only one that the reservations have)")
    .option('--subscription <id>', "the cluster's subscription, to leave out what is scoped to another")
    .addOption(
      new Option('-o, --output <format>', 'how to print the manifests').choices(['yaml', 'json']).default('yaml'),
    )
    .action(async (flags: ImportFlags) => (await import('./run-import.ts')).runImport(flags, context));
}
