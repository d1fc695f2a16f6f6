import type { WorldSettings } from '../../local/world.ts';
import type { KubeObject } from '../../shared/adapters/kubernetes/port.ts';
import type { NodePool } from '../../shared/api/node-pool.ts';
import type { Catalogue } from '../input/read-catalogue.ts';
import type { Manifests } from '../input/read-manifests.ts';
import { isRecord } from '../input/source.ts';
import { type Scenario, settingsOf } from './scenario.ts';

/** What the user gave `joiner local`. */
export interface Trial {
  manifests: Manifests;
  catalogue: Catalogue;
  scenario: Scenario;
}

/** Users' manifests name their own subnets, images and agents, which the simulation takes to exist. */
export function worldSettingsOf(
  { catalogue, scenario }: Trial,
  pools: readonly NodePool[],
): Pick<WorldSettings, 'catalogue' | 'settings' | 'azure' | 'nodes'> {
  const startupTaints = pools.flatMap((pool) => pool.spec.template.spec.startupTaints ?? []);
  return {
    catalogue,
    settings: settingsOf(scenario),
    azure: { assumeResources: true },
    nodes: { assumedAgents: startupTaints.map(({ key }) => key) },
  };
}

/** A dump of a cluster names nodes that have no kubelet here, so the trial starts without them and their pods wait. */
export function objectsOf({ manifests }: Trial): KubeObject[] {
  // A CronJob counts as one of its runs, as it does in `joiner plan`.
  const runs = manifests.workloads
    .filter(({ kind }) => kind === 'CronJob')
    .map(
      ({ name, namespace, count, template }): KubeObject => ({
        apiVersion: 'batch/v1',
        kind: 'Job',
        metadata: { name, namespace },
        spec: { parallelism: count, template },
      }),
    );
  return [...manifests.objects, ...runs]
    .filter(({ kind }) => kind !== 'Node' && kind !== 'CSINode' && kind !== 'CronJob')
    .map((object) =>
      object.kind === 'Pod' && isRecord(object.spec)
        ? { ...object, spec: { ...object.spec, nodeName: undefined }, status: undefined }
        : object,
    );
}
