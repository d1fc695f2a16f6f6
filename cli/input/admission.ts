import { isDeepStrictEqual } from 'node:util';
import type { ResourceList } from '../../shared/api/quantity.ts';
import { deviceTolerations } from '../../shared/domain/view/requests.ts';
import { Known, type KnownKind } from './known-kinds.ts';
import type { ObjectSet } from './object-set.ts';

interface RawContainer {
  resources?: { requests?: ResourceList; limits?: ResourceList };
}

/** The fields of a validated pod spec that admission reads. The others pass through. */
export interface RawPodSpec {
  containers?: RawContainer[];
  initContainers?: RawContainer[];
  priority?: number;
  priorityClassName?: string;
  runtimeClassName?: string;
  overhead?: ResourceList;
  nodeName?: string;
  nodeSelector?: Record<string, string>;
  tolerations?: unknown[];
  volumes?: { name: string; [source: string]: unknown }[];
}

/** Every cluster has these, so their values are known wherever pods are read. */
const SYSTEM_CLASSES = ['system-cluster-critical', 'system-node-critical'];

function withDeviceTolerations(spec: RawPodSpec): RawPodSpec {
  const names = [...(spec.containers ?? []), ...(spec.initContainers ?? [])].flatMap(({ resources }) =>
    Object.keys({ ...resources?.limits, ...resources?.requests }),
  );
  const added = deviceTolerations(names).filter(
    (toleration) => !spec.tolerations?.some((own) => isDeepStrictEqual(own, toleration)),
  );
  return added.length > 0 ? { ...spec, tolerations: [...(spec.tolerations ?? []), ...added] } : spec;
}

/** Gives a pod spec what the API server's admission would: its priority, its runtime's needs and default requests. */
export class Admission {
  /** The classes that pods name and the input lacks. */
  readonly missing = new Set<string>();
  readonly #objects: readonly ObjectSet[];
  readonly #isAks: boolean;
  readonly #defaultPriority: number | undefined;
  readonly #defaultRequests = new Map<string | undefined, ResourceList>();

  /** An object of an earlier set hides one of the same name in a later set. */
  constructor(objects: readonly ObjectSet[], isAks: boolean) {
    this.#isAks = isAks;
    this.#objects = objects;
    const priorities = objects.flatMap((set) => set.all(Known.priorityClass));
    this.#defaultPriority = priorities.find(({ data }) => data.globalDefault)?.data.value;
    for (const { data } of objects.flatMap((set) => set.all(Known.limitRange))) {
      const { namespace } = data.metadata;
      for (const range of data.spec.limits.filter(({ type }) => type === 'Container')) {
        // Kubernetes fills each of these in from the one before it.
        const defaults = { ...range.min, ...range.max, ...range.default, ...range.defaultRequest };
        this.#defaultRequests.set(namespace, { ...defaults, ...this.#defaultRequests.get(namespace) });
      }
    }
  }

  admit(spec: RawPodSpec, namespace: string | undefined): RawPodSpec {
    const admitted = { ...spec, ...this.#priority(spec), ...this.#runtime(spec), ...this.#requests(spec, namespace) };
    return this.#isAks ? withDeviceTolerations(admitted) : admitted;
  }

  #find<T>(kind: KnownKind<T>, name: string): T | undefined {
    return this.#objects.map((set) => set.get(kind, name)).find(Boolean)?.data;
  }

  #priority({ priority, priorityClassName: name }: RawPodSpec): RawPodSpec {
    if (priority !== undefined || SYSTEM_CLASSES.includes(name ?? '')) return {};
    const value = name ? this.#find(Known.priorityClass, name)?.value : this.#defaultPriority;
    if (name && value === undefined) this.missing.add(`PriorityClass ${name}`);
    return value === undefined ? {} : { priority: value };
  }

  #runtime(spec: RawPodSpec): RawPodSpec {
    const name = spec.runtimeClassName;
    if (!name) return {};
    const runtime = this.#find(Known.runtimeClass, name);
    if (!runtime && !spec.overhead) this.missing.add(`RuntimeClass ${name}`);
    const { nodeSelector, tolerations } = runtime?.scheduling ?? {};
    return {
      ...(runtime?.overhead?.podFixed && { overhead: runtime.overhead.podFixed }),
      ...(nodeSelector && { nodeSelector: { ...spec.nodeSelector, ...nodeSelector } }),
      ...(tolerations && { tolerations: [...(spec.tolerations ?? []), ...tolerations] }),
    };
  }

  #requests({ containers, initContainers }: RawPodSpec, namespace: string | undefined): RawPodSpec {
    const defaults = this.#defaultRequests.get(namespace);
    if (!defaults) return {};
    const fill = ({ resources, ...container }: RawContainer): RawContainer => ({
      ...container,
      // A container's own limit becomes its request before any default applies.
      resources: { ...resources, requests: { ...defaults, ...resources?.limits, ...resources?.requests } },
    });
    return { containers: containers?.map(fill), ...(initContainers && { initContainers: initContainers.map(fill) }) };
  }
}
