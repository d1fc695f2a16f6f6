import type { SimulatedAzure } from '../../local/azure/simulated-azure.ts';
import type { WorldSettings } from '../../local/world.ts';
import type { NodeClass } from '../../shared/api/node-class.ts';
import { bootstrapSecretOf } from '../../shared/api/node-class.ts';
import type { NodePool } from '../../shared/api/node-pool.ts';
import type { Catalogue } from '../input/read-catalogue.ts';
import type { Manifests } from '../input/read-manifests.ts';
import { type Scenario, settingsOf } from './scenario.ts';
import type { Step } from './steps.ts';

/** What the user gave `joiner local`. */
export interface Trial {
  manifests: Manifests;
  catalogue: Catalogue;
  scenario: Scenario;
  /** In the order of their times. */
  steps: Step[];
  /** From `--set`. */
  settings: Record<string, string>;
}

/** The manifests, and those that the steps apply. */
export function manifestsOf({ manifests, steps }: Trial): Manifests[] {
  return [manifests, ...steps.flatMap((step) => (step.verb === 'apply' ? step.manifests : []))];
}

/** Users' manifests name their own subnets, images and agents, which the simulation takes to exist. */
export function worldSettingsOf(
  trial: Trial,
  clusterPools: readonly NodePool[] = [],
): Pick<WorldSettings, 'catalogue' | 'settings' | 'azure' | 'nodes' | 'isMetered'> {
  const { catalogue, scenario, settings } = trial;
  const pools = [...clusterPools, ...manifestsOf(trial).flatMap((manifests) => manifests.pools)];
  const startupTaints = pools.flatMap((pool) => pool.spec.template.spec.startupTaints ?? []);
  return {
    catalogue,
    settings: { ...settingsOf(scenario), ...settings },
    azure: { assumeResources: true },
    nodes: { assumedAgents: startupTaints.map(({ key }) => key), podStartMs: scenario.podStartTime },
    isMetered: true,
  };
}

/** Enough for Joiner to patch, and for a stand-in kubelet to read. It would join no real cluster. */
const SAMPLE_TALOS_WORKER = `version: v1alpha1
machine:
  type: worker
  token: sample.0000000000000000
cluster:
  controlPlane:
    endpoint: https://talos.invalid:6443
`;

/** Puts a worker config in the simulated Key Vault, under each name that a class gives. */
export function assumeSecrets(azure: SimulatedAzure, classes: readonly NodeClass[]): void {
  for (const nodeClass of classes) {
    const secret = bootstrapSecretOf(nodeClass);
    if (secret) azure.setSecret(secret, SAMPLE_TALOS_WORKER);
  }
}
