import { toError } from '../../../shared/adapters/kubernetes/errors.ts';
import { apiVersionOf, Kinds, type ResourceKind } from '../../../shared/api/kinds.ts';
import type { Clock } from '../../../shared/base/clock.ts';
import { type Random, randomText } from '../../../shared/base/random.ts';
import type { Selector } from '../../../shared/domain/model/pod-shape.ts';
import { matchesSelector } from '../../../shared/domain/model/rules.ts';
import type {
  KubeObject,
  Kubernetes,
  ListOptions,
  ListPage,
  ObjectRef,
  Subresource,
  WatchEvent,
} from '../../../shared/ports/kubernetes.ts';
import type { Budgets } from '../controllers/budgets.ts';
import { type Metadata, type Node, type Pod, type Stored, withCondition } from '../objects.ts';
import { admit, withNotReadyTaint, withSecretData } from './admission.ts';
import { mergePatch, overTheWire } from './json.ts';
import { type FieldTest, parseFieldSelector, parseLabelSelector, passesFieldTest } from './selectors.ts';
import { type Served, ServedKinds } from './served-kinds.ts';
import type { Store } from './store.ts';
import { problemsOf } from './validation.ts';
import type { Watches } from './watches.ts';

const PAGE_SIZE = 500;

interface Parts {
  store: Store;
  watches: Watches;
  budgets: Budgets;
  clock: Clock;
  random: Random;
  version: string;
}

/** Without the fields that only the server writes. */
function clientMetadata<T extends Partial<Metadata>>(metadata: T): T {
  const { uid, resourceVersion, generation, creationTimestamp, ...rest } = metadata;
  const { deletionTimestamp, deletionGracePeriodSeconds, ...own } = rest;
  return own as T;
}

function inOrder({ metadata: a }: Stored, { metadata: b }: Stored): number {
  if (a.namespace !== b.namespace) return `${a.namespace}/` < `${b.namespace}/` ? -1 : 1;
  return a.name < b.name ? -1 : 1;
}

/** Versions of a kind differ only in name, as those of a CRD without a conversion webhook do. */
function inVersion(kind: ResourceKind, object: KubeObject): KubeObject {
  const apiVersion = apiVersionOf(kind);
  return object.apiVersion === apiVersion ? object : { ...object, apiVersion };
}

function checkPreconditions(action: string, current: Stored, { uid, resourceVersion }: Partial<Metadata>): void {
  const { metadata } = current;
  if (resourceVersion && resourceVersion !== metadata.resourceVersion) {
    throw toError(action, 409, `"${metadata.name}": the object has been modified`);
  }
  if (!uid || uid === metadata.uid) return;
  throw toError(action, action.startsWith('patch') ? 422 : 409, `"${metadata.name}" has another UID`);
}

function validate(action: string, kind: ResourceKind, object: Stored, before?: Stored): void {
  const problems = [...problemsOf(kind, object, before)];
  if (problems.length === 0) return;
  throw toError(action, 422, `${kind.kind} "${object.metadata.name}" is invalid: ${problems.join(', ')}`);
}

/** The API server: requests are checked as the real one checks them, and answered with frozen objects. */
export class MemoryApi implements Kubernetes {
  private readonly kinds: ServedKinds;
  private readonly store: Store;

  constructor(private readonly parts: Parts) {
    this.store = parts.store;
    this.kinds = new ServedKinds(parts.store);
  }

  async get(kind: ResourceKind, ref: ObjectRef): Promise<KubeObject | undefined> {
    const object = this.store.get(this.served('get', kind).kind, ref);
    return object && inVersion(kind, object);
  }

  async *listPages(kind: ResourceKind, options: ListOptions = {}): AsyncIterable<ListPage> {
    this.parts.watches.follow(this.served('list', kind).kind);
    const resourceVersion = String(this.store.revision);
    const all = this.select(kind, options).sort(inOrder);
    for (let start = 0; start === 0 || start < all.length; start += PAGE_SIZE) {
      yield { items: all.slice(start, start + PAGE_SIZE).map((item) => inVersion(kind, item)), resourceVersion };
    }
  }

  async create(kind: ResourceKind, object: KubeObject): Promise<KubeObject> {
    const served = this.served('create', kind);
    const sent = overTheWire(object) as Stored;
    if (sent.metadata.resourceVersion) throw toError(`create ${kind.plural}`, 500, 'resourceVersion should not be set');
    sent.metadata = clientMetadata(sent.metadata);
    if (served.hasStatus && served.kind !== Kinds.node) delete sent.status;
    const checked = this.checkNew(served.kind, sent);
    const admitted = served.kind === Kinds.node ? withNotReadyTaint(checked as Node) : checked;
    return inVersion(kind, this.store.insert(served.kind, admitted));
  }

  async patch(kind: ResourceKind, ref: ObjectRef, patch: object, part?: Subresource): Promise<KubeObject | undefined> {
    const served = this.served('patch', kind);
    const action = `patch ${kind.plural}${part ? `/${part}` : ''}`;
    if (part && !served.hasStatus) throw toError(action, 404, 'the server could not find the requested resource');
    const current = this.store.get(served.kind, ref);
    if (!current) return undefined;
    const { metadata = {}, status, apiVersion, ...rest } = overTheWire(patch) as Partial<Stored>;
    checkPreconditions(action, current, metadata);
    const own = clientMetadata(metadata);
    // The status of a pod or a node takes metadata along, and that of a custom resource does not.
    const change = part
      ? { status, metadata: kind.group === '' ? own : undefined }
      : { ...rest, metadata: own, status: served.hasStatus ? undefined : status };
    return inVersion(kind, this.update(action, served.kind, current, mergePatch(current, change) as Stored));
  }

  async delete(
    kind: ResourceKind,
    ref: ObjectRef,
    options: { uid?: string; gracePeriodSeconds?: number } = {},
  ): Promise<void> {
    const served = this.served('delete', kind);
    const current = this.store.get(served.kind, ref);
    if (!current) return;
    checkPreconditions(`delete ${kind.plural}`, current, options);
    this.store.delete(served.kind, current, options.gracePeriodSeconds);
  }

  async evict(
    ref: Required<ObjectRef> & { uid: string },
    gracePeriodSeconds?: number,
  ): Promise<'evicted' | 'gone' | 'blocked'> {
    const pod = this.store.get<Pod>(Kinds.pod, ref);
    if (!pod) return 'gone';
    if (!this.parts.budgets.allowEviction(pod)) return 'blocked';
    if (pod.metadata.uid !== ref.uid) return 'gone';
    this.store.delete(Kinds.pod, pod, gracePeriodSeconds);
    return 'evicted';
  }

  async bind(ref: Required<ObjectRef> & { uid: string }, nodeName: string): Promise<'bound' | 'taken'> {
    const pod = this.store.get<Pod>(Kinds.pod, ref);
    if (pod?.metadata.uid !== ref.uid || pod.metadata.deletionTimestamp) return 'taken';
    if (pod.spec.nodeName || pod.spec.schedulingGates?.length) return 'taken';
    const scheduled = { type: 'PodScheduled', status: 'True', lastTransitionTime: this.store.timestamp() } as const;
    const status = { ...pod.status, conditions: withCondition(pod, scheduled) };
    this.store.replace(Kinds.pod, { ...pod, spec: { ...pod.spec, nodeName }, status });
    return 'bound';
  }

  watch(kind: ResourceKind, resourceVersion: string, signal: AbortSignal): AsyncIterable<WatchEvent> {
    const open = (): AsyncIterable<WatchEvent> =>
      this.parts.watches.watch(this.served('watch', kind).kind, resourceVersion, signal);
    return { [Symbol.asyncIterator]: () => open()[Symbol.asyncIterator]() };
  }

  async serverVersion(): Promise<string> {
    return this.parts.version;
  }

  async serverTime(): Promise<number> {
    return this.parts.clock.now();
  }

  async servedVersions(group: string, plural: string): Promise<string[]> {
    return [...(this.kinds.find(group, plural)?.versions ?? [])];
  }

  /** Creates or merges an object as written, with its status and uid. False when its kind is not served. */
  load(object: object): boolean {
    const sent = overTheWire(object) as Stored;
    const kind = this.kinds.ofObject(sent)?.kind;
    if (!kind) return false;
    const { name, namespace = 'default' } = sent.metadata;
    if (kind.namespaced && !this.store.get(Kinds.namespace, { name: namespace })) {
      this.load({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
    }
    const current = this.store.get(kind, { name, namespace });
    if (current) {
      const change = { ...sent, apiVersion: undefined, metadata: clientMetadata(sent.metadata) };
      this.update(`patch ${kind.plural}`, kind, current, mergePatch(current, change) as Stored);
    } else {
      // Merging drops the nulls that kubectl prints for empty fields.
      this.store.insert(kind, this.checkNew(kind, mergePatch({}, sent) as Stored));
    }
    return true;
  }

  private served(verb: string, { group, plural, version }: ResourceKind): Served {
    const served = this.kinds.find(group, plural);
    if (served?.versions.includes(version)) return served;
    throw toError(`${verb} ${plural}`, 404, 'the server could not find the requested resource');
  }

  private select(kind: ResourceKind, { namespace, labelSelector, fieldSelector }: ListOptions): Stored[] {
    const selector = parseLabelSelector(kind, labelSelector);
    const tests = parseFieldSelector(kind, fieldSelector);
    return (this.indexedPods(selector, tests) ?? this.store.list(kind, namespace)).filter(
      (object) =>
        (!namespace || !kind.namespaced || object.metadata.namespace === namespace) &&
        tests.every((test) => passesFieldTest(object, test)) &&
        matchesSelector(selector, object.metadata.labels ?? {}),
    );
  }

  /** The fewest pods that an index can narrow the search to. */
  private indexedPods(selector: Selector, tests: FieldTest[]): Stored[] | undefined {
    const wanted = (name: string): string | undefined =>
      tests.find(({ field, equal }) => field === name && equal)?.value;
    const node = wanted('spec.nodeName');
    if (node === undefined) return undefined;
    const label = selector.find(({ operator, values }) => operator === 'In' && values?.length === 1);
    const key = wanted('status.nominatedNodeName') || (label && `${label.key}=${label.values?.[0]}`);
    return node === '' && key ? this.store.unboundPodsWith(key) : this.store.podsOn(node);
  }

  private checkNew(kind: ResourceKind, sent: Stored): Stored {
    const action = `create ${kind.plural}`;
    const { namespace = 'default', ...metadata } = sent.metadata;
    if (!metadata.name && metadata.generateName)
      metadata.name = metadata.generateName + randomText(this.parts.random, 5);
    if (kind.namespaced && !this.store.get(Kinds.namespace, { name: namespace })) {
      throw toError(action, 422, `namespaces "${namespace}" not found`);
    }
    const object: Stored = {
      ...sent,
      ...(kind === Kinds.node && { spec: sent.spec ?? {} }),
      apiVersion: apiVersionOf(kind),
      kind: kind.kind,
      metadata: kind.namespaced ? { ...metadata, namespace } : metadata,
    };
    validate(action, kind, object);
    if (this.store.get(kind, object.metadata)) throw toError(action, 409, `"${metadata.name}" already exists`);
    return admit(this.store, kind, object);
  }

  private update(action: string, kind: ResourceKind, current: Stored, patched: Stored): Stored {
    if (patched === current) return current;
    const { name, namespace, generation = 0 } = patched.metadata;
    if (name !== current.metadata.name || namespace !== current.metadata.namespace) {
      throw toError(action, 400, 'the name of the object does not match the name on the URL');
    }
    validate(action, kind, patched, current);
    if (kind === Kinds.secret) return this.store.replace(kind, withSecretData(patched));
    if (patched.spec === current.spec) return this.store.replace(kind, patched);
    return this.store.replace(kind, { ...patched, metadata: { ...patched.metadata, generation: generation + 1 } });
  }
}
