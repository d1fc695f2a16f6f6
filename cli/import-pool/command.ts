import { type Command, Option } from 'commander';
import type { Context } from '../context.ts';
import { addCatalogueFlags } from '../input/flags.ts';
import type { ImportFlags } from './flags.ts';

export function register(program: Command, context: Context): void {
  const command = program
    .command('import-pool')
    .description('print a NodePool and an AKSNodeClass for each AKS agent pool, and change nothing')
    .option(
      '-f, --filename <path...>',
      'the JSON of `az aks nodepool list` or `show`, or ASO manifests (default: standard input)',
    )
    .addOption(
      new Option('--cluster <name>', 'read the pools of this AKS cluster, signed in as `az` is').conflicts('filename'),
    )
    .option('-g, --resource-group <name>', "the cluster's resource group")
    .option('--subscription <id>', "the cluster's subscription (default: AZURE_SUBSCRIPTION_ID)")
    .option('-n, --name <pool...>', 'import only these pools')
    .option('--flexible', "allow sizes comparable to the pool's own")
    .option('--workloads <path...>', "manifests of the pools' pods, to compare costs")
    .option('--kubeconfig <file>', "read the pools' pods from this cluster, to compare costs");
  addCatalogueFlags(command)
    .addOption(
      new Option('-o, --output <format>', 'how to print the manifests').choices(['yaml', 'json']).default('yaml'),
    )
    .action(async (flags: ImportFlags) => (await import('./run-import.ts')).runImport(flags, context));
}
