import type { SimulatedAzure } from '../../local/azure/simulated-azure.ts';
import type { WorldSettings } from '../../local/world.ts';
import { objectMetaSchema } from '../../shared/api/core/meta.ts';
import type { NodeClass } from '../../shared/api/node-class.ts';
import type { NodePool } from '../../shared/api/node-pool.ts';
import type { KubeObject } from '../../shared/ports/kubernetes.ts';
import { titleOf } from '../input/object-set.ts';
import type { Catalogue } from '../input/read-catalogue.ts';
import type { Manifests } from '../input/read-manifests.ts';
import type { Workload } from '../input/workloads.ts';
import { type Scenario, settingsOf } from './scenario.ts';

/** What the user gave `joiner local`. */
export interface Trial {
  manifests: Manifests;
  catalogue: Catalogue;
  scenario: Scenario;
  /** From `--set`. */
  settings: Record<string, string>;
}

/** Users' manifests name their own subnets, images and agents, which the simulation takes to exist. */
export function worldSettingsOf(
  { catalogue, scenario, settings }: Trial,
  pools: readonly NodePool[],
): Pick<WorldSettings, 'catalogue' | 'settings' | 'azure' | 'nodes'> {
  const startupTaints = pools.flatMap((pool) => pool.spec.template.spec.startupTaints ?? []);
  return {
    catalogue,
    settings: { ...settingsOf(scenario), ...settings },
    azure: { assumeResources: true },
    nodes: { assumedAgents: startupTaints.map(({ key }) => key) },
  };
}

/** The workload with all of its pods to make. A CronJob counts as one of its runs, as it does in `joiner plan`. */
function fromNothing(
  object: KubeObject,
  { kind, name, namespace, count, runningPods, template }: Workload,
): KubeObject {
  const pods = count + runningPods.length;
  if (kind === 'Job' || kind === 'CronJob') {
    return {
      apiVersion: 'batch/v1',
      kind: 'Job',
      metadata: { name, namespace },
      spec: { parallelism: pods, template },
    };
  }
  return { ...object, spec: { ...(object.spec as object), replicas: pods }, status: undefined };
}

/** Such a pod ends with its node. */
function isTiedToNode({ metadata }: KubeObject): boolean {
  const { deletionTimestamp, ownerReferences = [] } = objectMetaSchema.parse(metadata);
  return Boolean(deletionTimestamp) || ownerReferences.some(({ kind }) => kind === 'DaemonSet' || kind === 'Node');
}

/** A dump of a cluster names nodes that have no kubelet here, so the trial starts without them and their pods wait. */
export function objectsOf({ manifests }: Trial): KubeObject[] {
  const workloads = new Map(manifests.workloads.map((workload) => [titleOf(workload.kind, workload), workload]));
  const remade = new Set(manifests.workloads.flatMap(({ runningPods }) => runningPods));
  return manifests.objects.flatMap((object) => {
    const { kind = '', metadata, spec } = object;
    const workload = workloads.get(titleOf(kind, metadata));
    if (workload) return fromNothing(object, workload);
    if (kind === 'Node' || kind === 'CSINode') return [];
    if (kind !== 'Pod') return object;
    if (remade.has(object) || isTiedToNode(object)) return [];
    return { ...object, spec: { ...(spec as object), nodeName: undefined }, status: undefined };
  });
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
    const talos = nodeClass.kind === 'VMNodeClass' ? nodeClass.spec.bootstrap.talos : undefined;
    if (talos) azure.setSecret(talos.configSecret, SAMPLE_TALOS_WORKER);
  }
}
