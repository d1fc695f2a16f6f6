import { dirname, isAbsolute, join } from 'node:path';
import { RUNS_FOR_ANNOTATION } from '../../local/nodes/pod-life.ts';
import { durationSchema } from '../../shared/api/duration.ts';
import { Kinds, type ResourceKind } from '../../shared/api/kinds.ts';
import type { ResourceList } from '../../shared/api/quantity.ts';
import { InputError, messageOf } from '../../shared/base/errors.ts';
import type { KubeObject, ObjectRef } from '../../shared/ports/kubernetes.ts';
import { ObjectCollector } from '../input/collect-objects.ts';
import { problemAt } from '../input/conform.ts';
import { KNOWN_KINDS, Known } from '../input/known-kinds.ts';
import { type ObjectSet, titleOf } from '../input/object-set.ts';
import { type ManifestOptions, type Manifests, readManifests } from '../input/read-manifests.ts';
import { collecting, isRecord, partOf, type Source, valueAt } from '../input/source.ts';
import { didYouMean } from '../input/suggest.ts';
import { objectsOf } from './objects.ts';
import { DeniedActions, describePermissionChange, type PermissionChange } from './permissions.ts';
import type { Scenario, WrittenStep } from './scenario.ts';

export type ClusterStep =
  | { verb: 'scale'; ref: Required<ObjectRef>; replicas: number }
  | { verb: 'resize'; ref: Required<ObjectRef>; requests: ResourceList }
  | { verb: 'apply'; manifests: Manifests; objects: KubeObject[] }
  | { verb: 'delete'; kind: ResourceKind; ref: ObjectRef };

type Change = ClusterStep | PermissionChange;

/** A scenario's step, checked, and with its files read. */
export type Step = Change & { at: number };

const DELETABLE: readonly ResourceKind[] = [...KNOWN_KINDS, Kinds.nodeClaim];
/** These come into being during a run, so their names cannot be checked before it. */
const MADE_LATER = new Set([Kinds.node.kind, Kinds.nodeClaim.kind, Kinds.pod.kind]);
const SCALABLE = ['Deployment', 'StatefulSet', 'ReplicaSet', 'ReplicationController'];
const POLICIES = new Set<unknown>([Known.priorityClass.kind, Known.runtimeClass.kind, Known.limitRange.kind]);

function refOf(text: string): Required<ObjectRef> {
  const [name = '', namespace = 'default'] = text.split('/').reverse();
  return { namespace, name };
}

export function describeStep(step: Step): string {
  if ('action' in step) return describePermissionChange(step);
  if (step.verb === 'delete') return `Deleting ${titleOf(step.kind.kind, step.ref)}`;
  if (step.verb === 'apply')
    return `Applying ${step.objects.map(({ kind = '', metadata }) => titleOf(kind, metadata)).join(', ')}`;
  const target = `${step.ref.namespace}/${step.ref.name}`;
  return step.verb === 'scale' ? `Scaling ${target} to ${step.replicas}` : `Resizing the pods of ${target}`;
}

/** As `kubectl apply` does, it takes away the fields that the last version had and this one lacks. */
export function asPatch(next: unknown, last: unknown): unknown {
  if (!isRecord(next) || !isRecord(last)) return next;
  const keys = Object.keys({ ...last, ...next });
  return Object.fromEntries(keys.map((key) => [key, next[key] === undefined ? null : asPatch(next[key], last[key])]));
}

function runTimeProblems(objects: readonly KubeObject[]): string[] {
  return objects.flatMap((object) => {
    const metadata =
      object.kind === Kinds.pod.kind ? object.metadata : valueAt(object, ['spec', 'template', 'metadata']);
    const text = valueAt(metadata, ['annotations', RUNS_FOR_ANNOTATION]);
    const issues = durationSchema.optional().safeParse(text).error?.issues ?? [];
    return issues.map(
      ({ message }) => `${titleOf(object.kind ?? '', object.metadata)}: ${RUNS_FOR_ANNOTATION}: ${message}`,
    );
  });
}

/** Reads steps in the order of their times, each against what the manifests and the steps before it have made. */
class StepReader {
  readonly problems: string[] = [];
  readonly #titles = new Set<string>();
  readonly #denied = new DeniedActions();
  readonly #policies = new ObjectCollector();
  readonly #beside: Required<Pick<Manifests, 'pools' | 'classes'>> & { policies: ObjectSet };
  readonly #isRealCluster: boolean;

  constructor(manifests: Manifests, cluster: ManifestOptions['beside']) {
    const { pools = [], classes = [] } = cluster ?? {};
    this.#beside = { pools: [...pools], classes: [...classes], policies: this.#policies.objects };
    this.#isRealCluster = cluster !== undefined;
    this.#note(manifests);
  }

  async read(step: WrittenStep, source: Source): Promise<Change> {
    const refuse = (field: string, message: string): never => {
      throw new InputError(problemAt(source, '', [field], message));
    };
    for (const verb of ['deny', 'grant'] as const) {
      const action = step[verb];
      if (action === undefined) continue;
      try {
        this.#denied.note({ verb, action });
      } catch (error) {
        refuse(verb, messageOf(error));
      }
      return { verb, action };
    }
    if (step.apply !== undefined) return this.#readApply(step.apply, source);
    if (step.delete !== undefined) return this.#readDelete(step.delete, (message) => refuse('delete', message));
    const ref = refOf(step.scale ?? step.resize ?? '');
    const target = `${ref.namespace}/${ref.name}`;
    if (step.replicas !== undefined) {
      if (!this.#holds(SCALABLE, ref))
        refuse('scale', `the scenario scales ${target}, which the manifests do not hold`);
      return { verb: 'scale', ref, replicas: step.replicas };
    }
    if (this.#isRealCluster) refuse('resize', 'works only on the cluster in memory. On a real cluster, use kubectl');
    if (!this.#holds([...SCALABLE, 'Job', 'Pod'], ref)) refuse('resize', `the manifests do not hold ${target}`);
    return { verb: 'resize', ref, requests: step.requests ?? {} };
  }

  #holds(kinds: readonly string[], ref: ObjectRef): boolean {
    return this.#isRealCluster || kinds.some((kind) => this.#titles.has(titleOf(kind, ref)));
  }

  #note(manifests: Manifests): KubeObject[] {
    const objects = objectsOf(manifests);
    this.#beside.pools.push(...manifests.pools);
    this.#beside.classes.push(...manifests.classes);
    for (const object of objects) {
      this.#titles.add(titleOf(object.kind ?? '', object.metadata));
      if (!POLICIES.has(object.kind)) continue;
      this.#policies.add({ file: 'the manifests', value: structuredClone(object), locate: () => ({ line: 0 }) }, false);
    }
    this.problems.push(...runTimeProblems(objects));
    return objects;
  }

  /** A path is from the scenario's own folder. */
  async #readApply(given: unknown, source: Source): Promise<Change> {
    const isPath = typeof given === 'string';
    const paths = isPath ? [isAbsolute(given) ? given : join(dirname(source.file), given)] : [];
    const documents = isPath ? [] : [partOf(source, 'apply')];
    const manifests = await readManifests(paths, { documents, beside: this.#beside });
    return { verb: 'apply', manifests, objects: this.#note(manifests) };
  }

  #readDelete(text: string, refuse: (message: string) => never): Change {
    const [word = '', ...rest] = text.split('/');
    const named = DELETABLE.find(({ kind, plural }) => [kind.toLowerCase(), plural].includes(word.toLowerCase()));
    if (!named)
      return refuse(
        `there is no kind ${word}${didYouMean(
          word,
          DELETABLE.map(({ kind }) => kind),
        )}`,
      );
    if (!named.namespaced && rest.length > 1) refuse(`a ${named.kind} has no namespace`);
    // A CronJob stands as one of its runs.
    const kind = named === Known.cronJob ? Known.job : named;
    const { namespace, name } = refOf(rest.join('/'));
    const ref = kind.namespaced ? { namespace, name } : { name };
    const title = titleOf(kind.kind, ref);
    if (!MADE_LATER.has(kind.kind) && !this.#holds([kind.kind], ref)) refuse(`there is no ${title} by then`);
    this.#titles.delete(title);
    return { verb: 'delete', kind, ref };
  }
}

/** An InputError lists the problems of all steps. `cluster` is a real one, which may hold more than the manifests. */
export async function readSteps(
  scenario: Scenario,
  manifests: Manifests,
  cluster?: ManifestOptions['beside'],
): Promise<Step[]> {
  const reader = new StepReader(manifests, cluster);
  const steps: Step[] = [];
  for (const { source, ...written } of [...scenario.steps].sort((a, b) => a.at - b.at)) {
    const change = await collecting(reader.problems, () => reader.read(written, source));
    if (change) steps.push({ ...change, at: written.at });
  }
  if (reader.problems.length > 0) throw new InputError(reader.problems);
  return steps;
}
