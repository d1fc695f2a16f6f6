import type { Readable } from 'node:stream';
import { aksNodeClassSchema } from '../../shared/api/aks-node-class.ts';
import { classKey, classRefOf, type NodeClass, traitsOf } from '../../shared/api/node-class.ts';
import type { NodeOverlay } from '../../shared/api/node-overlay.ts';
import { LIMITED_RESOURCES, type NodePool, nodePoolSchema, unknownLimits } from '../../shared/api/node-pool.ts';
import { InputError } from '../../shared/base/errors.ts';
import { GPU_DRIVER } from '../../shared/domain/model/gpus.ts';
import type { KubeObject } from '../../shared/ports/kubernetes.ts';
import { countOf, formatNumber } from '../output.ts';
import { Admission } from './admission.ts';
import { ASSUMED_POOL_SUMMARY, assumedClass, assumedGpuClass, assumedPool } from './assumed-pool.ts';
import { ObjectCollector } from './collect-objects.ts';
import { problemAt } from './conform.ts';
import { filesAt, nameOf } from './files.ts';
import { Known, SETTING_KINDS, WORKLOAD_KINDS } from './known-kinds.ts';
import { Limits } from './limits.ts';
import { findMisspellings } from './misspellings.ts';
import { type ObjectSet, titleOf } from './object-set.ts';
import { readDocuments } from './read-documents.ts';
import { collecting, placeOf, type Source } from './source.ts';
import { didYouMean } from './suggest.ts';
import type { Autoscaler } from './workload-schemas.ts';
import { settleWorkloads, type Workload } from './workloads.ts';

export interface Manifests {
  /**
   * Ready to apply, in a safe order: validated, with namespaces defaulted and admission done, and each pod counted
   * once. It includes a pool or class that was assumed.
   */
  objects: KubeObject[];
  /** The Deployments, Jobs and the like among `objects`, in one form. */
  workloads: Workload[];
  /** Read for their selectors, and never applied. */
  services: KubeObject[];
  pools: NodePool[];
  classes: NodeClass[];
  overlays: NodeOverlay[];
  autoscalers: Autoscaler[];
  notices: string[];
}

export interface ManifestOptions {
  stdin?: Readable;
  /** Objects that another file holds, read with the paths. */
  documents?: readonly Source[];
  /** What the files are added to, such as a live cluster. `policies` holds what its admission reads. */
  beside?: { pools: readonly NodePool[]; classes: readonly NodeClass[]; policies?: ObjectSet };
}

const MOST_LISTED = 5;

function listed(names: readonly string[]): string {
  const rest = names.length - MOST_LISTED;
  return names.slice(0, MOST_LISTED).join(', ') + (rest > 0 ? ` and ${rest} more` : '');
}

async function collect(
  paths: readonly string[],
  { stdin, documents: given = [] }: ManifestOptions,
): Promise<ObjectCollector> {
  const collector = new ObjectCollector();
  const { problems } = collector;
  for (const document of given) collector.add(document, false);
  for (const path of new Set(paths)) {
    for (const file of (await collecting(problems, () => filesAt(path))) ?? []) {
      const documents = await collecting(problems, () => readDocuments(file.path, stdin));
      for (const document of documents ?? []) collector.add(document, file.inFolder);
    }
  }
  if (problems.length === 0) collector.addStandIns();
  problems.push(...limitProblems(collector.objects));
  if (problems.length > 0) throw new InputError([...new Set(problems)]);
  return collector;
}

function countsOf(counts: ReadonlyMap<string, number>): string[] {
  return [...counts].map(([kind, count]) => `${kind} (${count})`);
}

function noticesOf(collector: ObjectCollector): string[] {
  const { objects, skipped, unknown, unplanned, boughtNodeClaims, otherFiles, replaced } = collector;
  const notices = replaced.slice(0, MOST_LISTED).map(({ title, earlier, later }) => {
    return `${title} is given twice: the later one, at ${placeOf(later)}, replaces the one at ${placeOf(earlier)}.`;
  });
  if (replaced.length > MOST_LISTED) notices.push(`Later objects replace ${replaced.length - MOST_LISTED} more.`);
  if (skipped.size > 0) notices.push(`Skipped what does not bear on nodes: ${listed(countsOf(skipped))}.`);
  // These two name everything, since the plan may be short by any one of them.
  if (unplanned.length > 0) {
    notices.push(
      `The pods of ${unplanned.join(', ')} are left out, as Joiner does not read that kind. Give each as a Deployment.`,
    );
  }
  if (unknown.size > 0) {
    notices.push(`Joiner does not read ${countsOf(unknown).join(', ')}. Any effect on pods is left out.`);
  }
  if (boughtNodeClaims > 0) {
    notices.push(`The nodes of ${countOf(boughtNodeClaims, 'NodeClaim')} exist already, and count only as Nodes.`);
  }
  notices.push(...collector.notices);
  if (otherFiles.size > 0) notices.push(`Skipped what is not a Kubernetes object in ${listed([...otherFiles])}.`);
  return [...notices, ...findMisspellings(WORKLOAD_KINDS.flatMap((kind) => objects.all(kind)))];
}

function checkClasses(objects: ObjectSet, classes: readonly NodeClass[]): void {
  const keys = new Set(classes.map((nodeClass) => classKey(classRefOf(nodeClass))));
  const problems = objects.all(Known.nodePool).flatMap(({ data, source }) => {
    const ref = data.spec.template.spec.nodeClassRef;
    if (keys.has(classKey(ref))) return [];
    const names = classes.filter(({ kind }) => kind === ref.kind).map(({ metadata }) => metadata.name);
    const message = `there is no ${ref.kind} named "${ref.name}"${didYouMean(ref.name, names) || '. Add its manifest with -f'}`;
    return [
      problemAt(source, titleOf(data.kind, data.metadata), ['spec', 'template', 'spec', 'nodeClassRef'], message),
    ];
  });
  if (problems.length > 0) throw new InputError(problems);
}

/** A misspelt limit is no limit, and the bill would be the first sign of it. */
function limitProblems(objects: ObjectSet): string[] {
  return objects.all(Known.nodePool).flatMap(({ data, source }) =>
    unknownLimits(data).map((name) => {
      const hint = didYouMean(name, /^gpus?$/i.test(name) ? [] : LIMITED_RESOURCES);
      const message = `no node has such a resource${hint || '. A device is named with its domain, as in nvidia.com/gpu'}`;
      return problemAt(source, titleOf(data.kind, data.metadata), ['spec', 'limits', name], message);
    }),
  );
}

function assumePool(manifests: Manifests, classes: readonly NodeClass[]): void {
  let [nodeClass] = classes;
  if (!nodeClass) {
    const object = assumedClass();
    nodeClass = aksNodeClassSchema.parse(object);
    manifests.objects.unshift(object);
    manifests.classes.push(nodeClass);
  }
  const pool = assumedPool(classRefOf(nodeClass));
  manifests.objects.unshift(pool);
  manifests.pools.push(nodePoolSchema.parse(pool));
  const built = classes.length > 0 ? titleOf(nodeClass.kind, nodeClass.metadata) : 'an AKSNodeClass of defaults';
  manifests.notices.push(
    `There is no NodePool, so a general-purpose one is assumed: ${ASSUMED_POOL_SUMMARY}, with ${built}.`,
  );
}

/** Reads files, folders and `-`. An InputError lists every problem, each with its file, line and field. */
export async function readManifests(paths: readonly string[], options: ManifestOptions = {}): Promise<Manifests> {
  const { beside } = options;
  const collector = await collect(paths, options);
  const { objects } = collector;
  const { skipped, unknown, unplanned, operators, boughtNodeClaims } = collector;
  const others = skipped.size + unknown.size + unplanned.length + operators.size + boughtNodeClaims;
  if (paths.length > 0 && objects.isEmpty && others === 0) {
    throw new InputError(`${paths.map(nameOf).join(', ')}: holds no Kubernetes object`);
  }
  const ownClasses = [...objects.all(Known.aksNodeClass), ...objects.all(Known.vmNodeClass)].map(({ data }) => data);
  const classes = [...ownClasses, ...(beside?.classes ?? [])];
  const isAks = classes.length === 0 || classes.some((nodeClass) => traitsOf(nodeClass)?.joinsAks);
  const admission = new Admission(beside?.policies ? [objects, beside.policies] : [objects], isAks);
  const settled = settleWorkloads(objects, admission);
  const pods = settled.workloads.reduce((sum, workload) => sum + workload.count, 0);
  if (pods > Limits.pods) {
    throw new InputError(
      `The workloads ask for ${countOf(pods, 'pod')}, more than the limit of ${formatNumber(Limits.pods)}`,
    );
  }
  const manifests: Manifests = {
    objects: [...SETTING_KINDS.flatMap((kind) => objects.all(kind)).map((entry) => entry.object), ...settled.objects],
    workloads: settled.workloads,
    services: objects.all(Known.service).map(({ object }) => object),
    pools: objects.all(Known.nodePool).map(({ data }) => data),
    classes: ownClasses,
    autoscalers: objects.all(Known.autoscaler).map(({ data }) => data),
    overlays: objects.all(Known.nodeOverlay).map(({ data }) => data),
    notices: [...noticesOf(collector), ...settled.notices],
  };
  if (objects.all(Known.resourceClaimTemplate).length > 0 && !objects.get(Known.deviceClass, GPU_DRIVER)) {
    manifests.objects.unshift(assumedGpuClass());
  }
  if (admission.missing.size > 0) {
    manifests.notices.push(
      `Pods name ${listed([...admission.missing])}, which the input lacks, so they are planned without.`,
    );
  }
  checkClasses(objects, classes);
  if (manifests.pools.length === 0 && !beside?.pools.length) assumePool(manifests, classes);
  return manifests;
}
