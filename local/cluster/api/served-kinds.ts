import { FOREIGN_KINDS } from '../../../shared/api/foreign-kinds.ts';
import { apiVersionOf, Kinds, type ResourceKind } from '../../../shared/api/kinds.ts';
import { ClusterKinds, type Stored } from '../objects.ts';
import type { Store } from './store.ts';

export interface Served {
  /** One value for all versions, which can be compared with `===`. */
  kind: ResourceKind;
  versions: string[];
  hasStatus: boolean;
}

type Definition = Stored<{
  group: string;
  scope: string;
  names: { kind: string; plural: string };
  versions: { name: string; served?: boolean; storage?: boolean; subresources?: { status?: object } }[];
}>;

const WITHOUT_STATUS = /^(Secret|ConfigMap|Event|Lease|PodTemplate|CSINode|(Storage|Priority|Runtime)Class)$/;

/** The built-in kinds and all that Joiner reads are served from the start. A CRD adds its kind, but its schema is not applied. */
export class ServedKinds {
  private readonly served = new Map<string, Served>();

  constructor(store: Store) {
    for (const kind of [...Object.values(Kinds), ...FOREIGN_KINDS, ...Object.values(ClusterKinds)]) {
      const versions = kind === Kinds.aksNodeClass ? [kind.version, 'v1alpha2'] : [kind.version];
      this.served.set(`${kind.plural}.${kind.group}`, { kind, versions, hasStatus: !WITHOUT_STATUS.test(kind.kind) });
    }
    store.listen<Definition>(Kinds.customResourceDefinition, (before, after) => {
      if (before) this.served.delete(`${before.spec.names.plural}.${before.spec.group}`);
      if (after) this.install(after);
    });
  }

  find(group: string, plural: string): Served | undefined {
    return this.served.get(`${plural}.${group}`);
  }

  ofObject({ apiVersion, kind: name }: { apiVersion?: string; kind?: string }): Served | undefined {
    return [...this.served.values()].find(
      ({ kind, versions }) =>
        kind.kind === name && versions.some((version) => apiVersionOf({ ...kind, version }) === apiVersion),
    );
  }

  private install({ spec }: Definition): void {
    const { group, names } = spec;
    const served = spec.versions.filter((version) => version.served);
    const versions = served.sort((a, b) => Number(b.storage ?? 0) - Number(a.storage ?? 0)).map(({ name }) => name);
    const namespaced = spec.scope === 'Namespaced';
    this.served.set(`${names.plural}.${group}`, {
      kind: { group, version: versions[0] ?? '', kind: names.kind, plural: names.plural, namespaced },
      versions,
      hasStatus: served.some((version) => version.subresources?.status),
    });
  }
}
