import type { ResourceKind } from '../api/kinds.ts';

/** An object as the API server sent it. Callers pass it through a zod schema before they rely on it. */
export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata: { name: string; namespace?: string; uid?: string; resourceVersion?: string; [field: string]: unknown };
  [field: string]: unknown;
}

export interface ObjectRef {
  name: string;
  namespace?: string;
}

export type Subresource = 'status' | 'approval';

export interface ListOptions {
  /** All namespaces when absent. */
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
  /** For a caller that expects to need no more than this. Later pages are full. */
  firstPageSize?: number;
  /** Lets the API server answer from its cache, which spares etcd a scan and may be a moment behind. */
  cached?: boolean;
}

export interface ListPage {
  items: KubeObject[];
  resourceVersion: string;
}

/** `EXPIRED` is a 410: the stream ends, and the caller must list again. */
export type WatchEvent =
  | { type: 'ADDED' | 'MODIFIED' | 'DELETED'; object: KubeObject }
  | { type: 'BOOKMARK'; resourceVersion: string }
  | { type: 'EXPIRED' };

/**
 * Every call throws ConflictError on 409, TransientError on 429, 5xx and network failures, and LastingError
 * (`KubernetesForbidden`, `KubernetesInvalid`, `KubernetesKindNotServed`) on the rest.
 */
export interface Kubernetes {
  get(kind: ResourceKind, ref: ObjectRef): Promise<KubeObject | undefined>;
  /** Pages of one consistent list, so that a caller need not hold all of a large one. */
  listPages(kind: ResourceKind, options?: ListOptions): AsyncIterable<ListPage>;
  /** `apiVersion` and `kind` are filled in. */
  create(kind: ResourceKind, object: KubeObject): Promise<KubeObject>;
  /** A JSON merge patch. `metadata.resourceVersion` in it is a precondition. Undefined when the object is gone. */
  patch(kind: ResourceKind, ref: ObjectRef, patch: object, subresource?: Subresource): Promise<KubeObject | undefined>;
  /** An object that is already gone is no error. */
  delete(kind: ResourceKind, ref: ObjectRef, options?: { uid?: string; gracePeriodSeconds?: number }): Promise<void>;
  /** `blocked` is a refusal of this one pod for now, by a PodDisruptionBudget or by admission. */
  evict(
    pod: Required<ObjectRef> & { uid: string },
    gracePeriodSeconds?: number,
  ): Promise<'evicted' | 'gone' | 'blocked'>;
  /** `taken` is a pod that is bound, going, gone or replaced by a namesake. `refused` is by admission. */
  bind(pod: Required<ObjectRef> & { uid: string }, node: string): Promise<'bound' | 'taken' | 'refused'>;
  /** Ends without error when the server closes the stream or `signal` aborts. */
  watch(kind: ResourceKind, resourceVersion: string, signal: AbortSignal): AsyncIterable<WatchEvent>;
  /** Such as `1.34.3`. */
  serverVersion(): Promise<string>;
  /** What the API server's clock says, to within a second. */
  serverTime(): Promise<number>;
  /** The versions in which the cluster serves a resource, preferred first. Empty when it is not installed. */
  servedVersions(group: string, plural: string): Promise<string[]>;
}

export async function listAll(
  kubernetes: Pick<Kubernetes, 'listPages'>,
  kind: ResourceKind,
  options?: ListOptions,
): Promise<KubeObject[]> {
  const items: KubeObject[] = [];
  for await (const page of kubernetes.listPages(kind, options)) for (const item of page.items) items.push(item);
  return items;
}

export interface KubernetesEvent {
  about: { kind: ResourceKind; name: string; namespace?: string; uid?: string };
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
}
