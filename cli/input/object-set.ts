import type { KubeObject } from '../../shared/ports/kubernetes.ts';
import type { KnownKind } from './known-kinds.ts';
import type { Source } from './source.ts';

export interface Entry<T = unknown> {
  kind: KnownKind<T>;
  /** As it was written, with its namespace filled in. */
  object: KubeObject;
  /** As its schema reads it. */
  data: T;
  source: Source;
  /** The title of the other product's object that it was made from. */
  standsFor?: string;
}

/** Such as `Deployment shop/web`. */
export function titleOf(kind: string, { namespace, name }: { namespace?: string; name: string }): string {
  return `${kind} ${namespace === undefined ? '' : `${namespace}/`}${name}`;
}

/** Validated objects, one for each kind and name. */
export class ObjectSet {
  readonly #byKind = new Map<string, Map<string, Entry>>();

  /** Gives the entry that this one replaces. */
  add(entry: Entry): Entry | undefined {
    const { kind } = entry.kind;
    const entries = this.#byKind.get(kind) ?? new Map<string, Entry>();
    const title = titleOf(kind, entry.object.metadata);
    const earlier = entries.get(title);
    this.#byKind.set(kind, entries.set(title, entry));
    return earlier;
  }

  all<T>(kind: KnownKind<T>): Entry<T>[] {
    return [...(this.#byKind.get(kind.kind)?.values() ?? [])] as Entry<T>[];
  }

  get<T>(kind: KnownKind<T>, name: string, namespace?: string): Entry<T> | undefined {
    return this.#byKind.get(kind.kind)?.get(titleOf(kind.kind, { namespace, name })) as Entry<T> | undefined;
  }

  get isEmpty(): boolean {
    return this.#byKind.size === 0;
  }
}
