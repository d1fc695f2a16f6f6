import { type Command, InvalidArgumentError, Option } from 'commander';
import type { PlanSettings } from '../../shared/domain/planner/types.ts';
import type { Context } from '../context.ts';
import { addInputFlags, addSetFlag } from '../input/flags.ts';
import { addOutputFlag } from '../output.ts';
import type { PlanFlags } from './run-plan.ts';

const DEFAULT_SETTINGS: PlanSettings = {
  nodeFixedPrice: 0,
  preferencePolicy: 'Respect',
  minValuesPolicy: 'Strict',
};

function parsePrice(text: string): number {
  if (/^\$?(\d+\.?\d*|\.\d+)$/.test(text)) return Number(text.replace('$', ''));
  throw new InvalidArgumentError('It must be US dollars an hour, such as 0.02.');
}

function policyOption(flags: string, description: string, choices: string[]): Option {
  return new Option(flags, description).choices(choices).argParser((text) => {
    const choice = choices.find((candidate) => candidate.toLowerCase() === text.toLowerCase());
    if (choice) return choice;
    throw new InvalidArgumentError(`Allowed choices are ${choices.join(', ')}.`);
  });
}

export function register(program: Command, context: Context): void {
  const command = program.command('plan').description('show the nodes that Joiner would buy, and change nothing');
  addInputFlags(command, 'also read this live cluster, without changing it');
  addSetFlag(command);
  addOutputFlag(command, 'html')
    .option(
      '--node-fixed-price <usd>',
      'what each node costs an hour beyond its VM, disk and address',
      parsePrice,
      DEFAULT_SETTINGS.nodeFixedPrice,
    )
    .addOption(
      policyOption('--preference-policy <policy>', "whether pods' preferences count", ['Respect', 'Ignore']).default(
        DEFAULT_SETTINGS.preferencePolicy,
      ),
    )
    .addOption(
      policyOption('--min-values-policy <policy>', 'whether minValues may be lowered', [
        'Strict',
        'BestEffort',
      ]).default(DEFAULT_SETTINGS.minValuesPolicy),
    )
    .action(async (flags: PlanFlags) => (await import('./run-plan.ts')).runPlan(flags, context));
}
