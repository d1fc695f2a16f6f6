import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { Label } from '../../shared/api/labels.ts';
import { nodeClaimSchema } from '../../shared/api/node-claim.ts';
import { isKarpenters } from '../../shared/domain/demand/direct-claim.ts';
import type { KubeObject } from '../../shared/ports/kubernetes.ts';
import { conform, problemAt } from './conform.ts';
import { isOurs, KNOWN_KINDS, Known, type KnownKind } from './known-kinds.ts';
import { ObjectSet, titleOf } from './object-set.ts';
import { isOperatorKind } from './operators/kinds.ts';
import { addStandIns, type OperatorObject } from './operators/stand-ins.ts';
import { asksForRoom, isHarmless } from './other-kinds.ts';
import { isRecord, itemsOf, placeOf, type Source, valueAt } from './source.ts';
import { didYouMean, nearest } from './suggest.ts';

const typeSchema = z.object({
  apiVersion: z.string().min(1),
  kind: z.string().regex(/^[A-Za-z][A-Za-z0-9-]*$/, 'must be one word, such as Deployment'),
});
const namedSchema = z.object({
  metadata: z.object({
    name: z.string().optional(),
    generateName: z.string().optional(),
    namespace: z.string().optional(),
  }),
});
const boughtSchema = nodeClaimSchema.pick({ metadata: true, status: true });
const TOP_FIELDS = ['apiVersion', 'kind', 'metadata', 'spec', 'status'];
/** The groups whose every kind is known or named here, so that any other is a typing mistake. */
const OTHER_KINDS = new Map([
  ['apps', ['ControllerRevision']],
  ['batch', []],
  ['karpenter.sh', []],
  ['karpenter.azure.com', []],
  ['joiner.dev', []],
]);

function groupOf(apiVersion: string): string {
  return apiVersion.includes('/') ? apiVersion.slice(0, apiVersion.indexOf('/')) : '';
}

/** Kubernetes' own groups and Joiner's. In any other, a NodePool or a Job is another product's. */
function isFamiliar(group: string): boolean {
  return !group.includes('.') || KNOWN_KINDS.some((kind) => kind.group === group);
}

function knownKindOf({ apiVersion, kind }: z.infer<typeof typeSchema>): KnownKind | undefined {
  // Several schedulers have a kind of this name.
  if (kind === Known.podGroup.kind) return Known.podGroup.apiVersions.includes(apiVersion) ? Known.podGroup : undefined;
  return isFamiliar(groupOf(apiVersion)) ? KNOWN_KINDS.find((known) => known.kind === kind) : undefined;
}

/** Helm runs these only for `helm test`, a rollback or an uninstall. */
function isIdleHook(object: unknown): boolean {
  const hooks = valueAt(object, ['metadata', 'annotations', 'helm.sh/hook']);
  return typeof hooks === 'string' && !/install|upgrade/.test(hooks);
}

/** `helm template` of a chart from an OCI registry may print these two lines ahead of the manifests. */
function isPullReceipt(value: unknown): boolean {
  return isRecord(value) && Object.keys(value).join() === 'Pulled,Digest';
}

/** A NodeClaim from a dump of a cluster, which only shows a node that has been bought. */
function isBought(object: unknown): boolean {
  const claim = boughtSchema.safeParse(object).data;
  return Boolean(claim && (claim.metadata.labels?.[Label.claim] || claim.status?.providerID || isKarpenters(claim)));
}

function countIn(counts: Map<string, number>, what: string): void {
  counts.set(what, (counts.get(what) ?? 0) + 1);
}

/** Sorts documents into validated objects, skipped ones and problems. */
export class ObjectCollector {
  readonly objects = new ObjectSet();
  readonly problems: string[] = [];
  /** How many were skipped that bear on no node, by kind. */
  readonly skipped = new Map<string, number>();
  /** How many were skipped of which nothing is known, by kind. */
  readonly unknown = new Map<string, number>();
  /** Skipped objects of other products that ask for room, such as `Cluster db`. */
  readonly unplanned: string[] = [];
  /** By title: the objects of other products whose pods can be worked out. */
  readonly operators = new Map<string, OperatorObject>();
  readonly notices: string[] = [];
  boughtNodeClaims = 0;
  /** Files in a folder that hold something other than manifests. */
  readonly otherFiles = new Set<string>();
  readonly replaced: { title: string; earlier: Source; later: Source }[] = [];
  #generatedNames = 0;

  add(source: Source, inFolder: boolean): void {
    const { value } = source;
    if (isPullReceipt(value)) return;
    const isList = isRecord(value) && /List$|^$/i.test(String(value.kind ?? '')) && Array.isArray(value.items);
    const items = isList ? itemsOf(source, 'items') : itemsOf(source);
    if (items) {
      // The API server leaves the type off the items of a PodList and the like.
      const kind = isList ? String(value.kind ?? '').replace(/List$/i, '') : '';
      for (const item of items) {
        if (isList && kind && isRecord(item.value) && !item.value.kind)
          Object.assign(item.value, { apiVersion: value.apiVersion, kind });
        if (item.value !== null) this.add(item, inFolder);
      }
    } else if (isRecord(value) && ('kind' in value || ('metadata' in value && 'spec' in value)))
      this.#addObject(source, value);
    else if (inFolder) this.otherFiles.add(source.file);
    else this.problems.push(`${placeOf(source)}: not a Kubernetes object, which has apiVersion and kind`);
  }

  /** Call it once every file has been added, since one object may name another. */
  addStandIns(): void {
    const { objects, operators, problems, notices } = this;
    const add = (source: Source, standsFor: string): void => {
      const object = source.value as Record<string, unknown>;
      const kind = KNOWN_KINDS.find((known) => known.kind === object.kind);
      if (kind) this.#addKnown(source, object, kind, standsFor);
    };
    addStandIns({ objects, operators, problems, notices, add });
  }

  #addObject(source: Source, object: Record<string, unknown>): void {
    // A kustomization needs no apiVersion.
    if (
      /^(Kustomization|Component)$/.test(String(object.kind)) &&
      /^(kustomize\.config\.|$)/.test(String(object.apiVersion ?? ''))
    ) {
      this.problems.push(
        `${placeOf(source)}: this is a kustomization. Render its folder first, with kubectl kustomize`,
      );
      return;
    }
    const type = conform(typeSchema, source, this.problems);
    if (!type) return;
    const group = groupOf(type.apiVersion);
    const kind = knownKindOf(type);
    if (isIdleHook(object)) countIn(this.skipped, 'Helm hook');
    else if (kind === Known.nodeClaim && isBought(object)) this.boughtNodeClaims++;
    else if (kind) this.#addKnown(source, object, kind);
    else if (isOperatorKind(`${type.kind}.${group}`)) this.#addOperator(source, type.kind, group);
    else this.#addUnknown(source, type.kind, group);
  }

  #addOperator(source: Source, kind: string, group: string): void {
    const metadata = conform(namedSchema, source, this.problems, kind)?.metadata;
    if (!metadata) return;
    const name = metadata.name || (metadata.generateName && `${metadata.generateName}${++this.#generatedNames}`);
    if (!name) {
      this.problems.push(problemAt(source, kind, ['metadata', 'name'], 'is required'));
      return;
    }
    const operator = { type: `${kind}.${group}`, kind, namespace: metadata.namespace || 'default', name, source };
    const title = titleOf(kind, operator);
    const earlier = this.operators.get(title)?.source;
    if (earlier && !isDeepStrictEqual(earlier.value, source.value))
      this.replaced.push({ title, earlier, later: source });
    this.operators.set(title, operator);
  }

  #addUnknown(source: Source, kind: string, group: string): void {
    const names = KNOWN_KINDS.filter((known) => known.group === group).map((known) => known.kind);
    const isClosed = OTHER_KINDS.get(group)?.includes(kind) === false && !kind.endsWith('List');
    const meant = nearest(kind, names);
    if (meant !== undefined && (isClosed || meant.toLowerCase() === kind.toLowerCase())) {
      this.problems.push(problemAt(source, '', ['kind'], `there is no kind ${kind}${didYouMean(kind, names)}`));
    } else if (isHarmless(kind, group)) countIn(this.skipped, kind);
    else if (asksForRoom(source.value)) {
      this.unplanned.push(`${kind} ${valueAt(source.value, ['metadata', 'name']) ?? 'with no name'}`);
    } else countIn(this.unknown, kind);
  }

  /** Fills in what the API server would. The metadata may be shared through an anchor, so it is copied. */
  #withDefaults(metadata: Record<string, unknown>, kind: KnownKind): KubeObject['metadata'] {
    if (kind.namespaced && metadata.name && metadata.namespace) return metadata as KubeObject['metadata'];
    const { namespace, ...rest } = metadata;
    const name =
      rest.name ??
      (typeof rest.generateName === 'string' ? `${rest.generateName}${++this.#generatedNames}` : undefined);
    return {
      ...rest,
      name,
      ...(kind.namespaced && { namespace: namespace === '' ? 'default' : (namespace ?? 'default') }),
    } as KubeObject['metadata'];
  }

  #addKnown(source: Source, raw: Record<string, unknown>, kind: KnownKind, standsFor?: string): void {
    const metadata = this.#withDefaults(isRecord(raw.metadata) ? raw.metadata : {}, kind);
    const object: KubeObject = Object.assign(raw, { metadata });
    const title = standsFor ?? (metadata.name === undefined ? kind.kind : titleOf(kind.kind, metadata));
    if (!kind.apiVersions.includes(object.apiVersion ?? '')) {
      const message = `must be ${kind.apiVersions.join(' or ')}, not ${object.apiVersion}`;
      this.problems.push(problemAt(source, title, ['apiVersion'], message));
      return;
    }
    // A class may have no spec, so a misspelt one would otherwise pass for a class of defaults.
    for (const field of isOurs(kind) ? Object.keys(object).filter((key) => !TOP_FIELDS.includes(key)) : []) {
      if (/^(x-|[._])/.test(field)) delete object[field];
      else this.problems.push(problemAt(source, title, [field], `unknown field${didYouMean(field, TOP_FIELDS)}`));
    }
    const data = conform(kind.schema, source, this.problems, title);
    if (data === undefined) return;
    const earlier = this.objects.add({ kind, object, data, source, standsFor });
    if (earlier && !isDeepStrictEqual(earlier.object, object))
      this.replaced.push({ title, earlier: earlier.source, later: source });
  }
}
