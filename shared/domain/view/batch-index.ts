// Keeps CapacityBuffers, PodGroups and ProvisioningRequests, with the templates that they name.

import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { capacityBufferSchema } from '../../api/capacity-buffer.ts';
import { namespaceOf, optional, qualifiedName } from '../../api/core/fields.ts';
import { podTemplateSchema } from '../../api/core/pod.ts';
import { ForeignKinds } from '../../api/foreign-kinds.ts';
import { podGroupSchema, provisioningRequestSchema } from '../../api/gangs.ts';
import { Kinds, type ResourceKind } from '../../api/kinds.ts';
import { traitsOf } from '../../api/node-class.ts';
import { compiledWhenBusy } from '../../base/compiled.ts';
import { fairShare } from '../../base/fair-share.ts';
import { sizeError } from '../../base/size.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import { groupView, membersByGang, requestView } from './gang-views.ts';
import { trimmed } from './object-facts.ts';
import { MAX_OBJECT_BYTES } from './odd-objects.ts';
import { bufferView, Placeholders, type TemplateSource, withinPodAllowance } from './placeholders.ts';
import type { Change, Surroundings } from './pod-index.ts';
import type { ShapeTally } from './tallies.ts';

/** Of buffers, and of gangs. They are sent whole when one changes. */
const MOST_IN_A_VIEW = 1000;

const metadataSchema = z.object({ generation: optional(z.int()) });
const podTemplateObjectSchema = z.object({ metadata: metadataSchema, template: podTemplateSchema });
const scalableSchema = z.object({ spec: z.object({ replicas: optional(z.int()), template: podTemplateSchema }) });

function isOf(kind: ResourceKind, known: ResourceKind): boolean {
  return kind.kind === known.kind && kind.group === known.group;
}

function keep<T>(
  kept: Map<string, T>,
  key: string,
  object: unknown,
  read: (object: unknown) => T | undefined,
): boolean {
  const value = object === undefined ? undefined : read(object);
  if (isDeepStrictEqual(kept.get(key), value)) return false;
  const tooLarge = sizeError(value, MAX_OBJECT_BYTES);
  if (tooLarge) throw tooLarge;
  if (value === undefined) kept.delete(key);
  else kept.set(key, value);
  return true;
}

function readPodTemplate(object: unknown): TemplateSource {
  const { metadata, template } = podTemplateObjectSchema.parse(object);
  return { template, generation: metadata.generation };
}

/** Few workloads have a buffer, so one that cannot be read troubles only that. */
function readScalable(object: unknown): TemplateSource | undefined {
  const spec = compiledWhenBusy(scalableSchema).safeParse(object).data?.spec;
  const source = spec && { template: spec.template, replicas: spec.replicas ?? 1 };
  return sizeError(source, MAX_OBJECT_BYTES) ? undefined : source;
}

export class BatchIndex {
  readonly #buffers = new Map<string, z.infer<typeof capacityBufferSchema>>();
  readonly #requests = new Map<string, z.infer<typeof provisioningRequestSchema>>();
  readonly #groups = {
    podGroup: new Map<string, z.infer<typeof podGroupSchema>>(),
    volcanoPodGroup: new Map<string, z.infer<typeof podGroupSchema>>(),
  };
  /** By `Kind namespace/name`. */
  readonly #templates = new Map<string, TemplateSource>();
  /** Workloads from files, which are in memory anyway, and are read only if there is a buffer. */
  readonly #unread = new Map<string, unknown>();

  /** An undefined object is a removal. Other kinds are ignored. */
  update(kind: ResourceKind, key: string, object: unknown, isFromFile = false): Change {
    if (isOf(kind, Kinds.deployment) || isOf(kind, Kinds.statefulSet)) {
      const title = `${kind.kind} ${key}`;
      if (isFromFile) this.#unread.set(title, object);
      else this.#unread.delete(title);
      const hasChanged = isFromFile || keep(this.#templates, title, object, readScalable);
      return hasChanged && this.#isBuffered(kind, key) ? 'urgent' : 'none';
    }
    return this.#keep(kind, key, object) ? 'urgent' : 'none';
  }

  /** Adds the shapes of placeholder pods to `shapes`. */
  build(
    { shapes, pending, pools }: Pick<ClusterView, 'shapes' | 'pending' | 'pools'>,
    tallies: readonly ShapeTally[],
    around: Surroundings,
    now: number,
  ): Required<Pick<ClusterView, 'buffers' | 'gangs'>> {
    if (this.#buffers.size > 0) this.#readWorkloads();
    const isAks = pools.some(({ spec }) => traitsOf(spec.template.spec.nodeClassRef)?.joinsAks);
    const placeholders = new Placeholders(this.#templates, tallies, around, isAks);
    const members = membersByGang(tallies, pending, shapes);
    const buffers = [...this.#buffers.values()].flatMap((buffer) => bufferView(buffer, placeholders) ?? []);
    const gangs = [
      ...[...this.#requests.values()].map((request) => requestView(request, placeholders, members, now)),
      ...(['podGroup', 'volcanoPodGroup'] as const).flatMap((source) =>
        [...this.#groups[source].values()].map((group) => groupView(group, source, members, now)),
      ),
    ].filter((gang) => gang !== undefined);
    gangs.sort((a, b) => a.since - b.since || (a.title < b.title ? -1 : 1));
    buffers.sort((a, b) => (qualifiedName(a) < qualifiedName(b) ? -1 : 1));
    const shown = {
      buffers: withinPodAllowance(fairShare(buffers, MOST_IN_A_VIEW)),
      gangs: fairShare(gangs, MOST_IN_A_VIEW),
    };
    for (const { pods } of [...shown.buffers, ...shown.gangs]) {
      for (const shape of Object.keys(pods).flatMap((id) => placeholders.made.get(id) ?? [])) shapes[shape.id] = shape;
    }
    return shown;
  }

  #readWorkloads(): void {
    for (const [title, object] of this.#unread) keep(this.#templates, title, object, readScalable);
    this.#unread.clear();
  }

  #keep(kind: ResourceKind, key: string, object: unknown): boolean {
    if (isOf(kind, ForeignKinds.podTemplate))
      return keep(this.#templates, `${kind.kind} ${key}`, object, readPodTemplate);
    if (isOf(kind, ForeignKinds.capacityBuffer))
      return keep(this.#buffers, key, object, (it) =>
        capacityBufferSchema.parse(trimmed(ForeignKinds.capacityBuffer, it)),
      );
    if (isOf(kind, ForeignKinds.provisioningRequest))
      return keep(this.#requests, key, object, (it) => provisioningRequestSchema.parse(it));
    const source = (['podGroup', 'volcanoPodGroup'] as const).find((name) => isOf(kind, ForeignKinds[name]));
    if (!source) return false;
    return keep(this.#groups[source], key, object, (it) => {
      // Volcano makes a group of one for every workload that has none.
      const group = podGroupSchema.parse(it);
      return (group.spec?.minMember ?? 1) > 1 ? group : undefined;
    });
  }

  #isBuffered(kind: ResourceKind, key: string): boolean {
    return [...this.#buffers.values()].some(
      ({ metadata, spec: { scalableRef } }) =>
        scalableRef?.kind === kind.kind && `${namespaceOf(metadata)}/${scalableRef.name}` === key,
    );
  }
}
