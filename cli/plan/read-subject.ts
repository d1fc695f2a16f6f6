import type { Readable } from 'node:stream';
import { apiVersionOf, Kinds } from '../../shared/api/kinds.ts';
import { Label } from '../../shared/api/labels.ts';
import { classKey, classRefOf, type NodeClass } from '../../shared/api/node-class.ts';
import { LastingError } from '../../shared/base/errors.ts';
import { readCluster } from '../../shared/cluster/read-cluster.ts';
import type { ClusterView } from '../../shared/domain/model/cluster-view.ts';
import { ViewBuilder } from '../../shared/domain/view/view-builder.ts';
import { type Kubernetes, listAll } from '../../shared/ports/kubernetes.ts';
import { ObjectCollector } from '../input/collect-objects.ts';
import { Known } from '../input/known-kinds.ts';
import type { ObjectSet } from '../input/object-set.ts';
import { type ManifestOptions, readManifests } from '../input/read-manifests.ts';
import type { Autoscaler } from '../input/workload-schemas.ts';
import { addManifests } from './add-manifests.ts';
import { replaceWorkloads } from './replace-workloads.ts';

/** What a plan is made for: the files, a live cluster, or the files on top of the cluster. */
export interface Subject {
  view: ClusterView;
  classes: NodeClass[];
  /** Those of the files. */
  autoscalers: Autoscaler[];
  kubernetesVersion?: string;
  /** The region of its nodes. */
  location?: string;
  notices: string[];
}

export interface SubjectSources {
  paths: readonly string[];
  stdin?: Readable;
  kubernetes?: Kubernetes;
  /** Pools and classes that the files may rely on without holding them. */
  given?: ManifestOptions['beside'];
}

export async function connectCluster(kubeconfig: string | undefined): Promise<Kubernetes | undefined> {
  if (kubeconfig === undefined) return undefined;
  const { connectKubeconfig } = await import('../../shared/adapters/kubernetes/kubeconfig.ts');
  return connectKubeconfig(kubeconfig);
}

/** What the cluster's admission would add to the files' pods. The plan can do without it, and says so. */
async function readPolicies(kubernetes: Kubernetes, notices: string[]): Promise<ObjectSet> {
  const collector = new ObjectCollector();
  for (const kind of [Known.priorityClass, Known.runtimeClass, Known.limitRange]) {
    try {
      const value = {
        apiVersion: apiVersionOf(kind),
        kind: `${kind.kind}List`,
        items: structuredClone(await listAll(kubernetes, kind)),
      };
      collector.add({ file: 'the cluster', value, locate: () => ({ line: 0 }) }, false);
    } catch (error) {
      if (!(error instanceof LastingError)) throw error;
      notices.push(`The cluster's ${kind.plural} are not applied to the files: ${error.message}`);
    }
  }
  return collector.objects;
}

function regionOf(view: ClusterView): string | undefined {
  const [region, ...others] = new Set(view.nodes.flatMap((node) => node.labels[Label.region] ?? []));
  return others.length === 0 ? region : undefined;
}

export async function readSubject({ paths, stdin, kubernetes, given }: SubjectSources, now: number): Promise<Subject> {
  const notices: string[] = [];
  const live = kubernetes && (await readCluster(kubernetes, now));
  const beside = {
    pools: [...(live?.view.pools ?? []), ...(given?.pools ?? [])],
    classes: [...(live?.classes ?? []), ...(given?.classes ?? [])],
    policies: kubernetes && paths.length > 0 ? await readPolicies(kubernetes, notices) : undefined,
  };
  const manifests = await readManifests(paths, { stdin, beside });
  const builder = live?.builder ?? new ViewBuilder();
  addManifests(builder, manifests, now);
  let view: ClusterView = builder.build(now);
  // Files with Nodes have had their running pods taken off their workloads already.
  if (live && !manifests.objects.some(({ kind }) => kind === Kinds.node.kind)) {
    view = replaceWorkloads(
      view,
      live.view,
      new Set(manifests.workloads.map(({ namespace, name }) => `${namespace}/${name}`)),
    );
  }
  const skipped = [...(live?.view.skipped ?? []), ...(view.skipped ?? [])];
  notices.push(
    ...manifests.notices,
    ...new Set(skipped.map(({ kind, name, problem }) => `Skipped ${kind} ${name}: ${problem}`)),
  );
  const classes = new Map(
    [...beside.classes, ...manifests.classes].map((nodeClass) => [classKey(classRefOf(nodeClass)), nodeClass]),
  );
  return {
    view,
    classes: [...classes.values()],
    autoscalers: manifests.autoscalers,
    kubernetesVersion: await kubernetes?.serverVersion(),
    location: regionOf(view),
    notices,
  };
}
