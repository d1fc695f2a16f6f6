// Each object has a limit of its own, but there may be any number of them. So each kind has an allowance in a cut too.
import { z } from 'zod';
import { qualifiedName } from '../shared/api/core/fields.ts';
import { ForeignKinds } from '../shared/api/foreign-kinds.ts';
import { Kinds } from '../shared/api/kinds.ts';
import { beyondFairShare } from '../shared/base/fair-share.ts';
import { remembered } from '../shared/base/memo.ts';
import { bulkOf, bytesOf, KIB, shorten } from '../shared/base/size.ts';
import type { ClusterView, SkippedObject } from '../shared/domain/model/cluster-view.ts';
import type { PodShape } from '../shared/domain/model/pod-shape.ts';
import { MAX_SKIPPED_OF_A_KIND, roomOnlyShape } from '../shared/domain/view/odd-objects.ts';

const MIB = KIB * KIB;
const KIND_BYTES = 4 * MIB;
const SHAPES_BYTES = 32 * MIB;
/** A pod's own limit does not cover what its volumes add. */
const SHAPE_BYTES = MIB;

/** What the view keeps of an object has one identity until the object changes. */
const sizes = new WeakMap<object, number>();
const fields = new WeakMap<object, string>();

function sizeOf(item: object): number {
  return remembered(sizes, item, () => bytesOf(item));
}

function problemWith(item: object, limit: string): string {
  const field = remembered(fields, item, () => shorten(z.core.toDotPath(bulkOf(item)), 200));
  return `${field && `${field}: `}is left out, as ${limit}`;
}

function sharedLimit(kind: string, bytes: number): string {
  return `Joiner reads ${bytes / KIB} KiB of all ${kind}s together, and this is among the largest`;
}

/** The namespace that holds the most gives up its largest. */
function excessOf<T extends object>(items: readonly T[], bytes: number): Set<T> {
  if (items.reduce((sum, item) => sum + sizeOf(item), 0) <= bytes) return new Set();
  const owned = items.map((item) => ({ item, namespace: 'namespace' in item ? String(item.namespace) : '' }));
  return new Set([...beyondFairShare(owned, bytes, ({ item }) => sizeOf(item))].map(({ item }) => item));
}

function shapesWithin(shapes: ClusterView['shapes'], bytes: number): ClusterView['shapes'] {
  const all = Object.values(shapes);
  const vast = all.filter((shape) => sizeOf(shape) > SHAPE_BYTES);
  const excess = excessOf(
    all.filter((shape) => sizeOf(shape) <= SHAPE_BYTES),
    bytes,
  );
  if (vast.length + excess.size === 0) return shapes;
  const setAside = (list: Iterable<PodShape>, limit: string): [string, PodShape][] =>
    [...list].map((shape) => [shape.id, roomOnlyShape(shape, problemWith(shape, limit))]);
  return {
    ...shapes,
    ...Object.fromEntries(setAside(vast, `Joiner reads ${SHAPE_BYTES / KIB} KiB of a pod with its volumes`)),
    ...Object.fromEntries(setAside(excess, sharedLimit(Kinds.pod.kind, bytes))),
  };
}

/** `share` scales every allowance. */
export function withinAllowances(view: ClusterView, share = 1): ClusterView {
  const bytes = KIND_BYTES * share;
  const skipped: SkippedObject[] = [...(view.skipped ?? [])];
  function kept<T extends object>(kind: string, items: T[] = [], nameOf: (item: T) => string): T[] {
    const excess = excessOf(items, bytes);
    for (const item of [...excess].slice(0, MAX_SKIPPED_OF_A_KIND))
      skipped.push({ kind, name: nameOf(item), problem: problemWith(item, sharedLimit(kind, bytes)) });
    return excess.size > 0 ? items.filter((item) => !excess.has(item)) : items;
  }
  const nameOf = ({ metadata }: { metadata: { name: string } }): string => metadata.name;
  const namespaces = Object.entries(view.namespaces).map(([name, labels]) => ({ name, labels }));
  return {
    ...view,
    shapes: shapesWithin(view.shapes, SHAPES_BYTES * share),
    daemonSets: kept(Kinds.daemonSet.kind, view.daemonSets, ({ workload }) => workload),
    disruptionBudgets: kept(Kinds.podDisruptionBudget.kind, view.disruptionBudgets, qualifiedName),
    services: kept(ForeignKinds.service.kind, view.services, ({ namespace, name }) => `${namespace}/${name}`),
    namespaces: Object.fromEntries(
      kept(Kinds.namespace.kind, namespaces, ({ name }) => name).map(({ name, labels }) => [name, labels]),
    ),
    pools: kept(Kinds.nodePool.kind, view.pools, nameOf),
    overlays: kept(Kinds.nodeOverlay.kind, view.overlays, nameOf),
    commitments: kept(Kinds.commitment.kind, view.commitments, nameOf),
    nodeClaims: kept(Kinds.nodeClaim.kind, view.nodeClaims, nameOf),
    skipped,
  };
}
