// Other products' objects become the Deployments, Jobs, autoscalers and NodeClaims that would ask for the same nodes.
import { z } from 'zod';
import { stableHash } from '../../../shared/base/hash.ts';
import { KNOWN_KINDS, Known, type KnownKind, WORKLOAD_KINDS } from '../known-kinds.ts';
import { type ObjectSet, titleOf } from '../object-set.ts';
import { type Path, type Source, valueAt } from '../source.ts';
import { POD_MAKERS, SCALED_OBJECT, WORKSPACE } from './kinds.ts';
import { Part } from './part.ts';
import type { Context, PodSet, Template } from './pod-set.ts';
import { workspaceNodes, workspacePods } from './workspace.ts';

const STAND_IN_LABEL = 'joiner.dev/stand-in';
const ENDED = /^(Complete|Completed|Succeeded|Failed)$/i;

export interface OperatorObject {
  /** `Kind.group`. */
  type: string;
  kind: string;
  namespace: string;
  name: string;
  source: Source;
}

export interface Surroundings {
  objects: ObjectSet;
  operators: ReadonlyMap<string, OperatorObject>;
  problems: string[];
  notices: string[];
  /** Checks a stand-in as any object is checked, and adds it to `objects`. */
  add(source: Source, standsFor: string): void;
}

const ownersSchema = z.array(z.object({ kind: z.string(), name: z.string() })).catch([]);

/** The titles of the objects whose operator has acted already, as in a dump of a cluster. */
function ownersIn({ objects, operators }: Surroundings): Set<string> {
  const makers: KnownKind[] = [...WORKLOAD_KINDS, Known.autoscaler];
  const children = [...makers.flatMap((kind) => objects.all(kind)), ...operators.values()];
  return new Set(
    children.flatMap(({ source }) => {
      const namespace = String(valueAt(source.value, ['metadata', 'namespace']) || 'default');
      const owners = ownersSchema.parse(valueAt(source.value, ['metadata', 'ownerReferences']));
      return owners.map(({ kind, name }) => titleOf(kind, { namespace, name }));
    }),
  );
}

function hasEnded(object: Part): boolean {
  const held = object.items('status.conditions').filter((condition) => condition.raw('status') === 'True');
  const states = ['status.applicationState.state', 'status.jobDeploymentStatus'].map((path) => object.raw(path));
  return [...held.map((condition) => condition.raw('type')), ...states].some((state) => ENDED.test(String(state)));
}

function workloadOf(pods: PodSet, template: Template, finishes: boolean, id: string): [KnownKind, object] {
  const selected = { [STAND_IN_LABEL]: id };
  const metadata = { ...template.metadata, labels: { ...template.metadata?.labels, ...pods.labels, ...selected } };
  const pod = { metadata, spec: { ...template.spec, restartPolicy: finishes ? 'Never' : 'Always' } };
  if (finishes) return [Known.job, { parallelism: pods.count, completions: pods.count, template: pod }];
  const spec = { replicas: pods.count, selector: { matchLabels: selected }, template: pod };
  if (!pods.claimTemplate) return [Known.deployment, spec];
  const volumeClaimTemplates = [{ metadata: { name: 'data' }, ...pods.claimTemplate }];
  return [Known.statefulSet, { ...spec, podManagementPolicy: 'Parallel', volumeClaimTemplates }];
}

class StandIns implements Context {
  readonly name: string;
  readonly #operator: OperatorObject;
  readonly #around: Surroundings;
  readonly #title: string;
  readonly #object: Part;

  constructor(operator: OperatorObject, around: Surroundings) {
    this.name = operator.name;
    this.#operator = operator;
    this.#around = around;
    this.#title = titleOf(operator.kind, operator);
    this.#object = new Part(operator.source, this.#title, around.problems);
  }

  find(kind: string, name: string): Part | undefined {
    const { objects, operators, problems } = this.#around;
    const namespace = kind.startsWith('Cluster') ? 'default' : this.#operator.namespace;
    const title = titleOf(kind, { namespace, name });
    const known = KNOWN_KINDS.find((candidate) => candidate.kind === kind);
    const found = operators.get(title) ?? (known && objects.get(known, name, namespace));
    return found && new Part(found.source, title, problems);
  }

  note(text: string): void {
    this.#around.notices.push(`${this.#title} ${text}.`);
  }

  make(): void {
    const { type, namespace } = this.#operator;
    const spec = this.#object.at('spec');
    const maker = POD_MAKERS[type];
    if (type === SCALED_OBJECT) this.#addAutoscaler(spec);
    if (type === WORKSPACE) {
      for (const object of workspaceNodes(this.#object, namespace, this)) this.#add(object);
      for (const pods of workspacePods(this.#object, this)) this.#addPods(pods, false);
    }
    if (!maker || (maker.finishes && hasEnded(this.#object))) return;
    if (spec.flag('suspend') || spec.flag('runPolicy.suspend')) this.note('is suspended, so it counts for no pods');
    else for (const pods of maker.pods(spec, this)) this.#addPods(pods, maker.finishes ?? false);
  }

  #add(value: object, template?: Part): void {
    const { file, locate } = this.#operator.source;
    const source = {
      file: template?.source.file ?? file,
      value,
      locate: (path: Path) =>
        template ? template.source.locate(path[1] === 'template' ? path.slice(2) : []) : locate([]),
    };
    this.#around.add(source, this.#title);
  }

  #addPods(pods: PodSet, finishes: boolean): void {
    if (!pods.template) return;
    const { namespace } = this.#operator;
    const id = stableHash([this.#title, pods.role]);
    const [kind, spec] = workloadOf(pods, pods.template, finishes, id);
    let name = [this.name, pods.role].filter(Boolean).join('-').toLowerCase();
    while (this.#around.objects.get(kind, name, namespace)) name += `-${this.#operator.kind.toLowerCase()}`;
    this.#add({ apiVersion: kind.apiVersions[0], kind: kind.kind, metadata: { name, namespace }, spec }, pods.from);
  }

  #addAutoscaler(spec: Part): void {
    const kind = spec.text('scaleTargetRef.kind') ?? 'Deployment';
    const name = spec.at('scaleTargetRef.name').read(z.string());
    if (name === undefined) return;
    if (!this.find(kind, name)) this.note(`is not applied, since the input lacks ${kind} ${name}`);
    this.#add({
      apiVersion: 'autoscaling/v2',
      kind: Known.autoscaler.kind,
      metadata: { name: `keda-hpa-${this.name}`, namespace: this.#operator.namespace },
      spec: {
        scaleTargetRef: { kind, name },
        minReplicas: spec.count('minReplicaCount') ?? 0,
        maxReplicas: spec.count('maxReplicaCount') ?? 100,
      },
    });
  }
}

/** An object whose own workloads or pods are in the input is counted through those. */
export function addStandIns(around: Surroundings): void {
  if (around.operators.size === 0) return;
  const owners = ownersIn(around);
  for (const [title, operator] of around.operators) if (!owners.has(title)) new StandIns(operator, around).make();
}
