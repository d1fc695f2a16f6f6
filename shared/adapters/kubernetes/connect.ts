import { z } from 'zod';
import { apiVersionOf, Kinds, type ResourceKind } from '../../api/kinds.ts';
import { TransientError } from '../../base/errors.ts';
import { MINUTE, SECOND } from '../../base/time.ts';
import type {
  KubeObject,
  Kubernetes,
  ListOptions,
  ListPage,
  ObjectRef,
  Subresource,
  WatchEvent,
} from '../../ports/kubernetes.ts';
import { toError } from './errors.ts';
import { type Answer, ApiConnection, type Call, type ClusterAccess, type RefusedCall, type Timeouts } from './http.ts';
import { kubeObjectSchema, streamWatch } from './watch.ts';

export type { ClusterAccess } from './http.ts';

const PAGE_SIZE = 500;
/** Any version will do. `0` would say that too, but it makes the server ignore the page size. */
const FROM_CACHE = { resourceVersion: '1', resourceVersionMatch: 'NotOlderThan' };
const DEFAULT_TIMEOUTS: Timeouts = { requestMs: 30 * SECOND, watchMs: 2 * MINUTE };

const pageSchema = z.object({
  metadata: z.object({ resourceVersion: z.string(), continue: z.string().optional() }),
  items: z.array(kubeObjectSchema).nullable(),
});
const versionSchema = z.object({ gitVersion: z.string().regex(/^v\d+\.\d+\.\d+/) });
const groupSchema = z.object({
  preferredVersion: z.object({ version: z.string() }),
  versions: z.array(z.object({ version: z.string() })),
});
const resourcesSchema = z.object({ resources: z.array(z.object({ name: z.string() })) });

/** URLs resolve dots even when they are encoded, and an empty name would address the whole collection. */
function segment(text: string): string {
  if (/^\.{0,2}$/.test(text)) throw toError(`address "${text}"`, 400, 'that is not a name');
  return encodeURIComponent(text);
}

function versionPath(group: string, version: string): string {
  return `${group === '' ? '/api' : `/apis/${segment(group)}`}/${segment(version)}`;
}

function collectionPath(kind: ResourceKind, namespace?: string): string {
  const scope = kind.namespaced && namespace !== undefined ? `/namespaces/${segment(namespace)}` : '';
  return `${versionPath(kind.group, kind.version)}${scope}/${segment(kind.plural)}`;
}

function objectCall(verb: string, kind: ResourceKind, ref: ObjectRef, subresource?: string): Omit<Call, 'method'> {
  const suffix = subresource ? `/${subresource}` : '';
  return {
    action: `${verb} ${kind.plural}${suffix}`,
    path: `${collectionPath(kind, ref.namespace ?? 'default')}/${segment(ref.name)}${suffix}`,
  };
}

/** A 404 that names no object means that the path itself is not served. */
function isGone(answer: Answer): boolean {
  return !answer.ok && answer.code === 404 && Boolean(answer.status.details?.name);
}

function isBudgetRefusal({ code, status }: RefusedCall): boolean {
  if (code === 429) return status.details?.causes?.some((cause) => cause.reason === 'DisruptionBudget') ?? false;
  // Two passing states of a budget are answered as if a right were missing.
  if (code === 403) return /pdb disruptions allowed is negative|DisruptedPods map too big/.test(status.message);
  return code === 500 && status.message.includes('more than one PodDisruptionBudget');
}

/** A webhook or a policy may answer with any code, and a namespace that is being deleted takes no eviction. */
function isAdmissionRefusal({ status }: RefusedCall): boolean {
  if (status.details?.causes?.some((cause) => cause.reason === 'NamespaceTerminating')) return true;
  return /(admission|failed calling) webhook "|ValidatingAdmissionPolicy '/.test(status.message);
}

function bodyOf<T>(answer: Answer, schema: z.ZodType<T>): T {
  if (!answer.ok) throw answer.error;
  const parsed = schema.safeParse(answer.body);
  if (parsed.success) return parsed.data;
  throw new TransientError(`Kubernetes sent an unexpected answer: ${z.prettifyError(parsed.error)}`);
}

class HttpKubernetes implements Kubernetes {
  constructor(private readonly connection: ApiConnection) {}

  async get(kind: ResourceKind, ref: ObjectRef): Promise<KubeObject | undefined> {
    const answer = await this.connection.send({ ...objectCall('get', kind, ref), method: 'GET' });
    return isGone(answer) ? undefined : bodyOf(answer, kubeObjectSchema);
  }

  async *listPages(kind: ResourceKind, options: ListOptions = {}): AsyncIterable<ListPage> {
    const { namespace, labelSelector, fieldSelector, firstPageSize = PAGE_SIZE, cached } = options;
    const call: Call = { action: `list ${kind.plural}`, method: 'GET', path: collectionPath(kind, namespace) };
    const type = { apiVersion: apiVersionOf(kind), kind: kind.kind };
    let next: string | undefined;
    do {
      const start = next ? { continue: next } : cached && FROM_CACHE;
      const limit = String(next ? PAGE_SIZE : Math.min(firstPageSize, PAGE_SIZE));
      const query = { limit, labelSelector, fieldSelector, ...start };
      const { items, metadata } = bodyOf(await this.connection.send({ ...call, query }), pageSchema);
      // Listed built-in objects lack the type that the same objects have when they are read or watched.
      yield {
        items: (items ?? []).map((item) => Object.assign(item, type)),
        resourceVersion: metadata.resourceVersion,
      };
      next = metadata.continue;
    } while (next);
  }

  async create(kind: ResourceKind, object: KubeObject): Promise<KubeObject> {
    const action = `create ${kind.plural}`;
    const path = collectionPath(kind, object.metadata.namespace ?? 'default');
    const body = { ...object, apiVersion: apiVersionOf(kind), kind: kind.kind };
    const answer = await this.connection.send({ action, method: 'POST', path, body });
    // What is missing here is the namespace.
    if (!answer.ok && isGone(answer)) throw toError(action, 422, answer.status.message);
    return bodyOf(answer, kubeObjectSchema);
  }

  async patch(kind: ResourceKind, ref: ObjectRef, body: object, part?: Subresource): Promise<KubeObject | undefined> {
    const answer = await this.connection.send({ ...objectCall('patch', kind, ref, part), method: 'PATCH', body });
    return isGone(answer) ? undefined : bodyOf(answer, kubeObjectSchema);
  }

  async delete(
    kind: ResourceKind,
    ref: ObjectRef,
    { uid, gracePeriodSeconds }: { uid?: string; gracePeriodSeconds?: number } = {},
  ): Promise<void> {
    const body = { gracePeriodSeconds, preconditions: { uid }, propagationPolicy: 'Background' };
    const answer = await this.connection.send({ ...objectCall('delete', kind, ref), method: 'DELETE', body });
    if (!answer.ok && !isGone(answer)) throw answer.error;
  }

  async evict(
    pod: Required<ObjectRef> & { uid: string },
    gracePeriodSeconds?: number,
  ): Promise<'evicted' | 'gone' | 'blocked'> {
    const body = {
      apiVersion: 'policy/v1',
      kind: 'Eviction',
      metadata: { name: pod.name, namespace: pod.namespace },
      deleteOptions: { gracePeriodSeconds, preconditions: { uid: pod.uid } },
    };
    const call = objectCall('create', Kinds.pod, pod, 'eviction');
    const answer = await this.connection.send({ ...call, method: 'POST', body });
    if (answer.ok) return 'evicted';
    if (isBudgetRefusal(answer) || isAdmissionRefusal(answer)) return 'blocked';
    // A 409 is either another pod under the same name, or a lost race for the budget's status.
    if (isGone(answer) || (answer.code === 409 && /\bUID\b/.test(answer.status.message))) return 'gone';
    throw answer.error;
  }

  async bind(pod: Required<ObjectRef> & { uid: string }, node: string): Promise<'bound' | 'taken' | 'refused'> {
    const body = {
      apiVersion: 'v1',
      kind: 'Binding',
      metadata: { name: pod.name, namespace: pod.namespace, uid: pod.uid },
      target: { apiVersion: 'v1', kind: 'Node', name: node },
    };
    const call = objectCall('create', Kinds.pod, pod, 'binding');
    const answer = await this.connection.send({ ...call, method: 'POST', body });
    if (answer.ok) return 'bound';
    if (isAdmissionRefusal(answer)) return 'refused';
    if (isGone(answer) || answer.code === 409) return 'taken';
    throw answer.error;
  }

  watch(kind: ResourceKind, resourceVersion: string, signal: AbortSignal): AsyncIterable<WatchEvent> {
    const target = { action: `watch ${kind.plural}`, path: collectionPath(kind), resourceVersion };
    return streamWatch(this.connection, target, signal);
  }

  async serverVersion(): Promise<string> {
    const { gitVersion } = bodyOf(await this.discover('/version'), versionSchema);
    return gitVersion.slice(1).replace(/[-+].*/, '');
  }

  async serverTime(): Promise<number> {
    const answer = await this.discover('/version');
    if (!answer.ok) throw answer.error;
    const time = Date.parse(answer.date);
    if (Number.isNaN(time)) throw new TransientError('The API server sent no Date header');
    // The header is rounded down to a second.
    return time + SECOND / 2;
  }

  async servedVersions(group: string, plural: string): Promise<string[]> {
    const served: string[] = [];
    for (const version of await this.versionsOf(group)) {
      const answer = await this.discover(versionPath(group, version));
      if (!answer.ok && answer.code === 404) continue;
      if (bodyOf(answer, resourcesSchema).resources.some(({ name }) => name === plural)) served.push(version);
    }
    return served;
  }

  private async versionsOf(group: string): Promise<string[]> {
    if (group === '') return ['v1'];
    const answer = await this.discover(`/apis/${segment(group)}`);
    if (!answer.ok && answer.code === 404) return [];
    const { preferredVersion, versions } = bodyOf(answer, groupSchema);
    return [...new Set([preferredVersion, ...versions].map(({ version }) => version))];
  }

  private discover(path: string): Promise<Answer> {
    return this.connection.send({ action: `get ${path}`, method: 'GET', path });
  }
}

/** `access` runs before every call, so it should cache what is costly. */
export function connectKubernetes(access: () => Promise<ClusterAccess>, timeouts: Partial<Timeouts> = {}): Kubernetes {
  return new HttpKubernetes(new ApiConnection(access, { ...DEFAULT_TIMEOUTS, ...timeouts }));
}
