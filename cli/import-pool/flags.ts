import type { CatalogueFlags } from '../input/flags.ts';

export interface ImportFlags extends CatalogueFlags {
  filename?: string[];
  subscription?: string;
  resourceGroup?: string;
  cluster?: string;
  name?: string[];
  flexible?: boolean;
  workloads?: string[];
  kubeconfig?: string;
  output: 'yaml' | 'json';
}
