import type { Command } from 'commander';

export interface CatalogueFlags {
  skus?: string | readonly string[];
  prices?: string | readonly string[];
  location?: string;
}

export interface InputFlags extends CatalogueFlags {
  filename?: string[];
  kubeconfig?: string;
}

export interface SetFlags {
  /** Each is `NAME=value`. */
  set?: string[];
}

export function addCatalogueFlags(command: Command): Command {
  return command
    .option('--skus <file...>', 'VM sizes, from `az vm list-skus -o json` or the REST API (default: a sample)')
    .option('--prices <file...>', 'pages of the Azure Retail Prices API (default: a sample)')
    .option('--location <region>', 'the Azure region (default: the one that the files hold)');
}

/** `-f`, `--skus`, `--prices`, `--location` and `--kubeconfig`. */
export function addInputFlags(command: Command, kubeconfigHelp = 'the kubeconfig of a cluster to use'): Command {
  command.option('-f, --filename <path...>', 'manifests: files, folders, or - for standard input');
  return addCatalogueFlags(command).option('--kubeconfig <file>', kubeconfigHelp);
}

export function addSetFlag(command: Command): Command {
  return command.option(
    '--set <NAME=value>',
    'any setting, over what other flags and files say; may be repeated',
    (pair: string, earlier: string[] = []) => [...earlier, pair],
  );
}
